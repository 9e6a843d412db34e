"""What stands above the rows of a text table, and which of those lines names the columns."""

import re

from spdebayes.core.errors import InputError
from spdebayes.io.tables.cells import is_value
from spdebayes.io.tables.dates import DATE
from spdebayes.io.tables.grid import CORRECT_IT, PLAIN, Grid, present
from spdebayes.io.tables.lines import HEAD, split

_UNIT = re.compile(r"|[\[(].*[\])]|:?-+:?")  # nothing, anything in brackets, or a rule of dashes
_YEAR = re.compile(r"(1[7-9]|2[01])\d\d")


def _count(start: int, length: int) -> list[str]:
    return [str(start + step) for step in range(length)]


def _are_rising(cells: list[str]) -> bool:
    values = [float(cell) for cell in cells if PLAIN.fullmatch(cell)]
    return len(values) > 1 and values == sorted(set(values))


def _is_header(grid: Grid, cells: list[str]) -> bool:
    """Words over the columns of values, with perhaps none over the row labels."""
    held = grid.held(cells) if grid.numeric else present(cells)
    return grid.is_full(cells) and bool(held) and not any(map(is_value, held))


def _is_numbered_header(grid: Grid, cells: list[str]) -> bool:
    """The column numbers that pandas and R write beside an empty corner, or years over other values."""
    if grid.width > 1 and cells in (["", *_count(start, grid.width - 1)] for start in (0, 1)):
        return True
    years, below = grid.held(cells), [cell for row in grid.sample for cell in grid.held(row)]
    are_years = len(set(years)) > 1 and all(map(_YEAR.fullmatch, years))
    return are_years and 2 * len(list(filter(_YEAR.fullmatch, below))) < len(below)


def could_be_header(grid: Grid, cells: list[str]) -> bool:
    """pandas's 0, 1, ... over decimals, or a year or rising numbers, such as doses, beside row labels."""
    if cells == _count(0, grid.width) and (grid.separator == "," or grid.width == 1):
        return any("." in cell for row in grid.sample for cell in row)
    if 0 in grid.numeric or grid.repeats_a_label(cells):
        return False
    is_year = _YEAR.fullmatch(cells[-1]) and not _YEAR.fullmatch(grid.sample[-1][-1])
    return bool(is_year) or (_are_rising(cells) and not all(map(_are_rising, grid.sample)))


def take_top(grid: Grid) -> dict[int, list[str]]:
    """Take the lines above the first row away from the rows, and return their cells by line."""
    top: list[list[str]] = []
    after_header, has_rows = 0, False
    for number in grid.numbers[:HEAD].tolist():
        cells = grid.cells(number)
        if has_rows or (after_header and grid.repeats_a_label(cells)):
            # What looked like rows with gaps were settings, if a blank line and a header follow.
            is_header = number - 1 in grid.comments and _is_header(grid, cells)
        else:
            is_header = _is_header(grid, cells) or (not after_header and _is_numbered_header(grid, cells))
        top.append(cells)
        if is_header:
            after_header, has_rows = len(top), False
        elif grid.is_row(cells):
            has_rows = True
        is_complete = has_rows and len(grid.held(cells)) == len(grid.numeric)
        if is_complete or (is_header and not grid.numeric):
            break
    end = next((i for i in range(after_header, len(top)) if _is_data(grid, top[i], after_header)), len(top))
    above = dict(zip(grid.numbers[:end].tolist(), top, strict=False))
    grid.numbers = grid.numbers[end:]
    return above


def _is_data(grid: Grid, cells: list[str], is_under_header: int) -> bool:
    """A first row that is damaged or empty is still a row, and no title."""
    if grid.is_row(cells):
        return True
    if grid.width > 1 and all(map(_UNIT.fullmatch, cells)):
        return False
    if is_under_header and (grid.is_full(cells) or any(map(is_value, cells))):
        return True
    return all(map(is_value, present(cells)))


def column_names(grid: Grid, above: dict[int, list[str]]) -> list[str]:
    """From the last full line above the rows that is not one of units, or else from a last comment."""
    full = [n for n, cells in above.items() if len(cells) == grid.width]
    worded = [n for n, cells in above.items() if not all(map(_UNIT.fullmatch, cells))]
    named = [n for n in full if n in worded]
    named = [n for n in named if all(above[n][1:-1])] or named
    if not named and grid.numbers.size and (names := _names_in_comment(grid, max(worded, default=-1))):
        return names
    if not above:
        return []
    number = max(named or full or above)
    names = above[number] if full else _fit_names(grid, above[number], number)
    grid.unused[number] = not names
    if names and (repeats := grid.lines[grid.numbers] == grid.lines[number]).any() and grid.numeric:
        grid.note(grid.numbers[repeats][0], " repeats the header; the rows above and below it were joined")
        grid.numbers = grid.numbers[~repeats]
    return names


def _names_in_comment(grid: Grid, after: int) -> list[str]:
    """From a comment with a word for each column, or a header whose first name starts like one."""
    written = [n for n, line in grid.comments.items() if after < n < grid.numbers[0] and line]
    for number in written[-1:]:
        bare = grid.lines[number].lstrip("#% ")
        for cells in (split(bare, grid.separator), grid.cells(number), bare.split()):
            if len(cells) == grid.width and any(cells) and not any(map(is_value, cells)):
                grid.unused[number] = False
                return cells
    return []


def _fit_names(grid: Grid, names: list[str], number: int) -> list[str]:
    """The names in a line that has more or fewer cells than the rows. A title gives none."""
    words = " ".join(names).split()
    if grid.separator == "\t" and len(words) == grid.width:
        return words
    if grid.width == 1 and not grid.separator and not any(map(is_value, words)):
        return [" ".join(words)]
    if len(names) > grid.width and not any(names[grid.width :]):
        return names[: grid.width]
    if grid.separator == "," and len(names) > grid.width:
        counts = f"{len(names)} names for {grid.width} columns"
        raise InputError(f"{grid.name}, line {number + 1} has {counts}; {CORRECT_IT}")
    if len(names) != grid.width - 1:
        return []
    if grid.separator == "," and all(re.fullmatch(r"-?\d+\|\d+", "|".join(row)) for row in grid.sample):
        raise InputError(
            f"{grid.name} could be one column {names[0][:40]!r} with decimal commas, or two columns "
            "under a title; save it with decimal points, or name both columns"
        )
    if not any(row[-1] for row in grid.sample):
        return [*names, ""]
    if not grid.separator and DATE.fullmatch(" ".join(grid.sample[0][:2])):
        # The first name is that of a date and its time of day, so quotes make them one cell.
        grid.lines[grid.numbers] = [re.sub(r"\S+\s+\S+", r'"\g<0>"', row, count=1) for row in grid.rows()]
        grid.survey()
        return names
    # R's write.table leaves the row labels unnamed, and quotes the names unless it is told not to.
    is_quoted = grid.lines[number].startswith('"')
    if len(names) == 1 and not (is_quoted and grid.lines[grid.numbers[-1]].startswith('"')):
        return []
    if not is_quoted and 0 in grid.numeric:
        grid.note(number, " has one name too few, so the first column was taken for row labels")
    return ["", *names]
