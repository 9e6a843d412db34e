"""Turning draws z ~ N(0, V) into draws given a few observations b = U' z + N(0, I), with V diagonal.

    z += V U c,    c = L'^-1 (L^-1 b - (L + I)^-1 U' z),    L L' = I + U' V U.

This is a square-root Kalman update, and its Jacobian is 1 / det L. Each lane has its own V.
Lower triangles are packed by rows, with the lanes last. `data` holds U (modes, rank), b, and the products
U[k, i] U[k, j] as (packed, modes).
"""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels import packs, vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import inline, kernel


@inline
def _at(i: int, j: int) -> int:
    return i * (i + 1) // 2 + j


@inline
def _parts(data: Array, modes: int, rank: int) -> tuple[Array, Array, Array]:
    end = (modes + 1) * rank
    return data[: modes * rank].reshape(modes, rank), data[modes * rank : end], data[end:].reshape(-1, modes)


@kernel
def _solve(factor: Array, shift: float, transposed: bool, right: Array) -> Array:
    """(L + shift I)^-1 right, or the same with L transposed."""
    wide_vectors()
    out, (rank, lanes) = right.copy(), right.shape
    for step in range(rank):
        i = rank - 1 - step if transposed else step
        for j in range(i + 1 if transposed else 0, rank if transposed else i):
            entry = factor[_at(j, i) if transposed else _at(i, j)]
            for lane in range(lanes):
                out[i, lane] -= entry[lane] * out[j, lane]
        for lane in range(lanes):
            out[i, lane] /= factor[_at(i, i), lane] + shift
    return out


@kernel
def update(data: Array, rank: int, sd: Array, z: Array, value: Array) -> Array:
    """Update z in place, and add ln det L to `value` unless that is empty. Returns what `reverse` needs."""
    wide_vectors()
    modes, lanes = z.shape
    directions, observed, products = _parts(data, modes, rank)
    variance, kept = sd * sd, np.empty((len(products) + 3 * rank, lanes))
    factor, vectors = kept[3 * rank :], kept[: 3 * rank].reshape(3, rank, lanes)
    np.dot(products, variance, factor)
    for j in range(rank):
        pivot = factor[_at(j, j)]
        for lane in range(lanes):
            pivot[lane] = np.sqrt(1 + pivot[lane])
            vectors[0, j, lane] = observed[j]
        for lane in range(len(value)):
            value[lane] += vmath.log(pivot[lane])
        for i in range(j + 1, rank):
            own = factor[_at(i, j)]
            for lane in range(lanes):
                own[lane] /= pivot[lane]
            for k in range(j + 1, i + 1):
                target, other = factor[_at(i, k)], factor[_at(k, j)]
                for lane in range(lanes):
                    target[lane] -= own[lane] * other[lane]
    pulled, drawn = (
        _solve(factor, 0.0, False, vectors[0]),
        _solve(factor, 1.0, False, np.dot(directions.T, z)),
    )
    solved = _solve(factor, 0.0, True, pulled - drawn)
    for i in range(rank):
        for lane in range(lanes):
            vectors[0, i, lane], vectors[1, i, lane] = pulled[i, lane], drawn[i, lane]
            vectors[2, i, lane] = solved[i, lane]
    moves = np.dot(directions, solved)
    for k in range(modes):
        for lane in range(lanes):
            z[k, lane] += variance[k, lane] * moves[k, lane]
    return kept


@kernel
def _unfactor(factor: Array, rank: int, gradient: Array) -> None:
    """The factorisation run backwards: a gradient in L becomes that in L L', with ln det L added.

    It works on packs, since LLVM cannot tell that the rows which it reads and writes are apart.
    """
    wide_vectors()
    entries, lanes = factor.shape
    lower, by_lower = packs.zeros((entries,)), packs.zeros((entries,))
    values, slopes = packs.flat(lower).reshape(entries, -1), packs.flat(by_lower).reshape(entries, -1)
    for first in range(0, lanes, packs.WIDTH):
        count = min(packs.WIDTH, lanes - first)
        for entry in range(entries):
            for lane in range(count):
                values[entry, lane] = factor[entry, first + lane]
                slopes[entry, lane] = gradient[entry, first + lane]
        for j in range(rank - 1, -1, -1):
            inverse, by_pivot = 1 / lower[_at(j, j)], by_lower[_at(j, j)]
            for i in range(rank - 1, j, -1):
                own, by_own = lower[_at(i, j)], by_lower[_at(i, j)]
                for k in range(j + 1, i):
                    by_own -= by_lower[_at(i, k)] * lower[_at(k, j)]
                    by_lower[_at(k, j)] -= by_lower[_at(i, k)] * own
                by_lower[_at(i, j)] = by_own = (by_own - 2 * by_lower[_at(i, i)] * own) * inverse
                by_pivot -= by_own * own
            by_lower[_at(j, j)] = (by_pivot + inverse) * inverse / 2
        for entry in range(entries):
            for lane in range(count):
                gradient[entry, first + lane] = slopes[entry, lane]


@kernel
def reverse(data: Array, rank: int, sd: Array, kept: Array, by_z: Array) -> Array:
    """Turn a gradient in the new z into that in the old, in place. Returns that in V, with ln det L added."""
    wide_vectors()
    modes, lanes = by_z.shape
    directions, _, products = _parts(data, modes, rank)
    pulled, drawn, solved, factor = (
        kept[:rank],
        kept[rank : 2 * rank],
        kept[2 * rank : 3 * rank],
        kept[3 * rank :],
    )
    inner = _solve(factor, 0.0, False, np.dot(directions.T, sd * sd * by_z))
    by_pulled, by_drawn = _solve(factor, 0.0, True, inner), _solve(factor, 1.0, True, inner)
    by_factor = np.empty_like(factor)
    for i in range(rank):
        for j in range(i + 1):
            target = by_factor[_at(i, j)]
            for lane in range(lanes):
                gain = by_drawn[i, lane] * drawn[j, lane] - by_pulled[i, lane] * pulled[j, lane]
                target[lane] = gain - solved[i, lane] * inner[j, lane]
    _unfactor(factor, rank, by_factor)
    by_variance, moves, back = (
        np.dot(products.T, by_factor),
        np.dot(directions, solved),
        np.dot(directions, by_drawn),
    )
    for k in range(modes):
        for lane in range(lanes):
            by_variance[k, lane] += by_z[k, lane] * moves[k, lane]
            by_z[k, lane] -= back[k, lane]
    return by_variance
