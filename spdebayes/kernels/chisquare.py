"""Tail and quantile of Y = sum of (d_k + sqrt(s_k) Z_k)**2, with a small relative error far into the tail.

Y has the cumulant function K(t) = sum of t d**2/(1 - 2 t s) - ln(1 - 2 t s)/2. The tail is the integral of
exp(K(t) - t y)/(2 pi i t), taken by the trapezoid rule along a hyperbola through the saddle point.
Kernels take s and the squares of d, in units in which Y has variance 1.
"""

import math

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import kernel, reduction

_SPACING, _NODES, _MOST_NODES = 1 / 16, 32, 1024
_FACTORS = 16
"""Modes multiplied together for each logarithm: few enough that the product cannot overflow."""


@reduction
def _derivatives(s: Array, squares: Array, t: float) -> tuple[float, float]:
    """The first two derivatives of K(t) - ln|t|."""
    first, second = -1 / t, 1 / (t * t)
    for k in range(len(s)):
        inverse = 1 / (1 - 2 * t * s[k])
        first += (s[k] + squares[k] * inverse) * inverse
        second += 2 * s[k] * (s[k] + 2 * squares[k] * inverse) * inverse * inverse
    return first, second


@kernel
def _cumulants(s: Array, squares: Array, origin: float, work: Array) -> None:
    """Rows 2 and 3 of work become K at the nodes in rows 0 and 1 (real and imaginary parts).

    Each factor 1 - 2 t s turns the running product clockwise by less than pi, so counting its passes
    over the negative axis keeps the logarithm on the right branch.
    """
    wide_vectors()
    x, y, real, imaginary, u, v = work[0], work[1], work[2], work[3], work[4], work[5]
    for j in range(len(x)):
        real[j] = imaginary[j] = 0.0
    for first in range(0, len(s), _FACTORS):
        for j in range(len(x)):
            u[j], v[j] = 1.0, 0.0
        for k in range(first, min(first + _FACTORS, len(s))):
            twice, square = 2 * s[k], squares[k]
            unit = 1 - twice * origin
            for j in range(len(x)):
                a, b = 1 - twice * x[j], -twice * y[j]
                pull = square / (a * a + b * b)
                turned = u[j] * b + v[j] * a
                real[j] += pull * (x[j] * a + y[j] * b)
                imaginary[j] += pull * y[j] + (math.pi if (v[j] < 0) & (turned >= 0) else 0.0)
                u[j], v[j] = (u[j] * a - v[j] * b) / unit, turned / unit
            work[6, k - first] = unit
        level = 0.0
        for k in range(min(_FACTORS, len(s) - first)):
            level += math.log(work[6, k])
        for j in range(len(x)):
            real[j] -= (level + math.log(u[j] * u[j] + v[j] * v[j]) / 2) / 2
            imaginary[j] -= math.atan2(v[j], u[j]) / 2


@kernel
def _log_tail(s: Array, squares: Array, y: float, pole: float) -> tuple[float, float]:
    """ln P(Y > y) and its derivative in y, where `pole` is 1/(2 max s); with a negative one, ln P(Y < y)."""
    # The upper end stops short of where the saddle would round to the pole.
    low, high, saddle, curvature = -80.0, 30.0, 0.0, 0.0
    for _ in range(22):
        middle = (low + high) / 2
        saddle = pole / (1 + math.exp(-middle)) if pole > 0 else -math.exp(-middle)
        slope, curvature = _derivatives(s, squares, saddle)
        low, high = (middle, high) if slope < y else (low, middle)
    width = 1 / math.sqrt(curvature)
    work = np.empty((7, _NODES))
    peak = tail = density = 0.0
    for first in range(0, _MOST_NODES, _NODES):
        for j in range(_NODES):
            v = (first + j) * _SPACING
            work[0, j], work[1, j] = saddle + width * (math.cosh(v) - 1) / 2, width * math.sinh(v)
        _cumulants(s, squares, saddle, work)
        for j in range(_NODES):
            t, v = complex(work[0, j], work[1, j]), (first + j) * _SPACING
            exponent = complex(work[2, j], work[3, j]) - t * y
            if v == 0:
                peak = exponent.real
            term = np.exp(exponent - peak) * complex(math.sinh(v) / 2, math.cosh(v)) * (1.0 if v else 0.5)
            tail += (term / t).imag
            density += term.imag
            if not abs(term / t) > 1e-17 * abs(tail):
                return peak + math.log(abs(tail) * width * _SPACING / math.pi), -density / tail
    return math.nan, math.nan


@kernel
def upper_quantile(s: Array, squares: Array, delta: float, start: float, largest: float) -> float:
    """The y with P(Y > y) = delta, by Newton's method on the logarithms from `start`. largest = max s."""
    pole = 1 / (2 * largest) if delta <= 0.5 else -1.0
    y, wanted = start, math.log(min(delta, 1 - delta))
    for _ in range(100):
        value, slope = _log_tail(s, squares, y, pole)
        step = (wanted - value) / (slope * y)
        y *= math.exp(max(-4.0, min(4.0, step)))
        if abs(wanted - value) < 1e-6 or abs(step) < 1e-13:
            return y
    return math.nan
