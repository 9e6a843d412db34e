"""The logarithm of the gamma function and its derivative, in a form that vectorises."""

import math

from spdebayes.kernels import vmath
from spdebayes.kernels.compile import inline

_STIRLING = (1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_ITS_SLOPE = (1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12)
_HALF_LOG_TAU = math.log(2 * math.pi) / 2


@inline
def log_gamma(x: float) -> tuple[float, float]:
    """ln Gamma(x) and its derivative, for 0 < x < 1e50, to 1e-11: Stirling's series at x + 6."""
    a = x * (x + 5)
    b, c = a + 4, a + 6
    product, z = a * b * c, x + 6
    both = 1 / (product * z)
    inverse, log = both * product, vmath.log(z)
    series = inverse * vmath.horner(_STIRLING, inverse * inverse)
    value = (z - 0.5) * log - z + _HALF_LOG_TAU + series - vmath.log(product)
    slope = log - inverse * (0.5 + inverse * vmath.horner(_ITS_SLOPE, inverse * inverse))
    return value, slope - (2 * x + 5) * (a * b + b * c + a * c) * both * z
