"""The lines of a text as rows of cells. `numpy.loadtxt` reads them."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.io.tables.cells import MISSING, decimal_mark, is_value
from spdebayes.io.tables.lines import HEAD, are_rows, close_quotes, find_separator, split

SAMPLE = 50
_CELLS_AT_ONCE = 4_000_000  # a larger table's text is loaded one column at a time
PLAIN = re.compile(r"[-+]?\d*\.?\d+([eE][-+]?\d+)?|nan")
CORRECT_IT = "correct the line, or start it with # to leave it out"


def present(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell.lower() not in MISSING]


def are_mostly_values(cells: Sequence[str]) -> bool:
    return 2 * sum(map(is_value, cells)) >= max(1, len(cells))


class Grid:
    """`numbers` are those of the lines that are rows, from 0. A header or a footer is taken from them.

    `unused` marks the lines that nothing has read, and `numeric` lists the columns that hold values.
    """

    def __init__(self, text: str, name: str, separator: str | None = None) -> None:
        self.name, self.is_cut_off = name, not text.endswith("\n")
        self.notes: list[str] = []
        text = text.rstrip("\n")
        self.lines = np.fromiter(text.split("\n"), object)
        rows = are_rows(text, self.lines)
        if not rows.any():
            raise InputError(f"{name} has no rows of data")
        self.separator = separator or find_separator(self.lines[np.flatnonzero(rows)[:HEAD]])
        self.unused = np.ones(len(rows), bool)
        if '"' in text:
            joined = close_quotes(self.lines, rows, self.separator, name)
            rows[joined] = self.unused[joined] = False
        self.comments = {n: self.lines[n].strip() for n in np.flatnonzero(self.unused & ~rows).tolist()}
        self.numbers = np.flatnonzero(rows)
        self.survey()

    def survey(self) -> None:
        """Learn the table's width and its columns of values from rows past the middle, far from any title."""
        middle = self.numbers[max(0, len(self.numbers) - SAMPLE) // 2 :][:SAMPLE]
        sample = [self.cells(number) for number in middle]
        sample = [row for row in sample if any(map(is_value, row))] or sample
        sample = sample[len(sample) // 2 :]
        self.width = Counter(map(len, sample)).most_common(1)[0][0]
        self.sample = [row for row in sample if len(row) == self.width]
        columns = list(zip(*self.sample, strict=True))[:SAMPLE]
        self.numeric = [index for index, column in enumerate(columns) if are_mostly_values(present(column))]

    def note(self, number: int, remark: str, before: str = "") -> None:
        self.notes.append(f"{self.name}: {before}line {number + 1}{remark}")

    def cells(self, number: int) -> list[str]:
        return split(self.lines[number], self.separator)

    def rows(self) -> Array:
        return self.lines[self.numbers]

    def held(self, cells: list[str]) -> list[str]:
        """What a line holds where the table has values, without the gaps."""
        return present([cells[index] for index in self.numeric]) if len(cells) == self.width else []

    def is_row(self, cells: list[str]) -> bool:
        return bool(held := self.held(cells)) and all(map(is_value, held))

    def is_full(self, cells: list[str]) -> bool:
        return len(cells) == self.width and 2 * sum(map(bool, cells)) >= self.width

    def repeats_a_label(self, cells: Sequence[str]) -> bool:
        """Whether a word stands over or under the same word in the rows."""
        pairs = (pair for row in self.sample for pair in zip(cells, row, strict=False))
        return any(not is_value(cell) for cell in present([one for one, other in pairs if one == other]))

    @cached_property
    def mark(self) -> str | None:
        # In a narrow table the sample has few cells, so rows from all over the file join it.
        step = len(self.numbers) // SAMPLE + 1
        spread = map(self.cells, self.numbers[::step] if self.width < SAMPLE else ())
        rows = (row[:SAMPLE] for row in (*self.sample, *spread) if len(row) == self.width)
        columns = ["\n".join(column) for column in zip(*rows, strict=False)]
        return decimal_mark(columns, self.separator)

    def column(self, index: int) -> Array:
        """Floats if the file's numbers are all plain, and otherwise text."""
        if self._plain is not None and self._plain.dtype[index].kind == "f":
            return self._plain[f"f{index}"]
        if len(self.numbers) * self.width <= _CELLS_AT_ONCE:
            return self._text[f"f{index}"]
        return self._load([object if other == index else "U1" for other in range(self.width)])[f"f{index}"]

    @cached_property
    def _plain(self) -> Array | None:
        types = [float if PLAIN.fullmatch(cell) else "U1" for cell in self.sample[0]]
        with suppress(InputError):
            return None if self.mark == "," else self._load(types)
        return None

    @cached_property
    def _text(self) -> Array:
        return self._load([object] * self.width)

    def _load(self, types: list[Any]) -> Array:
        dtype, rows = [(f"f{i}", kind) for i, kind in enumerate(types)], self.rows()
        with suppress(ValueError):
            loaded = np.loadtxt(rows, dtype, None, self.separator, quotechar='"', ndmin=1)
            if len(loaded) == len(rows):
                return loaded
        for number, line in zip(self.numbers.tolist(), rows if object in types else (), strict=False):
            # A further cell is lost in a quote that is still open.
            found = len(split(f"{line}{self.separator or ' '}0", self.separator)) - 1
            if found != self.width:
                fault = f"{found} fields where other rows have {self.width}"
                fault = "an unclosed quote" if found < len(self.cells(number)) else fault
                raise InputError(f"{self.name}, line {number + 1} has {fault}: {line[:60]!r}; {CORRECT_IT}")
        raise InputError(f"cannot read the rows of {self.name}; save it as CSV")
