"""The mode of a target, from the Laplace Gaussian of a similar one, without a Hessian and without the GIL."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels.calls import GRADIENT, VALUE, evaluate
from spdebayes.kernels.compile import kernel
from spdebayes.kernels.frames import rotate

_MOST_STEPS = 100
_TOLERANCE = 1e-8
"""Of the squared gradient in units of the Gaussian, which is about the squared error in posterior sd."""


@kernel
def descend(
    centre: Array, x: Array, gaussian: tuple[Array, Array, Array, Array, Array], data: Array, layout: Array
) -> bool:
    """Move `centre` to the z that minimises J = potential(x) + |z|**2 / 2. False if it was not reached.

    `gaussian` is (mean, scale, sd, left, right), and x (mode, 1) receives mean + scale * (R z). J is close to
    |(z - minimum)/sd|**2 / 2, so gradient steps of Barzilai and Borwein's length converge quickly.
    """
    mean, scale, sd, left, right = gaussian
    z, force, turned, energy = np.empty_like(x), np.empty_like(x), np.empty_like(x), np.empty((1, 1))
    slope, least, size, length = np.zeros(len(x)), np.inf, 0.0, 1.0
    for _ in range(_MOST_STEPS):
        for k in range(len(x)):
            z[k, 0] = centre[k] - length * sd[k] * slope[k]
        rotate(left, right, z, x, False)
        for k in range(len(x)):
            x[k, 0] = mean[k] + scale[k] * x[k, 0]
        evaluate(x, force, energy, data, layout, VALUE | GRADIENT)
        value = energy[0, 0]
        for k in range(len(x)):
            value += z[k, 0] * z[k, 0] / 2
            force[k, 0] *= scale[k]
        # A rise of one half is far less than a draw's, and lets the steps keep their own pace.
        if not value < least + 0.5:
            length /= 4
            continue
        rotate(left, right, force, turned, True)
        fall = new_size = 0.0
        for k in range(len(x)):
            new_slope = sd[k] * (turned[k, 0] + z[k, 0])
            fall += slope[k] * (slope[k] - new_slope)
            new_size += new_slope * new_slope
            slope[k], centre[k] = new_slope, z[k, 0]
        if new_size < _TOLERANCE:
            return True
        length = length * size / fall if fall > 0 else 1.0
        least, size = min(least, value), new_size
    return False
