"""Trying a user's function before sampling: where it is finite, and whether its gradient is its own."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.models.user.interpreted import Rows

_TOLERANCE = 1e-4
_STEPS = 0.25 * 0.27 ** np.arange(15)
"""In prior standard deviations. Rounding errors would repeat if the ratio were a power of two."""
_USUAL_STEP = _STEPS[7:8]


def first_finite(rows: Rows, candidates: Array) -> tuple[Array, bool]:
    """The first of the points with a finite value, and whether the function gives a gradient."""
    for point in candidates:
        values, gradients = rows(point[None].copy())
        if np.isfinite(values[0]) and (gradients is None or np.isfinite(gradients).all()):
            return point, gradients is not None
    what = "gradient" if np.isfinite(values[0]) else "value"
    raise InputError(
        f"log_likelihood has no finite {what} at the prior mean or at {len(candidates) - 1} other points; "
        "correct it, or give Model a guess where it is finite"
    )


def rounding_unit(rows: Rows, point: Array, sd: Array) -> float:
    """That of single precision, JAX's and PyTorch's default, if the values show it; else that of double."""
    nearby = point + 1e-3 * sd * np.random.default_rng(0).uniform(-1, 1, (2, len(sd)))
    values = rows(nearby)[0]
    fractions = np.frexp(values[np.isfinite(values)])[0]
    # A short number, such as a constant 0, says nothing.
    is_single = (fractions * 2**24 % 1 == 0).all() and (fractions * 2**12 % 1 != 0).any()
    return float(np.finfo(np.float32 if is_single else float).eps)


def _differences(rows: Rows, point: Array, direction: Array, steps: Array) -> tuple[Array, Array]:
    """Central differences, and how far the rounding of the values alone may move each."""
    ahead, behind = (rows(point + sign * steps[:, None] * direction)[0] for sign in (1, -1))
    with np.errstate(all="ignore"):
        is_single = np.array_equal(ahead, ahead.astype(np.float32), equal_nan=True)
        precision = np.finfo(np.float32 if is_single else float).eps
        return (ahead - behind) / (2 * steps), precision * np.abs(ahead) / steps


def _refuted(rows: Rows, point: Array, gradient: Array, direction: Array) -> float | None:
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


def _blame(rows: Rows, point: Array, gradient: Array, direction: Array, slope: float) -> str:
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
    return f"gradient[{at}] is {gradient[at]:.6g} where finite differences give {slope / direction[at]:.6g}"


def check_gradient(rows: Rows, centre: Array, sd: Array) -> None:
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
                raise InputError(
                    f"the gradient of log_likelihood is wrong: {fault}; correct it, or return the value alone"
                )
