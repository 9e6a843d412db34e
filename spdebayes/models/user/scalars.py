"""A user's scalars: checking their priors, and the kernel that turns their scores into values."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.core.settings import convert, plain
from spdebayes.engine.hyper import REACH, Hyperparameter, HyperPrior
from spdebayes.engine.target import Potential
from spdebayes.kernels import calls
from spdebayes.kernels.compile import kernel
from spdebayes.kernels.curves import interpolate

IN_FILE = ("theta", "distance", "time", "chain", "draw", "mode")
"""The names that a run's posterior has for itself."""
_STEP = 0.01
_KNOTS = np.arange(-REACH, REACH, _STEP)


def checked_prior(key: str, given: Any, positive: bool) -> float | HyperPrior:
    """A number, or a {median, spread} table or a frozen SciPy distribution as a prior."""
    table = plain(given, key)
    if isinstance(table, Real) and (float(table) > 0 or not positive):
        return float(table)
    if not isinstance(table, Mapping):
        raise InputError(
            f"Model: {key} is {given!r:.60}; give a {'positive ' * positive}number, a table "
            "{'median': ..., 'spread': ...} or a frozen SciPy distribution"
        )
    Hyperparameter.of(key, prior := convert(table, HyperPrior, key), positive)
    return prior


@kernel
def _tabulated(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """The wrapped potential of theta, followed by tabulated functions of x's further rows.

    layout: the number of modes, then the row that each function takes. data: their tables.
    """
    own, rows, inner_data, inner_layout = calls.unwrap(data, layout)
    modes, sources, lanes = rows[0], rows[1:], x.shape[1]
    tables, rates = own.reshape(len(sources), -1), np.empty((len(sources), lanes))
    whole, slope = np.concatenate((x[:modes], rates)), np.empty((modes + len(sources), lanes))
    for j, row in enumerate(sources):
        for lane in range(lanes):
            whole[modes + j, lane], rates[j, lane] = interpolate(tables[j], x[row, lane])
    calls.evaluate(whole, slope, value, inner_data, inner_layout, flags)
    for k in range(len(x) if flags & calls.GRADIENT else 0):
        for lane in range(lanes):
            gradient[k, lane] = slope[k, lane] if k < modes else 0.0
    for j, row in enumerate(sources):
        for lane in range(lanes):
            gradient[row, lane] += slope[modes + j, lane] * rates[j, lane]


def of_scores(
    potential: Potential,
    modes: int,
    parameters: Sequence[Hyperparameter],
    logged: Mapping[str, float],
    noise: str | None,
) -> Potential:
    """From a potential of theta, the parameters' values and ln(noise), if that is free, to the engine's rows.

    Those are theta, the scores of the parameters that are not `logged`, and the logarithms of all that are.
    `logged` holds their medians.
    """
    order = [*(h.name for h in parameters if h.name not in logged), *logged]

    def table(name: str, function: Any) -> Array:
        knots = _KNOTS + np.log(logged.get(name, 1.0))
        return np.append([knots[0], _STEP], function(knots))

    names = [h.name for h in parameters]
    tables = [table(h.name, np.exp if h.name in logged else h.value) for h in parameters]
    if noise is not None:
        names, tables = [*names, noise], [*tables, table(noise, np.asarray)]
    return potential.wrap(_tabulated, tables, [modes, *(modes + order.index(name) for name in names)])
