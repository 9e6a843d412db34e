"""What a run keeps, and reading it from a run file. `docs/file-format.md` describes the file."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import h5py
import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError
from spdebayes.core.settings import convert
from spdebayes.engine.loop import THETA, Layout
from spdebayes.engine.sampler import SamplerSettings, Summary
from spdebayes.io import hdf5
from spdebayes.io.checksums import CHECKSUMS, altered_part
from spdebayes.io.spec import Spec, load_spec

FORMAT_VERSION = 2
UNFINISHED = "the run is unfinished; wait if it is still running, or else run it again"
T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Header:
    spec: Spec
    """As resolved."""
    requested: SamplerSettings
    """The [sampler] table as given, which says what the sampler is still free to choose."""
    notes: tuple[str, ...]
    observed: Arrays
    """All that the problem is built from again."""
    observations: tuple[str, ...] = ()
    """Which of those arrays the user observed. The others are constants of the model."""
    predicted_rows: int = 0
    """In a header to be written: the length of the predictions, if the run keeps some."""


@dataclass(frozen=True, eq=False)
class Record:
    header: Header
    layout: Layout
    """As planned. The arrays hold the draws made so far."""
    arrays: Mapping[str, Any]
    time: Callable[[], Array | None]
    summary: Summary
    finished: bool
    tuning: Callable[[], Arrays]
    state: Callable[[], Arrays]
    predictions: Callable[[], Arrays]
    """Empty unless the run has kept some."""
    path: Path | None = None


class StoredArray(NDArrayOperatorsMixin):
    """The committed draws of a dataset, sliced like an array. Only what is asked for is read."""

    dtype = np.dtype(float)

    def __init__(self, path: Path, identity: str, name: str, shape: tuple[int, ...]) -> None:
        self._path, self._identity, self._name = path, identity, name
        self.shape, self.ndim, self.size = shape, len(shape), int(np.prod(shape))

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"<{self._name} {self.shape} in {self._path}>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[...], dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return getattr(ufunc, method)(
            *(x[...] if isinstance(x, StoredArray) else x for x in inputs), **options
        )

    def __getattr__(self, name: str) -> Any:
        """Array methods, such as `mean`, read all the draws."""
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(self[...], name)

    def __getitem__(self, index: Any) -> Any:
        given = list(index) if isinstance(index, tuple) else [index]
        missing = [slice(None)] * (self.ndim - sum(key is not None and key is not ... for key in given))
        at = next((i for i, key in enumerate(given) if key is ...), len(given))
        box: list[slice] = []
        rest: list[Any] = []
        for key in [*given[:at], *missing, *given[at + 1 :]]:
            if key is None:
                rest.append(None)
            elif len(box) == self.ndim:
                raise IndexError(f"too many indices for an array of shape {self.shape}")
            elif isinstance(key, slice):
                span = range(self.shape[len(box)])[key]
                forward = span if span.step > 0 else span[::-1]
                box.append(slice(forward[0], forward[-1] + 1, forward.step) if span else slice(0, 0))
                rest.append(slice(None, None, 1 if span.step > 0 else -1))
            else:
                picked = np.arange(self.shape[len(box)])[key]
                box.append(slice(picked.min(), picked.max() + 1) if picked.size else slice(0, 0))
                rest.append(picked - box[-1].start)
        shape = [len(range(size)[side]) for size, side in zip(self.shape, box, strict=True)]
        if 0 in shape:
            return np.empty(shape)[tuple(rest)]
        with hdf5.reading(self._path) as file:
            _require_unchanged(file, self._path, self._identity)
            values = file[self._name][tuple(box)]
        return values[tuple(rest)]


def _require_unchanged(file: h5py.File, path: Path, identity: str) -> None:
    if file.attrs["identity"] != identity:
        raise InputError(f"{path} has been replaced by another run since it was opened; load it again")


def _require_ours(file: h5py.File, path: Path) -> None:
    if file.attrs.get("inference_library") != "spdebayes":
        raise InputError(f"{path} is an HDF5 file, but not a run of spdebayes")
    if (version := int(file.attrs["format_version"])) > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, newer than this release's {FORMAT_VERSION}; "
            "upgrade spdebayes"
        )


def _summary(file: h5py.File, finished: bool) -> Summary:
    group = file["summary"]
    if not finished:
        return Summary.failed(len(group["mean"]), UNFINISHED)
    verdict = json.loads(group["verdict"][()].tobytes())
    verdict |= {name: tuple(verdict[name]) for name in ("reasons", "findings")}
    return Summary(mean=group["mean"][()], sd=group["sd"][()], **verdict)


class _Stored(dict[str, Array]):
    """A group's arrays. One that a sampler or a model misses is the file's fault."""

    def __init__(self, path: Path, group: h5py.Group, index: Any = ()) -> None:
        super().__init__(hdf5.read_arrays(group, index))
        self._lack = f"{path} is damaged: it lacks {group.name}"

    def __missing__(self, name: str) -> NoReturn:
        raise InputError(f"{self._lack}/{name}; restore a copy, or run it again")


def _committed(file: h5py.File) -> tuple[int, int, bool]:
    draws, slot, finished = map(int, file["checkpoint/committed"][()])
    if slot not in (0, 1):
        raise ValueError(f"there is no slot {slot}")
    return draws, slot, bool(finished)


def _require_intact(path: Path, layout: Layout) -> None:
    """Compare a file with its checksums, which reads all of it."""
    suspect = None
    while True:
        with hdf5.reading(path) as file:
            committed = _committed(file)
            part = altered_part(file, layout.variables, *committed)
        if part is None:
            return
        # A run that is being written may have reused the slot meanwhile, but then its count has moved on.
        if committed == suspect:
            raise InputError(
                f"{path} is damaged: its {part} changed after the run wrote them, as the checksums show; "
                f"restore a copy, or delete {CHECKSUMS} if you changed it or an older spdebayes resumed it"
            )
        suspect = committed


def read_record(path: Path, verify: bool = True) -> Record:
    """A run file's record. Without `verify`, its checksums are taken on trust."""
    with hdf5.reading(path) as file:
        _require_ours(file, path)
        attrs, (draws, _, finished) = dict(file.attrs), _committed(file)
        identity = attrs["identity"]
        observations = tuple(observed := _Stored(path, file["observed_data"]))
        observed.update(hdf5.read_arrays(file.get("constant_data", {})))
        header = Header(
            spec=load_spec(json.loads(attrs["spec"])),
            requested=convert(json.loads(attrs["requested_sampler"]), SamplerSettings, "sampler"),
            notes=tuple(json.loads(attrs["notes"])),
            observed=observed,
            observations=observations,
        )
        sizes = (int(attrs[name]) for name in ("chains", "draws", "thin", "stored_modes"))
        layout = Layout(*sizes, tuple(json.loads(attrs["scalars"])))  # type: ignore[call-arg, arg-type]
        if layout.thin < 1:
            raise ValueError(f"thin is {layout.thin}")
        for name in layout.variables:
            if file[name].shape[:2] != (layout.chains, layout.draws) or not 0 <= draws <= layout.draws:
                raise ValueError(f"{name} does not hold the chains and draws that the file states")
        summary = _summary(file, finished)
    if verify:
        _require_intact(path, layout)

    def later(read: Callable[[h5py.File], T]) -> Callable[[], T]:
        def load() -> T:
            with hdf5.reading(path) as file:
                _require_unchanged(file, path, identity)
                return read(file)

        return load

    shapes = {THETA: (layout.modes,)} | dict.fromkeys(layout.scalars, ())
    arrays = {
        name: StoredArray(path, identity, name, (layout.chains, draws, *rest))
        for name, rest in shapes.items()
    }
    time = later(lambda file: file["posterior/time"][:draws] if "posterior/time" in file else None)
    tuning = later(lambda file: _Stored(path, file["tuning"]))
    state = later(lambda file: _Stored(path, file["state"], _committed(file)[1]))
    predictions = later(lambda file: hdf5.read_arrays(file.get("fitted_values", {}) if finished else {}))
    return Record(header, layout, arrays, time, summary, finished, tuning, state, predictions, path)
