"""The joint potential of a prior's coefficients and the hyperparameters of the prior and the likelihood.

A point is x = (t, u). The hyperparameters' scores are s = centre + root @ t. Relative to the centre, g_k(s)
is the logarithm of mode k's prior precision, and c(s) is the likelihood's curvature. Along axis i of the
likelihood's Hessian,

    w_i = (pull_i + drift_i . (s - centre)) / p_i + u_i / sqrt(c p_i),    p_i = curvature_i + exp(h_i(s)) / c,

where exp(h_i) is the mean of exp(g) on that axis. Then theta = mean + scale * z, with z = axes @ w on the
leading modes and z = w beyond. If the prior's law is not Gaussian, `kernels.laws.shape` comes in between.

g, h, ln c and the logarithms that the likelihood receives are sums of one term for each score, interpolated
in a table by cubics. Only a fixed share of the first mode's variance does not depend on the scores.

If the data fix only a few directions, no mode is rotated. `kernels.update` then takes w to z on the leading
modes, which is right for all scores and not only near the centre.
"""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels import calls, laws, update, vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import inline, kernel
from spdebayes.kernels.curves import cubic_weights

_MODES, _ROTATED, _SCORES, _PASSED, _LAW, _UPDATED, _RANK, _ROWS = range(8)
"""The layout: the numbers of modes, rotated modes, scores and logarithms passed on; the law; the modes and
the rank of the update; and then the first table row of each score, and the number of rows."""


@inline
def _parts(data: Array, layout: Array) -> tuple[Array, Array, Array, Array, Array]:
    """The five parts of the data.

    They are rows (mean, scale, curvature, pull, way of the law, drift...); rows (centre, first knot, step,
    fixed share, root...); the axes; the table, with columns (g..., h..., ln c, logarithms...); the update's.
    """
    modes, rank, scores = layout[_MODES], layout[_ROTATED], layout[_SCORES]
    knots, columns = layout[_ROWS + scores], modes + rank + 1 + layout[_PASSED]
    first = (5 + scores) * modes
    second = first + (4 + scores) * scores
    third = second + rank * rank
    fourth = third + knots * columns
    return (
        data[:first].reshape(5 + scores, modes),
        data[first:second].reshape(4 + scores, scores),
        data[second:third].reshape(rank, rank),
        data[third:fourth].reshape(knots, columns),
        data[fourth:],
    )


@kernel
def _cubics(t: Array, grid: Array, starts: Array) -> tuple[Array, Array, Array, Array]:
    """s - centre, the table rows in use, and each lane's weights for them with their derivatives."""
    scores, lanes = t.shape
    shift = np.zeros((scores, lanes))
    weights, slopes = np.zeros((starts[scores], lanes)), np.zeros((starts[scores], lanes))
    spans = np.empty((scores, 2), np.int64)
    for j in range(scores):
        spans[j, 0], spans[j, 1], step = starts[j + 1], 0, grid[2, j]
        for lane in range(lanes):
            for other in range(scores):
                shift[j, lane] += grid[4 + j, other] * t[other, lane]
            place = (grid[0, j] + shift[j, lane] - grid[1, j]) / step
            first, values, rates = cubic_weights(place, starts[j + 1] - starts[j])
            row = starts[j] + first
            for i in range(4):
                weights[row + i, lane], slopes[row + i, lane] = values[i], rates[i] / step
            spans[j, 0], spans[j, 1] = min(spans[j, 0], row), max(spans[j, 1], row + 4)
    return shift, spans, weights, slopes


@kernel
def _forward(x: Array, data: Array, layout: Array, value: Array) -> tuple[Array, ...]:
    """z and what its derivatives need. Adds sum(ln(c p) - g) / 2 to `value` (lanes,), unless that is empty.

    In `ratio`, the table's g and h have become exp(g) and exp(h), and ln c has become 1 / sqrt(c).
    """
    wide_vectors()
    rows, grid, axes, table, few = _parts(data, layout)
    modes, rank, scores, lanes = layout[_MODES], layout[_ROTATED], layout[_SCORES], x.shape[1]
    shift, spans, weights, slopes = _cubics(x[:scores], grid, layout[_ROWS:])
    u = x[scores:]
    ratio = np.dot(table[spans[0, 0] : spans[0, 1]].T, weights[spans[0, 0] : spans[0, 1]])
    flat, narrowing = ratio.reshape(-1), ratio[modes + rank]
    for j in range(1, scores):
        term = np.dot(table[spans[j, 0] : spans[j, 1]].T, weights[spans[j, 0] : spans[j, 1]]).reshape(-1)
        for i in range(len(flat)):
            flat[i] += term[i]
    for lane in range(lanes):
        ratio[0, lane] = -np.log(grid[3, 0] + (1 - grid[3, 0]) * np.exp(-ratio[0, lane]))
        narrowing[lane] /= -2
    for k in range(modes):
        for lane in range(len(value)):
            value[lane] -= ratio[k, lane] / 2 + narrowing[lane]
    for i in range((modes + rank + 1) * lanes):
        flat[i] = vmath.exp(flat[i])

    sd, z, pull = np.empty((modes, lanes)), np.empty((modes, lanes)), np.empty(lanes)
    for i in range(modes):
        own, curvature = ratio[modes + i if i < rank else i], rows[2, i]
        pull[:] = rows[3, i]
        for j in range(scores if i < rank else 0):
            for lane in range(lanes):
                pull[lane] += rows[5 + j, i] * shift[j, lane]
        for lane in range(lanes):
            sd[i, lane] = 1 / np.sqrt(curvature + own[lane] * narrowing[lane] ** 2)
        for lane in range(lanes):
            z[i, lane] = (pull[lane] * sd[i, lane] + u[i, lane] * narrowing[lane]) * sd[i, lane]
        for lane in range(len(value)):
            value[lane] -= vmath.log(sd[i, lane])
    updated = layout[_UPDATED]
    w, kept = z[: rank + updated].copy(), np.empty((0, lanes))
    if rank:
        np.dot(axes, w, z[:rank])
    if updated:
        kept = update.update(few, layout[_RANK], sd[:updated], z[:updated], value)
    return z, w, sd, ratio, shift, spans.astype(np.float64), slopes, kept


