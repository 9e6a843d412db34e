"""The one signature of a potential, and the call through its address.

    potential(x, gradient, value, data, layout, flags) -> None

x and gradient are (dimension, lanes): one chain in each lane, for any number of lanes. `data` (float64)
and `layout` (int64) are flat, read-only and shared by all threads. The potential overwrites `gradient`
if `flags & GRADIENT` and `value` if `flags & VALUE`, and may use either as scratch otherwise. `value` is
(1, lanes). A separable potential may be given (dimension, lanes), for the term of each mode.
A point outside the model's domain gets a value that is not finite; it never raises.

Calling by address lets one cached sampler serve every model, and lets potentials wrap one another.
"""

import uuid
from functools import lru_cache
from typing import Any

from numba import float64, int64, void
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from spdebayes.core.arrays import Array
from spdebayes.kernels.compile import inline, kernel

VALUE, GRADIENT = 1, 2
_TILE = float64[:, ::1]
SIGNATURE = void(_TILE, _TILE, _TILE, float64[::1], int64[::1], int64)


def _compiled(function: Any, signature: Any) -> Any:
    if signature.args not in function.overloads:  # asking again would take Numba's global lock
        function.compile(signature)
    return function.overloads[signature.args]


def address_of(function: Any, signature: Any = SIGNATURE) -> int:
    """Compile one of our kernels for a signature. Its address is found by its name, which is its alone."""
    compiled = _compiled(function, signature)
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@lru_cache(maxsize=32)
@global_compiler_lock
def address_of_copy(function: Any, signature: Any) -> int:
    """The address of a private copy of a user's jitted function, and of all that it calls.

    Names cannot be trusted here: closures of one function that Numba has cached may all have the same.
    """
    compiled, name = _compiled(function, signature), f"spdebayes_{uuid.uuid4().hex}"
    module = compiled.library._get_module_for_linking().clone()
    entry = module.get_function(compiled.fndesc.llvm_func_name)
    for code in module.functions:
        if not code.is_declaration:
            code.linkage = "internal"
    entry.name, entry.linkage = name, "external"
    library = compiled.library.codegen.unserialize_library((name, "bitcode", module.as_bitcode()))
    return library.get_pointer_to_function(name)


def caller(signature: Any) -> Any:
    """A function `call(address, (arguments...))` for use in kernels. Exceptions pass through it."""

    @intrinsic
    def call(_typing: Any, _address: Any, arguments: Any) -> Any:
        def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            convention, result, wanted = context.call_conv, signature.return_type, signature.args
            pointer = builder.inttoptr(values[0], convention.get_function_type(result, wanted).as_pointer())
            cast = [
                context.cast(builder, builder.extract_value(values[1], i), given, kind)
                for i, (given, kind) in enumerate(zip(arguments, wanted, strict=True))
            ]
            status, returned = convention.call_function(builder, pointer, result, wanted, cast)
            with builder.if_then(status.is_error, likely=False):
                convention.return_status_propagate(builder, status)
            return returned

        return signature.return_type(int64, arguments), emit

    return call


_call = caller(SIGNATURE)


@kernel
def evaluate(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """Call the potential whose address is layout[0], with the rest of the layout as its own."""
    _call(layout[0], (x, gradient, value, data, layout[1:], flags))


@inline
def unwrap(data: Array, layout: Array) -> tuple[Array, Array, Array, Array]:
    """In a potential that wraps another: its own data and layout, then the pair to `evaluate`."""
    return data[: layout[0]], layout[2 : layout[1]], data[layout[0] :], layout[layout[1] :]
