"""The potential: minus the sum of a linear part and of terms, each a set of pairs on a mesh of its own."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels import calls, packs
from spdebayes.kernels.compile import kernel
from spdebayes.kernels.diffusion import short, spectral
from spdebayes.kernels.diffusion.parts import Pairs, interpolate, interpolate_back, real, whole
from spdebayes.kernels.packs import WIDTH, where_less

STEEPEST = 26.0
"""The largest change of H in one step. p is K exp(change / 2), so past this the floor would be magnified
into a better fit than the truth's. Steeper steps are penalised by more than they could gain."""


@packs.on_packs
def _penalise(height: Array, pairs: Pairs, logs: Array, height_bar: Array) -> None:
    start, end, _, weight, _ = pairs
    lowest = highest = height[0]
    for here in height:
        lowest, highest = where_less(here, lowest, here, lowest), where_less(highest, here, here, highest)
    if not packs.any_less(STEEPEST, highest - lowest):
        return
    for pair in range(len(start)):
        rise = height[end[pair]] - height[start[pair]]
        if packs.any_less(STEEPEST**2, rise * rise):
            excess = where_less(
                STEEPEST, rise, rise - STEEPEST, where_less(rise, -STEEPEST, rise + STEEPEST, 0.0)
            )
            logs[pair] -= excess * excess / 16
            height_bar[end[pair]] -= weight[pair] / 8 * excess
            height_bar[start[pair]] += weight[pair] / 8 * excess


@packs.on_packs
def _term(theta: Array, data: Array, layout: Array, back: bool, gradient: Array) -> Array:
    """ln(K + floor) for each pair of a term, at theta (dimension, 8). Adds its weighted gradient."""
    is_short, count, split = whole(layout, 0)
    offset, cell, lagrange = real(data, layout, 0), whole(layout, 3), real(data, layout, 4)
    pairs = whole(layout, 1), whole(layout, 2), cell, real(data, layout, 3), lagrange
    nodes = len(offset) // count
    fields, fields_bar = packs.zeros((count, nodes)), packs.zeros((count, nodes))
    values, bars = packs.flat(fields).reshape(-1, WIDTH), packs.flat(fields_bar).reshape(-1, WIDTH)
    # The first field, g, depends on the first `split` coefficients alone.
    first = real(data, layout, 1).reshape(nodes, split)
    rest = real(data, layout, 2).reshape(len(offset) - nodes, -1)
    since = len(theta) - rest.shape[1]
    if split:
        np.dot(first, theta[:split], values[:nodes])
    np.dot(rest, theta[since:], values[nodes:])
    for k in range(count):
        for node in range(nodes):
            fields[k, node] += offset[k * nodes + node]
    height, height_bar = interpolate(fields[1], cell, lagrange), packs.zeros((len(cell),))
    floor, own = real(data, layout, 5)[0], (real(data, layout, 6), whole(layout, 4))
    if is_short:
        logs = short.log_kernel(fields, pairs, floor, own, back, fields_bar)
    else:
        logs = spectral.log_kernel(fields, height, pairs, floor, own, back, fields_bar, height_bar)
    _penalise(height, pairs, logs, height_bar)
    if back:
        interpolate_back(height_bar, cell, lagrange, fields_bar[1])
        if split:
            _add(np.dot(first.T, bars[:nodes]), gradient[:split])
        _add(np.dot(rest.T, bars[nodes:]), gradient[since:])
    return logs


@packs.on_packs
def _add(part: Array, total: Array) -> None:
    for k in range(len(part)):
        for lane in range(WIDTH):
            total[k, lane] += part[k, lane]


@kernel
def pair_logs(theta: Array, data: Array, layout: Array) -> Array:
    """ln(K + floor) for each pair of one term, at theta (dimension, 8), in the first lane."""
    return packs.flat(_term(theta, data, layout, bool(0), theta))[::WIDTH]


@kernel
def potential(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """Parts: the linear coefficients followed by a constant, then each term's data and layout."""
    linear, back = real(data, layout, 0), flags & calls.GRADIENT != 0
    theta, slope = np.empty((len(x), WIDTH)), np.empty((len(x), WIDTH))
    for first in range(0, x.shape[1], WIDTH):
        lanes = min(WIDTH, x.shape[1] - first)
        total = packs.repeat(linear[-1])
        for k in range(len(x)):
            for lane in range(WIDTH):
                theta[k, lane], slope[k, lane] = x[k, first + min(lane, lanes - 1)], linear[k]
        for term in range(1, layout[0] - 2):
            own_data, own_layout = real(data, layout, term), whole(layout, term - 1)
            logs, weight = _term(theta, own_data, own_layout, back, slope), real(own_data, own_layout, 3)
            for pair in range(len(logs)):
                total += weight[pair] * logs[pair]
        for lane in range(lanes):
            found = packs.lane(total, lane)
            for k in range(len(x)):
                found += linear[k] * theta[k, lane]
            value[0, first + lane] = -found if np.isfinite(found) else np.nan
            if back:
                for k in range(len(x)):
                    gradient[k, first + lane] = -slope[k, lane] if np.isfinite(found) else np.nan
