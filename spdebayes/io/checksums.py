"""The checksums of a run file, which show whether its numbers are still those that were written.

They are 64-bit XXH3 hashes of values, not of the file's bytes, so a file may be repacked or compressed.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import h5py
import numpy as np
from xxhash import xxh3_64

from spdebayes.core.arrays import Arrays
from spdebayes.io import hdf5

DRAWS, STATE, SETUP, SUMMARY = range(4)
CHECKSUMS = "checkpoint/checksums"
"""(slot, part). A slot's row is written with its state, and counts with it."""
PARTS = ("draws", "chains' state", "spec, times, data or tuning", "summary or predictions")
_SETTINGS = ("spec", "requested_sampler", "thin")
_TIMES_AT_ONCE = 1 << 16


class RunningChecksum:
    """Of the draws so far: each variable in the order (draw, chain, mode), however it arrived in blocks."""

    def __init__(self, names: Iterable[str]) -> None:
        self._hashes = {name: xxh3_64() for name in sorted(names)}

    @classmethod
    def of_stored(cls, datasets: Mapping[str, h5py.Dataset], draws: int) -> "RunningChecksum":
        checksum = cls(datasets)
        for name, dataset in datasets.items():
            step = hdf5.chunk_shape(dataset.shape)[1] if draws else 1
            for first in range(0, draws, step):
                checksum.add(name, dataset[:, first : min(first + step, draws)])
        return checksum

    def add(self, name: str, values: Any) -> None:
        self._hashes[name].update(np.ascontiguousarray(values.swapaxes(0, 1)).data)

    def value(self) -> int:
        return xxh3_64(b"".join(part.digest() for part in self._hashes.values())).intdigest()


def of_arrays(*groups: Arrays) -> int:
    checksum = xxh3_64()
    for arrays in groups:
        for name in sorted(arrays):
            checksum.update(name.encode())
            checksum.update(np.ascontiguousarray(arrays[name]).data)
    return checksum.intdigest()


def of_setup(file: h5py.File) -> int:
    """Of what stays as the file was laid out."""
    checksum = xxh3_64(repr([str(file.attrs[name]) for name in _SETTINGS]).encode())
    if (time := file.get("posterior/time")) is not None:
        for first in range(0, len(time), _TIMES_AT_ONCE):
            checksum.update(time[first : first + _TIMES_AT_ONCE].data)
    fixed = {"settings and times": np.array(checksum.intdigest(), np.uint64)}
    data = hdf5.read_arrays(file["observed_data"]) | hdf5.read_arrays(file.get("constant_data", {}))
    return of_arrays(fixed, data, hdf5.read_arrays(file["tuning"]))


def of_summary(file: h5py.File) -> int:
    return of_arrays(hdf5.read_arrays(file["summary"]), hdf5.read_arrays(file.get("fitted_values", {})))


def altered_part(file: h5py.File, names: Iterable[str], draws: int, slot: int, finished: bool) -> str | None:
    """What differs from its checksum, if anything does. A file need not have checksums."""
    if CHECKSUMS not in file:
        return None
    stored = file[CHECKSUMS][slot].tolist()
    found = {STATE: of_arrays(hdf5.read_arrays(file["state"], slot)), SETUP: of_setup(file)}
    if finished:
        found[SUMMARY] = of_summary(file)
    found[DRAWS] = RunningChecksum.of_stored({name: file[name] for name in names}, draws).value()
    return next((PARTS[part] for part in sorted(found) if found[part] != stored[part]), None)
