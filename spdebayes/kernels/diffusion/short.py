"""K at a lag so short that the spectral sum would need thousands of terms.

With z = int ds / sigma, beta the drift of z, and U = (beta**2 + d beta / dz) / 2,

    K = exp(-(z_y - z_x)**2 / (2 lag) - lag (U_x + U_y) / 2) / sqrt(2 pi lag sigma_x sigma_y)

times one image for each wall. Taking U at the two ends, rather than its mean between them, makes the
error of second order in the lag average to zero over a step.
"""

import math

from spdebayes.core.arrays import Array
from spdebayes.kernels import vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.diffusion import packs
from spdebayes.kernels.diffusion.packs import Pack, where_less
from spdebayes.kernels.diffusion.parts import NODES, integrate, integrate_back, real

_MOST_GAIN = 0.5  # -lag U past this is outside the expansion, and would grow without bound
_FAR = 15.0  # an image weighs exp(-2 z_x z_y / lag)
_G, _U, _BETA = 0, 1, 2


@packs.on_packs
def _image(x: Pack, y: Pack, drift: Pack, lag: float, out: Array) -> None:
    """ln(1 + image) for distances x and y from a wall and a drift away from it, and the three derivatives."""
    root = math.sqrt(2 * lag)
    for i in range(packs.WIDTH):
        zx, zy, h = packs.lane(x, i), packs.lane(y, i), packs.lane(drift, i)
        weight, a = math.exp(-2 * zx * zy / lag), (zx + zy + h * lag) / root
        scaled_tail = math.exp(a * a) * math.erfc(a) if a < 25 else 1 / (a * math.sqrt(math.pi))
        tail, tail_slope = math.sqrt(math.pi) * scaled_tail, 2 * a * math.sqrt(math.pi) * scaled_tail - 2
        image = weight * (1 - h * root * tail)
        along = -weight * h * tail_slope
        found = (
            math.log1p(image),
            (along - 2 * zy / lag * image) / (1 + image),
            (along - 2 * zx / lag * image) / (1 + image),
            (along * lag - weight * root * tail) / (1 + image),
        )
        for k in range(4):
            out[k] = packs.with_lane(out[k], i, found[k])


@packs.on_packs
def _wall(z: Array, at: Array, x: int, y: int, lag: float, side: int, image: Array) -> bool:
    """Whether the wall on this side, 1 for the lower and -1 for the upper, matters; if so, its image."""
    wall = 0 if side > 0 else len(z) - 1
    zx, zy = side * (z[x] - z[wall]), side * (z[y] - z[wall])
    near = packs.any_less(zx * zy, _FAR * lag)
    if near:
        _image(zx, zy, side * at[wall, _BETA], lag, image)
    return near


@packs.on_packs
def log_kernel(
    fields: Array,
    pairs: tuple[Array, ...],
    rule: tuple[Array, Array],
    floor: float,
    data: Array,
    layout: Array,
    back: bool,
    fields_bar: Array,
) -> Array:
    """ln(K + floor) for each pair. Fields: g, H', g' and H'' - g'' / 2. The first point is 0, the last 1."""
    wide_vectors()
    start, end, cell, weight = pairs
    periodic, lags, constants, lagrange = (
        real(data, layout, 0)[0] > 0,
        real(data, layout, 1),
        real(data, layout, 2),
        real(data, layout, 3),
    )
    nodes, last = fields.shape[1], len(cell) - 1
    stretch, local = packs.zeros((nodes,)), packs.zeros((nodes, 3))
    stretches, log_precisions = packs.flat(stretch), packs.flat(fields[0])
    for i in range(len(stretches)):
        stretches[i] = vmath.exp(log_precisions[i] / 2)
    for t in range(nodes):
        sigma, slope = 1 / stretch[t], fields[1, t] - 0.5 * fields[2, t]
        local[t, _G], local[t, _BETA] = fields[0, t], 0.5 * sigma * slope
        local[t, _U] = 0.125 * sigma * sigma * (slope * (slope - fields[2, t]) + 2 * fields[3, t])
    z, at = integrate(stretch, rule[0], cell, rule[1]), packs.zeros((len(cell), 3))
    for point in range(len(cell)):
        for k in range(3):
            total = packs.pack(0.0)
            for t in range(NODES):
                total += lagrange[point * NODES + t] * local[cell[point] * NODES + t, k]
            at[point, k] = total

    out, share, image = packs.zeros((len(start),)), packs.zeros((len(start),)), packs.zeros((4,))
    for pair in range(len(start)):
        x, y, lag = start[pair], end[pair], lags[pair]
        step = z[y] - z[x] + z[last] if y < x else z[y] - z[x]
        gain = -0.5 * lag * (at[x, _U] + at[y, _U])
        total = 0.25 * (at[x, _G] + at[y, _G]) - 0.5 / lag * step * step + constants[pair]
        total += where_less(_MOST_GAIN, gain, _MOST_GAIN, gain)
        for side in (1, -1):
            if not periodic and _wall(z, at, x, y, lag, side, image):
                total += image[0]
        out[pair] = total
    logs, shares, log_floor = packs.flat(out), packs.flat(share), math.log(floor)
    for i in range(len(logs)):
        excess, shares[i] = vmath.softplus(logs[i] - log_floor)
        logs[i] = log_floor + excess
    if not back:
        return out

    z_bar, at_bar = packs.zeros(z.shape), packs.zeros(at.shape)
    for pair in range(len(start)):
        x, y, lag, bar = start[pair], end[pair], lags[pair], weight[pair] * share[pair]
        pull = (z[y] - z[x] + z[last] if y < x else z[y] - z[x]) * bar * (1 / lag)
        z_bar[x] += pull
        z_bar[y] -= pull
        if y < x:
            z_bar[last] -= pull
        gain_bar = where_less(_MOST_GAIN, -0.5 * lag * (at[x, _U] + at[y, _U]), 0.0, -0.5 * lag * bar)
        for point in (x, y):
            at_bar[point, _G] += 0.25 * bar
            at_bar[point, _U] += gain_bar
        for side in (1, -1):
            if not periodic and _wall(z, at, x, y, lag, side, image):
                wall = 0 if side > 0 else last
                z_bar[x] += side * bar * image[1]
                z_bar[y] += side * bar * image[2]
                z_bar[wall] -= side * bar * (image[1] + image[2])
                at_bar[wall, _BETA] += side * bar * image[3]
    stretch_bar, local_bar = packs.zeros((nodes,)), packs.zeros((nodes, 3))
    integrate_back(z_bar, rule[0], cell, rule[1], stretch_bar)
    for point in range(len(cell)):
        for t in range(NODES):
            for k in range(3):
                local_bar[cell[point] * NODES + t, k] += lagrange[point * NODES + t] * at_bar[point, k]
    for t in range(nodes):
        sigma, slope = 1 / stretch[t], fields[1, t] - 0.5 * fields[2, t]
        scaled = 0.125 * sigma * sigma * local_bar[t, _U]
        slope_bar = 0.5 * sigma * local_bar[t, _BETA] + scaled * (2 * slope - fields[2, t])
        through_sigma = local[t, _U] * local_bar[t, _U] + 0.5 * local[t, _BETA] * local_bar[t, _BETA]
        fields_bar[0, t] += local_bar[t, _G] + 0.5 * stretch[t] * stretch_bar[t] - through_sigma
        fields_bar[1, t] += slope_bar
        fields_bar[2, t] -= 0.5 * slope_bar + scaled * slope
        fields_bar[3, t] += 2 * scaled
    return out
