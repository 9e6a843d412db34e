"""The posterior of a latent Gaussian model, in coordinates where it is close to standard normal.

The coefficients theta have a prior precision Q(s) that depends on the scores s. Minus the log-likelihood is
R(theta), and (theta'G theta - 2 b'theta + c) / 2 approximates it. With L L' = Q(s) + G and z = inv(L) b,

    theta = inv(L') (z + u).

A point is (s, u). Beside the standard normal law of both, its potential is

    ln det L - ln det Q / 2 + (c - z'z) / 2   +   R(theta) - (theta'G theta - 2 b'theta + c) / 2.

The first part is minus the log evidence of s under the approximation. The second corrects it, so the target
is exact whatever G is. Where the likelihood is Gaussian the second part is left out, and G may depend on s.

Whole numbers: (scores, whether there are rows), first, base, the features' ends and columns, their tables,
the weights' ends and columns, the entries' places and weights, the spectrum's ends and columns, the blocks'
weights, and the layout of R. Floats: the features' values, the tables, the weights' values and constants,
the entries' values, the spectrum's values, the blocks, and the data of R. See `engine.latent.prior`.
"""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels import vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.calls import GRADIENT, VALUE, evaluate
from spdebayes.kernels.compile import inline, kernel
from spdebayes.kernels.latent import skyline
from spdebayes.kernels.latent.sections import floats, wholes
from spdebayes.kernels.latent.weights import Sparse, look_up, multiply, multiply_transposed
from spdebayes.kernels.noise import scratch_tile
from spdebayes.kernels.packs import WIDTH, Pack, add, get, put, repeat, room


@inline
def _shape(layout: Array) -> skyline.Shape:
    return wholes(layout, 1), wholes(layout, 2)


@inline
def _features(data: Array, layout: Array) -> Sparse:
    return wholes(layout, 3), wholes(layout, 4), floats(data, layout, 0)


@inline
def _logs(data: Array, layout: Array) -> Sparse:
    """Of the weights. The first is no weight, but a term of the potential."""
    return wholes(layout, 6), wholes(layout, 7), floats(data, layout, 2)


@inline
def _spectrum(data: Array, layout: Array) -> Sparse:
    return wholes(layout, 10), wholes(layout, 11), floats(data, layout, 5)


@inline
def _blocks(data: Array, layout: Array) -> tuple[Array, Array]:
    weights = wholes(layout, 12)
    return weights, floats(data, layout, 6).reshape(len(weights), -1)


