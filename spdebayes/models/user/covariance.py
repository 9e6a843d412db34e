"""A prior with a full covariance matrix: theta = mean + factor @ x, with x ~ N(0, I)."""

from dataclasses import replace

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.target import Potential, Target
from spdebayes.kernels import calls
from spdebayes.kernels.compile import kernel
from spdebayes.models.bases import spectrum


def square_root(covariance: Array) -> Array:
    """A factor that, unlike eigenvectors, is the same under any BLAS, so that a run resumes elsewhere."""
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:  # a smooth kernel is singular to rounding
        values, vectors = spectrum("Model: prior", covariance)
        return vectors * np.sqrt(values) @ vectors.T


@kernel
def _affine(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """The wrapped potential at shift + matrix @ x. Data: shift, matrix."""
    own, _, inner_data, inner_layout = calls.unwrap(data, layout)
    modes, lanes = x.shape
    matrix = own[modes:].reshape(modes, modes)
    theta, slope = np.dot(matrix, x), np.empty_like(x)
    for k in range(modes):
        shift = own[k]
        for lane in range(lanes):
            theta[k, lane] += shift
    calls.evaluate(theta, slope, value, inner_data, inner_layout, flags)
    if flags & calls.GRADIENT:
        np.dot(matrix.T, slope, gradient)


def correlated(target: Target, factor: Array, n: float | None) -> Target:
    """The target with covariance factor @ factor.T in place of its variances."""
    likelihood, mean = target.potential, target.mean
    assert likelihood is not None

    def fold(shift: Array, matrix: Array) -> Potential:
        return likelihood.wrap(_affine, [mean + factor @ shift, factor @ matrix])

    return replace(
        target,
        mean=np.zeros_like(mean),
        variance=np.ones_like(mean),
        potential=likelihood.wrap(_affine, [mean, factor]),
        mobility=None if n is None else np.full(len(mean), 1 / n),
        transform=lambda x: mean[:, None] + factor @ x,
        fold=fold,
        guess=None if target.guess is None else np.linalg.lstsq(factor, target.guess - mean, rcond=1e-6)[0],
    )
