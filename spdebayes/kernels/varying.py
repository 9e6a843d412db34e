"""Potentials whose last rows are the logarithms of the likelihood's own hyperparameters."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.calls import GRADIENT, VALUE, evaluate, unwrap
from spdebayes.kernels.compile import kernel
from spdebayes.kernels.curves import interpolate


@kernel
def held(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """The wrapped potential with its end rows held. data: their values. layout: how many come first."""
    values, own, inner_data, inner_layout = unwrap(data, layout)
    (modes, lanes), first = x.shape, own[0]
    whole, slope = np.empty((modes + len(values), lanes)), np.empty((modes + len(values), lanes))
    for k in range(len(whole)):
        for lane in range(lanes):
            whole[k, lane] = (
                values[k] if k < first else x[k - first, lane] if k < first + modes else values[k - modes]
            )
    evaluate(whole, slope, value, inner_data, inner_layout, flags)
    for k in range(modes if flags & GRADIENT else 0):
        for lane in range(lanes):
            gradient[k, lane] = slope[first + k, lane]


@kernel
def dispersed(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """exp(power l) (U + offset) + h(l), where l is the last row and U the wrapped potential of the others.

    data: power, offset, and the table of h (see `kernels.curves`).
    """
    wide_vectors()
    own, _, inner_data, inner_layout = unwrap(data, layout)
    modes, lanes = len(x) - 1, x.shape[1]
    evaluate(x[:modes], gradient[:modes], value, inner_data, inner_layout, flags | VALUE)
    factor = np.exp(own[0] * x[modes])
    for lane in range(lanes):
        scaled, (normaliser, slope) = (
            factor[lane] * (value[0, lane] + own[1]),
            interpolate(own[2:], x[modes, lane]),
        )
        value[0, lane], gradient[modes, lane] = scaled + normaliser, own[0] * scaled + slope
    for k in range(modes if flags & GRADIENT else 0):
        for lane in range(lanes):
            gradient[k, lane] *= factor[lane]
