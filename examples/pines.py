"""A log-Gaussian Cox process on a 30 x 30 grid, as a user's model with a full prior covariance.

The parameters are those of Moller, Syversveen and Waagepetersen (1998) for 126 Finnish pine saplings. With
their counts, Heng, Bishop, Deligiannidis and Doucet (arXiv:1708.08396) give a log evidence of 497.621.
Most of the 900 cells are empty, so the posterior is far from Gaussian.
"""

import numpy as np
from numba import njit

import spdebayes
from spdebayes.kernels.vmath import exp

SIDE, VARIANCE, REACH = 30, 1.91, 30 / 33
MEAN, AREA = np.log(126) - VARIANCE / 2, 1 / SIDE**2


def covariance() -> np.ndarray:
    i, j = np.divmod(np.arange(SIDE**2), SIDE)
    return VARIANCE * np.exp(-np.sqrt((i[:, None] - i) ** 2 + (j[:, None] - j) ** 2) / REACH)


def simulate(rng: np.random.Generator) -> np.ndarray:
    log_intensity = MEAN + np.linalg.cholesky(covariance()) @ rng.standard_normal(SIDE**2)
    return rng.poisson(AREA * np.exp(log_intensity)).astype(float)


def read_counts(path: str) -> np.ndarray:
    """From 30 rows of 30 numbers, separated by commas."""
    return np.loadtxt(path, delimiter=",", encoding="utf-8-sig").reshape(SIDE**2)


@njit(fastmath={"reassoc", "contract"})
def log_likelihood(log_intensity: np.ndarray, counts: np.ndarray) -> tuple[float, np.ndarray]:
    value, gradient = 0.0, np.empty(len(counts))
    for cell in range(len(counts)):
        expected = AREA * exp(log_intensity[cell])  # unlike np.exp under Numba, this one vectorises
        value += counts[cell] * log_intensity[cell] - expected
        gradient[cell] = counts[cell] - expected
    return value, gradient


def model_of(counts: np.ndarray) -> spdebayes.Model:
    return spdebayes.Model(covariance(), log_likelihood, MEAN, args=(counts,))


def make(n: None, rng: np.random.Generator, counts: str | None = None) -> spdebayes.Model:
    """The model for a file of counts, or else for counts simulated from the prior."""
    return model_of(simulate(rng) if counts is None else read_counts(counts))
