"""Dates as days since 1970-01-01, and times of day as hours. dateutil reads what is not ISO 8601."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np

from spdebayes.core.arrays import Array

_EPOCH = datetime(1970, 1, 1)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
# dateutil finds a date in almost any text, so it is given only these shapes.
_MONTH_NUMBER = r"(?:1[0-2]|0?[1-9])"
_YEAR = r"(?:\d\d){1,2}"
_DAYS = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?",  # 2024-03-15
    rf"\d{{4}}[-/]{_MONTH_NUMBER}|{_MONTH_NUMBER}/\d{{4}}",  # 2024-03 and 03/2024
    r"\d{8}(?=T\d| \d\d?:)",  # 20240315 before a time
    rf"\d\d?[-/.]\d\d?[-/.]{_YEAR}",  # 15.03.2024 and 03/15/24
    rf"\d\d?\W*{_MONTH}\W*{_YEAR}|{_MONTH}\W*\d\d?\W+{_YEAR}",  # 15-Mar-2024 and March 15, 2024
    rf"{_MONTH}\W*\d{{4}}",  # Mar 2024
)
_ZONE = r"Z|UTC|GMT|[-+]\d\d(?::?\d\d)?"
_TIME = rf"(?:\d\d?:\d\d|(?<=T)\d)[\d:.,]*(?: ?[AP]M)?(?: ?(?:{_ZONE}))?"
DATE = re.compile(rf"({'|'.join(_DAYS)})(?:(?:,? +|[T:])({_TIME}))?", re.IGNORECASE)
CLOCK = re.compile(rf"(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?\s*([AP]M)?\s*({_ZONE})?", re.IGNORECASE)
_DAY_AND_MONTH = re.compile(r"(\d\d?)\D(\d\d?)\D")  # in either order
_SHORT_YEAR = re.compile(r"^(\d\d?\D.*\D|[A-Za-z].*\D)(\d\d)$")  # all before the year, and the year
# A day from 1700 to 2199, and perhaps a time. Other digits are an id or an amount.
_COMPACT = re.compile(r"((?:1[7-9]|2[01])\d{6})(\d{4}|\d{6})?")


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
    if not (match := CLOCK.fullmatch(clock)) or (match[4] and int(match[1]) > 12):
        raise ValueError(clock)
    hour, minute, second, half, zone = match.groups("")
    hours = int(hour) % 12 + 12 * (half.upper() == "PM") if half else int(hour)
    seconds = 3600 * hours + 60 * int(minute) + float(second.replace(",", ".") or 0)
    return seconds + (
        datetime.fromisoformat(f"1970-01-01T00{zone}").timestamp() if zone[1:2].isdigit() else 0
    )


def _hours(cells: list[str]) -> Array:
    return _each(cells, _seconds, "is not a time of day; save it as HH:MM:SS") / 3600


def hours(cells: list[str]) -> tuple[Array, str]:
    """Times without a date, and how they were read."""
    values, reading = _hours(cells), "hours, from times written HH:MM or HH:MM:SS"
    if values.max() >= 25 and all(cell.count(":") == 1 for cell in cells):
        raise CellError(int(values.argmax()), "could be hours or minutes; save the column as HH:MM:SS")
    steps = np.diff(values)
    if (steps < 0).any() and (steps[steps < 0] < -12).all():
        reading += " on one and the same day, although they pass midnight; to keep their order, add the dates"
    return values, reading


def _is_day_first(days: list[str]) -> bool:
    """The first date with a number over 12 in one of its first two places decides."""
    matches = filter(None, map(_DAY_AND_MONTH.match, dict.fromkeys(days)))
    unequal = [match for match in matches if int(match[1]) != int(match[2])]
    for match in unequal:
        if max(int(match[1]), int(match[2])) > 12:
            return int(match[1]) > 12
    if unequal:
        row = days.index(unequal[0].string)
        raise CellError(row, "could be day first or month first; save the dates as YYYY-MM-DD")
    return False


def _is_season(text: str) -> bool:
    """As in 2004-05."""
    return text[:4].isdigit() and text[5:] == str(int(text[:4]) + 1)[2:]


def _day(text: str, day_first: bool) -> float:
    from dateutil.parser import parse

    text = _SHORT_YEAR.sub(lambda m: f"{m[1]}{datetime.strptime(m[2], '%y').year}", text)
    numeric = _DAY_AND_MONTH.match(text)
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
    if len(set(written)) > 2 and all(map(_is_season, written)):
        raise CellError(0, "could be a month or a span of two years; save the first year, or the whole date")
    day_first = _is_day_first(written)
    values = _each(written, lambda text: _day(text, day_first), cause) / 86400 + _hours(clocks) / 24
    if not any(map(_SHORT_YEAR.match, set(written))):
        return values, ""
    if values.max() > datetime.now(UTC).timestamp() / 86400 + 366:
        raise CellError(int(values.argmax()), "could be in either century; save the years with four digits")
    first, last = np.array([values.min(), values.max()]).astype("M8[D]")
    return values, f"dates from {first} to {last}, although its years have only two digits"


def could_be_serial(name: str, values: Array) -> bool:
    """Whether a column is named like dates, and holds what a spreadsheet keeps for those of 1970 to 2100."""
    is_named = re.search("date|datum|day|time", name, re.IGNORECASE)
    return bool(is_named) and not np.any((values < 25_569) | (values > 73_415))


def _compact_day(value: float) -> float:
    with suppress(ValueError):
        if match := _COMPACT.fullmatch(f"{value:.15g}"):
            return (datetime.fromisoformat(f"{match[1]}T{match[2] or '00'}") - _EPOCH).total_seconds() / 86400
    return np.nan


def compact(values: Array) -> Array | None:
    """YYYYMMDD, perhaps followed by HHMM or HHMMSS, as days. None unless most of the values are such."""
    present = values[~np.isnan(values)]
    if not present.size:
        return None
    typical = float(np.quantile(present, 0.5, method="lower"))
    if _COMPACT.fullmatch(f"{100 * typical + 1:.15g}") and typical < 1e6:
        # YYYYMM is told from an id only if every value is a month, and they are of several years.
        if np.ptp(present // 100) == 0 or not np.isin(present % 100, range(1, 13)).all():
            return None
        values = 100 * values + 1
    elif not _COMPACT.fullmatch(f"{typical:.15g}"):
        return None
    distinct, inverse = np.unique(values, return_inverse=True)
    found = np.array(list(map(_compact_day, distinct.tolist())))[inverse]
    return found if 2 * np.isfinite(found).sum() > present.size else None
