"""Several arrays in the one `data` and the one `layout` of a potential, and what the branches share."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from spdebayes.core.arrays import Array
from spdebayes.kernels.compile import inline
from spdebayes.kernels.diffusion import packs

NODES = 6
"""Gauss nodes in a cell, and quintic splines that do not vanish on it."""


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
def integrate(values: Array, weights: Array, cell: Array, partial: Array) -> Array:
    """The integral from 0 to each point of a function known at the nodes.

    `weights` are the Gauss weights of one cell; `partial` (point, node) those from its edge to the point.
    """
    edges = packs.zeros((len(values) // NODES + 1,))
    for c in range(len(edges) - 1):
        total = edges[c]
        for t in range(NODES):
            total += weights[t] * values[c * NODES + t]
        edges[c + 1] = total
    integrals = packs.zeros((len(cell),))
    for point in range(len(cell)):
        total = edges[cell[point]]
        for t in range(NODES):
            total += partial[point * NODES + t] * values[cell[point] * NODES + t]
        integrals[point] = total
    return integrals


@packs.on_packs
def integrate_back(
    integrals_bar: Array, weights: Array, cell: Array, partial: Array, values_bar: Array
) -> None:
    """Add the transpose of `integrate` to `values_bar`."""
    edges_bar = packs.zeros((len(values_bar) // NODES + 1,))
    for point in range(len(cell)):
        edges_bar[cell[point]] += integrals_bar[point]
        for t in range(NODES):
            values_bar[cell[point] * NODES + t] += partial[point * NODES + t] * integrals_bar[point]
    for c in range(len(edges_bar) - 2, -1, -1):
        edges_bar[c] += edges_bar[c + 1]
        for t in range(NODES):
            values_bar[c * NODES + t] += weights[t] * edges_bar[c + 1]
