"""A regression's rows, reduced to what its Gaussian algebra needs.

Each row is scaled by the root of its weight. The noise of rows i and j then has covariance
noise**2 * correlation**|i - j|.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.approximation.quadratic import Quadratic
from spdebayes.engine.declaration import Varying
from spdebayes.engine.target import Potential, Target
from spdebayes.kernels.compile import kernel
from spdebayes.models.likelihoods.normal import innovations
from spdebayes.models.priors.bases import Basis

_KEPT_BYTES = 2e8


@kernel
def _correlated(x: Array, gradient: Array, value: Array, data: Array, _layout: Array, _flags: int) -> None:
    """`Sums.misfit` at theta, ln noise and ln memory. data: the rows, the base, and the three sums."""
    modes, lanes, rows = len(x) - 2, x.shape[1], data[0]
    sums, augmented = data[2:].reshape(3 * (modes + 1), modes + 1), x[: modes + 1].copy()
    augmented[modes] = -1.0
    products = np.dot(sums, augmented).reshape(3, modes + 1, lanes)
    gradient[:] = 0.0
    for lane in range(lanes):
        precision, rate = np.exp(-2 * x[modes, lane]), np.exp(-x[modes + 1, lane])
        rho, rest = np.exp(-rate), -np.expm1(-2 * rate)
        weights = (rest / (1 + rho) ** 2, rho / rest, rho / (1 + rho))
        slopes = (-2 / (1 + rho) ** 2, (1 + rho**2) / rest**2, 1 / (1 + rho) ** 2)
        misfit, by_rho = 0.0, -(rows - 1) * rho / rest
        for part in range(3):
            square = 0.0
            for k in range(modes + 1):
                square += precision * augmented[k, lane] * products[part, k, lane] / 2
                gradient[k, lane] += precision * weights[part] * products[part, k, lane]
            misfit, by_rho = misfit + weights[part] * square, by_rho + slopes[part] * square
        value[0, lane] = misfit + rows * x[modes, lane] + (rows - 1) * np.log(rest) / 2 - data[1]
        gradient[modes, lane], gradient[modes + 1, lane] = rows - 2 * misfit, by_rho * rho * rate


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

    def normaliser(self, correlation: float) -> float:
        """The log-likelihood of a perfect fit, at a noise of 1."""
        return self._base - (len(self.x) - 1) * np.log1p(-(correlation**2)) / 2

    def squares(self, noise: float, correlation: float) -> Quadratic:
        """Half the sum of the squared standardised innovations."""
        sums, rho = self.plain, correlation
        if rho:
            steps, ends = self._serial
            sums = ((1 - rho) * sums + rho / (1 - rho) * steps + rho * ends) / (1 + rho)
        sums = sums / noise**2
        return Quadratic(sums[:-1, :-1], sums[-1, :-1], sums[-1, -1] / 2)

    def misfit(self, noise: float, correlation: float) -> Quadratic:
        """Minus the log-likelihood."""
        squares, constant = self.squares(noise, correlation), len(self.x) * np.log(noise)
        return replace(squares, constant=constant - self.normaliser(correlation) + squares.constant)

    def varying(self, noise: float, memory: float) -> Varying:
        """The same as a function of the noise and its memory too, which have these medians."""
        potential = Potential.of(
            _correlated, [np.array([len(self.x), self._base]), self.plain, *self._serial]
        )
        medians = {"noise": noise, "memory": memory}
        return Varying(medians, potential, lambda v: np.tanh(0.5 / v["memory"]) / v["noise"] ** 2)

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

        evidence = self.normaliser(correlation) - white @ white / 2 - np.log(np.diag(upper)).sum()
        return Target(
            np.zeros(modes + len(y)), np.ones(modes + len(y)), log_scale=evidence, transform=transform
        )
