"""How well a fit with a response describes its rows: their residuals, and the share of variance explained."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import TypeAlias

import numpy as np

from spdebayes.analysis.credible import Credible, Estimate
from spdebayes.analysis.run import Run
from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.engine.streams import child
from spdebayes.models.formula.formula_problem import FormulaProblem
from spdebayes.models.functions.function_problem import FunctionProblem

TableProblem: TypeAlias = FunctionProblem | FormulaProblem

_MOST_VALUES, _VALUES_AT_ONCE, _FEWEST_DRAWS = 20_000_000, 1 << 22, 32
"""Fitted values behind an R-squared: in all, and in one block."""
_LEAST_SHARE = 1e-16
"""No residual is further out than the normal quantile of this."""
_STREAM = 1 << 22


def has_response(run: Run) -> bool:
    return isinstance(problem := run.problem(), TableProblem) and problem.data.y is not None


def has_terms(run: Run) -> bool:
    """Whether it is a formula that says more than one curve or surface does."""
    return isinstance(problem := run.problem(), FormulaProblem) and not problem.formula.is_one_smooth


def is_data_fit(run: Run) -> bool:
    """Whether it fits a function to a table. With a truth, or the SPDE, it is an experiment on the theory."""
    problem = run.problem()
    is_of_table = isinstance(problem, TableProblem) and not problem.simulated
    return is_of_table and problem.truth is None and run.kind != "spde"


def _problem(run: Run) -> TableProblem:
    if not (isinstance(problem := run.problem(), TableProblem) and has_response(run)):
        raise InputError(
            f"residuals are of a diffusion or of a fit with a response, and the run's model is {run.model}"
        )
    return problem


@dataclass(frozen=True, eq=False)
class RowResiduals:
    """In the table's order. Rows with no exposure or no trials are left out."""

    row: Array
    """Counted from 1, among the complete rows."""
    observed: Array
    fitted: Array
    residual: Array
    """The normal quantile of the fit's probability of a smaller y: standard normal, if the model holds."""


def row_residuals(run: Run) -> RowResiduals:
    """At the posterior mean of the coefficients, and the medians of the hyperparameters."""
    from scipy.special import ndtri

    problem = _problem(run)
    data, likelihood, response = problem.data, problem.likelihood, problem.predictions(run.mean[None], {})[0]
    values = problem.medians | {h: float(np.median(run.subsample(h))) for h in run.hyperparameter_names}
    if isinstance(problem, FormulaProblem):
        values = problem.shapes_of_rows(run.mean, values)
    if likelihood.IS_DISCRETE:  # a count takes up a range of probabilities, from which one is drawn
        upper = likelihood.cdf(data, problem.y, response, values)
        lower = likelihood.cdf(data, np.maximum(problem.y - 1, 0), response, values) * (problem.y > 0)
        spread = np.random.default_rng(child(run.spec.sampler_seed, _STREAM)).random(len(upper))
        residual = ndtri(np.clip(lower + spread * (upper - lower), _LEAST_SHARE, 1 - _LEAST_SHARE))
    else:
        residual = likelihood.residuals(data, response, values)[0]
    exposure = np.ones(len(response)) if data.exposure is None else data.exposure
    rows = np.arange(len(response)) if data.order is None else data.order
    kept = np.argsort(rows)[exposure[np.argsort(rows)] > 0]
    return RowResiduals(rows[kept] + 1, problem.y[kept], (response * exposure)[kept], residual[kept])


def _variances(values: Array, weights: Array) -> Array:
    """Of each draw (draws, rows), under weights that add up to 1."""
    return (values - (values @ weights)[:, None]) ** 2 @ weights


def r_squared(credible: Credible) -> Estimate:
    """var(fit) / (var(fit) + var(y - fit)) over the rows, for each posterior draw of the fit.

    It is the Bayesian R-squared of Gelman, Goodrich, Gabry and Vehtari. y is for each unit of exposure, or
    each trial, and rows count by those and by their weights.
    """
    problem, theta = _problem(credible.run), credible.theta
    data, rows = problem.data, len(problem.y)
    y = problem.y if data.exposure is None else problem.y / np.where(data.exposure > 0, data.exposure, 1.0)
    weights = data.weigh(data.exposure) / data.weigh(data.exposure).sum()
    theta = theta[:: -(-len(theta) // max(_MOST_VALUES // rows, _FEWEST_DRAWS))]
    shares, step = [], max(1, _VALUES_AT_ONCE // rows)
    for start in range(0, len(theta), step):
        fits = problem.predictions(theta[start : start + step], {})
        explained = _variances(fits, weights)
        shares.append(explained / np.maximum(explained + _variances(y - fits, weights), np.finfo(float).tiny))
    draws = np.concatenate(shares)
    if len(theta) >= min(credible.needed, len(credible.theta)):
        return credible.estimate("R²", draws)
    # Too few draws for the quantiles, but so many rows that the law is close to normal.
    half = NormalDist().inv_cdf((1 + credible.level) / 2) * draws.std(ddof=1)
    return Estimate("R²", *np.clip(np.median(draws) + np.array([0, -half, half]), 0, 1))
