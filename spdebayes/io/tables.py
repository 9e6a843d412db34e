"""The one reader of users' tables, vectors and matrices, from files and from Python.

Columns are chosen by name or by position, counted from 1. A missing value is NaN, so that a caller can
either drop its row, with `complete`, or keep the gap.
"""

import gzip
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, unknown
from spdebayes.core.limits import MAX_ROWS, require_memory
from spdebayes.io import cells
from spdebayes.io.inputs import note_input
from spdebayes.io.text import TextTable

Key: TypeAlias = str | int
Missing: TypeAlias = str | float | Iterable[str | float] | None

_HDF5 = (".h5", ".hdf5", ".hdf", ".nc")
_FOREIGN = (".xls", ".xlsx", ".ods", ".parquet", ".feather", ".mat", ".rds", ".rdata", ".dta", ".sav", ".pkl")


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    values: Array
    """Floats, NaN where missing. Dates are days since 1970-01-01; yes and no are 1 and 0."""
    is_date: bool = False
    period: tuple[float, float] | None = None
    """The range of an angle, if the file states one."""
    labels: tuple[str, ...] = ()
    """From `Table.categories`: what the values 0, 1, ... stand for."""


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    """For messages."""
    names: Sequence[str]
    """Empty text where a column has no name."""
    rows: int
    raw: Callable[[int], Array]
    place: Callable[[int], str] = lambda row: f"row {row + 1}"
    """Where a row, counted from 0, stands in the source."""
    missing: tuple[str, ...] = ()
    mark: str | None = None
    aliases: Sequence[Sequence[str]] = ()
    periods: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    notes: Sequence[str] = ()
    """What the user should hear about how the file was read."""
    doubt: Callable[[], str | None] = lambda: None

    def index(self, key: Key) -> int:
        """A name matches exactly or, failing that, without its case or a unit in brackets."""
        key = str(key)
        for form in (str, str.casefold, lambda name: re.sub(r"\s*[(\[].*", "", name).casefold()):
            for names in (self.names, *self.aliases):
                found = [
                    index for index, name in enumerate(names) if name and form(name) == form(key.strip())
                ]
                if len(found) > 1:
                    raise InputError(
                        f"{self.name} has {len(found)} columns called {key!r}; choose one by its position, "
                        + " or ".join(str(index + 1) for index in found[:9])
                    )
                if found:
                    return found[0]
        if key.isdecimal() and 1 <= int(key[:9]) <= len(self.names):
            return int(key) - 1
        if key.isdecimal() or not any(self.names):
            raise InputError(
                f"{self.name} has no column {key[:80]!r}{'' if any(self.names) else ' and no header'}; "
                f"give a position from 1 to {len(self.names)}"
            )
        raise InputError(f"{self.name}: {unknown('column', key, filter(None, self.names[:60]))}")

    def column(self, key: Key) -> Column:
        """Numbers, dates or yes/no labels. Any other text is refused, with its line."""
        return self._column(self.index(key))

    def categories(self, key: Key) -> Column:
        """Any values as the codes 0, 1, ... of their sorted labels."""
        index = self.index(key)
        try:
            values = self._column(index).values
            present = ~np.isnan(values)
        except InputError:
            values = np.array([str(cell).strip() for cell in self.raw(index)])
            present = ~np.isin(np.strings.lower(values), list(self._markers()))
        labels, inverse = np.unique(values[present], return_inverse=True)
        codes = np.full(self.rows, np.nan)
        codes[present] = inverse
        return Column(
            self._title(index), codes, labels=tuple(str(item).removesuffix(".0") for item in labels)
        )

    def matrix(self) -> Array:
        """Every column, but for unnamed row labels and an empty one after a last separator."""
        first, end = int(not self.names[0] and len(self.names) > 1 and all(self.names[1:])), len(self.names)
        if (
            end > 1
            and not self.names[-1]
            and self.raw(end - 1).dtype == object
            and not any(self.raw(end - 1))
        ):
            end -= 1
        return np.column_stack([self._column(index).values for index in range(first, end)])

    def _title(self, index: int) -> str:
        return self.names[index] or f"column {index + 1}"

    def _markers(self) -> frozenset[str]:
        return cells.MISSING | {marker.strip().lower() for marker in self.missing}

    def _column(self, index: int) -> Column:
        raw, name = self.raw(index), self._title(index)
        try:
            if raw.dtype.kind in "biuf":
                values, is_date = raw.astype(float), False
            elif raw.dtype.kind in "mM":
                values, is_date = cells.days(raw), raw.dtype.kind == "M"
            else:
                text = [c.decode(errors="replace") if isinstance(c, bytes) else str(c) for c in raw.tolist()]
                values, kind = cells.parse(text, self._markers(), self.mark)
                is_date = kind == "date"
            for marker in () if is_date else self.missing:
                with suppress(ValueError, OverflowError):
                    sentinel = float(marker.replace(",", "."))
                    values[values == (raw.dtype.type(sentinel) if raw.dtype.kind == "f" else sentinel)] = (
                        np.nan
                    )
            if np.isinf(values).any():
                row = int(np.isinf(values).argmax())
                raise cells.CellError(row, "is infinite; correct it, or name it with --missing")
        except cells.CellError as error:
            cell = str(raw[error.row]).strip()[:40]
            raise InputError(
                f"{self.name}, {self.place(error.row)}, {name!r}: {cell!r} {error.cause}"
            ) from None
        return Column(name, values, is_date, self.periods.get(name))


