"""The logistic link on long arrays, to an absolute error of 2e-13: three times as fast as `vmath.softplus`.

Two passes, and polynomials split into even and odd halves, keep each chain of dependent operations short.
"""

import math

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels.bits import as_bits, as_float, wide_vectors
from spdebayes.kernels.compile import inline, kernel
from spdebayes.kernels.vmath import horner

_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
# 2**z and ln(1.5 + z) on [-1/2, 1/2], interpolated at Chebyshev points; the highest power first.
# fmt: off
_POWER = (
    1.0212097549811005e-07, 1.3259945262689143e-06, 1.5252640059770786e-05, 0.00015403432339553542,
    0.001333355825801874, 0.009618129195951041, 0.05550410866428854, 0.24022650695631514,
    0.6931471805599526, 1.000000000000014,
)
_LOG = (
    0.00022833049297332764, -0.00036720559000968933, 0.00036222068592906, -0.0005884513957425952,
    0.0010581559472484514, -0.001745986217429163, 0.0028894139859403367, -0.004875886926583917,
    0.008361147571179117, -0.014632007429611349, 0.026337446971410827, -0.04938271316137133,
    0.09876543211582267, -0.22222222225679997, 0.666666666666651, 0.40546510810823216,
)
# fmt: on
_POWER_ODD, _POWER_EVEN, _LOG_ODD, _LOG_EVEN = _POWER[::2], _POWER[1::2], _LOG[::2], _LOG[1::2]


@inline
def _decay(x: float) -> float:
    """exp(-|x|), never below 2**-1000."""
    t = abs(x) * (-1 / math.log(2))
    t = -1000.0 if t < -1000.0 else t
    rounded = t + _ROUNDER
    z = t - (rounded - _ROUNDER)
    fraction = horner(_POWER_ODD, z * z) * z + horner(_POWER_EVEN, z * z)
    return as_float(as_bits(fraction) + (as_bits(rounded) << np.uint64(52)))


@kernel
def logistic(f: Array, terms: Array, shift: float, with_terms: bool) -> None:
    """With x = shift + f: f = 1 / (1 + e**-x), and terms = ln(1 + e**x) if wanted, or else scratch."""
    wide_vectors()
    for i in range(len(f)):
        terms[i] = _decay(shift + f[i])
    if not with_terms:
        for i in range(len(f)):
            small = terms[i]
            f[i] = (1.0 if shift + f[i] > 0 else small) / (1 + small)
        return
    for i in range(len(f)):
        x, small = shift + f[i], terms[i]
        z = small - 0.5
        terms[i] = (0.0 if x < 0 else x) + horner(_LOG_ODD, z * z) * z + horner(_LOG_EVEN, z * z)
        f[i] = (small if x < 0 else 1.0) / (1 + small)
