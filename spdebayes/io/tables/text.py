"""The table in a text: its header, its rows and its footer. `numpy.loadtxt` reads the rows."""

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
from spdebayes.io.tables.columns import Table
from spdebayes.io.tables.dates import DATE
from spdebayes.io.tables.lines import HEAD, are_rows, close_quotes, find_separator, split
from spdebayes.io.tables.simulations import gromacs, plumed

_SAMPLE = 50
_CELLS_AT_ONCE = 4_000_000  # a larger table's text is loaded one column at a time
_UNIT = re.compile(r"|[\[(].*[\])]|:?-+:?")  # nothing, anything in brackets, or a rule of dashes
_YEAR = re.compile(r"(1[7-9]|2[01])\d\d")
_PLAIN = re.compile(r"[-+]?\d*\.?\d+([eE][-+]?\d+)?|nan")
_TOTAL = re.compile(r"((grand )?totals?|summe?|gesamt|mean|average)( ?\(.*\))?:?", re.IGNORECASE)
_STARTS_AS_TOTAL = re.compile(rf'\n"?{_TOTAL.pattern}\b', re.IGNORECASE)
# These are summaries only below a total or a mean, since SD and SE are also places, and Max is a name.
_STATISTIC = re.compile(r"s\.?[de]\.?m?|st\.? ?d(ev)?\.?|var|cv|median|min|max|n|count", re.IGNORECASE)
_CORRECT_IT = "correct the line, or start it with # to leave it out"


def _present(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell.lower() not in MISSING]


def _are_mostly_values(cells: Sequence[str]) -> bool:
    return 2 * sum(map(is_value, cells)) >= max(1, len(cells))


def _count(start: int, length: int) -> list[str]:
    return [str(start + step) for step in range(length)]


def _are_rising(cells: list[str]) -> bool:
    values = [float(cell) for cell in cells if _PLAIN.fullmatch(cell)]
    return len(values) > 1 and values == sorted(set(values))


