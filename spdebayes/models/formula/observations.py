"""A formula model's data in the forms that `engine.latent` takes: sums of squares, or counts at nodes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.hyper import Hyperparameter
from spdebayes.engine.latent.design import Design, Run
from spdebayes.engine.latent.model import Squares
from spdebayes.engine.latent.prior import Log, Prior, Unknown
from spdebayes.models.formula.axis import Axis
from spdebayes.models.likelihoods.likelihood import RowData
from spdebayes.models.likelihoods.poisson import poisson_law

_PLAIN_ROUNDING, _ROUNDING, _EXACT = 5e-8, 5e-7, 3e-5
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(4)
_TO_NODES = np.linalg.inv(np.vander(_NODES, increasing=True))
"""The powers of a place in a cell, times this, interpolate a cubic from its values at the nodes."""


def least_noise(weights: Array, has_splines: bool) -> float:
    """In sds of y. Below this, rounding swamps the evidence, and exact data would drive the noise to zero.

    Rounding comes from the heaviest rows, while a typical row shows whether the data are exact.
    """
    heavy, usual = np.sqrt([weights.mean(), np.median(weights)])
    if not has_splines:  # whose own errors, and whose precision's rounding, are far larger
        return float(_PLAIN_ROUNDING * math.sqrt(len(weights)) * heavy)
    return float(max(_ROUNDING * math.sqrt(len(weights)) * heavy, _EXACT * min(usual, heavy)))


def gaussian_squares(
    prior: Prior,
    runs: Sequence[Run],
    y: Array,
    weights: Array,
    noise: Unknown,
    memory: Unknown | None,
    unit: float,
    power: float,
    least: float,
) -> tuple[list[Squares], Log]:
    """Minus the log-likelihood of Gaussian noise, and its normaliser. y is in `unit`s, and the noise is not.

    A free noise stays above `least` units.

    With a memory, the errors e are correlated by rho from row to row, and the sum of squares is
    (sum e[i]**2 - rho sum e[i - 1]**2) / (1 + rho) + rho sum (e[i] - e[i - 1])**2 / (1 - rho**2).
    """
    rows, floor = len(y), least if isinstance(noise, Hyperparameter) else 0.0
    log_sd = prior.log(noise, lambda value: np.log(np.hypot(value / unit, floor)))
    normaliser = rows * log_sd + float(
        rows * math.log(math.sqrt(2 * math.pi) * unit) - np.log(weights).sum() / 2
    )
    precision = -2 * log_sd + math.log(power)
    if memory is None:
        return [Squares(precision, Design(runs), weights, y)], power * normaliser
    rho = prior.log(memory, lambda value: -1 / value)
    above = prior.log(memory, lambda value: np.log1p(np.exp(-1 / value)))
    below = prior.log(memory, lambda value: np.log(-np.expm1(-1 / value)))
    roots, index = np.sqrt(weights), np.arange(rows)
    scaled, before = [run.times(roots) for run in runs], np.maximum(index - 1, 0)
    steps = Design([*scaled, *(run.lagged().times(-np.ones(rows)) for run in scaled)])
    # The first row has no row before it, which cancels its term in the second sum.
    ends = -weights * ((index < rows - 1) - 1.0 * (index == 0))
    squares = [
        Squares(precision - above, design := Design(runs), weights, y),
        Squares(precision + rho - above, design, ends, y),
        Squares(precision + rho - above - below, steps, np.ones(rows), roots * y - (roots * y)[before]),
    ]
    return squares, power * (normaliser + (rows - 1) / 2 * (above + below))


@dataclass(frozen=True, eq=False)
class Nodes:
    """A rule for integrals across an axis's window, which is exact for the spline's own pieces."""

    axis: Axis

    @property
    def x(self) -> Array:
        """(nodes, 1)."""
        return self.axis.value((np.arange(self.axis.cells)[:, None] + (_NODES + 1) / 2).reshape(-1, 1))

    @property
    def masses(self) -> Array:
        """They add up to 1, evenly along the warped axis."""
        return np.tile(_NODE_WEIGHTS / 2 / self.axis.cells, self.axis.cells)

    def log_stretch(self, x: Array) -> Array:
        """The logarithm of that share for each unit of x."""
        return -np.log(self.axis.cell_width(x) * self.axis.cells)

    def _events(self, x: Array, weights: Array) -> Array:
        """(cells, node): counts at the nodes, over which any cubic has the sum that it has over the points.

        A negative count rewards a spike between the nodes. The prior outweighs that for a few points, but not
        for a crowd. So in a cell that would need a count below -1, each point is shared between its two
        nearest nodes instead, which blurs it slightly.
        """
        place, cells = self.axis.place(x), self.axis.cells
        cell = np.clip(place.astype(int), 0, cells - 1)
        within = 2 * (place - cell) - 1
        moments = [np.bincount(cell, weights * within**power, cells) for power in range(len(_NODES))]
        exact = np.transpose(moments) @ _TO_NODES
        is_unfit = exact.min(1) < -1
        chosen = is_unfit[cell]
        cell, within, weights = cell[chosen], within[chosen], weights[chosen]
        for node, hat in enumerate(np.eye(len(_NODES))):
            exact[is_unfit, node] = np.bincount(cell, weights * np.interp(within, _NODES, hat), cells)[
                is_unfit
            ]
        return exact

    def of_points(self, x: Array, weights: Array, step: float) -> RowData:
        """Points as counts at the nodes. Each counts through the mean of f over its rounding `step`."""
        axis = self.axis
        if step:
            x, members = np.unique(x, return_inverse=True)
            x = np.clip(np.add.outer(x, _NODES * step / 2), *axis.window).ravel()
            weights = np.outer(np.bincount(members, weights), _NODE_WEIGHTS / 2).ravel()
        events, constant = self._events(x, weights), float(weights @ self.log_stretch(x))
        guess = np.repeat(
            np.log((events.sum(1) + min(0.5, weights.sum() / axis.cells / 4)) * axis.cells), len(_NODES)
        )
        return RowData([events.ravel(), self.masses], guess, constant, law=poisson_law)
