"""Tables in binary files, each read by its own library: NumPy, HDF5, netCDF and spreadsheets."""

import math
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, unknown
from spdebayes.io.tables.columns import Table, require_room
from spdebayes.io.tables.objects import from_python
from spdebayes.io.tables.text import text_table

_REAL_CALENDARS = ("standard", "gregorian", "proleptic_gregorian")


def _choose(shapes: Mapping[str, tuple[int, ...]], member: str, name: str) -> dict[str, str]:
    """The keys, by column name, of the array called `member` or of those in that group. Scalars are none."""
    member = member.strip("/")
    keys = [key for key in shapes if not member or key == member or key.startswith(f"{member}/")]
    if member and not keys:
        raise InputError(f"{name}: {unknown('array', member, shapes)}")
    keys = [key for key in keys if shapes[key]]
    if len({shapes[key] for key in keys}) > 1:
        example = f"{name}/{min(keys).removeprefix(f'{member}/')}" if member else f"{name}:{min(keys)}"
        raise InputError(f"{name} holds arrays of several shapes; choose one, as in {example}")
    for shape in {shapes[key] for key in keys}:
        if len(shape) > 2:
            raise InputError(f"{name} has shape {shape}; save the vector or the matrix that you need of it")
        require_room(name, shape[0], 24.0 * math.prod(shape) * len(keys))
    return {key.removeprefix(f"{member}/"): key for key in keys}


def read_npy(path: Path, member: str, name: str) -> Table:
    mapped = np.load(path, mmap_mode="r")
    _choose({"": mapped.shape}, "", name)
    return from_python(np.array(mapped), name)


def _npy_shape(file: IO[bytes]) -> tuple[int, ...]:
    if npy.read_magic(file) == (1, 0):
        return npy.read_array_header_1_0(file)[0]
    return npy.read_array_header_2_0(file)[0]


def read_npz(path: Path, member: str, name: str) -> Table:
    with zipfile.ZipFile(path) as archive, np.load(path) as arrays:
        shapes = {entry.removesuffix(".npy"): _npy_shape(archive.open(entry)) for entry in archive.namelist()}
        return from_python({title: arrays[key] for title, key in _choose(shapes, member, name).items()}, name)


def read_hdf5(path: Path, member: str, name: str) -> Table:
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        keys: list[str] = []
        file.visit(keys.append)
        shapes = {key: file[key].shape for key in keys if isinstance(file[key], h5py.Dataset)}
        return from_python(
            {title: file[key][...] for title, key in _choose(shapes, member, name).items()}, name
        )


def _variables(group: Any) -> Iterator[tuple[str, Any]]:
    """By path. The bounds of cells and arrays of single characters describe the data, and are no columns."""
    bounds = {getattr(variable, "bounds", None) for variable in group.variables.values()}
    for key, variable in group.variables.items():
        if key not in bounds and variable.dtype != "S1":
            yield f"{group.path}/{key}".lstrip("/"), variable
    for child in group.groups.values():
        yield from _variables(child)


def _decoded(variable: Any, notes: list[str], name: str) -> Array:
    """netCDF4 masks and unpacks the values. Times since a date become dates, if they are real ones."""
    from netCDF4 import date2num

    values, units = variable[...].squeeze(), str(getattr(variable, "units", ""))
    calendar = str(getattr(variable, "calendar", "standard")).lower()
    if " since " not in units:
        return values
    with suppress(ValueError):  # a unit of no fixed length, such as months, or a start that is no date
        if calendar in _REAL_CALENDARS:
            zero, one = (date2num(datetime(1970, 1, day), units, calendar) for day in (1, 2))
            days = (np.ma.filled(values.astype(float), np.nan) - zero) / (one - zero)
            return np.round(days * 86400e6).astype("M8[us]")
    notes.append(f"{name}: {variable.name!r} was read as numbers: {units}, in the {calendar} calendar")
    return values


def read_netcdf(path: Path, member: str, name: str) -> Table:
    """Axes of length one, such as a station's latitude, are dropped. A variable brings its coordinate."""
    import h5py
    from netCDF4 import Dataset

    if h5py.is_hdf5(path):
        with h5py.File(path, "r", locking=False) as file:
            is_netcdf = file.visititems(lambda _, item: getattr(item, "is_scale", False) or None)
        if not is_netcdf:  # it has no named axes, and netCDF4 can crash on the types of plain HDF5
            return read_hdf5(path, member, name)
    notes: list[str] = []
    with Dataset(path.resolve()) as file:
        variables = dict(sorted(_variables(file)))
        shapes = {key: tuple(n for n in variable.shape if n != 1) for key, variable in variables.items()}
        chosen = _choose(shapes, member, name)
        table = from_python({t: _decoded(variables[key], notes, name) for t, key in chosen.items()}, name)
        axes = {axis for key in chosen.values() for axis in variables[key].dimensions} - chosen.keys()
        axes = {axis for axis in axes if shapes.get(axis) == (table.rows,) and all(table.names)}
        columns = [table.raw(index) for index in range(len(table.names))]
        columns += [from_python(_decoded(variables[axis], notes, name), name).raw(0) for axis in axes]
    return replace(table, raw=columns.__getitem__, aliases=[[*table.names, *axes]], notes=notes)


def _quoted(cell: Any) -> str:
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(cell.total_seconds(), 60)
        cell = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:09.6f}"
    text = repr(cell).removesuffix(".0") if isinstance(cell, float) else str(getattr(cell, "value", cell))
    return '"' + " ".join(text.replace('"', '""').split()) + '"' if text else ""


def read_workbook(path: Path, member: str, name: str) -> Table:
    """The sheet called `member`, or else the only one with numbers. It is laid out like a text table."""
    from python_calamine import CalamineError, load_workbook

    with zipfile.ZipFile(path) as archive:
        require_room(name, 0, 10.0 * sum(entry.file_size for entry in archive.infolist()))
    try:
        with load_workbook(path) as book:
            if member and member not in book.sheet_names:
                raise InputError(f"{name}: {unknown('sheet', member, book.sheet_names)}")
            wanted = [member] if member else book.sheet_names
            sheets = [book.get_sheet_by_name(title, load_merged_cells=False) for title in wanted]
    except CalamineError as error:
        raise InputError(f"cannot read {name}: {error}; save the sheet as CSV") from None
    require_room(name, 0, sum(200.0 * sheet.height * sheet.width for sheet in sheets))
    filled = [sheet for sheet in sheets if sheet.start]
    chosen = [s for s in filled if any(isinstance(c, float | int) for row in s.iter_rows() for c in row)]
    sheet, *others = chosen or filled or sheets
    if others and filled:
        titles = ", ".join(repr(other.name) for other in (sheet, *others))
        raise InputError(f"{name} has data in the sheets {titles}; choose one, as in {name}:{sheet.name}")
    rows = ("\t".join(map(_quoted, row)) + "\n" for row in sheet.to_python(preserve_errors=True))
    table = text_table("\n" * (sheet.start or (0, 0))[0] + "".join(rows), name, "\t")
    if len(filled) > 1:
        table.notes.append(f"{name}: of {len(filled)} sheets, only {sheet.name!r} has numbers and was read")
    return table


READERS: dict[str, Callable[[Path, str, str], Table]] = {
    ".npy": read_npy,
    ".npz": read_npz,
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), read_hdf5),
    **dict.fromkeys((".nc", ".nc4"), read_netcdf),
    **dict.fromkeys((".xlsx", ".xlsm"), read_workbook),
}
