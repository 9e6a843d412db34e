"""The MAP, and the prior's hyperparameters of greatest evidence, for a likelihood that is not concave."""

from dataclasses import replace
from functools import partial

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.approximation.centre import Centre, find_centre
from spdebayes.engine.approximation.peak import Peak, climb
from spdebayes.engine.approximation.quadratic import Quadratic
from spdebayes.engine.declaration import Declaration
from spdebayes.engine.hyper import values_at
from spdebayes.engine.target import Target
from spdebayes.models.diffusion.prior import Prior

_ROUNDS = 12
_STRIDE = 1.5  # the most that a score moves on the word of one quadratic


def centre_of(target: Target) -> Centre:
    """Curvatures are taken by their size: Newton's step along a negative one would be bounded by nothing."""
    hessian, scale = target.hessian, np.sqrt(np.outer(target.variance, target.variance))
    assert hessian is not None

    def convex(theta: Array) -> Array:
        curvatures, axes = np.linalg.eigh(hessian(theta) * scale)
        return (axes * np.abs(curvatures)) @ axes.T / scale

    return find_centre(Declaration(replace(target, hessian=convex)))


def _log_evidence(prior: Prior, quadratic: Quadratic, scores: Array) -> float:
    return quadratic.log_evidence(prior.variance_at(values_at(prior.free, scores)))


def adapt(prior: Prior, target: Target, scores: Array) -> tuple[Peak, Array]:
    """The peak of the Laplace evidence times the hyperparameters' prior, and the MAP of theta near it."""
    for _ in range(_ROUNDS):
        target = replace(target, variance=prior.variance_at(values_at(prior.free, scores)))
        centre = centre_of(target)
        target = target.guessing(centre.theta)
        offset, block = centre.theta - prior.mean, centre.quadratic.block
        # The slope that makes this point the MAP. Short of the MAP, the true one could promise anything.
        quadratic = Quadratic(block, block @ offset + offset / target.variance)
        peak = climb(partial(_log_evidence, prior, quadratic), scores, 6)
        move = peak.scores - scores
        scores = scores + move / max(1.0, np.abs(move).max() / _STRIDE)
        if np.linalg.norm(np.linalg.solve(peak.root, move)) < 1:
            break
    return replace(peak, scores=scores), centre.theta
