"""The potential of every family, with f = mean + sum_k theta_k phi_k at the nodes of a rule:

    S = sum_j w_j A(f_j),    potential = (S, or rows ln S for a density) - theta . statistic

A is the likelihood's cumulant. The three kernels differ only in their way from theta to the nodes and back.
All begin their data with (mean, rows or 0, statistic, weights), and their layout with (the address of A's
kernel, nodes).
"""

import numpy as np
from numba import float64, int64, void

from spdebayes.core.arrays import Array
from spdebayes.kernels import vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.calls import GRADIENT, VALUE, caller
from spdebayes.kernels.compile import inline, kernel
from spdebayes.kernels.cosines import from_grid, to_grid
from spdebayes.kernels.logistic import logistic
from spdebayes.kernels.mirrored import mix, product
from spdebayes.kernels.noise import scratch
from spdebayes.kernels.packs import WIDTH, load, repeat, store

CUMULANT = void(float64[::1], float64[::1], float64, int64)
"""cumulant(f, terms, mean, flags) sets terms = A(mean + f) if a value is wanted, and f = A'(mean + f)."""
_call_cumulant = caller(CUMULANT)
SPAN = 6
"""Grid points under the narrowest spline."""
_NODES = 256
"""Handled at once, so that their values stay in the nearest cache."""


@inline
def _head(data: Array, modes: int, nodes: int) -> tuple[Array, Array]:
    """The weights, and the data that follow them."""
    return data[2 + modes : 2 + modes + nodes], data[2 + modes + nodes :]


@inline
def _with_sum(flags: int, data: Array) -> int:
    """The gradient of ln S needs S itself."""
    return flags | VALUE if data[1] > 0 else flags


@kernel
def exponential(f: Array, terms: Array, mean: float, _flags: int) -> None:
    """A(f) = e**f."""
    wide_vectors()
    for i in range(len(f)):
        terms[i] = f[i] = vmath.exp(mean + f[i])


@kernel
def softplus(f: Array, terms: Array, mean: float, flags: int) -> None:
    """A(f) = ln(1 + e**f)."""
    logistic(f, terms, mean, flags & VALUE > 0)


@inline
def _link(f: Array, terms: Array, mean: float, link: int, flags: int) -> None:
    _call_cumulant(link, (f, terms, mean, flags))


@kernel
def _weigh(f: Array, weights: Array, total: Array, mean: float, link: int, flags: int) -> None:
    """For f (nodes, lanes): add each lane's share of S to `total`, and leave dS/df in f."""
    wide_vectors()
    terms = np.empty_like(f)
    _link(f.reshape(f.size), terms.reshape(f.size), mean, link, flags)
    for j in range(len(f)):
        weight = weights[j]
        for lane in range(f.shape[1]):
            f[j, lane] *= weight
        if flags & VALUE:
            for lane in range(f.shape[1]):
                total[lane] += weight * terms[j, lane]


@kernel
def add_sums(f: Array, weights: Array, totals: Array, mean: float, link: int) -> None:
    """For f (draws, nodes), which it overwrites: add each draw's share of S to `totals`."""
    terms = np.empty(f.shape[1])
    for draw in range(len(f)):
        _link(f[draw], terms, mean, link, VALUE)
        totals[draw] += np.dot(terms, weights)


@kernel
def _finish(x: Array, gradient: Array, total: Array, data: Array, flags: int) -> None:
    """Turn S and its gradient into the potential and its gradient."""
    wide_vectors()
    rows, lanes = data[1], x.shape[1]
    factor = np.ones(lanes)
    for lane in range(lanes if rows > 0 else 0):
        factor[lane], total[lane] = rows / total[lane], rows * vmath.log(total[lane])
    for k in range(len(x)):
        statistic = data[2 + k]
        if flags & VALUE:
            for lane in range(lanes):
                total[lane] -= statistic * x[k, lane]
        if flags & GRADIENT:
            for lane in range(lanes):
                gradient[k, lane] = factor[lane] * gradient[k, lane] - statistic


