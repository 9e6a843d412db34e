"""The most probable hyperparameters of a declaration, by Laplace's approximation to their evidence."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.approximation.objective import Objective
from spdebayes.engine.approximation.optimise import descend, first_point
from spdebayes.engine.approximation.peak import Peak, climb
from spdebayes.engine.approximation.quadratic import DENSE, Quadratic
from spdebayes.engine.declaration import Declaration
from spdebayes.engine.hyper import Values, values_at
from spdebayes.engine.target import Target
from spdebayes.engine.threads import single_blas
from spdebayes.kernels.calls import VALUE

_ROUNDS, _DESCENT_STEPS = 40, 20
_MOST_BLIND = 64
"""With neither a gradient nor a Hessian, more modes than these would take too many calls to difference."""

Correction = Callable[[Quadratic, Array], float]
"""correction(the likelihood's quadratic, the prior variances) is added to the log evidence."""


@dataclass(frozen=True, eq=False)
class Centre:
    """The most probable hyperparameters, and the Laplace approximation to theta's posterior there."""

    peak: Peak
    variance: Array
    theta: Array
    quadratic: Quadratic

    def draws(self, rng: np.random.Generator, count: int) -> Array:
        """(modes, count)."""
        z = self.quadratic.factor(self.variance).solve(rng.standard_normal((len(self.theta), count)))
        return self.theta[:, None] + np.sqrt(self.variance)[:, None] * z


def _steps(declared: Declaration, scores: Array) -> Array:
    """For differences in each mode: a small part of the largest sd that nearby hyperparameters give it."""
    assert declared.target.potential is not None
    shifts = 2 * np.vstack([np.zeros_like(scores), np.eye(len(scores)), -np.eye(len(scores))])
    widest = np.max([declared.variance(values_at(declared.free, scores + shift)) for shift in shifts], 0)
    return 64 * np.sqrt(declared.target.potential.epsilon * widest)


def _target(declared: Declaration, values: Values) -> Target:
    """At these values, with a gradient by differences if it has none of its own."""
    target = declared.gaussian_given(values)
    assert target.potential is not None
    if target.potential.has_gradient:
        return target
    steps = 2 * target.potential.epsilon ** (1 / 3) * np.sqrt(target.variance)
    return replace(target, potential=target.potential.differenced(steps))


def _descended(target: Target, quadratic: Quadratic, offset: Array, enough: float) -> tuple[Array, float]:
    """Some steps towards the MAP, with the quadratic as the metric: the new offset, and the height gained."""
    objective, scale = Objective(target), np.sqrt(target.variance)
    start, metric = (offset / scale)[:, None], quadratic.factor(target.variance).covariance_times
    w, value, _ = descend(objective, start, _DESCENT_STEPS, metric, enough, stride=math.inf)
    return scale * w[:, 0], float(objective(start)[0][0] - value[0])


def _log_evidence(
    declared: Declaration, quadratic: Quadratic, offset: Array, here: Values, correction: Correction | None
) -> Callable[[Array], float]:
    """As a function of the scores, from a quadratic that was taken at `offset` and the values `here`."""
    likelihood, theta = declared.varying, declared.target.mean + offset

    def potential(values: Values) -> float:
        if likelihood is None:
            return 0.0
        return float(likelihood.potential(np.append(theta, likelihood.logs(values)), VALUE)[0])

    level = potential(here)

    def log_evidence(scores: Array) -> float:
        values = values_at(declared.free, scores)
        gain, variance = likelihood.gain(values, here) if likelihood else 1.0, declared.variance(values)
        # Scaling the quadratic scales its height at `offset` too, which is known exactly.
        scaled = quadratic.times(gain)
        evidence = scaled.log_evidence(variance) + gain * level - potential(values)
        return evidence + (correction(scaled, variance) if correction and evidence > -math.inf else 0.0)

    return log_evidence


def _without_data(declared: Declaration) -> Centre:
    """The prior's own centre."""
    count, modes = len(declared.free), declared.target.dimension
    quadratic = Quadratic(np.zeros((1, 1)), np.zeros(modes), 0.0, np.zeros(modes - 1))
    peak = Peak(np.zeros(count), np.eye(count), 0.0)
    return Centre(peak, declared.target.variance, declared.target.mean, quadratic)


@single_blas()
def find_centre(
    declared: Declaration,
    scores: Array | None = None,
    theta: Array | None = None,
    correction: Correction | None = None,
) -> Centre:
    """Alternate between the MAP of theta and the hyperparameters of greatest Laplace evidence.

    The prior's law is taken to be Gaussian. The search starts from `scores` and `theta`.
    """
    free, first = declared.free, declared.target
    assert first.potential is not None
    if not first.potential.has_gradient and first.dimension > (DENSE if first.hessian else _MOST_BLIND):
        return _without_data(declared)
    scores = np.zeros(len(free)) if scores is None else scores
    target = _target(declared, values := values_at(free, scores))
    start = first_point(Objective(target), first.guess if theta is None else theta)
    offset, gained, stale = np.sqrt(target.variance) * start[:, 0], math.inf, math.inf
    # Many modes make the Hessian dear, and leave each of them less to do with a change in height.
    slack, spreads = 1 + len(offset) / 200, np.array([h.spread for h in free])
    move = np.zeros(len(free))
    for remaining in range(_ROUNDS, -1, -1):
        if stale > (50 * slack if len(offset) > 256 else 0):
            quadratic, stale = Quadratic.near(target, offset, _steps(declared, scores)), 0.0
        else:
            quadratic = quadratic.moved_to(target, offset)
        # Far from the MAP the quadratic says nothing about the hyperparameters.
        if gained < 10 * slack or not remaining:
            evidence = _log_evidence(declared, quadratic, offset, values, correction)
            peak = climb(evidence, scores, 3 if slack < 5 else 1)
            if (peak.scores - scores) @ move < 0:  # the approximation overshoots, and could swing for ever
                peak = replace(peak, scores=(scores + peak.scores) / 2)
            move, before = peak.scores - scores, values
            scores, values = peak.scores, values_at(free, peak.scores)
            target = _target(declared, values)
            quadratic = quadratic.times(declared.varying.gain(values, before) if declared.varying else 1.0)
            is_still = np.linalg.norm(np.linalg.solve(peak.root, move)) < 0.3 or all(
                abs(move) * spreads < 0.02
            )
            if is_still and gained < slack:
                break
        offset, gained = _descended(target, quadratic, offset, 0.01 * slack**2)
        stale += gained
    theta = target.mean + _descended(target, quadratic, offset, 0.01 * slack**2)[0]
    return Centre(replace(peak, height=peak.height + target.log_scale), target.variance, theta, quadratic)
