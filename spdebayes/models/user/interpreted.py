"""A user's function that needs the interpreter, as a potential: one trip to Python for each tile."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np
from numba import objmode

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, raised_by
from spdebayes.engine.target import Potential
from spdebayes.kernels import calls
from spdebayes.kernels.compile import kernel
from spdebayes.models.user.autodiff import differentiated
from spdebayes.models.user.model import Model

Rows: TypeAlias = Callable[[Array, bool], tuple[Array, Array | None]]
"""From points (chains, inputs), which it may keep or change, to log-likelihoods and any gradients.
The second argument says whether gradients are wanted."""

NARROW_LANES = 16
_TILE_VALUES = 1 << 22
"""A tile holds at most about this many predictions, or values of a field."""
_LIVE: WeakValueDictionary[int, Rows] = WeakValueDictionary()


def widest_tile(model: Model) -> int:
    """The most chains whose arrays are held at once: a power of two."""
    size = max(np.size(model.data), math.prod(model.shape) if model.field else 1)
    return 1 << max((_TILE_VALUES // size).bit_length() - 1, 0)


def _real(part: Any, source: str, what: str, shape: tuple[int, ...] | None = None) -> Array:
    """What the function `source` returned as its `what`, in this shape if one is given."""
    if hasattr(part, "detach"):  # a PyTorch tensor converts only when it is off the graph and on the CPU
        part = part.detach().cpu()
    try:
        array = np.asarray(part)
    except ValueError:
        array = np.asarray(None)
    if array.dtype.kind not in "fiu":
        kind = f"{array.dtype} array" if isinstance(part, np.ndarray) else type(part).__name__
        form = {"log_likelihood": "(value, gradient)", "forward": "an array, or (array, pullback function),"}
        raise InputError(
            f"{source} returned {kind} as its {what}; return {form.get(source, 'an array')} in real numbers"
        )
    if shape is None or array.shape == shape:
        return array
    if array.squeeze().shape != tuple(length for length in shape if length != 1):
        wanted = f"shape {shape}" if shape else "one number, the total over the data"
        like = ", as the data are" * (source == "forward")
        raise InputError(f"{source} returned a {what} of shape {array.shape}; it must be {wanted}{like}")
    return array.reshape(shape)


class Caller:
    """The `Rows` of a model, in this process. A point is the function's theta, flat, then the parameters.

    A forward map's log-likelihood is minus its misfit, at a noise of 1 unless the noise is fixed.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.names = model, model.names
        self.shape, self.size = model.shape, math.prod(model.shape)
        self.function, self.args, self.fixed = model.function, model.args, model.fixed
        if model.derivatives:
            self.function, self.args, self.fixed = differentiated(model), (), {}
        self.precision = np.asarray(model.known_noise) ** -2
        self.has_parameter_slopes = False
        """Whether the function has returned the derivatives in its parameters. Without them they are 0."""

    def _batch_size(self, chains: int) -> int:
        if not self.model.derivatives:
            return min(chains, widest_tile(self.model))
        # Few sizes, since each is compiled anew.
        widest = min(self.model.lanes or NARROW_LANES, widest_tile(self.model))
        return 1 if chains <= 2 else min(widest, max(NARROW_LANES, 1 << (chains - 1).bit_length()))

    def _arguments(self, points: Array) -> Iterator[tuple[Any, Array, dict[str, Any]]]:
        """For each call: the chain or the chains that it serves, theta, and the keywords."""
        usable = np.flatnonzero(np.isfinite(points).all(axis=1))
        if not (self.model.batched or self.model.derivatives):
            places: list[Any] = usable.tolist()
        elif len(points) == len(usable) == self._batch_size(len(points)):
            places = [slice(None)]
        else:  # a batch is filled up to keep its shape, or JAX would compile again
            size = self._batch_size(len(points))
            places = [np.resize(usable[first : first + size], size) for first in range(0, len(usable), size)]
        theta, fixed = np.ascontiguousarray(points[:, : self.size]).reshape(-1, *self.shape), self.fixed
        columns = [(name, points[:, self.size + j]) for j, name in enumerate(self.names)]
        for at in places:
            yield at, theta[at], fixed | {name: column[at] for name, column in columns} if columns else fixed

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            # Wild proposals overflow, and are rejected for it; there is nothing to warn of.
            with np.errstate(all="ignore"):
                yield
        except TypeError as error:
            if any(f"keyword argument {name!r}" in str(error) for name in self.model.parameters):
                raise InputError(f"{self.model.key} must take each parameter by keyword: {error}") from None
            raise
        except (SystemExit, OSError) as error:
            raise raised_by(self.model.key, error) from error.__cause__

    def __call__(self, points: Array, with_gradient: bool = True) -> tuple[Array, Array | None]:
        values, gradients, seen = np.full(len(points), np.nan), np.full(points.shape, np.nan), False
        evaluate = self._log_likelihood if self.model.forward is None else self._misfit
        with self._guarded():
            for at, theta, keywords in self._arguments(points):
                values[at], gradient = evaluate(theta, keywords, with_gradient)
                if gradient is not None:
                    gradients[at], seen = gradient, True
        return values, gradients if seen else None

    def predictions(self, points: Array) -> Array:
        """(chains, ...), in the shape of the data if there are any."""
        found = np.full((len(points), *np.shape(self.model.data)), np.nan)
        with self._guarded():
            for at, theta, keywords in self._arguments(points):
                made = self._forward(theta, keywords)[0]
                if self.model.data is None:  # then there is one point, and any shape will do
                    return np.array([made] if theta.shape == self.shape else made, float)
                found[at] = made
        return found

    def _log_likelihood(self, theta: Array, keywords: dict[str, Any], _wanted: bool) -> tuple[Any, Any]:
        result = self.function(theta, *self.args, **keywords)
        if theta.ndim == 1 and not self.names and _is_plain(result, self.shape):
            return result
        if theta.ndim == len(self.shape) and isinstance(result, float):
            return result, None
        batch = theta.shape[: -len(self.shape)]
        is_pair = isinstance(result, tuple | list) and len(result) == 2
        # A batch's two values may come as a list too.
        if not is_pair or (batch == (2,) and isinstance(result[0], float)):
            result = result, None
        value = _real(result[0], "log_likelihood", "value", batch)
        if result[1] is None or not np.isfinite(value).any():
            return value, None
        return value, self._gradient(result[1], "log_likelihood", batch)

    def _forward(self, theta: Array, keywords: dict[str, Any]) -> tuple[Array, Any]:
        """The predictions, and their pullback if there is one."""
        second, data = self.model.pullback, self.model.data
        own = second and theta.copy()  # forward may change its argument
        pullback = second and (lambda v: second(own, v, *self.args, **keywords))
        result = self.function(theta, *self.args, **keywords)
        if type(result) is tuple and len(result) == 2 and (result[1] is None or callable(result[1])):
            result, pullback = result
        shape = None if data is None else theta.shape[: -len(self.shape)] + data.shape
        if type(result) is not np.ndarray or result.shape != shape or result.dtype != float:
            result = _real(result, "forward", "prediction", shape)
        return result, pullback

    def _misfit(self, theta: Array, keywords: dict[str, Any], with_gradient: bool) -> tuple[Any, Any]:
        predictions, pullback = self._forward(theta, keywords)
        residuals, batch = self.model.data - predictions, theta.shape[: -len(self.shape)]
        force = residuals * self.precision
        value = (force * residuals).reshape(*batch, -1).sum(1) if batch else np.vdot(force, residuals)
        if pullback is None or not with_gradient or not (batch or math.isfinite(value)):
            return -0.5 * value, None
        return -0.5 * value, self._gradient(pullback(force), "the pullback", batch)

    def _gradient(self, result: Any, source: str, batch: tuple[int, ...]) -> Array:
        """(..., inputs), from theta's derivatives alone, or from all as a tuple or in one vector."""
        if not self.names and type(result) is np.ndarray and result.shape == (*batch, self.size):
            return result
        parts = result if isinstance(result, tuple) and (self.names or self.model.derivatives) else [result]
        arrays = [_real(part, source, "gradient") for part in parts]
        chains, missing = math.prod(batch), len(self.names)
        if len(arrays) == 1 and arrays[0].shape != (*batch, self.size + missing):
            own = _real(arrays[0], source, "gradient", batch + self.shape)
            arrays = [own, np.zeros((*batch, missing))]
        elif sum(array.size for array in arrays) == chains * (self.size + missing):
            self.has_parameter_slopes = True
        else:
            raise InputError(f"{source} must return the derivatives in theta, then in each of {self.names}")
        return np.concatenate([array.reshape(*batch, -1) for array in arrays], axis=-1)


def _is_plain(result: Any, shape: tuple[int, ...]) -> bool:
    """The usual answer, which is worth a microsecond to recognise."""
    if type(result) is not tuple or len(result) != 2:
        return False
    value, gradient = result
    return isinstance(value, float) and type(gradient) is np.ndarray and gradient.shape == shape


def _serve(key: int, x: Array, gradient: Array, value: Array, flags: int) -> None:
    values, gradients = _LIVE[key](x.T.copy(), bool(flags & calls.GRADIENT))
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
