"""Points in the plane that come in clumps too tight for any surface to resolve, such as rows listed twice.

A Poisson process could explain them only by a spike under each. Taken instead as a compound process, with
clumps of m points, every count varies E(m**2) / E(m) times as much as a Poisson count: the multiplicity.
"""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.fitting.misfit import BEYOND_CHANCE
from spdebayes.fitting.rounding import rounding, unrounded
from spdebayes.models.function_data import Data
from spdebayes.models.priors.quadrature import whole_sum

_FINEST = 0.01
"""Of the pattern's width: about the finest detail that the most modes resolve."""
_COARSEST_STEP = 0.025
"""Rounding coarser than this hides clumps, and leaves too few modes for spikes."""
_RADII = 2.0 ** np.arange(-12, 2)
"""In units of the widest clump. The last only closes the ring round the one before."""
_CONTRAST = 2.0
"""Pairs are this many times as dense within a clump's radius as just beyond it, as on no smooth surface."""
_LEAST = 1.02
"""A smaller multiplicity changes a band by under 1%."""
_MOST_CENTRES = 20_000


def multiplicity(data: Data) -> float | None:
    """The mean size of the clump that a point is in, if there are any to speak of.

    It counts the pairs within a radius, less those that the ring out to twice that radius predicts.
    """
    from scipy.spatial import KDTree

    steps, weights = rounding(data.x), data.weigh()
    # The quartiles give the width that an even pattern would have, whatever the tails.
    widths = 2 * np.ptp(np.quantile(data.x, [0.25, 0.75], axis=0), axis=0)
    if not widths.all():
        return None
    widest = max(min(_FINEST, len(weights) ** -0.5), min((steps / widths).max(), _COARSEST_STEP))
    unit = (unrounded(data.x, steps) - data.x[0]) / widths
    sites = whole_sum(unit, weights)
    chosen = np.random.default_rng(0).permutation(len(unit))[:_MOST_CENTRES]
    own = weights[chosen]
    within = KDTree(unit[chosen]).count_neighbors(
        KDTree(sites.nodes), widest * _RADII, weights=(own, sites.weights)
    )
    return _from_pairs(within - own @ own, own)


def _from_pairs(within: Array, weights: Array) -> float | None:
    """From the weighted number of ordered pairs within each of `_RADII`."""
    squares = weights @ weights
    pairs = np.maximum(within, 0) * len(weights) / squares / 2
    near, expected = pairs[:-1], np.diff(pairs).clip(0) / 3
    # The root of a count has an sd of 1/2, and a third of the ring's count adds a third to the variance.
    is_clear = np.sqrt(3) * (np.sqrt(near) - np.sqrt(expected)) > BEYOND_CHANCE
    excess = (near - expected)[is_clear & (near > _CONTRAST * expected)].max(initial=0)
    size = 1 + 2 * excess / len(weights)
    return float(f"{size:.3g}") if size >= _LEAST else None
