"""A band of the inverse of a complex symmetric band matrix, and its derivative, at a cost linear in size.

A matrix of half-bandwidth w, a multiple of 5, is held as rows (size + w, w + 1): entry (i, p) is
A[i, i + p], and the last w rows are zero. Its inverse X is held as (size + w, w + 1 + reach): entry
(i, w + j) is X[i, i + j] for -w <= j <= reaches[i], where reaches[i] >= w and i + reaches[i] never falls.
The imaginary part of A is definite, so no pivot vanishes.
"""

from spdebayes.core.arrays import Array
from spdebayes.kernels import packs
from spdebayes.kernels.packs import minus_product

_CHUNK = 5  # multipliers held in registers at once


@packs.on_packs
def factorise(rows: Array, lower: Array) -> None:
    """A = L D L^T. `rows` becomes D L^T; `lower` (i, 0) is 1 / D_i and (i, p) is L[i + p, i]."""
    width = rows.shape[1] - 1
    for i in range(len(rows) - width):
        pivot = packs.reciprocal(rows[i, 0])
        lower[i, 0] = pivot
        for p in range(1, width + 1):
            multiplier = rows[i, p] * pivot
            lower[i, p] = multiplier
            for r in range(width + 1 - p):
                rows[i + p, r] = minus_product(rows[i + p, r], multiplier, rows[i, p + r])


@packs.on_packs
def factorise_back(rows: Array, lower: Array, lower_bar: Array, rows_bar: Array) -> None:
    """Overwrite `rows_bar` with the derivative with respect to A."""
    width, zero = rows.shape[1] - 1, packs.join(0.0, 0.0)
    packs.clear(rows_bar)
    for i in range(len(rows) - width - 1, -1, -1):
        pivot, pivot_bar = lower[i, 0], lower_bar[i, 0]
        for p in range(1, width + 1):
            multiplier, multiplier_bar = lower[i, p], lower_bar[i, p]
            for r in range(width + 1 - p):
                multiplier_bar = minus_product(multiplier_bar, rows_bar[i + p, r], rows[i, p + r])
                rows_bar[i, p + r] = minus_product(rows_bar[i, p + r], rows_bar[i + p, r], multiplier)
            rows_bar[i, p] += multiplier_bar * pivot
            pivot_bar += multiplier_bar * rows[i, p]
        rows_bar[i, 0] = minus_product(zero, pivot_bar, pivot * pivot)


@packs.on_packs
def invert(lower: Array, reaches: Array, inverse: Array) -> None:
    """Takahashi's recurrence, last row first: X[i, j] = [i = j] / D_i - sum_p L[i + p, i] X[i + p, j]."""
    width, zero = lower.shape[1] - 1, packs.join(0.0, 0.0)
    size = len(lower) - width
    packs.clear(inverse[size:])
    for i in range(size - 1, -1, -1):
        last = reaches[i]
        for first in range(1, width + 1, _CHUNK):
            a, b, c = lower[i, first], lower[i, first + 1], lower[i, first + 2]
            multipliers = (a, b, c, lower[i, first + 3], lower[i, first + 4])
            for j in range(1, last + 1):
                total = zero if first == 1 else inverse[i, width + j]
                for p in range(_CHUNK):
                    total = minus_product(
                        total, multipliers[p], inverse[i + first + p, width + j - first - p]
                    )
                inverse[i, width + j] = total
        total = lower[i, 0]
        for p in range(1, width + 1):
            total = minus_product(total, lower[i, p], inverse[i, width + p])
            inverse[i + p, width - p] = inverse[i, width + p]
        inverse[i, width] = total


@packs.on_packs
def invert_back(lower: Array, reaches: Array, inverse: Array, inverse_bar: Array, lower_bar: Array) -> None:
    """Overwrite `lower_bar`, using up `inverse_bar`, whose first `size` rows are left zero."""
    width, zero = lower.shape[1] - 1, packs.join(0.0, 0.0)
    size = len(lower) - width
    for i in range(size):
        last = reaches[i]
        diagonal_bar = inverse_bar[i, width]
        lower_bar[i, 0] = diagonal_bar
        for p in range(1, width + 1):
            lower_bar[i, p] = minus_product(zero, diagonal_bar, inverse[i, width + p])
            both = inverse_bar[i, width + p] + inverse_bar[i + p, width - p]
            inverse_bar[i, width + p] = minus_product(both, diagonal_bar, lower[i, p])
        for p in range(1, width + 1):
            multiplier, multiplier_bar = lower[i, p], lower_bar[i, p]
            for j in range(1, last + 1):
                bar, column = inverse_bar[i, width + j], width + j - p
                multiplier_bar -= bar * inverse[i + p, column]
                inverse_bar[i + p, column] = minus_product(inverse_bar[i + p, column], bar, multiplier)
            lower_bar[i, p] = multiplier_bar
        for j in range(width + 1 + last):
            inverse_bar[i, j] = zero
