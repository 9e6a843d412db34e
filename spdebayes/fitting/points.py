"""What a user asks of a fit: at which points, and what there."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, unknown
from spdebayes.io.tables import Table, names_file, read_table
from spdebayes.models.formula.columns import Columns
from spdebayes.models.formula.settings import FormulaSettings
from spdebayes.models.formula.syntax import parse

INTERVALS = ("credible", "prediction")


@dataclass(frozen=True)
class Question:
    """By default the curve itself, with its credible band."""

    term: str | None = None
    derivative: int = 0
    along: str | None = None
    """The column along which the slope is taken."""
    interval: str = "credible"

    def __post_init__(self) -> None:
        if self.interval not in INTERVALS:
            raise unknown("interval", str(self.interval), INTERVALS)
        if self.derivative not in (0, 1):
            raise InputError(f"derivative is {self.derivative!r}; give 1 for the slope, or 0 for the curve")
        if self.along is not None and not self.derivative:
            raise InputError("--along says which slope to take; add --derivative 1, or remove it")
        if self.is_of_new_rows and (self.term is not None or self.derivative):
            raise InputError(
                "a prediction interval is for a new observation, which has no terms and no slope; "
                "remove --interval, or --term and --derivative"
            )

    @property
    def is_of_new_rows(self) -> bool:
        return self.interval == "prediction"

    def check_simultaneous(self, simultaneous: bool) -> None:
        if simultaneous and self.is_of_new_rows:
            raise InputError("a prediction interval is for one observation at a time; remove --simultaneous")


class Points(NamedTuple):
    x: Array | None = None
    """(points,) or (points, dimension). None asks for a grid."""
    notes: tuple[str, ...] = ()
    """On how they were read."""
    table: Table | None = None
    """The user's table that they came from, which may have further columns."""
    rows: Array | None = None
    """Or the rows of the fitted data that they are."""
    question: Question = Question()


def _is_table(at: Any) -> bool:
    if isinstance(at, str | os.PathLike):
        return names_file(os.fspath(at))
    return hasattr(at, "columns") or isinstance(at, dict)


def _listed(at: Any) -> Array:
    return np.asarray(str(at).split(",") if isinstance(at, str | os.PathLike) else at)


def read_points(at: Any, named: Any, dimension: int = 1, dates: bool = False) -> Points:
    """From numbers, dates or a table. `named` is model.x, and `dates` says whether that column held dates."""
    if at is None:
        return Points()
    if not (is_table := _is_table(at)):
        at = _listed(at)
        if at.size % dimension or at.ndim > 2 or (at.ndim == 2 and at.shape[1] != dimension):
            raise InputError(f"at has shape {at.shape}; give {dimension} number(s) for each point")
        at = at.reshape(-1, dimension)
    table = read_table(at)
    keys = named if isinstance(named, list) else [named or "x"]
    by_position = len(table.names) == dimension and not set(keys) <= set(table.names)
    columns = [table.column(key, dates) for key in (range(1, dimension + 1) if by_position else keys)]
    if columns[0].is_date != dates:
        raise InputError(
            "at and the fitted x must both be dates or both be numbers; write dates as YYYY-MM-DD"
        )
    points = np.column_stack([column.values for column in columns])
    if (gaps := np.isnan(points).any(1)).any():
        raise InputError(
            f"at, {table.place(int(gaps.argmax()))}: the value is missing; fill it in or remove it"
        )
    source = table if is_table and not by_position else None
    return Points(points if dimension > 1 else points[:, 0], tuple(table.notes), source)


def formula_points(at: Any, settings: FormulaSettings, wanted: Sequence[int] | None = None) -> Points:
    """A table with a formula's columns, or those `wanted`. A list will do for one column, or for a surface.

    The column of a group effect may be left out, or have new levels. Such a row gets no effect of that group.
    """
    formula, columns = parse(settings.formula or ""), Columns(settings.columns or [])
    if at is None or (formula.is_one_smooth and (settings.shorthand or not _is_table(at))):
        return read_points(at, settings.x, len(columns.all), bool(settings.dates))
    optional = columns.of_groups_alone(formula)
    if wanted is None:
        wanted = range(len(columns.all))
    else:  # a group's own term is nothing without its levels
        optional = []
    needed = [index for index in wanted if index not in optional] or wanted
    names = list(dict.fromkeys(columns.all[index].name for index in needed))
    if not _is_table(at):
        if len(names) > 1 or (at := _listed(at)).size != len(np.atleast_1d(at)):
            raise InputError(f"with a formula, at must be a table with the columns {', '.join(names)}")
        at = {names[0]: at.ravel()}
    table = read_table(at, name="at")
    return Points(columns.read(table, wanted, optional), tuple(table.notes), table)
