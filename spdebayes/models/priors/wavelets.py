"""Daubechies wavelets, tabulated exactly at dyadic points from their refinement equation."""

from functools import cache

import numpy as np

from spdebayes.core.arrays import Array

MAX_ORDER = 20
_REFINEMENTS = 14


def _refine(table: Array, taps: Array, per_unit: int) -> Array:
    """The values of sum_k taps[k] g(2t - k) on a grid twice as fine as g's, which has `per_unit` steps."""
    finer = np.zeros(2 * len(table) - 1)
    for shift, tap in enumerate(taps):
        finer[shift * per_unit : shift * per_unit + len(table)] += tap * table
    return finer


@cache
def _table(order: int, derivative: int) -> Array:
    """A derivative of psi at the multiples of 2**-_REFINEMENTS in its support [0, 2 order - 1].

    The scaling function's values at the integers are an eigenvector of the refinement matrix. PyWavelets'
    own cascade starts from a spike instead, and is off by 1e-3.
    """
    import pywt

    filters = pywt.Wavelet(f"db{order}")
    low, high = (2 ** (derivative + 0.5) * np.array(taps) for taps in (filters.rec_lo, filters.rec_hi))
    integers = np.arange(2 * order)
    index = 2 * integers[:, None] - integers
    matrix = np.where((index >= 0) & (index < len(low)), low[index % len(low)], 0.0)
    table = np.linalg.svd(matrix - np.eye(len(low)))[2][-1]
    # Shifts of the scaling function reproduce t**d, whose d-th derivative is d!.
    table *= np.prod(np.arange(1, derivative + 1)) / (table @ (-integers) ** derivative)
    for level in range(_REFINEMENTS):
        table = _refine(table, high if level == _REFINEMENTS - 1 else low, 2**level)
    return table


def wavelet(order: int, t: Array, derivative: int = 0) -> Array:
    """The wavelet psi of db`order`, or a derivative, at t. It is zero outside [0, 2 order - 1].

    The first derivative exists from db3 on and the second from db6 on.
    """
    if order == 1:
        return np.where((t >= 0) & (t < 1), np.where(t < 0.5, 1.0, -1.0), 0.0)
    table = _table(order, derivative)
    position = np.clip(t * 2**_REFINEMENTS, 0, len(table) - 1)
    left = np.minimum(position.astype(np.int64), len(table) - 2)
    values = table[left] + (position - left) * (table[left + 1] - table[left])
    return np.where((t > 0) & (t < 2 * order - 1), values, 0.0)


def periodic_wavelets(order: int, u: Array, modes: int) -> Array:
    """(points, modes): 1, then 2**(l/2) psi(2**l u - k) wrapped round [0, 1], level by level."""
    values = np.zeros((len(u), 1 << (modes - 1).bit_length()))
    values[:, 0] = 1
    rows = np.arange(len(u))
    for level in range((modes - 1).bit_length()):
        width = 1 << level
        # The right end belongs to the last cell, which matters for the Haar wavelet's jump.
        scaled = width * np.minimum(u, np.nextafter(1, 0))
        for back in range(2 * order - 1):
            shift = np.floor(scaled).astype(np.int64) - back
            values[rows, width + shift % width] += np.sqrt(width) * wavelet(order, scaled - shift)
    return values[:, :modes]
