"""Distribution-free intervals for quantiles, and the two-level radius of Definition 2.1.

Ranks count from 1. Rank 0 stands for zero and rank N + 1 for infinity.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.results import Result

ERROR = 0.025
"""The chance that an interval misses, on each side."""
_UPPER_SLACK = 1 / 4


@dataclass(frozen=True, repr=False)
class Interval(Result):
    estimate: float
    lower: float
    upper: float


def binomial_cdf(count: int, level: float) -> tuple[int, Array]:
    """(first, P(Binomial(count, level) <= first + i)), over the stretch in which it is neither 0 nor 1."""
    if level >= 1:
        return count, np.ones(1)
    reach = 40 + 10 * math.sqrt(count * level * (1 - level))
    first, last = max(0, int(count * level - reach)), min(count, int(count * level + reach))
    j = np.arange(first, last)
    log_mass = np.append(0.0, np.cumsum(np.log((count - j) / (j + 1) * (level / (1 - level)))))
    cdf = np.cumsum(np.exp(log_mass - log_mass.max()))
    return first, cdf / cdf[-1]


def point_rank(count: int, level: float) -> int:
    """The ceiling of count * level, which rounding must not raise: 100 * 0.55 is above 55 in floats."""
    return min(count, max(1, math.ceil(count * level * (1 - 1e-14))))


@lru_cache(maxsize=64)
def upper_rank(count: int, level: float, error: float = ERROR) -> int:
    """The least rank whose value falls short of the `level` quantile with probability at most `error`."""
    first, cdf = binomial_cdf(count, level)
    return first + int(np.searchsorted(cdf, 1 - error)) + 1


@lru_cache(maxsize=64)
def lower_rank(count: int, level: float, error: float = ERROR) -> int:
    """The greatest rank whose value exceeds the `level` quantile with probability at most `error`."""
    first, cdf = binomial_cdf(count, level)
    return first + int(np.searchsorted(cdf, error, side="right"))


def fewest_values(level: float, error: float = ERROR) -> int:
    """How many independent values give a finite upper bound on the `level` quantile."""
    return math.ceil(math.log(error) / math.log(min(level, 1 - 2**-53)))


def at_rank(values: Array, rank: int) -> float:
    if not 0 < rank <= len(values):
        return math.inf if rank else 0.0
    return float(np.partition(values, rank - 1)[rank - 1])


def quantile_interval(values: Array, delta: float, below: float = ERROR, above: float = ERROR) -> Interval:
    """The 1 - delta quantile of independent values, such as the exact radii of independent data sets.

    `below` and `above` are the chances that it lies beyond the lower and the upper limit.
    """
    count, level = len(values), 1 - delta
    ranks = point_rank(count, level), lower_rank(count, level, below), upper_rank(count, level, above)
    return Interval(*(at_rank(values, rank) for rank in ranks))


def inner_interval(distances: Array, delta: float) -> Interval:
    """One data set's radius from independent draws, with the loose limits that `two_level_radius` needs."""
    return quantile_interval(distances, delta, below=delta / 5, above=_UPPER_SLACK)


def two_level_radius(estimates: Array, lowers: Array, uppers: Array, delta: float) -> Interval:
    """Definition 2.1's least radius, from the fields of `inner_interval` for independent data sets.

    The interval covers it with probability at least 1 - 2 ERROR, whatever the laws.
    """
    count = len(estimates)
    return Interval(
        at_rank(estimates, point_rank(count, 1 - delta)),
        at_rank(lowers, lower_rank(count, (1 - delta) * (1 - delta / 5))),
        at_rank(uppers, upper_rank(count, 1 - delta * (1 - _UPPER_SLACK))),
    )
