"""Whether runs describe the same observations, and what puts their densities on one scale."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from spdebayes.analysis.leave_one_out import observations
from spdebayes.analysis.subject import FunctionModel
from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.models.formula.formula_problem import FormulaProblem
from spdebayes.models.formula.syntax import Variable
from spdebayes.models.problem import Problem

_ROUNDING = 1e-9


class _Transform(NamedTuple):
    """Of a response z = g(y). Both are functions of z."""

    inverse: Callable[[Array], Array]
    log_slope: Callable[[Array], Array]
    """ln |dz/dy|."""


_TRANSFORMS = {
    None: _Transform(np.asarray, np.zeros_like),
    "log": _Transform(np.exp, np.negative),
    "log1p": _Transform(np.expm1, np.negative),
    "log2": _Transform(np.exp2, lambda z: -z * math.log(2) - math.log(math.log(2))),
    "log10": _Transform(lambda z: 10**z, lambda z: -z * math.log(10) - math.log(math.log(10))),
    "sqrt": _Transform(np.square, lambda z: -np.log(2 * z)),
    "exp": _Transform(np.log, np.log),
}


def _response(problem: Problem) -> Variable:
    """Without its column's name, which may differ from one table to the next."""
    found = problem.formula.response if isinstance(problem, FormulaProblem) else None
    return (
        Variable("y", found.function, found.power) if found and found.function != "factor" else Variable("y")
    )


def _powers(problem: Problem) -> Array | None:
    """For counts, the power of each row's likelihood, in the table's order. None for measurements."""
    if not (isinstance(problem, FunctionModel) and problem.row_count and problem.likelihood.IS_DISCRETE):
        return None
    data = problem.data
    return data.weigh() if data.order is None else data.weigh()[np.argsort(data.order)]


def _untransformed(name: str, response: Variable, z: Array) -> tuple[Array, Array]:
    """y, and what each row's log density gains on the scale of y."""
    if transform := _TRANSFORMS.get(response.function):
        with np.errstate(all="ignore"):
            y, gain = transform.inverse(z), transform.log_slope(z)
        if np.isfinite(gain).all():
            return y, gain
    raise InputError(
        f"{name} models {response}, which gives no density for every y; give all the fits the same response"
    )


def _require_equal(names: str, one: Array, other: Array) -> None:
    if len(one) != len(other):
        raise InputError(
            f"{names} were fitted to {len(one)} and {len(other)} rows; fit both to the same rows, "
            "without those in which any of their columns is missing"
        )
    if one.shape != other.shape or not np.allclose(one, other, 1e-13, _ROUNDING * np.ptp(one)):
        raise InputError(
            f"{names} were fitted to different observations; fit both to the same column of one table, "
            "with its rows in the same order"
        )


def log_jacobians(problems: Mapping[str, Problem]) -> dict[str, Array | float]:
    """What to add to each run's log densities. Runs of different data are refused.

    It is zero unless their formulas transform the response in different ways.
    """
    values = {name: observations(problem) for name, problem in problems.items()}
    gains: dict[str, Array | float] = dict.fromkeys(problems, 0.0)
    if len(set(map(_response, problems.values()))) > 1:
        for name, problem in problems.items():
            values[name], gains[name] = _untransformed(name, _response(problem), values[name])
    first, *others = problems
    for name in others:
        names, one, other = f"{first} and {name}", _powers(problems[first]), _powers(problems[name])
        _require_equal(names, values[first], values[name])
        if (one is None) != (other is None):
            raise InputError(
                f"of {names}, one gives probabilities of whole numbers and the other a density; "
                "these cannot be compared, so fit both as the same kind"
            )
        if one is not None and other is not None and not np.allclose(one, other):
            raise InputError(f"{names} weight their rows differently; fit both with the same weights")
    return gains
