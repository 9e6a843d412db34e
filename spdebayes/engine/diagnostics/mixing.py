"""R-hat, nested R-hat and effective sample sizes, from each chain's running sums.

Chains that are equal modulo 64 share their start and form a group. The effective sample size is
groups * (pooled variance) / (variance of the groups' means), so it counts whatever the chains remember of
their starts, and nested R-hat is about sqrt(1 + groups / ESS). Fewer than 32 chains are too few groups:
then each is also cut into batches, which merge in pairs as the run grows.
"""

import math
from dataclasses import dataclass

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.streams import aligned
from spdebayes.kernels import sums

GROUPS = 64
_LEVEL = 3.0
"""A bounded copy of an output stays within so many of its scales."""


def has_drifted(before: Array, after: Array, threshold: float) -> bool:
    """Whether the mean over chains moved by more than `threshold` standard errors."""
    if len(before) < 8:
        return False
    count, first, last = len(before), before.sum() / len(before), after.sum() / len(after)
    spread = np.concatenate([before - first, after - last])
    error = math.sqrt(spread @ spread / (count * (count - 1)))
    return bool(abs(first - last) > threshold * error + 1e-9 * abs(last))


def stuck_chains(accepted: Array, moves: int) -> int:
    """How many chains accept under half the mean rate, beyond chance. `accepted` is (part, chain)."""
    usual = accepted.mean(1, keepdims=True)
    chance = 5 * np.sqrt(usual * np.maximum(1 - usual / moves, 0))
    return int(np.any(usual - accepted > np.maximum(np.maximum(usual / 2, chance), 12), axis=0).sum())


@dataclass(frozen=True, eq=False)
class Mixing:
    """For each output, the worse of the output and its squared deviation."""

    mean: Array
    sd: Array
    ess: Array
    rhat: Array
    nested_rhat: Array
    sd_error: Array
    """The standard error of the sd, over the sd."""


class RunningSums:
    """The first four powers of each output, for each chain and batch."""

    def __init__(self, tiles: int, lanes: int, chains: int, outputs: int) -> None:
        self.chains, self.groups = chains, min(chains, GROUPS)
        self.batches = 1 if chains >= 32 else 2 * math.ceil(32 / chains)
        self.sums = aligned((tiles, self.batches, outputs, 4, lanes))

    def _batch_length(self, iterations: int) -> int:
        """The least power of two whose batches hold this many iterations."""
        return 1 << 62 if self.batches == 1 else 1 << max(0, -(-iterations // self.batches) - 1).bit_length()

    def add(self, tile: int, done: int, origin: Array, *paths: Array) -> None:
        """Add a tile's iterations from `done` on. The paths (move, output, lane) share out the outputs."""
        start, moves = 0, len(paths[0])
        while start < moves:
            now, own = done + start, self.sums[tile]
            length = self._batch_length(now + 1)
            if length != self._batch_length(now):
                own[: self.batches // 2], own[self.batches // 2 :] = own[::2] + own[1::2], 0
            end, row = min(moves, start + length - now % length), 0
            for path in paths:
                sums.add_powers(path[start:end], origin[row:], own[now // length, row:])
                row += path.shape[1]
            start = end

    def mixing(self, iterations: int, origin: Array) -> Mixing:
        length = self._batch_length(iterations)
        counts = np.array([min(max(iterations - length * b, 0), length) for b in range(self.batches)], float)
        table = plain = sums.variances(self.sums, counts, origin, self.chains, self.groups).T
        if self.chains > self.groups:
            plain = sums.variances(self.sums, counts, origin, self.chains, self.chains).T
        return Mixing(
            mean=table[0], sd=table[1], ess=table[2], rhat=plain[3], nested_rhat=table[3], sd_error=table[4]
        )


class BoundedSums(RunningSums):
    """For outputs with heavy tails, of which quantiles are wanted. One far draw would rule their squares.

    Means and sds are of the outputs themselves. Mixing is judged on a copy that levels off at a few `scales`.
    """

    def __init__(self, tiles: int, lanes: int, chains: int, outputs: int) -> None:
        super().__init__(tiles, lanes, chains, 2 * outputs)
        self.scales = np.ones(outputs)

    def add(self, tile: int, done: int, origin: Array, *paths: Array) -> None:
        away = (np.concatenate(paths, axis=1) - origin[:, None]) / self.scales[:, None]
        super().add(
            tile, done, np.append(origin, 0 * origin), *paths, away / np.sqrt(1 + (away / _LEVEL) ** 2)
        )

    def mixing(self, iterations: int, origin: Array) -> Mixing:
        both, count = super().mixing(iterations, np.append(origin, 0 * origin)), len(origin)
        bounded = (values[count:] for values in (both.ess, both.rhat, both.nested_rhat, both.sd_error))
        return Mixing(both.mean[:count], both.sd[:count], *bounded)
