"""Trying a user's function before sampling: where it is finite, and whether its gradient is its own."""

from collections.abc import Sequence

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.models.user.interpreted import Caller
from spdebayes.models.user.unknowns import Unknowns

_TOLERANCE = 1e-4
_STEPS = 0.25 * 0.27 ** np.arange(15)
"""In prior standard deviations. Rounding errors would repeat if the ratio were a power of two."""
_USUAL_STEP = _STEPS[7:8]


def _first_finite(rows: Caller, candidates: Array) -> tuple[int, bool]:
    """Which is the first of the points with a finite value, and whether the function gives a gradient."""
    for index, point in enumerate(candidates):
        values, gradients = rows(point[None].copy())
        if np.isfinite(values[0]) and (gradients is None or np.isfinite(gradients).all()):
            return index, gradients is not None
    what = "gradient" if np.isfinite(values[0]) else "value" if rows.model.forward is None else "predictions"
    raise InputError(
        f"{rows.model.key} has no finite {what} at the prior mean or at {len(candidates) - 1} other points; "
        "correct it, or give Model a guess where it is finite"
    )


def _rounding_unit(rows: Caller, point: Array, sd: Array) -> float:
    """That of single precision, JAX's and PyTorch's default, if the values show it; else that of double."""
    nearby = point + 1e-3 * sd * np.random.default_rng(0).uniform(-1, 1, (2, len(sd)))
    values = rows(nearby)[0] if rows.model.forward is None else rows.predictions(nearby).ravel()[:4096]
    fractions = np.frexp(values[np.isfinite(values)])[0]
    # A short number, such as a constant 0, says nothing.
    is_single = (fractions * 2**24 % 1 == 0).all() and (fractions * 2**12 % 1 != 0).any()
    return float(np.finfo(np.float32 if is_single else float).eps)


def _differences(rows: Caller, point: Array, direction: Array, steps: Array) -> tuple[Array, Array]:
    """Central differences, and how far the rounding of the values alone may move each."""
    ahead, behind = (rows(point + sign * steps[:, None] * direction, False)[0] for sign in (1, -1))
    with np.errstate(all="ignore"):
        is_single = np.array_equal(ahead, ahead.astype(np.float32), equal_nan=True)
        precision = np.finfo(np.float32 if is_single else float).eps
        return (ahead - behind) / (2 * steps), precision * np.abs(ahead) / steps


def _refuted(rows: Caller, point: Array, gradient: Array, direction: Array) -> float | None:
    """The slope along a direction, if finite differences show it not to be the gradient's.

    They do when three successive steps agree with each other far better than any step agrees with the
    gradient. So single precision, or a solver's tolerance, leaves the question open and blames nothing.
    """
    claimed, allowed = gradient @ direction, _TOLERANCE * np.linalg.norm(gradient * direction)
    if abs(_differences(rows, point, direction, _USUAL_STEP)[0][0] - claimed) <= allowed:
        return None
    slopes, rounding = _differences(rows, point, direction, _STEPS)
    usable = np.isfinite(slopes)
    if slopes[usable].any():
        usable &= slopes != 0  # such steps are lost to rounding
    slopes, rounding = slopes[usable], rounding[usable]
    if len(slopes) < 3:
        return None
    doubts = np.ptp(np.lib.stride_tricks.sliding_window_view(slopes, 3), axis=1) + rounding[2:]
    error = np.abs(slopes - claimed).min()
    return float(slopes[np.argmin(doubts) + 1]) if error > max(allowed, 30 * doubts.min()) else None


def _blame(rows: Caller, point: Array, gradient: Array, direction: Array, slope: float) -> str:
    """Narrow a refuted direction down to one coordinate, by halving."""
    while len(active := np.flatnonzero(direction)) > 1:
        for half in np.array_split(active, 2):
            part = np.zeros_like(direction)
            part[half] = direction[half]
            if (found := _refuted(rows, point, gradient, part)) is not None:
                direction, slope = part, found
                break
        else:
            return f"a slope is {gradient @ direction:.6g} where finite differences give {slope:.6g}"
    at = active[0]
    if at < rows.size:
        place = f"gradient[{', '.join(map(str, np.unravel_index(at, rows.shape)))}]"
    else:
        place = f"the derivative in {rows.names[at - rows.size]}"
    return f"{place} is {gradient[at]:.6g} where finite differences give {slope / direction[at]:.6g}"


def _check_gradient(rows: Caller, centre: Array, sd: Array) -> None:
    """Refuse a wrong gradient. The points lie off the centre, where a wrong term is often zero."""
    rng = np.random.default_rng(0)
    for _ in range(2):
        offset = sd * rng.uniform(-0.5, 0.5, len(sd))
        for _ in range(8):
            point, offset = centre + offset, offset / 4
            values, gradients = rows(point[None].copy())
            if np.isfinite(values[0]) and gradients is not None and np.isfinite(gradients).all():
                break
        else:
            continue
        gradient, shares = gradients[0], np.abs(gradients[0]) * sd
        # The second direction gives weak coordinates as much say as strong ones.
        floor = _TOLERANCE * shares.max() or 1.0
        for weights in (sd, sd * floor / np.maximum(shares, floor)):
            direction = weights * rng.uniform(0.5, 1, len(sd)) * rng.choice([-1, 1], len(sd))
            if (slope := _refuted(rows, point, gradient, direction)) is not None:
                fault = _blame(rows, point, gradient, direction, slope)
                what, alone = "the gradient of log_likelihood", "value"
                if rows.model.forward is not None:
                    what, alone = "the log-likelihood's gradient from the pullback", "predictions"
                raise InputError(f"{what} is wrong: {fault}; correct it, or return the {alone} alone")


def first_calls(rows: Caller, unknowns: Unknowns, given: Sequence[Array | None]) -> tuple[Array, bool, float]:
    """Theta and the scores where all is finite, whether the function has a gradient, and its rounding unit.

    Each of the `given` theta is tried first.
    """
    model, scores, sd = unknowns.model, np.zeros(len(unknowns.named)), np.sqrt(unknowns.variance({}))
    mean = np.append(model.prior_mean, scores)
    # Within 1.5 sd, which every prior law supports.
    tries = mean + sd * np.random.default_rng(0).uniform(-1.5, 1.5, (16, len(sd)))
    candidates = np.array([*(np.append(theta, scores) for theta in given if theta is not None), *tries])
    points = unknowns.at_scores(candidates)
    index, has_gradient = _first_finite(rows, points)
    room = np.sqrt(3) * sd - np.abs(candidates[index] - mean) if model.prior_law == "uniform" else sd
    own = np.std(points, axis=0)[: rows.size] if model.field else np.clip(room, 1e-3 * sd, sd)[: rows.size]
    # A parameter's scale is that of the shorter side of its prior, so that no step leaves the support.
    widths = [np.diff(h.value(np.arange(-1.0, 2.0))).min() for h in unknowns.parameters]
    sd = np.append(own, np.multiply(widths, rows.has_parameter_slopes))
    if has_gradient and model.check_gradient:
        _check_gradient(rows, points[index], sd)
    return candidates[index], has_gradient, _rounding_unit(rows, points[index], sd)
