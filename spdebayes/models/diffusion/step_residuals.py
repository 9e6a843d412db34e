"""Residuals of a fit: the probability of ending below where each step ended. They are independent and
uniform if the series is the fitted diffusion."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.results import HIDDEN, Result
from spdebayes.models.diffusion.pairs import Pairs
from spdebayes.models.diffusion.process import Process

_MOST, _BLOCKS = 20_000, 20
_MOST_STEPS = 100  # beyond this R a step is Gaussian in the Lamperti coordinate, to within what is tested
_LAGS, _BINS, _TAIL = 10, 20, 0.001
_FEWEST_IN_PART, _PARTS = 50, (2, 4, 8, 16, 32, 64)
_BEYOND_CHANCE = 4.0  # standard errors; a dozen statistics share the one chance in a thousand
_SIGMA_MATTERS, _DRIFT_MATTERS = 1.1, 0.02  # a ratio of sigmas, and a shift in sd of one step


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
    sigma_change: float = field(metadata=HIDDEN)
    """The ratio of the largest sigma to the least over stretches of the record; 1 if it could be chance."""
    drift_change: float = field(metadata=HIDDEN)
    """The sd over time of the normal scores' mean; 0 if it could be chance."""
    mean_score: float = field(metadata=HIDDEN)
    histogram: Array = field(metadata=HIDDEN)
    """Counts in equal bins of [0, 1]."""
    autocorrelation: Array = field(metadata=HIDDEN)
    """Of the normal scores, 1, 2, ... steps apart."""

    @property
    def is_uniform(self) -> bool:
        return self.distance <= self.distance_limit and self.tail_share <= self.tail_limit

    @property
    def is_steady(self) -> bool:
        return self.sigma_change == 1 and self.drift_change == 0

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


def _changes(values: Array) -> Iterator[Array]:
    """The means over equal stretches of the record, from few to many, wherever they differ beyond chance.

    The error comes from the scatter within the stretches, so heavy tails do not pass for a change.
    """
    for count in (count for count in _PARTS if len(values) >= count * _FEWEST_IN_PART):
        parts = values[: len(values) // count * count].reshape(count, -1)
        ratio = parts.shape[1] * parts.mean(1).var(ddof=1) / (parts.var(1, ddof=1).mean() + 1e-300)
        variance = 2 / (9 * (count - 1))  # of the cube root of a chi-square, which is nearly normal
        if np.cbrt(ratio) > 1 - variance + _BEYOND_CHANCE * math.sqrt(variance):
            yield parts.mean(1)


def _sigma_change(scores: Array) -> float:
    ratios = (float(sizes.max() / (sizes.min() + 1e-300)) for sizes in _changes(np.abs(scores)))
    return next((ratio for ratio in ratios if ratio > _SIGMA_MATTERS), 1.0)


def _drift_change(scores: Array, start: Array) -> float:
    """Over stretches, in one cycle, or as a trend. The periodogram of independent scores is exponential."""
    shifts = [float(means.std()) for means in _changes(scores)]
    peak = np.abs(np.fft.rfft(scores - scores.mean())).max() ** 2 / len(scores)
    if peak > (math.log(len(scores)) + 8) * scores.var():
        shifts.append(math.sqrt(2 * peak / len(scores)))
    # The fit takes up the part of a trend that goes with x. What is left has Dickey and Fuller's wide law.
    time, level = np.linspace(-1, 1, len(scores)), start - start.mean()
    time -= level * (level @ time) / (level @ level + 1e-300)
    if (along := abs(scores @ time) / (np.linalg.norm(time) + 1e-9)) > 5 * scores.std():
        shifts.append(along / math.sqrt(len(scores)))
    return next((shift for shift in shifts if shift > _DRIFT_MATTERS), 0.0)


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
        sigma_change=_sigma_change(scores),
        drift_change=_drift_change(scores, pairs.start),
        mean_score=float(scores.mean()),
        histogram=np.histogram(found, _BINS, (0, 1))[0],
        autocorrelation=correlations,
    )
