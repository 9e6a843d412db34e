"""How finely the points of a pattern were recorded."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.models.priors.quadrature import whole_sum

_SEED = 0x5EED_CE11
"""None that a user would simulate points with, since their own draws would move them in step."""


def _step(values: Array) -> float:
    distinct = np.unique(values)
    if len(distinct) > 0.9 * len(values) or len(distinct) < 2:
        return 0.0
    return float(np.quantile(np.diff(distinct), 0.25, method="lower"))


def rounding(x: Array) -> Array:
    """(dimension,): the step that each axis of x (rows, dimension) was rounded to, or 0 if it has few ties.

    In the plane, rounding ties one coordinate at a time. A point that is merely listed twice shows none.
    """
    steps = np.array([_step(axis) for axis in x.T])
    if x.shape[1] == 2 and steps.any():
        steps *= [_step(axis) > 0 for axis in whole_sum(x, np.ones(len(x))).nodes.T]
    return steps


def unrounded(x: Array, steps: Array) -> Array:
    """Each point moved at random within its cell, which keeps the comb of rounding out of any count."""
    return x + np.random.default_rng(_SEED).uniform(-0.5, 0.5, x.shape) * steps


def heaping(values: Array) -> float:
    """The step that most values were rounded to, where some were rounded more coarsely than others; or 0.

    A value that is given often stands for those up to the next that is given about as often.
    """
    if not (finest := _step(values)):
        return 0.0
    distinct, counts = np.unique(values, return_counts=True)
    gaps = np.full(len(distinct), finest)
    for level in 2 ** np.arange(2, int(np.log2(counts.max())) + 1):
        if (peers := counts >= level / 2).sum() > 1:
            apart = np.diff(distinct[peers], prepend=-np.inf, append=np.inf)
            gaps[peers] = np.where(counts[peers] >= level, np.minimum(apart[:-1], apart[1:]), gaps[peers])
    return float(np.quantile(gaps, 0.75, weights=counts, method="inverted_cdf"))
