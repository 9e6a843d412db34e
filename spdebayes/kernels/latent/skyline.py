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
_LONG = 8
"""The entries that make a row worth pairing."""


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


@inline
def _two_dots(matrix: Array, row: int, below: int, other: int, start: int, end: int) -> tuple[Pack, Pack]:
    a = b = c = d = repeat(0.0)
    for k in range(start, end - 1, 2):
        even, odd = get(matrix, other + k), get(matrix, other + k + 1)
        a += get(matrix, row + k) * even
        b += get(matrix, row + k + 1) * odd
        c += get(matrix, below + k) * even
        d += get(matrix, below + k + 1) * odd
    if (end - start) % 2:
        a += get(matrix, row + end - 1) * get(matrix, other + end - 1)
        c += get(matrix, below + end - 1) * get(matrix, other + end - 1)
    return a + b, c + d


@inline
def _are_paired(first: Array, i: int) -> bool:
    """Whether rows i and i + 1 are handled together, which halves the reading of the rows before them."""
    return 0 <= i < len(first) - 1 and max(first[i], first[i + 1]) + _LONG <= i


@inline
def _eliminate(matrix: Array, shape: Shape, inverse: Array, i: int, start: int, end: int) -> None:
    """The entries of row i from `start` up to `end`."""
    first, base = shape
    for j in range(start, end):
        known = _dot(matrix, base[i], base[j], max(first[i], first[j]), j)
        put(matrix, base[i] + j, (get(matrix, base[i] + j) - known) * get(inverse, j))


@inline
def _eliminate_pair(matrix: Array, shape: Shape, inverse: Array, i: int) -> None:
    """The entries of rows i and i + 1 before column i."""
    first, base = shape
    common, row, below = max(first[i], first[i + 1]), base[i], base[i + 1]
    longer = i if first[i] < common else i + 1
    _eliminate(matrix, shape, inverse, longer, first[longer], common)
    for j in range(common, i):
        upper, lower = _two_dots(matrix, row, below, base[j], max(common, first[j]), j)
        if first[j] < common and longer == i:
            upper += _dot(matrix, row, base[j], max(first[i], first[j]), common)
        elif first[j] < common:
            lower += _dot(matrix, below, base[j], max(first[i + 1], first[j]), common)
        put(matrix, row + j, (get(matrix, row + j) - upper) * get(inverse, j))
        put(matrix, below + j, (get(matrix, below + j) - lower) * get(inverse, j))


@kernel
def factorise(matrix: Array, shape: Shape, inverse: Array) -> None:
    """In place. `inverse` receives 1 / L[i, i]. A matrix that is not positive definite gives NaN."""
    wide_vectors()
    (first, base), is_second = shape, False
    for i in range(len(first)):
        if is_first := not is_second and _are_paired(first, i):
            _eliminate_pair(matrix, shape, inverse, i)
        else:
            _eliminate(matrix, shape, inverse, i, i - 1 if is_second else first[i], i)
        pivot = get(matrix, base[i] + i) - _dot(matrix, base[i], base[i], first[i], i)
        put(matrix, base[i] + i, pivot)
        if i < len(first) - 1:
            put(inverse, i, 1.0 / root(pivot))
        is_second = is_first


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


@inline
def _pull_entry(factor: Array, inverse: Array, slope: Array, row: int, other: int, j: int) -> Pack:
    """Finish the slope of a row's entry j. Returns minus that, which the entries before it are still owed."""
    entry = get(slope, row + j) * get(inverse, j)
    put(slope, row + j, entry)
    add(slope, other + j, (0.0 - entry) * get(factor, row + j))
    return 0.0 - entry


@inline
def _pull_dot(factor: Array, slope: Array, row: int, other: int, owed: Pack, start: int, end: int) -> None:
    for k in range(start, end):
        add(slope, row + k, owed * get(factor, other + k))
        add(slope, other + k, owed * get(factor, row + k))


@inline
def _pull_row(
    factor: Array, shape: Shape, inverse: Array, slope: Array, i: int, start: int, end: int
) -> None:
    """`_eliminate` in reverse."""
    first, base = shape
    for j in range(end - 1, start - 1, -1):
        owed = _pull_entry(factor, inverse, slope, base[i], base[j], j)
        _pull_dot(factor, slope, base[i], base[j], owed, max(first[i], first[j]), j)


@inline
def _pull_pair(factor: Array, shape: Shape, inverse: Array, slope: Array, i: int) -> None:
    """`_eliminate_pair` in reverse."""
    first, base = shape
    common, row, below = max(first[i], first[i + 1]), base[i], base[i + 1]
    longer = i if first[i] < common else i + 1
    for j in range(i - 1, common - 1, -1):
        other = base[j]
        upper = _pull_entry(factor, inverse, slope, row, other, j)
        lower = _pull_entry(factor, inverse, slope, below, other, j)
        for k in range(max(common, first[j]), j):
            shared = get(factor, other + k)
            add(slope, other + k, upper * get(factor, row + k) + lower * get(factor, below + k))
            add(slope, row + k, upper * shared)
            add(slope, below + k, lower * shared)
        owed = upper if longer == i else lower
        _pull_dot(factor, slope, base[longer], other, owed, max(first[longer], first[j]), common)
    _pull_row(factor, shape, inverse, slope, longer, first[longer], common)


@kernel
def pull_back(factor: Array, shape: Shape, inverse: Array, slope: Array) -> None:
    """Turn the derivatives of a function in the factor's entries into those in the matrix's, in place.

    It is `factorise` in reverse. For ln det L the result is inv(P), with its diagonal halved.
    """
    wide_vectors()
    (first, base), is_first = shape, False
    for i in range(len(first) - 1, -1, -1):
        row = base[i]
        if i < len(first) - 1:
            put(slope, row + i, 0.5 * get(slope, row + i) * get(inverse, i))
        twice = -2.0 * get(slope, row + i)
        for k in range(first[i], i):
            add(slope, row + k, twice * get(factor, row + k))
        is_second = not is_first and _are_paired(first, i - 1)
        if is_first:
            _pull_pair(factor, shape, inverse, slope, i)
        else:
            _pull_row(factor, shape, inverse, slope, i, i - 1 if is_second else first[i], i)
        is_first = is_second
