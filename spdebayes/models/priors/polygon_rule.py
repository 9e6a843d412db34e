"""A positive quadrature rule for a polygon whose nodes form a grid, so that sums go one axis at a time.

Weighting each cell by its covered share errs by the square of the cell's side, which a few thousand points
can detect. So the weights of the covered cells are adjusted until they integrate long waves as the polygon
does, while none turns negative.
"""

from functools import lru_cache

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.models.polygon import Polygon
from spdebayes.models.priors.quadrature import Quadrature, product

_MARGIN = 8
"""Cells round the box on which the cosines live, so that they can have any slope at the outline."""
_DECAY = 4
"""The error of a wave of frequency k counts as k**-4, as a smooth integrand has little of the fast ones."""
_KNEE = 0.25
"""Of the grid's highest frequency. Each step corrects the slower waves almost fully, the faster less."""
_STEPS = 300
_SLOWEST = 3
_INDISTINCT = 1e-6
"""A sum of waves whose mean square on the polygon is this much below the largest is left as it is."""
_ALONG = 4
"""Gauss nodes on each piece of the outline."""


@lru_cache(maxsize=32)
def integrate_polygon(polygon: Polygon, counts: tuple[int, ...]) -> Quadrature:
    """The nodes are the middles of a grid of equal cells over the polygon's box."""
    widths = np.diff(polygon.box)[:, 0] / counts
    axes = [
        low + h * (np.arange(n) + 0.5) for low, h, n in zip(polygon.box[:, 0], widths, counts, strict=True)
    ]
    return Quadrature(product(axes), _adjusted(polygon, counts).ravel() * widths.prod(), tuple(axes))


def _frequencies(count: int) -> tuple[Array, Array]:
    """Of the cosines along one axis, in radians a cell; and the factors that make them orthonormal."""
    size = count + 2 * _MARGIN
    return np.pi * np.arange(size) / size, np.sqrt(np.where(np.arange(size), 2, 1) / size)


def _moments(polygon: Polygon, counts: tuple[int, ...]) -> Array:
    """The integral over the polygon of each product of cosines, along its outline by Green's theorem."""
    (p, first), (q, second) = map(_frequencies, counts)
    middles, steps = polygon.pieces(counts)
    total = np.zeros((len(p), len(q)))
    for node, weight in zip(*np.polynomial.legendre.leggauss(_ALONG), strict=True):
        u, v = (_MARGIN + middles + steps * node / 2).T[:, :, None]
        total += (u * np.sinc(p * u / np.pi)).T @ (np.cos(q * v) * steps[:, 1:] * weight / 2)
    return total * np.outer(first, second)


def _adjusted(polygon: Polygon, counts: tuple[int, ...]) -> Array:
    """Least squares on the moments with weights that are not negative, by alternating directions (ADMM)."""
    from scipy.fft import dctn, idctn

    weights, moments = np.pad(polygon.covered(counts), _MARGIN), _moments(polygon, counts)
    (p, _), (q, _) = map(_frequencies, counts)
    pull = 1 / (1 + (np.hypot(p[:, None], q) / (np.pi * _KNEE)) ** (2 * _DECAY))
    is_covered, cut = weights > 0, np.zeros_like(weights)
    for _ in range(_STEPS):
        errors = moments - dctn(weights - cut, norm="ortho")
        free = weights + idctn(pull * errors, norm="ortho")
        weights = np.maximum(free, 0) * is_covered
        cut = free - weights
    return _matched(weights, moments)[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]


def _matched(weights: Array, moments: Array) -> Array:
    """The weights times a smooth factor near 1 that makes the slowest waves exact, which ADMM circles."""
    from scipy.fft import idct

    first, second = (idct(np.eye(_SLOWEST, size), norm="ortho") for size in weights.shape)
    errors = moments[:_SLOWEST, :_SLOWEST] - first @ weights @ second.T
    gram = np.einsum("ai,ci,ij,bj,dj->abcd", first, first, weights, second, second, optimize=True)
    shift = np.linalg.lstsq(gram.reshape(errors.size, -1), errors.ravel(), rcond=_INDISTINCT)[0]
    return weights * np.maximum(1 + first.T @ shift.reshape(errors.shape) @ second, 0)
