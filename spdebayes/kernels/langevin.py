"""Steps of SPDE (5) for one tile of chains."""

from spdebayes.core.arrays import Array
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.calls import GRADIENT, evaluate
from spdebayes.kernels.compile import kernel
from spdebayes.kernels.noise import BATCH, LANES, ROWS, normal_batch, scratch, scratch_tile


@kernel
def integrate(
    streams: Array, x: Array, scheme: Array, data: Array, layout: Array, steps: int, path: Array
) -> None:
    """x <- decay x + shift - gain grad(potential) + scale N(0, 1), `steps` times for each entry of `path`.

    x is (mode, LANES) and the rows of `scheme` (mode, 4) are (decay, shift, gain, scale). An empty
    `layout` means no potential. `path` (states, mode, LANES) receives the state after every `steps`
    steps; if it is empty, `steps` steps are made in all.
    """
    wide_vectors()
    modes, nonlinear = len(x), len(layout) > 0
    noise = scratch(BATCH)
    gradient, value = scratch_tile(modes if nonlinear else 0, LANES), scratch_tile(1, LANES)
    for state in range(max(1, len(path))):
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
        if len(path):
            for k in range(modes):
                for i in range(LANES):
                    path[state, k, i] = x[k, i]
