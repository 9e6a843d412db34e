"""The rows of a table: from coefficients to each row's predictors, through its law, and back.

A design is (runs, starts, values). Each run is a line (predictor, width, place) of `runs`: in row i it adds
values[place + i * width + k] times coefficient starts[run * rows + i] + k to that predictor, for k < width.
"""

import numpy as np
from numba import float64, int64, void

from spdebayes.core.arrays import Array
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.calls import GRADIENT, VALUE, caller
from spdebayes.kernels.compile import inline, kernel
from spdebayes.kernels.latent.sections import floats, wholes
from spdebayes.kernels.noise import scratch_tile
from spdebayes.kernels.packs import WIDTH, add, get, put, repeat, room

LAW = void(float64[:, ::1], float64[:, ::1], float64[::1], int64)
"""law(predictors, observed, terms, flags), each with one column for a row and a chain.

It sets `terms` to minus the log-likelihood, if a value is wanted, and each predictor to its derivative.
"""
_call_law = caller(LAW)
_BLOCK = 64
"""Rows that are handled at once, within the nearest cache."""
Design = tuple[Array, Array, Array]


@inline
def _predict(design: Design, rows: int, begin: int, count: int, theta: Array, out: Array) -> None:
    runs, starts, values = design
    for run in range(len(runs)):
        width, room = runs[run, 1], out[runs[run, 0]]
        own, weights = starts[run * rows + begin :], values[runs[run, 2] + begin * width :]
        if width == 4:  # a spline's
            for i in range(count):
                start, four = own[i], weights[4 * i :]
                first = four[0] * get(theta, start) + four[1] * get(theta, start + 1)
                add(room, i, first + four[2] * get(theta, start + 2) + four[3] * get(theta, start + 3))
            continue
        for k in range(width):
            for i in range(count):
                add(room, i, weights[i * width + k] * get(theta, own[i] + k))


@inline
def _pull(design: Design, rows: int, begin: int, count: int, slopes: Array, gradient: Array) -> None:
    runs, starts, values = design
    for run in range(len(runs)):
        width, slope = runs[run, 1], slopes[runs[run, 0]]
        own, weights = starts[run * rows + begin :], values[runs[run, 2] + begin * width :]
        if width == 4:
            for i in range(count):
                start, four, each = own[i], weights[4 * i :], get(slope, i)
                for k in range(4):
                    add(gradient, start + k, four[k] * each)
            continue
        for k in range(width):
            # Neighbours mostly share the coefficient, and a sum in a register does not wait for memory.
            start, total = own[0], repeat(0.0)
            for i in range(count):
                if own[i] != start:
                    add(gradient, start + k, total)
                    start, total = own[i], repeat(0.0)
                total += weights[i * width + k] * get(slope, i)
            add(gradient, start + k, total)


@inline
def _spread(columns: Array, begin: int, count: int, out: Array) -> None:
    """Give every lane the block's values. A short block is filled up with its last row."""
    for k in range(len(columns)):
        source, room = columns[k, begin:], out[k]
        for i in range(_BLOCK):
            put(room, i, repeat(source[min(i, count - 1)]))


