"""Whether points in the plane stop short of their rectangle, as if a region of another shape was searched."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.fitting.rounding import rounding, unrounded

_SIDE = 128
_DISC = 10.0
"""A place is empty if it lies in a disc without points, which at the mean density would hold this many."""
_LEAST_RADIUS, _RIM = 3.0, 1.0
"""In cells."""
_BAND = 0.6
"""The width of the strip beside the empty parts, in radii of that disc."""
_LEAST_SHARE = 0.04
_CHANCE = 12.0, 1.0
"""At the density beside them, the empty parts must have room for a + b sqrt(n) points. Chance leaves less."""
_SHARP = 0.6
"""Beside an outline points are at least this dense, relative to the rest. In a tail they thin out first."""
_LEEWAY = 1.5
"""Clumping up to this is put down to chance and to the outline itself."""
_WHOLE = 0.9
"""The share of the points in one connected region. Separate clusters suggest no outline."""


def _clumping(x: Array) -> float:
    """How much more neighbouring cells differ than Poisson counts do. Clusters leave wider gaps."""
    counts = np.histogramdd(x, int(np.clip(np.sqrt(len(x) / _DISC), 3, _SIDE)))[0]
    first, second = (np.r_[counts[part].ravel(), counts.T[part].ravel()] for part in (np.s_[1:], np.s_[:-1]))
    # The median, since the cells on an outline differ too. That of a chi-square is 0.455.
    both = (first + second)[is_seen := first + second > 0]
    return max(1.0, float(np.median((first - second)[is_seen] ** 2 / both)) / 0.455 / _LEEWAY)


def empty_share(x: Array) -> float:
    """The share of their bounding box that the points clearly leave empty behind a sharp edge, or 0."""
    from scipy import ndimage

    x = np.clip(unrounded(x, rounding(x)), x.min(0), x.max(0))
    counts, clumping = np.histogramdd(x, _SIDE)[0], _clumping(x)
    rows = len(x) / clumping
    radius = max(_SIDE * np.sqrt(_DISC / (np.pi * rows)), _LEAST_RADIUS)
    if not (centres := ndimage.distance_transform_edt(counts == 0) > radius).any():
        return 0.0
    is_empty = ndimage.distance_transform_edt(~centres) <= radius
    # A polygon has no holes, so only what reaches the box's sides counts.
    is_empty = ~ndimage.binary_fill_holes(~is_empty)
    depth = ndimage.distance_transform_edt(~is_empty)
    # The points on the rim are left out: they are there because they define it.
    is_beside, is_deep = (depth > _RIM) & (depth <= _BAND * radius + _RIM), depth > _BAND * radius + _RIM
    if is_empty.mean() < _LEAST_SHARE or not is_deep.any():
        return 0.0
    beside, regions = counts[is_beside].mean(), np.bincount(ndimage.label(depth)[0].ravel(), counts.ravel())
    is_clear = beside * is_empty.sum() / clumping > _CHANCE[0] + _CHANCE[1] * np.sqrt(rows)
    is_outline = beside >= _SHARP * counts[is_deep].mean() and regions.max() >= _WHOLE * len(x)
    return float(is_empty.mean()) if is_clear and is_outline else 0.0
