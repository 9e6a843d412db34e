"""A user's jitted function as a potential: called through its address, with no trip to Python."""

import inspect
import math
from functools import lru_cache
from typing import Any

import numpy as np
from numba import float64, int64, njit, typeof, types
from numba.extending import intrinsic, is_jitted, overload

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.engine.target import Potential
from spdebayes.kernels import calls
from spdebayes.kernels.compile import kernel
from spdebayes.models.user.model import Model

_VECTOR = float64[::1]
_PAIR = types.Tuple((float64, _VECTOR))
_SIGNATURES = float64(_VECTOR), _PAIR(_VECTOR), _PAIR(_VECTOR, int64[::1], int64)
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
    """Minus the user's log-likelihood at each lane, whose rows are theta and then the parameters.

    layout: its address, its form, the size of theta, then its packed arguments. data: for each argument that
    is a parameter, its place among those words and its row.
    """
    (modes, lanes), size, words = x.shape, layout[2], layout[3:].copy()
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
            for i in range(0, len(data), 2):
                words.view(np.float64)[int(data[i])] = theta[int(data[i + 1])]
            total, slope = _call_adapted(layout[0], (theta[:size], words, flags))
        value[0, lane] = -total
        if not np.isfinite(total):
            theta[:] = np.nan
        elif len(slope) != size and len(slope) != modes:
            raise InputError("the function returned a gradient of the wrong length; give one value a mode")
        else:
            for k in range(len(slope)):
                theta[k] = slope[k]
            theta[len(slope) :] = 0.0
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


def _as_vector(parts: Any) -> Array:
    """In compiled code: the numbers of an array, a number or a tuple of these, as a new vector."""
    raise NotImplementedError


@overload(_as_vector, strict=False)
def _as_vector_of(parts: Any) -> Any:
    def of_array(parts: Any) -> Array:
        vector = np.empty(parts.size)
        for k, value in enumerate(parts.flat):
            vector[k] = value
        return vector

    if not isinstance(parts, types.BaseTuple):
        return of_array if isinstance(parts, types.Array) else lambda parts: np.full(1, float64(parts))
    if len(parts) == 1:
        return lambda parts: _as_vector(parts[0])
    return lambda parts: np.concatenate((_as_vector(parts[0]), _as_vector(parts[1:])))


@kernel
def _compare(predictions: Array, data: Array, precision: Array) -> float:
    """Minus the misfit. The predictions are replaced by its derivatives in them."""
    if len(predictions) != len(data):
        raise InputError("forward returned predictions of the wrong size; give one for each datum")
    total = 0.0
    for i in range(len(data)):
        residual = data[i] - predictions[i]
        predictions[i] = residual * precision[i]
        total -= residual * predictions[i] / 2
    return total


@lru_cache(maxsize=32)
def _adapter(function: Any, pullback: Any, arguments: Any, shape: tuple[int, ...], form: str) -> Any:
    """The function in the form _ADAPTED, compiled once for the types of its arguments.

    Those are a tuple of the function's own; or else the data, their precision, and one for each function.
    """

    @intrinsic
    def unpack(_typing: Any, words: Any) -> Any:
        def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            start = context.make_array(words)(context, builder, values[0]).data
            pointer = builder.bitcast(start, context.get_data_type(arguments).as_pointer())
            return context.unpack_value(builder, arguments, pointer)

        return arguments(words), emit

    def value(theta: Array, words: Array, flags: int) -> tuple[float, Array]:
        return float64(function(theta.reshape(shape), *unpack(words)[0])), theta

    def gradient(theta: Array, words: Array, flags: int) -> tuple[float, Array]:
        total, slope = function(theta.reshape(shape), *unpack(words)[0])
        return float64(total), _as_vector(slope)

    def forward(theta: Array, words: Array, flags: int) -> tuple[float, Array]:
        data, precision, own, pulling = unpack(words)
        force = _as_vector(function(theta.copy().reshape(shape), *own))
        total = _compare(force, data.reshape(data.size), precision)
        if not (flags & calls.GRADIENT and np.isfinite(total)):
            return total, theta
        return total, _as_vector(pullback(theta.reshape(shape), force.reshape(data.shape), *pulling))

    return njit({"value": value, "gradient": gradient, "forward": forward}[form])


