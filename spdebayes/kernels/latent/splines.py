"""Cubic B-splines on uneven knots."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels.compile import kernel


@kernel
def splines(knots: Array, places: Array) -> tuple[Array, Array]:
    """The first of the four splines at each place, and their values (places, 4), by de Boor's recurrence.

    Most knots are the whole numbers from 0 up, which tells where to start looking.
    """
    starts, values = np.empty(len(places), np.int64), np.empty((len(places), 4))
    zero, last = np.searchsorted(knots, 0.0), len(knots) - 5
    for i, place in enumerate(places):
        span = min(max(zero + int(place) if abs(place) < last else 3, 3), last)
        while span > 3 and knots[span] > place:
            span -= 1
        while span < last and knots[span + 1] <= place:
            span += 1
        starts[i], values[i, 0] = span - 3, 1.0
        for degree in range(3):
            carried = 0.0
            for k in range(degree + 1):
                after, before = knots[span + k + 1] - place, place - knots[span - degree + k]
                share = values[i, k] / (after + before)
                values[i, k], carried = carried + after * share, before * share
            values[i, degree + 1] = carried
    return starts, values
