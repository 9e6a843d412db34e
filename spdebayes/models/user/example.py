"""A model to copy and edit: logistic regression on a cosine basis, with simulated data."""

import numpy as np
from numba import njit

from spdebayes.models.user import Model


@njit
def log_likelihood(theta: np.ndarray, design: np.ndarray, y: np.ndarray) -> tuple[float, np.ndarray]:
    """The total over the data and its gradient, for one chain. Without @njit it is slower, and the same."""
    f = design @ theta
    softplus = np.logaddexp(0.0, f)
    return y @ f - softplus.sum(), (y - np.exp(f - softplus)) @ design


def make(n: int, rng: np.random.Generator, modes: int = 16) -> Model:
    """Draw every random number from `rng`, so that the run can be resumed and studied."""
    k = np.arange(1.0, modes + 1)
    truth = k**-2
    design = np.sqrt(2) * np.cos(np.pi * np.outer(rng.random(n), k))
    y = (rng.logistic(size=n) < design @ truth).astype(float)
    return Model(
        prior=k**-3,
        log_likelihood=log_likelihood,
        args=(design, y),
        n=n,
        truth=truth,
        basis="sqrt(2)*cos(k*pi*x)",
    )
