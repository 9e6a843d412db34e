"""Text tables: which lines are data, and what their columns are called.

`csv.Sniffer` names the separator and `numpy.loadtxt` reads the rows.
"""

import csv
import json
import math
import re
from collections import Counter
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.io.cells import MISSING, is_value

_SEPARATORS = "\t;,|"
_SAMPLE = 50
_MAX_TITLE = 200
_COMMENT = re.compile(r"\s*(#(?!N/?A\b|[A-Z/0]+[!?])|@|%|```|&\s*$)")
# Lines that start like a number are data, which spares most of them a closer look.
_DIGITS = frozenset("0123456789-")


def _separator(sample: list[str]) -> str | None:
    """None stands for blanks."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    for lines in (sample, sample[:1]):
        with suppress(csv.Error):
            found = sniffer.sniff("\n".join(line[:2000] for line in lines), _SEPARATORS).delimiter
            # Numbers side by side in one cell: the tab was padding, or the comma a decimal mark.
            crowded = re.compile(r"\s*[-+.\deE]*\d(\s+[-+]?[.\d][-+.\deE]*)+\s*")
            if found in "\t," and any(crowded.fullmatch(c) for line in lines for c in line.split(found)):
                return None
            if found in _SEPARATORS:
                return found
    return None


def _angle(text: str) -> float:
    factor = text.removesuffix("pi").removesuffix("*")
    return float(text) if factor == text else math.pi * float(factor + "1" if factor in "+-" else factor)


class TextTable:
    """The data rows of a text file. `names` is empty if nothing in the file names the columns."""

    def __init__(self, content: bytes, name: str) -> None:
        self.name = name
        text = content.decode(json.detect_encoding(content), "backslashreplace")
        if "\0" in text:
            raise InputError(f"{name} is not a text table; save it as CSV, .npy, .npz or HDF5")
        self._lines = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a").split("\n")
        self._skipped = [
            number
            for number, line in enumerate(self._lines)
            if line[:1] not in _DIGITS and (not line.strip(" \t,;\xa0") or _COMMENT.match(line))
        ]
        self._numbers = np.delete(np.arange(len(self._lines)), self._skipped)
        if not self._numbers.size:
            raise InputError(f"{name} has no rows of data")
        sample = [self._lines[number] for number in self._numbers[self._numbers.size // 2 :][:_SAMPLE]]
        self.separator = _separator(sample)
        cells = [self._split(line) for line in sample]
        self.width = Counter(map(len, cells)).most_common(1)[0][0]
        self._sample = [row for row in cells if len(row) == self.width]
        self.names: list[str] = []
        self.aliases: list[list[str]] = []
        self.notes: list[str] = []
        self.periods: dict[str, tuple[float, float]] = {}
        self._read_header()
        self._read_comments([self._lines[n].strip() for n in self._skipped if self._lines[n].strip()])
        last = self._numbers[-1]
        if last == len(self._lines) - 1 and not self.separator and len(self._cells(last)) < self.width:
            self.notes.append(f"{name}: line {last + 1}, the last, is cut short and was left out")
            self._numbers = self._numbers[:-1]
        self._rows = [self._lines[number] for number in self._numbers.tolist()]

    def __len__(self) -> int:
        return len(self._rows)

    def place(self, row: int) -> str:
        return f"line {self._numbers[min(row, len(self) - 1)] + 1}"

    def doubt(self) -> str | None:
        """Why a single column's values may have shifted, which matters in a vector."""
        if self.width > 1:
            return None
        if not self.names and self._rows[0] == "0" and any("." in row for row in self._rows):
            return f"{self.place(0)}: 0 could be a value or pandas's header; write 0.0, or name the column"
        steps = np.diff(self._numbers)
        for row in np.flatnonzero(steps > steps.min(initial=2)):
            if not self._lines[self._numbers[row] + 1].strip():
                return (
                    f"line {self._numbers[row] + 2} is blank, as a missing value is; fill it in or remove it"
                )
        return None

    @cached_property
    def mark(self) -> str | None:
        """The decimal mark, if some number shows it to be a comma."""
        pattern = r"[-+−]?[\d.]*,\d+([eE].*)?" if self.separator == ";" else r"-?(0,\d+|\d+,(\d\d?|\d{4,}))"
        return "," if any(re.fullmatch(pattern, cell) for row in self._sample for cell in row) else None

    def column(self, index: int) -> Array:
        """Floats if the file's numbers are all plain, and otherwise text."""
        if self._plain is not None and self._plain.dtype[index].kind == "f":
            return self._plain[f"f{index}"]
        if len(self) * self.width <= 4_000_000:
            return self._text[f"f{index}"]
        return self._load([object if other == index else "U1" for other in range(self.width)])[f"f{index}"]

    @cached_property
    def _plain(self) -> Array | None:
        if self.mark:
            return None
        numeric = (re.fullmatch(r"[-+]?\d*\.?\d+([eE][-+]?\d+)?|nan|", cell) for cell in self._sample[0])
        with suppress(InputError):
            return self._load([float if found else "U1" for found in numeric])
        return None

    @cached_property
    def _text(self) -> Array:
        return self._load([object] * self.width)

    def _load(self, types: list[Any]) -> Array:
        dtype = [(f"f{index}", kind) for index, kind in enumerate(types)]
        try:
            return np.loadtxt(self._rows, dtype, None, self.separator, quotechar='"', ndmin=1)
        except ValueError as error:
            cause = str(error)
        for row, line in enumerate(self._rows if object in types else ()):
            if (found := len(self._split(line))) != self.width:
                raise InputError(
                    f"{self.name}, {self.place(row)} has {found} fields where other rows have {self.width}: "
                    f"{line[:60]!r}; correct the line, or start it with # to leave it out"
                )
        raise InputError(f"cannot read {self.name}: {cause}")

    def _split(self, line: str) -> list[str]:
        if not line.strip():
            return []
        cells = np.loadtxt([line], object, None, self.separator, quotechar='"', ndmin=1)
        return [cell.strip().strip('"') for cell in cells]

    def _cells(self, number: int) -> list[str]:
        return self._split(self._lines[number])

    def _read_header(self) -> None:
        """Drop what stands above the first row of values. Its last full line names the columns."""
        numeric = [
            index
            for index, column in enumerate(zip(*self._sample[-9:], strict=True))
            if index < _SAMPLE and 2 * sum(map(is_value, column)) >= max(1, sum(map(bool, column)))
        ]
        above: list[list[str]] = []
        for number in self._numbers[:_MAX_TITLE]:
            cells = self._cells(number)
            if len(cells) == self.width:
                held = [cells[index] for index in numeric if cells[index].lower() not in MISSING]
                values = sum(map(is_value, held))
                named = any(len(row) == self.width and all(row[1:]) for row in above)
                counting = not above and cells == ["", *map(str, range(self.width - 1))]
                if (values or (named and not held)) and (named or values == len(held)) and not counting:
                    break
                if above and not numeric:
                    break
            elif all(map(is_value, cells)):
                break  # Numbers alone are no title: `_load` will name the row.
            elif above and len(above[-1]) == self.width and 2 * sum(map(is_value, cells)) >= len(cells):
                break  # A damaged first row, which `_load` will name.
            above.append(cells)
        else:
            raise InputError(f"{self.name} has no rows of numbers; check that it is the table you meant")
        self._numbers = self._numbers[len(above) :]
        full = [row for row in above if len(row) == self.width]
        if full:
            units = all(re.fullmatch(r"|[\[(].*[\])]", cell) for cell in full[-1])
            self.names, self.aliases = full[-2 if units and len(full) > 1 else -1], full
        elif above and self.separator == "\t" and len(words := " ".join(above[-1]).split()) == self.width:
            self.names = words
        elif above and len(above[-1]) == self.width - 1:
            self._read_short_header(above[-1])
        elif above and self.separator == "," and len(above[-1]) > self.width:
            raise InputError(f"{self.name}: the header has {len(above[-1])} names for {self.width} columns")

    def _read_short_header(self, names: list[str]) -> None:
        if self.separator == "," and all(re.fullmatch(r"-?\d+\|\d+", "|".join(row)) for row in self._sample):
            raise InputError(
                f"{self.name} could be one column {names[0][:40]!r} with decimal commas, or two columns "
                "under a title; save it with decimal points, or name both columns"
            )
        if not any(row[-1] for row in self._sample):
            self.names = [*names, ""]
        elif len(names) > 1:
            self.names = ["", *names]  # R's write.table leaves the row labels unnamed.

    def _read_comments(self, comments: list[str]) -> None:
        """Names and ranges from PLUMED's and GROMACS's headers, or from numpy.savetxt's."""
        text = "\n".join(comments)
        if fields := {tuple(line.split()) for line in re.findall(r"^#! *FIELDS (.*)", text, re.MULTILINE)}:
            if len(fields) > 1 or len(next(iter(fields))) != self.width:
                raise InputError(
                    f"{self.name}: its '#! FIELDS' lines do not all name its {self.width} columns; "
                    "split the file where they change"
                )
            self.names = list(fields.pop())
            ends = dict(re.findall(r"^#! *SET +(\S+) +(\S+)", text, re.MULTILINE))
            for name in self.names:
                with suppress(KeyError, ValueError):
                    self.periods[name] = (_angle(ends[f"min_{name}"]), _angle(ends[f"max_{name}"]))
        elif self.names:
            return
        elif labels := dict(re.findall(r'^@ *(\w+) +(?:label|legend) +"(.*)"', text, re.MULTILINE)):
            only = labels.get("yaxis", "") if self.width == 2 else ""
            self.names = [
                labels.get("xaxis", ""),
                *(labels.get(f"s{i}", only) for i in range(self.width - 1)),
            ]
        elif self._numbers[0] > 0:
            line = self._lines[self._numbers[0] - 1]
            for cells in (self._split(line.lstrip("#% ")), self._split(line)):
                if len(cells) == self.width and not self.names and not any(map(is_value, cells)):
                    self.names = cells
