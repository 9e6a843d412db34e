"""The most probable scores, by a quasi-Newton method that tries eight step lengths at once."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.approximation.peak import Peak
from spdebayes.engine.target import Potential

_LENGTHS = np.array([3.0, 1.7, 1.0, 0.6, 0.3, 0.1, 0.02, 0.002])
_NUDGE, _LONGEST_STEP, _MOST_STEPS = 0.01, 1.0, 150
_FLATTEST = 0.3
"""The least curvature that is believed. The prior's is 1."""
_GAIN = 0.02
"""The search ends when it expects no more, in nats."""


def _energy(potential: Potential, points: Array) -> tuple[Array, Array]:
    """Minus the log posterior at the columns of `points`, and its gradient."""
    values, gradients = potential(points)
    values = values + np.sum(points**2, 0) / 2
    return np.where(np.isfinite(values + gradients.sum(0)), values, np.inf), gradients + points


def _root(potential: Potential, scores: Array, gradient: Array) -> Array:
    """The lower triangular root of the inverse of the second derivatives."""
    nudged = _energy(potential, scores[:, None] + _NUDGE * np.eye(len(scores)))[1]
    hessian = np.nan_to_num((nudged - gradient[:, None]) / _NUDGE, posinf=0, neginf=0)
    curvatures, axes = np.linalg.eigh((hessian + hessian.T) / 2)
    scaled = axes / np.sqrt(np.maximum(np.abs(curvatures), _FLATTEST))
    root = np.transpose(np.linalg.qr(scaled.T, mode="r"))
    return root * np.sign(np.diag(root))


def _squared(root: Array) -> Array:
    return root @ root.T


def ascend(potential: Potential, scores: Array, root: Array | None = None) -> Peak:
    """From `scores`, to a peak of exp(-potential) times their prior.

    With the `root` of a peak nearby, a short way takes no second derivatives, and the result has that root.
    """
    (value,), gradients = _energy(potential, scores[:, None])
    gradient, age, refresh = gradients[:, 0], 0, max(2, len(scores) // 3)
    if not (len(scores) and np.isfinite(value)):
        return Peak(scores, np.eye(len(scores)), -value)
    covariance = _squared(_root(potential, scores, gradient) if root is None else root)
    for _ in range(_MOST_STEPS):
        step = -covariance @ gradient
        if -step @ gradient < 2 * _GAIN:
            break
        trials = scores[:, None] + np.outer(step / max(1.0, np.abs(step).max() / _LONGEST_STEP), _LENGTHS)
        values, gradients = _energy(potential, trials)
        if not values[best := int(values.argmin())] < value - 1e-3 * _GAIN:
            break
        moved, change = trials[:, best] - scores, gradients[:, best] - gradient
        scores, value, gradient, age = trials[:, best], values[best], gradients[:, best], age + 1
        if age % refresh == 0:
            covariance = _squared(_root(potential, scores, gradient))
        elif (bend := moved @ change) > 0:  # the update of Broyden, Fletcher, Goldfarb and Shanno
            along = covariance @ change / bend
            half = np.outer(moved, (1 / bend + along @ change / bend) / 2 * moved - along)
            covariance = covariance + half + half.T
    peak = Peak(scores, np.eye(0) if root is None else root, -value)
    return measured(potential, peak) if root is None else peak


def measured(potential: Potential, peak: Peak) -> Peak:
    """The peak, with the root that its own second derivatives give."""
    if not len(peak.scores):
        return peak
    gradient = _energy(potential, peak.scores[:, None])[1][:, 0]
    return Peak(peak.scores, _root(potential, peak.scores, gradient), peak.height)