class TextTable:
    """`numbers` are those of the lines that are rows, counted from 0. `table` gives the result."""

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
        self._survey()

    def _survey(self) -> None:
        """Learn the table's width and its columns of values from rows past the middle, far from any title."""
        middle = self.numbers[max(0, len(self.numbers) - _SAMPLE) // 2 :][:_SAMPLE]
        sample = [self._cells(number) for number in middle]
        sample = [row for row in sample if any(map(is_value, row))] or sample
        sample = sample[len(sample) // 2 :]
        self.width = Counter(map(len, sample)).most_common(1)[0][0]
        self.sample = [row for row in sample if len(row) == self.width]
        columns = list(zip(*self.sample, strict=True))[:_SAMPLE]
        self.numeric = [index for index, column in enumerate(columns) if _are_mostly_values(_present(column))]

    def table(self) -> Table:
        above = self._take_top()
        names = self._names(above)
        self._take_footer()
        if not self.numbers.size:
            raise InputError(f"{self.name} has no rows of numbers; check that it is the table you meant")
        self.unused[self.numbers] = False
        table = Table(
            self.name,
            names or [""] * self.width,
            len(self.numbers),
            self._column,
            lambda row: f"line {self.numbers[row] + 1}",
            mark=self._mark,
            aliases=[row for row in above.values() if len(row) == self.width],
            notes=self.notes,
            doubt=self._doubt(names),
        )
        for read_header in (plumed, gromacs):
            table, used = read_header(table, self.comments, self.numbers)
            self.unused[used] = False
        self._name_doubtful_rows(table.names)
        self._count_unused()
        return table

    def _note(self, number: int, remark: str, before: str = "") -> None:
        self.notes.append(f"{self.name}: {before}line {number + 1}{remark}")

    def _name_doubtful_rows(self, names: Sequence[str]) -> None:
        """Notes on a header that could be a row, and on rows that could be a header or a total."""
        if any(map(is_value, names)) or (not self.numeric and self._repeats_a_label(names)):
            self.notes.append(f"{self.name}: {', '.join(names)[:60]!r} was taken for the header")
        first = self.numbers[0]
        if not any(names) and self._could_be_header(self._cells(first)):
            self._note(first, " was read as a row; if it is a header, start its names with a letter")
        text = "" if 0 in self.numeric else "\n" + "\n".join(self._rows())
        if match := _STARTS_AS_TOTAL.search(text):
            number = self.numbers[text.count("\n", 0, match.start())]
            if self._is_total(label := self._cells(number)[0]):
                self._note(number, f", {label!r}, was read as a row; if it is a summary, remove it")

    def _count_unused(self) -> None:
        """A note on the lines that are not rows, and one on the first of them that could be."""
        if (left := np.flatnonzero(self.unused)).size:
            listed = ", ".join(map(str, left[:5] + 1)) + ", ..." * (left.size > 5)
            counted = "1 line was" if left.size == 1 else f"{left.size} lines were"
            self.notes.append(f"{self.name}: {counted} left out as blank, comment, title or footer: {listed}")
        for number in left[:HEAD].tolist():
            cells = self._cells(number)
            if number in self.comments and self._is_row(["", *cells[1:]]):
                remedy = "to have it read, remove the mark or put the first cell in quotes"
                self._note(number, f" could be a row; {remedy}", before="a comment such as ")
                break
            is_title = number < self.numbers[0] and number not in self.comments
            if is_title and _are_mostly_values(cells) and sum(map(is_value, cells)) > 1:
                self._note(number, " could be a row of another table; to have that read, save it by itself")
                break

    def _cells(self, number: int) -> list[str]:
        return split(self.lines[number], self.separator)

    def _held(self, cells: list[str]) -> list[str]:
        """What a line holds where the table has values, without the gaps."""
        return _present([cells[index] for index in self.numeric]) if len(cells) == self.width else []

    def _is_row(self, cells: list[str]) -> bool:
        return bool(held := self._held(cells)) and all(map(is_value, held))

    def _is_header(self, cells: list[str]) -> bool:
        """Words over the columns of values, with perhaps none over the row labels."""
        held = self._held(cells) if self.numeric else _present(cells)
        return self._is_full(cells) and bool(held) and not any(map(is_value, held))

    def _is_full(self, cells: list[str]) -> bool:
        return len(cells) == self.width and 2 * sum(map(bool, cells)) >= self.width

    def _is_numbered_header(self, cells: list[str]) -> bool:
        """The column numbers that pandas and R write beside an empty corner, or years over other values."""
        if self.width > 1 and cells in (["", *_count(start, self.width - 1)] for start in (0, 1)):
            return True
        years, below = self._held(cells), [cell for row in self.sample for cell in self._held(row)]
        are_years = len(set(years)) > 1 and all(map(_YEAR.fullmatch, years))
        return are_years and 2 * len(list(filter(_YEAR.fullmatch, below))) < len(below)

    def _could_be_header(self, cells: list[str]) -> bool:
        """pandas's 0, 1, ... over decimals, or a year or rising numbers, such as doses, beside row labels."""
        if cells == _count(0, self.width) and (self.separator == "," or self.width == 1):
            return any("." in cell for row in self.sample for cell in row)
        if 0 in self.numeric or self._repeats_a_label(cells):
            return False
        is_year = _YEAR.fullmatch(cells[-1]) and not _YEAR.fullmatch(self.sample[-1][-1])
        return bool(is_year) or (_are_rising(cells) and not all(map(_are_rising, self.sample)))

    def _repeats_a_label(self, cells: Sequence[str]) -> bool:
        """Whether a word stands over or under the same word in the rows."""
        pairs = (pair for row in self.sample for pair in zip(cells, row, strict=False))
        return any(not is_value(cell) for cell in _present([one for one, other in pairs if one == other]))

    def _is_total(self, label: str) -> bool:
        return bool(_TOTAL.fullmatch(label)) and sum(label in row for row in self.sample) <= 1

    def _take_top(self) -> dict[int, list[str]]:
        """Take the lines above the first row away from the rows, and return their cells by line."""
        top: list[list[str]] = []
        after_header, has_rows = 0, False
        for number in self.numbers[:HEAD].tolist():
            cells = self._cells(number)
            if has_rows or (after_header and self._repeats_a_label(cells)):
                # What looked like rows with gaps were settings, if a blank line and a header follow.
                is_header = number - 1 in self.comments and self._is_header(cells)
            else:
                is_header = self._is_header(cells) or (not after_header and self._is_numbered_header(cells))
            top.append(cells)
            if is_header:
                after_header, has_rows = len(top), False
            elif self._is_row(cells):
                has_rows = True
            is_complete = has_rows and len(self._held(cells)) == len(self.numeric)
            if is_complete or (is_header and not self.numeric):
                break
        end = next(
            (i for i in range(after_header, len(top)) if self._is_data(top[i], after_header)), len(top)
        )
        above = dict(zip(self.numbers[:end].tolist(), top, strict=False))
        self.numbers = self.numbers[end:]
        return above

    def _is_data(self, cells: list[str], is_under_header: int) -> bool:
        """A first row that is damaged or empty is still a row, and no title."""
        if self._is_row(cells):
            return True
        if self.width > 1 and all(map(_UNIT.fullmatch, cells)):
            return False
        if is_under_header and (self._is_full(cells) or any(map(is_value, cells))):
            return True
        return all(map(is_value, _present(cells)))

    def _names(self, above: dict[int, list[str]]) -> list[str]:
        """From the last full line above the rows that is not one of units, or else from a last comment."""
        full = [n for n, cells in above.items() if len(cells) == self.width]
        worded = [n for n, cells in above.items() if not all(map(_UNIT.fullmatch, cells))]
        named = [n for n in full if n in worded]
        named = [n for n in named if all(above[n][1:-1])] or named
        if not named and self.numbers.size and (names := self._names_in_comment(max(worded, default=-1))):
            return names
        if not above:
            return []
        number = max(named or full or above)
        names = above[number] if full else self._fit_names(above[number], number)
        self.unused[number] = not names
        if names and (repeats := self.lines[self.numbers] == self.lines[number]).any() and self.numeric:
            self._note(
                self.numbers[repeats][0], " repeats the header; the rows above and below it were joined"
            )
            self.numbers = self.numbers[~repeats]
        return names

    def _names_in_comment(self, after: int) -> list[str]:
        """From a comment with a word for each column, or a header whose first name starts like one."""
        written = [n for n, line in self.comments.items() if after < n < self.numbers[0] and line]
        for number in written[-1:]:
            bare = self.lines[number].lstrip("#% ")
            for cells in (split(bare, self.separator), self._cells(number), bare.split()):
                if len(cells) == self.width and any(cells) and not any(map(is_value, cells)):
                    self.unused[number] = False
                    return cells
        return []

    def _fit_names(self, names: list[str], number: int) -> list[str]:
        """The names in a line that has more or fewer cells than the rows. A title gives none."""
        words = " ".join(names).split()
        if self.separator == "\t" and len(words) == self.width:
            return words
        if self.width == 1 and not self.separator and not any(map(is_value, words)):
            return [" ".join(words)]
        if len(names) > self.width and not any(names[self.width :]):
            return names[: self.width]
        if self.separator == "," and len(names) > self.width:
            counts = f"{len(names)} names for {self.width} columns"
            raise InputError(f"{self.name}, line {number + 1} has {counts}; {_CORRECT_IT}")
        if len(names) != self.width - 1:
            return []
        if self.separator == "," and all(re.fullmatch(r"-?\d+\|\d+", "|".join(row)) for row in self.sample):
            raise InputError(
                f"{self.name} could be one column {names[0][:40]!r} with decimal commas, or two columns "
                "under a title; save it with decimal points, or name both columns"
            )
        if not any(row[-1] for row in self.sample):
            return [*names, ""]
        if not self.separator and DATE.fullmatch(" ".join(self.sample[0][:2])):
            # The first name is that of a date and its time of day, so quotes make them one cell.
            self.lines[self.numbers] = [
                re.sub(r"\S+\s+\S+", r'"\g<0>"', row, count=1) for row in self._rows()
            ]
            self._survey()
            return names
        # R's write.table leaves the row labels unnamed, and quotes the names unless it is told not to.
        is_quoted = self.lines[number].startswith('"')
        if len(names) == 1 and not (is_quoted and self.lines[self.numbers[-1]].startswith('"')):
            return []
        if not is_quoted and 0 in self.numeric:
            self._note(number, " has one name too few, so the first column was taken for row labels")
        return ["", *names]

    def _take_footer(self) -> None:
        """Take totals, remarks and an unfinished line from the end of the rows."""
        end = len(self.numbers)
        for row in range(end - 1, 0, -1):
            number = self.numbers[row]
            cells = self._cells(number)
            label = next(filter(None, cells), "")
            is_word = len(cells) * self.width > 1 and not is_value(label) and label.lower() not in MISSING
            is_unfinished = self.is_cut_off and number == len(self.lines) - 1 and len(cells) < self.width
            if is_unfinished and not self.separator and not is_word:
                self._note(number, ", the last, is cut short and was left out")
                self.unused[number] = False
            elif self._is_total(label):
                self._note(number, f", {label!r}, was taken for a summary; if it is a row, rename it")
            elif _STATISTIC.fullmatch(label) and row > len(self.numbers) - _SAMPLE:
                continue
            elif not is_word or not self._is_remark(cells):
                break
            end = row
        self.numbers = self.numbers[:end]

    def _is_remark(self, cells: list[str]) -> bool:
        """Whether a last line that starts with a word is text, and no damaged row."""
        if len(cells) == self.width:
            starts_in_values = next(index for index, cell in enumerate(cells) if cell) in self.numeric
            is_text = starts_in_values and not any(map(is_value, cells))
        else:
            is_text = not _are_mostly_values(cells)
        return is_text and not self._repeats_a_label(cells)

    def _doubt(self, names: list[str]) -> str | None:
        """Why the values may have shifted, which matters in a vector or a matrix."""
        first = self.numbers[0]
        if names and names[0] and _are_mostly_values(names):
            return f"line {first} could be a header or a damaged row; correct it, or remove it"
        if not names and 0 in self.numeric and self._could_be_header(self._cells(first)):
            return f"line {first + 1} could be values or pandas's header; write 0.0, or name the columns"
        steps = np.diff(self.numbers if self.width == 1 else [])
        for number in self.numbers[np.flatnonzero(steps > steps.min(initial=2))] + 1:
            if not self.lines[number].strip():
                return f"line {number + 1} is blank, as a missing value is; fill it in or remove it"
        return None

    def _rows(self) -> Array:
        return self.lines[self.numbers]

    @cached_property
    def _mark(self) -> str | None:
        # In a narrow table the sample has few cells, so rows from all over the file join it.
        step = len(self.numbers) // _SAMPLE + 1
        spread = map(self._cells, self.numbers[::step] if self.width < _SAMPLE else ())
        rows = (row[:_SAMPLE] for row in (*self.sample, *spread) if len(row) == self.width)
        columns = ["\n".join(column) for column in zip(*rows, strict=False)]
        return decimal_mark(columns, self.separator)

    def _column(self, index: int) -> Array:
        """Floats if the file's numbers are all plain, and otherwise text."""
        if self._plain is not None and self._plain.dtype[index].kind == "f":
            return self._plain[f"f{index}"]
        if len(self.numbers) * self.width <= _CELLS_AT_ONCE:
            return self._text[f"f{index}"]
        return self._load([object if other == index else "U1" for other in range(self.width)])[f"f{index}"]

    @cached_property
    def _plain(self) -> Array | None:
        types = [float if _PLAIN.fullmatch(cell) else "U1" for cell in self.sample[0]]
        with suppress(InputError):
            return None if self._mark == "," else self._load(types)
        return None

    @cached_property
    def _text(self) -> Array:
        return self._load([object] * self.width)

    def _load(self, types: list[Any]) -> Array:
        dtype, rows = [(f"f{i}", kind) for i, kind in enumerate(types)], self._rows()
        with suppress(ValueError):
            loaded = np.loadtxt(rows, dtype, None, self.separator, quotechar='"', ndmin=1)
            if len(loaded) == len(rows):
                return loaded
        for number, line in zip(self.numbers.tolist(), rows if object in types else (), strict=False):
            # A further cell is lost in a quote that is still open.
            found = len(split(f"{line}{self.separator or ' '}0", self.separator)) - 1
            if found != self.width:
                fault = f"{found} fields where other rows have {self.width}"
                fault = "an unclosed quote" if found < len(self._cells(number)) else fault
                raise InputError(f"{self.name}, line {number + 1} has {fault}: {line[:60]!r}; {_CORRECT_IT}")
        raise InputError(f"cannot read the rows of {self.name}; save it as CSV")
