"""What a fitted function leaves unexplained, and statistics that find structure in it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.fitting.misfit import Excess
from spdebayes.fitting.rounding import rounding, unrounded
from spdebayes.models.functions.function_problem import FunctionProblem
from spdebayes.models.priors.quadrature import product

_FINE = 1 << 15
"""Beyond twice this many rows, a function on an interval is interpolated from a grid of this size."""
_REGIONS = 64
"""The parts of a window over which sampling weights are averaged."""


@dataclass(frozen=True, eq=False)
class Residuals:
    """Deviations of the rows, or of a grid's counts. If the model holds, they have these variances."""

    unit: Array
    """(rows, dimension): x, with the window mapped to the unit interval or square."""
    deviation: Array
    variance: Array
    fitted: Array
    """The expected y."""
    is_discrete: bool
    most_cells: float = math.inf
    """Along one axis: smaller cells would show the rounding of x."""

    @classmethod
    def of(cls, problem: FunctionProblem, theta: Array, values: dict[str, float]) -> "Residuals":
        """From the mean response of draws theta (draws, mode), at these hyperparameters."""
        data, likelihood = problem.data, problem.likelihood
        if data.y is None:
            return cls._of_pattern(problem, theta)
        response = _response(
            problem, theta.mean(0, keepdims=True) if likelihood.LINK == "identity" else theta, data.x
        )
        fitted = response if data.exposure is None else response * data.exposure
        deviation, variance = likelihood.residuals(data, response, values)
        return cls(_unit(problem, data.x), deviation, variance, fitted, likelihood.IS_DISCRETE)

    @classmethod
    def _of_pattern(cls, problem: FunctionProblem, theta: Array) -> "Residuals":
        x, dimension = problem.x, len(problem.window)
        side = 128 if dimension == 2 else 1 << 13
        steps, events = rounding(x), problem.data.weigh() / (problem.settings.multiplicity or 1.0)
        spread = unrounded(x, steps)
        if problem.polygon is not None:
            spread = np.where(problem.inside(spread)[:, None], spread, x)
        counts = np.bincount(_cells(_unit(problem, spread), side), events, side**dimension)
        unit = product([(np.arange(side) + 0.5) / side] * dimension)
        f = problem.latent(theta, problem.window[:, 0] + unit * np.diff(problem.window).T)
        shares = np.exp(f - f.max(1, keepdims=True))
        if problem.polygon is not None:
            shares *= problem.polygon.covered((side, side)).ravel()
        fitted = events.sum() * np.mean(shares / shares.sum(1, keepdims=True), axis=0)
        most = 1 / max(3 * np.max(steps / np.diff(problem.window).T), 1e-9)
        return cls(unit, counts - fitted, fitted * _usual_weight(problem, unit), fitted, True, most)

    def _dispersion(self, deviation: Array, variance: Array, cells: int) -> Excess:
        """Pearson's statistic, cushioned so that no nearly empty cell rules it."""
        weight = 1 / (variance + 1) if self.is_discrete else (variance > 0) / np.maximum(variance, 1)
        squares, expected = weight @ deviation**2, weight @ variance + 1e-300
        error = np.sqrt(weight**2 @ (2 * variance**2 + self.is_discrete * variance) + 1e-300)
        # The cube root of a chi-square is nearly normal, however few the cells.
        return Excess(squares / expected, 3 * expected / error * (np.cbrt(squares / expected) - 1), cells)

    @property
    def dispersion(self) -> Excess:
        """The ratio of the rows' variance to the model's."""
        return self._dispersion(self.deviation, self.variance, len(self.unit))

    @cached_property
    def clustering(self) -> list[Excess]:
        """The same for sums over equal cells, from coarse to fine. `cells` counts those along one axis."""
        dimension, found = self.unit.shape[1], list[Excess]()
        if dimension > 2:  # a sum of several terms: one column at a time
            return [e for column in self.unit.T for e in replace(self, unit=column[:, None]).clustering]
        side = 1 << int(np.log2(max(len(self.unit) / 2, 1)) / dimension)
        cells = _cells(self.unit, side)
        sums = np.array([np.bincount(cells, v, side**dimension) for v in (self.deviation, self.variance)])
        # Only what the rows' own scatter does not account for.
        own = 1.0 if self.is_discrete else max(1.0, self.dispersion.size)
        while side >= 4:
            found.append(self._dispersion(sums[0].ravel() / np.sqrt(own), sums[1].ravel(), side))
            side //= 2
            sums = sums.reshape(2, *(side, 2) * dimension).sum((2, 4)[:dimension])
        return [excess for excess in found[::-1] if excess.cells <= self.most_cells]

    @cached_property
    def standardised(self) -> Array:
        return self.deviation / np.sqrt(self.variance + 0.1 * self.is_discrete)

    def serial(self, order: Array | slice = slice(None)) -> Excess:
        """The correlation of each row with the next, with an error that allows for unequal variances."""
        rows = self.standardised[order]
        products = rows[1:] * rows[:-1]
        return Excess(
            products.sum() / (rows @ rows + 1e-300), products.sum() / np.sqrt(products @ products + 1e-300)
        )


def _unit(problem: FunctionProblem, x: Array) -> Array:
    return (x - problem.window[:, 0]) / np.diff(problem.window).T


def _cells(unit: Array, side: int) -> Array:
    # The offset keeps evenly spaced rows off the cells' edges, where rounding would decide.
    return np.clip((unit * side + 1e-6).astype(int), 0, side - 1) @ [side, 1][-unit.shape[1] :]


def _usual_weight(problem: FunctionProblem, unit: Array) -> Array | float:
    """Near each of these points: the variance of a weighted count over its mean."""
    if (weights := problem.data.weights) is None:
        return 1.0
    side = round(_REGIONS ** (1 / unit.shape[1]))
    cells = _cells(_unit(problem, problem.x), side)
    squares, totals = (np.bincount(cells, values, _REGIONS) + 1 for values in (weights**2, weights))
    return (squares / totals)[_cells(unit, side)]


def _response(problem: FunctionProblem, theta: Array, x: Array) -> Array:
    if x.shape[1] == 1 and len(x) > 2 * _FINE:
        grid = _response(problem, theta, np.linspace(problem.window[:, 0], problem.window[:, 1], _FINE + 1))
        place = _unit(problem, x)[:, 0] * _FINE
        left = np.minimum(place.astype(int), _FINE - 1)
        return grid[left] + np.diff(grid)[left] * (place - left)
    if len(theta) == 1 or len(x) > 2 * _FINE:
        return problem.likelihood.response(problem.latent(theta.mean(0), x))
    return problem.likelihood.response(problem.latent(theta, x)).mean(0)
