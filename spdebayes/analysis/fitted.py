"""What a run of a function model says: its curve, its hyperparameters, and predictions at new points."""

import os
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from spdebayes.analysis.bands import Band
from spdebayes.analysis.credible import Credible, Estimate
from spdebayes.analysis.run import Run
from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, UnreliableError
from spdebayes.core.results import PRIVATE, Result
from spdebayes.io.export import iso_dates
from spdebayes.io.tables import names_file, read_table
from spdebayes.models.problem import Problem

_SHOWN_ROWS, _MOST_ROWS = 11, 40


@dataclass(frozen=True, repr=False)
class Value(Result):
    """A curve at one point."""

    x: Any
    mean: float
    lower: float
    upper: float


def require_sound(run: Run) -> None:
    run.require_converged()
    if run.findings:
        raise UnreliableError(f"the data contradict the model: {'. '.join(run.findings)}")


def read_points(at: Any, settings: Any, dimension: int) -> tuple[Array | None, tuple[str, ...]]:
    """(points, dimension) from numbers, dates or a table with the fitted columns; and notes on reading it."""
    if at is None:
        return None, ()
    if isinstance(at, str | os.PathLike) and not names_file(os.fspath(at)):
        at = str(at).split(",")
    is_table = isinstance(at, str | os.PathLike) or hasattr(at, "columns") or isinstance(at, dict)
    if not is_table:
        at = np.asarray(at)
        if at.size % dimension or at.ndim > 2 or (at.ndim == 2 and at.shape[1] != dimension):
            raise InputError(f"at has shape {at.shape}; give {dimension} number(s) for each point")
        at = at.reshape(-1, dimension)
    table, named = read_table(at), getattr(settings, "x", None)
    keys = named if isinstance(named, list) else [named or "x"]
    by_position = len(table.names) == dimension and not set(keys) <= set(table.names)
    dates = bool(getattr(settings, "dates", False))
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
    return points if dimension == 2 else points[:, 0], tuple(table.notes)


def _require_near(problem: Any, x: Array) -> None:
    """Close to the end of a padded domain, the basis and not the prior would shape the band."""
    window, domain = problem.window, problem.basis.domain
    margin = np.abs(domain - window).min(1) / 2
    low, high = domain[:, 0] + margin, domain[:, 1] - margin
    if problem.settings.kind == "density":
        low, high = window.T
    points = x.reshape(len(x), -1)
    if (far := ((points < low - 1e-9 * (high - low)) | (points > high + 1e-9 * (high - low))).any(1)).any():
        shown = _labels(problem, np.array([points[far][0], low, high]).reshape(3, *x.shape[1:]))
        remedy = "a wider --window" if problem.settings.kind == "density" else "these points as --at"
        raise InputError(
            f"x = {shown[0]} lies outside the range from {shown[1]} to {shown[2]} that this run covers; "
            f"fit again with {remedy}"
        )


def _labels(problem: Problem, x: Array) -> list[Any]:
    """Points as a user writes them."""
    if not getattr(problem.settings, "dates", False):
        return x.tolist()
    dates = iso_dates(x if x.ndim == 1 else x[:, 0]).tolist()
    return dates if x.ndim == 1 else [list(pair) for pair in zip(dates, x[:, 1].tolist(), strict=True)]


def columns(problem: Problem, band: Band, simultaneous: bool) -> dict[str, Any]:
    """A band as the columns of a table."""
    x = _labels(problem, band.x)
    table: dict[str, Any] = (
        {"x": x} if band.x.ndim == 1 else dict(zip(("x1", "x2"), zip(*x, strict=True), strict=True))
    )
    names = ["mean", "lower", "upper"] + ["simultaneous_lower", "simultaneous_upper"] * simultaneous
    return table | {name: getattr(band, name) for name in names}


