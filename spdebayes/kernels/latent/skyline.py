"""The Cholesky factor of a matrix whose rows start at different columns, and its derivative.

Row i holds the columns first[i] to i, and entry (i, j) is the pack at base[i] + j. The factor has the same
shape, so a band costs only its width, and a few full rows under it cost little more.

The last row is a right-hand side. Of [[P, b], [b', c]], the factor holds L with L L' = P, then z = inv(L) b,
then c - z'z.
"""

from spdebayes.core.arrays import Array
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import inline, kernel
from spdebayes.kernels.packs import Pack, add, get, put, repeat, root

Shape = tuple[Array, Array]
"""(first, base)."""


@inline
def _dot(matrix: Array, row: int, other: int, start: int, end: int) -> Pack:
    a = b = c = d = repeat(0.0)
    while start + 4 <= end:
        a += get(matrix, row + start) * get(matrix, other + start)
        b += get(matrix, row + start + 1) * get(matrix, other + start + 1)
        c += get(matrix, row + start + 2) * get(matrix, other + start + 2)
        d += get(matrix, row + start + 3) * get(matrix, other + start + 3)
        start += 4
    a = (a + b) + (c + d)
    for k in range(start, end):
        a += get(matrix, row + k) * get(matrix, other + k)
    return a


@kernel
def factorise(matrix: Array, shape: Shape, inverse: Array) -> None:
    """In place. `inverse` receives 1 / L[i, i]. A matrix that is not positive definite gives NaN."""
    wide_vectors()
    first, base = shape
    for i in range(len(first)):
        row = base[i]
        for j in range(first[i], i):
            known = _dot(matrix, row, base[j], max(first[i], first[j]), j)
            put(matrix, row + j, (get(matrix, row + j) - known) * get(inverse, j))
        pivot = get(matrix, row + i) - _dot(matrix, row, row, first[i], i)
        put(matrix, row + i, pivot)
        if i < len(first) - 1:
            put(inverse, i, 1.0 / root(pivot))


@kernel
def solve(factor: Array, shape: Shape, inverse: Array, vector: Array) -> None:
    """vector = inv(L) vector."""
    wide_vectors()
    first, base = shape
    for i in range(len(first) - 1):
        total = get(vector, i)
        for j in range(first[i], i):
            total -= get(factor, base[i] + j) * get(vector, j)
        put(vector, i, total * get(inverse, i))


@kernel
def solve_transposed(factor: Array, shape: Shape, inverse: Array, vector: Array) -> None:
    """vector = inv(L') vector."""
    wide_vectors()
    first, base = shape
    for i in range(len(first) - 2, -1, -1):
        value = get(vector, i) * get(inverse, i)
        put(vector, i, value)
        for j in range(first[i], i):
            put(vector, j, get(vector, j) - get(factor, base[i] + j) * value)


@kernel
def pull_back(factor: Array, shape: Shape, inverse: Array, slope: Array) -> None:
    """Turn the derivatives of a function in the factor's entries into those in the matrix's, in place.

    It is `factorise` in reverse. For ln det L the result is inv(P), with its diagonal halved.
    """
    wide_vectors()
    first, base = shape
    for i in range(len(first) - 1, -1, -1):
        row = base[i]
        if i < len(first) - 1:
            put(slope, row + i, 0.5 * get(slope, row + i) * get(inverse, i))
        twice = -2.0 * get(slope, row + i)
        for k in range(first[i], i):
            add(slope, row + k, twice * get(factor, row + k))
        for j in range(i - 1, first[i] - 1, -1):
            other, entry = base[j], get(slope, row + j) * get(inverse, j)
            put(slope, row + j, entry)
            entry = 0.0 - entry
            add(slope, other + j, entry * get(factor, row + j))
            for k in range(max(first[i], first[j]), j):
                add(slope, row + k, entry * get(factor, other + k))
                add(slope, other + k, entry * get(factor, row + k))
