"""What the residuals of a diffusion's steps say against it, and whether its law changes with time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.results import HIDDEN
from spdebayes.fitting.misfit import Excess
from spdebayes.models.diffusion.step_residuals import StepResiduals

_FEWEST_IN_PART, _PARTS = 50, (2, 4, 8, 16, 32, 64)
_BEYOND_CHANCE = 4.0  # standard errors; a dozen statistics share the one chance in a thousand
_SIGMA_MATTERS, _DRIFT_MATTERS = 1.1, 0.02  # a ratio of sigmas, and a shift in sd of one step


@dataclass(frozen=True, repr=False, eq=False)
class SeriesResiduals(StepResiduals):
    """The residuals of the steps, compared between the parts of the record."""

    sigma_change: float = field(metadata=HIDDEN)
    """The ratio of the largest sigma to the least over stretches of the record; 1 if it could be chance."""
    drift_change: float = field(metadata=HIDDEN)
    """The sd over time of the normal scores' mean; 0 if it could be chance."""
    mean_score: float = field(metadata=HIDDEN)

    @classmethod
    def of(cls, steps: StepResiduals) -> Self:
        return cls(
            **vars(steps),
            sigma_change=_sigma_change(steps.scores),
            drift_change=_drift_change(steps.scores, steps.start),
            mean_score=float(steps.scores.mean()),
        )

    @property
    def is_steady(self) -> bool:
        return self.sigma_change == 1 and self.drift_change == 0

    def symptoms(self) -> Iterator[str]:
        """What speaks against a Markov diffusion."""
        if abs(self.correlation) > self.correlation_limit:
            first, later = self.autocorrelation[0], self.autocorrelation[1:]
            is_noise = first < -self.correlation_limit and -first >= np.abs(later).max()
            cause = "measurement noise or fast hidden motion" if is_noise else "inertia, averaging or memory"
            yield f"its residuals have an autocorrelation of {self.correlation:.2f}, as from {cause}"
        if self.size_correlation > self.size_limit:
            yield f"large steps follow one another (a correlation of {self.size_correlation:.2f})"
        if self.tail_share > self.tail_limit:
            yield f"{self.tail_share:.1%} of its steps are in tails that should hold 0.2%, as from jumps"
        if self.distance > self.distance_limit:
            limit = self.distance_limit
            yield f"its residuals are {self.distance:.3f} from uniform (the limit is {limit:.3f})"


def _changes(values: Array) -> Iterator[Array]:
    """The means over equal stretches of the record, from few to many, wherever they differ beyond chance.

    The error comes from the scatter within the stretches, so heavy tails do not pass for a change.
    """
    for count in (count for count in _PARTS if len(values) >= count * _FEWEST_IN_PART):
        parts = values[: len(values) // count * count].reshape(count, -1)
        ratio = parts.shape[1] * parts.mean(1).var(ddof=1) / (parts.var(1, ddof=1).mean() + 1e-300)
        if Excess.of_variance(ratio, count - 1).score > _BEYOND_CHANCE:
            yield parts.mean(1)


def _sigma_change(scores: Array) -> float:
    ratios = (float(sizes.max() / (sizes.min() + 1e-300)) for sizes in _changes(np.abs(scores)))
    return next((ratio for ratio in ratios if ratio > _SIGMA_MATTERS), 1.0)


def _drift_change(scores: Array, start: Array) -> float:
    """Over stretches, in one cycle, or as a trend. The periodogram of independent scores is exponential."""
    shifts = [float(means.std()) for means in _changes(scores)]
    peak = np.abs(np.fft.rfft(scores - scores.mean())).max() ** 2 / len(scores)
    if peak > (math.log(len(scores)) + 8) * scores.var():
        shifts.append(math.sqrt(2 * peak / len(scores)))
    # The fit takes up the part of a trend that goes with x. What is left has Dickey and Fuller's wide law.
    time, level = np.linspace(-1, 1, len(scores)), start - start.mean()
    time -= level * (level @ time) / (level @ level + 1e-300)
    if (along := abs(scores @ time) / (np.linalg.norm(time) + 1e-9)) > 5 * scores.std():
        shifts.append(along / math.sqrt(len(scores)))
    return next((shift for shift in shifts if shift > _DRIFT_MATTERS), 0.0)
