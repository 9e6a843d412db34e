"""Transitions as weighted pairs of points, and their reduction to a number that does not grow with n.

ln K is smooth in both points and in the lag, so it equals its local Lagrange interpolant on a grid. Summing
the interpolation weights over the data gives a weight for each pair of grid nodes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels.compile import inline, kernel

_STENCIL = 6
_KEPT = 128  # the longest jumps stay as they are: a stencil round them could reach the floor


@dataclass(frozen=True, eq=False)
class Pairs:
    start: Array
    end: Array
    lag: Array
    weight: Array

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, which: Array | slice) -> "Pairs":
        return Pairs(self.start[which], self.end[which], self.lag[which], self.weight[which])

    def thinned(self, most: int) -> "Pairs":
        """At most so many, evenly spread."""
        return self[:: 1 + len(self) // most]

    @classmethod
    def joined(cls, parts: Sequence["Pairs"]) -> "Pairs":
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in cls.__annotations__))

    def jumps(self, period: float | None) -> Array:
        """end - start; on a circle, the shorter way round."""
        change = self.end - self.start
        return change - period * np.rint(change / period) if period else change

    def forward(self, periodic: bool) -> "Pairs":
        """Pairs in [0, 1] turned so that each jump is upward. K is symmetric."""
        down = self.jumps(float(periodic)) < 0
        return Pairs(
            np.where(down, self.end, self.start), np.where(down, self.start, self.end), self.lag, self.weight
        )

    def by_lag(self) -> list["Pairs"]:
        if self.lag.min() == self.lag.max():
            return [self]
        order = np.argsort(self.lag, kind="stable")
        return [self[part] for part in np.split(order, np.flatnonzero(np.diff(self.lag[order])) + 1)]


def lagrange(nodes: Array, at: Array) -> Array:
    """(points, nodes): the weights of polynomial interpolation."""
    weights = np.ones((len(nodes), len(at)))
    for a, b in zip(*np.nonzero(nodes[:, None] != nodes), strict=True):
        weights[a] *= (at - nodes[b]) / (nodes[a] - nodes[b])
    return weights.T


def on_ladder(pairs: Pairs, rungs: int) -> Pairs:
    """Each pair shared among the four nearest of the lags 2**(j / rungs) times the shortest."""
    shortest = pairs.lag.min()
    position = rungs * np.log2(pairs.lag / shortest)
    first = np.maximum(np.floor(position) - 1, 0)
    weight = pairs.weight[:, None] * lagrange(np.arange(4.0), position - first)
    lag = shortest * 2 ** ((first[:, None] + np.arange(4)) / rungs)
    return Pairs(pairs.start.repeat(4), pairs.end.repeat(4), lag.ravel(), weight.ravel())


@inline
def _stencil(position: float, cells: int, periodic: bool, weights: Array) -> int:
    """The first of the six nodes round a position, counted in cells; fills in their weights."""
    first = int(position) - 2
    first = first if periodic else min(max(first, 0), cells + 1 - _STENCIL)
    t = position - first
    low, middle, high = t * (t - 1), (t - 2) * (t - 3), (t - 4) * (t - 5)
    weights[0], weights[1] = (1 - t) * middle * high / 120, t * middle * high / 24
    weights[2], weights[3] = low * (3 - t) * high / 12, low * (t - 2) * high / 12
    weights[4], weights[5] = low * middle * (5 - t) / 24, low * middle * (t - 4) / 120
    return first


@kernel
def _scatter(start: Array, jump: Array, weight: Array, cells: int, periodic: bool, table: Array) -> None:
    """Add each pair's weights to `table` (node + 2, offset + 5)."""
    rows, columns = np.empty(_STENCIL), np.empty(_STENCIL)
    for i in range(len(start)):
        row = _stencil(start[i] * cells, cells, periodic, rows)
        column = _stencil((start[i] + jump[i]) * cells, cells, periodic, columns)
        for a in range(_STENCIL):
            for b in range(_STENCIL):
                table[row + a + 2, column + b - row - a + 5] += weight[i] * rows[a] * columns[b]


def on_grid(pairs: Pairs, cells: int, periodic: bool) -> Pairs:
    """Upward pairs of one lag moved to the nodes of equal cells, if that makes them cheaper."""
    if len(pairs) < 8 * cells + _KEPT:
        return pairs
    jump = np.abs(pairs.jumps(float(periodic)))
    longest = np.argpartition(jump, -_KEPT)[-_KEPT:]
    weight = pairs.weight.copy()
    jump[longest] = weight[longest] = 0
    table = np.zeros((cells + _STENCIL + 1, int(jump.max() * cells) + 2 * _STENCIL + 1))
    _scatter(pairs.start, jump, weight, cells, periodic, table)
    row, column = np.nonzero(table)
    nodes = cells if periodic else cells + 1
    first, second = (row - 2) % nodes, (row + column - 7) % nodes
    keys, which = np.unique(
        np.minimum(first, second) * nodes + np.maximum(first, second), return_inverse=True
    )
    if len(keys) > 3 * len(pairs):
        return pairs
    lag, weight = np.full(len(keys), pairs.lag[0]), np.bincount(which, table[row, column])
    reduced = Pairs(keys // nodes / cells, keys % nodes / cells, lag, weight)
    return Pairs.joined([reduced.forward(periodic), pairs[longest]])
