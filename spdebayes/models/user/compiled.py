"""A jitted log-likelihood as a potential: called through its address, with no trip to Python."""

from functools import lru_cache
from typing import Any

import numpy as np
from numba import float64, int64, njit, typeof, types
from numba.extending import intrinsic, is_jitted

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.engine.target import Potential
from spdebayes.kernels import calls
from spdebayes.kernels.compile import inline, kernel
from spdebayes.models.user.model import Model

_VECTOR = float64[::1]
_PAIR = types.Tuple((float64, _VECTOR))
_SIGNATURES = float64(_VECTOR), _PAIR(_VECTOR), _PAIR(_VECTOR, int64[::1])
_VALUE, _BOTH, _ADAPTED = range(3)
_call_value, _call_both, _call_adapted = map(calls.caller, _SIGNATURES)


@kernel
def _transpose(source: Array, out: Array, sign: float) -> None:
    """out = sign * source.T, a cache line at a time."""
    whole = len(source) - len(source) % 8
    for top in range(0, whole, 8):
        strip = source[top : top + 8]
        for j in range(source.shape[1]):
            line = out[j, top:]
            for i in range(8):
                line[i] = sign * strip[i, j]
    for i in range(whole, len(source)):
        for j in range(source.shape[1]):
            out[j, i] = sign * source[i, j]


@kernel
def _each_lane(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """Minus the user's function at each lane. layout: its address, its form, then its packed arguments."""
    modes, lanes = x.shape
    # A lane's row is the function's own to change, and then holds its gradient.
    rows, probe = np.empty((lanes, modes)), np.zeros(lanes)
    for k in range(modes):
        for lane in range(lanes):
            probe[lane] += x[k, lane] * 0.0
    _transpose(x, rows, 1.0)
    for lane in range(lanes):
        theta = rows[lane]
        if probe[lane] != 0.0:  # not finite: LAPACK would raise on it
            total, slope = np.nan, theta
        elif layout[1] == _VALUE:
            total, slope = _call_value(layout[0], (theta,)), theta
        elif layout[1] == _BOTH:
            total, slope = _call_both(layout[0], (theta,))
        else:
            total, slope = _call_adapted(layout[0], (theta, layout[2:]))
        value[0, lane] = -total
        if not np.isfinite(total):
            theta[:] = np.nan
        elif len(slope) != modes:
            raise InputError("log_likelihood returned a gradient of the wrong length; give one value a mode")
        else:
            for k in range(modes):
                theta[k] = slope[k]
    if flags & calls.GRADIENT:
        _transpose(rows, gradient, -1.0)


def _words(argument: Any) -> list[int] | None:
    """A number or an array as Numba holds it in memory, or None for anything else."""
    if isinstance(argument, np.ndarray):
        # No owner and no parent, so no references are counted: the potential keeps the array alive.
        return [
            0,
            0,
            argument.size,
            argument.itemsize,
            argument.ctypes.data,
            *argument.shape,
            *argument.strides,
        ]
    return [int(np.array(argument).view(np.int64))] if typeof(argument) in (float64, int64) else None


@inline
def _as_vector(values: Array) -> Array:
    vector = np.empty(len(values))
    for k in range(len(values)):
        vector[k] = values[k]
    return vector


@lru_cache(maxsize=32)
def _adapter(function: Any, arguments: Any, has_gradient: bool) -> Any:
    """The function in the form _ADAPTED, compiled once for the types of its arguments."""

    @intrinsic
    def unpack(_typing: Any, words: Any) -> Any:
        def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            start = context.make_array(words)(context, builder, values[0]).data
            pointer = builder.bitcast(start, context.get_data_type(arguments).as_pointer())
            return context.unpack_value(builder, arguments, pointer)

        return arguments(words), emit

    def with_gradient(theta: Array, words: Array) -> tuple[float, Array]:
        value, slope = function(theta, *unpack(words))
        return float64(value), _as_vector(slope)

    def without(theta: Array, words: Array) -> tuple[float, Array]:
        return float64(function(theta, *unpack(words))), theta

    return njit(with_gradient if has_gradient else without)


def _is_usual(result: Any) -> bool:
    """Whether a return type is a number, or a number and a vector."""
    if isinstance(result, types.BaseTuple):
        return isinstance(result[0], types.Number) and getattr(result[1], "ndim", 0) == 1
    return isinstance(result, types.Number)


@lru_cache(maxsize=32)
def _is_parallel(library: Any) -> bool:
    """Whether the code, or a callee, uses Numba's own thread pool, which aborts if it is entered twice."""
    return any(code.name == "numba_parallel_for" for code in library._get_module_for_linking().functions)


def is_stateless(function: Any) -> bool:
    """Whether a function that has been called is machine code which two threads may run at once."""
    if not is_jitted(function):
        return False
    return not any(code.objectmode or _is_parallel(code.library) for code in function.overloads.values())


def compiled(model: Model, has_gradient: bool) -> Potential | None:
    """The potential of a jitted function of one chain, once it has been called; None if it needs Python."""
    function: Any = model.log_likelihood
    if model.batched or not is_stateless(function):
        return None
    packed = [_words(argument) for argument in model.args]
    if None in packed:
        return None
    given = (_VECTOR, *map(typeof, model.args))
    signature = function.typingctx.resolve_function_type(typeof(function), given, {})
    if not _is_usual(signature.return_type):
        return None
    if signature in _SIGNATURES[:_ADAPTED] and function._can_compile:
        form = _SIGNATURES.index(signature)
    else:
        form, function = _ADAPTED, _adapter(function, types.Tuple(given[1:]), has_gradient)
    words = [word for argument in packed for word in argument or ()]
    layout = [calls.address_of_copy(function, _SIGNATURES[form]), form, *words]
    return Potential.of(_each_lane, (), layout, has_gradient=has_gradient, owner=(function, model))
