"""The one CSV writer."""

import csv
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.io.files import PathLike, writing


def iso_dates(values: Array) -> Array:
    """Days since 1970-01-01 as ISO text, with the time of day only if some value has one."""
    stamps = np.round(values * 86400 * 1e3).astype("M8[ms]")
    unit = next(unit for unit in ("D", "s", "ms") if np.all(stamps.astype(f"M8[{unit}]") == stamps))
    return stamps.astype(f"M8[{unit}]").astype(str)


def _field(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(float(value))
    # A spreadsheet would take such text for a formula. An apostrophe keeps it text.
    if isinstance(value, str) and (value.lstrip()[:1] in tuple("=+-@") or value[:1] in ("\t", "\r")):
        return f"'{value}"
    return value


def _fields(column: Iterable[Any]) -> Iterable[Any]:
    if not isinstance(column, np.ndarray):
        return map(_field, column)
    is_plain = column.dtype.kind == "f" and not np.isnan(column).any()
    return column.tolist() if is_plain else map(_field, column.tolist())


def write_csv(path: PathLike, columns: Mapping[str, Iterable[Any]], force: bool = False) -> None:
    """Write columns of one length. Numbers keep every digit; None and NaN are empty cells."""
    with writing(path, force) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_field, columns))
        writer.writerows(zip(*map(_fields, columns.values()), strict=True))
