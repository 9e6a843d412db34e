"""The cells of one column as numbers: decimal commas, currencies, yes/no labels and missing markers."""

import re
from collections.abc import Collection
from contextlib import suppress
from itertools import compress

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.io.tables import dates
from spdebayes.io.tables.dates import CellError

MISSING = frozenset(
    {"", ".", "..", "-", "--", "–", "—", "?", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "nat"}
    | {"null", "none", "missing", "#n/a", "#na", "\\n"}
    | {"*" * width for width in range(1, 33)}  # Fortran fills a field that is too narrow with stars
)
_YES, _NO = {"yes", "y", "true", "t", "1"}, {"no", "n", "false", "f", "0"}
_SPELLING = str.maketrans("−–－dD\xa0\u202f’．", "---ee  '.")
_SIGN = r"[%‰]|[A-Z]{0,2}[$¢£¥฿₠-⃀]|USD|EUR|GBP|CHF|JPY|CNY|CAD|AUD|INR|SEK|NOK|DKK|PLN|kr\.?|zł|Kč"
# The next two search cells that are joined by \0: for a sign beside a number, and for (12.5) or 12.5-.
_AFFIX = re.compile(rf"(?<![\w.,])(?:{_SIGN})[^\S\0]*|[^\S\0]*(?:{_SIGN})(?![\w.,])")
_NEGATIVE = re.compile(r"\(([\d.,][^()\0]*)\)(?![^\0])|(?<![^\0])([\d.,][^-\0]*)-(?![^\0])")
# A sign, digits that may be grouped in threes, a fraction and an exponent.
_NUMBER = r"[-+]?(?={mark}?\d)(?:[1-9]\d{{0,2}}(?:[{group} ']\d{{3}})+|\d*)(?:{mark}\d*)?(?:[eE][-+]?\d+)?"
_STYLES = {
    ".": (re.compile(_NUMBER.format(group=",", mark=r"\.")), str.maketrans("", "", ", '")),
    ",": (re.compile(_NUMBER.format(group=".", mark=",")), str.maketrans(",", ".", ". '")),
}
# Digits with any punctuation of numbers and dates, infinity, or a spreadsheet's error such as #DIV/0!.
_VALUE = re.compile(r"[-+−–－<>(]?[.,]?\d[-+\d.,．:/'’\seEdDTZ]*(?<![eEdDT])\)?|[-+]?inf|#[A-Z/0]+[!?]")
_CLEAR = r"(?m)^[-−]?(0{0}\d+|\d+{0}(\d\d?|\d{{4,}})) ?[%€]?$"  # after a lone 0, or not before three digits
_CLEAR_COMMA, _CLEAR_POINT = re.compile(_CLEAR.format(",")), re.compile(_CLEAR.format(r"\."))
_ANY_COMMA = re.compile(r"(?m)^[-+−]?[\d.]*,\d+([eE].*| ?[%€])?$")
_GROUPED, _UNGROUPED = re.compile(r"(?m)^-?\d{1,3}\.\d{3}$"), re.compile(r"(?m)^-?[1-9]\d\d$")
_FEW_MARKERS = 3  # more kinds of text than this in a column of numbers are not markers of gaps


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number, a date or a time, and so not like a column's name."""
    return any(shape.fullmatch(_AFFIX.sub("", cell)) for shape in (_VALUE, dates.DATE, dates.CLOCK))


def decimal_mark(columns: list[str], separator: str | None) -> str | None:
    """The file's decimal mark, if some number shows it. Each column is a text with a cell in each line."""
    if any(map(_CLEAR_COMMA.search, columns)):
        return ","
    has_point, has_comma = any(map(_CLEAR_POINT.search, columns)), any(map(_ANY_COMMA.search, columns))
    if separator != ";":
        return "." if has_point else None
    if has_point:
        return None if has_comma else "."
    # Semicolons suggest a decimal comma, and so does 1.234 in a column that also has 987.
    is_grouped = any(_GROUPED.search(column) and _UNGROUPED.search(column) for column in columns)
    return "," if has_comma or is_grouped else None


def as_text(raw: Array) -> list[str]:
    if isinstance(raw[0], bytes):
        raw = np.strings.decode(raw.astype(bytes), errors="replace")
    return list(map(str.strip, map(str, raw.tolist())))


def are_present(cells: list[str], missing: Collection[str]) -> Array:
    markers = MISSING | {marker.strip().lower() for marker in missing}
    return ~np.fromiter(map(markers.__contains__, map(str.lower, cells)), bool, len(cells))


