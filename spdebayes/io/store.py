"""Streaming a run to a file that survives being killed at any moment.

The whole file is built under a temporary name and renamed. After that nothing is created or resized:
draws go into their places, the chains' state into the spare one of two slots, and only then does one
small write to `checkpoint/committed` make both count. To change any shape, the file is built again.
"""

import hashlib
import json
import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from spdebayes import __version__
from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.settings import plain
from spdebayes.engine.loop import THETA, Layout
from spdebayes.engine.sampler import Sampler, Summary
from spdebayes.io import hdf5
from spdebayes.io.files import check_output, replacing
from spdebayes.io.record import FORMAT_VERSION, Header, Record

BLOCK_BYTES = 1 << 24
WARMUP_SECONDS = 5.0
"""Between checkpoints during warm-up."""
STATE_BYTES_PER_SECOND = 2e7
"""Checkpoints are spaced so that they cost a few percent of the run."""
_VERDICT_BYTES = 8192


def _size(arrays: Arrays) -> int:
    return sum(np.asarray(array).nbytes for array in arrays.values())


def file_size(header: Header, layout: Layout, tuning: Arrays, state: Arrays) -> int:
    """In bytes, to within a few percent and 100 kB."""
    return (
        layout.draws * (layout.draw_bytes + 24)
        + _size(header.observed)
        + _size(tuning)
        + 2 * _size(state)
        + 100_000
    )


def _attributes(header: Header, layout: Layout, tuning: Arrays) -> dict[str, Any]:
    spec = plain(header.spec.to_dict(), "")
    same_draws = json.dumps(
        [spec["seed"], spec["model"], layout.thin, spec.get("sampler", {}) | {"draws": 0, "thin": 0}],
        sort_keys=True,
    )
    # The spec says nothing of a user's likelihood, nor of what a data file held.
    identity = hashlib.sha256(same_draws.encode())
    for array in (
        *(header.observed[name] for name in sorted(header.observed)),
        tuning.get("fingerprint", ()),
    ):
        identity.update(np.ascontiguousarray(array, dtype=float).data)
    return {
        "inference_library": "spdebayes",
        "inference_library_version": __version__,
        "format_version": FORMAT_VERSION,
        "seed": str(header.spec.seed),
        "spec": json.dumps(spec),
        "requested_sampler": json.dumps(plain(header.requested, "sampler")),
        "notes": json.dumps(header.notes),
        "identity": identity.hexdigest(),
        "chains": layout.chains,
        "draws": layout.draws,
        "thin": layout.thin,
        "stored_modes": layout.modes,
        "scalars": json.dumps(layout.scalars),
    }


def _create_draws(file: h5py.File, layout: Layout, times: Array | None) -> None:
    for name in ("posterior", "sample_stats"):
        group = file.create_group(name, track_order=True)
        hdf5.coordinate(group, "chain", np.arange(layout.chains))
        hdf5.coordinate(group, "draw", np.arange(layout.draws))
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(layout.scalars, ())
    if layout.modes:
        hdf5.coordinate(file["posterior"], "mode", np.arange(1, layout.modes + 1))
        shapes = {THETA: (layout.modes,)} | shapes
    if times is not None:
        hdf5.label(file.create_dataset("posterior/time", data=times), "draw")
    for name, rest in shapes.items():
        shape = (layout.chains, layout.draws, *rest)
        chunks = hdf5.chunk_shape(shape) if layout.draws else None
        dataset = hdf5.allocate(file, name, shape, float, chunks=chunks, fillvalue=np.nan)
        hdf5.label(dataset, "chain", "draw", "mode")
        if times is not None and name.startswith("posterior/"):
            dataset.attrs["coordinates"] = "time"


def _create_checkpoint(file: h5py.File, state: Arrays, dimension: int) -> None:
    slots, summary = (file.create_group(name, track_order=True) for name in ("state", "summary"))
    for name, array in state.items():
        values = np.asarray(array)
        dtype = "u1" if values.dtype == bool else values.dtype
        hdf5.label(hdf5.allocate(slots, hdf5.escape(name), (2, *values.shape), dtype))
    hdf5.coordinate(summary, "mode", np.arange(1, dimension + 1))
    for name in ("mean", "sd"):
        hdf5.label(hdf5.allocate(summary, name, (dimension,), float, fillvalue=np.nan), "mode")
    summary["converged"] = np.int8(0)  # written now, because h5py never allocates a scalar early
    hdf5.label(hdf5.allocate(summary, "verdict", (_VERDICT_BYTES,), "u1", fillvalue=ord(" ")))
    checkpoint = file.create_group("checkpoint", track_order=True)
    hdf5.label(hdf5.allocate(checkpoint, "committed", (3,), "i8"))


