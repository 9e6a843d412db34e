"""Cosine series: their terms at any points, and a fast transform to a grid across the lanes.

With z = cos(pi u), cos(k pi u) is the Chebyshev polynomial T_k(z), and the N midpoints of [0, 1] are the
roots of T_N. The transform reduces a series modulo the two factors in

    T_n - cos(a) = 2 (T_(n/2) - cos(a/2)) (T_(n/2) + cos(a/2))

until each factor is linear (Pueschel and Moura, IEEE Trans. Signal Processing 56, 2008). It works in
place on packs, and leaves the grid in the order that `plan` gives.
"""

from functools import cache

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import inline, kernel, reduction
from spdebayes.kernels.noise import scratch
from spdebayes.kernels.packs import load, store

_POINTS = 1024
"""Of a recurrence, at once: three such rows fit in the nearest cache."""


@kernel
def cosine_table(z: Array, modes: int) -> Array:
    """(modes, points): 1, sqrt(2) cos(pi u), sqrt(2) cos(2 pi u), ... from z = cos(pi u)."""
    wide_vectors()
    table = np.empty((max(modes, 2), len(z)))
    for i in range(len(z)):
        table[0, i], table[1, i] = np.sqrt(2), np.sqrt(2) * z[i]
    for k in range(2, modes):
        for i in range(len(z)):
            table[k, i] = 2 * z[i] * table[k - 1, i] - table[k - 2, i]
    for i in range(len(z)):
        table[0, i] = 1.0
    return table[:modes]


@reduction
def _next_terms(twice: Array, last: Array, older: Array) -> float:
    wide_vectors()
    total = 0.0
    for i in range(len(twice)):
        older[i] = term = twice[i] * last[i] - older[i]
        total += term
    return total


