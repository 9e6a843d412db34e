"""The MAP, by a safeguarded Newton method, and a search for rival modes."""

from collections.abc import Callable

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.core.extremes import RangeError
from spdebayes.engine.approximation.gaussian import Gaussian
from spdebayes.engine.approximation.objective import Objective, Spectrum
from spdebayes.engine.target import COSTLY_LANES, Target
from spdebayes.engine.threads import single_blas

_ARMIJO = 1e-4
_FLOOR = 1e-2
"""The least curvature that a Newton step assumes, where the prior's is 1."""


def descend(
    objective: Objective,
    w: Array,
    iterations: int,
    covariance: Callable[[Array], Array] = np.asarray,
    tolerance: float = 1e-4,
    stride: float = 1.0,
) -> tuple[Array, Array, Array]:
    """L-BFGS from every column of w at once: the end points, their J, and which have come to rest.

    `covariance` multiplies columns by the first guess at the inverse Hessian. The first step is no longer
    than `stride`, and a point is at rest once J can fall by about half the `tolerance` at most.
    """
    value, slope = objective(w)
    history: list[tuple[Array, Array, Array]] = []
    length = np.ones(w.shape[1])
    gain = 1 / np.maximum(1, np.linalg.norm(covariance(slope), axis=0) / stride)
    for _ in range(iterations):
        direction, weights = -slope, []
        for moved, change, inverse in reversed(history):
            weights.append(inverse * np.sum(moved * direction, 0))
            direction = direction - weights[-1] * change
        direction = gain * covariance(direction)
        for moved, change, inverse in history:
            direction += moved * (weights.pop() - inverse * np.sum(change * direction, 0))
        fall = -np.sum(direction * slope, 0)
        resting = (np.maximum(fall, np.sum(slope * covariance(slope), 0)) < tolerance) | (length < 1e-10)
        if resting.all():
            break
        trial = w + length * direction
        new_value, new_slope = objective(trial)
        better = (new_value <= value - _ARMIJO * length * fall) & np.isfinite(new_value) & ~resting
        moved, change = better * (trial - w), better * (new_slope - slope)
        product = np.sum(moved * change, 0)
        convex = product > 1e-300
        if convex.any():
            history = [*history[-11:], (moved, change, convex / np.where(convex, product, 1))]
            gain = np.where(
                convex, product / np.where(convex, np.sum(change * covariance(change), 0), 1), gain
            )
        gain = np.where(better & ~convex, 2 * gain, gain)
        w, value, slope = w + moved, np.where(better, new_value, value), slope + change
        length = np.where(better, np.minimum(1, 8 * length), np.where(resting, length, length / 4))
    return w, value, resting & np.isfinite(value)


def _newton_step(curvature: Array | Spectrum, slope: Array) -> Array:
    """Solve (I + curvature) step = -slope with each eigenvalue made positive; leave a saddle downhill."""
    if isinstance(curvature, np.ndarray) and curvature.ndim == 1:
        return -_divide(slope, 1 + curvature)
    if isinstance(curvature, np.ndarray):
        from scipy.linalg.lapack import dposv

        _, step, failed = dposv(curvature + np.eye(len(slope)), -slope, overwrite_a=True)
        if not failed:
            return step
        curvature = np.linalg.eigh(curvature)
    values, vectors = curvature
    along = slope @ vectors
    return vectors @ (along - _divide(along, 1 + values)) - slope


def _divide(slope: Array, curvature: Array) -> Array:
    size = np.maximum(np.abs(curvature), _FLOOR)
    return slope / size + np.where(curvature < -_FLOOR, np.where(slope > 0, 1.0, -1.0) / np.sqrt(size), 0.0)


def first_point(objective: Objective, guess: Array | None) -> Array:
    """The guess, or else the best of some draws from the prior if the likelihood is not finite there."""
    w = np.zeros_like(objective.mean) if guess is None else objective.prior.standardise(guess)[:, None]
    if np.isfinite(objective(w)[0][0]):
        return w
    w = np.random.default_rng(0).standard_normal((len(w), 256)) * np.geomspace(0.01, 2, 256)
    values = objective(w)[0]
    if not np.isfinite(values).any():
        raise RangeError(
            "the log-likelihood or its gradient is not finite at the prior mean or at any of 256 draws "
            "from the prior; check the model, or give sampler.start a point where it is"
        )
    return w[:, [values.argmin()]]


