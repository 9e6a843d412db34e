"""The exact law of the distance for a Gaussian posterior, and for its Langevin chains at any time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.target import Target
from spdebayes.kernels.chisquare import upper_quantile
from spdebayes.models.problem import GaussianLaw, Problem


@dataclass(frozen=True, eq=False)
class DistanceLaw:
    """r**2 = omitted + the sum of (offset_k + sqrt(variance_k) Z_k)**2, for independent standard normals."""

    offset: Array
    variance: Array
    omitted: float = 0.0

    @classmethod
    def of(cls, law: GaussianLaw, centre: Array | None, omitted: float = 0.0, sobolev: float = 0.0) -> Self:
        """The distance from the centre, or else from the law's mean, with weights k**(2 sobolev)."""
        offset = np.zeros(len(law.mean)) if centre is None else law.mean - centre
        weights = np.arange(1.0, len(offset) + 1) ** sobolev
        diagonal = principal(offset, law.covariance, weights)[0]
        return cls(diagonal.offset, diagonal.variance, omitted)

    def moments(self, orders: Sequence[int]) -> list[float]:
        """(E r**p)**(1/p) for even p, from the cumulants of r**2: (j-1)! sum (2 s)**(j-1) (s + j d**2)."""
        unit = float(self.variance.sum() + self.offset @ self.offset) + self.omitted
        if not 0 < unit < math.inf:
            return [unit] * len(orders)
        variance, squares = self.variance / unit, self.offset**2 / unit
        power, cumulants, moments = np.ones_like(variance), [1.0], [1.0, 1.0]
        for j in range(2, max(orders) // 2 + 1):
            power *= 2 * (j - 1) * variance
            cumulants.append(float(power @ (variance + j * squares)))
            moments.append(sum(math.comb(j - 1, i) * cumulants[i] * moments[j - 1 - i] for i in range(j)))
        return [math.sqrt(unit) * moments[p // 2] ** (1 / p) for p in orders]

    def moment(self, p: int) -> float:
        return self.moments([p])[0]

    def radius(self, delta: float) -> float:
        """The R with P(r > R) = delta."""
        squares = self.offset**2
        mean = float(self.variance.sum() + squares.sum())
        variance, squares = self.variance / (mean or 1.0), squares / (mean or 1.0)
        sd = math.sqrt(2 * variance @ (variance + 2 * squares))
        if sd < 1e-10:
            return math.sqrt(mean + self.omitted)
        largest, level = variance.max() / sd, max(-math.log(2 * delta), 0.0)
        # A little short of Birge's bound on the quantile, which overshoots.
        start = 1 / sd + math.sqrt(1.2 * level) + largest * level
        quantile = upper_quantile(variance / sd, squares / sd, float(delta), start, largest)
        return math.sqrt(quantile * sd * mean + self.omitted)


def principal(mean: Array, covariance: Array, weights: Array) -> tuple[DistanceLaw, Array | None]:
    """The law of a Gaussian vector's weighted length, with the axes that make it diagonal if it is not."""
    if covariance.ndim == 1:
        return DistanceLaw(weights * mean, weights**2 * covariance), None
    variance, axes = np.linalg.eigh(weights[:, None] * covariance * weights)
    return DistanceLaw(weights * mean @ axes, np.maximum(variance, 0.0)), axes


def posterior_distance(problem: Problem) -> DistanceLaw | None:
    """The distance from the truth, or else from the posterior mean, if the posterior is Gaussian."""
    law = problem.exact()
    return None if law is None else DistanceLaw.of(law, problem.truth, problem.omitted())


def law_at_time(
    target: Target, start: GaussianLaw, time: float, euler_step: float | None = None
) -> GaussianLaw:
    """The law of SPDE (5) on a target with no potential, or that of its Euler chain.

    Mode k relaxes at the rate w = mobility/variance, by exp(-w t) or by (1 - w step)**(t/step). The Euler
    chain's stationary variance is too large by the factor 1/(1 - w step/2).
    """
    assert target.potential is None and target.mobility is not None
    rate, limit = target.mobility / target.variance, target.variance
    if euler_step is None:
        decay, forgotten = np.exp(-rate * time), -np.expm1(-2 * rate * time)
    else:
        decay = (1 - rate * euler_step) ** round(time / euler_step)
        forgotten, limit = 1 - decay**2, limit / (1 - rate * euler_step / 2)
    mean = target.mean + decay * (start.mean - target.mean)
    return GaussianLaw(mean, forgotten * limit + decay**2 * start.covariance)
