"""B-splines on equal cells of [0, 1]: clamped at the ends, or wrapped round a circle.

SciPy's `BSpline` is not used, for the cost of its import: see `piecewise`.
"""

from dataclasses import dataclass

import numpy as np

from spdebayes.core.arrays import Array


@dataclass(frozen=True)
class Splines:
    cells: int
    periodic: bool
    degree: int = 5

    @property
    def size(self) -> int:
        return self.cells if self.periodic else self.cells + self.degree

    def cell(self, s: Array) -> Array:
        return np.clip((s * self.cells).astype(np.int64), 0, self.cells - 1)

    def index(self, cell: Array) -> Array:
        """(..., degree + 1): the splines that do not vanish on each cell."""
        return (cell[..., None] + np.arange(self.degree + 1)) % self.size

    def local(self, s: Array, derivative: int = 0) -> Array:
        """(points, degree + 1): those splines, or a derivative of them, by the Cox-de Boor recursion."""
        cell, position = self.cell(s), s * self.cells
        knots = cell + np.arange(1.0 - self.degree, self.degree + 1)[:, None]
        if not self.periodic:
            knots = knots.clip(0, self.cells)
        values = np.ones((1, len(s)))
        for order in range(1, self.degree + 1):
            left, right = knots[self.degree - order : self.degree], knots[self.degree : self.degree + order]
            share, values = values / (right - left), np.zeros((order + 1, len(s)))
            if order > self.degree - derivative:
                values[:-1] -= order * self.cells * share
                values[1:] += order * self.cells * share
            else:
                values[:-1] += (right - position) * share
                values[1:] += (position - left) * share
        return np.ascontiguousarray(values.T)

    def combine(self, coefficients: Array, s: Array, derivative: int = 0) -> Array:
        """(points, functions): the splines with coefficients (size, functions)."""
        index, values = self.index(self.cell(s)), self.local(s, derivative)
        total = np.zeros((len(s), coefficients.shape[1]))
        for rows, column in zip(index.T, values.T, strict=True):
            total += column[:, None] * coefficients[rows]
        return total

    def gram(self, values: Array, weights: Array) -> Array:
        """The matrix sum_t weights_t f(t) f(t)^T, given `local` at the same number of nodes in each cell."""
        values = values.reshape(self.cells, -1, self.degree + 1)
        blocks = (values * weights.reshape(self.cells, -1, 1)).swapaxes(1, 2) @ values
        index = self.index(np.arange(self.cells))
        flat = index[:, :, None] * self.size + index[:, None, :]
        return np.bincount(flat.ravel(), blocks.ravel(), self.size**2).reshape(self.size, self.size)
