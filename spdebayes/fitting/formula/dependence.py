"""The order of the rows, and what is done where neighbours in the table depend on each other."""

import math

import numpy as np
from msgspec.structs import replace

from spdebayes.core.arrays import Array
from spdebayes.fitting.formula.candidate import Candidate
from spdebayes.fitting.formula.latitude import Latitude
from spdebayes.fitting.formula.other_noise import MEMORY
from spdebayes.fitting.misfit import VARIANCE_RATIO
from spdebayes.models.formula.linear import LinearTerm
from spdebayes.models.formula.settings import FormulaSettings
from spdebayes.models.function_data import Data

_EVEN_STEP, _EVEN_SHARE = 0.15, 0.7
"""A time is evenly spaced if this share of its steps are within so much of the usual one."""
_SLIGHT = 0.1
"""A correlation of neighbouring residuals that is not worth a word."""
_SORTED = 3.0
"""Standard errors by which y moves one way too often for the rows to be in an order of their own."""
_MOVED = 1.5
"""In sds of the widened fit: a curve that moves further under correlated noise answers another question."""
_PROBES, _MEMORIES = 12, 6
"""The rows at which the curve's variance is measured, and the memories that a long-run variance spans."""


def _spacing(values: Array) -> tuple[bool, bool]:
    """Whether most values are different, and whether most steps between them are also alike."""
    steps = np.diff(np.sort(values))
    usual = np.median(steps)
    return bool(usual > 0), bool(
        usual > 0 and np.mean(np.abs(steps - usual) < _EVEN_STEP * usual) > _EVEN_SHARE
    )


def _sorted(data: Data, column: int) -> Data:
    """By one column. Ties fall at random, but the same way whatever the table's order."""
    order = np.argsort(data.x[:, column], kind="stable")
    if (np.diff(data.x[order, column]) == 0).any():
        others = [values for values in (data.y, data.exposure, data.weights) if values is not None]
        order = np.lexsort([*others, *data.x.T])[np.random.default_rng(0).permutation(len(order))]
        order = order[np.argsort(data.x[order, column], kind="stable")]
    return data.reordered(order)


def arranged(settings: FormulaSettings, data: Data, independent: bool) -> tuple[Latitude, Data]:
    """What may be chosen, and the rows in the order to fit them in: along a time, if a column could be one."""
    columns = settings.columns or []
    if settings.order is not None:
        return Latitude(settings), _sorted(data, [column.name for column in columns].index(settings.order))
    if settings.memory or settings.drift:
        return Latitude(settings), data
    for index, column in enumerate(columns if data.y is not None and not independent else ()):
        is_distinct, is_even = _spacing(data.x[:, index])
        if column.levels is None and (is_even or (is_distinct and len(columns) == 1)):
            return Latitude(settings, column.name, is_even), _sorted(data, index)
    return Latitude(settings), _sorted(data, 0)


def _is_sorted_by_y(y: Array, fitted: Array, is_tied: Array) -> bool:
    """Then neighbours are alike whether or not the rows are independent.

    In any order that owes nothing to y, it falls at least half the time where the fit does not rise.
    """
    steps, expected = np.sign(np.diff(y)), np.diff(fitted)
    tests = [way * steps[among] for way in (1, -1) for among in (is_tied, way * expected <= 0)]
    return any(signs.sum() > _SORTED * math.sqrt(signs @ signs) for signs in tests)


def _inflation(candidate: Candidate, table_order: Array, correlation: float) -> float:
    """By how much dependence raises the variance of the curve, or of the coefficient that it raises most.

    Each estimate is a weighted sum of the residuals, whose variance is estimated from sums over runs of rows.
    """
    problem, residuals = candidate.problem, candidate.residuals
    design, scores = problem.design_at_rows(), residuals.deviation
    if not problem.likelihood.IS_DISCRETE:
        name = problem.likelihood.SHAPES[0]
        scale = problem.shapes(candidate.theta, candidate.values, problem.x)[name]
        scores = scores * np.sqrt(problem.data.weigh() / scale ** (2 if name == "noise" else 1))
    probes = design[np.linspace(0, len(scores) - 1, _PROBES).astype(int)].toarray()
    places = [
        first + k
        for term, first in problem.mean.placed()
        if isinstance(term, LinearTerm) and term.columns
        for k in range(term.size)
    ]
    run = (
        int(
            min(
                max(_MEMORIES * (1 + correlation) / (1 - correlation), len(scores) ** 0.5 / 2),
                len(scores) / 8,
            )
        )
        + 1
    )
    ratios = []
    for functional in (
        *probes,
        *(1.0 * (np.arange(design.shape[1]) == place) for place in places[:: 1 + len(places) // 24]),
    ):
        parts = (scores * (design @ candidate.fit.covariance_times(functional)))[table_order]
        totals = np.cumsum(np.pad(parts, run))
        ratios.append(np.sum((totals[run:] - totals[:-run]) ** 2) / run / (parts @ parts + 1e-300))
    return float(max([np.mean(ratios[:_PROBES]), *ratios[_PROBES:]]))


def _agrees(correlated: Candidate, independent: Candidate, inflation: float) -> bool:
    """Noise that is correlated with x, as between towns, shifts a fit that compares neighbouring rows."""
    x, variance = independent.problem.x, independent.fit.moments()[1][0] * independent.problem.unit**2
    gaps = correlated.problem.latent(correlated.theta, x) - independent.problem.latent(independent.theta, x)
    return bool(np.mean(gaps**2 / (inflation * variance)) < _MOVED**2)


def along_the_table(best: Candidate, latitude: Latitude, table: Data) -> tuple[Candidate, tuple[str, ...]]:
    """Model any dependence between neighbours in the table, or else widen the band for it. It returns notes too."""
    problem, settings = best.problem, best.settings
    if table.y is None or problem.data.order is None or settings.power or len(table.x) < 20:
        return best, ()
    order, residuals = np.argsort(problem.data.order), best.residuals
    serial, is_tied = residuals.serial(order), (np.diff(table.x, axis=0) == 0).all(1)
    if not serial.exceeds(_SLIGHT) or _is_sorted_by_y(table.y, residuals.fitted[order], is_tied):
        return best, ()
    alike = f"neighbouring rows of the table have correlated residuals ({serial.size:.2f})"
    if settings.memory:
        return best, (f"beyond the correlation that is modelled, {alike}; the band may be too narrow",)
    inflation = _inflation(best, order, min(serial.size, 0.99))
    if problem.is_gaussian and not settings.drift and inflation > 1:
        correlated = Candidate.of(replace(settings, memory=MEMORY, order=None), table, best)
        if latitude.merit(correlated) > latitude.merit(best) and _agrees(correlated, best, inflation):
            return correlated, ()
    if inflation < VARIANCE_RATIO:
        return best, (
            f"{alike}; allowing for that would widen the band by {max(inflation, 1) ** 0.5 - 1:.0%} at most",
        )
    note = f"{alike}, so the band is widened by a factor of about {inflation**0.5:.2g}"
    remedy = "a term for what they share, such as (1 | site), would model it; add --independent if the table was only sorted"
    return best.changed(power=float(f"{1 / inflation:.2g}")), (f"{note}; {remedy}",)
