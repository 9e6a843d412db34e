"""A gradient for a potential that has none."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels import calls
from spdebayes.kernels.compile import kernel


@kernel
def differenced(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """The wrapped potential, with a gradient by central differences.

    Data: the step of each row. A row whose step is 0 keeps the wrapped potential's own derivative.
    """
    steps, _, inner_data, inner_layout = calls.unwrap(data, layout)
    moved, unused, there = x.copy(), np.empty_like(x), np.empty_like(value)
    calls.evaluate(x, gradient, value, inner_data, inner_layout, calls.VALUE if steps.all() else flags)
    for k in range(len(x) if flags & calls.GRADIENT else 0):
        if not steps[k]:
            continue
        gradient[k] = 0.0
        for sign in (1.0, -1.0, 0.0):
            for lane in range(x.shape[1]):
                moved[k, lane] = x[k, lane] + sign * steps[k]
            if sign:
                calls.evaluate(moved, unused, there, inner_data, inner_layout, calls.VALUE)
                for lane in range(x.shape[1]):
                    gradient[k, lane] += sign * there[0, lane] / (2 * steps[k])
