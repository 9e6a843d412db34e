"""The spectral sum K = sqrt(mu(x) mu(y)) sum_j exp(-k_j lag) u_j(x) u_j(y), without computing an eigenpair.

The u_j are quintic splines phi. With M = int mu phi phi^T and S = int mu exp(-g) phi' phi'^T / 2, the sum
is phi(x)^T E phi(y) with E = exp(-lag M^-1 S) M^-1. A rational function that equals exp(-t) on t >= 0 turns
E into Re sum_k residue_k (S + pole_k M)^-1, of which the data need only a band.

Each spline is divided by sqrt(mu) at its middle, and within a cell mu is taken relative to that cell's
level. K does not depend on either, so nothing overflows however deep the wells are.
"""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels import packs, vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.diffusion import resolvent
from spdebayes.kernels.diffusion.parts import NODES, Pairs, exponentiate, real, whole
from spdebayes.kernels.packs import where_less

_STIFFEST = 1e12  # past this step variance, in cells squared, rounding swamps the slow modes
_DEGREE = NODES - 1
_LEVEL = 2  # the node whose H is its cell's level


@packs.on_packs
def _assemble(weights: Array, table: Array, scales: Array, slots: Array, matrix: Array) -> None:
    """Add sum_t weights_t f(t) f(t)^T, where f is `table` (node, spline) times `scales` (cell, spline)."""
    weighted = packs.empty((NODES,))
    for c in range(len(scales)):
        first = c * NODES**2
        for a in range(NODES):
            for t in range(NODES):
                weighted[t] = table[first + t * NODES + a] * weights[c * NODES + t] * scales[c, a]
            for b in range(a, NODES):
                total = packs.repeat(0.0)
                for t in range(NODES):
                    total += table[first + t * NODES + b] * weighted[t]
                matrix[slots[first + a * NODES + b]] += total * scales[c, b]


@packs.on_packs
def _assemble_back(table: Array, scales: Array, slots: Array, matrix_bar: Array) -> Array:
    weights_bar = packs.zeros((scales.size,))
    for c in range(len(scales)):
        first = c * NODES**2
        for a in range(NODES):
            for b in range(a, NODES):
                bar = matrix_bar[slots[first + a * NODES + b]] * scales[c, a] * scales[c, b]
                for t in range(NODES):
                    weights_bar[c * NODES + t] += (
                        table[first + t * NODES + a] * table[first + t * NODES + b] * bar
                    )
    return weights_bar


