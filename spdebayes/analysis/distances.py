"""Moments and quantiles of a run's distances, read a block at a time so that memory does not grow."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spdebayes.analysis.ranks import lower_rank, point_rank, upper_rank
from spdebayes.core.arrays import Array

_BLOCK = 1 << 18
"""Values held at once."""
_FEWEST_GROUPS, _STRETCH_ESS = 32, 10
_NORMAL_QUANTILE = 1.959964


def blocks(distance: Any, draws: range) -> Iterator[tuple[range, Array]]:
    """These draws of an array (chain, draw), a few at a time, each as (draw, chain)."""
    width = max(1, _BLOCK // (distance.shape[0] * draws.step))
    for first in range(0, len(draws), width):
        part = draws[first : first + width]
        # HDF5 needs many times the data's size in memory to read with a stride.
        yield part, np.ascontiguousarray(distance[:, part.start : part[-1] + 1][:, :: part.step].T)


def root_moment(mean: Any, se: Any, p: int, unit: Any) -> tuple[Any, Any]:
    """(E r**p)**(1/p) and its standard error, from the mean of (r/unit)**p and its own."""
    with np.errstate(all="ignore"):
        root = mean ** (1 / p)
        return unit * root, unit * np.where(mean > 0, root * se / (p * mean), 0.0)


def moments_by_draw(distance: Any, draws: range, orders: Sequence[int]) -> Array:
    """(order, 2, draw): (E r**p)**(1/p) across the chains at each draw, and its standard error."""
    chains, parts = distance.shape[0], []
    for _, block in blocks(distance, draws):
        with np.errstate(all="ignore"):
            unit = np.maximum(block.max(axis=1), 1e-300)
            squares = (block / unit[:, None]) ** 2
            powers = [(p, squares ** (p // 2)) for p in orders]
            parts.append(
                [root_moment(x.mean(1), x.std(1) / np.sqrt(chains - 1.0), p, unit) for p, x in powers]
            )
    return np.concatenate(parts, axis=2)


@dataclass(frozen=True, eq=False)
class Pool:
    """The stationary draws, in independent groups. Draws within a group may be correlated in any way.

    Chains that are equal modulo `families` form a group. With few chains, each is cut into stretches.
    """

    distance: Any
    draws: range
    families: int
    ess: float = math.inf
    """The sampler's effective sample size, which says how short a stretch may be."""

    @property
    def size(self) -> int:
        return self.distance.shape[0] * len(self.draws)

    @property
    def stretches(self) -> int:
        independent = self.ess / (_STRETCH_ESS * self.families)
        return max(1, int(min(len(self.draws), -(-_FEWEST_GROUPS // self.families), independent)))

    def means(self, function: Callable[[Array], Sequence[Array]]) -> tuple[Array, Array]:
        """The mean of each array that the function makes of the distances, and its standard error."""
        chains, stretches = self.distance.shape[0], self.stretches
        family, sums = np.arange(chains) % self.families, None
        for part, block in blocks(self.distance, self.draws):
            stretch = (np.arange(part.start, part.stop) - self.draws.start) * stretches // len(self.draws)
            present, starts = np.unique(stretch, return_index=True)
            values = [np.ones_like(block), *function(block)]
            sums = np.zeros((len(values), stretches, chains)) if sums is None else sums
            for total, value in zip(sums, values, strict=True):
                total[present] += [piece.sum(axis=0) for piece in np.split(value, starts[1:])]
        assert sums is not None
        counts, *totals = (np.concatenate([np.bincount(family, row) for row in total]) for total in sums)
        means = np.sum(totals, axis=1) / self.size
        scatter = np.sum((np.array(totals) - means[:, None] * counts) ** 2, axis=1)
        with np.errstate(all="ignore"):
            return means, np.sqrt(scatter * len(counts) / (len(counts) - 1)) / self.size

    def moments(self, orders: Sequence[int], omitted: float) -> list[tuple[float, float]]:
        """(E (r**2 + omitted)**(p/2))**(1/p) for each order, with its standard error."""
        unit = math.sqrt(float(np.mean(self.distance[:, self.draws[-1]] ** 2)) + omitted) or 1.0

        def powers(block: Array) -> list[Array]:
            squares = (block / unit) ** 2 + omitted / unit**2
            return [squares ** (p // 2) for p in orders]

        rows = zip(*self.means(powers), orders, strict=True)
        return [(float(root), float(se)) for root, se in (root_moment(*row, unit) for row in rows)]

    def at_ranks(self, ranks: Sequence[int]) -> list[float]:
        """Exact order statistics. Rank 0 is zero, and rank `size` + 1 is infinity."""
        inside = [rank for rank in ranks if 0 < rank <= self.size]
        found = dict(zip(inside, self._select(inside, 0, 63, self.size), strict=True)) if inside else {}
        return [found.get(rank, math.inf if rank else 0.0) for rank in ranks]

    def _select(self, ranks: Sequence[int], prefix: int, free: int, count: int) -> list[float]:
        """Among the `count` values whose bits, but for the last `free`, are the prefix.

        Floats that are not negative sort as their bits do. So each pass counts the next 16 bits, until few
        enough values are left to hold.
        """
        if not free:
            return [float(np.int64(prefix).view(float))] * len(ranks)
        every = (block.view(np.int64).ravel() for _, block in blocks(self.distance, self.draws))
        matching = (bits[bits >> free == prefix] for bits in every)
        if count <= _BLOCK:
            places = np.array(ranks) - 1
            return np.partition(np.concatenate(list(matching)), places)[places].view(float).tolist()
        width = min(16, free)
        counts = np.zeros(1 << width, dtype=np.int64)
        for bits in matching:
            counts += np.bincount((bits >> (free - width)) & (len(counts) - 1), minlength=len(counts))
        upto, found = np.cumsum(counts), np.empty(len(ranks))
        bins = np.searchsorted(upto, ranks)
        for at in set(bins.tolist()):
            within = (np.array(ranks)[bins == at] - upto[at] + counts[at]).tolist()
            found[bins == at] = self._select(within, prefix << width | at, free - width, counts[at])
        return found.tolist()

    def quantile(self, delta: float) -> tuple[float, float, float, int]:
        """The 1 - delta quantile, its 95% limits, and the number of independent draws that they are worth.

        That number comes from how the share of draws beyond the quantile varies between groups (Korn and
        Graubard's interval). With one draw for each group, this is the plain order-statistic interval.
        """
        level, groups = 1 - delta, self.families * self.stretches
        (estimate,) = self.at_ranks([point_rank(self.size, level)])
        (share,), (se,) = self.means(lambda block: [block > estimate])
        worth = share * (1 - share) / se**2 if se > 0 else groups
        # Student's quantile over the normal one, for a variance estimated from so many groups.
        z, freedom = _NORMAL_QUANTILE, max(groups - 1, 1)
        widening = 1 + (z**2 + 1) / (4 * freedom) + (5 * z**4 + 16 * z**2 + 3) / (96 * freedom**2)
        effective = int(np.clip(worth / widening**2, groups, self.size))
        low, high = (rank(effective, level) * (self.size + 1) for rank in (lower_rank, upper_rank))
        lower, upper = self.at_ranks([low // (effective + 1), -(-high // (effective + 1))])
        return estimate, lower, upper, effective
