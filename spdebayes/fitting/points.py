"""The points at which a user asks for a curve."""

import os
from typing import Any, NamedTuple

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.io.tables import names_file, read_table
from spdebayes.models.formula.columns import Columns
from spdebayes.models.formula.settings import FormulaSettings
from spdebayes.models.formula.syntax import parse


class Points(NamedTuple):
    x: Array | None = None
    """(points,) or (points, dimension). None asks for a grid."""
    notes: tuple[str, ...] = ()
    """On how they were read."""


def _is_table(at: Any) -> bool:
    if isinstance(at, str | os.PathLike):
        return names_file(os.fspath(at))
    return hasattr(at, "columns") or isinstance(at, dict)


def read_points(at: Any, named: Any, dimension: int = 1, dates: bool = False) -> Points:
    """From numbers, dates or a table. `named` is model.x, and `dates` says whether that column held dates."""
    if at is None:
        return Points()
    if not _is_table(at):
        at = np.asarray(str(at).split(",") if isinstance(at, str | os.PathLike) else at)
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
    return Points(points if dimension > 1 else points[:, 0], tuple(table.notes))


def formula_points(at: Any, settings: FormulaSettings) -> Points:
    """A table with a formula's columns. Numbers will do for one smooth, or for a formula of one number.

    The column of a group effect may be left out, or have new levels. Such a row gets no effect of that group.
    """
    formula, columns = parse(settings.formula or ""), Columns(settings.columns or [])
    if at is None or formula.is_one_smooth or (len(columns.all) == 1 and columns.all[0].levels is None):
        return read_points(at, settings.x, len(columns.all), bool(settings.dates))
    if not _is_table(at):
        raise InputError(
            f"with a formula, at must be a table with the columns {', '.join(c.name for c in columns.all)}"
        )
    table = read_table(at, name="at")
    return Points(
        columns.read(table, range(len(columns.all)), columns.of_groups_alone(formula)), tuple(table.notes)
    )
