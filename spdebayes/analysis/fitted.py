"""What `fit` and `predict` return; for a function model, its curve and its hyperparameters."""

from abc import ABC, abstractmethod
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
from spdebayes.fitting.points import Points, formula_points, read_points
from spdebayes.io.export import iso_dates, write_csv
from spdebayes.io.files import PathLike
from spdebayes.models.formula.formula_problem import FormulaProblem
from spdebayes.models.functions.function_problem import FunctionProblem

_FEWEST_ROWS, SHOWN_ROWS, _MOST_ROWS = 6, 11, 40


@dataclass(frozen=True, repr=False)
class Value(Result):
    """A curve at one point."""

    x: float | str | list[float | str]
    mean: float
    lower: float
    upper: float


def _function_problem(run: Run) -> FunctionProblem | FormulaProblem:
    problem = run.problem()
    assert isinstance(problem, FunctionProblem | FormulaProblem)
    return problem


def _require_near(run: Run, x: Array) -> None:
    """Close to the end of a padded domain, the basis and not the prior would shape the band."""
    problem = _function_problem(run)
    window, domain = problem.window, problem.basis.domain
    margin = np.abs(domain - window).min(1) / 2
    low, high = domain[:, 0] + margin, domain[:, 1] - margin
    remedy = "these points as --at"
    if problem.likelihood.IS_NORMALISED:  # over the window, so it has no value beyond
        if problem.polygon is not None:  # but 0
            return
        (low, high), remedy = window.T, "a wider --window"
    points = x.reshape(len(x), -1)
    if (far := ((points < low - 1e-9 * (high - low)) | (points > high + 1e-9 * (high - low))).any(1)).any():
        shown = _labels(run, np.array([points[far][0], low, high]).reshape(3, *x.shape[1:]))
        raise InputError(
            f"x = {shown[0]} lies outside the range from {shown[1]} to {shown[2]} that this run covers; "
            f"fit again with {remedy}"
        )


def _labels(run: Run, x: Array) -> list[Any]:
    """Points as a user writes them."""
    if not run.spec.model.get("dates"):
        return x.tolist()
    dates = iso_dates(x if x.ndim == 1 else x[:, 0]).tolist()
    return (
        dates if x.ndim == 1 else [[day, *rest] for day, rest in zip(dates, x[:, 1:].tolist(), strict=True)]
    )


def band_columns(run: Run, band: Band, simultaneous: bool) -> dict[str, Any]:
    """A band as the columns of a table."""
    x = _labels(run, band.x)
    table: dict[str, Any] = {"x": x}
    if band.x.ndim > 1:
        table = {f"x{number}": axis for number, axis in enumerate(zip(*x, strict=True), 1)}
    names = ["mean", "lower", "upper"] + ["simultaneous_lower", "simultaneous_upper"] * simultaneous
    return table | {name: getattr(band, name) for name in names}


def _few_points(problem: FunctionProblem) -> Array:
    """The middles of the coarsest grid of cells that has several in the window."""
    for side in (3, 4, 6, 9, 15, 30, 100):
        unit = (np.indices((side, side)).reshape(2, -1).T + 0.5) / side
        x = problem.window[:, 0] + np.diff(problem.window).T * unit
        if (inside := problem.inside(x)).sum() >= _FEWEST_ROWS:
            break
    return x[inside] if inside.any() else problem.x[:_FEWEST_ROWS]


def _default_points(problem: FunctionProblem | FormulaProblem, count: int | None = None) -> Array:
    """The model's grid, or about `count` points across it. Dates fall on whole days where they can."""
    x = problem.grid()
    if count and x.ndim == 1:
        x = np.linspace(x[0], x[-1], count)
    elif count and (
        x.shape[1] > 2 or isinstance(problem, FormulaProblem) and not problem.formula.is_one_smooth
    ):
        x = x[1 : count + 1]  # they are spread evenly from the first on
    elif count:
        x = _few_points(problem)
    if problem.settings.dates and x.ndim == 1:
        unit = 1.0 if x[-1] - x[0] > 100 else 1 / 86400 if x[-1] - x[0] > 0.01 else 0.0
        if unit:
            x = np.unique(np.clip(np.round(x / unit), np.ceil(x[0] / unit), np.floor(x[-1] / unit))) * unit
    return x


