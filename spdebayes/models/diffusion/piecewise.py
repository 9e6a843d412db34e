"""Functions on an interval as piecewise polynomials, to integrate, differentiate and invert them.

SciPy's `PPoly` does most of this, but importing scipy.interpolate would add about 0.2 s, or 5%, to a fit of
5000 steps. It also has to search for a point's cell, which equal cells give by a division.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import TypeAlias

import numpy as np
from numpy.polynomial import legendre, polynomial
from numpy.typing import ArrayLike

from spdebayes.core.arrays import Array

Function: TypeAlias = Callable[[Array], Array]
Interval: TypeAlias = tuple[float, float]

_CELLS, _ORDER = 512, 8


@cache
def gauss_rule(order: int) -> tuple[Array, Array]:
    """Gauss nodes and weights on [-1, 1]."""
    return legendre.leggauss(order)


def quadrature(cells: int, order: int, interval: Interval = (0.0, 1.0)) -> tuple[Array, Array]:
    """Nodes and weights (cells * order,) of the Gauss rule on equal cells."""
    nodes, weights = gauss_rule(order)
    width = (interval[1] - interval[0]) / cells
    points = interval[0] + width * (np.arange(cells)[:, None] + (nodes + 1) / 2)
    return points.ravel(), np.tile(weights * width / 2, cells)


@dataclass(frozen=True, eq=False)
class Piecewise:
    """One polynomial on each of several equal cells. A smooth function is held to rounding error."""

    coefficients: Array
    """(order, cells): of the powers of a local coordinate that runs from -1 to 1."""
    interval: Interval

    @classmethod
    def of(cls, function: Function, interval: Interval) -> "Piecewise":
        points = quadrature(_CELLS, _ORDER, interval)[0]
        values = np.broadcast_to(function(points), points.shape).reshape(_CELLS, _ORDER)
        powers = polynomial.polyvander(gauss_rule(_ORDER)[0], _ORDER - 1)
        return cls(np.linalg.solve(powers, values.T), interval)

    @property
    def _width(self) -> float:
        return (self.interval[1] - self.interval[0]) / _CELLS

    def __call__(self, x: ArrayLike) -> Array:
        position = (np.asarray(x, dtype=float) - self.interval[0]) / self._width
        cell = np.clip(position.astype(int), 0, _CELLS - 1)
        local = 2 * (position - cell) - 1
        total = self.coefficients[-1][cell]
        for row in self.coefficients[-2::-1]:
            total *= local
            total += row[cell]
        return total

    def __truediv__(self, divisor: float) -> "Piecewise":
        return Piecewise(self.coefficients / divisor, self.interval)

    def derivative(self) -> "Piecewise":
        return Piecewise(polynomial.polyder(self.coefficients, scl=2 / self._width), self.interval)

    def integral(self) -> "Piecewise":
        """The integral from the lower end to x."""
        coefficients = polynomial.polyint(self.coefficients, lbnd=-1, scl=self._width / 2)
        coefficients[0, 1:] += np.cumsum(coefficients.sum(0))[:-1]
        return Piecewise(coefficients, self.interval)

    @property
    def end(self) -> float:
        """The value at the upper end."""
        return float(self.coefficients[:, -1].sum())

    def inverse(self, values: ArrayLike) -> Array:
        """Where a smooth, strictly increasing function takes these values."""
        grid = np.linspace(*self.interval, 8 * _CELLS + 1)
        x, slope = np.interp(np.asarray(values, dtype=float), self(grid), grid), self.derivative()
        for _ in range(2):
            x = np.clip(x - (self(x) - values) / slope(x), *self.interval)
        return x
