"""A rough diffusion from binned steps. It sets the mesh and the start of the search, never the answer."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.models.diffusion.domain import Domain
from spdebayes.models.diffusion.fields import Expansion, Fields, waves, with_constant
from spdebayes.models.diffusion.pairs import Pairs
from spdebayes.models.diffusion.process import Process

_BINS, _MODES = 96, 32
_MOST = 200_000


def _smooth(expansion: Expansion, values: Array, variance: Array, scale: float) -> Array:
    """Ridge regression of one value a bin."""
    design = expansion.values((np.arange(_BINS) + 0.5) / _BINS) * (scale * expansion.sd)
    weighted = design.T / variance
    return (
        scale * expansion.sd * np.linalg.solve(weighted @ design + np.eye(len(weighted)), weighted @ values)
    )


def rough_fit(pairs: Pairs, lag: float, domain: Domain) -> Process:
    """sigma from the mean size of the steps that start in each bin, and mu from their number."""
    pairs = pairs.thinned(_MOST)
    lower, upper = domain.interval
    bins = ((pairs.start - lower) / (upper - lower) * _BINS).astype(int).clip(0, _BINS - 1)
    visits = np.bincount(bins, minlength=_BINS) + 0.3
    brief = pairs.lag <= 4 * lag  # over a long gap a step stops growing
    bins, size = bins[brief], (np.abs(pairs.jumps(domain.period)) / np.sqrt(pairs.lag))[brief]
    count = np.bincount(bins, minlength=_BINS) + 1e-9
    overall = size.mean() or (upper - lower) / np.sqrt(lag) / _BINS
    mean = np.bincount(bins, size, _BINS) / count
    mean = np.bincount(bins, np.minimum(size, 5 * mean[bins]), _BINS) / count
    level = -2 * np.log(overall * np.sqrt(np.pi / 2))
    precision, density = (
        with_constant(waves(_MODES, decay, domain.periodic, False, 3.0), 10) for decay in (2.5, 3.0)
    )
    theta = np.r_[
        _smooth(precision, -2 * np.log(np.maximum(mean / overall, 0.03)), 2.5 / count + 0.05, 1.0),
        _smooth(density, np.log(visits), 1 / visits + 0.1, 3.0),
    ]
    fields = Fields(
        precision, density, lambda x: np.full(np.shape(x), level), domain.interval, domain.periodic
    )
    return fields.process(theta)
