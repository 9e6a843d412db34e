"""Positive quadrature rules that stand in for a sum over the data, or an integral over a window.

The weights must be positive: with a negative one, exp(f) can make the potential unbounded below, and
chains run away.
"""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels.compile import kernel
from spdebayes.kernels.mirrored import BLOCK
from spdebayes.models.priors.additive import Additive
from spdebayes.models.priors.bases import TRIGONOMETRIC, Basis, Series
from spdebayes.models.priors.cosine_basis import Cosines

ORDER = 16
"""Nodes in a cell, for a smooth basis. A long rule needs fewer nodes a wave than a short one."""
_ROUGH_ORDER = 4
NODES_PER_MODE = 1.75
_COSINE_DEGREE = 2.0
"""At level 0 a rule for cosines is exact to this multiple of the highest frequency."""
_GROWTH = 1.3
_LONGEST = 1024


@dataclass(frozen=True, eq=False)
class Quadrature:
    nodes: Array
    """(nodes, dimension), in the data's units."""
    weights: Array
    axes: tuple[Array, ...] = ()
    """On a rectangle, the nodes along each axis if `nodes` is their product, the last running fastest."""


@kernel
def _jacobi(t: Array, q: Array, mass: float, order: int) -> Array:
    """The Jacobi matrix of the points t with weights q**2, by Lanczos's method. It overwrites q.

    Rounding may repeat a node, but the rule still matches the moments, so nothing is re-orthogonalised.
    With few distinct points it ends early, and the rule is those points.
    """
    order = min(order, len(t))
    jacobi, beta, last, moved = np.zeros((order, order)), np.sqrt(mass), np.zeros(len(t)), np.empty(len(t))
    for j in range(order):
        for i in range(len(t)):
            q[i] /= beta
            moved[i] = t[i] * q[i] - beta * last[i]
        alpha = jacobi[j, j] = np.dot(q, moved)
        for i in range(len(t)):
            last[i] = moved[i] - alpha * q[i]
        q, last = last, q
        beta = np.sqrt(np.dot(q, q))
        if beta < 1e-9 or j + 1 == order:
            break
        jacobi[j + 1, j] = jacobi[j, j + 1] = beta
    return jacobi


@kernel
def _gauss_rules(u: Array, weights: Array, cells: int, order: int) -> tuple[Array, Array]:
    """The nodes and weights of the Gauss rule of the weighted points in each equal cell of [0, 1]."""
    cell = np.empty(len(u), np.int64)
    ends = np.zeros(cells + 1, np.int64)
    for i in range(len(u)):
        cell[i] = min(max(int(u[i] * cells), 0), cells - 1)
        ends[cell[i] + 1] += 1
    for c in range(cells):
        ends[c + 1] += ends[c]
    offsets, current, filled = np.empty(len(u)), np.empty(len(u)), ends.copy()
    for i in range(len(u)):
        offsets[filled[cell[i]]] = u[i] * cells - cell[i] - 0.5
        current[filled[cell[i]]] = np.sqrt(weights[i])
        filled[cell[i]] += 1
    nodes, shares, kept = np.empty(cells * order), np.empty(cells * order), 0
    for c in range(cells):
        part = slice(ends[c], ends[c + 1])
        mass = np.dot(current[part], current[part])
        if mass == 0:
            continue
        roots, vectors = np.linalg.eigh(_jacobi(offsets[part], current[part], mass, order))
        for j in range(len(roots)):
            if vectors[0, j] ** 2 > 1e-18:
                nodes[kept] = min(max((c + 0.5 + roots[j]) / cells, 0.0), 1.0)
                shares[kept] = mass * vectors[0, j] ** 2
                kept += 1
    return nodes[:kept], shares[:kept]


def _layout(basis: Basis, axis: int, level: int) -> tuple[int, int]:
    """The cells across the domain, and the nodes in each."""
    modes = basis.shape[axis] if isinstance(basis, Series) else round(basis.modes ** (1 / len(basis.domain)))
    if basis.name not in TRIGONOMETRIC:
        # Dyadic cells follow the joints of wavelets.
        return 1 << ((modes - 1).bit_length() + level), _ROUGH_ORDER
    return int(np.ceil(NODES_PER_MODE * _GROWTH**level * modes / ORDER)) + level, ORDER


def whole_sum(x: Array, weights: Array) -> Quadrature:
    """The data themselves, with ties merged."""
    keys = np.ascontiguousarray(x).view({1: "f8", 2: "c16"}.get(x.shape[1], f"V{8 * x.shape[1]}")).ravel()
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    totals = np.bincount(inverse, weights)
    return Quadrature(x[first[totals > 0]], totals[totals > 0])


