"""The table in a text: its header, its rows and its footer. `numpy.loadtxt` reads the rows."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.io.tables.cells import MISSING, is_value
from spdebayes.io.tables.columns import Table
from spdebayes.io.tables.lines import HEAD, are_rows, close_quotes, find_separator, split
from spdebayes.io.tables.simulations import gromacs, plumed

_SAMPLE = 50
_CELLS_AT_ONCE = 4_000_000  # a larger table's text is loaded one column at a time
_UNIT = re.compile(r"|[\[(].*[\])]|:?-+:?")
_TOTAL = re.compile(r"((grand )?totals?|summe?|gesamt|mean|average):?", re.IGNORECASE)


class TextTable:
    """`numbers` are those of the lines that are rows, counted from 0. `table` gives the result."""

    def __init__(self, text: str, name: str, separator: str | None = None) -> None:
        self.name, self.is_cut_off = name, not text.endswith("\n")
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
        middle = self.numbers[max(0, len(self.numbers) - _SAMPLE) // 2 :][:_SAMPLE]
        sample = [self._cells(number) for number in middle]
        sample = [row for row in sample if any(map(is_value, row))] or sample
        self.width = Counter(map(len, sample[len(sample) // 2 :])).most_common(1)[0][0]
        self.sample = [row for row in sample[len(sample) // 2 :] if len(row) == self.width]
        self.numeric = [
            index
            for index, column in enumerate(zip(*self.sample, strict=True))
            if index < _SAMPLE
            and 2 * sum(map(is_value, column)) >= max(1, sum(c.lower() not in MISSING for c in column))
        ]

    def table(self) -> Table:
        above = self._take_top()
        names = self._names(above)
        notes = self._take_footer()
        if not self.numbers.size:
            raise InputError(f"{self.name} has no rows of numbers; check that it is the table you meant")
        self.unused[self.numbers] = False
        aliases = [row for row in above.values() if len(row) == self.width]
        table = Table(
            self.name,
            names or [""] * self.width,
            len(self.numbers),
            self._column,
            lambda row: f"line {self.numbers[row] + 1}",
            mark=self._mark,
            aliases=aliases,
            notes=notes,
            doubt=self._doubt(names),
        )
        for read_header in (plumed, gromacs):
            table, used = read_header(table, self.comments, self.numbers)
            self.unused[used] = False
        notes += self._account(names)
        return table

    def _account(self, names: Sequence[str]) -> Iterator[str]:
        """Notes on the lines that are not rows."""
        if any(map(is_value, names)):
            yield f"{self.name}: {', '.join(names)[:60]!r} was taken for the header"
        if (left := np.flatnonzero(self.unused)).size:
            listed = ", ".join(map(str, left[:5] + 1)) + ", ..." * (left.size > 5)
            counted = "1 line was" if left.size == 1 else f"{left.size} lines were"
            yield f"{self.name}: {counted} left out as blank, comment, title or footer: {listed}"
        comments = (number for number in left[:HEAD].tolist() if number in self.comments)
        for number in comments:
            if self._is_row(["", *self._cells(number)[1:]]):
                remedy = "to have it read, remove the mark or put the first cell in quotes"
                yield f"{self.name}: a comment such as line {number + 1} could be a row; {remedy}"
                break

    def _cells(self, number: int) -> list[str]:
        return split(self.lines[number], self.separator)

    def _is_row(self, cells: list[str]) -> bool:
        """Whether the cells have values, or gaps, where the table has values."""
        if len(cells) != self.width:
            return False
        held = [cells[index] for index in self.numeric if cells[index].lower() not in MISSING]
        return bool(held) and all(map(is_value, held))

    def _take_top(self) -> dict[int, list[str]]:
        """Take the lines above the first row away from the rows, and return their cells by line."""
        top: list[list[str]] = []
        pandas_header = ["", *map(str, range(self.width - 1))]
        for cells in map(self._cells, self.numbers[:HEAD]):
            if self._is_row(cells) and (top or cells != pandas_header):
                break
            top.append(cells)
            if not self.numeric and self._is_header(cells):
                break
        # A first row that is damaged or empty is still a row.
        after_header = 0
        for index, cells in enumerate(top):
            if self._is_header(cells) and not (after_header and self._repeats_a_label(cells)):
                after_header = index + 1
        for index, cells in enumerate(top[after_header:], after_header):
            if self.width > 1 and (cells == pandas_header or all(map(_UNIT.fullmatch, cells))):
                continue
            has_no_word = all(is_value(cell) or cell.lower() in MISSING for cell in cells)
            is_full = len(cells) == self.width and 2 * sum(map(bool, cells)) >= self.width
            if has_no_word or (after_header and (is_full or any(map(is_value, cells)))):
                del top[index:]
                break
        above = dict(zip(self.numbers[: len(top)].tolist(), top, strict=True))
        self.numbers = self.numbers[len(top) :]
        return above

    def _is_header(self, cells: list[str]) -> bool:
        """Words over the columns of values, with perhaps none over the row labels."""
        if len(cells) != self.width:
            return False
        held = [cells[index] for index in self.numeric or range(self.width)]
        has_word = any(cell.lower() not in MISSING for cell in held)
        return has_word and not any(map(is_value, held)) and 2 * sum(map(bool, cells)) >= self.width

    def _repeats_a_label(self, cells: list[str]) -> bool:
        pairs = (pair for row in self.sample for pair in zip(cells, row, strict=True))
        return any(one == other and one.lower() not in MISSING for one, other in pairs)

    def _names(self, above: dict[int, list[str]]) -> list[str]:
        """From the last full line above the rows that is not one of units, or else from a last comment."""
        full = [n for n, cells in above.items() if len(cells) == self.width]
        named = [n for n in full if not all(map(_UNIT.fullmatch, above[n]))]
        named = [n for n in named if all(above[n][1:-1])] or named
        number = max(named or full or above or [self.numbers[0] - 1])
        cells = above.get(number, [])
        if not above and number in self.comments:
            options = [split(self.lines[number].lstrip(marks), self.separator) for marks in ("#% ", "")]
            cells = next((o for o in options if len(o) == self.width and not any(map(is_value, o))), [])
        elif self.separator == "\t" and not full and len(" ".join(cells).split()) == self.width:
            cells = " ".join(cells).split()
        elif self.separator == "," and len(cells) > self.width:
            raise InputError(
                f"{self.name}, line {number + 1} has {len(cells)} names for {self.width} columns; "
                "correct the line, or start it with # to leave it out"
            )
        elif cells and len(cells) == self.width - 1:
            cells = self._pad(cells)
        if len(cells) != self.width:
            return []
        self.unused[number] = False
        return cells

    def _pad(self, names: list[str]) -> list[str]:
        """A header that is one name short."""
        if self.separator == "," and all(re.fullmatch(r"-?\d+\|\d+", "|".join(row)) for row in self.sample):
            raise InputError(
                f"{self.name} could be one column {names[0][:40]!r} with decimal commas, or two columns "
                "under a title; save it with decimal points, or name both columns"
            )
        if not any(row[-1] for row in self.sample):
            return [*names, ""]
        return ["", *names] if len(names) > 1 else []  # R's write.table leaves the row labels unnamed

    def _take_footer(self) -> list[str]:
        """Take totals, remarks and an unfinished line from the end of the rows, and return notes on them."""
        notes = []
        while len(self.numbers) > 1:
            last = self.numbers[-1]
            cells = self._cells(last)
            start, first = next(((i, cell) for i, cell in enumerate(cells) if cell), (0, ""))
            is_word = len(cells) * self.width > 1 and not is_value(first) and first.lower() not in MISSING
            is_remark = is_word and 2 * sum(map(is_value, cells)) < len(cells)
            is_end = self.is_cut_off and last == len(self.lines) - 1
            if is_end and not self.separator and len(cells) < self.width and not is_word:
                notes.append(f"{self.name}: line {last + 1}, the last, is cut short and was left out")
                self.unused[last] = False
            elif _TOTAL.fullmatch(first) and sum(first in row for row in self.sample) <= 1:
                notes.append(f"{self.name}: line {last + 1}, {first!r}, was taken for a summary of the rows")
            elif not (is_remark and (len(cells) != self.width or start in self.numeric)):
                break
            self.numbers = self.numbers[:-1]
        return notes

    def _doubt(self, names: list[str]) -> str | None:
        if names and names[0] and 2 * sum(map(is_value, names)) >= self.width:
            return f"line {self.numbers[0]} could be a header or a damaged row; correct it, or remove it"
        if self.width > 1:
            return None
        first, others = self.lines[self.numbers[0]], self.lines[self.numbers]
        if not names and first == "0" and any("." in row for row in others):
            remedy = "write 0.0, or name the column"
            return f"line {self.numbers[0] + 1}: 0 could be a value or pandas's header; {remedy}"
        steps = np.diff(self.numbers)
        for number in self.numbers[:-1][steps > steps.min(initial=2)] + 1:
            if not self.lines[number].strip():
                return f"line {number + 1} is blank, as a missing value is; fill it in or remove it"
        return None

    @cached_property
    def _mark(self) -> str | None:
        """The decimal mark, if some number shows it. Three digits after a mark could be thousands."""
        cells = "\n".join(cell for row in self.sample for cell in row[:_SAMPLE])
        clear = r"^[-−]?(0{0}\d+|\d+{0}(\d\d?|\d{{4,}})) ?[%€]?$"
        comma = r"^[-+−]?[\d.]*,\d+([eE].*| ?[%€])?$" if self.separator == ";" else clear.format(",")
        if re.search(comma, cells, re.MULTILINE):
            return ","
        return "." if re.search(clear.format(r"\."), cells, re.MULTILINE) else None

    def _column(self, index: int) -> Array:
        """Floats if the file's numbers are all plain, and otherwise text."""
        if self._plain is not None and self._plain.dtype[index].kind == "f":
            return self._plain[f"f{index}"]
        if len(self.numbers) * self.width <= _CELLS_AT_ONCE:
            return self._text[f"f{index}"]
        return self._load([object if other == index else "U1" for other in range(self.width)])[f"f{index}"]

    @cached_property
    def _plain(self) -> Array | None:
        numeric = (re.fullmatch(r"[-+]?\d*\.?\d+([eE][-+]?\d+)?|nan", cell) for cell in self.sample[0])
        with suppress(InputError):
            return None if self._mark == "," else self._load([float if n else "U1" for n in numeric])
        return None

    @cached_property
    def _text(self) -> Array:
        return self._load([object] * self.width)

    def _load(self, types: list[Any]) -> Array:
        dtype, rows = [(f"f{i}", kind) for i, kind in enumerate(types)], self.lines[self.numbers]
        with suppress(ValueError):
            loaded = np.loadtxt(rows, dtype, None, self.separator, quotechar='"', ndmin=1)
            if len(loaded) == len(rows):
                return loaded
        for number, line in zip(self.numbers.tolist(), rows if object in types else (), strict=False):
            # A further cell is lost in a quote that is still open.
            found = len(split(f"{line}{self.separator or ' '}0", self.separator)) - 1
            if found != self.width:
                is_open = found < len(self._cells(number))
                fault = (
                    "an unclosed quote" if is_open else f"{found} fields where other rows have {self.width}"
                )
                raise InputError(
                    f"{self.name}, line {number + 1} has {fault}: {line[:60]!r}; "
                    "correct the line, or start it with # to leave it out"
                )
        raise InputError(f"cannot read the rows of {self.name}; save it as CSV")
