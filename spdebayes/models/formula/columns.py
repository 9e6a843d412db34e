"""The columns that a formula uses: read from a table, and turned into its variables."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, unknown
from spdebayes.models.formula.checking import checked
from spdebayes.models.formula.settings import ColumnSettings, FormulaSettings
from spdebayes.models.formula.syntax import FUNCTIONS, Formula, Product, Variable, parse
from spdebayes.models.function_data import Data, complete_rows, located

if TYPE_CHECKING:
    from spdebayes.io.tables import Column, Table


FEWEST_ROWS = 3


def transformed(variable: Variable, values: Array) -> Array:
    """A variable, from the numbers in its column. NaN stays NaN."""
    if variable.function is None:
        return values
    with np.errstate(all="ignore"):
        result = values**variable.power if variable.function == "I" else FUNCTIONS[variable.function](values)
    if (wrong := ~np.isfinite(result) & ~np.isnan(values)).any():
        raise InputError(
            f"{variable} has no finite value in {wrong.sum()} row(s), such as where {variable.column!r} is "
            f"{values[wrong][0]:g}; use another function, or leave those rows out with --missing"
        )
    return result


@dataclass(frozen=True)
class Columns:
    """What each column of x holds. A factor's values are the numbers of its levels."""

    all: Sequence[ColumnSettings]

    def index(self, variable: Variable, is_factor: bool | None = None) -> int:
        """A column that serves both as a number and as a factor is there twice."""
        is_factor = variable.function == "factor" if variable.function else is_factor
        found = {
            column.levels is not None: i
            for i, column in enumerate(self.all)
            if column.name == variable.column
        }
        return found[False not in found if is_factor is None else is_factor]

    def levels(self, variable: Variable, is_factor: bool | None = None) -> list[str] | None:
        return self.all[self.index(variable, is_factor)].levels

    def numbers(self, variable: Variable, x: Array) -> Array:
        return transformed(variable, x[:, self.index(variable, False)])

    def codes(self, factors: Product, x: Array) -> Array:
        """One number for each combination of levels, with the last factor running fastest. NaN if one is."""
        codes = np.zeros(len(x))
        for factor in factors:
            codes = codes * len(self.levels(factor, True) or ()) + x[:, self.index(factor, True)]
        return codes

    def of_groups_alone(self, formula: Formula) -> list[int]:
        """The factors that only group effects use."""
        others = [*chain(*formula.linear), *(smooth.by for smooth in formula.smooths if smooth.by)]
        groups = {self.index(factor, True) for group in formula.groups for factor in group.factor}
        return sorted(groups - {self.index(variable) for variable in others})

    def read(self, table: "Table", wanted: Sequence[int], optional: Sequence[int] = ()) -> Array:
        """x from a table of new points, with NaN in the columns that are not `wanted`.

        An `optional` factor may be absent or have new levels, which are NaN too.
        """
        x = np.full((table.rows, len(self.all)), np.nan)
        for index in wanted:
            if index not in optional or table.has(self.all[index].name):
                x[:, index] = _new_values(table, self.all[index], index in optional)
        return x


def _new_values(table: "Table", known: ColumnSettings, is_optional: bool) -> Array:
    column = (
        table.column(known.name, known.dates)
        if known.levels is None
        else table.factor(known.name, known.levels)
    )
    if (gaps := np.isnan(column.values)).any() and not is_optional:
        place = table.place(int(gaps.argmax()))
        raise InputError(f"at, {place}: {known.name!r} is missing; fill it in or remove the row")
    if known.levels is None:
        if column.is_date != known.dates:
            raise InputError(
                f"at and the fitted {known.name!r} must both be dates or both be numbers; "
                "write dates as YYYY-MM-DD"
            )
        return column.values
    numbers = {label: number for number, label in enumerate(known.levels)}
    if (new := [label for label in column.labels if label not in numbers]) and not is_optional:
        raise unknown(f"level of {known.name!r}", new[0], known.levels[:60])
    return np.array([*(numbers.get(label, np.nan) for label in column.labels), np.nan])[
        np.nan_to_num(column.values, nan=-1).astype(int)
    ]


def _needed(table: "Table", formula: Formula) -> dict[tuple[str, bool], "Column"]:
    """By name, and by whether it is a factor."""
    found = {}
    for variable, must in formula.uses:
        key = variable.column, table.is_text(variable.column) if must is None else must
        if key not in found:
            found[key] = table.factor(variable.column) if key[1] else table.column(variable.column)
    return found


def _require_named(table: "Table", given: FormulaSettings, has_response: bool) -> None:
    """An option x or y may be left out only if a column has that name."""
    unnamed = ["x"] * (given.x is None and len(table.names) > 1) + ["y"] * (given.y is None and has_response)
    if absent := [f"--{key}" for key in unnamed if not table.has(key)]:
        names = ", ".join(filter(None, table.names[:20])) or f"1 to {len(table.names)}"
        other = ', or give --formula "y ~ s(a) + b"' * has_response
        raise InputError(f"name a column with {' and '.join(absent)}{other}; the columns are {names}")


def _on_spellings(name: str, levels: Sequence[str]) -> tuple[str, ...]:
    first: dict[str, str] = {}
    for level in levels:
        if (other := first.setdefault(level.casefold(), level)) != level:
            return (f"{name!r} has the levels {other!r} and {level!r}; if they are one, spell them alike",)
    return ()


def read_rows(settings: FormulaSettings, folder: Path) -> tuple[Data, FormulaSettings, tuple[str, ...]]:
    """The complete rows of the table, the settings with what was found in it, and notes."""
    from spdebayes.io.tables import read_table  # most commands read no table

    if settings.data is None:
        raise InputError("model.data is missing; a formula, and this family, need a table")
    table = read_table(located(settings.data, folder), settings.missing)
    given, settings = settings, checked(settings, 1 if len(table.names) == 1 else "x")
    formula = parse(settings.formula or "")
    if given.formula is None:
        _require_named(table, given, formula.response is not None)
    needed, response = _needed(table, formula), formula.response
    if (
        response
        and not formula.is_one_smooth
        and any(table.index(response.column) == table.index(name) for name, _ in needed)
    ):
        raise InputError(
            f"the column {response.column!r} is on both sides of the formula; remove it from the right"
        )
    if settings.y is None and response:
        settings = replace(settings, y=response.column)
    data, notes = complete_rows(table, settings, list(needed.values()))
    if len(data.x) < FEWEST_ROWS:
        raise InputError(
            f"there are {len(data.x)} complete row(s); a fit needs at least {FEWEST_ROWS} rows, and an x "
            "that varies"
        )
    columns = []
    for ((name, is_factor), column), values in zip(needed.items(), data.x.T, strict=True):
        levels = None
        if is_factor:  # without those whose rows were all dropped
            kept, values[:] = np.unique(values, return_inverse=True)
            levels = [column.labels[int(code)] for code in kept]
            notes += _on_spellings(name, levels)
        columns.append(ColumnSettings(name=name, levels=levels, dates=column.is_date))
    if response and response.function not in (None, "factor"):
        data = Data(data.x, transformed(response, data.response), data.exposure, data.weights)
        settings = replace(settings, y=str(response))
    names = [column.name for column in columns]
    found = {
        "x": settings.x or (names if len(names) > 1 else names[0]),
        "dates": columns[0].dates or settings.dates,
    }
    return data, replace(settings, columns=columns, **found), notes
