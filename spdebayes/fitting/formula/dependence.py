"""The order of the rows, and what is done where neighbouring ones depend on each other."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.fitting.formula.explanations import Latitude
from spdebayes.models.formula.settings import FormulaSettings
from spdebayes.models.function_data import Data


def _spacing(values: Array) -> tuple[bool, bool]:
    """Whether most values are different, and whether most steps between them are also alike."""
    steps = np.diff(np.sort(values))
    usual = np.median(steps)
    return bool(usual > 0), bool(usual > 0 and np.mean(np.abs(steps - usual) < 0.15 * usual) > 0.7)


def arranged(settings: FormulaSettings, data: Data, independent: bool) -> tuple[Latitude, Data]:
    """The rows in an order that owes nothing to the table's: along a time if there is one, and else at random."""
    if settings.memory or settings.drift:
        return Latitude(settings, False, False), data
    numbers = [index for index, column in enumerate(settings.columns or []) if column.levels is None]
    spacings = {index: _spacing(data.x[:, index]) for index in numbers}
    times = [index for index in numbers if spacings[index][data.x.shape[1] > 1]]
    others = [column for column in (data.y, data.exposure, data.weights) if column is not None]
    order = np.argsort(data.x[:, (*times, 0)[0]], kind="stable")
    if (np.diff(data.x[order, (*times, 0)[0]]) == 0).any():
        order = np.lexsort([*others, *data.x.T])[np.random.default_rng(0).permutation(len(order))]
        order = order[np.argsort(data.x[order, (*times, 0)[0]], kind="stable")]
    is_series = bool(times) and data.y is not None and not independent
    return Latitude(settings, is_series, is_series and spacings[times[0]][1]), data.reordered(order)