@kernel
def unfold(x: Array, data: Array, layout: Array, out: Array) -> None:
    """theta, then the scores, into out (modes + scores, lanes)."""
    rows, grid, _, _, _ = _parts(data, layout)
    z, _, _, ratio, shift, _, _, _ = _forward(x, data, layout, np.empty(0))
    if layout[_LAW]:
        z = laws.shape(z, ratio, rows[4], layout[_LAW], np.empty(0))[0]
    for lane in range(x.shape[1]):
        for j in range(len(shift)):
            out[len(z) + j, lane] = grid[0, j] + shift[j, lane]
    for k in range(len(z)):
        for lane in range(x.shape[1]):
            out[k, lane] = rows[0, k] + rows[1, k] * z[k, lane]


@kernel
def joint_potential(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """The wrapped potential + (sum(exp(g) z**2 - g + ln(c p)) + |s|**2 - |x|**2) / 2."""
    wide_vectors()
    data, layout, inner_data, inner_layout = calls.unwrap(data, layout)
    rows, grid, axes, table, few = _parts(data, layout)
    modes, rank, scores, lanes = layout[_MODES], layout[_ROTATED], layout[_SCORES], x.shape[1]
    law, passed, updated = layout[_LAW], layout[_PASSED], layout[_UPDATED]
    total = np.zeros(lanes if flags & calls.VALUE else 0)
    z, w, sd, ratio, shift, spans, slopes, kept = _forward(x, data, layout, total)
    shaped, bend, force = laws.shape(z, ratio, rows[4], law, total) if law else (z, z, z)
    u, theta, logs = x[scores:], np.empty((modes + passed, lanes)), ratio[modes + rank + 1 :]
    for k in range(modes):
        for lane in range(lanes):
            theta[k, lane] = rows[0, k] + rows[1, k] * shaped[k, lane]
        for lane in range(len(total)):
            total[lane] += (ratio[k, lane] * z[k, lane] ** 2 - u[k, lane] ** 2) / 2
    for j in range(passed):
        for lane in range(lanes):
            theta[modes + j, lane] = logs[j, lane]
    by_theta = np.empty_like(theta) if passed else gradient[scores:]
    calls.evaluate(theta, by_theta, value, inner_data, inner_layout, flags)
    for lane in range(len(total)):
        for j in range(scores):
            total[lane] += ((grid[0, j] + shift[j, lane]) ** 2 - x[j, lane] ** 2) / 2
        value[0, lane] += total[lane]
    if not flags & calls.GRADIENT:
        return

    # From here `by_w` is the gradient in z and then in w, and `ratio` becomes that in the table's columns.
    by_w, by_u = theta, gradient[scores:]
    for j in range(passed):
        for lane in range(lanes):
            logs[j, lane] = by_theta[modes + j, lane]
    for k in range(modes):
        for lane in range(0 if law else lanes):
            by_w[k, lane] = rows[1, k] * by_theta[k, lane] + ratio[k, lane] * z[k, lane]
        for lane in range(lanes if law else 0):
            pull = rows[1, k] * by_theta[k, lane]
            by_w[k, lane] = pull * bend[k, lane] + force[k, lane]
            force[k, lane] = (
                by_w[k, lane] * z[k, lane] - pull * shaped[k, lane]
            )  # 1 + twice the gradient in g
    if rank:
        np.dot(axes.T, by_w[:rank].copy(), by_w[:rank])
    by_variance = kept
    if updated:
        by_variance = update.reverse(few, layout[_RANK], sd[:updated], kept, by_w[:updated])
    varying, narrowing = 1 - grid[3, 0] * ratio[0], ratio[modes + rank].copy()
    by_score, through, by_curvature = np.zeros((scores, lanes)), np.empty(lanes), np.full(lanes, modes / 2)
    for i in range(modes):
        own, along = ratio[modes + i if i < rank else i], w[i] if i < len(w) else z[i]
        for lane in range(lanes):
            spread = sd[i, lane] * narrowing[lane]
            half = u[i, lane] * spread / 2
            through[lane] = own[lane] * spread**2 * (0.5 - by_w[i, lane] * (along[lane] - half))
            by_curvature[lane] -= by_w[i, lane] * half
        for lane in range(lanes if i < updated else 0):
            through[lane] -= own[lane] * (sd[i, lane] ** 2 * narrowing[lane]) ** 2 * by_variance[i, lane]
        for lane in range(lanes):
            by_u[i, lane] = by_w[i, lane] * sd[i, lane] * narrowing[lane] - u[i, lane]
            by_curvature[lane] -= through[lane]
        for lane in range(0 if law else lanes):
            ratio[i, lane] = (ratio[i, lane] * z[i, lane] ** 2 - 1) / 2
        for lane in range(lanes if law else 0):
            ratio[i, lane] = (force[i, lane] - 1) / 2
        for lane in range(lanes):
            own[lane] = through[lane] + (0.0 if i < rank else own[lane])
        for j in range(scores if i < rank else 0):
            for lane in range(lanes):
                by_score[j, lane] += by_w[i, lane] * sd[i, lane] ** 2 * rows[5 + j, i]
    for lane in range(lanes):
        ratio[0, lane] *= varying[lane]
        ratio[modes + rank, lane] = by_curvature[lane]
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
