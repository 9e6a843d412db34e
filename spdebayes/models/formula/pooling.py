"""Fewer rows with the same likelihood: those in one small part of a cell count as lying at their mean.

The log-likelihood loses about information / parts**2 times (the change of f across a cell)**2 / 24. The
parts are so many that this stays far below 1.
"""

import math
from collections.abc import Sequence

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels import vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import kernel
from spdebayes.models.formula.smooths import SmoothTerm, Trend
from spdebayes.models.formula.terms import Term
from spdebayes.models.likelihoods.likelihood import RowData

_FEWEST_PARTS = 16
_MOST_POOLS, _WORTHWHILE = 16, 0.75
"""For each row: the pools that could be occupied, and those that are, beyond which rows stay apart."""


def find_pools(x: Array, terms: Sequence[Term], exact: Sequence[int], information: float) -> Array | None:
    """A number for each row, shared by those that the terms cannot tell apart. None if few are shared.

    The columns `exact` must be equal. `information` is the precision of the data on a constant f.
    """
    parts = max(_FEWEST_PARTS, math.ceil(math.sqrt(information) / 2))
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


def _means(pools: Array, weights: Array, columns: Array) -> Array:
    """(pools, columns). They are taken about one member, so that a column which is equal stays exactly so."""
    member, weights = np.zeros(pools.max() + 1, int), weights + 1e-300
    member[pools] = np.arange(len(pools))
    shifts = [np.bincount(pools, weights * away) for away in (columns - columns[member][pools]).T]
    return columns[member] + np.transpose(shifts / np.bincount(pools, weights))


def pooled_counts(x: Array, rows: RowData, pools: Array) -> tuple[Array, RowData]:
    """For a law whose events and masses add up."""
    observed = [np.bincount(pools, column) for column in rows.observed]
    guess = np.bincount(pools, rows.guess) / np.bincount(pools)
    return _means(pools, rows.observed[-1], x), rows._replace(observed=observed, guess=guess)


@kernel
def _normal_law(predictors: Array, observed: Array, terms: Array, _flags: int) -> None:
    wide_vectors()
    f, log_sd = predictors[0], predictors[1]
    mean, count, weight, squares = observed[0], observed[1], observed[2], observed[3]
    for i in range(len(terms)):
        precision, error = vmath.exp(-2 * log_sd[i]), mean[i] - f[i]
        misfit = precision * (squares[i] + weight[i] * error * error)
        terms[i], f[i], log_sd[i] = (
            count[i] * log_sd[i] + misfit / 2,
            -precision * weight[i] * error,
            count[i] - misfit,
        )


def pooled_normals(x: Array, rows: RowData, pools: Array, weights: Array) -> tuple[Array, RowData]:
    """For independent Gaussian noise: each pool's mean, count, weight, and sum of squares about that mean."""
    (y,) = rows.observed
    mean = _means(pools, weights, y[:, None])[:, 0]
    observed = [
        mean,
        *(np.bincount(pools, each) for each in (None, weights, weights * (y - mean[pools]) ** 2)),
    ]
    constant = rows.constant + np.log(weights).sum() / 2
    return _means(pools, weights, x), RowData(observed, mean, constant, [0.0, 0.0], _normal_law)
