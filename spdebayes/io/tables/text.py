"""The table in a text, with its footer taken off and a note on every line that is left out."""

import re
from collections.abc import Sequence

import numpy as np

from spdebayes.core.errors import InputError
from spdebayes.io.tables.cells import MISSING, is_value
from spdebayes.io.tables.columns import Table
from spdebayes.io.tables.grid import SAMPLE, Grid, are_mostly_values
from spdebayes.io.tables.header import column_names, could_be_header, take_top
from spdebayes.io.tables.lines import HEAD
from spdebayes.io.tables.simulations import gromacs, plumed

_TOTAL = re.compile(r"((grand )?totals?|summe?|gesamt|mean|average)( ?\(.*\))?:?", re.IGNORECASE)
_STARTS_AS_TOTAL = re.compile(rf'\n"?{_TOTAL.pattern}\b', re.IGNORECASE)
# These are summaries only below a total or a mean, since SD and SE are also places, and Max is a name.
_STATISTIC = re.compile(r"s\.?[de]\.?m?|st\.? ?d(ev)?\.?|var|cv|median|min|max|n|count", re.IGNORECASE)


def text_table(text: str, name: str, separator: str | None = None) -> Table:
    grid = Grid(text, name, separator)
    above = take_top(grid)
    names = column_names(grid, above)
    _take_footer(grid)
    if not grid.numbers.size:
        raise InputError(f"{grid.name} has no rows of numbers; check that it is the table you meant")
    grid.unused[grid.numbers] = False
    table = Table(
        grid.name,
        names or [""] * grid.width,
        len(grid.numbers),
        grid.column,
        lambda row: f"line {grid.numbers[row] + 1}",
        mark=grid.mark,
        aliases=[row for row in above.values() if len(row) == grid.width],
        notes=grid.notes,
        doubt=_doubt(grid, names),
    )
    for read_header in (plumed, gromacs):
        table, used = read_header(table, grid.comments, grid.numbers)
        grid.unused[used] = False
    _name_doubtful_rows(grid, table.names)
    _count_unused(grid)
    return table


def _is_total(grid: Grid, label: str) -> bool:
    return bool(_TOTAL.fullmatch(label)) and sum(label in row for row in grid.sample) <= 1


def _take_footer(grid: Grid) -> None:
    """Take totals, remarks and an unfinished line from the end of the rows."""
    end = len(grid.numbers)
    for row in range(end - 1, 0, -1):
        number = grid.numbers[row]
        cells = grid.cells(number)
        label = next(filter(None, cells), "")
        is_word = len(cells) * grid.width > 1 and not is_value(label) and label.lower() not in MISSING
        is_unfinished = grid.is_cut_off and number == len(grid.lines) - 1 and len(cells) < grid.width
        if is_unfinished and not grid.separator and not is_word:
            grid.note(number, ", the last, is cut short and was left out")
            grid.unused[number] = False
        elif _is_total(grid, label):
            grid.note(number, f", {label!r}, was taken for a summary; if it is a row, rename it")
        elif _STATISTIC.fullmatch(label) and row > len(grid.numbers) - SAMPLE:
            continue
        elif not is_word or not _is_remark(grid, cells):
            break
        end = row
    grid.numbers = grid.numbers[:end]


def _is_remark(grid: Grid, cells: list[str]) -> bool:
    """Whether a last line that starts with a word is text, and no damaged row."""
    if len(cells) == grid.width:
        starts_in_values = next(index for index, cell in enumerate(cells) if cell) in grid.numeric
        is_text = starts_in_values and not any(map(is_value, cells))
    else:
        is_text = not are_mostly_values(cells)
    return is_text and not grid.repeats_a_label(cells)


def _name_doubtful_rows(grid: Grid, names: Sequence[str]) -> None:
    """Notes on a header that could be a row, and on rows that could be a header or a total."""
    if any(map(is_value, names)) or (not grid.numeric and grid.repeats_a_label(names)):
        grid.notes.append(f"{grid.name}: {', '.join(names)[:60]!r} was taken for the header")
    first = grid.numbers[0]
    if not any(names) and could_be_header(grid, grid.cells(first)):
        grid.note(first, " was read as a row; if it is a header, start its names with a letter")
    text = "" if 0 in grid.numeric else "\n" + "\n".join(grid.rows())
    if match := _STARTS_AS_TOTAL.search(text):
        number = grid.numbers[text.count("\n", 0, match.start())]
        if _is_total(grid, label := grid.cells(number)[0]):
            grid.note(number, f", {label!r}, was read as a row; if it is a summary, remove it")


def _count_unused(grid: Grid) -> None:
    """A note on the lines that are not rows, and one on the first of them that could be."""
    if (left := np.flatnonzero(grid.unused)).size:
        listed = ", ".join(map(str, left[:5] + 1)) + ", ..." * (left.size > 5)
        counted = "1 line was" if left.size == 1 else f"{left.size} lines were"
        grid.notes.append(f"{grid.name}: {counted} left out as blank, comment, title or footer: {listed}")
    for number in left[:HEAD].tolist():
        cells = grid.cells(number)
        if number in grid.comments and grid.is_row(["", *cells[1:]]):
            remedy = "to have it read, remove the mark or put the first cell in quotes"
            grid.note(number, f" could be a row; {remedy}", before="a comment such as ")
            break
        is_title = number < grid.numbers[0] and number not in grid.comments
        if is_title and are_mostly_values(cells) and sum(map(is_value, cells)) > 1:
            grid.note(number, " could be a row of another table; to have that read, save it by itself")
            break


def _doubt(grid: Grid, names: list[str]) -> str | None:
    """Why the values may have shifted, which matters in a vector or a matrix."""
    first = grid.numbers[0]
    if names and names[0] and are_mostly_values(names):
        return f"line {first} could be a header or a damaged row; correct it, or remove it"
    if not names and 0 in grid.numeric and could_be_header(grid, grid.cells(first)):
        return f"line {first + 1} could be values or pandas's header; write 0.0, or name the columns"
    steps = np.diff(grid.numbers if grid.width == 1 else [])
    for number in grid.numbers[np.flatnonzero(steps > steps.min(initial=2))] + 1:
        if not grid.lines[number].strip():
            return f"line {number + 1} is blank, as a missing value is; fill it in or remove it"
    return None