@dataclass(frozen=True, repr=False, eq=False)
class Fitted(Result, ABC):
    """What every kind of fit says of its run. Its bands raise UnreliableError unless it is `reliable`."""

    path: Path | None
    model: str
    modes: int
    converged: bool
    ess: float | None
    reasons: tuple[str, ...]
    findings: tuple[str, ...]
    notes: tuple[str, ...]
    level: float
    run: Run = field(metadata=PRIVATE)
    at: Array | None = field(metadata=PRIVATE)
    credible: Credible = field(metadata=PRIVATE)
    shown_bands: dict[str, Band] = field(metadata=PRIVATE)
    """Those behind the printed curve: at `at`, or at a few points across the data. Empty if withheld."""

    @classmethod
    def points(cls, run: Run, at: Any) -> Points:
        """A user's numbers, dates, or table with the columns that were fitted."""
        return read_points(at, run.spec.model.get("x"))

    @classmethod
    @abstractmethod
    def of(cls, credible: Credible, points: Points, unchecked: bool = False) -> Self:
        """`unchecked` gives the curve even if the run is not reliable."""

    @abstractmethod
    def columns(self, simultaneous: bool) -> dict[str, Any]:
        """The bands as the columns of a table, whatever the verdict."""

    def _way_round(self) -> str:
        """How to get a table that was withheld."""
        return "--unchecked gives the bands"

    @staticmethod
    def _shared_fields(credible: Credible, points: Points, bands: dict[str, Band]) -> dict[str, Any]:
        run = credible.run
        return {
            "path": run.path,
            "model": run.model,
            "modes": run.modes,
            "converged": run.converged,
            "ess": run.summary.ess and round(run.summary.ess),
            "reasons": run.reasons,
            "level": credible.level,
            "run": run,
            "at": points.x,
            "credible": credible,
            "shown_bands": bands,
        }

    @property
    def reliable(self) -> bool:
        return self.converged and not self.findings

    def _require_sound(self) -> None:
        self.run.require_converged()
        if self.run.findings:
            raise UnreliableError(f"the data contradict the model: {'. '.join(self.run.findings)}")

    def with_table(self, table: PathLike | None, simultaneous: bool, force: bool) -> Self:
        """Write the bands. A CSV file cannot carry a verdict, so without a curve a note takes its place."""
        if table is not None and not self.shown_bands:
            note = f"{table} was not written; {self._way_round()} in spite of the verdict"
            return replace(self, notes=(*self.notes, note))
        if table is not None:
            write_csv(table, self.columns(simultaneous), force)
        return self

    def shown(self) -> dict[str, Any]:
        """The curve is cut to what suits a terminal. A single one goes under its own name."""
        shown = super().shown()
        heading = next(iter(self.shown_bands)) if len(self.shown_bands) == 1 else "curve"
        if (count := len(shown["curve"])) > _MOST_ROWS:
            heading += f" (the first {_MOST_ROWS} of {count} points; --table writes all)"
        shown["curve"] = shown["curve"][:_MOST_ROWS]
        return {heading if name == "curve" else name: value for name, value in shown.items()}


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Fitted):
    """A fitted function."""

    rows: int | None
    hyperparameters: tuple[Estimate, ...]
    curve: tuple[Value, ...]
    """At the points asked for, or at a few across the data. Empty if it is not reliable."""

    @classmethod
    def points(cls, run: Run, at: Any) -> Points:
        problem = _function_problem(run)
        if isinstance(problem, FormulaProblem):
            return formula_points(at, problem.settings)
        points = read_points(at, problem.settings.x, len(problem.window), bool(problem.settings.dates))
        if points.x is not None:
            _require_near(run, points.x)
        return points

    @classmethod
    def of(cls, credible: Credible, points: Points, unchecked: bool = False) -> Self:
        run, problem = credible.run, credible.run.problem()
        bands, curve = dict[str, Band](), tuple[Value, ...]()
        if run.summary.reliable or unchecked:
            band = cls._band(credible, points.x, SHOWN_ROWS)
            bands[band.name] = band
            curve = tuple(map(Value, _labels(run, band.x), band.mean, band.lower, band.upper))
        return cls(
            **cls._shared_fields(credible, points, bands),
            findings=run.findings,
            notes=run.notes + points.notes,
            rows=problem.row_count or (int(problem.n) if problem.n else None),
            hyperparameters=credible.hyperparameters() if curve else (),
            curve=curve,
        )

    @classmethod
    def _band(cls, credible: Credible, x: Array | None, count: int | None = None) -> Band:
        """At x, or at about `count` points, or on a fine grid."""
        return credible.bands(_default_points(_function_problem(credible.run), count) if x is None else x)[0]

    def columns(self, simultaneous: bool) -> dict[str, Any]:
        return band_columns(self.run, self.unchecked_band(), simultaneous)

    def _way_round(self) -> str:
        return "keep the run with -o, and " * (self.path is None) + "`predict --unchecked` gives the band"

    @cached_property
    def band(self) -> Band:
        """At the points asked for, or on a fine grid."""
        self._require_sound()
        return self.unchecked_band()

    def unchecked_band(self) -> Band:
        """The same, whatever the verdict."""
        shown = None if self.at is None else next(iter(self.shown_bands.values()), None)
        return shown or self._band(self.credible, self.at)

    def predict(self, at: Any) -> Band:
        """The band at new points: numbers, dates, or a table with the columns that were fitted."""
        self._require_sound()
        return self._band(self.credible, self.points(self.run, at).x)
