"""Elementary functions as polynomials, good to a few units in the last place.

A call to `math.exp` or `math.log` stops a loop from vectorising; these inline into it. NaN stays NaN.
"""

import math

import numpy as np

from spdebayes.kernels.bits import as_bits, as_float
from spdebayes.kernels.compile import inline

U = np.uint64
LN2 = math.log(2)
_LN2_HIGH, _LN2_LOW = 0.693147180369123816490, 1.90821492927058770002e-10
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_ONE, _SQRT_HALF = 0x3FF0000000000000, 0x3FE6A09E667F3BCD
_EXP = tuple(1 / math.factorial(k) for k in range(13, 0, -1))
_ATANH = tuple(2 / k for k in range(21, 0, -2))


@inline
def horner(coefficients: tuple[float, ...], x: float) -> float:
    """The polynomial with these coefficients, the highest power first."""
    total = coefficients[0]
    for coefficient in coefficients[1:]:
        total = total * x + coefficient
    return total


@inline
def _power_of_two(rounded: float) -> float:
    """2**k, from k + _ROUNDER."""
    return as_float((as_bits(rounded) << U(52)) + U(_ONE))


@inline
def exp_parts(x: float) -> tuple[float, float]:
    """(s, p) with exp(x) = s (1 + p) and s a power of two. x is held within [-708, 709]."""
    x = -708.0 if x < -708.0 else x
    x = 709.0 if x > 709.0 else x
    rounded = x * (1 / LN2) + _ROUNDER
    k = rounded - _ROUNDER
    r = x - k * _LN2_HIGH - k * _LN2_LOW
    return _power_of_two(rounded), r * horner(_EXP, r)


@inline
def exp(x: float) -> float:
    """exp(x); never below 3e-308, and infinite above x = 709."""
    s, p = exp_parts(x)
    return np.inf if x > 709.0 else s + s * p


@inline
def split_exponent(x: float) -> tuple[float, float]:
    """(e, m) with x = m 2**e and m between sqrt(1/2) and sqrt(2), for positive normal x."""
    bits = as_bits(x) + U(_ONE - _SQRT_HALF)
    e = as_float((bits >> U(52)) | U(0x4330000000000000)) - (2.0**52 + 1023)
    return e, as_float((bits & U(2**52 - 1)) + U(_SQRT_HALF))


@inline
def log(x: float) -> float:
    """ln x for positive normal x; NaN for any other x."""
    e, m = split_exponent(x)
    s = (m - 1) / (m + 1)
    return e * LN2 + s * horner(_ATANH, s * s) if (x > 2.3e-308) & (x < np.inf) else np.nan


@inline
def log1p(x: float) -> float:
    """ln(1 + x) for x > -1, accurate for small x too."""
    total = 1 + x
    return log(total) + (x - (total - 1)) / total


@inline
def tanh(x: float) -> float:
    """With exp(2x) = s exp(2r), and tanh r = odd/even by its Pade approximant: one division in all."""
    x = -20.0 if x < -20.0 else x
    x = 20.0 if x > 20.0 else x
    rounded = x * (2 / LN2) + _ROUNDER
    r = x - (rounded - _ROUNDER) * (LN2 / 2)
    s, q = _power_of_two(rounded), r * r
    even, odd = ((q + 210) * q + 4725) * q + 10395, r * ((21 * q + 1260) * q + 10395)
    return (even * (s - 1) + odd * (s + 1)) / (even * (s + 1) + odd * (s - 1))


@inline
def softplus(x: float) -> tuple[float, float]:
    """ln(1 + e**x), to an absolute error of 1e-16, and its derivative, the logistic function."""
    small = exp(-abs(x))
    return (x if x > 0 else 0.0) + log(1 + small), (1.0 if x > 0 else small) / (1 + small)
