"""Checks of a model against a user's data."""

import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.fitting import findings as of_functions
from spdebayes.fitting.residuals import BEYOND_CHANCE, VARIANCE_RATIO
from spdebayes.models.functions.function_problem import FunctionProblem
from spdebayes.models.inverse import Inverse
from spdebayes.models.problem import Problem


def _of_inverse(problem: Inverse, theta: Array, scalars: Arrays) -> tuple[str, ...]:
    """If the model holds, the posterior mean's residuals are at most as large as the noise."""
    noise = float(np.median(scalars.get("noise", problem.medians["noise"])))
    residuals = problem.whiten(problem.y - problem.forward @ theta.mean(0)) * np.sqrt(problem.n) / noise
    ratio, variance = float(np.mean(residuals**2)), 2 / (9 * len(residuals))
    # The cube root of a chi-square is nearly normal.
    if ratio < VARIANCE_RATIO or np.cbrt(ratio) < 1 - variance + BEYOND_CHANCE * np.sqrt(variance):
        return ()
    is_free = any(free.name == "noise" for free in problem.free)
    remedy = "raise the median of model.noise" if is_free else "raise model.noise"
    if not is_free and problem.settings.noise_covariance is None:
        remedy = "leave model.noise out to estimate it"
    return (
        f"the residuals are {ratio**0.5:.3g} times as large as the noise allows; {remedy}, "
        "or widen the prior, or check forward and n",
    )


def findings(problem: Problem, theta: Array, scalars: Arrays) -> tuple[str, ...]:
    if isinstance(problem, FunctionProblem):
        return of_functions.findings(problem, theta, scalars)
    return _of_inverse(problem, theta, scalars) if isinstance(problem, Inverse) else ()
