"""The skeleton of a run file: its attributes and datasets, before any draw. See `docs/file-format.md`."""

import hashlib
import json
from functools import partial
from typing import Any

import h5py
import numpy as np

from spdebayes import __version__
from spdebayes.core.arrays import Arrays
from spdebayes.core.settings import plain
from spdebayes.engine.loop import THETA, Layout
from spdebayes.engine.sampler import Sampler
from spdebayes.io import hdf5
from spdebayes.io.checksums import CHECKSUMS, PARTS
from spdebayes.io.record import FORMAT_VERSION, Header

VERDICT_BYTES = 8192
PREDICTED_DRAWS = 2000
"""What a band of level 0.99 needs."""
_PREDICTED_EACH, _PREDICTED_VALUES = 125, 4_000_000


def predicted_draws(layout: Layout, rows: int) -> tuple[int, int, int]:
    """The chains and the draws of each that predictions are made for, and how many of them all are kept."""
    if not (rows and layout.draws):
        return 0, 0, 0
    # If there are chains enough, a third of the draws at most: only half of an SPDE's are stationary.
    each = min(
        layout.draws, max(min(layout.draws // 3, _PREDICTED_EACH), -(-PREDICTED_DRAWS // layout.chains))
    )
    chains = min(layout.chains, -(-PREDICTED_DRAWS // each))
    kept = min(chains * each, max(1, _PREDICTED_VALUES // rows))
    return chains, each, kept - kept % each or kept


def size_of(arrays: Arrays) -> int:
    return sum(np.asarray(array).nbytes for array in arrays.values())


def file_size(header: Header, layout: Layout, tuning: Arrays, state: Arrays) -> int:
    """In bytes, to within a few percent and 100 kB."""
    return (
        layout.draws * (layout.draw_bytes + 24)
        + size_of(header.observed)
        + 8 * header.predicted_rows * (2 + predicted_draws(layout, header.predicted_rows)[2])
        + size_of(tuning)
        + 2 * size_of(state)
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


def _create_draws(file: h5py.File, layout: Layout, sampler: Sampler) -> None:
    for name in ("posterior", "sample_stats"):
        group = file.create_group(name, track_order=True)
        hdf5.coordinate(group, "chain", layout.chains)
        hdf5.coordinate(group, "draw", layout.draws)
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(layout.scalars, ())
    if layout.modes:
        hdf5.coordinate(file["posterior"], "mode", layout.modes, first=1)
        shapes = {THETA: (layout.modes,)} | shapes
    if has_time := layout.times(sampler, np.arange(0)) is not None:
        hdf5.label(
            hdf5.tabulate(file, "posterior/time", layout.draws, partial(layout.times, sampler)), "draw"
        )
    for name, rest in shapes.items():
        shape = (layout.chains, layout.draws, *rest)
        chunks = hdf5.chunk_shape(shape) if layout.draws else None
        dataset = hdf5.allocate(file, name, shape, float, chunks=chunks, fillvalue=np.nan)
        hdf5.label(dataset, "chain", "draw", "mode")
        if has_time and name.startswith("posterior/"):
            dataset.attrs["coordinates"] = "time"
        if name == "sample_stats/diverging":
            dataset.attrs["dtype"] = "bool"  # which xarray converts it to


def _create_predictions(file: h5py.File, kept: int, rows: int) -> None:
    group = file.create_group("fitted_values", track_order=True)  # "predictions" has a meaning in ArviZ
    hdf5.label(hdf5.allocate(group, "values", (kept, rows), float, fillvalue=np.nan), "sample", "row")
    for name in ("mean", "sd"):
        hdf5.label(hdf5.allocate(group, name, (rows,), float, fillvalue=np.nan), "row")
    for name in ("chain", "draw"):
        hdf5.label(hdf5.allocate(group, name, (kept,), "i8"), "sample")


def _create_checkpoint(file: h5py.File, state: Arrays, dimension: int) -> None:
    slots, summary = (file.create_group(name, track_order=True) for name in ("state", "summary"))
    for name, array in state.items():
        values = np.asarray(array)
        dtype = "u1" if values.dtype == bool else values.dtype
        hdf5.label(hdf5.allocate(slots, hdf5.escape(name), (2, *values.shape), dtype))
    hdf5.coordinate(summary, "mode", dimension, first=1)
    for name in ("mean", "sd"):
        hdf5.label(hdf5.allocate(summary, name, (dimension,), float, fillvalue=np.nan), "mode")
    summary["converged"] = np.int8(0)  # written now, because h5py never allocates a scalar early
    hdf5.label(hdf5.allocate(summary, "verdict", (VERDICT_BYTES,), "u1", fillvalue=ord(" ")))
    checkpoint = file.create_group("checkpoint", track_order=True)
    hdf5.label(hdf5.allocate(checkpoint, "committed", (3,), "i8"))
    hdf5.label(hdf5.allocate(file, CHECKSUMS, (2, len(PARTS)), "u8"))


def create(
    file: h5py.File, header: Header, layout: Layout, sampler: Sampler, tuning: Arrays, state: Arrays
) -> None:
    """Lay out an empty file, with every dataset at its final size."""
    file.attrs.update(_attributes(header, layout, tuning))
    _create_draws(file, layout, sampler)
    constants = dict(header.observed)
    hdf5.write_arrays(file, "observed_data", {name: constants.pop(name) for name in header.observations})
    hdf5.write_arrays(file, "constant_data", constants)
    if kept := predicted_draws(layout, header.predicted_rows)[2]:
        _create_predictions(file, kept, header.predicted_rows)
    hdf5.write_arrays(file, "tuning", tuning)
    _create_checkpoint(file, state, sampler.dimension)
