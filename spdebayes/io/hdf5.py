"""HDF5 files that netCDF readers open as they are, and that no reader can lock."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import h5py
import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError

_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."
_CHUNK_VALUES = 1 << 16


@contextmanager
def opened(path: Path, mode: str) -> Iterator[h5py.File]:
    """Through a Python file, HDF5 takes no lock and cannot clash with another handle in this process."""
    # A chunk larger than the cache goes straight to the file, with no copy.
    options = {"rdcc_nbytes": 12 * _CHUNK_VALUES} | ({"track_order": True} if mode == "w" else {})
    with (
        path.open({"r": "rb", "r+": "r+b", "w": "w+b"}[mode]) as raw,
        h5py.File(raw, mode, **options) as file,
    ):
        yield file


@contextmanager
def reading(path: Path) -> Iterator[h5py.File]:
    """Open for reading. Whatever is wrong with the file becomes one clear error."""
    if not path.is_file():
        raise InputError(f"{path} is a folder, not a run file" if path.is_dir() else f"{path} does not exist")
    try:
        with opened(path, "r") as file:
            yield file
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        cause = "is not an HDF5 file" if "signature" in str(error) else "is truncated or damaged"
        raise InputError(f"{path} {cause} ({' '.join(str(error).split())[:120]})") from None


def allocate(
    group: h5py.Group, name: str, shape: tuple[int, ...], dtype: Any, **options: Any
) -> h5py.Dataset:
    """A dataset whose space is taken and filled now, so that writing to it changes no metadata."""
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    return group.create_dataset(
        name, shape, dtype, dcpl=creation, fill_time="alloc", track_times=False, **options
    )


def label(dataset: h5py.Dataset, *names: str) -> None:
    """Attach the group's dimension scales of these names; without names, bare ones named by their size."""
    group = dataset.parent
    for axis, size in enumerate(dataset.shape):
        name = names[axis] if names else f"axis{axis}_{size}"
        if name not in group:
            group.create_dataset(name, (size,), "f4").make_scale(f"{_BARE_DIMENSION}{size:10d}")
        dataset.dims[axis].attach_scale(group[name])


def coordinate(group: h5py.Group, name: str, values: Array) -> None:
    group.create_dataset(name, data=values).make_scale(name)


def escape(name: str) -> str:
    """A dataset's name: a slash would open a group."""
    return quote(name, " ")


def write_arrays(file: h5py.Group, name: str, arrays: Arrays) -> None:
    group = file.create_group(name, track_order=True)
    for key, array in arrays.items():
        values = np.asarray(array)
        label(group.create_dataset(escape(key), data=values.view("u1") if values.dtype == bool else values))


def read_arrays(group: h5py.Group, index: Any = ()) -> dict[str, Array]:
    return {unquote(name): np.asarray(item[index]) for name, item in group.items() if not item.is_scale}


def chunk_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Chunks of (chain, draw, ...) that hold whole draws or equal parts of one, with little padding."""
    chains, draws, row = shape[0], shape[1], math.prod(shape[2:])

    def part(size: int, most: int) -> int:
        return -(-size // -(-size // max(1, most)))

    return part(chains, 8 * _CHUNK_VALUES // row), part(draws, _CHUNK_VALUES // (chains * row)), *shape[2:]
