"""The cells of one column as numbers: decimal commas, dates, yes/no labels and missing markers."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from spdebayes.core.arrays import Array

Kind: TypeAlias = Literal["number", "date"]

MISSING = frozenset(
    {"", ".", "..", "-", "--", "–", "—", "?", "*", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat"}
    | {"null", "none", "missing", "#n/a", "#na", "\\n"}
)
_LABELS = dict.fromkeys(("yes", "y", "true", "t", "1"), 1.0) | dict.fromkeys(
    ("no", "n", "false", "f", "0"), 0.0
)
_SPELLING = str.maketrans({"−": "-", "d": "e", "D": "e", "\xa0": " ", "\u202f": " ", "’": "'", "．": "."})
_NUMBER = r"[-+]?(?:[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|\d*)(?:{mark}\d*)?(?:[eE][-+]?\d+)?"
_STYLES = {
    ".": (re.compile(_NUMBER.format(group=",", mark=r"\.")), str.maketrans("", "", ", '")),
    ",": (re.compile(_NUMBER.format(group=".", mark=",")), str.maketrans(",", ".", ". '")),
}
_DAYS = (
    *(order.replace(" ", mark) for mark in "/-." for order in ("%Y %m %d", "%d %m %Y", "%m %d %Y")),
    *("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%Y", "%d-%b-%y", "%d%b%Y", "%Y-%m", "%Y/%m", "%m/%Y"),
    *(order.replace("M", month) for month in ("%b", "%B") for order in ("%d M %Y", "M %d, %Y", "M %Y")),
)
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_STAMP = re.compile(r"(.*?)(?:[ T](\d{1,2}:\d\d.*))?", re.DOTALL)
_DAY = 86400.0


class CellError(Exception):
    """A cell that cannot be read. The table adds the file, the column and the line."""

    def __init__(self, row: int, cause: str) -> None:
        self.row, self.cause = row, cause


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number or a date, and so not like a column's name."""
    if re.fullmatch(
        r"[-+−<>(]?[$€£]?[.,]?\d[-+\d.,:/'\seEdDTZ]*[%)€]?|[-+]?inf|#[A-Z/0]+[!?]", cell.replace("．", ".")
    ):
        return True
    return bool(re.search(r"\d\d", cell) and _formats([_split(cell)[0]], _DAYS))


def days(stamps: Array) -> Array:
    """Days since 1970-01-01 of datetime64 values, or the length in days of timedelta64 values."""
    if stamps.dtype.kind == "M":
        stamps = stamps.astype("M8[us]") - np.datetime64(0, "us")
    return stamps / np.timedelta64(1, "D")


def iso_dates(values: Array) -> Array:
    """Days since 1970-01-01 as ISO text, with the time of day only if some value has one."""
    stamps = np.round(values * _DAY * 1e3).astype("M8[ms]")
    unit = next(unit for unit in ("D", "s", "ms") if np.all(stamps.astype(f"M8[{unit}]") == stamps))
    return stamps.astype(f"M8[{unit}]").astype(str)


def parse(cells: Sequence[str], markers: Collection[str], mark: str | None) -> tuple[Array, Kind]:
    """Values with NaN where missing. `mark` is the decimal mark that the rest of the file suggests."""
    stripped = [cell.strip() for cell in cells]
    rows = [row for row, cell in enumerate(stripped) if cell.lower() not in markers]
    present = [stripped[row] for row in rows]
    values = np.full(len(cells), np.nan)
    if not present:
        return values, "number"
    try:
        values[rows], kind = _convert(present, mark)
    except CellError as error:
        raise CellError(rows[error.row], error.cause) from None
    return values, kind


def _convert(cells: list[str], mark: str | None) -> tuple[Array, Kind]:
    if cells[0].lower() in _LABELS and all(cell.lower() in _LABELS for cell in set(cells)):
        return np.array([_LABELS[cell.lower()] for cell in cells]), "number"
    if any(_formats([_split(cell)[0]], _DAYS) for cell in (cells[0], cells[len(cells) // 2])):
        return _dates(cells), "date"
    return _numbers(cells, mark), "number"


def _first_failure(cells: Sequence[str], test: Callable[[str], object]) -> int | None:
    for row, cell in enumerate(cells):
        try:
            if test(cell) is None:
                return row
        except ValueError:
            return row
    return None


def _numbers(cells: list[str], mark: str | None) -> Array:
    text = "\0".join(cells)
    if "_" not in text and not (mark == "," and "." in text):
        with suppress(ValueError):
            plain = text.replace(",", ".") if mark == "," else text
            return np.array(plain.split("\0"), dtype=float)
    cells = text.translate(_SPELLING).split("\0")
    readings, failures = [], []
    for pattern, rewrite in _STYLES.values():
        rewritten = "\0".join(cells).translate(rewrite).split("\0")
        row = _first_failure(cells, pattern.fullmatch)
        row = _first_failure(rewritten, float) if row is None else row
        if row is None:
            readings.append(np.array(rewritten, dtype=float))
        else:
            failures.append(row)
    if not readings:
        row = max(failures)
        if any(pattern.fullmatch(cells[row]) for pattern, _ in _STYLES.values()):
            raise CellError(row, "has another decimal mark than the rows above it; use one throughout")
        raise CellError(row, "is not a number; correct it, or name it with --missing")
    if len(readings) == 2 and (differ := np.flatnonzero(readings[0] != readings[1])).size:
        row = int(differ[0])
        if mark == "," and "," in text:
            return readings[1]
        raise CellError(
            row,
            f"could be {readings[0][row]:.12g} or {readings[1][row]:.12g}; "
            "save the column with decimal points and no thousands separators",
        )
    return readings[0]


def _split(cell: str) -> tuple[str, str]:
    match = _STAMP.fullmatch(cell)
    assert match
    return match[1], match[2] or "00:00"


def _seconds(text: str, form: str) -> float:
    return datetime.strptime(text, form).replace(tzinfo=UTC).timestamp()


def _formats(texts: Collection[str], forms: Sequence[str]) -> list[dict[str, float]]:
    """The texts in seconds, under each format that reads them all."""
    readings = []
    for form in forms:
        with suppress(ValueError):
            readings.append({text: _seconds(text, form) for text in texts})
    return readings


def _dates(cells: list[str]) -> Array:
    with suppress(ValueError):
        stamps = map(datetime.fromisoformat, cells)
        return np.array([(s if s.tzinfo else s.replace(tzinfo=UTC)).timestamp() for s in stamps]) / _DAY
    # Days and times of day are read apart, because each has few distinct values.
    dates, clocks = zip(*map(_split, cells), strict=True)
    readings = _formats(set(dates), _DAYS)
    if not readings:
        row = max(_first_failure(dates, partial(_seconds, form=form)) or 0 for form in _DAYS)
        raise CellError(row, "is not a date like those above it; correct it, or name it with --missing")
    for row, date in enumerate(dates if len(readings) > 1 else ()):
        if any(other[date] != readings[0][date] for other in readings):
            raise CellError(row, "could be day first or month first; save the dates as YYYY-MM-DD")
    times = {}
    for clock in set(clocks):
        if not (found := next(filter(None, (_formats([clock], [form]) for form in _CLOCKS)), None)):
            raise CellError(clocks.index(clock), "has no readable time of day; save it as HH:MM:SS")
        times[clock] = found[0][clock] % _DAY
    return np.array([readings[0][d] + times[c] for d, c in zip(dates, clocks, strict=True)]) / _DAY
