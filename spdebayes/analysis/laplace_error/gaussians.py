"""The Gaussians N(MAP, (1/Q + nH)**-1) of Theorems 4.1 (H = H*, Fisher) and 4.2 (H observed at the MAP).

Neither holds the Hessian of a Gibbs potential V. Under a prior that is a map from Gaussian coordinates x,
the Gaussian is one in x.
"""

from dataclasses import replace
from typing import Literal, TypeAlias, get_args

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, unknown
from spdebayes.core.limits import require_memory
from spdebayes.engine.approximation.gaussian import Gaussian
from spdebayes.engine.approximation.laplace_fit import fit_laplace, with_curvature
from spdebayes.engine.approximation.objective import Objective
from spdebayes.engine.approximation.optimise import find_map
from spdebayes.engine.target import Target
from spdebayes.models.problem import Problem
from spdebayes.models.sequence.sequence_problem import SequenceProblem

Hessian: TypeAlias = Literal["observed", "fisher"]
_MOST_DIFFERENCED = 256
"""Without a gradient, a Hessian takes 4 modes**2 values of the likelihood."""


def _with_gradient(target: Target) -> Target:
    if target.potential is None or target.potential.has_gradient:
        return target
    if target.dimension > _MOST_DIFFERENCED:
        raise InputError(
            f"beyond {_MOST_DIFFERENCED} modes the Laplace approximation needs a gradient; "
            "return it from log_likelihood beside the value"
        )
    if target.potential.epsilon > np.finfo(float).eps:
        raise InputError(
            "single precision is too coarse to difference a Hessian; return a gradient, or use float64"
        )
    # The Hessian of a model that has no gradient is at best an approximation.
    potential = target.potential.differenced(1e-5 * np.sqrt(target.variance))
    return replace(target, potential=potential, hessian=None)


def is_mapped(target: Target) -> bool:
    """Whether the prior is a nonlinear map from Gaussian coordinates."""
    if target.transform is None:
        return False
    ahead, further, centre = target.theta(target.mean[:, None] + np.outer(target.variance**0.5, [1, 2, 0])).T
    return bool(np.linalg.norm(further - 2 * ahead + centre) > 1e-6 * np.linalg.norm(further - centre))


def check_hessian(problem: Problem, hessian: str) -> None:
    if hessian not in get_args(Hessian):
        raise unknown("hessian", str(hessian), get_args(Hessian))
    if hessian == "fisher" and problem.fisher() is None:
        remedy = "give model.truth, or " if problem.truth is None else ""
        if problem.settings.kind == "python":
            remedy = "give Model its fisher=, or "
        raise InputError(
            f"the Fisher information at the truth is not known for this model; "
            f"{remedy}use the observed Hessian"
        )


def jacobian(target: Target, gaussian: Gaussian) -> Array:
    """(modes, dimension): d theta / du at the Gaussian's mean. It is exact where theta is linear in x."""
    require_memory(48.0 * target.dimension**2, "a dense Laplace approximation", "use fewer modes")
    step = 1e-3 * np.eye(target.dimension)
    return (target.theta(gaussian.point(step)) - target.theta(gaussian.point(-step))) / 2e-3


def _fisher_precision(problem: Problem, target: Target, at_map: Gaussian) -> Array:
    """1/Q + n H*, in the target's whitened coordinates: a matrix or its diagonal."""
    information = problem.fisher()
    assert information is not None
    if target.transform is None:
        prior, scale = target.variance / problem.prior_variance, at_map.scale
        if information.ndim == 1:
            return prior + information * target.variance
        return np.diag(prior) + information * np.outer(scale, scale)
    slopes = jacobian(target, at_map)
    data = slopes.T @ (information @ slopes if information.ndim == 2 else information[:, None] * slopes)
    if target.potential is None:  # its Gaussian is then the posterior, not the prior
        return data + slopes.T / problem.prior_variance @ slopes
    return data + np.eye(target.dimension)


def _precision_without_gibbs(problem: SequenceProblem, target: Target, x: Array) -> Array:
    """The diagonal of 1/Q + n H at x, in the target's whitened coordinates."""
    plain, curvature = problem.likelihood(), np.zeros(target.dimension)
    if plain.potential is not None:
        curvature = np.asarray(Objective(plain).curvature(Gaussian.of(plain).standardise(x)))
    return (1 + curvature) * target.variance / plain.variance


def laplace_gaussian(problem: Problem, target: Target, hessian: Hessian, guess: Array | None) -> Gaussian:
    """The Gaussian of the problem's target. The search for the MAP starts at `guess`."""
    check_hessian(problem, hessian)
    target, own = _with_gradient(target), Gaussian.of(target)
    has_gibbs = isinstance(problem, SequenceProblem) and problem.settings.potential is not None
    if hessian == "observed" and not has_gibbs:
        return fit_laplace(target, guess)
    x = find_map(target, guess)
    at_map = replace(own, centre=own.standardise(x))
    if hessian == "fisher":
        precision = _fisher_precision(problem, target, at_map)
    else:
        assert isinstance(problem, SequenceProblem)
        precision = _precision_without_gibbs(problem, target, x)
    if precision.ndim == 1 and (precision > 0).all():
        return replace(at_map, sd=precision**-0.5)
    return with_curvature(own, at_map.centre, precision - (1 if precision.ndim == 1 else np.eye(len(x))))