@kernel
def dense(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """Any basis and nodes.

    More data: the design (nodes, modes); then, if wanted, a shift for each f and one for theta . statistic.
    """
    wide_vectors()
    modes, lanes, nodes, flags = x.shape[0], x.shape[1], layout[1], _with_sum(flags, data)
    weights, rest = _head(data, modes, nodes)
    design, offsets = rest[: nodes * modes].reshape(nodes, modes), rest[nodes * modes :]
    value[0] = 0.0
    for start in range(0, nodes, _NODES):
        block = design[start : start + _NODES]
        f = np.dot(block, x)
        for j in range(len(block) if len(offsets) else 0):
            offset = offsets[start + j]
            for lane in range(lanes):
                f[j, lane] += offset
        _weigh(f, weights[start:], value[0], data[0], layout[0], flags)
        if flags & GRADIENT:
            part = np.dot(block.T, f)
            for k in range(modes):
                for lane in range(lanes):
                    gradient[k, lane] = part[k, lane] + (gradient[k, lane] if start else 0.0)
    _finish(x, gradient, value[0], data, flags)
    for lane in range(lanes if len(offsets) else 0):
        value[0, lane] -= offsets[nodes]


@kernel
def _scatter(x: Array, start: int, places: Array, scales: Array, packs: Array) -> None:
    """Put the pack of each mode's lanes from `start` on, times its scale, in its place."""
    wide_vectors()
    flat, lanes = x.reshape(x.size), x.shape[1]
    for k in range(len(x)):
        if start + WIDTH <= lanes:
            store(packs, places[k], scales[k] * load(flat, k * lanes + start))
        else:
            for lane in range(start, lanes):
                packs[places[k] + lane - start] = scales[k] * x[k, lane]


@kernel
def _collect(gradient: Array, start: int, places: Array, scales: Array, packs: Array) -> None:
    """The transpose of `_scatter`."""
    wide_vectors()
    flat, lanes = gradient.reshape(gradient.size), gradient.shape[1]
    for k in range(len(gradient)):
        if start + WIDTH <= lanes:
            store(flat, k * lanes + start, scales[k] * load(packs, places[k]))
        else:
            for lane in range(start, lanes):
                gradient[k, lane] = scales[k] * packs[places[k] + lane - start]


@kernel
def tensor(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """A product basis at a grid of nodes, one axis at a time by `kernels.mirrored`, for a pack of lanes.

    More layout: the grid's rows and the functions of each axis (p, q), all padded; q before padding; how
    many of the first axis go with each of the second; and each mode's place in (q, p).
    More data: the tables of each axis.
    """
    wide_vectors()
    modes, lanes, rows, p, q = x.shape[0], x.shape[1], layout[2], layout[3], layout[4]
    flags = _with_sum(flags, data)
    columns, depths, places = layout[1] // rows, layout[6 : 6 + q], layout[6 + q :]
    weights, tables = _head(data, modes, layout[1])
    down, up = tables[: rows * p // 2], tables[rows * p // 2 : rows * p]
    across, back = tables[rows * p :], tables[rows * p + columns * q // 2 :]
    pitch, ones = (q + 1) * WIDTH, np.ones(modes)
    square, lines = scratch(p * q * WIDTH), scratch(rows * pitch)
    f, terms = scratch(columns * WIDTH)[: columns * WIDTH], scratch(columns * WIDTH)
    for start in range(0, lanes, WIDTH):
        square[:] = 0.0
        _scatter(x, start, places, ones, square)
        for j in range(q):
            product(down, p, square, (j * p * WIDTH, WIDTH, depths[j]), lines, (j * WIDTH, pitch, rows), True)
        total, used = repeat(0.0), layout[5]
        for row in range(rows):
            product(across, q, lines, (row * pitch, WIDTH, used), f, (0, WIDTH, columns), True)
            _link(f, terms, data[0], layout[0], flags)
            for j in range(columns):
                weight = weights[row * columns + j]
                total = total + weight * load(terms, j * WIDTH)
                store(f, j * WIDTH, weight * load(f, j * WIDTH))
            if flags & GRADIENT:
                mix(f, 0, WIDTH, columns)
                product(back, columns, f, (0, WIDTH, columns), lines, (row * pitch, WIDTH, used), False)
        _keep(total, f, value[0, start:])
        if flags & GRADIENT:
            for j in range(used):
                mix(lines, j * WIDTH, pitch, rows)
                outputs = j * p * WIDTH, WIDTH, depths[j]
                product(up, rows, lines, (j * WIDTH, pitch, rows), square, outputs, False)
            _collect(gradient, start, places, ones, square)
    _finish(x, gradient, value[0], data, flags)


@inline
def _keep(total: Array, room: Array, out: Array) -> None:
    store(room, 0, total)
    for lane in range(min(WIDTH, len(out))):
        out[lane] = room[lane]


@kernel
def fast(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """Cosines at any nodes: a fast transform to a grid, then a spline, for one pack of lanes at a time.

    More layout: the grid's rows and columns, the rows that hold modes, the grid points a node draws on;
    then each mode's place in the grid, and each node's places. More data: a factor for each mode, the
    plans of the two axes, and each node's spline weights. An interval is a grid of one row.
    """
    wide_vectors()
    modes, lanes, link, nodes = x.shape[0], x.shape[1], layout[0], layout[1]
    flags = _with_sum(flags, data)
    rows, columns, used, span = layout[2], layout[3], layout[4], layout[5]
    places, stencils = layout[6 : 6 + modes], layout[6 + modes :]
    weights, rest = _head(data, modes, nodes)
    scales, down, across = rest[:modes], rest[modes : modes + rows], rest[modes + rows :][:columns]
    splines = rest[modes + rows + columns :]
    # One pack more than a row, or a column's packs would all fall in one set of the cache.
    size, pitch = rows * (columns + 1), (columns + 1) * WIDTH
    grid, sums = scratch(size * WIDTH), scratch(size * WIDTH)
    f, terms = scratch(_NODES * WIDTH), scratch(_NODES * WIDTH)
    zero, summed = repeat(0.0), flags & VALUE
    for start in range(0, lanes, WIDTH):
        for i in range(size):
            store(grid, i * WIDTH, zero)
            store(sums, i * WIDTH, zero)
        _scatter(x, start, places, scales, grid)
        for row in range(used):
            to_grid(grid, row * pitch, WIDTH, across)
        for column in range(columns if rows > 1 else 0):
            to_grid(grid, column * WIDTH, pitch, down)

        total = zero
        for first in range(0, nodes, _NODES):
            count = min(_NODES, nodes - first)
            stencil, spline = stencils[first * span :], splines[first * span :]
            # A span that the compiler knows is unrolled.
            if span == SPAN:
                _gather(grid, f, stencil, spline, count, SPAN)
            else:
                _gather(grid, f, stencil, spline, count, span)
            _link(f[: count * WIDTH], terms, data[0], link, flags)
            for j in range(count if summed else 0):
                total = total + weights[first + j] * load(terms, j * WIDTH)
            if flags & GRADIENT and span == SPAN:
                _spread(sums, f, stencil, spline, weights[first:], count, SPAN)
            elif flags & GRADIENT:
                _spread(sums, f, stencil, spline, weights[first:], count, span)
        _keep(total, f, value[0, start:])
        if not flags & GRADIENT:
            continue

        for column in range(columns if rows > 1 else 0):
            from_grid(sums, column * WIDTH, pitch, down)
        for row in range(used):
            from_grid(sums, row * pitch, WIDTH, across)
        _collect(gradient, start, places, scales, sums)
    _finish(x, gradient, value[0], data, flags)


@inline
def _gather(grid: Array, f: Array, stencils: Array, splines: Array, count: int, span: int) -> None:
    for j in range(count):
        even = odd = repeat(0.0)
        for i in range(span // 2):
            at = np.uint64(j * span + 2 * i)
            even = even + splines[at] * load(grid, stencils[at])
            odd = odd + splines[at + np.uint64(1)] * load(grid, stencils[at + np.uint64(1)])
        store(f, j * WIDTH, even + odd)


@inline
def _spread(
    sums: Array, f: Array, stencils: Array, splines: Array, weights: Array, count: int, span: int
) -> None:
    for j in range(count):
        slope = weights[j] * load(f, j * WIDTH)
        for i in range(span):
            at = np.uint64(j * span + i)
            place = stencils[at]
            store(sums, place, load(sums, place) + splines[at] * slope)
