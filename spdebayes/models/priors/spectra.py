"""Prior variances that make a series a stationary Gaussian process, away from the domain's edges.

A mode of frequency w gets the variance S(|w|) / volume, where S is the spectral density of the covariance
function (Solin and Sarkka, Statistics and Computing 30, 2020).
"""

import math

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.models.priors.bases import Series

SPECTRA = ("matern", "squared-exponential")
_FLOOR = 1e-30
"""Relative to the largest variance, so that no mode's precision overflows."""


def stationary_variances(
    name: str, basis: Series, amplitude: float, length: float, smoothness: float = 1.5
) -> Array:
    """(modes,) for a process of standard deviation `amplitude`.

    The correlation at distance r is exp(-r**2 / (2 length**2)), or the Matern function of
    sqrt(2 smoothness) r / length, which tends to it as the smoothness grows.
    """
    half = len(basis.domain) / 2
    squares = ((basis.frequencies * length) ** 2).sum(1)
    if name == "matern":
        gammas = math.lgamma(smoothness + half) - math.lgamma(smoothness) - half * math.log(smoothness)
        shape = gammas - (smoothness + half) * np.log1p(squares / (2 * smoothness))
    else:
        shape = -squares / 2
    shape = np.maximum(shape, max(shape.max() + math.log(_FLOOR), -300))
    return amplitude**2 * (2 * np.pi) ** half * np.prod(length / basis.lengths) * np.exp(shape)
