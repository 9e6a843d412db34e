"""A formula model's data in the forms that `engine.latent` takes: sums of squares, pooled rows, or nodes."""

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
from spdebayes.models.formula.smooths import SmoothTerm, Trend
from spdebayes.models.formula.terms import Term
from spdebayes.models.likelihoods.likelihood import RowData

_FEWEST_PARTS = 16
_MOST_POOLS, _WORTHWHILE = 16, 0.75
"""For each row: the pools that could be occupied, and those that are, beyond which rows stay apart."""
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(4)
_TO_NODES = np.linalg.inv(np.vander(_NODES, increasing=True))
"""The powers of a place in a cell, times this, interpolate a cubic from its values at the nodes."""


def least_noise(y: Array, weights: Array) -> float:
    """Below this, rounding swamps the evidence, and exact data would drive the noise to zero."""
    size = math.sqrt(np.mean(weights * (y - np.average(y, weights=weights)) ** 2))
    return size * max(3e-5, 1e-6 * math.sqrt(len(y)))


def gaussian_squares(
    prior: Prior,
    runs: Sequence[Run],
    y: Array,
    weights: Array,
    noise: Unknown,
    memory: Unknown | None,
    unit: float,
    power: float,
) -> tuple[list[Squares], Log]:
    """Minus the log-likelihood of Gaussian noise, and its normaliser. y is in `unit`s, and the noise is not.

    With a memory, the errors e are correlated by rho from row to row, and the sum of squares is
    (sum e[i]**2 - rho sum e[i - 1]**2) / (1 + rho) + rho sum (e[i] - e[i - 1])**2 / (1 - rho**2).
    """
    rows, floor = len(y), least_noise(y, weights) if isinstance(noise, Hyperparameter) else 0.0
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


def _pools(x: Array, terms: Sequence[Term], exact: Sequence[int], parts: float) -> Array | None:
    """A number for each row, shared by those that the terms cannot tell apart. None if few are shared."""
    splines = [term for term in terms if isinstance(term, SmoothTerm)]
    columns = {index for term in terms if not isinstance(term, SmoothTerm | Trend) for index in term.columns}
    columns |= {*exact, *(term.columns[-1] for term in splines if term.smooth.by)}
    places = [axis.place(v) for term in splines for axis, v in zip(term.axes, term.arguments(x), strict=True)]
    if math.prod(parts * place.max() + 1 for place in places) > _MOST_POOLS * len(x):
        return None
    pools = np.zeros(len(x), int)
    for place in places:
        part = (parts * place + 1e-6).astype(int)
        pools = pools * (part.max() + 1) + part
    pools = (np.cumsum(np.bincount(pools) > 0) - 1)[pools]
    for index in sorted(columns):
        values, codes = np.unique(x[:, index], return_inverse=True)
        pools = np.unique(pools * len(values) + codes, return_inverse=True)[1]
    return pools if pools.max() < _WORTHWHILE * len(x) else None


def pooled(
    x: Array, rows: RowData, terms: Sequence[Term], exact: Sequence[int], information: float
) -> tuple[Array, RowData]:
    """Fewer rows with the same likelihood, for a law whose observations add up. `exact` columns must be equal.

    Rows within one part of a spline's cell count as lying at their mean. That costs about information / parts**2
    times (the change of f across a cell)**2 / 24 of the log-likelihood, which these parts keep far below 1.
    """
    if (pools := _pools(x, terms, exact, max(_FEWEST_PARTS, math.ceil(math.sqrt(information) / 2)))) is None:
        return x, rows
    counts, member = np.bincount(pools), np.zeros(pools.max() + 1, int)
    member[pools] = np.arange(len(x))
    masses = rows.observed[-1] + 1e-300
    # About one member, so that a column which is equal within the pool stays exactly so.
    shifts = [
        np.bincount(pools, masses * away) / np.bincount(pools, masses) for away in (x - x[member][pools]).T
    ]
    observed = [np.bincount(pools, column) for column in rows.observed]
    return x[member] + np.transpose(shifts), rows._replace(
        observed=observed, guess=np.bincount(pools, rows.guess) / counts
    )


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

    def of_points(self, x: Array, weights: Array, step: float) -> RowData:
        """Points as counts at the nodes. Each counts through the mean of f over the `step` it was rounded to."""
        axis, events, constant = self.axis, np.zeros((self.axis.cells, len(_NODES))), 0.0
        for shift, share in zip(_NODES * step / 2, _NODE_WEIGHTS / 2, strict=True) if step else [(0.0, 1.0)]:
            moved = np.clip(x + shift, *axis.window)
            place = axis.place(moved)
            cell = np.clip(place.astype(int), 0, axis.cells - 1)
            within = 2 * (place - cell) - 1
            moments = [np.bincount(cell, weights * within**power, axis.cells) for power in range(len(_NODES))]
            events += share * np.transpose(moments) @ _TO_NODES
            constant += share * weights @ self.log_stretch(moved)
        guess = np.repeat(
            np.log((events.sum(1) + min(0.5, weights.sum() / axis.cells / 4)) * axis.cells), len(_NODES)
        )
        return RowData([events.ravel(), self.masses], guess, constant)
