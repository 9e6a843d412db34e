"""A function written in JAX or PyTorch, batched and differentiated in float64.

Each library gives one form: from theta (chains, ...) and the parameters (chains,) to the outputs and their
pullback, which returns the derivatives in theta and in each parameter.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.models.user.model import Model


@lru_cache(maxsize=32)
def _jitted(function: Any, names: tuple[str, ...], batched: bool, structure: Any, static: Any) -> Any:
    """Compiled once for the shapes of the arrays, whatever their values."""
    import jax

    def forward(traced: list[Any], *inputs: Any) -> Any:
        leaves = [fixed if leaf is None else leaf for leaf, fixed in zip(traced, static, strict=True)]
        args, keywords = jax.tree.unflatten(structure, leaves)

        def one(theta: Any, *values: Any) -> Any:
            return function(theta, *args, **keywords, **dict(zip(names, values, strict=True)))

        return jax.vjp(one if batched else jax.vmap(one), *inputs)

    return jax.jit(forward), jax.jit(lambda pullback, v: pullback(v))


def _with_jax(model: Model) -> Callable[..., Any]:
    import jax

    leaves, structure = jax.tree.flatten((model.args, model.fixed))
    arrays = [leaf if isinstance(leaf, np.ndarray | jax.Array | float) else None for leaf in leaves]
    with jax.enable_x64(True):
        traced = jax.device_put(arrays)
    static = tuple(leaf if array is None else None for leaf, array in zip(leaves, traced, strict=True))
    forward, backward = _jitted(model.function, model.names, model.batched, structure, static)

    def pull(pullback: Any, outputs: Array, v: Array) -> Any:
        with jax.enable_x64(True):
            return backward(pullback, v.reshape(outputs.shape).astype(outputs.dtype))

    def call(*inputs: Array) -> Any:
        with jax.enable_x64(True):
            outputs, pullback = forward(traced, *inputs)
        return outputs, partial(pull, pullback, outputs)

    return call


def _with_torch(model: Model) -> Callable[..., Any]:
    import torch

    def converted(x: Any) -> Any:
        x = torch.from_numpy(x.copy()) if isinstance(x, np.ndarray) else x
        return x.double() if torch.is_tensor(x) and x.is_floating_point() else x

    args = list(map(converted, model.args))
    fixed = {name: converted(np.array(value)) for name, value in model.fixed.items()}

    @contextmanager
    def in_double() -> Iterator[None]:
        usual = torch.get_default_dtype()
        torch.set_default_dtype(torch.float64)
        try:
            yield
        finally:
            torch.set_default_dtype(usual)

    def one(theta: Any, *values: Any) -> Any:
        return model.function(theta, *args, **fixed, **dict(zip(model.names, values, strict=True)))

    def in_turn(*inputs: Any) -> Any:
        return torch.stack(list(map(one, *inputs)))

    ways = [one] if model.batched else [torch.vmap(one), in_turn]

    @in_double()
    @torch.enable_grad()
    def call(*arrays: Array) -> Any:
        inputs = [torch.tensor(array, requires_grad=True) for array in arrays]
        try:
            outputs = ways[0](*(tensor.clone() for tensor in inputs))
        except RuntimeError:  # vmap refuses branches on values, and some writes in place
            if len(ways) == 1:
                raise
            del ways[0]
            return call(*arrays)
        gradient = in_double()(partial(torch.autograd.grad, outputs, inputs, materialize_grads=True))
        return outputs, lambda v: gradient(torch.tensor(v).reshape(outputs.shape).to(outputs))

    return call


def differentiated(model: Model) -> Callable[..., Any]:
    """The model's function as a user would write it by hand, with `batched=True` and no `args`."""
    if find_spec(model.derivatives or "") is None:
        raise InputError(f"derivatives={model.derivatives!r} needs it; run pip install {model.derivatives}")
    call = (_with_jax if model.derivatives == "jax" else _with_torch)(model)

    def function(theta: Array, **parameters: Array) -> Any:
        outputs, pullback = call(theta, *(parameters[name] for name in model.names))
        if not hasattr(outputs, "shape"):
            raise InputError(f"with derivatives=, {model.key} must return one array, and no derivative")
        return outputs, pullback if model.forward else pullback(np.ones(outputs.shape))

    return function
