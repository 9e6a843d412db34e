"""A log-likelihood that needs the interpreter, as a potential: one trip to Python for each tile."""

from collections.abc import Callable
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from numba import objmode

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, raised_by
from spdebayes.engine.target import Potential
from spdebayes.kernels import calls
from spdebayes.kernels.compile import kernel
from spdebayes.models.user.model import Model

Rows: TypeAlias = Callable[[Array], tuple[Array, Array | None]]
"""From points (chains, modes), which it may keep or change, to values and, if there are any, gradients."""

_LIVE: WeakValueDictionary[int, Rows] = WeakValueDictionary()


def _real(part: Any, what: str, shape: tuple[int, ...]) -> Array:
    if hasattr(part, "detach"):  # a PyTorch tensor converts only when it is off the graph and on the CPU
        part = part.detach().cpu()
    try:
        array = np.asarray(part)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "fiu":
        kind = f"{array.dtype} array" if isinstance(part, np.ndarray) else type(part).__name__
        raise InputError(
            f"log_likelihood returned {kind} as its {what}; return (value, gradient) in real numbers"
        )
    if array.shape == shape:
        return array
    if array.squeeze().shape != tuple(length for length in shape if length != 1):
        wanted = f"shape {shape}" if shape else "one number, the total over the data"
        raise InputError(f"log_likelihood returned a {what} of shape {array.shape}; it must be {wanted}")
    return array.reshape(shape)


def _split(result: Any, shape: tuple[int, ...]) -> tuple[Array, Array | None]:
    """The value and gradient in what the function returned for points of this shape."""
    is_pair = isinstance(result, tuple | list) and len(result) == 2
    # A batch's two values may come as a list too.
    if is_pair and not (shape[:-1] == (2,) and isinstance(result[0], float)):
        value, gradient = result
    else:
        value, gradient = result, None
    value = _real(value, "value", shape[:-1])
    if gradient is None or not np.isfinite(value).any():
        return value, None
    return value, _real(gradient, "gradient", shape)


class Caller:
    """The `Rows` of a model, in this process."""

    def __init__(self, model: Model) -> None:
        self.model = model

    def __call__(self, points: Array) -> tuple[Array, Array | None]:
        try:
            return self._evaluate(points)
        except (SystemExit, OSError) as error:
            raise raised_by("log_likelihood", error) from error.__cause__

    def _evaluate(self, points: Array) -> tuple[Array, Array | None]:
        function, args = self.model.log_likelihood, self.model.args
        usable = np.isfinite(points).all(axis=1)
        values, gradients = np.full(len(points), np.nan), np.full(points.shape, np.nan)
        seen = False
        # Wild proposals overflow, and are rejected for it; there is nothing to warn of.
        with np.errstate(all="ignore"):
            if self.model.batched and usable.any():
                # The batch keeps its shape, or JAX would compile again.
                points[~usable] = points[np.argmax(usable)]
                value, gradient = _split(function(points, *args), points.shape)
                values[usable] = value[usable]
                if seen := gradient is not None:
                    gradients[:] = gradient
            elif not self.model.batched:
                shape = points.shape[1:]
                for chain in np.flatnonzero(usable).tolist():
                    result = function(points[chain], *args)
                    values[chain], gradient = result if _is_plain(result, shape) else _split(result, shape)
                    if gradient is not None:
                        gradients[chain], seen = gradient, True
        return values, gradients if seen else None


def _is_plain(result: Any, shape: tuple[int, ...]) -> bool:
    """The usual answer, which is worth a microsecond to recognise."""
    if type(result) is not tuple or len(result) != 2:
        return False
    value, gradient = result
    return isinstance(value, float) and type(gradient) is np.ndarray and gradient.shape == shape


def _serve(key: int, x: Array, gradient: Array, value: Array, flags: int) -> None:
    values, gradients = _LIVE[key](x.T.copy())
    np.negative(values, out=value[0])
    if flags & calls.GRADIENT:
        np.negative(np.nan if gradients is None else gradients.T, out=gradient)


@kernel
def _trampoline(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    key = layout[0]
    with objmode():
        _serve(key, x, gradient, value, flags)


# It takes the GIL back itself; Numba warns of that in a function marked as releasing it.
vars(_trampoline)["targetoptions"]["nogil"] = False


def interpreted(rows: Rows, has_gradient: bool, thread_safe: bool = False) -> Potential:
    _LIVE[id(rows)] = rows
    return Potential.of(
        _trampoline, (), [id(rows)], has_gradient=has_gradient, thread_safe=thread_safe, owner=rows
    )