@njit
def _no_pullback(theta: Array, v: Array, unused: int) -> Array:
    return theta


def _is_numeric(result: Any) -> bool:
    if isinstance(result, types.BaseTuple):
        return all(map(_is_numeric, result))
    return isinstance(result, types.Number | types.Array)


def _is_usual(result: Any) -> bool:
    """Whether a return type is a number, or a number and its derivatives."""
    first = result[0] if isinstance(result, types.BaseTuple) else result
    return isinstance(first, types.Number) and _is_numeric(result)


@lru_cache(maxsize=32)
def _is_parallel(library: Any) -> bool:
    """Whether the code, or a callee, uses Numba's own thread pool, which aborts if it is entered twice."""
    return any(code.name == "numba_parallel_for" for code in library._get_module_for_linking().functions)


def is_stateless(function: Any) -> bool:
    """Whether a function that has been called is machine code which two threads may run at once."""
    if not is_jitted(function):
        return False
    return not any(code.objectmode or _is_parallel(code.library) for code in function.overloads.values())


class _Row(float):
    """Stands among the arguments for the parameter that this row of x holds."""


def _positional(function: Any, leading: int, model: Model) -> tuple[Any, ...]:
    """A function's arguments after the leading ones, with the parameters in their places."""
    if not model.parameters:
        return model.args
    rows = {name: _Row(math.prod(model.shape) + j) for j, name in enumerate(model.names)}
    bound = inspect.signature(function.py_func).bind(*range(leading), *model.args, **model.fixed, **rows)
    bound.apply_defaults()
    return (*bound.args[leading:], *bound.kwargs.values())


def is_threaded(model: Model) -> bool:
    return is_stateless(model.function) and (model.pullback is None or is_stateless(model.pullback))


def compiled(model: Model, has_gradient: bool) -> Potential | None:
    """The potential of a jitted function of one chain, once it has been called; None if it needs Python."""
    function, pullback = model.function, model.pullback or _no_pullback
    if model.batched or not is_threaded(model):
        return None
    own = _positional(function, 1, model)
    form, flat = "gradient" if has_gradient else "value", own
    arguments: tuple[Any, ...] = (own,)
    if model.forward is not None:
        pulling = _positional(pullback, 2, model) if model.pullback else (0,)
        observed = model.data, np.full(model.data.size, np.ravel(model.known_noise) ** -2)
        form, arguments, flat = "forward", (*observed, own, pulling), (*observed, *own, *pulling)
    packed = [_words(argument) for argument in flat]
    if None in packed:
        return None
    given = (typeof(np.empty((1,) * len(model.shape))), *map(typeof, own))
    signature = function.typingctx.resolve_function_type(typeof(function), given, {})
    results = [signature.return_type, *(code.return_type for code in pullback.nopython_signatures)]
    if not (all(map(_is_numeric, results)) if form == "forward" else _is_usual(results[0])):
        return None
    if form != "forward" and signature in _SIGNATURES[:_ADAPTED] and function._can_compile:
        kind = _SIGNATURES.index(signature)
    else:
        kind, function = _ADAPTED, _adapter(function, pullback, typeof(arguments), model.shape, form)
    words: list[int] = []
    slots = []
    for argument, more in zip(flat, packed, strict=True):
        slots += [len(words), argument] if isinstance(argument, _Row) else []
        words += more or ()
    layout = [calls.address_of_copy(function, _SIGNATURES[kind]), kind, math.prod(model.shape), *words]
    return Potential.of(_each_lane, slots, layout, has_gradient=has_gradient, owner=(function, arguments))
