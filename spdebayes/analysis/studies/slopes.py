"""Slopes against ln n, with intervals that carry the uncertainty of each point."""

from collections.abc import Sequence

import numpy as np

from spdebayes.analysis.ranks import ERROR
from spdebayes.core.arrays import Array

RESAMPLES = 2000


def plausible_quantiles(values: Array, delta: float, rng: np.random.Generator) -> Array:
    """(RESAMPLES,): values of the logarithm of the 1 - delta quantile, as likely as the sample makes them.

    Whatever the law, Binomial(count, 1 - delta) of the values lie below the quantile. It is placed evenly
    in the gap that this gives, or beyond the extremes in an exponential tail fitted to the outer values.
    """
    ranked, count = np.log(np.sort(values)), len(values)
    outer = max(1, min(count // 2, 10))
    below = rng.binomial(count, 1 - delta, RESAMPLES)
    inside = np.interp(below - rng.random(RESAMPLES), np.arange(count), ranked)
    # The tail's scale is itself an estimate, from `outer` values.
    beyond = rng.exponential(size=RESAMPLES) * outer / rng.gamma(outer, size=RESAMPLES)
    high, low = (np.mean(ranked[-outer:]) - ranked[-outer - 1], ranked[outer] - np.mean(ranked[:outer]))
    return inside + beyond * (high * (below == count) - low * (below == 0))


def line(sizes: Sequence[float], logarithms: Array) -> tuple[Array, Array]:
    """The least-squares slopes and intercepts against ln n, for each column of (sizes, ...)."""
    x = np.log(np.array(sizes, dtype=float))
    slope = (x - x.mean()) @ logarithms / np.sum((x - x.mean()) ** 2)
    return slope, logarithms.mean(0) - slope * x.mean()


def slope_of(sizes: Sequence[float], values: Sequence[float | None]) -> float | None:
    known = np.array(values, dtype=float)
    return float(line(sizes, np.log(known))[0]) if (np.isfinite(known) & (known > 0)).all() else None


def interval(sizes: Sequence[float], plausible: Sequence[Array]) -> tuple[float, float]:
    """From each point's plausible logarithms. Points are independent, so their draws pair off in order."""
    lower, upper = np.quantile(line(sizes, np.array(plausible))[0], [ERROR, 1 - ERROR])
    return float(lower), float(upper)
