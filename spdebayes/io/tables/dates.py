"""Dates as days since 1970-01-01, and times of day as hours. dateutil reads what is not ISO 8601."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, time

import numpy as np

from spdebayes.core.arrays import Array

_EPOCH = datetime(1970, 1, 1)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
# dateutil finds a date in almost any text, so it is given only these shapes.
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d{4}[-/](?:1[0-2]|0?[1-9])|(?:1[0-2]|0?[1-9])/\d{4}|\d{8}(?=T\d| \d\d?:)"
    rf"|(?:\d\d?[-/.]\d\d?[-/.]|\d\d?\W*{_MONTH}\W*|{_MONTH}\W*\d\d?\W+)(?:\d\d){{1,2}}|{_MONTH}\W*\d{{4}}"
)
_TIME = r"(?:\d\d?:\d\d|(?<=T)\d)[\d:.,]*(?: ?(?:[AP]M|Z|UTC|GMT|[-+]\d\d:?\d\d)|[-+]\d\d)?"
DATE = re.compile(rf"({_DAY})(?:(?:,? +|T)({_TIME}))?", re.IGNORECASE)
CLOCK = re.compile(r"(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?\s*([AP]M)?", re.IGNORECASE)
_SHORT_YEAR = re.compile(r"^(\d\d?\D.*\D|[A-Za-z].*\D)(\d\d)$")
_COMPACT_YEARS = (1700, 2200)  # eight digits that start with another number are an id or an amount


class CellError(Exception):
    """A cell that cannot be read. `is_stray` says that the column could be read without such cells."""

    def __init__(self, row: int, cause: str, is_stray: bool = False) -> None:
        self.row, self.cause, self.is_stray = row, cause, is_stray


def _each(cells: list[str], read: Callable[[str], float], cause: str) -> Array:
    """Every distinct cell is read once."""
    known = {}
    for cell in dict.fromkeys(cells):
        try:
            known[cell] = read(cell)
        except (ValueError, OverflowError):
            raise CellError(cells.index(cell), cause) from None
    return np.array([known[cell] for cell in cells])


def _seconds(clock: str) -> float:
    """Since midnight, in UTC if the clock has a zone. A stopwatch may pass 24 hours."""
    if not (match := CLOCK.fullmatch(clock)):
        zoned = time.fromisoformat(re.sub(r"\s*(UTC|GMT)$|\s", "", clock))
        return datetime.combine(_EPOCH, zoned, zoned.tzinfo or UTC).timestamp()
    hour, minute, second, half = match.groups("0")
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half.upper() == "PM")
    return 3600 * hours + 60 * int(minute) + float(second.replace(",", "."))


def hours(cells: list[str]) -> Array:
    return _each(cells, _seconds, "is not a time of day; save it as HH:MM:SS") / 3600


def _is_day_first(days: list[str]) -> bool:
    """The first date with a number over 12 in one of its first two places decides."""
    matches = filter(None, (re.match(r"(\d\d?)\D(\d\d?)\D", day) for day in dict.fromkeys(days)))
    unequal = [match for match in matches if int(match[1]) != int(match[2])]
    for match in unequal:
        if max(int(match[1]), int(match[2])) > 12:
            return int(match[1]) > 12
    if unequal:
        row = days.index(unequal[0].string)
        raise CellError(row, "could be day first or month first; save the dates as YYYY-MM-DD")
    return False


def _day(text: str, day_first: bool) -> float:
    from dateutil.parser import parse

    text = _SHORT_YEAR.sub(lambda m: f"{m[1]}{datetime.strptime(m[2], '%y').year}", text)
    numeric = re.match(r"(\d\d?)\D(\d\d?)\D", text)
    found = parse(text, default=_EPOCH, dayfirst=day_first and bool(numeric))
    # dateutil would silently swap a day and a month that do not fit the column's order.
    if (numeric and found.day != int(numeric[1 if day_first else 2])) or f"{found.year:04}" not in text:
        raise ValueError(text)
    return found.replace(tzinfo=UTC).timestamp()


def days(cells: list[str]) -> tuple[Array, str]:
    """The days, and how they were read if the user should hear of it."""
    with suppress(ValueError):
        stamps = map(datetime.fromisoformat, cells)
        seconds = [s.timestamp() if s.tzinfo else (s - _EPOCH).total_seconds() for s in stamps]
        return np.array(seconds) / 86400, ""
    # Days and times of day are read apart, because each has few distinct values.
    cause, written, clocks = "is not a date like the others; correct it", [], []
    for row, match in enumerate(map(DATE.fullmatch, cells)):
        if not match:
            raise CellError(row, cause, is_stray=True)
        written.append(match[1])
        clocks.append(match[2] or "0:00")
    day_first = _is_day_first(written)
    values = _each(written, lambda text: _day(text, day_first), cause) / 86400 + hours(clocks) / 24
    if not any(map(_SHORT_YEAR.match, set(written))):
        return values, ""
    if values.max() > datetime.now(UTC).timestamp() / 86400 + 366:
        raise CellError(int(values.argmax()), "could be in either century; save the years with four digits")
    first, last = np.array([values.min(), values.max()]).astype("M8[D]")
    return values, f"dates from {first} to {last}, although its years have only two digits"


def compact(values: Array) -> Array | None:
    """YYYYMMDD, perhaps followed by HHMM or HHMMSS, as days. None unless most of the values are such."""
    for scale in (1, 10**4, 10**6):
        in_range = (values >= _COMPACT_YEARS[0] * 1e4 * scale) & (values < _COMPACT_YEARS[1] * 1e4 * scale)
        if not in_range.any():
            continue
        day, clock = np.divmod(np.where(in_range, values, 0).astype(np.int64), scale)
        year, month, day = day // 10**4, day // 100 % 100, day % 100
        clock *= 10**6 // scale
        hour, minute, second = clock // 10**4, clock // 100 % 100, clock % 100
        start = (12 * (year - 1970) + month - 1).astype("M8[M]")
        stamps = start.astype("M8[D]") + (day - 1)
        valid = in_range & (values % 1 == 0) & (month >= 1) & (month <= 12)
        valid &= (stamps.astype("M8[M]") == start) & (hour < 24) & (minute < 60) & (second < 60)
        if 2 * valid.sum() > np.sum(~np.isnan(values)):
            fraction = (3600 * hour + 60 * minute + second) / 86400
            return np.where(valid, stamps.astype(float) + fraction, np.nan)
    return None