def default_points(problem: Any, count: int | None = None) -> Array:
    """The model's grid, or about `count` points across it. Dates fall on whole days where they can."""
    x = problem.grid()
    if count and x.ndim == 1:
        x = np.linspace(x[0], x[-1], count)
    elif count:
        x = problem.window[:, 0] + np.diff(problem.window).T * (np.indices((3, 3)).reshape(2, -1).T + 0.5) / 3
    if problem.settings.dates and x.ndim == 1:
        unit = 1.0 if x[-1] - x[0] > 100 else 1 / 86400 if x[-1] - x[0] > 0.01 else 0.0
        if unit:
            x = np.unique(np.clip(np.round(x / unit), np.ceil(x[0] / unit), np.floor(x[-1] / unit))) * unit
    return x


@dataclass(frozen=True, repr=False, eq=False)
class Fitted(Result):
    """What every kind of fit says of its run."""

    path: Path | None
    model: str
    modes: int
    converged: bool
    ess: float | None
    reasons: tuple[str, ...]
    findings: tuple[str, ...]
    notes: tuple[str, ...]
    level: float

    @property
    def reliable(self) -> bool:
        return self.converged and not self.findings

    def noting(self, *notes: str) -> Self:
        return replace(self, notes=(*self.notes, *notes))


def first_rows(name: str, curve: tuple[Result, ...]) -> dict[str, Any]:
    """A curve under its heading, cut to what suits a terminal."""
    if len(curve) > _MOST_ROWS:
        name = f"{name} (the first {_MOST_ROWS} of {len(curve)} points; --table writes all)"
    return {name: curve[:_MOST_ROWS]}


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Fitted):
    """A fitted function. Its bands raise UnreliableError unless it is `reliable`."""

    rows: int | None
    hyperparameters: tuple[Estimate, ...]
    curve: tuple[Value, ...]
    """At the points asked for, or at a few across the data. Empty if it is not reliable."""
    run: Run = field(metadata=PRIVATE)
    at: Array | None = field(metadata=PRIVATE)
    credible: Credible = field(metadata=PRIVATE)
    band_at: Band | None = field(metadata=PRIVATE)
    """The band behind `curve`, if that is at the points asked for."""

    @classmethod
    def of(
        cls,
        run: Run,
        at: Array | None = None,
        level: float = 0.95,
        unchecked: bool = False,
        patient: bool = False,
    ) -> "Fit":
        problem, values = run.problem(), tuple[Value, ...]()
        credible, band = Credible(run, level, patient), None
        if run.summary.reliable or unchecked:
            x = default_points(problem, _SHOWN_ROWS) if at is None else at
            band = credible.bands(x)[0]
            values = tuple(map(Value, _labels(problem, x), band.mean, band.lower, band.upper))
        return cls(
            path=run.path,
            model=run.model,
            rows=None if problem.n is None else int(problem.n),
            modes=run.modes,
            converged=run.converged,
            ess=run.summary.ess and round(run.summary.ess),
            reasons=run.reasons,
            findings=run.findings,
            notes=run.notes,
            level=level,
            hyperparameters=credible.hyperparameters() if values else (),
            curve=values,
            run=run,
            at=at,
            credible=credible,
            band_at=None if at is None else band,
        )

    def shown(self) -> dict[str, Any]:
        shown = super().shown()
        curve = first_rows(vars(self.run.problem())["likelihood"].CURVE, shown.pop("curve"))
        return shown | curve

    @cached_property
    def band(self) -> Band:
        """At the points asked for, or on a fine grid."""
        require_sound(self.run)
        return self.unchecked_band()

    def unchecked_band(self) -> Band:
        """The same, whatever the verdict."""
        x = default_points(self.run.problem()) if self.at is None else self.at
        return self.band_at or self.credible.bands(x)[0]

    def predict(self, at: Any) -> Band:
        """The band at new points: numbers, dates, or a table with the columns that were fitted."""
        require_sound(self.run)
        return self.credible.bands(new_points(self.run, at)[0])[0]


def new_points(run: Run, at: Any) -> tuple[Array | None, tuple[str, ...]]:
    problem: Any = run.problem()
    x, notes = read_points(at, problem.settings, len(problem.window))
    if x is not None:
        _require_near(problem, x)
    return x, notes
