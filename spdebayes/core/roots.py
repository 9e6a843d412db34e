"""Roots and minima of a vectorised function of one variable.

Importing scipy.optimize for these would add about 0.25 s to `bounds`, `analyze` and a study, which is a
tenth to a fifth of their time. `crossing` also finds the last of several roots, which `brentq` need not.
"""

from collections.abc import Callable

import numpy as np

from spdebayes.core.arrays import Array

_GRID = np.linspace(0, 1, 33)


def crossing(function: Callable[[Array], Array], low: float, high: float) -> float:
    """Where a function that is negative at `low` and not at `high` last turns so, to rounding error."""
    for _ in range(40):
        x = low + (high - low) * _GRID
        below = np.flatnonzero(function(x[1:-1]) < 0)
        last = below[-1] + 1 if len(below) else 0
        low, high = x[last], x[last + 1]
        if high - low <= 4e-16 * abs(high):
            break
    return float(high)


def minimum(function: Callable[[Array], Array], low: float, high: float) -> tuple[float, float]:
    """The place and the value of the least value in [low, high]."""
    x = np.linspace(low, high, 1025)
    for _ in range(6):
        if np.isnan(values := function(x)).all():
            raise FloatingPointError("the function is nowhere a number")
        best = int(np.nanargmin(values))
        low, high = x[max(best - 1, 0)], x[min(best + 1, len(x) - 1)]
        x = low + (high - low) * _GRID
    return float(x[16]), float(function(x[16:17])[0])
