"""A gradient for a potential that has none."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels import calls
from spdebayes.kernels.compile import kernel


@kernel
def differenced(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """The wrapped potential, with a gradient by central differences. Data: the step of each mode."""
    steps, _, inner_data, inner_layout = calls.unwrap(data, layout)
    moved, unused = x.copy(), np.empty_like(x)
    gradient[:] = 0.0
    for k in range(len(x) if flags & calls.GRADIENT else 0):
        for sign in (1.0, -1.0, 0.0):
            for lane in range(x.shape[1]):
                moved[k, lane] = x[k, lane] + sign * steps[k]
            if sign:
                calls.evaluate(moved, unused, value, inner_data, inner_layout, calls.VALUE)
                for lane in range(x.shape[1]):
                    gradient[k, lane] += sign * value[0, lane] / (2 * steps[k])
    calls.evaluate(x, unused, value, inner_data, inner_layout, calls.VALUE)
