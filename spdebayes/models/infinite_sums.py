"""Infinite sums over modes, from a few thousand terms, and the truncation that they allow."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.core.limits import MAX_MODES

_OCTAVES, _GROUP = 42, 7
# The four-point Gauss-Legendre rule on [0, 1].
_SPREADS = np.sqrt(3 / 7 + np.array([2, -2, -2, 2]) / 7 * math.sqrt(6 / 5))
_NODES = (1 + np.array([-1, -1, 1, 1]) * _SPREADS) / 2
_WEIGHTS = (18 + np.array([-1, 1, 1, -1]) * math.sqrt(30)) / 72

TINY = 1e-300
"""Below this, a variance has as good as underflowed."""
OMITTED_SHARE = 0.005
"""By default the modes left out hold at most this share of the mean squared distance."""
OMITTED_SCATTER = 0.001
"""Past `_MANY_MODES`, it is enough that the sd of what they add is below this share: its mean is added."""
_FEW_MODES, _MANY_MODES = 16, 4096


@dataclass(frozen=True)
class Extent:
    """A sequence's sum, infimum and supremum."""

    total: float
    least: float
    largest: float


@dataclass(frozen=True, eq=False)
class SumRule:
    """A quadrature rule for a sum over k, with whole numbers as nodes so that (-1)**k has a value."""

    k: Array
    weights: Array

    def weighted(self, terms: Array, sobolev: float) -> Array:
        """Non-negative terms times k**(2 sobolev). A zero stays zero where that overflows."""
        with np.errstate(all="ignore"):
            return np.where(terms > 0, terms * self.k ** (2 * sobolev), 0.0)

    def total(self, terms: Array) -> float:
        """The sum of non-negative terms, given at `k`; infinite if it diverges."""
        with np.errstate(invalid="ignore", over="ignore"):
            weighted = terms * self.weights
        first, middle, last = weighted[-3 * 8 * _GROUP :].reshape(3, -1).sum(axis=1)
        total = float(weighted.sum())
        if not math.isfinite(total):
            return math.inf
        if last <= 1e-17 * total:
            return total
        if last >= 0.999 * middle:
            return math.inf
        ratio = float(last / middle)
        if ratio > 0.5 and last * first > 1.002 * middle**2:
            # Slower than any power of k: the octaves' sums fall like a power of their number.
            octave = math.log2(self.k[-1])
            power = math.log(ratio) / math.log((octave - 1.5 * _GROUP) / (octave - 0.5 * _GROUP))
            if power < 1.1:
                return math.inf
            ratio = (1 - _GROUP / octave) ** (power - 1)
        return total + float(last) * ratio / (1 - ratio)

    def extent(self, values: Array) -> Extent:
        """Of the non-negative sequence whose values are its terms before `k`, and then those at `k`.

        One that still grows over the last octaves is unbounded, and one that still falls tends to zero.
        """
        head, terms = np.split(values, [-len(self.k)])
        before, last = np.split(values, [-8 * _GROUP])
        least = min(before.min(), last.min()) if last.min() >= 0.99 * before.min() else 0.0
        largest = max(before.max(), last.max()) if last.max() <= 1.01 * before.max() else math.inf
        return Extent(float(head.sum()) + self.total(terms), float(least), float(largest))


@lru_cache(maxsize=32)
def beyond(modes: int, exact: int = 2048) -> SumRule:
    """The rule for k > modes: `exact` terms one by one, then the integral over log k of the rest."""
    edge = modes + exact + 0.5
    x = (edge * 2.0 ** (np.arange(_OCTAVES)[:, None] + _NODES)).ravel()
    mass = x * math.log(2) * np.tile(_WEIGHTS, _OCTAVES)
    below = np.floor(x)
    far = np.stack([below, below + 1], axis=1).ravel()
    shares = np.stack([mass * (1 - (x - below)), mass * (x - below)], axis=1).ravel()
    return SumRule(np.append(np.arange(modes + 1.0, edge), far), np.append(np.ones(exact), shares))


def enough_modes(series: SumRule, risk: Array) -> int:
    """The truncation after which omitted modes do not matter. `risk` is each mode's mean squared error."""
    total = series.total(risk)
    left = total - np.cumsum(risk * series.weights)
    modes = series.k[left <= OMITTED_SHARE * total].min(initial=math.inf)
    if modes > _MANY_MODES:
        variance = 2 * np.cumsum((risk**2 * series.weights)[::-1])[::-1]
        steady = series.k[variance <= (OMITTED_SCATTER * total) ** 2].min(initial=math.inf)
        modes = min(modes, max(steady, _MANY_MODES))
    if modes > MAX_MODES:
        raise InputError(f"this model needs more than the limit of {MAX_MODES} modes; set model.modes")
    return max(_FEW_MODES, 8 * math.ceil(modes / 8))


def continued(values: Array) -> Array:
    """Far out, a formula may give inf/inf or 0 * inf. Such terms repeat the last one that has a value."""
    known = ~np.isnan(values)
    if known.all():
        return values
    return values[np.maximum.accumulate(np.where(known, np.arange(len(values)), 0))]


def past_underflow(values: Array, source: Array) -> Array:
    """Values mean nothing once their source has underflowed, so from there they follow their trend.

    A source that drops to zero from a moderate size is meant to.
    """
    end = int(np.argmax(source < TINY))
    if end < 2 or source[end - 1] > 1e-100:
        return values
    last, earlier = values[end - 1], values[end // 2 - 1]
    limit = 0.0 if last <= earlier / 2 else math.inf if last > 2 * earlier else last
    return np.append(values[:end], np.full(len(values) - end, limit))
