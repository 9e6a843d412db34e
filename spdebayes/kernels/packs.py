"""Eight lanes as one number, real or complex, for kernels that LLVM would not vectorise by itself.

A recurrence written on packs reads as scalar code and runs on vector registers. Packs mix with floats in
+, -, * and /, and are the elements of ordinary arrays, made by `zeros`, `empty` and `complex_empty`;
or they are loaded from, and stored to, a vector of floats. Nothing is bounds-checked.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import boolean, float64, intp, types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    overload,
    overload_attribute,
    register_model,
    type_callable,
)

from spdebayes.core.arrays import Array
from spdebayes.kernels.compile import F, inline
from spdebayes.kernels.noise import scratch

WIDTH = 8
Pack: TypeAlias = Any

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INLINED = {"forceinline": True}


def on_packs(function: F) -> F:
    """Compile a function that only kernels call: packs have no form in Python."""
    dispatcher: Any = inline(function)
    dispatcher.targetoptions.update(no_cpython_wrapper=True, forceinline=False)
    return dispatcher


class _PackType(types.Type):
    pass


_REAL, _COMPLEX = _PackType("pack"), _PackType("complex_pack")


@register_model(_PackType)
def _model(manager: Any, kind: Any) -> Any:
    return models.PrimitiveModel(manager, kind, _VECTOR if kind == _REAL else ir.ArrayType(_VECTOR, 2))


def _vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The arguments as vectors: a number is the same in every lane."""
    vectors = []
    for value, kind in zip(values, signature.args, strict=True):
        if kind != _REAL:
            number, value = context.cast(builder, value, kind, float64), _VECTOR(ir.Undefined)
            for index in range(WIDTH):
                value = builder.insert_element(value, number, ir.IntType(32)(index))
        vectors.append(value)
    return vectors


