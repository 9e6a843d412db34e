"""A table that has been read, and its columns as numbers.

Columns are chosen by name or by position, counted from 1. A missing value is NaN, so that a caller can
either drop its row, with `complete`, or keep the gap.
"""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, unknown
from spdebayes.core.limits import MAX_ROWS, require_memory
from spdebayes.io.tables import cells, dates

_SAMPLED_CELLS = 500
_BAND = 16  # columns copied together, since one at a time misses the cache in a wide matrix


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
    missing: tuple[str, ...] | None = None
    """The user's own markers, or None where the user has no way to give any."""
    mark: str | None = None
    """The decimal mark, if the file shows it."""
    aliases: Sequence[Sequence[str]] = ()
    """Further rows of names. One that is longer than `names` adds columns that only their name finds."""
    periods: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    """What the user should hear. Reading a column may add to them, so pass them on last."""
    doubt: str | None = None
    """Why the values may have shifted, which matters in a vector."""

    def index(self, key: str | int) -> int:
        """A name matches exactly or, failing that, without its case or a unit in brackets."""
        key = str(key).strip()
        for form in (str, str.casefold, lambda name: re.sub(r"\s*[(\[].*", "", name).casefold()):
            for names in (self.names, *self.aliases):
                found = [index for index, name in enumerate(names) if name and form(name) == form(key)]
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

    def column(self, key: str | int, compact_dates: bool = True) -> Column:
        """Numbers, dates, times of day or yes/no labels. Any other text is refused, with its line.

        Without `compact_dates`, 20240315 is a number, as it has to be in a column of measurements.
        """
        column = self._column(self.index(key))
        days = dates.compact(column.values) if compact_dates and not column.is_date else None
        if days is None:
            if compact_dates and not column.is_date and dates.could_be_serial(column.name, column.values):
                self._note(column.name, "numbers; if they are a spreadsheet's dates, give them a date format")
            return column
        if (wrong := np.isnan(days) & ~np.isnan(column.values)).any():
            row = int(wrong.argmax())
            self._note(column.name, f"numbers, as {column.values[row]:.14g} in {self.place(row)} is no date")
            return column
        self._note(column.name, "dates written YYYYMMDD or YYYYMM")
        return replace(column, values=days, is_date=True)

    def categories(self, key: str | int) -> Column:
        """Any values as the codes 0, 1, ... of their sorted labels."""
        index = self.index(key)
        try:
            values = self._column(index).values
        except InputError:
            return self._coded(index, *self._words(index))
        return self._coded(index, values, ~np.isnan(values))

    def has(self, key: str | int) -> bool:
        try:
            self.index(key)
        except InputError:
            return False
        return True

    def is_text(self, key: str | int) -> bool:
        """Whether most cells are words, or yes and no. A few words among numbers are slips."""
        raw = self.raw(self.index(key))
        if raw.dtype.kind in "biufmM":
            return raw.dtype.kind == "b"
        words = cells.as_text(raw[:: 1 + self.rows // _SAMPLED_CELLS])
        present = list(compress(words, cells.are_present(words, self.missing or ())))
        return 2 * sum(map(cells.is_value, present)) < len(present)

    def factor(self, key: str | int, known: Sequence[str] = ()) -> Column:
        """Like `categories`, but yes, no and dates keep their spelling, as do labels that are `known`."""
        index = self.index(key)
        if self.raw(index).dtype.kind not in "iuf":
            words = self._levels(index)
            if self.is_text(key) or set(words.labels) <= set(known) or dates.DATE.fullmatch(words.labels[0]):
                return words
        return self.categories(key)

    def _words(self, index: int) -> tuple[Array, Array]:
        """The cells as text, and whether each is present."""
        words = [unicodedata.normalize("NFC", word) for word in cells.as_text(self.raw(index))]
        return np.array(words), cells.are_present(words, self.missing or ())

    def _levels(self, index: int) -> Column:
        """Beside other words, such as "low" and "high", the word "none" is a level and no gap."""
        words, present = self._words(index)
        if "none" not in map(str.lower, self.missing or ()):
            present |= (np.strings.lower(words) == "none") & np.not_equal(
                self.raw(index).astype(object), None
            )  # type: ignore[call-overload]
        return self._coded(index, words, present)

    def _coded(self, index: int, values: Array, present: Array) -> Column:
        labels, inverse = np.unique(values[present], return_inverse=True)
        codes = np.full(self.rows, np.nan)
        codes[present] = inverse
        return Column(self._title(index), codes, labels=tuple(str(x).removesuffix(".0") for x in labels))

    def only(self, keys: Sequence[str | int]) -> "Table":
        """These columns, in this order."""
        chosen = [self.index(key) for key in keys]
        names = [self._title(index) for index in chosen]
        return replace(self, names=names, raw=lambda index: self.raw(chosen[index]), aliases=())

    def matrix(self) -> Array:
        """Every column, but for unnamed row labels and an empty one after a last separator."""
        first, *others = self.names
        chosen = list(range(bool(others and all(others) and not first), len(self.names)))
        if others and not others[-1] and self.raw(chosen[-1]).dtype == object:
            chosen = chosen if any(cells.as_text(self.raw(chosen[-1]))) else chosen[:-1]
        matrix = np.empty((self.rows, len(chosen)))
        for start in range(0, len(chosen), _BAND):
            band = slice(start, start + _BAND)
            matrix[:, band] = np.transpose([self._column(index).values for index in chosen[band]])
        return matrix

    def _title(self, index: int) -> str:
        names = self.names if index < len(self.names) else self.aliases[0]
        return names[index] or f"column {index + 1}"

    def _note(self, title: str, reading: str) -> None:
        if (note := f"{self.name}: {title!r} was read as {reading}") not in self.notes:
            self.notes.append(note)

    def _column(self, index: int) -> Column:
        raw, title = self.raw(index), self._title(index)
        try:
            values, is_date, reading = cells.convert(raw, self.missing or (), self.mark)
        except dates.CellError as error:
            cell = str(raw[error.row]).strip()[:40]
            option = ", or name it with --missing" if error.is_stray and self.missing is not None else ""
            where = f"{self.name}, {self.place(error.row)}, {title!r}"
            raise InputError(f"{where}: {cell!r} {error.cause}{option}") from None
        if reading:
            self._note(title, reading)
        return Column(title, values, is_date, self.periods.get(title))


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


def require_room(name: str, rows: float, size: float) -> None:
    """Refuse a table that is too long, or needs more than the free memory, before it is loaded."""
    if rows > MAX_ROWS:
        raise InputError(f"{name} is longer than the limit of {MAX_ROWS:,} rows; pass fewer rows")
    require_memory(size, name, "pass fewer rows")
