"""Signs in the residuals that another explanation could win. They save the time of trying one that cannot.

Each is in standard errors. One that is `faint` is below what the explanation's own evidence would need.
"""

import math

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.fitting.formula.candidate import Candidate
from spdebayes.fitting.misfit import Excess
from spdebayes.models.formula.smooths import SmoothTerm

_CHEAP = 150_000
"""A model whose gradient takes fewer operations, and that has few rows, is tried without any sign."""
_ROW_COST, _GROUPS = 40, 12


def faint(candidate: Candidate) -> float:
    """The price of a further hyperparameter grows with the logarithm of the rows, and so does this."""
    return math.sqrt(max(math.log(candidate.problem.n or 1) - 1, 4.0))


def is_cheap(candidate: Candidate) -> bool:
    problem = candidate.problem
    return problem.model.operations + _ROW_COST * problem.row_count < _CHEAP


def _running_sums(candidate: Candidate, term: SmoothTerm, cells: int) -> Array:
    """(2, cells + 1): of the residuals and of their variances, along the first axis of a smooth."""
    (x, deviation, variance), axis = candidate.deviations(), term.axes[0]
    place = axis.place(term.arguments(x)[0]) / axis.cells
    cell = np.clip(cells * (place % 1 if term.smooth.period else place), 0, cells - 1).astype(int)
    return np.cumsum([np.bincount(cell + 1, values, cells + 1) for values in (deviation, variance)], axis=1)


def worst_run(candidate: Candidate, term: SmoothTerm, cells: int) -> tuple[float, float, int]:
    """The run of residuals that stands out most: by how much, and its middle and width in these cells."""
    sums, runs = _running_sums(candidate, term, cells), [(0.0, 0.0, 1)]
    for width in 2 ** np.arange(int(math.log2(cells / 4))):
        total, variance = sums[:, width:] - sums[:, :-width]
        scores = np.abs(total) / np.sqrt(np.maximum(variance, 0) + 1)
        runs.append((scores.max(), scores.argmax() + width / 2, int(width)))
    return max(runs)


def fine_detail(candidate: Candidate, term: SmoothTerm, cells: int) -> float:
    """Sums of residuals that vary too much, over cells of any width down to one of these."""
    if len(term.axes) > 1 or term.smooth.by:
        return math.inf
    sums, scores = _running_sums(candidate, term, cells), [0.0]
    for width in 2 ** np.arange(int(math.log2(cells / 4)) + 1):
        total, variance = np.diff(sums[:, ::width])
        weight = 1 / (variance + 1)
        excess = weight @ (total**2 - variance)
        scores.append(excess / math.sqrt(weight**2 @ (2 * variance**2 + variance) + 1e-300))
    return max(scores)


def _squares(candidate: Candidate) -> Array:
    return candidate.residuals.standardised**2


def skew(candidate: Candidate) -> Excess:
    """The size of the residuals' skewness."""
    away = candidate.residuals.deviation - candidate.residuals.deviation.mean()
    size = abs(float(away * away @ away)) / len(away) / (away.std() ** 3 + 1e-300)
    return Excess(size, size * math.sqrt(len(away) / 6))


def other_law(candidate: Candidate) -> float:
    """Counts that vary too much; or measurements whose residuals are skewed or have heavy tails."""
    residuals = candidate.residuals
    if residuals.is_discrete:
        return residuals.dispersion.score
    z, rows = residuals.deviation / (residuals.deviation.std() + 1e-300), len(residuals.deviation)
    return max(abs(z * z @ z) / math.sqrt(6 * rows), np.sum((z * z) ** 2 - 3) / math.sqrt(24 * rows))


def uneven_noise(candidate: Candidate) -> float:
    """Squared residuals that differ between the ranges of some column."""
    squares, scores = _squares(candidate), [0.0]
    for column in candidate.problem.x.T:
        edges = np.unique(np.quantile(column[:: 1 + len(column) // 5000], np.arange(1, _GROUPS) / _GROUPS))
        groups = np.searchsorted(edges, column)
        counts, totals = np.bincount(groups), np.bincount(groups, squares - squares.mean())
        freedom = max(int(np.count_nonzero(counts)) - 1, 1)
        ratio = np.sum(totals**2 / np.maximum(counts, 1)) / (squares.var() + 1e-300) / freedom
        scores.append(Excess.of_variance(ratio, freedom).score)
    return max(scores)


def correlation(candidate: Candidate) -> float:
    """Neighbouring residuals that are alike; or unlike, as they are about a curve that follows the noise."""
    return abs(candidate.residuals.serial().score)