@inline
def _sum_of_logs(values: Array) -> Pack:
    logs, total = room(len(values) // WIDTH), repeat(0.0)
    for i in range(len(values)):
        logs[i] = vmath.log(values[i])
    for i in range(len(values) // WIDTH):
        total += get(logs, i)
    return total


@inline
def _tile(x: Array, begin: int) -> Array:
    """The lanes from `begin` on, as packs. The last lane stands in for any that are missing."""
    tile, last = room(len(x)), x.shape[1] - 1
    for k in range(len(x)):
        for i in range(WIDTH):
            tile[WIDTH * k + i] = x[k, min(begin + i, last)]
    return tile


@inline
def _untile(tile: Array, begin: int, out: Array) -> None:
    for k in range(len(out)):
        for i in range(min(WIDTH, out.shape[1] - begin)):
            out[k, begin + i] = tile[WIDTH * k + i]


@kernel
def _weigh(scores: Array, data: Array, layout: Array) -> tuple[Array, Array]:
    """The weights, and the slopes of the features' tables."""
    wide_vectors()
    tables, constants = wholes(layout, 5), floats(data, layout, 3)
    features, slopes, weights = room(len(tables)), room(len(tables)), room(len(constants))
    multiply(_features(data, layout), scores, features)
    look_up(floats(data, layout, 1), tables, features, slopes)
    for k in range(len(constants)):
        put(weights, k, repeat(constants[k]))
    multiply(_logs(data, layout), features, weights)
    proper = weights[WIDTH:]
    for i in range(len(proper)):
        proper[i] = vmath.exp(proper[i])
    return weights, slopes


@kernel
def _factor(weights: Array, data: Array, layout: Array) -> tuple[Array, Array, Array]:
    """The factor of the whole matrix, the inverse of its diagonal, and room for another such matrix."""
    wide_vectors()
    (owners, blocks), shape = _blocks(data, layout), _shape(layout)
    # Two blocks of memory would go back to the system at every call, and cost a page fault for each 4 kB.
    both, inverse = scratch_tile(2, WIDTH * blocks.shape[1]), room(len(shape[0]) - 1)
    matrix = both[0]
    matrix[:] = 0.0
    for number in range(len(blocks)):
        weight, block = get(weights, owners[number]), blocks[number]
        for place in range(len(block)):
            add(matrix, place, block[place] * weight)
    places, owners, values = wholes(layout, 8), wholes(layout, 9), floats(data, layout, 4)
    for k in range(len(places)):
        add(matrix, places[k], values[k] * get(weights, owners[k]))
    skyline.factorise(matrix, shape, inverse)
    return matrix, inverse, both[1]


@kernel
def _coefficients(factor: Array, inverse: Array, layout: Array, u: Array) -> Array:
    """theta, followed by -1."""
    wide_vectors()
    shape = _shape(layout)
    size = len(shape[0]) - 1
    theta = room(size + 1)
    for i in range(size):
        put(theta, i, get(factor, shape[1][size] + i) + get(u, i))
    skyline.solve_transposed(factor, shape, inverse, theta)
    put(theta, size, repeat(-1.0))
    return theta


@kernel
def _remainder(theta: Array, pull: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """Add R less its approximation to `value`, and leave the gradient of that in `pull`."""
    wide_vectors()
    (first, base), block, exact = _shape(layout), _blocks(data, layout)[1][0], room(1)
    floats_in_use = WIDTH * (len(first) - 1)
    x, gradient = theta[:floats_in_use].reshape(-1, WIDTH), pull[:floats_in_use].reshape(-1, WIDTH)
    evaluate(x, gradient, exact.reshape(1, WIDTH), floats(data, layout, 7), wholes(layout, 13), flags)
    total = get(exact, 0)
    for i in range(len(first)):
        own, before = get(theta, i), repeat(0.0)
        for j in range(first[i], i):
            before += block[base[i] + j] * get(theta, j)
            put(pull, j, get(pull, j) - block[base[i] + j] * own)
        diagonal = block[base[i] + i] * own
        put(pull, i, get(pull, i) - before - diagonal)
        total -= own * (before + 0.5 * diagonal)
    add(value, 0, total)


@kernel
def _matrix_slope(
    factor: Array, inverse: Array, layout: Array, theta: Array, pull: Array, slope: Array
) -> None:
    """slope = the derivative in each entry of the matrix. `pull` is the remainder's gradient in u."""
    wide_vectors()
    first, base = shape = _shape(layout)
    size = len(first) - 1
    slope[:] = 0.0
    for i in range(size):
        if len(pull):
            against = 0.0 - get(theta, i)
            for j in range(first[i], i + 1):
                put(slope, base[i] + j, against * get(pull, j))
            put(slope, base[size] + i, get(pull, i))
        add(slope, base[i] + i, get(inverse, i))
    put(slope, base[size] + size, repeat(0.5))
    skyline.pull_back(factor, shape, inverse, slope)


@kernel
def _score_slope(
    slope: Array, spectrum: Array, weights: Array, bends: Array, data: Array, layout: Array, out: Array
) -> None:
    """Add the derivative in the scores to `out`, from that in the matrix. `bends` are the tables' slopes."""
    wide_vectors()
    (owners, blocks), by_weight = _blocks(data, layout), room(len(weights) // WIDTH)
    for number in range(len(blocks)):
        total, block = repeat(0.0), blocks[number]
        for place in range(0 if wholes(layout, 0)[1] else len(block)):  # an approximation has a fixed weight
            total += block[place] * get(slope, place)
        add(by_weight, owners[number], total)
    places, owners, values = wholes(layout, 8), wholes(layout, 9), floats(data, layout, 4)
    for k in range(len(places)):
        add(by_weight, owners[k], values[k] * get(slope, places[k]))
    multiply_transposed(_spectrum(data, layout), -0.5 / spectrum, by_weight)
    by_weight *= weights
    put(by_weight, 0, repeat(1.0))
    by_feature = room(len(bends) // WIDTH)
    multiply_transposed(_logs(data, layout), by_weight, by_feature)
    by_feature *= bends
    multiply_transposed(_features(data, layout), by_feature, out)


@kernel
def potential(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """Of points (s, u). If x holds the scores alone, it is the first part: that of the approximation."""
    wide_vectors()
    count, size = wholes(layout, 0)[0], len(wholes(layout, 1)) - 1
    has_remainder = wholes(layout, 0)[1] > 0 and len(x) > count
    for begin in range(0, x.shape[1], WIDTH):
        point, slope, total = _tile(x, begin), room(len(x)), room(1)
        weights, bends = _weigh(point, data, layout)
        factor, inverse, by_entry = _factor(weights, data, layout)
        spectrum, theta, pull = room(len(wholes(layout, 10)) - 1), room(0), room(0)
        multiply(_spectrum(data, layout), weights, spectrum)
        if flags & VALUE:
            squares = get(factor, len(factor) // WIDTH - 1)
            put(total, 0, get(weights, 0) + 0.5 * (squares - _sum_of_logs(spectrum)) - _sum_of_logs(inverse))
        if has_remainder:
            theta, pull = _coefficients(factor, inverse, layout, point[WIDTH * count :]), room(size + 1)
            _remainder(theta, pull, total, data, layout, flags)
        _untile(total, begin, value)
        if flags & GRADIENT:
            if has_remainder:
                skyline.solve(factor, _shape(layout), inverse, pull)
                slope[WIDTH * count :] = pull[: WIDTH * size]
            if count:
                _matrix_slope(factor, inverse, layout, theta, pull, by_entry)
                _score_slope(by_entry, spectrum, weights, bends, data, layout, slope)
            _untile(slope, begin, gradient)


@kernel
def unfold(x: Array, data: Array, layout: Array, out: Array) -> None:
    """out (coefficient, lane) = theta, at the points x."""
    count = wholes(layout, 0)[0]
    for begin in range(0, x.shape[1], WIDTH):
        point = _tile(x, begin)
        factor, inverse, _ = _factor(_weigh(point, data, layout)[0], data, layout)
        _untile(_coefficients(factor, inverse, layout, point[WIDTH * count :]), begin, out)


@kernel
def gaussian(scores: Array, data: Array, layout: Array) -> tuple[Array, Array, Array]:
    """The approximation at one vector of scores: the mean of theta, its covariance, and the weights.

    The covariance is a skyline of floats, with its diagonal halved.
    """
    first, base = shape = _shape(layout)
    size = len(first) - 1
    weights = _weigh(np.repeat(scores, WIDTH), data, layout)[0]
    factor, inverse, covariance = _factor(weights, data, layout)
    covariance[:] = 0.0
    for i in range(size):
        put(covariance, base[i] + i, get(inverse, i))
    skyline.pull_back(factor, shape, inverse, covariance)
    mean = _coefficients(factor, inverse, layout, room(size))[: WIDTH * size]
    return mean[::WIDTH].copy(), covariance[::WIDTH].copy(), weights[::WIDTH].copy()
