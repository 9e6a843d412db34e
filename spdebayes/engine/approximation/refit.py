"""A better reference Gaussian, from the moments of the chains over a window of warm-up."""

from dataclasses import replace

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.approximation.gaussian import Gaussian
from spdebayes.engine.approximation.laplace_fit import with_curvature

DENSE_LIMIT = 400
"""The most leading axes whose covariance is estimated."""
BLIND_LIMIT = 48
"""The same without gradients, which make the estimate far less noisy."""


def recentre(gaussian: Gaussian, means: Array, variances: Array, walled: bool = False) -> Gaussian:
    """Shift and scale each axis. The two rows of the arguments are of u and of g = dJ/du.

    The ratio (var u / var g)**(1/4) minimises the Fisher divergence; it has no noise if J is quadratic.
    Gradients do not see a hard wall, so a `walled` target is fitted to the moments of u alone.
    """
    usable = (variances > 1e-12).all(0) & np.isfinite(variances).all(0)
    with np.errstate(all="ignore"):
        square = variances[0] if walled else np.sqrt(variances[0] / variances[1])
        ratio = np.where(usable, np.clip(np.sqrt(square), 0.1, 10), 1.0)
        # At a wall the mean gradient is not zero: never move further from the chains than they spread.
        pull = np.clip(ratio**2 * means[1], -np.sqrt(variances[0]) / 2, np.sqrt(variances[0]) / 2)
    shift = np.where(usable, means[0] - (0.0 if walled else pull), 0.0)
    return replace(gaussian, centre=gaussian.centre + gaussian.sd * shift, sd=gaussian.sd * ratio)


def _power(matrix: Array, exponent: float) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 1e-12) ** exponent @ vectors.T


def _with_block(gaussian: Gaussian, precision: Array) -> Gaussian:
    """Turn the leading axes, to give z this precision on them."""
    rank = len(precision)
    plain = replace(gaussian, centre=gaussian.centre[:rank], left=np.empty((0, 0)), right=np.empty((0, 0)))
    block = with_curvature(plain, plain.centre, precision - np.eye(rank))
    turn = block.rotate(np.eye(rank))
    left = np.eye(max(rank, len(gaussian.left)))
    left[: len(gaussian.left), : len(gaussian.left)] = gaussian.left
    left[:, :rank] = left[:, :rank] @ turn
    centre, sd = (
        np.concatenate([new, old[rank:]])
        for new, old in ((block.centre, gaussian.centre), (block.sd, gaussian.sd))
    )
    return replace(gaussian, centre=centre, sd=sd, left=left)


def reshape(gaussian: Gaussian, old_sd: Array, covariances: Array, draws: float) -> Gaussian:
    """Fit the leading axes to the geometric mean of cov u and the inverse of cov g, in units of `old_sd`."""
    rank = covariances.shape[1]
    weight = rank / (rank + 4 * draws)
    positions, gradients = ((1 - weight) * c + weight * np.diag(np.diag(c) + 1e-9) for c in covariances)
    root, inverse_root = _power(positions, 0.5), _power(positions, -0.5)
    precision = inverse_root @ _power(root @ gradients @ root, 0.5) @ inverse_root
    return _with_block(gaussian, precision / np.outer(old_sd[:rank], old_sd[:rank]))


def reshape_blind(gaussian: Gaussian, mean: Array, covariance: Array) -> Gaussian:
    """Fit the leading axes to the moments of u alone: a little wide, and never wider than the prior."""
    rank = len(covariance)
    sd, centre = gaussian.sd[:rank], gaussian.centre.copy()
    centre[:rank] += sd * mean[:rank]
    values, vectors = np.linalg.eigh(1.2 * (covariance + 1e-4 * np.eye(rank)) * np.outer(sd, sd))
    return _with_block(replace(gaussian, centre=centre), vectors / np.clip(values, 1e-30, 1) @ vectors.T)
