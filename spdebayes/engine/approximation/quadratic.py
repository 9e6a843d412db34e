"""A quadratic potential under a diagonal Gaussian prior: the one place for conjugate algebra."""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.target import Target

DENSE = 1024
"""A potential's Hessian is approximated by a matrix on this many leading modes, and a diagonal beyond."""


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The potential constant - pull . d + d . H d / 2, in d = theta - prior mean."""

    block: Array
    pull: Array
    constant: float = 0.0
    tail: Array = field(default_factory=lambda: np.empty(0))
    """H is `block` on the leading modes, and this diagonal beyond."""

    @classmethod
    def near(cls, target: Target, offset: Array, steps: Array) -> Self:
        """A convex approximation to a target's potential at d = offset. `steps` are those of differences."""
        assert target.potential is not None
        theta, modes, rank = target.mean + offset, len(offset), min(len(offset), DENSE)
        if rank == modes and target.hessian is not None and (block := target.hessian(theta)).ndim == 2:
            tail = np.empty(0)
        else:
            signs = np.random.default_rng(0).choice([-1.0, 1.0], (modes, 64 if rank < modes else 0))
            signs[:rank] = 0
            moves = steps[:, None] * np.hstack([np.eye(modes, rank), signs])
            changes = target.potential.hessian_times(theta, moves, target.lanes, central=False)
            # Of the two estimates of each entry, the one from the longer step has less rounding in it.
            block = changes[:rank, :rank] * steps[:rank]
            block = (block + block.T) / np.add.outer(steps[:rank] ** 2, steps[:rank] ** 2)
            tail = np.maximum((signs * changes[:, rank:])[rank:].sum(1) / (64 * steps[rank:]), 0)
        whitened = (block + block.T) / 2 * np.outer(steps[:rank], steps[:rank])
        try:
            np.linalg.cholesky(whitened + 1e-13 * np.trace(whitened) * np.eye(rank))
        except np.linalg.LinAlgError:
            curvatures, axes = np.linalg.eigh(whitened)
            whitened = axes * np.maximum(curvatures, 0) @ axes.T
        return cls(whitened / np.outer(steps[:rank], steps[:rank]), offset, 0.0, tail).moved_to(
            target, offset
        )

    def moved_to(self, target: Target, offset: Array) -> Self:
        """With the same Hessian, and the potential's value and gradient at this offset."""
        assert target.potential is not None
        value, slope = target.potential(target.mean + offset)
        rank = len(self.block)
        bent = np.concatenate([self.block @ offset[:rank], self.tail * offset[rank:]])
        return replace(self, pull=bent - slope, constant=float(value - slope @ offset + bent @ offset / 2))

    def times(self, factor: float) -> Self:
        if factor == 1:
            return self
        return type(self)(factor * self.block, factor * self.pull, factor * self.constant, factor * self.tail)

    def factor(self, variance: Array) -> "Factor":
        """Of the posterior precision under a prior of these variances, whitened by that prior."""
        from scipy.linalg.lapack import dpotrf  # the usual wrappers cost more than a small factor does

        rank = len(self.block)
        matrix = self.block * np.outer(scale := np.sqrt(variance[:rank]), scale)
        # Rounding must not make the matrix indefinite when the data are almost exact.
        matrix.flat[:: rank + 1] += 1 + 4e-16 * rank * np.diag(matrix)
        upper, failed = dpotrf(matrix.T, overwrite_a=True)
        if failed:
            raise np.linalg.LinAlgError("the posterior precision is not positive definite")
        return Factor(upper, np.sqrt(1 + self.tail * variance[rank:]))

    def posterior(self, variance: Array, mean: Array | float = 0.0) -> Target:
        """The posterior as N(0, I) and a triangular map. Its `log_scale` is the evidence."""
        factor, scale = self.factor(variance), np.sqrt(variance)[:, None]
        along = factor.solve(scale * self.pull[:, None], transposed=True)

        def transform(z: Array) -> Array:
            columns = np.moveaxis(z + along, -2, 0)
            theta = np.reshape(mean, (-1, 1)) + scale * factor.solve(columns.reshape(len(along), -1))
            return np.moveaxis(theta.reshape(columns.shape), 0, -2)

        evidence = float(np.sum(along**2) / 2 - factor.log_determinant - self.constant)
        return Target(np.zeros(len(along)), np.ones(len(along)), log_scale=evidence, transform=transform)

    def log_evidence(self, variance: Array) -> float:
        try:
            return self.posterior(variance).log_scale
        except np.linalg.LinAlgError:
            return -math.inf


@dataclass(frozen=True, eq=False)
class Factor:
    """R with R'R = a precision: upper triangular on the leading modes, and diagonal beyond."""

    upper: Array
    beyond: Array

    @property
    def log_determinant(self) -> float:
        return float(np.log(np.diag(self.upper)).sum() + np.log(self.beyond).sum())

    def solve(self, columns: Array, transposed: bool = False) -> Array:
        """The inverse of R, or of R', times columns (mode, column)."""
        from scipy.linalg.lapack import dtrtrs

        rank = len(self.upper)
        head = dtrtrs(self.upper, columns[:rank], trans=int(transposed))[0]
        return np.vstack([head, columns[rank:] / self.beyond[:, None]]) if len(self.beyond) else head

    def covariance_times(self, columns: Array) -> Array:
        return self.solve(self.solve(columns, transposed=True))
