"""The joint potential of a series' coefficients and the hyperparameters of their prior variances.

A point is x = (t, u). The hyperparameters' scores are s = centre + root @ t, and g_k(s) is the logarithm
of mode k's prior precision relative to that at the centre. Along axis i of the likelihood's Hessian,

    w_i = (pull_i + drift_i . (s - centre)) / p_i + u_i / sqrt(p_i),    p_i = curvature_i + exp(h_i(s)),

where exp(h_i) is the mean of exp(g) on that axis. Then theta = mean + scale * z, with z = axes @ w on the
leading modes and z = w beyond. g and h are sums of one term for each score, interpolated in a table by
cubics, except that a fixed share of the first mode's variance does not depend on the scores.

If the data fix only a few directions, no mode is rotated. `kernels.update` then takes w to z on the leading
modes, which is right for all scores and not only near the centre.
"""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels import calls, update, vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import inline, kernel


@inline
def _parts(data: Array, layout: Array) -> tuple[Array, Array, Array, Array, Array]:
    """Rows (mean, scale, curvature, pull, drift...); (centre, first knot, step, fixed share, root...);
    the axes; the table; the data of the update.

    layout is (modes, rotated modes, scores, the first table row of each score, the number of rows,
    updated modes, the update's rank).
    """
    modes, rank, scores = layout[0], layout[1], layout[2]
    first = (4 + scores) * modes
    second = first + (4 + scores) * scores
    third = second + rank * rank
    fourth = third + layout[3 + scores] * (modes + rank)
    return (
        data[:first].reshape(4 + scores, modes),
        data[first:second].reshape(4 + scores, scores),
        data[second:third].reshape(rank, rank),
        data[third:fourth].reshape(layout[3 + scores], modes + rank),
        data[fourth:],
    )


@kernel
def _cubics(t: Array, grid: Array, layout: Array) -> tuple[Array, Array, Array, Array]:
    """s - centre, the table rows in use, and each lane's weights for them with their derivatives.

    A lane beyond the table gets weights that are not numbers.
    """
    scores, lanes = t.shape
    shift = np.zeros((scores, lanes))
    weights, slopes = np.zeros((layout[3 + scores], lanes)), np.zeros((layout[3 + scores], lanes))
    spans = np.empty((scores, 2), np.int64)
    for j in range(scores):
        knots, step = layout[4 + j] - layout[3 + j], grid[2, j]
        spans[j, 0], spans[j, 1] = layout[4 + j], 0
        for lane in range(lanes):
            for other in range(scores):
                shift[j, lane] += grid[4 + j, other] * t[other, lane]
            place = (grid[0, j] + shift[j, lane] - grid[1, j]) / step
            inside = 0 <= place <= knots - 1
            cell = min(max(int(place) - 1, 0), knots - 4) if inside else knots // 2 - 2
            a, row = place - cell if inside else np.nan, layout[3 + j] + cell
            b, c, d = a - 1, a - 2, a - 3
            values = (-b * c * d / 6, a * c * d / 2, -a * b * d / 2, a * b * c / 6)
            ab, ac, ad, bc, bd, cd = a * b, a * c, a * d, b * c, b * d, c * d
            rates = (-(bc + bd + cd) / 6, (ac + ad + cd) / 2, -(ab + ad + bd) / 2, (ab + ac + bc) / 6)
            for i in range(4):
                weights[row + i, lane], slopes[row + i, lane] = values[i], rates[i] / step
            spans[j, 0], spans[j, 1] = min(spans[j, 0], row), max(spans[j, 1], row + 4)
    return shift, spans, weights, slopes


@kernel
def _forward(x: Array, data: Array, layout: Array, value: Array) -> tuple[Array, ...]:
    """z and what its derivatives need. Adds sum(ln p - g) / 2 to `value` (lanes,), unless that is empty."""
    wide_vectors()
    rows, grid, axes, table, few = _parts(data, layout)
    modes, rank, scores, lanes = layout[0], layout[1], layout[2], x.shape[1]
    shift, spans, weights, slopes = _cubics(x[:scores], grid, layout)
    u = x[scores:]
    ratio = np.dot(table[spans[0, 0] : spans[0, 1]].T, weights[spans[0, 0] : spans[0, 1]])
    flat = ratio.reshape(-1)
    for j in range(1, scores):
        term = np.dot(table[spans[j, 0] : spans[j, 1]].T, weights[spans[j, 0] : spans[j, 1]]).reshape(-1)
        for i in range(len(flat)):
            flat[i] += term[i]
    for lane in range(lanes):
        ratio[0, lane] = -np.log(grid[3, 0] + (1 - grid[3, 0]) * np.exp(-ratio[0, lane]))
    for k in range(modes):
        for lane in range(len(value)):
            value[lane] -= ratio[k, lane] / 2
    for i in range(len(flat)):
        flat[i] = vmath.exp(flat[i])
    sd, z, pull = np.empty((modes, lanes)), np.empty((modes, lanes)), np.empty(lanes)
    for i in range(modes):
        own, curvature = ratio[modes + i if i < rank else i], rows[2, i]
        pull[:] = rows[3, i]
        for j in range(scores if i < rank else 0):
            for lane in range(lanes):
                pull[lane] += rows[4 + j, i] * shift[j, lane]
        for lane in range(lanes):
            sd[i, lane] = 1 / np.sqrt(curvature + own[lane])
        for lane in range(lanes):
            z[i, lane] = (pull[lane] * sd[i, lane] + u[i, lane]) * sd[i, lane]
        for lane in range(len(value)):
            value[lane] -= vmath.log(sd[i, lane])
    updated = layout[-2]
    w, kept = z[: rank + updated].copy(), np.empty((0, lanes))
    if rank:
        np.dot(axes, w, z[:rank])
    if updated:
        kept = update.update(few, layout[-1], sd[:updated], z[:updated], value)
    return z, w, sd, ratio, shift, spans.astype(np.float64), slopes, kept


