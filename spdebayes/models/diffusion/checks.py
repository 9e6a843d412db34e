"""Is the series a Markov diffusion at this lag, and if not, at which?

A diffusion seen at twice the lag is the same diffusion. So its residuals are uniform and independent, and
its sigma and its slowest relaxation time stay as they are when every other observation is dropped.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.models.diffusion.curves import relaxation_times
from spdebayes.models.diffusion.posterior import TOLERANCE, Posterior, calibrate
from spdebayes.models.diffusion.residuals import Residuals
from spdebayes.models.diffusion.series import Series

_FEWEST = 100  # transitions; with fewer, a check that passes says little
_DOUBLINGS = 10
_FORGOTTEN = 3.0  # relaxation times in one step, after which sigma is barely identified
_DRAWS = 64


@dataclass(frozen=True, eq=False)
class Rung:
    """The fit to every so many observations, by its Laplace approximation."""

    every: int
    posterior: Posterior

    @cached_property
    def _draws(self) -> Array:
        centre = self.posterior.centre
        return np.column_stack([centre.theta, centre.draws(np.random.default_rng(0), _DRAWS)]).T

    @cached_property
    def relaxation(self) -> tuple[float, float]:
        """The logarithm of the slowest relaxation time at the MAP, and its sd."""
        # Small moves give the slope alone, which the approximation's unlikely tails would spoil.
        theta = self._draws[0] + 0.01 * (self._draws - self._draws[0])
        logs = np.log(
            relaxation_times(self.posterior.prior.fields, self.posterior.whole.pilot.mesh, theta, 1)[:, 0]
        )
        return float(logs[0]), float(100 * logs[1:].std())

    def log_sigma(self, x: Array) -> tuple[float, float]:
        """The mean of ln sigma over these points, and its sd."""
        logs = -self.posterior.prior.fields.log_precision(self._draws, x).mean(1) / 2
        return float(logs[0]), float(logs[1:].std())

    @property
    def residuals(self) -> Residuals:
        return self.posterior.residuals

    @property
    def has_forgotten(self) -> bool:
        return self.posterior.whole.lag > _FORGOTTEN * math.exp(self.relaxation[0])

    @property
    def outlying_share(self) -> float:
        return len(self.posterior.outliers) / len(self.posterior.whole.pairs)


class Ladder:
    """Fits at the lag asked for, at twice that, at four times, and so on, made as they are needed."""

    def __init__(self, series: Series, posterior: Posterior) -> None:
        self._series, self._rungs = series, [Rung(posterior.settings.lag, posterior)]
        self._ended = False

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
        residuals = rung.residuals
        if abs(residuals.correlation) > residuals.correlation_limit:
            first = residuals.autocorrelation[0]
            cause = (
                "measurement noise or hidden fast motion"
                if first < 0
                else "inertia, averaging or a slow hidden variable"
            )
            yield f"its residuals have an autocorrelation of {residuals.correlation:.2f}, as from {cause}"
        if residuals.size_correlation > 1.5 * residuals.correlation_limit:
            yield f"the sizes of its residuals have an autocorrelation of {residuals.size_correlation:.2f}, so sigma changes with time as well as with x"
        if residuals.tail_share > residuals.tail_limit:
            yield f"{residuals.tail_share:.1%} of its steps are in tails that should hold 0.2%, as from jumps"
        if residuals.distance > residuals.distance_limit:
            yield f"its residuals are {residuals.distance:.3f} from uniform, where {residuals.distance_limit:.3f} is allowed"
        if rung.outlying_share > 0.01:
            yield f"{rung.outlying_share:.1%} of its steps are outlying jumps"
        longer = self.rung(level + 1)
        if longer is not None and not longer.has_forgotten:
            x = longer.posterior.whole.pairs.start
            x = x[:: 1 + len(x) // 500]
            for name, here, there, matters in [
                ("slowest relaxation time", rung.relaxation, longer.relaxation, 0.1),
                ("sigma", rung.log_sigma(x), longer.log_sigma(x), 0.03),
            ]:
                if abs(there[0] - here[0]) > max(3.5 * max(here[1], there[1]), matters):
                    yield f"at twice the lag its {name} goes from {math.exp(here[0]):.3g} to {math.exp(there[0]):.3g}"

    def advice(self) -> str:
        tried = self._rungs[0]
        for level, rung in enumerate(self):
            if level and not rung.has_forgotten:
                tried = rung
                if next(self.symptoms(level), None) is None:
                    return f"Try --lag {rung.every} (a time of {rung.posterior.whole.lag:.4g}), which passes these checks"
        if tried is self._rungs[0]:
            return "The series is too short or too coarse to try a longer --lag; treat the fit as a rough description"
        return f"No --lag up to {tried.every} passes these checks; treat the fit as a rough description, or transform the values"


def findings(ladder: Ladder, theta: Array) -> tuple[str, ...]:
    """Judged on posterior draws (draws, mode) of the first rung."""
    rung, found = next(iter(ladder)), []
    posterior, residuals = rung.posterior, rung.residuals
    pairs, lag = posterior.whole.pairs, posterior.whole.lag
    if posterior.domain.periodic and abs(residuals.mean_score) > max(4 / math.sqrt(residuals.count), 0.02):
        found.append(
            "the angle turns one way on average, and a driven rotor is outside this model; unwrap it and fit it without --period"
        )
    if (ties := np.mean(pairs.start == pairs.end)) > 0.1 and not residuals.is_uniform:
        found.append(
            f"{ties:.0%} of the steps are exactly zero: the values are rounded or held; use a longer --lag or more digits"
        )
    if symptoms := list(ladder.symptoms(0)):
        found.append(
            f"the series is not a Markov diffusion at --lag {rung.every} (a time of {lag:.4g}): {'; '.join(symptoms)}. {ladder.advice()}"
        )
    theta = theta[:: max(1, len(theta) // _DRAWS)]
    slowest = np.median(relaxation_times(posterior.prior.fields, posterior.whole.pilot.mesh, theta, 1))
    if lag > _FORGOTTEN * slowest and posterior.settings.known_sigma is None:
        found.append(
            f"a step of {lag:.4g} is {lag / slowest:.3g} relaxation times, so successive values are nearly independent and "
            "only the density and free energy are determined; "
            + ("use a shorter --lag" if rung.every > 1 else "record the series more often")
        )
    error = max(error for error, _ in posterior.errors(theta[:32].T).values())
    if error > 5 * TOLERANCE:
        found.append(
            f"a finer likelihood would move the posterior by {error:.2g} of its sd; "
            f"give --splines more than {posterior.resolution.cells + 5}, or use a longer --lag"
        )
    return tuple(found)
