"""The mode of a target, from the Laplace Gaussian of a similar one, without a Hessian and without the GIL."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels.calls import GRADIENT, VALUE
from spdebayes.kernels.compile import kernel
from spdebayes.kernels.metropolis import measure

_MOST_STEPS = 100
_TOLERANCE = 1e-8
"""Of the squared gradient, which is about the squared error in posterior sd."""


@kernel
def descend(u: Array, affine: Array, data: Array, layout: Array) -> bool:
    """Move u (mode, 1) to the minimum of the J of `kernels.metropolis`. False if it was not reached.

    J is close to |u - minimum|**2 / 2, so gradient steps of Barzilai and Borwein's length converge quickly.
    """
    trial, force, energy = u.copy(), np.empty_like(u), np.empty((1, 1))
    slope, value, size, length = np.zeros(len(u)), np.inf, 0.0, 1.0
    for _ in range(_MOST_STEPS):
        measure(trial, force, energy, affine, data, layout, VALUE | GRADIENT)
        # A rise of one half is far less than a draw's, and lets the steps keep their own pace.
        if energy[0, 0] < value + 0.5:
            fall = new_size = 0.0
            for k in range(len(u)):
                new_slope = force[k, 0] + trial[k, 0]
                fall += slope[k] * (slope[k] - new_slope)
                new_size += new_slope * new_slope
                slope[k], u[k, 0] = new_slope, trial[k, 0]
            if new_size < _TOLERANCE:
                return True
            length = length * size / fall if fall > 0 else 1.0
            value, size = min(value, energy[0, 0]), new_size
        else:
            length /= 4
        for k in range(len(u)):
            trial[k, 0] = u[k, 0] - length * slope[k]
    return False
