"""The bounds (H) and (K) on KL(posterior | Gaussian): explicit, and as Theorems 4.1 and 4.2 print them.

A, e1 and e2 are the constants of (BvM.1) and (BvM.2); z is at least (E r**4)**(1/4) under the posterior and
x at least |MAP - theta*|; kappa is the least eigenvalue of Q**(1/2) H Q**(1/2), and lambda_min that of H.
"""

import math
from dataclasses import dataclass

import numpy as np

from spdebayes.analysis.laplace_error.gaussians import Hessian, is_mapped, jacobian
from spdebayes.core.arrays import Array
from spdebayes.core.results import Result
from spdebayes.engine.approximation.gaussian import Gaussian
from spdebayes.engine.approximation.objective import DENSE_LIMIT
from spdebayes.engine.target import Target
from spdebayes.models.constants import BoundsSettings, Constants, constants_of
from spdebayes.models.problem import Problem


def explicit_bound(hessian: Hessian, c: Constants, kappa: float, z: float, x: float) -> float:
    """(H) for the Fisher information, or (K) for the observed Hessian. With rho = z + x:

    (H)  rho**2 (n (A + e1) rho/2 + n e2 + L_V)**2 / (2 (1 + n kappa))
    (K)  rho**2 (n (A rho + e1 (z + 3x))/2 + 2 n e2 + L_V)**2 / (2 (1 + n kappa))
    """
    assert not (c.n is None or c.A is None or c.e1 is None or c.e2 is None or c.L_V is None)
    rho = z + x
    error = c.e1 * rho / 2 + c.e2 if hessian == "fisher" else c.e1 * (z + 3 * x) / 2 + 2 * c.e2
    slope = rho * (c.n * (c.A * rho / 2 + error) + c.L_V)
    return slope * slope / (2 * (1 + c.n * kappa)) if 1 + c.n * kappa > 0 else math.inf


def printed_bound(hessian: Hessian, c: Constants, given: BoundsSettings, lambda_min: float) -> float | None:
    """The printed H or K, without K's unspecified O(1/n); None unless the user gives its free constants.

    lambda_min H = c1 (A**2 + e1**2) n**(1 - 4 alpha) + c2 (e2**2 + q L2**2/n**2) n**(1 - 2 alpha)
    lambda_min K = (c1 T**2 + 4 sigma**4) A**2 n**(1 - 4 alpha) + (c2 T + 4 sigma**2) e2**2 n**(1 - 2 alpha)
    """
    assert not (c.n is None or c.A is None or c.e1 is None or c.e2 is None)
    if given.c1 is None or given.c2 is None or given.alpha is None:
        return None
    if hessian == "fisher" and c.L2 is not None:
        fourth, second = given.c1 * (c.A**2 + c.e1**2), given.c2 * (c.e2**2 + c.norm * (c.L2 / c.n) ** 2)
    elif hessian == "observed" and given.sigma is not None:
        fourth = (given.c1 * c.trace**2 + 4 * given.sigma**4) * c.A**2
        second = (given.c2 * c.trace + 4 * given.sigma**2) * c.e2**2
    else:
        return None
    total = fourth * c.n ** (1 - 4 * given.alpha) + second * c.n ** (1 - 2 * given.alpha)
    return total / lambda_min if lambda_min > 0 else math.inf


@dataclass(frozen=True, repr=False)
class LaplaceBound(Result):
    """One of (H) and (K), with what went into it."""

    name: str
    explicit: float
    printed: float | None
    A: float | None
    e1: float | None
    e2: float | None
    L_V: float | None
    kappa: float
    lambda_min: float
    z: float
    x: float


def _least_curvatures(problem: Problem, target: Target, gaussian: Gaussian) -> tuple[float, float] | None:
    """The least eigenvalues of n Q**(1/2) H Q**(1/2) and of n H, read off the Gaussian's covariance."""
    prior = problem.prior_variance
    if target.transform is None and not gaussian.rotated:
        gain = prior / target.variance / gaussian.sd**2 - 1
        return float(gain.min()), float((gain / prior).min())
    if target.dimension > DENSE_LIMIT:
        # A low-rank Hessian is flat in most directions.
        return (min(0.0, float(gaussian.sd.max() ** -2 - 1)), 0.0) if gaussian.right.size else None
    # The Gaussian is N(0, I) in u. So is the prior in the target's whitened coordinates, unless the
    # target's own Gaussian holds some of the likelihood.
    inverse = np.linalg.pinv(jacobian(target, gaussian))
    if target.transform is None or target.potential is None:
        whitened = inverse * np.sqrt(prior)
        gain = whitened.T @ whitened - np.eye(len(prior))
        return float(np.linalg.eigvalsh(gain)[0]), float(
            np.linalg.eigvalsh(gain / np.outer(prior, prior) ** 0.5)[0]
        )
    information = inverse.T * (1 - gaussian.sd**2) @ inverse
    return float(gaussian.sd.max() ** -2 - 1), float(np.linalg.eigvalsh(information)[0])


def laplace_bound(
    problem: Problem, settings: BoundsSettings, hessian: Hessian, gaussian: Gaussian, distances: Array
) -> LaplaceBound | str:
    """The bound for this data set, with z from draws' distances to the truth; or else why there is none."""
    target, c = problem.target(), constants_of(problem, settings, realised=True)
    name = "H" if hessian == "fisher" else "K"
    if problem.truth is None or c.n is None:
        return f"the bound ({name}) needs the truth and n"
    if is_mapped(target):
        return f"the bound ({name}) holds only for a Gaussian prior"
    if missing := [key for key in ("A", "e1", "e2", "L_V") if getattr(c, key) is None]:
        return f"the bound ({name}) needs {', '.join(missing)}, which this model does not state; see [bounds]"
    if (least := _least_curvatures(problem, target, gaussian)) is None:
        return f"the bound ({name}) of a dense Hessian is computed for at most {DENSE_LIMIT} modes"
    kappa, lambda_min = (value / c.n for value in least)
    z = float(np.mean(distances**4) ** 0.25)
    x = float(np.linalg.norm(target.theta(gaussian.location) - problem.truth))
    explicit = explicit_bound(hessian, c, kappa, z, x)
    printed = printed_bound(hessian, c, settings, lambda_min)
    return LaplaceBound(name, explicit, printed, c.A, c.e1, c.e2, c.L_V, kappa, lambda_min, z, x)
