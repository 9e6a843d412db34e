"""Checks of the arguments that the functions of this package share."""

import math
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.core.formula import evaluate
from spdebayes.models.diffusion.piecewise import Function, Interval


def positive(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} is {value!r}; it must be a positive number")
    return float(value)


def whole(name: str, value: Any, least: int, most: int) -> int:
    """A count, which may be written as 1e4."""
    if not isinstance(value, Real) or not least <= float(value) <= most or value % 1:
        raise InputError(f"{name} is {value!r}; it must be a whole number from {least} to {most}")
    return int(float(value))


def numbers(name: str, values: ArrayLike) -> Array:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be an array of numbers") from None
    if not np.isfinite(array).all():
        raise InputError(f"{name} holds a missing or infinite value; every value must be finite")
    return array


def inside(name: str, values: ArrayLike, interval: Interval) -> Array:
    array = numbers(name, values)
    if array.size and not interval[0] <= array.min() <= array.max() <= interval[1]:
        raise InputError(
            f"{name} runs from {array.min():g} to {array.max():g}, outside the interval "
            f"[{interval[0]:g}, {interval[1]:g}]; give an interval that holds it"
        )
    return array


def ends(name: str, pair: ArrayLike) -> Interval:
    array = numbers(name, pair)
    if array.shape != (2,) or array[0] >= array[1]:
        raise InputError(f"{name} is {pair!r}; it must be two numbers, the lower first")
    return float(array[0]), float(array[1])


def unit_path(path: ArrayLike, interval: Interval) -> Array:
    """One series, with its interval mapped to [0, 1]."""
    array = inside("path", path, interval)
    if array.ndim != 1 or len(array) < 2:
        raise InputError(f"path has shape {array.shape}; give one series of at least two values")
    return (array - interval[0]) / (interval[1] - interval[0])


def function(name: str, given: Function | str) -> Function:
    """A function on arrays, or a formula in x, as a function whose values are checked."""
    if isinstance(given, str):
        return lambda x: evaluate(name, given, x=x)
    if not callable(given):
        raise InputError(f"{name} must be a function on arrays, or a formula in x")
    return lambda x: np.broadcast_to(numbers(name, given(x)), np.shape(x))
