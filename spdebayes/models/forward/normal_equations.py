"""A regression's rows, reduced to what its Gaussian algebra needs.

Each row is scaled by the root of its weight. The noise of rows i and j then has covariance
noise**2 * correlation**|i - j|.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.target import Target
from spdebayes.models.conjugate import Conjugate
from spdebayes.models.priors.bases import Basis

_KEPT_BYTES = 2e8


def innovations(rows: Array, correlation: float) -> Array:
    """What is independent, with unit variance, in an AR(1) series of unit variance."""
    if not correlation:
        return rows
    return np.concatenate([rows[:1], (rows[1:] - correlation * rows[:-1]) / np.sqrt(1 - correlation**2)])


@dataclass(frozen=True, eq=False)
class Sums:
    basis: Basis
    x: Array
    y: Array
    """Less the prior mean."""
    weights: Array
    _covariances: dict[float, Array] = field(default_factory=dict)

    def _rows(self, part: slice) -> Array:
        """(rows, modes + 1): the design, then y."""
        rows = np.column_stack([self.basis.values(self.x[part]), self.y[part]])
        return np.multiply(rows, np.sqrt(self.weights[part, None]), out=rows)

    @cached_property
    def plain(self) -> Array:
        """(modes + 1, modes + 1): the sum over rows of each product of two columns."""
        score = self.basis.project(self.x, self.weights * self.y)[:, None]
        return np.block([[self.basis.gram(self.x, self.weights), score], [score.T, self.weights @ self.y**2]])

    @cached_property
    def _serial(self) -> tuple[Array, Array]:
        """The same for the steps from row to row, and for the first and the last row."""
        steps = np.zeros_like(self.plain)
        for part in self.basis.blocks(len(self.x) - 1):
            moves = np.diff(self._rows(slice(part.start, part.stop + 1)), axis=0)
            steps += moves.T @ moves
        ends = np.vstack([self._rows(slice(1)), self._rows(slice(-1, None))])
        return steps, ends.T @ ends

    @cached_property
    def _base(self) -> float:
        return float(np.log(self.weights / (2 * np.pi)).sum()) / 2

    def conjugate(self, variance: Array, noise: float, correlation: float) -> Conjugate:
        rows, rho = len(self.x), correlation
        sums = self.plain
        if rho:
            steps, ends = self._serial
            sums = ((1 - rho) * sums + rho / (1 - rho) * steps + rho * ends) / (1 + rho)
        sums = sums / noise**2
        constant = self._base - rows * np.log(noise) - ((rows - 1) * np.log1p(-(rho**2)) + sums[-1, -1]) / 2
        return Conjugate(np.sqrt(variance), sums[:-1, :-1], sums[-1, :-1], constant)

    @cached_property
    def _design(self) -> Array:
        return np.ascontiguousarray(self._rows(slice(None))[:, :-1])

    def _signal(self, variance: Array, key: float, shape: Array) -> Array:
        """(rows, rows): the prior covariance of the rows."""
        if (unit := self._covariances.get(key)) is None:
            scaled = self._design[:, 1:] * np.sqrt(shape[1:])
            unit = scaled @ scaled.T
            if (len(self._covariances) + 1) * unit.nbytes > _KEPT_BYTES:
                self._covariances.clear()
            self._covariances[key] = unit
        first = self._design[:, 0]
        return unit * (variance[1] / shape[1]) + np.outer(variance[0] * first, first)

    def by_rows(self, variance: Array, key: float, shape: Array, noise: float, correlation: float) -> Target:
        """The posterior, from a matrix of the rows' size.

        A draw is a prior draw, corrected by the misfit of the data that it would have given.
        Past the first mode, `variance` is a multiple of `shape`, whose products are kept under `key`.
        """
        from scipy.linalg import cho_solve, solve_triangular

        y, modes = innovations(np.sqrt(self.weights) * self.y, correlation), len(variance)
        covariance = innovations(innovations(self._signal(variance, key, shape), correlation).T, correlation)
        covariance.flat[:: len(y) + 1] += noise**2 + 4e-16 * np.trace(covariance)
        upper = np.linalg.cholesky(covariance).T
        white = solve_triangular(upper, y, trans="T", check_finite=False)

        def transform(z: Array) -> Array:
            design, prior = innovations(self._design, correlation), np.sqrt(variance)[:, None] * z[:modes]
            misfit = y[:, None] - design @ prior - noise * z[modes:]
            return prior + variance[:, None] * (
                design.T @ cho_solve((upper, False), misfit, check_finite=False)
            )

        evidence = self._base - (len(y) - 1) * np.log1p(-(correlation**2)) / 2
        evidence -= white @ white / 2 + np.log(np.diag(upper)).sum()
        return Target(
            np.zeros(modes + len(y)), np.ones(modes + len(y)), log_scale=evidence, transform=transform
        )
