"""A smooth function of one number, from its table: exact for a cubic, and otherwise to fourth order."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels.compile import inline


@inline
def cubic_weights(place: float, knots: int) -> tuple[int, tuple[float, ...], tuple[float, ...]]:
    """The first of the four knots around a place, their weights, and the weights' derivatives.

    Knot i is at place i. Beyond the table the weights are not numbers.
    """
    inside = 0 <= place <= knots - 1
    first = min(max(int(place) - 1, 0), knots - 4) if inside else knots // 2 - 2
    a = place - first if inside else np.nan
    b, c, d = a - 1, a - 2, a - 3
    ab, ac, ad, bc, bd, cd = a * b, a * c, a * d, b * c, b * d, c * d
    weights = (-b * c * d / 6, a * c * d / 2, -a * b * d / 2, a * b * c / 6)
    return first, weights, (-(bc + bd + cd) / 6, (ac + ad + cd) / 2, -(ab + ad + bd) / 2, (ab + ac + bc) / 6)


@inline
def interpolate(table: Array, x: float) -> tuple[float, float]:
    """The value and the slope at x. `table` is the first knot, the step between knots, and the values."""
    first, weights, rates = cubic_weights((x - table[0]) / table[1], len(table) - 2)
    value = slope = 0.0
    for i in range(4):
        value += weights[i] * table[2 + first + i]
        slope += rates[i] * table[2 + first + i]
    return value, slope / table[1]