@kernel
def likelihood(theta: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """The potential of `WIDTH` chains: minus the log-likelihood of all rows.

    Whole numbers: (the law's address, rows), runs, starts. Floats: values, each predictor's offsets, what
    was observed, and the power of the likelihood.
    """
    wide_vectors()
    law, rows, power = wholes(layout, 0)[0], wholes(layout, 0)[1], floats(data, layout, 3)[0]
    design = wholes(layout, 1).reshape(-1, 3), wholes(layout, 2), floats(data, layout, 0)
    offsets, observed = floats(data, layout, 1).reshape(-1, rows), floats(data, layout, 2).reshape(-1, rows)
    predictors, seen = scratch_tile(len(offsets), WIDTH * _BLOCK), scratch_tile(len(observed), WIDTH * _BLOCK)
    terms, total, slope = room(_BLOCK), repeat(0.0), gradient.reshape(-1)
    slope[:] = 0.0
    for begin in range(0, rows, _BLOCK):
        count = min(_BLOCK, rows - begin)
        _spread(offsets, begin, count, predictors)
        _spread(observed, begin, count, seen)
        _predict(design, rows, begin, count, theta.reshape(-1), predictors)
        _call_law(law, (predictors, seen, terms, flags))
        for i in range(count if flags & VALUE else 0):
            total += get(terms, i)
        if flags & GRADIENT:
            _pull(design, rows, begin, count, predictors, slope)
    slope *= power
    put(value[0], 0, power * total)


@kernel
def expectations(
    law: int, means: Array, sds: Array, observed: Array, rule: Array, slopes: Array, bends: Array
) -> float:
    """The mean of minus the log-likelihood, if each predictor (predictor, row) is Gaussian.

    The lanes are the nodes of a quadrature: `rule` holds those of each predictor, then the weights. `slopes`
    receive each row's mean derivative, and `bends` its mean second derivative, by Stein's identity.
    """
    wide_vectors()
    predictors, seen = scratch_tile(len(means), WIDTH * _BLOCK), scratch_tile(len(observed), WIDTH * _BLOCK)
    terms, total, weights = room(_BLOCK), 0.0, rule[-1]
    for begin in range(0, means.shape[1], _BLOCK):
        count = min(_BLOCK, means.shape[1] - begin)
        _spread(means, begin, count, predictors)
        _spread(observed, begin, count, seen)
        for k in range(len(means)):
            for i in range(count):
                add(predictors[k], i, sds[k, begin + i] * get(rule[k], 0))
        _call_law(law, (predictors, seen, terms, VALUE | GRADIENT))
        for i in range(count):
            for node in range(WIDTH):
                total += weights[node] * terms[WIDTH * i + node]
            for k in range(len(means)):
                slope = bend = 0.0
                for node in range(WIDTH):
                    each = weights[node] * predictors[k, WIDTH * i + node]
                    slope, bend = slope + each, bend + each * rule[k, node]
                slopes[k, begin + i], bends[k, begin + i] = slope, bend / sds[k, begin + i]
    return total


@inline
def _entries(design: Design, rows: int, row: int, predictor: int, columns: Array, entries: Array) -> int:
    """List the coefficients in one row's predictor, each once and in order. Returns their number."""
    runs, starts, values = design
    count = 0
    for run in range(len(runs)):
        width = runs[run, 1]
        for k in range(width if runs[run, 0] == predictor else 0):
            column, entry, place = starts[run * rows + row] + k, values[runs[run, 2] + row * width + k], count
            while place and columns[place - 1] > column:
                place -= 1
            if place and columns[place - 1] == column:
                entries[place - 1] += entry
                continue
            for later in range(count, place, -1):
                columns[later], entries[later] = columns[later - 1], entries[later - 1]
            columns[place], entries[place], count = column, entry, count + 1
    return count


@inline
def _lists(design: Design) -> tuple[Array, Array]:
    most = design[0][:, 1].sum()
    return np.empty(most, np.uint64), np.empty(most)


@kernel
def widen(design: Design, rows: int, predictors: int, first: Array) -> None:
    """Lower `first`, so that a skyline holds every two coefficients that meet in a predictor of a row."""
    columns, entries = _lists(design)
    for predictor in range(predictors):
        for row in range(rows):
            for a in range(_entries(design, rows, row, predictor, columns, entries)):
                first[columns[a]] = min(first[columns[a]], np.int64(columns[0]))


@kernel
def add_products(design: Design, weights: Array, pulls: Array, base: Array, out: Array) -> None:
    """Add X' diag(weights) X to a skyline, and X' pulls to its last row. Both are (predictor, row)."""
    (columns, entries), rows, last = _lists(design), weights.shape[1], out[base[-1] :]
    for predictor in range(len(weights)):
        for row in range(rows):
            for a in range(_entries(design, rows, row, predictor, columns, entries)):
                weighted, start = weights[predictor, row] * entries[a], np.uint64(base[columns[a]])
                last[columns[a]] += pulls[predictor, row] * entries[a]
                for b in range(a + 1):
                    out[start + columns[b]] += weighted * entries[b]


@kernel
def moments(
    design: Design, mean: Array, covariance: Array, base: Array, means: Array, variances: Array
) -> None:
    """Of each predictor (predictor, row). `covariance` is a skyline of floats, with its diagonal halved."""
    (columns, entries), rows = _lists(design), means.shape[1]
    for predictor in range(len(means)):
        for row in range(rows):
            centre = half = 0.0
            for a in range(_entries(design, rows, row, predictor, columns, entries)):
                start, total = np.uint64(base[columns[a]]), 0.0
                for b in range(a + 1):
                    total += covariance[start + columns[b]] * entries[b]
                centre, half = centre + entries[a] * mean[columns[a]], half + entries[a] * total
            means[predictor, row], variances[predictor, row] = centre, 2 * half