def complete(columns: Sequence[Column]) -> tuple[list[Column], tuple[str, ...]]:
    """The columns without the rows in which any is missing, and a note that counts those rows."""
    gaps = np.isnan([column.values for column in columns])
    keep = ~gaps.any(axis=0)
    if keep.all():
        return list(columns), ()
    causes = ", ".join(f"{c.name!r} in {n}" for c, n in zip(columns, gaps.sum(axis=1), strict=True) if n)
    if not keep.any():
        raise InputError(
            f"none of the {keep.size} rows is complete (missing: {causes}); choose other columns"
        )
    note = f"dropped {keep.size - keep.sum()} of {keep.size} rows with a missing value ({causes})"
    return [replace(column, values=column.values[keep]) for column in columns], (note,)


def read_table(source: Any, missing: Missing = None) -> Table:
    """A path, a data frame, a dict of columns or an array. `missing` adds to the usual markers.

    "FILE.npz:NAME" and "FILE.h5:NAME" choose one array, or one group, of a file that holds several.
    """
    if isinstance(source, Table):
        table = source
    elif isinstance(source, str | os.PathLike):
        table = _read_file(os.fspath(source))
    else:
        table = _from_python(source, "the data")
    if not 0 < table.rows <= MAX_ROWS:
        raise InputError(f"{table.name} has {table.rows} rows; it needs from 1 to {MAX_ROWS}")
    extra = () if missing is None else [missing] if np.isscalar(missing) else missing
    return replace(table, missing=(*table.missing, *map(str, extra)))  # type: ignore[arg-type]


def read_matrix(source: Any) -> Array:
    """A matrix of floats, none of them missing."""
    table = read_table(source)
    return _whole(table, table.matrix())


def read_vector(source: Any, column: Key | None = None) -> Array:
    """A vector of floats, none of them missing: the only row or column, or the column named."""
    table = read_table(source)
    values = table.matrix() if column is None else table.column(column).values[:, None]
    if min(values.shape) > 1:
        raise InputError(f"{table.name} has {values.shape[1]} columns; a vector needs one row or one column")
    return _whole(table, values).ravel()


def _whole(table: Table, values: Array) -> Array:
    if doubt := table.doubt():
        raise InputError(f"{table.name}, {doubt}")
    if (gaps := np.isnan(values).any(axis=1)).any():
        raise InputError(f"{table.name}, {table.place(int(gaps.argmax()))}: a value is missing; fill it in")
    return values


