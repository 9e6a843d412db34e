"""What a formula's fit leaves unexplained."""

from collections.abc import Mapping

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.fitting.residuals import Residuals
from spdebayes.models.formula.formula_problem import FormulaProblem


def residuals_of(problem: FormulaProblem, theta: Array, values: Mapping[str, float]) -> Residuals:
    """Of the rows of `problem.data`, at one theta and these hyperparameters. It needs a response."""
    data, likelihood = problem.data, problem.likelihood
    response = problem.fitted_response(theta)
    deviation, variance = likelihood.residuals(data, response, problem.shapes_of_rows(theta, values))
    unit = (data.x - data.extent[:, 0]) / np.maximum(np.diff(data.extent).T, np.finfo(float).tiny)
    fitted = response if data.exposure is None else response * data.exposure
    return Residuals(unit, deviation, variance, fitted, likelihood.IS_DISCRETE)
