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
from spdebayes.models.formula.syntax import parse
from spdebayes.models.function_data import Data

_EVEN_STEP, _EVEN_SHARE = 0.15, 0.7
"""A time is evenly spaced if this share of its steps are within so much of the usual one."""
_SLIGHT = 0.1
"""A correlation of neighbouring residuals that is not worth a word."""
_SORTED = 3.0
"""Standard errors by which y moves one way too often for the rows to be in an order of their own."""
_LONG_STRETCH, _FEWEST_ROWS = 12.0, 20
"""A y that turns so many times less often than by chance was sorted."""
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
    """What may be chosen, and the rows in the order to fit them in: along a time, if there is one."""
    columns = settings.columns or []
    if settings.order is not None:
        return Latitude(settings), _sorted(data, [column.name for column in columns].index(settings.order))
    if settings.memory or settings.drift:
        return Latitude(settings), data
    for index, column in enumerate(columns if data.y is not None and not independent else ()):
        is_distinct, is_even = _spacing(data.x[:, index])
        if column.levels is None and (
            is_even or (is_distinct and len(columns) == 1 and parse(settings.formula or "").smooths)
        ):
            return Latitude(settings, column.name, is_even), _sorted(data, index)
    return Latitude(settings), _sorted(data, 0)


def _sorted_stretch(y: Array) -> float:
    """For how many rows y keeps going one way in the table, over how many it would if shuffled."""
    steps, counts = np.diff(y), np.unique(y, return_counts=True)[1]
    by_chance = len(y) * (1 - np.sum((counts / len(y)) ** 2)) / 2
    return float(by_chance / (np.minimum(np.sum(steps < 0), np.sum(steps > 0)) + 1e-9))


def _follows_y(y: Array, among: Array) -> bool:
    """Whether y goes one way too often, among these steps from one row to the next."""
    signs = np.sign(np.diff(y))[among]
    return bool(signs.sum() > _SORTED * math.sqrt(signs @ signs))


def _inflation(candidate: Candidate, table_order: Array, run: int) -> float:
    """By how much dependence raises the variance of the curve, or of the coefficient that it raises most.

    Each estimate is a weighted sum of the residuals, whose variance is estimated from sums over runs of rows.
    """
    problem, scores = candidate.problem, candidate.row_scores
    design = problem.design_at_rows()
    estimates = list(design[np.linspace(0, len(scores) - 1, _PROBES).astype(int)].toarray())
    linear = [
        (term, first)
        for term, first in problem.mean.placed()
        if isinstance(term, LinearTerm) and term.columns
    ]
    places = [first + index for term, first in linear for index in range(min(term.size, _PROBES))]
    estimates += [1.0 * (np.arange(design.shape[1]) == place) for place in places]
    ratios = []
    for estimate in estimates:
        parts = (scores * (design @ candidate.fit.covariance_times(estimate)))[table_order]
        totals = np.cumsum(np.pad(parts, run))
        ratios.append(np.sum((totals[run:] - totals[:-run]) ** 2) / run / (parts @ parts + 1e-300))
    return float(max([np.mean(ratios[:_PROBES]), *ratios[_PROBES:]]))


def _agrees(correlated: Candidate, independent: Candidate, inflation: float) -> bool:
    """Noise that is correlated with x, as between towns, shifts a fit that compares neighbouring rows."""
    x, variance = independent.problem.sites[0], independent.variances * independent.problem.unit**2
    gaps = correlated.problem.latent(correlated.theta, x) - independent.problem.latent(independent.theta, x)
    return bool(np.mean(gaps**2 / (inflation * variance)) < _MOVED**2)


def along_the_table(best: Candidate, latitude: Latitude, table: Data) -> tuple[Candidate, tuple[str, ...]]:
    """Model any dependence between neighbours in the table, or else widen the band. It returns notes too.

    In a table that was sorted by y, or by x and then y, even independent neighbours are alike.
    """
    problem, settings = best.problem, best.settings
    if table.y is None or problem.data.order is None or settings.power or len(table.x) < _FEWEST_ROWS:
        return best, ()
    order, is_tied = np.argsort(problem.data.order), (np.diff(table.x, axis=0) == 0).all(1)
    serial, stretch = best.residuals.serial(order), _sorted_stretch(table.y)
    if (
        not serial.exceeds(_SLIGHT)
        or stretch > _LONG_STRETCH
        or any(_follows_y(way * table.y, is_tied) for way in (1, -1))
    ):
        return best, ()
    alike = f"neighbouring rows of the table have correlated residuals ({serial.size:.2f})"
    if settings.memory:
        return best, (f"beyond the correlation that is modelled, {alike}; the band may be too narrow",)
    # In an order that owes nothing to y, it falls at least half the time where the fit does not rise.
    fitted_steps = np.diff(best.residuals.fitted[order])
    may_be_sorted = any(_follows_y(way * table.y, way * fitted_steps <= 0) for way in (1, -1))
    memory = max((1 + serial.size) / max(1 - serial.size, 0.01), 3 * stretch * may_be_sorted)
    inflation = _inflation(
        best, order, 1 + int(min(max(_MEMORIES * memory, math.sqrt(len(order)) / 2), len(order) / 8))
    )
    given = latitude.given
    if (
        problem.likelihood.LINK == "identity"
        and given.family != "student"
        and not (given.uneven or may_be_sorted)
    ):
        plain = replace(settings, family=given.family, uneven=given.uneven, drift=given.drift)
        correlated = Candidate.of(replace(plain, memory=MEMORY, order=None), table, best)
        if latitude.merit(correlated) > latitude.merit(best) and _agrees(correlated, best, max(inflation, 1)):
            return correlated, ()
    if inflation < VARIANCE_RATIO:
        return best, () if may_be_sorted else (f"{alike}, but that hardly affects the band",)
    note = (
        f"{alike}, so the band is widened by a factor of about {inflation**0.5:.2g}; a term for what they "
        "share, such as (1 | site), would model that, and --independent says that the table was only sorted"
    )
    return best.changed(power=float(f"{1 / inflation:.2g}")), (note,)
