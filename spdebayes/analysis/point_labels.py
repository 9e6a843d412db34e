"""Points as the columns of a table, written as a user writes them."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from spdebayes.analysis.run import Run
from spdebayes.analysis.subject import Subject, as_matrix
from spdebayes.core.arrays import Array
from spdebayes.io.export import iso_dates
from spdebayes.io.tables import Table
from spdebayes.io.tables.cells import as_text
from spdebayes.models.formula.settings import ColumnSettings

_RESULTS = ("mean", "lower", "upper", "simultaneous_lower", "simultaneous_upper")
_NUMBER = re.compile(r"(-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]?\d{1,2})?)?")
"""A cell that loses nothing as a float, or an empty one."""
_EXACT = 1e15


def x_columns(run: Run, x: Array) -> dict[str, list[Any]]:
    """Under the names x, or x1, x2 and so on."""
    first, *others = as_matrix(x).T
    axes = [iso_dates(first) if run.spec.model.get("dates") else first, *others]
    return {f"x{number}" if others else "x": axis.tolist() for number, axis in enumerate(axes, 1)}


def _numbers(values: Array) -> list[Any]:
    """A column of whole numbers has no decimal points. A gap is None."""
    gaps = np.isnan(values)
    filled = np.where(gaps, 0, values)
    is_whole = np.all(np.abs(filled) < _EXACT) and np.all(filled % 1 == 0)
    return np.where(gaps, np.array(None), filled.astype(int) if is_whole else filled).tolist()


def _written(column: ColumnSettings, values: Array) -> list[Any]:
    if column.levels is not None:
        return [None if np.isnan(code) else column.levels[int(code)] for code in values]
    return iso_dates(values).tolist() if column.dates else _numbers(values)


def _copied(table: Table, index: int) -> list[Any]:
    """A column that the model does not read."""
    raw = table.raw(index)
    if raw.dtype.kind in "iuf":
        return _numbers(raw) if raw.dtype.kind == "f" else raw.tolist()
    words = as_text(raw)
    if all(map(_NUMBER.fullmatch, words)):
        return _numbers(np.array([float(word or "nan") for word in words]))
    return list(words)


def _distinct(columns: Iterable[tuple[str, list[Any]]]) -> dict[str, list[Any]]:
    """A name that is taken, by an earlier column or by the results, gains an underscore."""
    found = dict[str, list[Any]]()
    for name, values in columns:
        while name in found or name in _RESULTS:
            name += "_"
        found[name] = values
    return found


def named_columns(subject: Subject, x: Array, table: Table | None = None) -> dict[str, list[Any]]:
    """The subject's own columns under their names or, if the points came from a table, all of that."""
    x, own = as_matrix(x), dict[str, int]()
    for index in subject.own:  # a column that is both a number and a factor is shown as the number
        if (column := subject.columns[index]).name not in own or column.levels is None:
            own[column.name] = index
    if table is None:
        return _distinct((name, _written(subject.columns[i], x[:, i])) for name, i in own.items())
    places = {table.index(name): index for name, index in own.items() if table.has(name)}

    def cells(place: int) -> list[Any]:
        if place not in places:
            return _copied(table, place)
        column, values = subject.columns[places[place]], x[:, places[place]]
        if column.levels is not None and np.isnan(values).any():  # the table knows the new levels
            read = table.factor(column.name, column.levels)
            column, values = ColumnSettings(name=column.name, levels=list(read.labels)), read.values
        return _written(column, values)

    return _distinct((name or f"column {place + 1}", cells(place)) for place, name in enumerate(table.names))