def _separable_newton(objective: Objective, w: Array, tolerance: float) -> tuple[Array, Array | Spectrum]:
    """Newton's method with a line search for each mode."""

    def terms(w: Array) -> tuple[Array, Array]:
        value, slope = objective.potential.terms(objective.mean + objective.scale * w[:, None])
        return value[:, 0] + w * w / 2, objective.prior.scale * slope[:, 0] + w

    (value, slope), length = terms(w), np.ones(len(w))
    for _ in range(400):
        curvature = objective.curvature(w)
        step = _newton_step(curvature, slope)
        fall = np.maximum(-step * slope, step * step * 1e-2)
        if np.all((fall < tolerance) | (length < 1e-12)):
            break
        new_value, new_slope = terms(w + length * step)
        better = new_value <= value + _ARMIJO * length * step * slope + 1e-15 * np.abs(value)
        w, value, slope = (
            w + better * length * step,
            np.where(better, new_value, value),
            np.where(better, new_slope, slope),
        )
        length = np.where(better, np.minimum(1, 4 * length), length / 4)
    return w, curvature


def newton(objective: Objective, guess: Array | None, tolerance: float) -> tuple[Array, Array | Spectrum]:
    """The whitened MAP, to a squared error of `tolerance` posterior sd, and the curvature there."""
    if not objective.potential.has_gradient:
        raise InputError(
            "the MAP and its Gaussian need the gradient of the log-likelihood; this model has none"
        )
    w = first_point(objective, objective.target.guess if guess is None else guess)
    if objective.potential.separable:
        return _separable_newton(objective, w[:, 0], tolerance)
    costly, rounding = objective.target.hessian is None, 4 * objective.potential.epsilon
    tolerance = max(tolerance, 10 * rounding)
    if costly:
        w = descend(objective, w, 500)[0]
    value, slope = objective(w)
    for _ in range(30 if costly else 200):
        curvature = objective.curvature(w[:, 0])
        step = _newton_step(curvature, slope[:, 0])[:, None]
        fall = -float(np.sum(step * slope))
        if max(fall, 1e-2 * float(np.sum(step * step))) < tolerance:
            break
        for length in 0.5 ** np.arange(40):
            new_value, new_slope = objective(w + length * step)
            # Where rounding hides the fall in the value, that of the gradient still shows.
            hidden = new_value[0] < value[0] + rounding * abs(value[0])
            levelled = abs(np.sum(step * new_slope)) < fall / 2
            if new_value[0] < value[0] - _ARMIJO * length * fall or (hidden and levelled):
                break
        else:
            break  # rounding, or a kink, hides any further fall
        w, value, slope = w + length * step, new_value, new_slope
    return w[:, 0], curvature


@single_blas()
def find_map(target: Target, guess: Array | None = None) -> Array:
    """The point x of greatest density."""
    if target.potential is None:
        return target.mean
    objective = Objective(target)
    return objective.prior.point(newton(objective, guess, 1e-10)[0])


def rival_modes(target: Target, fitted: Gaussian, rng: np.random.Generator) -> tuple[Array, Array]:
    """Other modes x that descents from the prior reach, and by how much their J exceeds the fitted one's.

    Chains started near one mode agree with one another however many others there are, so look for others.
    """
    objective = Objective(target)
    # Descents are cheap in few dimensions. The extra ones start further out, where a mode can still matter.
    pairs = 4 if target.lanes <= COSTLY_LANES else min(max(512 // target.dimension, 4), 32)
    starts = rng.standard_normal((target.dimension, pairs)) * np.append(
        np.ones(4), np.linspace(1, 2, pairs - 4)
    )
    ends, values, resting = descend(objective, np.hstack([starts, -starts]), 150, fitted.covariance_times)
    excess = values - objective(fitted.rotate(fitted.centre)[:, None])[0]
    points = objective.prior.point(ends)
    apart = np.linalg.norm(fitted.standardise(points), axis=0) > 3
    rivals = apart & (resting | (excess < 0))
    return points[:, rivals], excess[rivals]