def _from_python(data: Any, name: str) -> Table:
    if hasattr(data, "columns") or hasattr(data, "keys") and not hasattr(data, "dtype"):  # noqa: RUF021
        keys = list(data.keys() if hasattr(data, "keys") else getattr(data, "column_names", data.columns))
        # By position where possible, since a data frame may repeat a name.
        parts = [data.iloc[:, i] if hasattr(data, "iloc") else data[key] for i, key in enumerate(keys)]
        columns = [_array(part, name) for part in parts]
        names = ["" if isinstance(key, int) else str(key) for key in keys]
        if len(columns) == 1 and (columns[0].ndim == 2 or columns[0].dtype.names):
            return _from_python(columns[0], name)
        if len({column.shape for column in columns}) != 1 or columns[0].ndim != 1:
            shapes = ", ".join(f"{key} {c.shape}" for key, c in zip(keys[:12], columns, strict=False))
            raise InputError(f"{name} is no table: its columns must be vectors of one length, not {shapes}")
        return Table(name, names, len(columns[0]), columns.__getitem__)
    array = _array(data, name)
    if array.dtype.names:
        return _from_python({key: array[key] for key in array.dtype.names}, name)
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(
            f"{name} has shape {array.shape}; a table is a path, a data frame, a dict or a matrix"
        )
    matrix = array[:, None] if array.ndim == 1 else array
    title = getattr(data, "name", None)
    names = [title] if isinstance(title, str) and array.ndim == 1 else [""] * matrix.shape[1]
    return Table(name, names, len(matrix), lambda index: matrix[:, index])


def _array(data: Any, name: str) -> Array:
    if np.ma.isMaskedArray(data) and data.dtype.kind in "biuf":
        return np.ma.filled(data.astype(float), np.nan)
    try:
        return np.asarray(data)
    except ValueError:
        raise InputError(f"the rows of {name} differ in length") from None


def _read_file(name: str) -> Table:
    path, member = Path(name), ""
    if (split := re.fullmatch(r"(.*\.(?:npz|h5|hdf5?|nc)):(.+)", name)) and not path.exists():
        path, member = Path(split[1]), split[2]
    suffix = path.suffix.lower()
    if suffix in _FOREIGN:
        raise InputError(f"{name}: {suffix} files are not read; save the table as CSV, or pass a data frame")
    try:
        size = note_input(path).stat().st_size
        require_memory(size * (2 if suffix in (".npy", ".npz", *_HDF5) else 12), name, "pass fewer rows")
        if suffix == ".npy":
            return _from_python(np.load(path), name)
        if suffix == ".npz":
            with np.load(path) as archive:
                return _from_python(_members(archive, member, name), name)
        if suffix in _HDF5:
            return _from_python(_read_hdf5(path, member, name), name)
        content = path.read_bytes()
        text = TextTable(gzip.decompress(content) if suffix == ".gz" else content, name)
    except InputError:
        raise
    except (OSError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from None
    names = text.names or [""] * text.width
    return Table(
        name,
        names,
        len(text),
        text.column,
        text.place,
        (),
        text.mark,
        text.aliases,
        text.periods,
        text.notes,
        text.doubt,
    )


def _members(arrays: Mapping[str, Any], member: str, name: str) -> dict[str, Array]:
    """The array called `member`, or those in the group called so. Scalars are no columns."""
    member = member.strip("/")
    chosen = {
        key.removeprefix(f"{member}/"): arrays[key]
        for key in arrays
        if not member or key == member or key.startswith(f"{member}/")
    }
    if member and not chosen:
        raise InputError(f"{name}: {unknown('array', member, arrays)}")
    require_memory(sum(array.nbytes for array in chosen.values()), name, "choose one array with FILE:NAME")
    chosen = {key: array for key, array in chosen.items() if array.ndim}
    if len({array.shape for array in chosen.values()}) > 1:
        raise InputError(f"{name} holds arrays of several shapes; choose one, as in {name}:{min(chosen)}")
    return {key: array[...] for key, array in chosen.items()}


def _read_hdf5(path: Path, member: str, name: str) -> dict[str, Array]:
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        keys: list[str] = []
        file.visit(keys.append)
        return _members({key: file[key] for key in keys if isinstance(file[key], h5py.Dataset)}, member, name)
