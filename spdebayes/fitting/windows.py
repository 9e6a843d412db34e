"""Where data could have been seen, if the user does not say."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.fitting.rounding import rounding
from spdebayes.models.likelihoods.likelihood import Likelihood

RANGE_AS_REGION = "the region searched is taken to be the points' range; if it was larger, give --window"


def default_window(likelihood: Likelihood, x: Array) -> Array:
    """(dimension, 2): the range of x, with the margins that a pattern calls for."""
    ends = []
    for axis, step in zip(x.T, rounding(x) / 2, strict=True):
        low, high = axis.min(), axis.max()
        margins = np.zeros(2)
        if likelihood.IS_MAP:
            margins += max((high - low) / len(axis), step)
        elif likelihood.IS_NORMALISED:
            # The outermost values lie close together at a sharp edge, and far apart in a tail.
            inner = min(4, len(axis) // 2)
            near = np.partition(axis, [inner, -1 - inner])[[inner, -1 - inner]]
            margins += np.minimum(np.abs(near - [low, high]), 0.2 * (high - low)) + step
        start = low - margins[0]
        # Quantities that are never negative, and come near zero, seldom could be.
        ends.append([max(start, 0.0) if low > 0 or low == step == 0 else start, high + margins[1]])
    return np.array(ends)
