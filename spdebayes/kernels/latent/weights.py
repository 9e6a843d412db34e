"""From the scores of hyperparameters to the weights of a precision's parts, and back.

A feature is a weighted sum of scores, which may then pass through a table. The logarithm of a weight is a
constant plus a weighted sum of features. Both sums are sparse matrices (ends, columns, values), by rows.
"""

from spdebayes.core.arrays import Array
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import inline, kernel
from spdebayes.kernels.packs import WIDTH, add, get, put, repeat

TABLE_REACH, TABLE_STEP, TABLE_KNOTS = 32.0, 0.02, 3201
"""A table holds a function at even steps from -reach to reach."""
Sparse = tuple[Array, Array, Array]


@kernel
def multiply(matrix: Sparse, vector: Array, out: Array) -> None:
    """out += matrix @ vector."""
    wide_vectors()
    ends, columns, values = matrix
    for row in range(len(ends) - 1):
        total = repeat(0.0)
        for k in range(ends[row], ends[row + 1]):
            total += values[k] * get(vector, columns[k])
        put(out, row, get(out, row) + total)


@kernel
def multiply_transposed(matrix: Sparse, vector: Array, out: Array) -> None:
    """out += matrix' @ vector."""
    wide_vectors()
    ends, columns, values = matrix
    for row in range(len(ends) - 1):
        each = get(vector, row)
        for k in range(ends[row], ends[row + 1]):
            add(out, columns[k], values[k] * each)


@inline
def _cubic(table: Array, argument: float) -> tuple[float, float]:
    """The value and the slope of the cubic through the four nearest knots. Outside the table, NaN."""
    place = (argument + TABLE_REACH) * (1 / TABLE_STEP)
    if not 1 <= place < TABLE_KNOTS - 2:
        return float("nan"), 0.0
    knot = int(place)
    t, a, b, c, d = place - knot, table[knot - 1], table[knot], table[knot + 1], table[knot + 2]
    square, cube = (a + c) / 2 - b, (d - a) / 6 + (b - c) / 2
    line = c - b - square - cube
    return b + t * (line + t * (square + t * cube)), (line + t * (2 * square + 3 * t * cube)) / TABLE_STEP


@kernel
def look_up(tables: Array, chosen: Array, features: Array, slopes: Array) -> None:
    """Pass each feature through its chosen table, or through none if that is -1, and keep the derivative."""
    for feature in range(len(chosen)):
        if chosen[feature] < 0:
            put(slopes, feature, repeat(1.0))
            continue
        table = tables[TABLE_KNOTS * chosen[feature] :]
        for i in range(WIDTH * feature, WIDTH * (feature + 1)):
            features[i], slopes[i] = _cubic(table, features[i])
