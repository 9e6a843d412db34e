"""What a run of the diffusion model says: its curves, its relaxation times, and the checks of its fit."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from statistics import NormalDist
from typing import Any, Self

import numpy as np

from spdebayes.analysis.bands import Band
from spdebayes.analysis.credible import Credible, Estimate
from spdebayes.analysis.fitted import SHOWN_ROWS, Fitted
from spdebayes.analysis.run import Run
from spdebayes.core.digits import apart
from spdebayes.core.results import HIDDEN, Result
from spdebayes.engine.threads import single_blas
from spdebayes.fitting.markov import ladder_of, series_findings
from spdebayes.fitting.points import Points
from spdebayes.fitting.series_residuals import SeriesResiduals
from spdebayes.io.export import iso_dates
from spdebayes.models.diffusion.diffusion_problem import Diffusion, diffusion_of

_RELAXATION_DRAWS = 1000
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


@single_blas()
def relaxation_estimates(credible: Credible) -> tuple[Estimate, ...]:
    """The three slowest relaxation times, in the data's unit of time. This asks for no verdict."""
    theta = credible.theta
    stride = max(1, min(-(-len(theta) // _RELAXATION_DRAWS), len(theta) // credible.needed))
    times = diffusion_of(credible.run.problem()).posterior.relaxation_times(theta[::stride], len(_ORDINALS))
    return tuple(credible.estimate(*pair, method="nearest") for pair in zip(_ORDINALS, times.T, strict=True))


@single_blas()
def by_lag(run: Run, level: float = 0.95, most: int | None = None) -> tuple[AtLag, ...]:
    """At the run's lag, at twice that, and so on, for as long as the series allows."""
    reach, rows = NormalDist().inv_cdf((1 + level) / 2) * np.array([0, -1, 1]), []
    for rung in islice(ladder_of(run.problem()), most):
        times = np.exp(np.minimum(rung.relaxation[0] + rung.relaxation[1] * reach, 700))
        rows.append(AtLag(rung.every, rung.posterior.whole.lag, *times))
    return tuple(rows)


def _jumps(problem: Diffusion) -> tuple[Jump, ...]:
    if not len(problem.posterior.outliers):
        return ()
    jumps, rows = problem.outliers()
    times = problem.series.time[rows]
    times = iso_dates(times) if problem.time_is_date else times
    return tuple(map(Jump, times.tolist(), jumps.start, jumps.end))


def _undetermined(credible: Credible) -> tuple[str, ...]:
    """Where the path relaxes within one step, or seldom goes, the data only bound sigma from below."""
    x = np.linspace(*diffusion_of(credible.run.problem()).domain.shown, 41)
    sigma = credible.named_bands(x)["sigma"]
    known = sigma.upper < 4 * sigma.lower
    if known.all():
        return ()
    where = f"outside [{', '.join(apart(*x[known][[0, -1]], digits=4))}]" if known.any() else "everywhere"
    if np.sum(np.diff(known.astype(int), prepend=0) > 0) > 1:
        where = f"on {1 - known.mean():.0%} of the range"
    return (f"sigma is uncertain by more than a factor of 2 {where}, and so is the drift",)


def _columns(bands: dict[str, Band], simultaneous: bool = False) -> dict[str, Any]:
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
    """A fitted diffusion, in the data's units."""

    transitions: int
    lag: int
    step: float
    """The typical time from one fitted observation to the next."""
    period: float | None
    curve: tuple[Point, ...]
    """At the points asked for, or at a few across the data. Empty if it is not reliable."""
    relaxation_times: tuple[Estimate, ...]
    lags: tuple[AtLag, ...]
    residuals: SeriesResiduals
    outliers: tuple[Jump, ...] = field(metadata=HIDDEN)

    @classmethod
    def of(cls, credible: Credible, points: Points, unchecked: bool = False) -> Self:
        run, problem = credible.run, diffusion_of(credible.run.problem())
        bands, curve, findings = dict[str, Band](), tuple[Point, ...](), run.findings
        if run.summary.reliable or (unchecked and run.draws):
            x = np.linspace(*problem.domain.shown, SHOWN_ROWS) if points.x is None else points.x
            table = _columns(bands := credible.named_bands(x))
            curve = tuple(map(Point, *(table[name] for name in Point.__annotations__)))
        if not run.converged:
            findings = tuple(series_findings(problem, problem.posterior.rough_draws(32).T))
        return cls(
            **cls._shared_fields(credible, points, bands),
            findings=findings,
            notes=run.notes + (_undetermined(credible) if curve else ()) + points.notes,
            transitions=len(problem.posterior.whole.pairs),
            lag=problem.settings.lag,
            step=problem.lag,
            period=problem.domain.period,
            curve=curve,
            relaxation_times=relaxation_estimates(credible) if curve else (),
            lags=by_lag(run, credible.level, 2),
            residuals=ladder_of(problem).first.residuals,
            outliers=_jumps(problem),
        )

    def columns(self, simultaneous: bool) -> dict[str, Any]:
        return _columns(self.unchecked_bands(), simultaneous)

    @cached_property
    def bands(self) -> dict[str, Band]:
        """Of "drift", "sigma", "diffusivity", "density" and "free_energy"."""
        self._require_sound()
        return self.unchecked_bands()

    def unchecked_bands(self) -> dict[str, Band]:
        """The same, whatever the verdict."""
        is_known = self.at is not None and self.shown_bands
        return self.shown_bands if is_known else self.credible.named_bands(self.at)

    def predict(self, at: Any) -> dict[str, Band]:
        """The bands at other points."""
        self._require_sound()
        return self.credible.named_bands(np.ravel(at))
