"""What a run of the diffusion model says: its curves, its relaxation times, and the checks of its fit."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from statistics import NormalDist
from typing import Any

import numpy as np

from spdebayes.analysis.bands import Band
from spdebayes.analysis.fitted import Estimate, Fitted, full_draws, require_sound, run_bands
from spdebayes.analysis.run import Run
from spdebayes.core.arrays import Array
from spdebayes.core.results import HIDDEN, PRIVATE, Result
from spdebayes.engine.threads import single_blas
from spdebayes.io.export import iso_dates
from spdebayes.models.diffusion.problem import Diffusion
from spdebayes.models.diffusion.residuals import Residuals

_SHOWN_ROWS, _RELAXATION_DRAWS = 11, 1000
_ORDINALS = ("slowest", "second", "third")


@dataclass(frozen=True, repr=False)
class Point(Result):
    x: float
    drift: float
    drift_lower: float
    drift_upper: float
    sigma: float
    sigma_lower: float
    sigma_upper: float
    free_energy: float


@dataclass(frozen=True, repr=False)
class Jump(Result):
    time: float | str
    start: float
    end: float


@dataclass(frozen=True, repr=False)
class AtLag(Result):
    """The slowest relaxation time of the fit to every `lag`-th observation, by its Laplace approximation."""

    lag: int
    step: float
    relaxation_time: float
    lower: float
    upper: float


def _problem(run: Run) -> Diffusion:
    problem = run.problem()
    assert isinstance(problem, Diffusion)
    return problem


@single_blas()
def relaxation_estimates(run: Run, level: float = 0.95) -> tuple[Estimate, ...]:
    """The three slowest relaxation times, in the data's unit of time. This asks for no verdict."""
    problem, theta = _problem(run), full_draws(run)
    theta = theta[:: -(-len(theta) // _RELAXATION_DRAWS)]
    times = problem.posterior.relaxation_times(theta, len(_ORDINALS))
    return tuple(
        map(
            Estimate,
            _ORDINALS,
            *np.quantile(times, [0.5, (1 - level) / 2, (1 + level) / 2], 0, method="nearest"),
        )
    )


@single_blas()
def by_lag(run: Run, level: float = 0.95, most: int | None = None) -> tuple[AtLag, ...]:
    """At the run's lag, at twice that, and so on, for as long as the series allows."""
    reach, rows = NormalDist().inv_cdf((1 + level) / 2) * np.array([0, -1, 1]), []
    for rung in islice(_problem(run).ladder, most):
        times = np.exp(np.minimum(rung.relaxation[0] + rung.relaxation[1] * reach, 700))
        rows.append(AtLag(rung.every, rung.posterior.whole.lag, *times))
    return tuple(rows)


def _jumps(problem: Diffusion) -> tuple[Jump, ...]:
    if not len(problem.posterior.outliers):
        return ()
    jumps, rows = problem.outliers()
    times = problem.series.time[rows]
    return tuple(map(Jump, (iso_dates(times) if problem.dates else times).tolist(), jumps.start, jumps.end))


def _undetermined(run: Run, level: float) -> tuple[str, ...]:
    """Where the path relaxes within one step, or seldom goes, the data only bound sigma from below."""
    sigma = next(
        band
        for band in run_bands(run, np.linspace(*_problem(run).domain.shown, 41), level)
        if band.name == "sigma"
    )
    known = sigma.upper < 4 * sigma.lower
    if known.all():
        return ()
    where = f"outside [{sigma.x[known][0]:.4g}, {sigma.x[known][-1]:.4g}]" if known.any() else "everywhere"
    if np.sum(np.diff(known.astype(int), prepend=0) > 0) > 1:
        where = f"on {1 - known.mean():.0%} of the range"
    return (f"sigma is uncertain by more than a factor of 2 {where}, and so is the drift",)


def columns(bands: dict[str, Band], simultaneous: bool = False) -> dict[str, Any]:
    """x, then NAME, NAME_lower and NAME_upper for each curve.

    NAME is the median: where the data only bound sigma from below, a few draws would set the mean.
    """
    ends = ["lower", "upper"] + ["simultaneous_lower", "simultaneous_upper"] * simultaneous
    table = {"x": bands["drift"].x}
    for name, band in bands.items():
        table |= {name: band.median} | {f"{name}_{end}": getattr(band, end) for end in ends}
    return table


@dataclass(frozen=True, repr=False, eq=False)
class DiffusionFit(Fitted):
    """A fitted diffusion, in the data's units. Its bands raise UnreliableError unless it is `reliable`."""

    transitions: int
    lag: int
    step: float
    """The typical time from one fitted observation to the next."""
    period: float | None
    curve: tuple[Point, ...]
    """At the points asked for, or at a few across the data. Empty if it is not reliable."""
    relaxation_times: tuple[Estimate, ...]
    lags: tuple[AtLag, ...]
    residuals: Residuals
    outliers: tuple[Jump, ...] = field(metadata=HIDDEN)
    run: Run = field(metadata=PRIVATE)
    at: Array | None = field(metadata=PRIVATE)

    @classmethod
    def of(
        cls, run: Run, at: Array | None = None, level: float = 0.95, unchecked: bool = False
    ) -> "DiffusionFit":
        problem, curve = _problem(run), tuple[Point, ...]()
        if run.summary.reliable or (unchecked and run.draws):
            x = np.linspace(*problem.domain.shown, _SHOWN_ROWS) if at is None else at
            table = columns({band.name: band for band in run_bands(run, x, level)})
            curve = tuple(map(Point, *(table[name] for name in Point.__annotations__)))
        return cls(
            path=run.path,
            model=run.model,
            transitions=len(problem.posterior.whole.pairs),
            lag=problem.settings.lag,
            step=problem.lag,
            period=problem.domain.period,
            modes=run.modes,
            converged=run.converged,
            ess=run.summary.ess and round(run.summary.ess),
            reasons=run.reasons,
            findings=run.findings
            if run.converged
            else problem.findings(problem.posterior.rough_draws(32).T, {}),
            notes=run.notes + (_undetermined(run, level) if curve else ()),
            level=level,
            curve=curve,
            relaxation_times=relaxation_estimates(run, level) if curve else (),
            lags=by_lag(run, level, 2),
            residuals=problem.posterior.residuals,
            outliers=_jumps(problem),
            run=run,
            at=at,
        )

    @cached_property
    def bands(self) -> dict[str, Band]:
        """Of "drift", "sigma", "diffusivity", "density" and "free_energy"."""
        require_sound(self.run)
        return self.unchecked_bands()

    def unchecked_bands(self) -> dict[str, Band]:
        """The same, whatever the verdict."""
        return {band.name: band for band in run_bands(self.run, self.at, self.level)}

    def predict(self, at: Any) -> dict[str, Band]:
        """The bands at other points."""
        require_sound(self.run)
        return {band.name: band for band in run_bands(self.run, np.ravel(at), self.level)}