@kernel
def unfold(x: Array, data: Array, layout: Array, out: Array) -> None:
    """theta, then the scores, into out (modes + scores, lanes)."""
    rows, grid, _, _, _ = _parts(data, layout)
    z, _, _, _, shift, _, _, _ = _forward(x, data, layout, np.empty(0))
    for lane in range(x.shape[1]):
        for j in range(len(shift)):
            out[len(z) + j, lane] = grid[0, j] + shift[j, lane]
    for k in range(len(z)):
        for lane in range(x.shape[1]):
            out[k, lane] = rows[0, k] + rows[1, k] * z[k, lane]


@kernel
def joint_potential(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """potential(theta) + (sum(exp(g) z**2 - g + ln p) + |s|**2 - |x|**2) / 2, wrapping theta's potential."""
    wide_vectors()
    data, layout, inner_data, inner_layout = calls.unwrap(data, layout)
    rows, grid, axes, table, few = _parts(data, layout)
    modes, rank, scores, lanes = layout[0], layout[1], layout[2], x.shape[1]
    total = np.zeros(lanes if flags & calls.VALUE else 0)
    z, w, sd, ratio, shift, spans, slopes, kept = _forward(x, data, layout, total)
    u, by_u, theta = x[scores:], gradient[scores:], np.empty_like(z)
    for k in range(modes):
        for lane in range(lanes):
            theta[k, lane] = rows[0, k] + rows[1, k] * z[k, lane]
        for lane in range(len(total)):
            total[lane] += (ratio[k, lane] * z[k, lane] ** 2 - u[k, lane] ** 2) / 2
    calls.evaluate(theta, by_u, value, inner_data, inner_layout, flags)
    for lane in range(len(total)):
        for j in range(scores):
            total[lane] += ((grid[0, j] + shift[j, lane]) ** 2 - x[j, lane] ** 2) / 2
        value[0, lane] += total[lane]
    if not flags & calls.GRADIENT:
        return

    # From here `theta` holds the gradient in z and then in w, and `ratio` becomes the gradient in g and h.
    for k in range(modes):
        for lane in range(lanes):
            theta[k, lane] = rows[1, k] * by_u[k, lane] + ratio[k, lane] * z[k, lane]
    if rank:
        np.dot(axes.T, theta[:rank].copy(), theta[:rank])
    updated, by_variance = layout[-2], kept
    if updated:
        by_variance = update.reverse(few, layout[-1], sd[:updated], kept, theta[:updated])
    varying = 1 - grid[3, 0] * ratio[0]
    by_score, through = np.zeros((scores, lanes)), np.empty(lanes)
    for i in range(modes):
        own, along = ratio[modes + i if i < rank else i], w[i] if i < len(w) else z[i]
        for lane in range(lanes):
            centre = along[lane] - u[i, lane] * sd[i, lane] / 2
            through[lane] = own[lane] * sd[i, lane] ** 2 * (0.5 - theta[i, lane] * centre)
        for lane in range(lanes if i < updated else 0):
            through[lane] -= own[lane] * sd[i, lane] ** 4 * by_variance[i, lane]
        for lane in range(lanes):
            by_u[i, lane] = theta[i, lane] * sd[i, lane] - u[i, lane]
        for lane in range(lanes):
            ratio[i, lane] = (ratio[i, lane] * z[i, lane] ** 2 - 1) / 2
        for lane in range(lanes):
            own[lane] = through[lane] + (0.0 if i < rank else own[lane])
        for j in range(scores if i < rank else 0):
            for lane in range(lanes):
                by_score[j, lane] += theta[i, lane] * sd[i, lane] ** 2 * rows[4 + j, i]
    for lane in range(lanes):
        ratio[0, lane] *= varying[lane]
    for j in range(scores):
        first, last = int(spans[j, 0]), int(spans[j, 1])
        by_row = np.dot(table[first:last], ratio)
        for lane in range(lanes):
            by_score[j, lane] += grid[0, j] + shift[j, lane]
            for row in range(first, last):
                by_score[j, lane] += slopes[row, lane] * by_row[row - first, lane]
    for j in range(scores):
        for lane in range(lanes):
            gradient[j, lane] = -x[j, lane]
            for other in range(scores):
                gradient[j, lane] += grid[4 + other, j] * by_score[other, lane]
