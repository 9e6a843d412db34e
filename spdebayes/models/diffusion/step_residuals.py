"""Residuals of a fit: the probability of ending below where each step ended. They are independent and
uniform if the series is the fitted diffusion.

The calibration needs these statistics to know when to give up. `fitting.series_residuals` adds the others.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.results import HIDDEN, PRIVATE, Result
from spdebayes.models.diffusion.pairs import Pairs
from spdebayes.models.diffusion.process import Process

_MOST, _BLOCKS = 20_000, 20
_MOST_STEPS = 100  # beyond this R a step is Gaussian in the Lamperti coordinate, to within what is tested
_LAGS, _BINS, _TAIL = 10, 20, 0.001


def _is_short(process: Process, pairs: Pairs) -> Array:
    return pairs.lag < (process.lamperti.end / _MOST_STEPS) ** 2


def _short_distribution(process: Process, pairs: Pairs) -> Array:
    from scipy.special import ndtr

    start, end, sd = process.lamperti(pairs.start), process.lamperti(pairs.end), np.sqrt(pairs.lag)
    mean, length = start + process.lamperti_drift(pairs.start) * pairs.lag, process.lamperti.end
    if process.periodic:
        return ndtr((end - mean - length * np.rint((end - start) / length)) / sd)
    return ndtr((end - mean) / sd) - ndtr((-end - mean) / sd) + ndtr((end + mean - 2 * length) / sd)


def uniforms(process: Process, pairs: Pairs) -> Array:
    """On a circle, probability is counted from the point opposite the start."""
    short = _is_short(process, pairs)
    found = np.empty(len(pairs))
    if short.any():
        found[short] = _short_distribution(process, pairs[short])
    if len(rest := pairs[~short]):
        spectrum, (lower, upper) = process.spectrum(rest.lag.min()), process.interval
        found[~short] = spectrum.distribution(rest.lag, rest.start, rest.end)
        if process.periodic:
            opposite = lower + (rest.start - lower + (upper - lower) / 2) % (upper - lower)
            found[~short] += (rest.end < opposite) - spectrum.distribution(rest.lag, rest.start, opposite)
    return found.clip(1e-6, 1 - 1e-6)


@dataclass(frozen=True, repr=False, eq=False)
class StepResiduals(Result):
    """Each limit is passed by chance about once in a thousand, and never by a misfit too small to matter."""

    count: int
    distance: float
    """Kolmogorov's, from the uniform law."""
    distance_limit: float
    tail_share: float
    """Beyond the 0.1% point at either end."""
    tail_limit: float
    correlation: float
    """The largest autocorrelation of the normal scores."""
    correlation_limit: float
    size_correlation: float
    """The same of their absolute values."""
    size_limit: float
    histogram: Array = field(metadata=HIDDEN)
    """Counts in equal bins of [0, 1]."""
    autocorrelation: Array = field(metadata=HIDDEN)
    """Of the normal scores, 1, 2, ... steps apart."""
    scores: Array = field(metadata=PRIVATE)
    start: Array = field(metadata=PRIVATE)
    """Of each step that was checked: its residual as a standard normal value, and where it began."""

    @property
    def is_uniform(self) -> bool:
        return self.distance <= self.distance_limit and self.tail_share <= self.tail_limit

    @property
    def is_far_off(self) -> bool:
        """Whether the misfit is beyond what a finer prior or likelihood would mend."""
        clustered = self.size_correlation > 0.05 + self.size_limit
        return clustered or self.tail_share > 2 * self.tail_limit or self.distance > 2 * self.distance_limit


def _autocorrelation(values: Array, run: Array) -> Array:
    """Within runs of consecutive steps. A lag with few pairs is shrunk, so that one limit serves all."""
    values = (values - values.mean()) / (values.std() or 1.0)
    sums = [np.sum(values[k:] * values[:-k], where=run[k:] == run[:-k]) for k in range(1, _LAGS + 1)]
    return np.array(sums) / len(values)


def check_residuals(process: Process, pairs: Pairs) -> StepResiduals:
    """Of a long series, evenly spread stretches are checked."""
    from scipy.special import ndtri

    if len(pairs) > _MOST:
        firsts = np.linspace(0, len(pairs) - _MOST // _BLOCKS, _BLOCKS).astype(int)
        pairs = pairs[(firsts[:, None] + np.arange(_MOST // _BLOCKS)).ravel()]
    # The spectral sum loses its digits far from equilibrium, as at the start of a descent into a well.
    density = process.density(pairs.start)
    pairs = pairs[(density > 1e-8 * density.max()) | _is_short(process, pairs)]
    found, count = uniforms(process, pairs), len(pairs)
    scores, run = ndtri(found), np.cumsum(np.r_[0, pairs.start[1:] != pairs.end[:-1]])
    correlations, expected = _autocorrelation(scores, run), 2 * _TAIL * count
    return StepResiduals(
        count=count,
        distance=float(np.abs(np.sort(found) - (np.arange(count) + 0.5) / count).max() + 0.5 / count),
        distance_limit=max(1.95 / math.sqrt(count), 0.02),
        tail_share=float(np.mean(np.minimum(found, 1 - found) < _TAIL)),
        tail_limit=max(expected + 3.5 * math.sqrt(expected) + 2, 2.5 * expected) / count,
        correlation=float(correlations[np.abs(correlations).argmax()]),
        size_correlation=float(_autocorrelation(np.abs(scores), run).max()),
        correlation_limit=max(3.9 / math.sqrt(count), 0.03),
        size_limit=max(5 / math.sqrt(count), 0.045),
        histogram=np.histogram(found, _BINS, (0, 1))[0],
        autocorrelation=correlations,
        scores=scores,
        start=pairs.start,
    )
