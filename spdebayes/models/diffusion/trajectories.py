"""Users' time series: tables become trajectories in order of time, and those become transitions."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.io.tables import Column, Table, read_table
from spdebayes.models.diffusion.diffusion_settings import DiffusionSettings
from spdebayes.models.diffusion.pairs import Pairs
from spdebayes.models.function_data import located

_RESTARTS = 0.05  # time may start again at this share of the rows; beyond it they are out of order
_JITTER = 0.05  # a step this close to a whole number of usual steps differs only by rounding
_LONGEST_GAP = 1e6  # in usual steps


@dataclass(frozen=True, eq=False)
class Trajectories:
    """Trajectories one after another, each in order of time. A missing value is NaN."""

    x: Array
    time: Array
    trajectory: Array

    def transitions(self, every: int = 1) -> tuple[Pairs, Array]:
        """The steps between every so many rows of a trajectory, and the row at which each ends."""
        rows = np.arange(len(self.x))
        if every > 1:
            first = np.where(np.diff(self.trajectory, prepend=-1) != 0, rows, 0)
            rows = rows[(rows - np.maximum.accumulate(first)) % every == 0]
        rows = rows[~np.isnan(self.x[rows])]
        joined = np.diff(self.trajectory[rows]) == 0
        before, after = rows[:-1][joined], rows[1:][joined]
        lag = _tidy(self.time[after] - self.time[before])
        pairs = Pairs(self.x[before], self.x[after], lag, np.ones(len(lag)))
        if len(lag) and np.ptp(lag) and (far := lag > _LONGEST_GAP * typical(lag)).any():
            return pairs[~far], after[~far]
        return pairs, after


def typical(lag: Array) -> float:
    """The median, as one of the lags."""
    return float(np.partition(lag, (len(lag) - 1) // 2)[(len(lag) - 1) // 2])


def _tidy(lag: Array) -> Array:
    """Steps of a regular clock made exactly equal, whatever the digits with which times were printed."""
    if not len(lag):
        return lag
    usual = lag[np.abs(lag / typical(lag) - 1) < 2 * _JITTER].mean()
    multiple = np.rint(lag / usual)
    regular = (np.abs(lag / usual - multiple) < _JITTER) & (multiple > 0)
    if regular.mean() >= 0.99:
        return np.where(regular, multiple * float(f"{usual:.12g}"), lag)
    mantissa, exponent = np.frexp(lag / typical(lag))
    return np.ldexp(mantissa.round(7), exponent) * typical(lag)


@dataclass(frozen=True, eq=False)
class Reading:
    series: Trajectories
    x: Column
    time: Column | None
    """Those of the first table, for their names and kinds."""
    place: Callable[[int], str]
    """Where a row of the series stands in the user's tables."""
    notes: tuple[str, ...]


def sources(data: object) -> list[object]:
    """A list of paths, arrays or data frames is several tables; a list of numbers is one."""
    if isinstance(data, list | tuple) and not len(data):
        raise InputError("model.data is an empty list; name a table")
    if isinstance(data, list | tuple) and (
        isinstance(data[0], str | os.PathLike) or hasattr(data[0], "__len__")
    ):
        return list(data)
    return [data]


def _in_order(table: Table, time: Column, rows: Array, notes: list[str]) -> list[Array]:
    """The rows of one series as trajectories in order of time."""
    steps = np.diff(time.values[rows])
    if np.sum(steps < 0) > np.sum(steps > 0):
        notes.append(f"{time.name!r} runs backwards, so the rows were taken from the last to the first")
        rows, steps = rows[::-1], -steps[::-1]
    restarts = np.flatnonzero(steps <= 0) + 1
    if len(restarts) > max(1, _RESTARTS * len(rows)):
        rows = rows[np.argsort(time.values[rows], kind="stable")]
        if len(tied := np.flatnonzero(np.diff(time.values[rows]) == 0)):
            raise InputError(
                f"{table.name}, {table.place(rows[tied[0] + 1])}: {time.name!r} repeats an earlier time, as "
                f"{len(tied)} rows do; tell the trajectories apart with --group, or give --dt"
            )
        notes.append(f"the rows were sorted by {time.name!r}")
        return [rows]
    if len(restarts):
        notes.append(
            f"{time.name!r} fails to advance {len(restarts)} time(s), first at {table.name}, "
            f"{table.place(rows[restarts[0]])}; a new trajectory starts at each"
        )
    return np.split(rows, restarts)


def _trajectories(
    table: Table, time: Column | None, settings: DiffusionSettings, notes: list[str]
) -> list[Array]:
    group = np.zeros(table.rows) if settings.group is None else table.categories(settings.group).values
    rows = np.flatnonzero(~np.isnan(group if time is None else group + time.values))
    if len(rows) < table.rows:
        notes.append(f"dropped {table.rows - len(rows)} row(s) of {table.name} with no time or no group")
    rows = rows[np.argsort(group[rows], kind="stable")]
    parts = np.split(rows, np.flatnonzero(np.diff(group[rows])) + 1)
    if time is None:
        return parts
    found: list[str] = []
    parts = [piece for part in parts for piece in _in_order(table, time, part, found)]
    notes += list(dict.fromkeys(found))[:3]
    return parts


def read_series(settings: DiffusionSettings, folder: Path) -> Reading:
    tables = [read_table(located(source, folder), settings.missing) for source in sources(settings.data)]
    if settings.time is None and settings.dt is None:
        raise InputError("name the column of times with --time, or give the time between rows with --dt")
    if settings.x is None and len(tables[0].names) > 1:
        raise InputError(f"{tables[0].name} has {len(tables[0].names)} columns; name the one to fit with --x")
    notes: list[str] = []
    columns = []
    parts: list[tuple[Array, ...]] = []
    for number, table in enumerate(tables):
        x = table.column(1 if settings.x is None else settings.x, compact_dates=False)
        time = None if settings.time is None else table.column(settings.time)
        if time is not None and table.index(settings.time or 1) == table.index(settings.x or 1):
            raise InputError(f"--x and --time both name {x.name!r}; name the column of values with --x")
        if x.is_date:
            raise InputError(f"{table.name}: {x.name!r} holds dates; name the column of values with --x")
        columns.append((x, time))
        for rows in _trajectories(table, time, settings, notes):
            times = np.arange(len(rows)) * (settings.dt or 0) if time is None else time.values[rows]
            parts.append(
                (x.values[rows], times, np.full(len(rows), len(parts)), np.full(len(rows), number), rows)
            )
        notes += table.notes
    values, times, trajectory, origin, rows = (np.concatenate(part) for part in zip(*parts, strict=True))
    x, time = columns[0]
    if gaps := int(np.isnan(values).sum()):
        notes.append(f"{gaps} of {len(values)} values of {x.name!r} are missing; each gap is one longer step")
    if time is not None and time.is_date:
        notes.append(f"{time.name!r} holds dates, so the unit of time is one day")

    def place(row: int) -> str:
        return f"{tables[origin[row]].name}, {tables[origin[row]].place(int(rows[row]))}"

    x = replace(x, values=np.empty(0))
    return Reading(Trajectories(values, times, trajectory), x, time, place, tuple(dict.fromkeys(notes)))