def convert(raw: Array, missing: Collection[str], mark: str | None) -> tuple[Array, bool, str]:
    """Floats with NaN where missing, whether they are dates, and any reading that the user should hear of."""
    is_date, reading = raw.dtype.kind == "M", ""
    if raw.dtype.kind in "biuf":
        values = raw.astype(float)
    elif raw.dtype.kind in "mM":
        values = (raw.astype("M8[us]") - np.datetime64(0, "us") if is_date else raw) / np.timedelta64(1, "D")
    else:
        cells, values = as_text(raw), np.full(len(raw), np.nan)
        present = are_present(cells, missing)
        try:
            values[present], is_date, reading = _parse(list(compress(cells, present.tolist())), mark)
        except CellError as error:
            error.row = int(np.flatnonzero(present)[error.row])
            raise
    for marker in () if is_date else missing:
        with suppress(ValueError, OverflowError):
            number = float(marker.replace(",", "."))
            values[values == (raw.dtype.type(number) if raw.dtype.kind == "f" else number)] = np.nan
    if np.isinf(values).any():
        raise CellError(int(np.isinf(values).argmax()), "is infinite; correct it", is_stray=True)
    return values, is_date, reading


def _parse(cells: list[str], mark: str | None) -> tuple[Array, bool, str]:
    if all(cell.lower() in _YES or cell.lower() in _NO for cell in cells):
        return np.array([cell.lower() in _YES for cell in cells], float), False, ""
    typical = (cells[0], cells[len(cells) // 2])
    if any(map(dates.DATE.fullmatch, typical)):
        values, reading = dates.days(cells)
        return values, True, reading
    if any(re.match(r"\d+:\d\d", cell) for cell in typical):
        values, reading = dates.hours(cells)
        return values, False, reading
    # The cells are rewritten as one text, which is many times faster than one by one.
    text = "\0".join(cells)
    if "_" not in text and not (mark == "," and "." in text):
        with suppress(ValueError):
            return np.array((text.replace(",", ".") if mark == "," else text).split("\0"), float), False, ""
    sign = _sign(cells) if re.search(r"[^-+\d.,\0 eE]", text) else ""
    text = (_AFFIX.sub("", text) if sign else text).translate(_SPELLING)
    text, negatives = _NEGATIVE.subn(r"-\1\2", text) if re.search(r"[-)](\0|$)", text) else (text, 0)
    readings = [f"printed, without its {sign} sign"] * bool(sign)
    readings += ["negative where it has brackets or a last minus"] * bool(negatives)
    return _numbers(text, mark or ("." if sign in ("$", "£", "¥") else None)), False, ", and ".join(readings)


def _sign(cells: list[str]) -> str:
    """The column's one currency or percent sign. A sheet may print a currency in only some rows."""
    signs = [match[0].strip() if (match := _AFFIX.search(cell)) else "" for cell in cells]
    sign = next(filter(None, signs), "")
    for row, other in enumerate(signs):
        if other != sign and (other or sign in "%‰") and is_value(cells[row]):
            raise CellError(row, f"lacks the {sign} of other rows; write the whole column in one unit")
    return sign


def _numbers(text: str, mark: str | None) -> Array:
    """Read with a decimal point and with a decimal comma. Where both succeed they must agree."""
    cells, readings, failures = text.split("\0"), {}, []
    for style, (pattern, rewrite) in _STYLES.items():
        row = next((row for row, cell in enumerate(cells) if not pattern.fullmatch(cell)), None)
        if row is None:
            readings[style] = np.array(text.translate(rewrite).split("\0"), float)
        else:
            failures.append(row)
    if not readings:
        words = {c for c in set(cells) if not any(pattern.fullmatch(c) for pattern, _ in _STYLES.values())}
        if cells[row := max(failures)] not in words:
            raise CellError(row, "has another decimal mark than the rows above it; use one throughout")
        if len(words) <= _FEW_MARKERS and len(words) < len(set(cells)):
            raise CellError(row, "is not a number; correct it", is_stray=True)
        raise CellError(
            row, "is not a number, nor are other cells; remove the column, or save it as plain numbers"
        )
    if len(readings) == 2 and (differ := np.flatnonzero(readings["."] != readings[","])).size:
        if mark and "," in text:
            return readings[mark]
        if mark != ".":
            either = " or ".join(f"{values[differ[0]]:.12g}" for values in readings.values())
            remedy = "save the column with decimal points and no thousands separators"
            raise CellError(int(differ[0]), f"could be {either}; {remedy}")
    return next(iter(readings.values()))
