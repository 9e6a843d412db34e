"""Definition 2.1 without replicates, for a Gaussian posterior whose covariance C the data do not move.

With F the information, the posterior mean misses the truth by d ~ N((C F - I)(theta* - prior mean), C F C).
A data set's radius rho(d) is close to a function of one weighted sum T(d) of squares, whose quantile is
exact. The least radius is rho on the surface where T is at that quantile. It is constant there if the modes
are alike; otherwise it is averaged over the surface, with a correction for its spread.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from spdebayes.analysis.studies.norms import Sobolev
from spdebayes.analysis.theory.exact import DistanceLaw, principal
from spdebayes.core.arrays import Array
from spdebayes.core.roots import crossing
from spdebayes.models.problem import GaussianLaw, Problem

_CANDIDATES, _ON_SURFACE = 2048, 128
_RANDOM_AXES = 256
"""Along any further axes, which vary the least, d**2 is held at its mean."""


def _saddle(law: DistanceLaw, square: float) -> float:
    """The t at which exp(t r**2) tilts the mean of r**2, less what is omitted, to `square`."""
    s, offsets = law.variance, law.offset**2
    if not s.max() > 1e-20 * square:
        return 0.0

    def excess(log_gap: Array) -> Array:
        inverse = 1 / (1 + np.expm1(-log_gap)[:, None] * s / s.max())
        return ((s + offsets * inverse) * inverse).sum(1) - square

    return -math.expm1(-crossing(excess, -30.0, 30.0)) / (2 * s.max())


def same_covariance(law: GaussianLaw, other: GaussianLaw) -> bool:
    """But for rounding, which the data can affect."""
    if law.covariance.ndim == 1:
        return np.array_equal(law.covariance, other.covariance)
    sd = np.sqrt(np.diag(law.covariance))
    return bool((np.abs(law.covariance - other.covariance) <= 1e-7 * np.outer(sd, sd)).all())


@dataclass(frozen=True, eq=False)
class GaussianFamily:
    """On the posterior's axes, in a norm's weights: its variances, and the mean and covariance of d."""

    variance: Array
    bias: Array
    noise: Array
    """A matrix, or its diagonal."""
    omitted: float

    @classmethod
    def of(cls, problem: Problem, other: Problem, norm: Sobolev) -> Self | None:
        """`other` has another data set, which shows whether the covariance depends on the data."""
        law, second, information = problem.exact(), other.exact(), problem.fisher()
        if law is None or second is None or information is None or problem.truth is None:
            return None
        if not same_covariance(law, second):
            return None
        truth, covariance = problem.truth - problem.prior_mean, law.covariance
        if covariance.ndim == information.ndim == 1:
            gain, variance = covariance * information, norm.weights**2 * covariance
            return cls(variance, norm.weights * (gain - 1) * truth, gain * variance, norm.omitted)
        covariance, information = (np.diag(m) if m.ndim == 1 else m for m in (covariance, information))
        gain = covariance @ information
        bias, axes = principal(gain @ truth - truth, covariance, norm.weights)
        assert axes is not None
        turn = axes.T * norm.weights
        return cls(bias.variance, bias.offset, turn @ gain @ covariance @ turn.T, norm.omitted)

    def moments(self, orders: Sequence[int]) -> tuple[float, ...]:
        """(E r**p)**(1/p), over the posterior and the data."""
        spread = self.variance if self.noise.ndim == 1 else np.diag(self.variance)
        law = principal(self.bias, self.noise + spread, np.ones_like(self.bias))[0]
        return tuple(replace(law, omitted=self.omitted).moments(orders))

    def radius(self, delta: float) -> float:
        """The 1 - delta quantile, over data sets, of the posterior's 1 - delta quantile of the distance."""
        typical = np.sqrt(self.bias**2 + (self.noise if self.noise.ndim == 1 else np.diag(self.noise)))
        for _ in range(2):
            # The square of rho grows with d_k**2 in proportion to 1/(1 - 2 t s_k), at its saddle point t.
            inner = DistanceLaw(typical, self.variance)
            scale = (1 - 2 * _saddle(inner, inner.radius(delta) ** 2) * self.variance) ** -0.5
            offsets, tilt, level = self._surface(scale, delta)
            typical = np.sqrt(np.mean(offsets**2, axis=0))
        squares = np.array([DistanceLaw(offset, self.variance).radius(delta) ** 2 for offset in offsets])
        stretched = DistanceLaw(offsets[0] * math.sqrt(1.001), self.variance).radius(delta) ** 2
        growth = (stretched - squares[0]) / (0.001 * level) if level else 0.0
        # Noise of variance v moves a quantile by v/2 times the rate at which the density falls there.
        return math.sqrt(
            squares.mean() + (tilt * squares.var() / (2 * growth) if growth else 0.0) + self.omitted
        )

    def _surface(self, scale: Array, delta: float) -> tuple[Array, float, float]:
        """Draws of d given that T = |scale d|**2 is at its quantile; T's saddle point there; the quantile.

        Tilting by exp(t T) leaves the law given T unchanged, and brings the draws close to the surface.
        """
        law, axes = principal(self.bias, self.noise, scale)
        level = law.radius(delta) ** 2
        tilt = _saddle(law, level)
        inflation = 1 / (1 - 2 * tilt * law.variance)
        mean, sd = law.offset * inflation, np.sqrt(law.variance * inflation)
        random = np.argsort(-sd * np.hypot(sd, mean), kind="stable")[:_RANDOM_AXES]
        steady = np.copysign(np.hypot(mean, sd), mean)
        steady[random] = 0.0
        drawn = mean[random] + sd[random] * np.random.default_rng(0).standard_normal(
            (_CANDIDATES, len(random))
        )
        totals = np.sum(drawn**2, axis=1) + steady @ steady
        nearest = np.argsort(np.abs(totals - level))[: max(8, min(_ON_SURFACE, (1 << 21) // len(sd)))]
        points = np.tile(steady, (len(nearest), 1))
        points[:, random] = drawn[nearest]
        points *= np.sqrt(level / np.maximum(totals[nearest, None], 1e-300))
        return (points if axes is None else points @ axes.T) / scale, tilt, level
