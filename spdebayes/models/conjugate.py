"""A Gaussian prior with a quadratic log-likelihood: the posterior and its evidence in closed form."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.target import Potential, Target
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.calls import VALUE
from spdebayes.kernels.compile import kernel
from spdebayes.models.problem import GaussianLaw


@kernel
def _quadratic(x: Array, gradient: Array, value: Array, data: Array, _layout: Array, flags: int) -> None:
    """x . (information x / 2 - score). data: score, information."""
    wide_vectors()
    modes, lanes = x.shape
    np.dot(data[modes : modes + modes * modes].reshape(modes, modes), x, gradient)
    value[0] = 0.0
    for k in range(modes):
        score = data[k]
        for lane in range(lanes if flags & VALUE else 0):
            value[0, lane] += x[k, lane] * (gradient[k, lane] / 2 - score)
        for lane in range(lanes):
            gradient[k, lane] -= score


@dataclass(frozen=True, eq=False)
class Conjugate:
    """theta = mean + root w with w ~ N(0, I), under the log-likelihood

    constant + h . score - h . information h / 2,    h = theta - mean.
    """

    root: Array
    """A square root of Q: a matrix, or its diagonal."""
    information: Array
    score: Array
    constant: float
    mean: Array | float = 0.0

    def _scaled(self, w: Array) -> Array:
        return self.root[:, None] * w if self.root.ndim == 1 else self.root @ w

    @cached_property
    def _whitened(self) -> tuple[Array, Array]:
        """The information and the score in w."""
        if self.root.ndim == 1:
            return self.information * np.outer(self.root, self.root), self.root * self.score
        return self.root.T @ self.information @ self.root, self.score @ self.root

    def _shifted(self, h: Array) -> Array:
        return h + np.reshape(self.mean, (-1, 1))

    def diagonal(self, n: float | None) -> Target:
        """The posterior on the axes of the whitened information, where it and SPDE (5) are diagonal."""
        information, score = self._whitened
        gains, axes = np.linalg.eigh(information)
        variance, along = 1 / (1 + np.maximum(gains[::-1], 0)), score @ axes[:, ::-1]
        matrix = self._scaled(np.ascontiguousarray(axes[:, ::-1]))
        return Target(
            variance * along,
            variance,
            mobility=None if n is None else np.full(len(along), 1 / n),
            log_scale=self.constant + float(np.sum(variance * along**2 + np.log(variance))) / 2,
            transform=lambda z: self._shifted(matrix @ z),
        )

    def standard(self) -> Target:
        """The posterior as N(0, I) and a triangular map, for the cost of one Cholesky factor."""
        from scipy.linalg import cholesky, solve_triangular

        information, score = self._whitened
        # Rounding must not make the matrix indefinite when the data are almost exact.
        precision = information + np.diag(1 + 4e-16 * len(score) * np.diag(information))
        factor = cholesky(precision.T, overwrite_a=True, check_finite=False)
        along = solve_triangular(factor, score, trans="T", check_finite=False)

        def transform(z: Array) -> Array:
            columns = np.moveaxis(z + along[:, None], -2, 0)
            w = solve_triangular(factor, columns.reshape(len(along), -1), check_finite=False)
            return np.moveaxis(self._shifted(self._scaled(w)).reshape(columns.shape), 0, -2)

        log_scale = self.constant + float(along @ along / 2 - np.log(np.diag(factor)).sum())
        return Target(np.zeros_like(along), np.ones_like(along), log_scale=log_scale, transform=transform)

    def unreduced(self) -> Target:
        """The prior alone as the Gaussian, for a change of its law. `root` must be diagonal."""
        mean = np.zeros_like(self.score) + self.mean
        score = self.score + self.information @ mean
        return Target(
            mean,
            self.root**2,
            Potential.of(_quadratic, [score, self.information]),
            log_scale=self.constant - float(mean @ (score + self.score)) / 2,
            hessian=lambda _x: self.information,
        )

    def law(self) -> GaussianLaw:
        target = self.standard()
        mean = target.theta(target.mean)
        spread = target.theta(np.eye(len(mean))) - mean[:, None]
        return GaussianLaw(mean, spread @ spread.T)