@intrinsic
def where_less(_typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a < b, `otherwise` in the rest."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        left, right, *choices = _vectors(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered("<", left, right), *choices)

    return _REAL(a, b, then, otherwise), emit


@intrinsic
def any_less(_typing: Any, a: Any, b: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        less = builder.fcmp_ordered("<", *_vectors(context, builder, signature, values))
        return builder.icmp_unsigned("!=", builder.bitcast(less, ir.IntType(WIDTH)), ir.IntType(WIDTH)(0))

    return boolean(a, b), emit


@intrinsic
def repeat(_typing: Any, number: Any) -> Any:
    """The same number in every lane."""
    return _REAL(number), lambda *call: _vectors(*call)[0]


@intrinsic
def root(_typing: Any, _pack: Any) -> Any:
    """The square root of each lane."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(
            cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{WIDTH}f64"), values
        )

    return _REAL(_REAL), emit


def _pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    start = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(start, [values[1]]), _VECTOR.as_pointer())


@intrinsic
def load(_typing: Any, array: Any, _index: Any) -> Any:
    """array[index : index + WIDTH], of a vector of floats."""
    return _REAL(array, intp), lambda c, builder, s, v: builder.load(_pointer(c, builder, s, v), align=8)


@intrinsic
def store(_typing: Any, array: Any, _index: Any, _pack: Any) -> Any:
    """array[index : index + WIDTH] = pack."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _pointer(context, builder, signature, values), align=8)
        return context.get_dummy_value()

    return types.void(array, intp, _REAL), emit


@inline
def get(array: Array, index: int) -> Pack:
    """The pack of this index in a vector of floats."""
    return load(array, WIDTH * index)


@inline
def put(array: Array, index: int, pack: Pack) -> None:
    store(array, WIDTH * index, pack)


@inline
def add(array: Array, index: int, pack: Pack) -> None:
    store(array, WIDTH * index, load(array, WIDTH * index) + pack)


@inline
def room(packs: int) -> Array:
    """A vector of zeros that holds so many packs."""
    floats = scratch(WIDTH * packs)[: WIDTH * packs]
    floats[:] = 0.0
    return floats


@intrinsic
def lane(_typing: Any, _pack: Any, _index: Any) -> Any:
    return float64(_REAL, intp), lambda _c, builder, _s, values: builder.extract_element(*values)


@intrinsic
def with_lane(_typing: Any, _pack: Any, _index: Any, _number: Any) -> Any:
    """The pack with one lane replaced."""
    return _REAL(_REAL, intp, float64), lambda _c, builder, _s, v: builder.insert_element(v[0], v[2], v[1])


@intrinsic
def join(_typing: Any, real: Any, imaginary: Any) -> Any:
    """The complex pack with these parts."""
    return _COMPLEX(real, imaginary), lambda *call: cgutils.pack_array(call[1], _vectors(*call))


def _define_part(name: str, index: int) -> None:
    @intrinsic
    def part(_typing: Any, _number: Any) -> Any:
        return _REAL(_COMPLEX), lambda _c, builder, _s, values: builder.extract_value(values[0], index)

    @overload_attribute(_PackType, name, jit_options=_INLINED, strict=False)
    def _get(number: Any) -> Any:
        return (lambda number: part(number)) if number == _COMPLEX else None


def _define(name: str, on_complex: Callable[[Any, Any], Any] | None) -> None:
    def result(a: Any, b: Any) -> Any:
        is_real = all(kind == _REAL or isinstance(kind, types.Float | types.Integer) for kind in (a, b))
        return _REAL if is_real and _REAL in (a, b) else None

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        instruction = getattr(builder, "fdiv" if name == "truediv" else f"f{name}")
        return instruction(*_vectors(context, builder, signature, values), flags=["contract"])

    for function in (getattr(operator, name), getattr(operator, f"i{name}")):
        type_callable(function)(lambda _context: result)
        for kinds in ((_REAL, _REAL), (_REAL, types.Number), (types.Number, _REAL)):
            lower_builtin(function, *kinds)(emit)
        overload(function, jit_options=_INLINED, strict=False)(
            lambda a, b: on_complex if a == b == _COMPLEX else None
        )


_define_part("real", 0)
_define_part("imag", 1)
_define("add", lambda a, b: join(a.real + b.real, a.imag + b.imag))
_define("sub", lambda a, b: join(a.real - b.real, a.imag - b.imag))
_define("mul", lambda a, b: join(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real))
_define("truediv", None)


@on_packs
def minus_product(a: Pack, b: Pack, c: Pack) -> Pack:
    """a - b c for complex packs, in four fused operations."""
    return join(a.real - b.real * c.real + b.imag * c.imag, a.imag - b.real * c.imag - b.imag * c.real)


@on_packs
def reciprocal(a: Pack) -> Pack:
    """1 / a for a complex pack."""
    scale = 1 / (a.real * a.real + a.imag * a.imag)
    return join(a.real * scale, (0 - a.imag) * scale)


def _viewer(element: Any) -> Any:
    @intrinsic
    def view(_typing: Any, array: Any, shape: Any) -> Any:
        result = types.Array(element, len(shape), "C")

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            from numba.np.arrayobj import populate_array  # slow to import, and needed only to compile

            old = context.make_array(array)(context, builder, values[0])
            new = context.make_array(result)(context, builder)
            extents = cgutils.unpack_tuple(builder, values[1])
            kind = context.get_data_type(element)
            strides = [context.get_constant(intp, context.get_abi_sizeof(kind))]
            for extent in extents[:0:-1]:
                strides.insert(0, builder.mul(strides[0], extent))
            data = builder.bitcast(old.data, kind.as_pointer())
            populate_array(new, data, extents, strides, strides[-1], old.meminfo)
            context.nrt.incref(builder, signature.args[0], values[0])
            return new._getvalue()

        return result(array, types.UniTuple(intp, len(shape))), emit

    return view


_as_floats, _as_real, _as_complex = _viewer(float64), _viewer(_REAL), _viewer(_COMPLEX)


@on_packs
def _aligned(shape: tuple[int, ...], floats: int) -> Array:
    for extent in shape:
        floats *= extent
    return scratch(floats)


@on_packs
def zeros(shape: tuple[int, ...]) -> Array:
    made = empty(shape)
    clear(made)
    return made


@on_packs
def clear(packs: Array) -> None:
    floats = flat(packs)
    for i in range(len(floats)):
        floats[i] = 0.0


@on_packs
def empty(shape: tuple[int, ...]) -> Array:
    return _as_real(_aligned(shape, WIDTH), shape)


@on_packs
def complex_empty(shape: tuple[int, ...]) -> Array:
    return _as_complex(_aligned(shape, 2 * WIDTH), shape)


@on_packs
def flat(packs: Array) -> Array:
    """The floats of a contiguous array of packs, as one vector that shares its memory."""
    return _as_floats(packs, (packs.size * packs.itemsize // 8,))


def reshape(packs: Array, shape: tuple[int, ...]) -> Array:
    """A contiguous array of packs in another shape. For kernels only."""
    raise NotImplementedError


@overload(reshape, jit_options=_INLINED, strict=False)
def _reshape(packs: Any, shape: Any) -> Any:
    view = _as_real if packs.dtype == _REAL else _as_complex
    return lambda packs, shape: view(packs, shape)
