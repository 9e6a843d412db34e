"""Laplace Gaussians: diagonal, dense on the leading modes, or low-rank."""

from dataclasses import replace

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.approximation.gaussian import Gaussian
from spdebayes.engine.approximation.objective import Objective, Spectrum
from spdebayes.engine.approximation.optimise import newton
from spdebayes.engine.target import Target
from spdebayes.engine.threads import single_blas


def _leading_block(precision: Array, loss: float) -> int:
    """The fewest leading modes to rotate so that taking the rest as independent costs a KL of `loss`."""
    try:
        pivots = np.diag(np.linalg.cholesky(precision))
    except np.linalg.LinAlgError:
        return len(precision)
    beyond = np.cumsum(np.log(np.sqrt(np.diag(precision)) / pivots)[::-1])
    return int(np.sum(beyond > loss))


def _reflections(vectors: Array) -> tuple[Array, Array]:
    """Factors of an orthogonal I - left @ right.T whose first columns are the vectors, up to sign."""
    size, rank = vectors.shape
    normals = np.tril(np.linalg.qr(vectors, mode="raw")[0].T, -1) + np.eye(size, rank)
    gram = normals.T @ normals
    right = np.linalg.solve(np.triu(gram) - np.diag(np.diag(gram)) / 2, normals.T).T
    return np.ascontiguousarray(normals), np.ascontiguousarray(right)


def with_curvature(prior: Gaussian, w: Array, curvature: Array | Spectrum, loss: float = 1e-12) -> Gaussian:
    """The Gaussian centred at the whitened point w with precision I + curvature.

    Where that is not positive, its size stands in for it, and never less than the prior's.
    """
    if isinstance(curvature, tuple):
        values, vectors = curvature
        precision = 1 + np.concatenate([values, np.zeros(len(w) - len(values))])
        if len(values):
            left, right = _reflections(vectors)
            prior = replace(prior, left=left, right=right)
    elif curvature.ndim == 1:
        precision = 1 + curvature
    else:
        matrix = curvature + np.eye(len(w))
        rank = _leading_block(matrix, loss)
        values, vectors = np.linalg.eigh(matrix[:rank, :rank])
        precision = np.concatenate([values[::-1], np.diag(matrix)[rank:]])
        prior = replace(prior, left=np.ascontiguousarray(vectors[:, ::-1]))
    precision = np.where(precision > 1e-2, precision, np.maximum(-precision, 1.0))
    return replace(prior, centre=prior.rotate(w, inverse=True), sd=precision**-0.5)


def _diagonal_will_do(objective: Objective, w: Array, curvature: Array) -> bool:
    """Whether no axis is far out unrotated, and most of the force on a chain would outlast a rotation."""
    size, root = len(w), np.sqrt(np.maximum(1 + np.diag(curvature), 1e-2))
    coupling = curvature / np.outer(root, root)
    np.fill_diagonal(coupling, 0.0)
    u = np.random.default_rng(0).standard_normal((size, 16))
    force = objective(w[:, None] + u / root[:, None])[1] / root[:, None] - u
    if np.sum(coupling**2) > np.median(np.sum((force - np.median(force, 1)[:, None]) ** 2, 0)) / 2:
        return False
    try:
        for margin in (0.6 * np.eye(size) + coupling, 2.5 * np.eye(size) - coupling):
            np.linalg.cholesky(margin)
    except np.linalg.LinAlgError:
        return False
    return True


@single_blas()
def fit_laplace(
    target: Target, guess: Array | None = None, hessian: Array | None = None, *, rough: bool = False
) -> Gaussian:
    """The Gaussian at the MAP whose precision is the target's Gaussian's plus the potential's Hessian.

    `hessian`, a matrix or its diagonal, stands in for the potential's Hessian at the MAP. A `rough` fit
    is enough for a sampler's reference: it stops sooner, and rotates only the modes that need it.
    """
    if target.potential is None:
        return Gaussian.of(target)
    objective = Objective(target)
    w, curvature = newton(objective, guess, 0.05 if rough else 1e-10)
    if hessian is not None:
        curvature = objective.whiten(hessian)
    is_large = rough and isinstance(curvature, np.ndarray) and curvature.ndim == 2 and len(w) > 256
    if is_large and _diagonal_will_do(objective, w, np.asarray(curvature)):
        curvature = np.diag(curvature)
    return with_curvature(objective.prior, w, curvature, 0.03 if rough else 1e-12)
