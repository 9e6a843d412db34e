"""Is the series a Markov diffusion at this lag, and if not, at which?

A diffusion seen at twice the lag is the same diffusion. So its residuals are uniform and independent, and
its sigma and its slowest relaxation time stay as they are when every other observation is dropped.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.fitting.series_residuals import SeriesResiduals
from spdebayes.models.diffusion.calibration import MOST_TIES, Calibration, calibrate
from spdebayes.models.diffusion.diffusion_problem import diffusion_of
from spdebayes.models.diffusion.trajectories import Trajectories
from spdebayes.models.problem import Problem

_FEWEST = 100  # transitions; with fewer, a check that passes says little
_DOUBLINGS = 10
_FORGOTTEN = 3.0  # relaxation times in one step, after which sigma is barely identified
_MOST_ERROR = 0.5  # in posterior sd; the resolution was chosen for a fifth of it
_DRAWS = 64


@dataclass(frozen=True, eq=False)
class Rung:
    """The fit to every so many observations, by its Laplace approximation."""

    every: int
    posterior: Calibration

    @cached_property
    def _draws(self) -> Array:
        centre = self.posterior.centre
        return np.column_stack([centre.theta, centre.draws(np.random.default_rng(0), _DRAWS)]).T

    @cached_property
    def relaxation(self) -> tuple[float, float]:
        """The logarithm of the slowest relaxation time at the MAP, and its sd."""
        # Small moves give the slope alone, which the approximation's unlikely tails would spoil.
        theta = self._draws[0] + 0.01 * (self._draws - self._draws[0])
        logs = np.log(self.posterior.relaxation_times(theta, 1)[:, 0])
        return float(min(logs[0], 700)), float(100 * logs[1:].std() if np.isfinite(logs).all() else 1e3)

    def log_sigma(self, x: Array) -> tuple[float, float]:
        """The mean of ln sigma over these points, and its sd."""
        logs = -self.posterior.prior.fields.log_precision(self._draws, x).mean(1) / 2
        return float(logs[0]), float(logs[1:].std())

    @cached_property
    def residuals(self) -> SeriesResiduals:
        return SeriesResiduals.of(self.posterior.residuals)

    @cached_property
    def is_scrambled(self) -> bool:
        """Whether steps are nearly as long as between values taken at random. On a trend they never are,
        however short the relaxation time of the walls that enclose it."""
        pairs, period = self.posterior.whole.pairs.thinned(5000), self.posterior.domain.period
        shuffled = replace(pairs, end=np.random.default_rng(0).permutation(pairs.end))
        return bool(np.abs(pairs.jumps(period)).mean() > 0.7 * np.abs(shuffled.jumps(period)).mean())

    @property
    def has_forgotten(self) -> bool:
        return self.is_scrambled and self.posterior.whole.lag > _FORGOTTEN * math.exp(self.relaxation[0])

    @property
    def outlying_share(self) -> float:
        return len(self.posterior.outliers) / len(self.posterior.whole.pairs)

    @property
    def is_swept(self) -> bool:
        """Whether many steps were left out, and they carry on from one another, which jumps do not."""
        left = self.posterior.whole.pairs[np.sort(self.posterior.outliers)]
        signs = np.sign(left.jumps(self.posterior.domain.period))
        onward = np.sum((left.start[1:] == left.end[:-1]) & (signs[1:] == signs[:-1]))
        return self.outlying_share > 0.01 and bool(onward > 5 + len(left) / 3)


class Ladder:
    """Fits at the lag asked for, at twice that, at four times, and so on, made as they are needed."""

    def __init__(self, series: Trajectories, posterior: Calibration) -> None:
        self.first = Rung(posterior.settings.lag, posterior)
        self._series, self._rungs, self._ended = series, [self.first], False

    def rung(self, level: int) -> Rung | None:
        """None once the series is too short, or a step so long that the path forgets where it was."""
        while len(self._rungs) <= level and not self._ended:
            last = self._rungs[-1]
            pairs = self._series.transitions(2 * last.every)[0]
            self._ended = len(pairs) < _FEWEST or last.has_forgotten or len(self._rungs) > _DOUBLINGS
            try:
                if not self._ended:
                    rough = calibrate(
                        last.posterior.settings, pairs, last.posterior.domain, last.posterior.modes
                    )
                    self._rungs.append(Rung(2 * last.every, rough))
            except InputError:
                self._ended = True
        return self._rungs[level] if level < len(self._rungs) else None

    def __iter__(self) -> Iterator[Rung]:
        level = 0
        while (rung := self.rung(level)) is not None:
            yield rung
            level += 1

    def symptoms(self, level: int) -> Iterator[str]:
        """What speaks against the model at one rung; the cheapest checks first."""
        rung = self._rungs[level]
        yield from rung.residuals.symptoms()
        if rung.outlying_share > 0.01 + 10 / len(rung.posterior.whole.pairs):
            yield f"{rung.outlying_share:.1%} of its steps are outlying jumps"
        longer = self.rung(level + 1)
        if longer is None or longer.has_forgotten:
            return
        x = longer.posterior.whole.pairs.thinned(500).start
        for name, (here, sd), (there, longer_sd), matters in [
            ("slowest relaxation time", rung.relaxation, longer.relaxation, 0.1),
            ("sigma", rung.log_sigma(x), longer.log_sigma(x), 0.03),
        ]:
            if abs(there - here) > max(3.5 * max(sd, longer_sd), matters):
                yield f"at twice the lag its {name} is {math.exp(there - here):.3g} times as large"

    def advice(self) -> str:
        tried = self.first
        for level, rung in enumerate(self):
            if level and not rung.has_forgotten:
                tried, whole = rung, rung.posterior.whole
                if rung.residuals.is_steady and next(self.symptoms(level), None) is None:
                    return (
                        f"Try --lag {rung.every} (a time of {whole.lag:.4g}), "
                        f"whose {len(whole.pairs)} steps pass these checks"
                    )
        if tried is self.first:
            return "The series is too short or too coarse for a longer --lag, so the fit is only descriptive"
        return f"No --lag up to {tried.every} passes these checks, so the fit is only descriptive"


_ladders: WeakKeyDictionary[Problem, Ladder] = WeakKeyDictionary()


def ladder_of(problem: Problem) -> Ladder:
    """One for each diffusion, so that its checks, its result and its plots share the fits."""
    if problem not in _ladders:
        diffusion = diffusion_of(problem)
        _ladders[problem] = Ladder(diffusion.inner_series, diffusion.posterior)
    return _ladders[problem]


def series_findings(problem: Problem, theta: Array) -> Iterator[str]:
    """Judged on a diffusion's posterior draws (draws, mode)."""
    ladder = ladder_of(problem)
    rung, theta = ladder.first, theta[:: max(1, len(theta) // _DRAWS)]
    posterior, residuals = rung.posterior, rung.residuals
    pairs, lag = posterior.whole.pairs, posterior.whole.lag
    if posterior.domain.periodic and abs(residuals.mean_score) > max(4 / math.sqrt(residuals.count), 0.02):
        yield (
            "the angle turns one way on average, and a driven rotor is outside this model; "
            "unwrap it and fit it without --period"
        )
    if (ties := np.mean(pairs.start == pairs.end)) > MOST_TIES and not residuals.is_uniform:
        yield (
            f"{ties:.0%} of the steps are exactly zero, so the values are rounded or held; "
            "use more digits or a longer --lag"
        )
    if (symptoms := "; ".join(ladder.symptoms(0))) and rung.is_swept:
        yield (
            f"{rung.outlying_share:.0%} of the steps, in unbroken runs, drift by more than about 3 sd of "
            "their noise, which this likelihood cannot follow; use a shorter step, or leave out the descent"
        )
    elif symptoms:
        yield (
            f"the series is not a Markov diffusion at --lag {rung.every} (a time of {lag:.4g}): "
            f"{symptoms}. {ladder.advice()}"
        )
    if not symptoms and not residuals.is_steady:
        what = (
            f"sigma is {residuals.sigma_change:.2g} times as large in one part of the record as in another"
            if residuals.sigma_change > 1
            else "the drift differs between parts of the record, as from a trend or a season"
        )
        yield (
            f"at the same x, {what}, so the law changes with time or with a slow hidden variable; "
            "fit each regime or trajectory alone, or subtract the trend"
        )
    slowest = np.median(posterior.relaxation_times(theta, 1))
    if rung.is_scrambled and lag > _FORGOTTEN * slowest and posterior.settings.known_sigma is None:
        remedy = "use a shorter --lag" if rung.every > 1 else "record the series more often"
        yield (
            f"a step of {lag:.4g} is about {lag / slowest:.2g} relaxation times, so successive values are "
            f"nearly independent and only the density and the free energy are determined; {remedy}"
        )
    if symptoms:
        return
    error = max(error for error, _ in posterior.errors(theta[:32].T).values())
    if error > _MOST_ERROR:
        yield (
            f"a finer likelihood would move the posterior by {error:.2g} of its sd; "
            f"give --splines {2 * posterior.resolution.cells}, or use a longer --lag"
        )
