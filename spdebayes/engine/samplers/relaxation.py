"""How fast SPDE (5) forgets its start, and how much a time step distorts it.

Both are read off the Gaussian that stands for the target: exactly so for a linear model, where it is the
target. Along each of its axes the SPDE is an Ornstein-Uhlenbeck process.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.engine.approximation.gaussian import Gaussian
from spdebayes.engine.sampler import Job, SamplerSettings
from spdebayes.engine.samplers.metropolis import Metropolis
from spdebayes.engine.streams import child
from spdebayes.engine.target import Target

_PILOT_MOVES = 16


def coefficients(scheme: str, rate: Array, step: float) -> tuple[Array, Array, Array]:
    """(decay, gain, spread) of one step of dx = -(rate x + force) dt + sqrt(2) dW:

    x <- decay x - gain force + sqrt(spread) N(0, 1). The exponential scheme is exact for a constant force.
    """
    if scheme == "euler":
        return 1 - rate * step, np.full_like(rate, step), np.full_like(rate, 2 * step)
    return np.exp(-rate * step), -np.expm1(-rate * step) / rate, -np.expm1(-2 * rate * step) / rate


def surrogate(job: Job) -> dict[str, Array]:
    """A Gaussian with the target's moments, from a short run of an exact sampler unless the target is one.

    "well_sd" is (E g**2)**-1/2 for the slope g of J along each axis: the width at the mean curvature.
    "rivals" counts other modes, and "pilot" is the mean and the sd of each mode in that run.
    """
    gaussian, potential = Gaussian.of(job.target), job.target.potential
    if potential is None:
        return gaussian.to_arrays() | {"well_sd": gaussian.sd, "rivals": np.zeros(1)}
    pilot = Metropolis(replace(job, settings=SamplerSettings(), seed=child(job.seed, 1), start=None))
    for _ in pilot.warm_up():
        pass
    ensemble, gaussian, moments = pilot.ensemble, pilot.gaussian, np.zeros((3, job.target.dimension))
    origin, powers = gaussian.location, np.zeros((2, job.target.dimension))
    for _ in range(_PILOT_MOVES):
        ensemble.move(pilot.rule, 1)
        u, offset = ensemble.u, ensemble.points() - origin[:, None]
        powers += [values.mean(1) / _PILOT_MOVES for values in (offset, offset * offset)]
        moments += [values.mean((0, 2)) / _PILOT_MOVES for values in (u, u * u, (u + ensemble.force) ** 2)]
    mean, square, slope = moments
    well_sd = gaussian.sd / np.sqrt(slope)
    if not potential.separable:  # a separable target's reference has its moments already
        spread = np.sqrt(np.maximum(square - mean**2, 1e-2))
        gaussian = replace(gaussian, centre=gaussian.centre + gaussian.sd * mean, sd=gaussian.sd * spread)
    return gaussian.to_arrays() | {
        "well_sd": np.fmin(well_sd, gaussian.sd),
        "rivals": np.array([pilot.warmup.progress.rivals]),
        "pilot": np.array([origin + powers[0], np.sqrt(np.maximum(powers[1] - powers[0] ** 2, 0))]),
    }


def boundary(holds: Callable[[float], bool], low: float, high: float) -> tuple[float, float]:
    """A narrow bracket of where `holds` turns true between low and high, by bisection of logarithms."""
    while high > 1.01 * low:
        middle = math.sqrt(low) * math.sqrt(high)
        low, high = (low, middle) if holds(middle) else (middle, high)
    return low, high


@dataclass(frozen=True, eq=False)
class Relaxation:
    """Arrays have an entry for each axis of the Gaussian. Offsets are in posterior sd."""

    scheme: str
    chains: int
    margin: float
    """1 if all this is exact; otherwise the factor by which times and biases are overstated, for safety."""
    own_rate: Array
    """Of the target's diagonal Gaussian, which the exponential scheme integrates exactly."""
    rate: Array
    stiffness: Array
    """The rate within a well, which limits the step. With two wells it is far above `rate`."""
    variance: Array
    """What the axis adds to E r**2 by its spread, as a share of what they all add."""
    centre_offset: Array
    start_offset: Array
    start_variance: Array
    """As a share of the posterior's."""

    @classmethod
    def of(cls, target: Target, scheme: str, chains: int, fixed: Arrays) -> "Relaxation":
        """`fixed` is a `surrogate`, with "centre" and, unless chains start from the prior, "start"."""
        gaussian, centre, start = Gaussian.from_arrays(fixed), fixed["centre"], fixed.get("start")
        assert target.mobility is not None
        live = gaussian.scale > 0
        ratio = np.where(live, target.mobility, 1.0) / np.where(live, target.variance, 1.0)
        own_rate = 1 / gaussian.along_axes(1 / ratio)
        spread, mean = np.zeros_like(ratio), start
        if mean is None:
            mean = target.prior_draws(np.zeros((target.dimension, 1)))[:, 0]
            sd = target.prior_draws(np.ones((target.dimension, 1)))[:, 0] - mean
            spread = gaussian.along_axes((sd / np.where(live, gaussian.scale, 1.0)) ** 2) / gaussian.sd**2
        variance = gaussian.along_axes(target.variance) * gaussian.sd**2
        columns = (
            own_rate,
            own_rate / gaussian.sd**2,
            own_rate / fixed["well_sd"] ** 2,
            variance / variance.sum(),
            gaussian.standardise(centre),
            gaussian.standardise(mean),
            spread,
        )
        live = live | gaussian.rotated
        margin = 1.0 if target.potential is None else 1.5
        return cls(scheme, chains, margin, *(column[live] for column in columns))

    def _step(self, step: float) -> tuple[Array, Array]:
        """One step's contraction of each axis, and the stationary variance as a share of the true one."""
        _, gain, spread = coefficients(self.scheme, self.own_rate, step)
        loss = gain * self.stiffness
        with np.errstate(all="ignore"):
            return 1 - loss, spread * self.stiffness / (loss * (2 - loss))

    def stable(self, step: float) -> bool:
        return bool(self._step(step)[0].min() > -1)

    def _distance_spread(self) -> float:
        """The sd of r**2."""
        return math.sqrt(np.sum(self.variance**2 * (2 + 4 * self.centre_offset**2)))

    def _memory(self, left: Array) -> float:
        """The bias, in standard errors of one draw of all chains, when this share of the start is left."""
        mean, square = np.abs(self.start_offset) * left, np.abs(self.start_variance - 1) * left**2
        distance = np.sum(self.variance * (square + mean * (mean + 2 * np.abs(self.centre_offset))))
        return math.sqrt(self.chains) * max(
            mean.max(), square.max() / math.sqrt(2), distance / self._distance_spread()
        )

    def settling_time(self, step: float | None = None) -> float:
        """When the start's effect on every mode and on the distance falls below half a standard error."""
        rate = self.rate
        if step is not None:  # a long explicit step overshoots, and forgets more slowly than the SPDE
            rate = np.minimum(rate, -np.log(np.clip(np.abs(self._step(step)[0]), 1e-300, 1 - 1e-16)) / step)
            rate = self.rate if self.margin == 1 and self.scheme != "euler" else rate
        slowest = float(rate.min())
        return (
            self.margin
            * boundary(lambda t: self._memory(np.exp(-rate * t)) < 0.5, 0.1 / slowest, 800 / slowest)[1]
        )

    def bias(self, step: float, draws: float, duration: float) -> tuple[float, float]:
        """The step's worst bias: over the Monte Carlo error of these draws, and over a variance."""
        if not self.stable(step):
            return math.inf, math.inf
        excess = np.abs(self._step(step)[1] - 1)
        effective = self.chains * np.clip(self.rate * duration, 1, max(draws, 1))
        distance_error = math.sqrt(np.sum(self.variance**2 * (2 + 4 * self.centre_offset**2) / effective))
        worst = max(
            float(np.max(excess * np.sqrt(effective / 2))), float(self.variance @ excess) / distance_error
        )
        return self.margin * worst, float(excess.max())

    def largest_step(self, holds: Callable[[float], bool], limit: float) -> float:
        """The largest step up to `limit` for which something holds, to two digits."""
        if holds(limit):
            return limit
        step = boundary(lambda step: not holds(step), 1e-12 / float(self.rate.max()), limit)[0]
        unit = 10.0 ** (math.floor(math.log10(step)) - 1)
        return float(f"{math.floor(step / unit) * unit:.2g}")
