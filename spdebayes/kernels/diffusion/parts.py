"""Several arrays in the one `data` and the one `layout` of a potential, and what the branches share."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from spdebayes.core.arrays import Array
from spdebayes.kernels import packs, vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import inline

NODES = 6
"""Gauss nodes in a cell, and quintic splines that do not vanish on it."""

Pairs: TypeAlias = tuple[Array, Array, Array, Array, Array]
"""Each pair's start and end, as indices of points; each point's cell; each pair's weight; and each point's
weights for `interpolate`."""


def bundle(floats: Sequence[ArrayLike], integers: Sequence[ArrayLike]) -> tuple[Array, Array]:
    """(data, layout), from which `real` and `whole` take the flattened parts by position."""
    reals = [np.ravel(part).astype(float) for part in floats]
    wholes = [np.ravel(part).astype(np.int64) for part in integers]
    real_edges, whole_edges = (np.cumsum([0, *map(len, parts)]) for parts in (reals, wholes))
    head = [[1 + len(real_edges)], real_edges, 1 + len(real_edges) + len(whole_edges) + whole_edges]
    return np.concatenate(reals), np.concatenate([*head, *wholes]).astype(np.int64)


@inline
def real(data: Array, layout: Array, position: int) -> Array:
    return data[layout[1 + position] : layout[2 + position]]


@inline
def whole(layout: Array, position: int) -> Array:
    return layout[layout[layout[0] + position] : layout[layout[0] + position + 1]]


@packs.on_packs
def interpolate(values: Array, cell: Array, lagrange: Array) -> Array:
    """A function known at the nodes, at each point. `lagrange` (point, node) are its cell's weights."""
    found = packs.empty((len(cell),))
    for point in range(len(cell)):
        total = packs.repeat(0.0)
        for t in range(NODES):
            total += lagrange[point * NODES + t] * values[cell[point] * NODES + t]
        found[point] = total
    return found


@packs.on_packs
def interpolate_back(found_bar: Array, cell: Array, lagrange: Array, values_bar: Array) -> None:
    """Add the transpose of `interpolate` to `values_bar`."""
    for point in range(len(cell)):
        first, bar = cell[point] * NODES, found_bar[point]
        for t in range(NODES):
            values_bar[first + t] += lagrange[point * NODES + t] * bar


@packs.on_packs
def exponentiate(values: Array, factor: float) -> Array:
    """exp(factor * values), for a contiguous array of packs."""
    wide_vectors()
    found = packs.empty(values.shape)
    given, results = packs.flat(values), packs.flat(found)
    for i in range(len(given)):
        results[i] = vmath.exp(factor * given[i])
    return found
