"""The finest detail that a pattern's points can show, which `fit` does not go beyond.

Nothing in an even pattern tells against faint detail between its points. In the plane, following the prior
there would take thousands of modes, of which the data say nothing.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.fitting.rounding import rounding
from spdebayes.models.functions.function_problem import FunctionProblem
from spdebayes.models.likelihoods import likelihood_of

_NEIGHBOURS = 16
"""The fewest separate points that make a feature of a surface."""
_SPACINGS = 1.5
"""Half the shortest wave, in spacings of the points where they are densest."""
_FAINT = 0.6
"""Below this amplitude a feature shows only if it is wider in proportion, and so holds more points."""
_COARSEST = 1 / 8
"""Of the points' range, however few they are."""
_MOST_ROWS = 20_000
"""More points show all that the most modes resolve."""


def resolution(settings: Any, x: Array, amplitude: float = 1.0) -> Array:
    """(dimension,): half the shortest wavelength that the points x show along each axis, or 0.

    Under a fixed length scale, and on an interval, only their rounding limits it.
    """
    steps, ranges = rounding(x), np.ptp(x, axis=0)
    if x.shape[1] != 2 or len(x) > _MOST_ROWS or not ranges.all() or isinstance(settings.length, float):
        return steps
    from scipy.spatial import KDTree

    units = np.full(2, np.sqrt(ranges.prod())) if likelihood_of(settings).IS_MAP else ranges
    unit, count = (x - x[0]) / units, min(round(_NEIGHBOURS * (settings.multiplicity or 1)), len(x) - 1)
    spacing = KDTree(unit).query(unit, [count + 1])[0].min() * np.sqrt(np.pi / _NEIGHBOURS)
    # In coarse steps, so that one pilot fit agrees with the next.
    widening = 2 ** (round(2 * np.log2(max(_FAINT / amplitude, 1))) / 2)
    return np.maximum(steps, units * min(_SPACINGS * spacing * widening, _COARSEST))


def fitted_resolution(problem: FunctionProblem, values: Mapping[str, float]) -> Array:
    """The same at a fit's hyperparameters. Rows with a response set no limit."""
    if problem.data.y is not None:
        return np.zeros(1)
    return resolution(problem.settings, problem.x, values["amplitude"])