class _Writer:
    """The datasets of an open run file. They stay open, so that their chunk caches serve."""

    def __init__(self, file: h5py.File, layout: Layout) -> None:
        self.file, self.committed = file, file["checkpoint/committed"]
        self.datasets = {name: file[name] for name in (THETA, *layout.scalars) if name in file}
        self.slots = dict(file["state"])
        self.draws, self.slot = map(int, self.committed[:2])

    def put(self, first: int, arrays: Arrays) -> None:
        for name, dataset in self.datasets.items():
            values = arrays[name]
            if values.shape[1] and dataset.chunks[1] == 1:  # one draw lies in memory as in the file
                for j in range(values.shape[1]):
                    dataset[:, first + j] = values[:, j]
            elif values.shape[1]:
                dataset[:, first : first + values.shape[1]] = values

    def save(self, draws: int, state: Arrays) -> None:
        self.draws, self.slot = draws, 1 - self.slot
        for name, array in state.items():
            if np.size(array):
                self.slots[hdf5.escape(name)][self.slot] = array
        self.mark(finished=False)

    def mark(self, finished: bool) -> None:
        self.file.flush()
        self.committed[:] = self.draws, self.slot, finished
        self.file.flush()


class FileSink(ExitStack):
    """A sink for `engine.loop.drive`. It writes one block on a thread of its own while the next is made."""

    def __init__(
        self, path: Path, describe: Callable[[Sampler, Layout], Header], resumed: Record | None
    ) -> None:
        super().__init__()
        self.path, self._describe = path, describe
        self.layout = resumed.layout if resumed else None
        self._reusable = resumed is not None and resumed.layout.draws > 0
        self._handle = self.enter_context(ExitStack())
        self._thread = self.enter_context(ThreadPoolExecutor(1))
        self._pending: Future[None] | None = None
        self._saved = time.perf_counter()

    def _wait(self) -> None:
        pending, self._pending = self._pending, None
        if pending is not None:
            pending.result()

    def warming(self, sampler: Sampler, *, urgent: bool) -> None:
        self._reusable = False
        if urgent or time.perf_counter() - self._saved > max(WARMUP_SECONDS, self._spacing(sampler.state())):
            self.open(sampler, Layout.empty(sampler))

    def _spacing(self, state: Arrays) -> float:
        return _size(state) / STATE_BYTES_PER_SECOND

    def open(self, sampler: Sampler, layout: Layout) -> None:
        self._wait()
        self._handle.close()
        if not (self._reusable and layout == self.layout):
            self._build(sampler, layout)
        self.layout, self._reusable = layout, False
        self._writer = _Writer(self._handle.enter_context(hdf5.opened(self.path, "r+")), layout)
        self._capacity = max(1, min(BLOCK_BYTES // layout.draw_bytes, layout.draws))
        self._buffers = [layout.allocate(self._capacity) for _ in range(2)]
        self._saved = time.perf_counter()

    def _build(self, sampler: Sampler, layout: Layout) -> None:
        header, tuning, state = self._describe(sampler, layout), sampler.tuning(), sampler.state()
        check_output(self.path, True, file_size(header, layout, tuning, state))
        kept = layout.kept_from(self.layout, sampler.iterations) if self.layout else range(0)
        with replacing(self.path) as temporary, hdf5.opened(temporary, "w") as file:
            file.attrs.update(_attributes(header, layout, tuning))
            _create_draws(file, layout, layout.times(sampler))
            hdf5.write_arrays(file, "observed_data", header.observed)
            hdf5.write_arrays(file, "tuning", tuning)
            _create_checkpoint(file, state, sampler.dimension)
            writer, count = _Writer(file, layout), math.ceil(BLOCK_BYTES / layout.draw_bytes)
            for first in range(0, len(kept), count):
                part = kept[first : first + count]
                with hdf5.reading(self.path) as old:
                    block = {
                        name: old[name][:, part[0] : part[-1] + 1 : part.step] for name in writer.datasets
                    }
                writer.put(first, block)
            writer.save(len(kept), state)

    def room(self, first: int, most: int) -> Arrays:
        self._buffers.reverse()
        return {name: array[:, :most] for name, array in self._buffers[0].items()}

    def commit(self, sampler: Sampler, first: int, draws: Arrays, *, urgent: bool) -> None:
        self._wait()
        state, writer = sampler.state(), self._writer
        save = urgent or time.perf_counter() - self._saved >= self._spacing(state)
        overlap = not (save and (urgent or _size(state) > 4 * BLOCK_BYTES))
        if save:
            self._saved = time.perf_counter()
            state = {name: np.array(array) for name, array in state.items()} if overlap else state

        def write() -> None:
            writer.put(first, draws)
            if save:
                writer.save(first + draws[THETA].shape[1], state)

        if overlap:
            self._pending = self._thread.submit(write)
        else:
            write()

    def finish(self, summary: Summary) -> None:
        """Store the verdict. It counts from the moment that `committed` says so."""
        self._wait()
        self._writer.mark(finished=False)
        while len(verdict := json.dumps(summary.to_dict()).encode()) > _VERDICT_BYTES:
            texts = {name: getattr(summary, name)[:20] for name in ("reasons", "findings")}
            longest = max(len(text) for group in texts.values() for text in group)
            cut: dict[str, Any] = {
                name: tuple(t[: longest * 3 // 4] for t in group) for name, group in texts.items()
            }
            summary = replace(summary, **cut)
        group = self._writer.file["summary"]
        group["mean"][:], group["sd"][:], group["converged"][()] = summary.mean, summary.sd, summary.converged
        group["verdict"][:] = np.frombuffer(verdict.ljust(_VERDICT_BYTES), "u1")
        self._writer.mark(finished=True)
