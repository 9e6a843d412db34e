"""A run's moments and contraction radius, beside the exact values and the bounds."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spdebayes.analysis.distances import Pool, moments_by_draw
from spdebayes.analysis.ranks import ERROR, fewest_values
from spdebayes.analysis.run import Run
from spdebayes.analysis.theory.contraction import covering, drift_of, radius_bound
from spdebayes.analysis.theory.drift import ORDERS, Drift, StrongDrift
from spdebayes.analysis.theory.exact import DistanceLaw, law_at_time, posterior_distance
from spdebayes.core.arrays import Array
from spdebayes.core.results import HIDDEN, Result, cell
from spdebayes.engine.diagnostics.mixing import GROUPS
from spdebayes.engine.posterior import LatentPosterior
from spdebayes.models.constants import BoundsSettings, constants_of
from spdebayes.models.problem import GaussianLaw, Problem

_MOST_TIMES, _SHOWN_TIMES = 200, 5
_NO_THEORY = "the bounds need a series prior, and this model is a formula"
_MARGIN = 1.1
"""On the least delta that is advised, so that it still works once rounded."""


@dataclass(frozen=True, repr=False)
class Radius(Result):
    """The ball about the centre that holds 1 - delta of the posterior, with a 95% interval."""

    estimate: float | None
    lower: float | None
    upper: float | None
    exact: float | None
    bound: float | None
    """(R1), for this data set."""
    effective_draws: int | None = field(default=None, metadata=HIDDEN)
    reason: str | None = field(default=None, metadata=HIDDEN)
    """Why there is no bound."""


@dataclass(frozen=True, repr=False)
class Moment(Result):
    """Each figure is (E r**p)**(1/p) under the posterior. The bound is (M1), for this data set."""

    p: int
    estimate: float | None
    se: float | None
    exact: float | None
    bound: float | None


@dataclass(frozen=True, repr=False, eq=False)
class TimeMoment(Result):
    """(E r_t**p)**(1/p) over the simulated modes: numbers at one time, or arrays over many."""

    time: Any
    p: int
    estimate: Any
    se: Any
    exact: Any
    """Of the scheme that was run."""
    bound: Any
    """(M2), which holds for the SPDE: an Euler chain can exceed it."""
    envelope: Any = field(metadata=HIDDEN)
    """(M3)."""

    def at(self, index: int) -> "TimeMoment":
        series = self.time, self.estimate, self.se, self.exact, self.bound, self.envelope
        time, *values = (None if array is None else float(array[index]) for array in series)
        return TimeMoment(time, self.p, *values)


@dataclass(frozen=True, repr=False, eq=False)
class Analysis(Result):
    """Posterior estimates are None unless the run converged. They include the omitted modes."""

    model: str
    n: float | None
    modes: int
    sampler: str
    chains: int
    draws: int
    stationary_draws: int
    centre: str
    """What distances are from: "truth" or "posterior mean"."""
    delta: float
    omitted: float
    """What the modes left out add to r**2."""
    converged: bool
    reasons: tuple[str, ...]
    findings: tuple[str, ...]
    notes: tuple[str, ...]
    radius: Radius
    moments: tuple[Moment, ...]
    final: tuple[TimeMoment, ...] | None
    """For the SPDE, each order at the last time."""
    history: tuple[TimeMoment, ...] | None
    """For the SPDE, each order over time."""

    @property
    def reliable(self) -> bool:
        return self.converged and not self.findings

    def shown(self) -> dict[str, Any]:
        size = "" if self.n is None else f", n = {cell(self.n)}"
        omitted = f"; the omitted modes add {self.omitted:.3g} to r**2" if self.omitted else ""
        settled = f", the last {self.stationary_draws} stationary" * (0 < self.stationary_draws < self.draws)
        over_time = None
        if self.history and self.final:
            count = len(self.history[0].time)
            early = sorted(
                {round(count ** (i / _SHOWN_TIMES)) - 1 for i in range(_SHOWN_TIMES)} - {count - 1}
            )
            over_time = (*map(self.history[0].at, early), *self.final)
        return {
            "model": f"{self.model}{size}, {self.modes} modes",
            "sampler": f"{self.sampler}, {self.chains} chains of {self.draws} draws{settled}",
            "distance": f"r, from the {self.centre}{omitted}",
            "converged": self.converged,
            "because": self.reasons,
            "finding": self.findings,
            "note": self.notes,
            f"posterior radius, delta = {self.delta:g}": self.radius
            if any(self.radius.shown().values())
            else None,
            "posterior moments, (E r**p)**(1/p)": self.moments
            if any(m.estimate or m.exact or m.bound for m in self.moments)
            else None,
            "moments at time t, over the simulated modes": over_time,
        }


def _history(run: Run, problem: Problem, drift: Drift | None) -> tuple[TimeMoment, ...] | None:
    if run.time is None:
        return None
    stride = -(-run.draws // _MOST_TIMES)
    draws = range((run.draws - 1) % stride, run.draws, stride)
    times, settings = np.asarray(run.time[draws.start :: stride]), run.spec.sampler
    variance = problem.prior_variance
    if run.start is None:
        start = GaussianLaw(problem.prior_mean + np.zeros_like(variance), variance)
    else:
        start = GaussianLaw(run.start, np.zeros_like(run.start))
    exact = None
    if (law := problem.exact()) is not None and law.covariance.ndim == 1:
        target, step = problem.target(), settings.step if settings.scheme == "euler" else None
        if target.potential is None:
            laws = (DistanceLaw.of(law_at_time(target, start, time, step), run.centre) for time in times)
            exact = np.array([law.moments(ORDERS) for law in laws]).T

    def bounds(p: int) -> tuple[Array | None, Array | None]:
        if drift is None:
            return None, None
        first = DistanceLaw.of(start, run.centre).moment(p)
        envelope = drift.moment_envelope(p, first, times) if isinstance(drift, StrongDrift) else None
        return drift.moment_path(p, first, times), envelope

    found = moments_by_draw(run.distance, draws, ORDERS)
    return tuple(
        TimeMoment(times, p, found[i, 0], found[i, 1], None if exact is None else exact[i], *bounds(p))
        for i, p in enumerate(ORDERS)
    )


def _is_lost_to_rounding(run: Run) -> bool:
    """Whether distances are within about a thousand units in the last place of their centre."""
    return run.centre is not None and np.mean(run.distance[:, -1]) < 2e-13 * np.abs(run.centre).max()


def compare(run: Run, settings: BoundsSettings) -> Analysis:
    """The analysis of a run that has at least one draw."""
    problem = run.problem()
    with problem.blaming(bounds=settings):
        return _compare(run, problem, settings)


def _compare(run: Run, problem: Problem, settings: BoundsSettings) -> Analysis:
    delta, notes = settings.delta, list(run.notes)
    is_diagonal = not isinstance(problem, LatentPosterior)
    constants, law = constants_of(problem, settings, realised=True), posterior_distance(problem)
    drift, omitted = drift_of(constants) if is_diagonal else _NO_THEORY, problem.omitted()
    bound, reason = radius_bound(constants, delta) if is_diagonal else (None, _NO_THEORY)
    if reason and (problem.EXPECTS_BOUND or constants.given or constants.mu is not None):
        notes.append(f"no bound: {reason}")
    stationary = range(run.first_stationary_draw if run.converged else run.draws, run.draws)
    reasons = run.reasons
    if run.converged and not stationary:
        reasons = ("no stored draw is stationary; lower sampler.thin, or raise sampler.draws",)
    if stationary and _is_lost_to_rounding(run):
        stationary = range(0)
        reasons = ("the posterior is narrower than the rounding error of theta; lower n, or shift the truth",)

    estimates: list[tuple[float | None, float | None]] = [(None, None)] * len(ORDERS)
    limits: list[float | None] = [None] * 3
    effective = None
    if stationary:
        # Metropolis chains that are equal modulo GROUPS share their start.
        families = run.chains if run.kind == "spde" else min(run.chains, GROUPS)
        pool = Pool(run.distance, stationary, families, run.summary.ess or math.inf)
        estimates = list(pool.moments(ORDERS, omitted))
        *found, effective = pool.quantile(delta)
        limits = [math.sqrt(r * r + omitted) if math.isfinite(r) else None for r in found]
        tail = min(delta, 1 - delta)
        limits[0] = limits[0] if effective * tail >= 1 else None
        if None in limits:
            nearest = float(f"{_MARGIN * -math.expm1(math.log(ERROR) / effective):.2g}")
            notes.append(
                f"the draws count as {effective} independent ones, and an interval for delta = {delta:.12g} "
                f"needs {fewest_values(1 - tail):.3g}; use more chains or draws"
                + f", or a delta between {nearest:g} and {1 - nearest:.12g}"
                * (nearest < 0.5)
            )

    valid = None if isinstance(drift, str) else drift
    moments = tuple(
        Moment(
            p,
            *estimate,
            law.moment(p) if law else None,
            covering(valid.moment(p) if valid else None, constants),
        )
        for p, estimate in zip(ORDERS, estimates, strict=True)
    )
    history = _history(run, problem, valid)
    return Analysis(
        model=run.model,
        n=problem.n,
        modes=run.modes,
        sampler=run.kind,
        chains=run.chains,
        draws=run.draws,
        stationary_draws=len(stationary),
        centre="posterior mean" if problem.truth is None else "truth",
        delta=delta,
        omitted=omitted,
        converged=bool(stationary),
        reasons=reasons,
        findings=run.findings,
        notes=tuple(notes),
        radius=Radius(
            limits[0], limits[1], limits[2], law.radius(delta) if law else None, bound, effective, reason
        ),
        moments=moments,
        final=history and tuple(order.at(-1) for order in history),
        history=history,
    )