@packs.on_packs
def _read_off(
    band: Array, splines: Array, runs: Array, pairs: Pairs, floor: float, band_bar: Array, height_bar: Array
) -> Array:
    """K + floor for each pair, from `band` (lag, spline, offset + 5). A run of pairs shares its start."""
    start, end, cell, weight, _ = pairs
    cells, out = band.shape[1] - _DEGREE, packs.empty((len(start),))
    row, row_bar = packs.empty((band.shape[2],)), packs.empty((band.shape[2],))
    for run in range(len(runs) // 5):
        lag, first, stop, nearest, farthest = runs[5 * run : 5 * run + 5]
        here = start[first]
        base, here_bar = cell[here], packs.repeat(0.0)
        for c in range(nearest, farthest + NODES):
            total = packs.repeat(0.0)
            row_bar[c] = total
            for a in range(NODES):
                total += splines[here, a] * band[lag, base + a, _DEGREE + c - a]
            row[c] = total
        for pair in range(first, stop):
            there = end[pair]
            offset = cell[there] - base + (cells if cell[there] < base else 0)
            total, bend = packs.repeat(0.0), packs.repeat(1.0)
            for b in range(NODES):
                total += splines[there, b] * row[offset + b]
            # Only discretisation error is negative. It is bent smoothly, so as not to cancel the floor.
            if packs.any_less(total, 0.0):
                bend = where_less(total, 0.0, floor / (floor - 2 * total), 1.0)
            out[pair] = floor + total * bend
            bar = weight[pair] * bend * bend / out[pair]
            here_bar += bar * total
            height_bar[there] += 0.5 * bar * total
            for b in range(NODES):
                row_bar[offset + b] += splines[there, b] * bar
        height_bar[here] += 0.5 * here_bar
        for c in range(nearest, farthest + NODES):
            for a in range(NODES):
                band_bar[lag, base + a, _DEGREE + c - a] += splines[here, a] * row_bar[c]
    return out


@packs.on_packs
def _scaled(
    heights: Array, height: Array, cell: Array, middle: Array, values: Array
) -> tuple[Array, Array, Array]:
    """mu at the nodes, the scale of each cell's splines, and sqrt(mu) phi at the points."""
    relative, drop = packs.empty(heights.shape), packs.empty((len(heights) // NODES, NODES))
    for c in range(len(drop)):
        level = heights[c * NODES + _LEVEL]
        for t in range(NODES):
            relative[c * NODES + t] = heights[c * NODES + t] - level
            drop[c, t] = level - heights[middle[c * NODES + t] * NODES + _LEVEL]
    above, splines = packs.empty(height.shape), packs.empty((len(cell), NODES))
    for point in range(len(cell)):
        above[point] = height[point] - heights[cell[point] * NODES + _LEVEL]
    scales, roots = exponentiate(drop, 0.5), exponentiate(above, 0.5)
    for point in range(len(cell)):
        for a in range(NODES):
            splines[point, a] = values[point * NODES + a] * roots[point] * scales[cell[point], a]
    return exponentiate(relative, 1.0), scales, splines


@packs.on_packs
def _propagate(
    stiffness: Array,
    mass: Array,
    poles: Array,
    residues: Array,
    wanted: tuple[Array, Array, Array],
    work: tuple[Array, Array, Array],
    band: Array,
) -> None:
    """Add E to `band` (lag, entry). `wanted` lists entries, their places in an inverse, and its reaches."""
    (rows, lower, inverse), (entries, sources, reaches) = work, wanted
    for k in range(len(rows)):
        matrix, solved = packs.reshape(rows[k], mass.shape), packs.reshape(inverse[k], (inverse[k].size,))
        for i in range(len(mass)):
            matrix[i] = packs.join(stiffness[i] + poles[2 * k] * mass[i], poles[2 * k + 1] * mass[i])
        resolvent.factorise(rows[k], lower[k])
        resolvent.invert(lower[k], reaches, inverse[k])
        for lag in range(len(band)):
            re, im = residues[2 * (lag * len(rows) + k)], residues[2 * (lag * len(rows) + k) + 1]
            for i in range(len(sources)):
                found = solved[sources[i]]
                band[lag, entries[i]] = band[lag, entries[i]] + re * found.real - im * found.imag


@packs.on_packs
def _propagate_back(
    poles: Array,
    residues: Array,
    wanted: tuple[Array, Array, Array],
    work: tuple[Array, Array, Array],
    band_bar: Array,
) -> tuple[Array, Array]:
    """The derivatives with respect to S and M."""
    (rows, lower, inverse), (entries, sources, reaches) = work, wanted
    inverse_bar = packs.complex_empty(inverse.shape[1:])
    lower_bar, rows_bar = packs.complex_empty(rows.shape[1:]), packs.complex_empty(rows.shape[1:])
    solved_bar = packs.reshape(inverse_bar, (inverse_bar.size,))
    matrix_bar = packs.reshape(rows_bar, (rows_bar.size,))
    stiffness_bar, mass_bar = packs.zeros(matrix_bar.shape), packs.zeros(matrix_bar.shape)
    packs.clear(inverse_bar)
    for k in range(len(rows) - 1, -1, -1):
        packs.clear(inverse_bar[len(reaches) :])
        for lag in range(len(band_bar)):
            re, im = residues[2 * (lag * len(rows) + k)], residues[2 * (lag * len(rows) + k) + 1]
            for i in range(len(sources)):
                bar = band_bar[lag, entries[i]]
                solved_bar[sources[i]] += packs.join(re * bar, im * bar)
        resolvent.invert_back(lower[k], reaches, inverse[k], inverse_bar, lower_bar)
        resolvent.factorise_back(rows[k], lower[k], lower_bar, rows_bar)
        for i in range(len(matrix_bar)):
            stiffness_bar[i] += matrix_bar[i].real
            mass_bar[i] += poles[2 * k] * matrix_bar[i].real - poles[2 * k + 1] * matrix_bar[i].imag
    return stiffness_bar, mass_bar


@packs.on_packs
def log_kernel(
    fields: Array,
    height: Array,
    pairs: Pairs,
    floor: float,
    own: tuple[Array, Array],
    back: bool,
    fields_bar: Array,
    height_bar: Array,
) -> Array:
    """ln(K + floor) for each pair. Fields: g, with the shortest lag as the unit of time, and H."""
    wide_vectors()
    data, layout = own
    cells, size, width, reach, offsets = whole(layout, 0)
    slots, runs, middle = whole(layout, 1), whole(layout, 2), whole(layout, 3)
    wanted = whole(layout, 4), whole(layout, 5), whole(layout, 6)
    weights, values, slopes = real(data, layout, 0), real(data, layout, 1), real(data, layout, 2)
    occupancy, poles, residues = real(data, layout, 3), real(data, layout, 4), real(data, layout, 5)
    weight, scales, splines = _scaled(fields[1], height, pairs[2], middle, real(data, layout, 6))
    flux, typical, spoilt = exponentiate(fields[0], -1.0), packs.repeat(0.0), packs.repeat(0.0)
    for t in range(len(weights)):
        typical += occupancy[t] * fields[0, t]
        spoilt = where_less(flux[t], _STIFFEST / cells**2, spoilt, np.nan)
        weight[t] *= weights[t]
        flux[t] *= 0.5 * weight[t]
    # A step far shorter than a cell is not resolved, and its error could pass for a better fit.
    spoilt = where_less(typical, vmath.log(4.0 * cells**2), spoilt, np.nan)
    stiffness = packs.zeros(((size + width) * (width + 1),))
    mass = packs.zeros(stiffness.shape)
    _assemble(flux, slopes, scales, slots, stiffness)
    _assemble(weight, values, scales, slots, mass)

    count, lags = len(poles) // 2, len(residues) // len(poles)
    factors, inverses = (count, size + width, width + 1), (count, size + width, width + 1 + reach)
    work = packs.complex_empty(factors), packs.complex_empty(factors), packs.complex_empty(inverses)
    band = packs.zeros((lags, cells + _DEGREE, offsets))
    band_bar = packs.zeros(band.shape)
    _propagate(stiffness, mass, poles, residues, wanted, work, packs.reshape(band, (lags, band[0].size)))
    out = _read_off(band, splines, runs, pairs, floor, band_bar, height_bar)
    out[0] += spoilt
    logs = packs.flat(out)
    for i in range(len(logs)):
        logs[i] = vmath.log(logs[i])
    if back:
        bars = _propagate_back(poles, residues, wanted, work, packs.reshape(band_bar, (lags, band[0].size)))
        flux_bar = _assemble_back(slopes, scales, slots, bars[0])
        weight_bar = _assemble_back(values, scales, slots, bars[1])
        for t in range(len(weights)):
            fields_bar[0, t] -= flux[t] * flux_bar[t]
            fields_bar[1, t] += flux[t] * flux_bar[t] + weight[t] * weight_bar[t]
    return out
