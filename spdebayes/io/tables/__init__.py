"""The one reader of users' tables, vectors and matrices, from files and from Python."""

import os
import re
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.core.limits import MAX_ROWS
from spdebayes.io.inputs import note_input
from spdebayes.io.tables.binary import READERS
from spdebayes.io.tables.columns import Column, Table, complete
from spdebayes.io.tables.lines import read_text
from spdebayes.io.tables.objects import from_python
from spdebayes.io.tables.text import text_table

__all__ = ["Column", "Missing", "Table", "complete", "names_file", "read_matrix", "read_table", "read_vector"]

Missing: TypeAlias = str | float | Iterable[str | float] | None

_MEMBER = re.compile(r"(.*\.(?:npz|h5|hdf5?|nc4?|xls[xm])):(.+)", re.IGNORECASE)
_FOREIGN = (".xls", ".ods", ".parquet", ".feather", ".mat", ".rds", ".rdata", ".dta", ".sav", ".pkl")


def read_table(source: Any, missing: Missing | Literal[False] = False, name: str = "the data") -> Table:
    """A path, a data frame, a dict of columns or an array. "FILE:NAME" chooses an array, a group or a sheet.

    `missing` adds to the usual markers. Messages advise that option only if the caller passes it.
    `name` is what they call a table that is no file.
    """
    if isinstance(source, Table):
        table = source
    elif isinstance(source, str | os.PathLike):
        table = _read_file(os.fspath(source))
    else:
        table = from_python(source, name)
    if not 0 < table.rows <= MAX_ROWS:
        raise InputError(f"{table.name} has {table.rows} rows; it needs from 1 to {MAX_ROWS}")
    if missing is False:
        return table
    extra = () if missing is None else [missing] if np.isscalar(missing) else missing
    return replace(table, missing=(*(table.missing or ()), *map(str, extra)))  # type: ignore[arg-type]


def read_matrix(source: Any) -> Array:
    """A matrix of floats, none of them missing. To hear its notes, pass a `Table`."""
    table = read_table(source)
    return _whole(table, table.matrix())


def read_vector(source: Any, column: str | int | None = None) -> Array:
    """A vector of floats, none of them missing: the only row or column, or the column named."""
    table = read_table(source)
    values = table.matrix() if column is None else table.column(column, compact_dates=False).values[:, None]
    if min(values.shape) > 1:
        raise InputError(f"{table.name} has {values.shape[1]} columns; a vector needs one row or one column")
    return _whole(table, values).ravel()


def _whole(table: Table, values: Array) -> Array:
    if table.doubt:
        raise InputError(f"{table.name}, {table.doubt}")
    if (gaps := np.isnan(values).any(axis=1)).any():
        raise InputError(f"{table.name}, {table.place(int(gaps.argmax()))}: a value is missing; fill it in")
    return values


def names_file(text: str) -> bool:
    """Whether text is a path, or FILE:NAME, and so no list of numbers. It may be of any length."""
    return os.path.exists(text) or Path(text).suffix[1:].isalpha() or bool(_MEMBER.fullmatch(text))  # noqa: PTH110


def _read_file(name: str) -> Table:
    """Every file is opened from here."""
    path, member = Path(name), ""
    if (split := _MEMBER.fullmatch(name)) and not path.exists():
        path, member = Path(split[1]), split[2]
    suffix = path.suffix.lower()
    if suffix in _FOREIGN:
        raise InputError(f"{name}: {suffix} files are not read; save the table as CSV, or pass a data frame")
    note_input(path)
    try:
        if suffix in READERS:
            return READERS[suffix](path, member, name)
        return text_table(read_text(path, name), name)
    except InputError:
        raise
    except (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from None
