"""How many digits the numbers of a table need to tell them apart, and how many of them are known."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

_ROUNDING = 4
"""Numbers within this many units in the last place are the same number."""
_LONGEST = 16
"""A number with more digits than this before the point keeps its exponent."""
_SMALLEST = -4
"""So does one below this power of ten."""
_MOST_ZEROS = 5
"""And one that would end in so many zeros that are not known."""


def _is_number(value: Any) -> bool:
    return isinstance(value, float) and math.isfinite(value)


def _gap(lower: float, upper: float) -> float:
    return upper - lower if upper - lower > _ROUNDING * math.ulp(upper) else math.inf


def _gaps(column: Sequence[Any]) -> list[float]:
    """From each number to the nearest other one."""
    nearest: dict[float, float] = {}
    for lower, upper in pairwise(sorted(set(filter(_is_number, column)))):
        nearest[upper] = _gap(lower, upper)
        nearest[lower] = min(nearest[upper], nearest.get(lower, math.inf))
    return [nearest.get(value, math.inf) if _is_number(value) else math.inf for value in column]


def _intervals(columns: Mapping[str, Sequence[Any]]) -> Iterable[tuple[int, float, float]]:
    """(row, lower, upper) for each pair of columns that is named NAME lower and NAME upper."""
    for name, lowers in columns.items():
        uppers = columns.get(name.removesuffix("lower") + "upper", ()) if name.endswith("lower") else ()
        for row, ends in enumerate(zip(lowers, uppers, strict=False)):
            if all(map(_is_number, ends)):
                yield row, *ends


def _longer(value: Any, gap: float, digits: int) -> str | None:
    """The number down to the gap's third digit, unless its usual digits reach the second."""
    if not (_is_number(value) and value and math.isfinite(gap)):
        return None
    first, place = math.floor(math.log10(abs(value))), math.floor(math.log10(gap))
    if first - place + 2 <= digits:
        return None
    if _SMALLEST <= first < _LONGEST:
        text = f"{value:.{max(0, 2 - place)}f}"
    else:
        text = f"{value:.{first - place + 2}e}"
    return min(text, repr(float(value)), key=len) if float(text) == value else text


def told_apart(
    columns: Mapping[str, Sequence[Any]], digits: int, usual: Callable[[Any], str]
) -> dict[str, list[str]]:
    """The columns as text: by `usual`, which gives so many significant digits, wherever those suffice."""
    widths = {name: [math.inf] * len(column) for name, column in columns.items()}
    for row, lower, upper in _intervals(columns):
        for name, column in columns.items():
            if _is_number(value := column[row]) and 2 * lower - upper <= value <= 2 * upper - lower:
                widths[name][row] = min(widths[name][row], _gap(lower, upper))
    # The first column names the rows. Elsewhere, digits far below an interval's width would be noise.
    gaps = {
        name: [
            min(width, gap) if index == 0 or math.isinf(width) else width
            for width, gap in zip(widths[name], _gaps(column), strict=True)
        ]
        for index, (name, column) in enumerate(columns.items())
    }
    return {
        name: [
            _longer(value, gap, digits) or usual(value) for value, gap in zip(column, gaps[name], strict=True)
        ]
        for name, column in columns.items()
    }


def known(value: Any, width: float) -> Any:
    """A number as text, down to the second digit of `width`. Without a width it stays as it is."""
    if not (_is_number(value) and 0 < width < math.inf):
        return value
    last = math.floor(math.log10(width)) - 1
    rounded = round(float(value), -last) + 0.0  # never -0
    first = math.floor(math.log10(abs(rounded))) if rounded else last + 1
    if _SMALLEST <= first < _LONGEST and last < _MOST_ZEROS:
        return f"{rounded:.{max(0, -last)}f}"
    return f"{rounded:.{first - last}e}" if rounded else "0"


def known_digits(row: Mapping[str, Any]) -> dict[str, Any]:
    """A row of a table, with each interval and its centre cut to the digits that its width leaves known.

    Where an interval excludes zero, a number far smaller than the width keeps two digits of its own.
    """
    cut = dict(row)
    for prefix in (name.removesuffix("lower") for name in row if name.endswith("lower")):
        ends = row[f"{prefix}lower"], row.get(f"{prefix}upper")
        lower, upper = (float(end) if isinstance(end, int | float) else math.nan for end in ends)
        width, is_signed = _gap(lower, upper), lower > 0 or upper < 0
        if lower == upper and isinstance(ends[0], int):  # a count that is all but certain
            width = 1.0
        before = list(row)[list(row).index(f"{prefix}lower") - 1]
        centres = [prefix.strip()] if prefix else ["mean" if "mean" in row else before]
        for name in row.keys() & {*centres, f"{prefix}lower", f"{prefix}upper"}:
            is_small = is_signed and _is_number(row[name]) and 10 * abs(row[name]) < width < math.inf
            cut[name] = known(row[name], abs(row[name]) if is_small else width)
    if _is_number(sd := row.get("sd")):
        cut["sd"] = known(sd, row["sd"])
    return cut


def apart(*values: float, digits: int = 6) -> list[str]:
    """Numbers for one message, each with the digits that tell it from the others."""
    return told_apart({"": [float(value) for value in values]}, digits, f"{{:.{digits}g}}".format)[""]