@kernel
def cosine_sums(z: Array, weights: Array, modes: int) -> Array:
    """`cosine_table` times the weights, without the table."""
    sums = np.zeros(modes)
    twice, even, odd = (scratch(_POINTS), scratch(_POINTS), scratch(_POINTS))
    for start in range(0, len(z), _POINTS):
        count = min(_POINTS, len(z) - start)
        for i in range(_POINTS):
            cosine, weight = (z[start + i], weights[start + i]) if i < count else (0.0, 0.0)
            # The terms for k = 0 and k = -1.
            twice[i], even[i], odd[i] = 2 * cosine, weight, weight * cosine
            sums[0] += weight
        used = twice[: -(-count // 32) * 32]
        for k in range(1, modes):
            sums[k] += np.sqrt(2) * (_next_terms(used, even, odd) if k % 2 else _next_terms(used, odd, even))
    return sums


@kernel
def cosine_series(theta: Array, z: Array) -> Array:
    """(draws, points): theta (draws, modes) times `cosine_table`, by Clenshaw's recurrence."""
    wide_vectors()
    values, c = np.empty((len(theta), len(z))), np.zeros(theta.shape[1] + 4)
    twice, last, older = scratch(_POINTS), scratch(_POINTS), scratch(_POINTS)
    for start in range(0, len(z), _POINTS):
        count = min(_POINTS, len(z) - start)
        for i in range(_POINTS):
            twice[i] = 2 * z[start + i] if i < count else 0.0
        for draw in range(len(theta)):
            for k in range(theta.shape[1]):
                c[k] = theta[draw, k]
            for i in range(_POINTS):
                last[i] = older[i] = 0.0
            # Four terms a pass, so that arithmetic and not the cache sets the pace.
            for k in range((theta.shape[1] + 2) // 4 * 4, 0, -4):
                c0, c1, c2, c3 = c[k], c[k - 1], c[k - 2], c[k - 3]
                for i in range(-(-count // 32) * 32):
                    t, b = twice[i], last[i]
                    a = t * b + (c0 - older[i])
                    b = t * a + (c1 - b)
                    older[i] = a = t * b + (c2 - a)
                    last[i] = t * a + (c3 - b)
            row = values[draw, start:]
            for i in range(count):
                row[i] = c[0] + np.sqrt(2) * (twice[i] / 2 * last[i] - older[i])
    return values


@cache
def plan(size: int) -> tuple[Array, Array]:
    """For a power of two: cos(a/2) of each factor, in heap order, and the place of each grid point."""
    angles, factors = np.array([np.pi / 2]), [np.zeros(1)]
    while len(angles) < size:
        factors.append(np.cos(angles / 2))
        angles = np.column_stack([angles / 2, np.pi - angles / 2]).ravel()
    return np.concatenate(factors), np.argsort(angles)


@inline
def _split(grid: Array, start: int, step: int, half: int, c: float) -> None:
    """Reduce 2 half coefficients modulo T_half -+ c, by T_(half+j) = 2 T_half T_j - T_(half-j)."""
    middle, end = start + half * step, start + 2 * half * step
    low, high = load(grid, start), c * load(grid, middle)
    store(grid, start, low + high)
    store(grid, middle, low - high)
    for j in range(1, half // 2 + 1):
        at = j * step
        first, second = load(grid, middle + at), load(grid, end - at)
        up, down = load(grid, start + at) - second, load(grid, middle - at) - first
        store(grid, start + at, up + 2 * c * first)
        store(grid, middle + at, up - 2 * c * first)
        store(grid, middle - at, down + 2 * c * second)
        store(grid, end - at, down - 2 * c * second)


@inline
def _merge(grid: Array, start: int, step: int, half: int, c: float) -> None:
    """The transpose of `_split`."""
    middle, end = start + half * step, start + 2 * half * step
    low, high = load(grid, start), load(grid, middle)
    store(grid, start, low + high)
    store(grid, middle, c * (low - high))
    for j in range(1, half // 2 + 1):
        at = j * step
        p, q = load(grid, start + at), load(grid, middle + at)
        r, s = load(grid, middle - at), load(grid, end - at)
        store(grid, start + at, p + q)
        store(grid, middle + at, 2 * c * (p - q) - (r + s))
        store(grid, middle - at, r + s)
        store(grid, end - at, 2 * c * (r - s) - (p + q))


LEAF = 8
"""The least size. The last three levels are unrolled, so that they stay in registers."""


@kernel
def to_grid(grid: Array, start: int, step: int, factors: Array) -> None:
    """Coefficients of cos(k pi u), in the packs at start + k step, become values at the midpoints."""
    wide_vectors()
    size, blocks = len(factors), 1
    while blocks * LEAF < size:
        half = size // (2 * blocks)
        for block in range(blocks):
            _split(grid, start + 2 * half * block * step, step, half, factors[blocks + block])
        blocks *= 2
    for block in range(blocks):
        at, node = start + LEAF * block * step, blocks + block
        _split(grid, at, step, 4, factors[node])
        for part in range(2):
            _split(grid, at + 4 * part * step, step, 2, factors[2 * node + part])
        for part in range(4):
            _split(grid, at + 2 * part * step, step, 1, factors[4 * node + part])


@kernel
def from_grid(grid: Array, start: int, step: int, factors: Array) -> None:
    """The transpose of `to_grid`."""
    wide_vectors()
    size = len(factors)
    blocks = size // LEAF
    for block in range(blocks):
        at, node = start + LEAF * block * step, blocks + block
        for part in range(4):
            _merge(grid, at + 2 * part * step, step, 1, factors[4 * node + part])
        for part in range(2):
            _merge(grid, at + 4 * part * step, step, 2, factors[2 * node + part])
        _merge(grid, at, step, 4, factors[node])
    while blocks > 1:
        blocks //= 2
        half = size // (2 * blocks)
        for block in range(blocks):
            _merge(grid, start + 2 * half * block * step, step, half, factors[blocks + block])
