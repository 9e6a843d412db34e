"""HDF5 files that netCDF readers open as they are, and that no reader can lock."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import quote, unquote

import h5py
import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError

_BARE_DIMENSION = "This is a netCDF dimension but not a netCDF variable."
_CHUNK_VALUES = 1 << 16


def over(raw: BinaryIO, mode: str) -> h5py.File:
    """Through a Python file, HDF5 takes no lock and cannot clash with another handle in this process."""
    # A chunk larger than the cache goes straight to the file, with no copy.
    options = {"rdcc_nbytes": 12 * _CHUNK_VALUES} | ({"track_order": True} if mode == "w" else {})
    return h5py.File(raw, mode, **options)


@contextmanager
def reading(path: Path) -> Iterator[h5py.File]:
    """Open for reading. Whatever is wrong with the file becomes one clear error."""
    if not path.is_file():
        raise InputError(f"{path} is a folder, not a run file" if path.is_dir() else f"{path} does not exist")
    try:
        with path.open("rb") as raw, over(raw, "r") as file:
            yield file
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; ask its owner for access") from None
    except (OSError, KeyError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        cause, remedy = "is truncated or damaged", "restore a copy, or run it again"
        if "signature not found" in str(error):
            cause, remedy = "is not an HDF5 file", "name the file that `run` or `fit` wrote"
        detail = f"it lacks {error}" if isinstance(error, KeyError) else " ".join(str(error).split())
        raise InputError(f"{path} {cause} ({detail[:120]}); {remedy}") from None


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


def tabulate(group: h5py.Group, name: str, count: int, values: Callable[[Array], Any]) -> h5py.Dataset:
    """The vector of values(index) for `count` indices, made a piece at a time."""
    dataset = group.create_dataset(name, (count,), values(np.arange(0)).dtype)
    for first in range(0, count, _CHUNK_VALUES):
        indices = np.arange(first, min(first + _CHUNK_VALUES, count))
        dataset[first : first + len(indices)] = values(indices)
    return dataset


def coordinate(group: h5py.Group, name: str, count: int, first: int = 0) -> None:
    tabulate(group, name, count, lambda index: first + index).make_scale(name)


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
