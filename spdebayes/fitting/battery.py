"""The one battery of checks of a model against its data. A run ends with it if `Problem.is_checked`.

`misfit` holds the statistics that all models share, `findings` the checks of a function model, and `markov`
those of a diffusion.
"""

import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.fitting.findings import function_findings
from spdebayes.fitting.formula.checks import formula_findings
from spdebayes.fitting.misfit import noise_findings
from spdebayes.models.formula.formula_problem import FormulaProblem
from spdebayes.models.functions.function_problem import FunctionProblem
from spdebayes.models.inverse import Inverse
from spdebayes.models.problem import Problem
from spdebayes.models.user import UserProblem

_MOST_PREDICTIONS = 1 << 22


def findings(problem: Problem, theta: Array, scalars: Arrays) -> tuple[str, ...]:
    """Ways in which the data contradict the model, each with its remedy. Any makes the exit status 3.

    Judged once, on a few hundred posterior draws theta (draws, mode) and their scalars, by name.
    """
    if problem.IS_TIME_SERIES:
        from spdebayes.fitting.markov import series_findings  # it loads the diffusion's kernels

        return tuple(series_findings(problem, theta))
    if isinstance(problem, FormulaProblem):
        return formula_findings(problem, theta, scalars)
    if isinstance(problem, FunctionProblem):
        return function_findings(problem, theta, scalars)
    if isinstance(problem, UserProblem):
        return _forward_findings(problem, theta, scalars)
    return _inverse_findings(problem, theta, scalars) if isinstance(problem, Inverse) else ()


def _forward_findings(problem: UserProblem, theta: Array, scalars: Arrays) -> tuple[str, ...]:
    few = slice(int(np.clip(_MOST_PREDICTIONS // problem.row_count, 1, 32)))
    mean = problem.predictions(theta[few], {name: values[few] for name, values in scalars.items()}).mean(0)
    remedy = "raise the median of noise" if problem.unknowns.free_noise else "leave noise out to estimate it"
    return noise_findings(problem.residuals(mean, scalars), f"{remedy}, or widen the prior, or check forward")


def _inverse_findings(problem: Inverse, theta: Array, scalars: Arrays) -> tuple[str, ...]:
    noise = float(np.median(scalars.get("noise", problem.medians["noise"])))
    residuals = problem.whiten(problem.y - problem.forward @ theta.mean(0)) * np.sqrt(problem.n) / noise
    if any(free.name == "noise" for free in problem.free):
        remedy = "raise the median of model.noise"
    elif problem.settings.noise_covariance is None:
        remedy = "leave model.noise out to estimate it"
    else:
        remedy = "raise model.noise"
    return noise_findings(residuals, f"{remedy}, or widen the prior, or check forward and n")
