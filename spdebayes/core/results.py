"""Results are frozen dataclasses that print as tables and convert to JSON in this one way."""

import math
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from types import MappingProxyType
from typing import Any

from spdebayes.core.digits import told_apart

HIDDEN = MappingProxyType({"show": False})
"""Field metadata: in the JSON, but too long for the printed table."""
PRIVATE = MappingProxyType({"show": False, "json": False})
"""Field metadata: for Python only."""
_DIGITS = 6
_EXACT = 1e-2
"""Floats that lie closer together than this are seldom whole numbers by chance."""
_TO_COPY = re.compile(r"""`[^`]{1,60}`|--[\w-]+ (?:'[^']*'|"[^"]*"|\S*[=\d]\S*)""")
"""Code in backticks, and an option with its value. A line never breaks within them."""
_NARROWEST = 20


def _builtin(value: Any) -> Any:
    if isinstance(value, Result):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {str(name): _builtin(item) for name, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_builtin(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, int | str | None) else str(value)


def cell(value: Any) -> str:
    """One value as a table shows it."""
    if isinstance(value, Mapping):
        return ", ".join(f"{name} = {cell(item)}" for name, item in value.items())
    value = _builtin(value)
    if isinstance(value, list):
        return ", ".join(map(cell, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        text = f"{value:.{_DIGITS}g}"
        # A long whole number, such as a time in milliseconds, is a label: all its digits count.
        is_label = value.is_integer() and math.ulp(value) < _EXACT and float(text) != value
        return f"{value:.0f}" if is_label or 1e5 <= abs(value) < 1e7 else text
    return "-" if value is None else str(value)


def _wrapped(label: str, text: str, columns: int | None) -> str:
    """The text after its label, in lines of so many columns that all begin at the same place."""
    if columns is None or len(label + text) <= columns:
        return label + text
    whole = _TO_COPY.sub(lambda match: match[0].replace(" ", "\0"), text)
    room = max(columns - len(label), _NARROWEST)
    lines = textwrap.wrap(whole, room, break_long_words=False, break_on_hyphens=False)
    return label + f"\n{' ' * len(label)}".join(lines).replace("\0", " ")


@dataclass(frozen=True, repr=False)
class Result:
    """Base of every result. Subclasses are `@dataclass(frozen=True, repr=False)`.

    A field that holds a Result, or a sequence of them, prints as a table of its own; a sequence of
    strings prints one to a line. Infinite and missing numbers are null in JSON.
    """

    @property
    def reliable(self) -> bool:
        """False makes a command exit with status 3."""
        return bool(getattr(self, "converged", True))

    def to_dict(self) -> dict[str, Any]:
        """The object that `--json` prints."""
        return {f.name: _builtin(getattr(self, f.name)) for f in fields(self) if f.metadata.get("json", True)}

    def shown(self) -> dict[str, Any]:
        """The fields that a table shows, under their headings."""
        visible = (f.name for f in fields(self) if f.metadata.get("show", True))
        return {name.replace("_", " "): getattr(self, name) for name in visible}

    def _lines(self, columns: int | None, prefix: str = "") -> Iterator[str]:
        shown = {name: value for name, value in self.shown().items() if value is not None}
        tables = {name: rows for name, value in shown.items() if (rows := _rows(value))}
        width = max((len(name) for name in shown if name not in tables), default=0)
        for name, value in shown.items():
            if name not in tables:
                is_text = isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)
                for item in value if is_text else [value]:
                    yield _wrapped(f"{name:<{width}}  ", cell(item), columns)
        for name, rows in tables.items():
            yield f"\n{prefix}{name}"
            if any(_rows(value) for row in rows for value in row.shown().values()):
                yield from (line for row in rows for line in row._lines(columns, f"{prefix}{name}: "))
            else:
                yield from _table(rows)

    def as_text(self, columns: int | None = None) -> str:
        """As it prints, with notes and advice wrapped to so many columns."""
        return "\n".join(self._lines(columns)).strip("\n")

    def __repr__(self) -> str:
        return self.as_text()


@dataclass(frozen=True, repr=False)
class Line(Result):
    """A row of a printed table whose headings are not known in advance."""

    cells: Mapping[str, Any]

    def shown(self) -> dict[str, Any]:
        return dict(self.cells)


def _rows(value: Any) -> Sequence[Result]:
    if isinstance(value, Result):
        return [value]
    return value if isinstance(value, list | tuple) and value and isinstance(value[0], Result) else []


def _table(rows: Sequence[Result]) -> Iterator[str]:
    shown = [row.shown() for row in rows]
    values = dict(zip(shown[0], zip(*(row.values() for row in shown), strict=True), strict=True))
    texts = told_apart(values, _DIGITS, cell)
    columns = [[name, *column] for name, column in texts.items() if set(column) - {"-", ""}]
    widths = [max(map(len, column)) for column in columns]
    for row in zip(*columns, strict=True):
        yield "  " + "  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip()
