"""Steps of SPDE (5) for one tile of chains."""

from spdebayes.core.arrays import Array
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.calls import GRADIENT, evaluate
from spdebayes.kernels.compile import kernel
from spdebayes.kernels.noise import BATCH, LANES, ROWS, normal_batch, scratch, scratch_tile
from spdebayes.kernels.sums import add_pooled, distances, store


@kernel
def integrate(streams: Array, x: Array, model: tuple[Array, Array, Array], steps: int) -> None:
    """x <- decay x + shift - gain grad(potential) + scale N(0, 1), `steps` times.

    x is (mode, LANES) and `model` is (scheme, data, layout). The rows of `scheme` (mode, 4) are
    (decay, shift, gain, scale). An empty layout means no potential.
    """
    wide_vectors()
    scheme, data, layout = model
    modes, nonlinear = len(x), len(layout) > 0
    noise = scratch(BATCH)
    gradient, value = scratch_tile(modes if nonlinear else 0, LANES), scratch_tile(int(nonlinear), LANES)
    for _ in range(steps):
        if nonlinear:
            evaluate(x, gradient, value, data, layout, GRADIENT)
        for first in range(0, modes, ROWS):
            normal_batch(streams, noise)
            for k in range(first, min(first + ROWS, modes)):
                decay, shift, gain, scale = scheme[k, 0], scheme[k, 1], scheme[k, 2], scheme[k, 3]
                row, xi = x[k], noise[(k - first) * LANES :]
                if nonlinear:
                    slope = gradient[k]
                    for i in range(LANES):
                        row[i] = decay * row[i] + shift - gain * slope[i] + scale * xi[i]
                else:
                    for i in range(LANES):
                        row[i] = decay * row[i] + shift + scale * xi[i]


@kernel
def trace(
    streams: Array,
    x: Array,
    model: tuple[Array, Array, Array],
    clock: tuple[int, int, int, int],
    centres: Array,
    sums: Array,
    out: tuple[Array, Array],
    chain: int,
) -> None:
    """Integrate from step `now` to step `end`, with a draw at each multiple of `thin`.

    `clock` is (now, end, thin, stationary). `out` is theta (draw, chain, leading modes) and the distance
    (draw, chain) from centres[0]. Draws from step `stationary` on are added to `sums`, about centres[1].
    """
    now, end, thin, stationary = clock
    theta, distance = out
    path, norms = x.reshape(1, len(x), LANES), scratch_tile(1, LANES)
    lanes = min(LANES, distance.shape[1] - chain)
    for draw in range(len(distance)):
        steps = thin - now % thin
        integrate(streams, x, model, steps)
        now += steps
        distances(path, centres[0], norms)
        for i in range(lanes):
            distance[draw, chain + i] = norms[0, i]
        store(path, 0, 1, theta[draw:], chain)
        if now >= stationary:
            add_pooled(x, lanes, centres[1], sums)
    integrate(streams, x, model, end - now)
