"""The one CSV writer."""

import csv
import math
from collections.abc import Iterable, Mapping
from typing import Any

from spdebayes.io.files import PathLike, writing


def _field(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(float(value))
    # A spreadsheet would take such text for a formula. An apostrophe keeps it text.
    if isinstance(value, str) and (value.lstrip()[:1] in tuple("=+-@") or value[:1] in ("\t", "\r")):
        return f"'{value}"
    return value


def write_csv(path: PathLike, columns: Mapping[str, Iterable[Any]], force: bool = False) -> None:
    """Write columns of one length. Numbers keep every digit; None and NaN are empty cells."""
    rows = zip(*(getattr(column, "tolist", lambda c=column: c)() for column in columns.values()), strict=True)
    with writing(path, force) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_field, columns))
        writer.writerows(map(_field, row) for row in rows)
