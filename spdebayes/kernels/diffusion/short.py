"""K at a lag so short that the spectral sum would need thousands of terms.

With z = int ds / sigma, beta the drift of z, and U = (beta**2 + d beta / dz) / 2,

    K = exp(-(z_y - z_x)**2 / (2 lag) - lag (U_x + U_y) / 2) / sqrt(2 pi lag sigma_x sigma_y)

times one image for each wall. Taking U at the two ends, rather than its mean between them, makes the
error of second order in the lag average to zero over a step.
"""

import math

from spdebayes.core.arrays import Array
from spdebayes.kernels import packs, vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.diffusion.parts import (
    NODES,
    Pairs,
    exponentiate,
    interpolate,
    interpolate_back,
    real,
    whole,
)
from spdebayes.kernels.packs import Pack, where_less

_MOST_GAIN = 0.5  # -lag U past this is outside the expansion, and would grow without bound
_MOST_PULL = 1.0  # and likewise a drift towards a wall, in units of 1 / sqrt(2 lag)
_BLOCK = 64  # pairs at a time, so that they stay in the cache
_FAR = 15.0  # an image weighs exp(-2 z_x z_y / lag)


@packs.on_packs
def _integrate(values: Array, weights: Array, cell: Array, partial: Array) -> Array:
    """The integral from 0 to each point of a function known at the nodes.

    `weights` are the Gauss weights of one cell; `partial` (point, node) those from its edge to the point.
    """
    edges = packs.zeros((len(values) // NODES + 1,))
    for c in range(len(edges) - 1):
        edges[c + 1] = edges[c]
        for t in range(NODES):
            edges[c + 1] += weights[t] * values[c * NODES + t]
    integrals = interpolate(values, cell, partial)
    for point in range(len(cell)):
        integrals[point] += edges[cell[point]]
    return integrals


@packs.on_packs
def _integrate_back(
    integrals_bar: Array, weights: Array, cell: Array, partial: Array, values_bar: Array
) -> None:
    interpolate_back(integrals_bar, cell, partial, values_bar)
    edges_bar = packs.zeros((len(values_bar) // NODES + 1,))
    for point in range(len(cell)):
        edges_bar[cell[point]] += integrals_bar[point]
    for c in range(len(edges_bar) - 2, -1, -1):
        edges_bar[c] += edges_bar[c + 1]
        for t in range(NODES):
            values_bar[c * NODES + t] += weights[t] * edges_bar[c + 1]


@packs.on_packs
def _image(x: Pack, y: Pack, drift: Pack, lag: float, out: Array) -> None:
    """ln(1 + image) for distances x and y from a wall and a drift away from it, and the three derivatives."""
    root = math.sqrt(2 * lag)
    packs.clear(out)
    for i in range(packs.WIDTH):
        zx, zy, h = packs.lane(x, i), packs.lane(y, i), packs.lane(drift, i)
        if not zx * zy < _FAR * lag:
            continue  # or a chain would depend on which others share its pack
        steep = h * root < -_MOST_PULL
        h = -_MOST_PULL / root if steep else h
        weight, a = math.exp(-2 * zx * zy / lag), (zx + zy + h * lag) / root
        scaled_tail = math.exp(a * a) * math.erfc(a) if a < 25 else 1 / (a * math.sqrt(math.pi))
        tail, tail_slope = math.sqrt(math.pi) * scaled_tail, 2 * a * math.sqrt(math.pi) * scaled_tail - 2
        image = weight * (1 - h * root * tail)
        along = -weight * h * tail_slope
        found = (
            math.log1p(image),
            (along - 2 * zy / lag * image) / (1 + image),
            (along - 2 * zx / lag * image) / (1 + image),
            0.0 if steep else (along * lag - weight * root * tail) / (1 + image),
        )
        for k in range(4):
            out[k] = packs.with_lane(out[k], i, found[k])


@packs.on_packs
def log_kernel(
    fields: Array, pairs: Pairs, floor: float, own: tuple[Array, Array], back: bool, fields_bar: Array
) -> Array:
    """ln(K + floor) for each pair. Fields: g, H, c = H' - g' / 2, g' and c'. Points run from 0 to 1."""
    wide_vectors()
    (start, end, cell, weight, lagrange), (data, layout) = pairs, own
    lags, constants = real(data, layout, 0), real(data, layout, 1)
    weights, partial = real(data, layout, 2), real(data, layout, 3)
    nodes, last, walls = fields.shape[1], len(cell) - 1, whole(layout, 0)[0]
    stretch, drift, rate = exponentiate(fields[0], 0.5), packs.empty((nodes,)), packs.empty((nodes,))
    for t in range(nodes):
        drift[t] = 0.5 * fields[2, t] / stretch[t]
        rate[t] = (fields[2, t] * (fields[2, t] - fields[3, t]) + 2 * fields[4, t]) / (
            8 * stretch[t] * stretch[t]
        )
    z, g = _integrate(stretch, weights, cell, partial), interpolate(fields[0], cell, lagrange)
    u, beta = interpolate(rate, cell, lagrange), interpolate(drift, cell, lagrange)
    z_bar, g_bar = packs.zeros(z.shape), packs.zeros(z.shape)
    u_bar, beta_bar = packs.zeros(z.shape), packs.zeros(z.shape)

    out, log_floor = packs.empty((len(start),)), math.log(floor)
    share, images = packs.empty((_BLOCK,)), packs.empty((_BLOCK, 2, 4))
    for first in range(0, len(start), _BLOCK):
        stop = min(first + _BLOCK, len(start))
        for pair in range(first, stop):
            x, y, lag = start[pair], end[pair], lags[pair]
            step = z[y] - z[x] + z[last] if y < x else z[y] - z[x]
            gain = -0.5 * lag * (u[x] + u[y])
            total = 0.25 * (g[x] + g[y]) - 0.5 / lag * step * step + constants[pair]
            total += where_less(_MOST_GAIN, gain, _MOST_GAIN, gain)
            for side in range(walls):
                wall, sign = side * last, 1 - 2 * side
                if packs.any_less((z[x] - z[wall]) * (z[y] - z[wall]), _FAR * lag):
                    image = images[pair - first, side]
                    _image(sign * (z[x] - z[wall]), sign * (z[y] - z[wall]), sign * beta[wall], lag, image)
                    total += image[0]
            out[pair] = total
        logs, shares = packs.flat(out[first:stop]), packs.flat(share)
        for i in range(len(logs)):
            excess, shares[i] = vmath.softplus(logs[i] - log_floor)
            logs[i] = log_floor + excess
        for pair in range(first, stop if back else first):
            x, y, lag, bar = start[pair], end[pair], lags[pair], weight[pair] * share[pair - first]
            pull = (z[y] - z[x] + z[last] if y < x else z[y] - z[x]) * bar * (1 / lag)
            z_bar[x] += pull
            z_bar[y] -= pull
            if y < x:
                z_bar[last] -= pull
            gain_bar = where_less(_MOST_GAIN, -0.5 * lag * (u[x] + u[y]), 0.0, -0.5 * lag * bar)
            for point in (x, y):
                g_bar[point] += 0.25 * bar
                u_bar[point] += gain_bar
            for side in range(walls):
                wall, sign = side * last, 1 - 2 * side
                if packs.any_less((z[x] - z[wall]) * (z[y] - z[wall]), _FAR * lag):
                    image = images[pair - first, side]
                    z_bar[x] += sign * bar * image[1]
                    z_bar[y] += sign * bar * image[2]
                    z_bar[wall] -= sign * bar * (image[1] + image[2])
                    beta_bar[wall] += sign * bar * image[3]
    if not back:
        return out

    stretch_bar, drift_bar, rate_bar = packs.zeros((nodes,)), packs.zeros((nodes,)), packs.zeros((nodes,))
    _integrate_back(z_bar, weights, cell, partial, stretch_bar)
    interpolate_back(g_bar, cell, lagrange, fields_bar[0])
    interpolate_back(u_bar, cell, lagrange, rate_bar)
    interpolate_back(beta_bar, cell, lagrange, drift_bar)
    for t in range(nodes):
        scaled = rate_bar[t] / (8 * stretch[t] * stretch[t])
        fields_bar[0, t] += (
            0.5 * (stretch[t] * stretch_bar[t] - drift[t] * drift_bar[t]) - rate[t] * rate_bar[t]
        )
        fields_bar[2, t] += 0.5 * drift_bar[t] / stretch[t] + scaled * (2 * fields[2, t] - fields[3, t])
        fields_bar[3, t] -= scaled * fields[2, t]
        fields_bar[4, t] += 2 * scaled
    return out
