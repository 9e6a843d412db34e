"""What the checks of all models share: a misfit counts only if it is both large and beyond chance."""

import math
from dataclasses import dataclass

import numpy as np

from spdebayes.core.arrays import Array

BEYOND_CHANCE = 4.5
"""Standard errors."""
VARIANCE_RATIO = 1.6
"""This makes a band a fifth too narrow."""


@dataclass(frozen=True)
class Excess:
    """A statistic, and by how many standard errors it exceeds what the model allows."""

    size: float
    score: float
    cells: int = 0

    @classmethod
    def of_variance(cls, ratio: float, freedom: int) -> "Excess":
        """Of a chi-square over its degrees of freedom, whose cube root is nearly normal."""
        variance = 2 / (9 * freedom)
        return cls(ratio, (np.cbrt(ratio) - 1 + variance) / math.sqrt(variance))

    def exceeds(self, size: float) -> bool:
        """Whether it is larger than this, and beyond chance."""
        return self.size > size and self.score > BEYOND_CHANCE


def noise_findings(residuals: Array, remedy: str) -> tuple[str, ...]:
    """The check of any model with Gaussian noise. `remedy` ends the message.

    `residuals` are the data less the predictions at the posterior mean, in standard deviations of the noise.
    If the model holds, their mean square is at most about 1.
    """
    excess = Excess.of_variance(float(np.mean(residuals**2)), residuals.size)
    if not excess.exceeds(VARIANCE_RATIO):
        return ()
    return (f"the residuals are {excess.size**0.5:.3g} times as large as the noise allows; {remedy}",)
