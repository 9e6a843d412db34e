"""Gibbs sweeps over the drift b = sum_j theta_j sin(j pi x) and the unseen bridges of dX = b dt + dW.

The drift is odd about 0 and 1, so the reflected process is a free one folded onto [0, 1]. By Girsanov's
theorem a path has the weight exp(B(end) - B(start) - int V dt), with B' = b and V = (b**2 + b') / 2.
V is a cosine series of degree 2J, so a bridge is kept only as its moments int cos(k pi X) dt.
Intervals are the vector lanes.
"""

import math

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels import vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import inline, kernel
from spdebayes.kernels.noise import LANES, fill_normal, fill_uniform, scratch

_SIN_PI = tuple((-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(7, -1, -1))


@inline
def _cos_pi(z: float) -> float:
    """cos(pi z), within 1e-11."""
    t = 0.5 - abs(z - 2 * np.floor(z / 2 + 0.5))
    return t * vmath.horner(_SIN_PI, t * t)


@kernel
def path_potential(theta: Array) -> Array:
    """(2J + 1,): the coefficients of cos(k pi x) in V."""
    series = np.zeros(2 * len(theta) + 1)
    for j in range(len(theta)):
        series[j + 1] += np.pi * (j + 1) * theta[j] / 2
        for m in range(len(theta)):
            series[abs(j - m)] += theta[j] * theta[m] / 4
            series[j + m + 2] -= theta[j] * theta[m] / 4
    return series


@kernel
def _bridge(start: Array, end: Array, lag: float, substeps: int, noise: Array, moments: Array) -> None:
    """Brownian bridges from `start` to `end`, and their moments (k, lane) by the trapezoid rule.

    `noise` has room for (substeps + 1) * LANES values. It becomes cos(pi X) at the nodes.
    """
    wide_vectors()
    step, size = lag / substeps, (substeps + 1) * LANES
    for i in range(LANES):
        noise[i], noise[size - LANES + i] = start[i], end[i]
    for node in range(1, substeps):
        pull = 1 / (substeps - node + 1)
        sd, before, row = math.sqrt(step * (1 - pull)), noise[(node - 1) * LANES :], noise[node * LANES :]
        for i in range(LANES):
            row[i] = before[i] + pull * (end[i] - before[i]) + sd * row[i]
    for i in range(size):
        noise[i] = _cos_pi(noise[i])
    flat = moments.reshape(moments.size)
    flat[:] = 0.0
    waves = np.empty(2 * LANES)
    for node in range(substeps + 1):
        weight, cosine = step / 2 if node in (0, substeps) else step, noise[node * LANES :]
        for i in range(LANES):
            waves[i], waves[LANES + i] = weight, weight * cosine[i]
            flat[i] += weight
        for k in range(1, len(moments), 2):
            total = flat[k * LANES :]
            for i in range(LANES):
                odd = waves[LANES + i]
                even = 2 * cosine[i] * odd - waves[i]
                total[i] += odd
                total[LANES + i] += even
                waves[i], waves[LANES + i] = even, 2 * cosine[i] * even - odd


@kernel
def _renew(
    starts: Array,
    ends: Array,
    shares: Array,
    n: int,
    lag: float,
    substeps: int,
    series: Array,
    streams: Array,
    moments: Array,
    accepted: Array,
) -> Array:
    """Propose a new bridge for every interval, and return the moments summed over the intervals."""
    wide_vectors()
    noise, uniform = scratch((substeps + 1) * LANES), scratch(2 * LANES)[: 2 * LANES]
    proposal, totals = np.empty((len(series), LANES)), np.zeros((len(series), LANES))
    end, margin = np.empty(LANES), np.empty(LANES)
    for tile in range(len(starts)):
        fill_normal(streams, noise)
        fill_uniform(streams, uniform)
        for image in range(ends.shape[1]):
            for i in range(LANES):
                end[i] = ends[tile, image, i] if uniform[i] > shares[tile, image, i] else end[i]
        _bridge(starts[tile], end, lag, substeps, noise, proposal)
        own = moments[tile]
        for i in range(LANES):
            margin[i] = -vmath.log(uniform[LANES + i])
        for k in range(1, len(series)):
            for i in range(LANES):
                margin[i] += series[k] * (own[k, i] - proposal[k, i])
        for i in range(LANES):
            accepted[tile, i] += margin[i] >= 0
        for k in range(len(series)):
            for i in range(min(LANES, n - tile * LANES)):
                own[k, i] = proposal[k, i] if margin[i] >= 0 else own[k, i]
                totals[k, i] += own[k, i]
    return totals.sum(1)


@kernel
def _draw_drift(totals: Array, precision: Array, boundary: Array, normals: Array, theta: Array) -> None:
    """theta given the whole path: its precision is the prior's + int f f^T dt, its linear term
    `boundary` - int f' dt / 2. The Cholesky factor and the forward solve share one pass."""
    size = len(theta)
    factor = np.zeros((size, size))
    for j in range(size):
        theta[j] = boundary[j] - np.pi * (j + 1) * totals[j + 1] / 2
        for m in range(j + 1):
            entry = (totals[j - m] - totals[j + m + 2]) / 2
            for k in range(m):
                entry -= factor[j, k] * factor[m, k]
            if m < j:
                factor[j, m] = entry / factor[m, m]
                theta[j] -= factor[j, m] * theta[m]
            else:
                factor[j, j] = math.sqrt(entry + precision[j])
                theta[j] /= factor[j, j]
    for j in range(size - 1, -1, -1):
        theta[j] += normals[j]
        for m in range(j + 1, size):
            theta[j] -= factor[m, j] * theta[m]
        theta[j] /= factor[j, j]


@kernel
def sweep(
    starts: Array,
    ends: Array,
    shares: Array,
    n: int,
    lag: float,
    substeps: int,
    precision: Array,
    boundary: Array,
    streams: Array,
    theta: Array,
    moments: Array,
    accepted: Array,
    out: Array,
) -> None:
    """One chain's next draws, out (sweep, J). Its state is `theta` and `moments` (tile, 2J + 1, lane).

    Of the n intervals, `starts` (tile, lane) holds the first values and `ends` (tile, image, lane) the
    mirror images of the last; `shares` is the probability of the images before each. `precision` is the
    prior's, and `boundary` the integral of each sine from the first observation to the last.
    """
    normals = scratch(len(theta))
    for draw in range(len(out)):
        series = path_potential(theta)
        totals = _renew(starts, ends, shares, n, lag, substeps, series, streams, moments, accepted)
        fill_normal(streams, normals)
        _draw_drift(totals, precision, boundary, normals, theta)
        for j in range(len(theta)):
            out[draw, j] = theta[j]