def reduce_data(basis: Basis, x: Array, weights: Array, level: int) -> Quadrature:
    """The Gauss rule of the data in each cell of an interval. Its size does not depend on theirs."""
    cells, order = _layout(basis, 0, level)
    if x.shape[1] > 1 or isinstance(basis, Additive) or len(x) <= cells * order:
        return whole_sum(x, weights)
    u, shares = _gauss_rules(basis.unit(x)[:, 0], weights, cells, order)
    return Quadrature(basis.domain[0, 0] + basis.sides * u[:, None], shares)


def condensed(values: Array) -> tuple[Array, Array]:
    """A few nodes and their counts, which sum over the values any function that is smooth on a scale of 1."""
    low, width = values.min(), np.ptp(values)
    if not width:
        return values[:1], np.array([len(values)])
    u, counts = _gauss_rules((values - low) / width, np.ones(len(values)), int(width / 4) + 1, ORDER // 2)
    return low + width * u, counts


@cache
def _legendre(order: int) -> tuple[Array, Array]:
    return np.polynomial.legendre.leggauss(order)


@lru_cache(maxsize=64)
def _cosine_rule(low: float, high: float, count: int) -> tuple[Array, Array]:
    """The Gauss rule of [low, high] within [0, 1] that is exact for cos(k pi u) with k < 2 count.

    It is the Gauss rule in z = cos(pi u), and needs up to a third fewer nodes than Legendre's.
    """
    cells, (t, w) = 16 + count // 2, _legendre(ORDER)
    angle = (np.pi / cells * (np.arange(cells)[:, None] + (t + 1) / 2)).ravel()
    # z runs from cos(pi low) down by `drop`; these forms keep their digits near the ends.
    drop, share = (
        2 * np.sin(np.pi * (high + low) / 2) * np.sin(np.pi * (high - low) / 2),
        np.sin(angle / 2) ** 2,
    )
    above, below = 2 * np.sin(np.pi * low / 2) ** 2, 2 * np.cos(np.pi * high / 2) ** 2
    density = np.sin(angle) / np.sqrt((above + drop * share) * (below + drop * np.cos(angle / 2) ** 2))
    share, weights = _gauss_rules(share, np.tile(w, cells) * density, 1, count)
    sides = np.sqrt([above + drop * share, below + drop * (1 - share)])
    return 2 / np.pi * np.arctan2(*sides), (high - low) * weights / weights.sum()


def product(axes: list[Array] | tuple[Array, ...]) -> Array:
    """(points, dimension): the grid of these axes, the last running fastest."""
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))


def _integrate_axis(basis: Basis, axis: int, low: float, high: float, level: int) -> tuple[Array, Array]:
    """Nodes and weights for [low, high] within [0, 1]."""
    if isinstance(basis, Cosines) and len(basis.domain) == 2:
        degree = _COSINE_DEGREE * _GROWTH**level * basis.shape[axis] * np.sin(np.pi * (high - low) / 2)
        if (count := BLOCK * (round(degree / (2 * BLOCK) + 1e-6) + 1 + (level + 1) // 2)) <= _LONGEST:
            return _cosine_rule(low, high, count)
    cells, order = _layout(basis, axis, level)
    if basis.name in TRIGONOMETRIC:
        wanted = cells * order * (high - low) + 4 - 1e-6
        cells = int(np.ceil(wanted / 128))
        edges, order = np.linspace(low, high, cells + 1), int(np.ceil(wanted / cells))
    else:
        edges = np.unique(np.clip(np.linspace(0, 1, cells + 1), low, high))
    (t, w), widths = _legendre(order), np.diff(edges)[:, None]
    return (edges[:-1, None] + widths * (t + 1) / 2).ravel(), (widths * w / 2).ravel()


def integrate_window(basis: Basis, window: Array, level: int) -> Quadrature:
    """A product of Gauss rules for the integral over a window (dimension, 2)."""
    axes, weights = [], np.ones(1)
    for axis, (low, high) in enumerate(basis.unit(window.T).T.clip(0, 1).round(13)):
        u, w = _integrate_axis(basis, axis, low, high, level)
        axes.append(basis.domain[axis, 0] + basis.sides[axis] * u)
        weights = np.outer(weights, basis.sides[axis] * w).ravel()
    return Quadrature(product(axes), weights, tuple(axes) if len(axes) == 2 else ())
