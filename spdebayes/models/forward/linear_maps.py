"""A linear map with Gaussian noise, whose misfit is quadratic, as a target for chains."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.approximation.quadratic import Quadratic
from spdebayes.engine.target import Potential, Target
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.calls import VALUE
from spdebayes.kernels.compile import kernel


@kernel
def _quadratic(x: Array, gradient: Array, value: Array, data: Array, _layout: Array, flags: int) -> None:
    """x . (information x / 2 - score). data: score, information."""
    wide_vectors()
    modes, lanes = x.shape
    np.dot(data[modes : modes + modes * modes].reshape(modes, modes), x, gradient)
    value[0] = 0.0
    for k in range(modes):
        score = data[k]
        for lane in range(lanes if flags & VALUE else 0):
            value[0, lane] += x[k, lane] * (gradient[k, lane] / 2 - score)
        for lane in range(lanes):
            gradient[k, lane] -= score


def quadratic_target(misfit: Quadratic, mean: Array, variance: Array, n: float) -> Target:
    """With the prior alone as its Gaussian, unlike the closed form."""
    score = misfit.pull + misfit.block @ mean
    return Target(
        mean,
        variance,
        Potential.of(_quadratic, [score, misfit.block]),
        mobility=variance / n,
        log_scale=-misfit.constant - float(mean @ (score + misfit.pull)) / 2,
        hessian=lambda _x: misfit.block,
        one_mode=True,
    )
