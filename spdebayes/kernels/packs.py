"""Packs of eight lanes as explicit vectors, for loops that LLVM cannot prove safe to vectorise.

A pack is loaded from, and stored to, a flat float64 array. Packs add and subtract, and a number multiplies
one from the left. LLVM splits them into whatever registers the processor has. Nothing is bounds-checked.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import float64, int64, types, void
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _PackType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="pack")


_PACK = _PackType()


@register_model(_PackType)
class _PackModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _pointer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    start = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.bitcast(builder.gep(start, [values[1]]), _VECTOR.as_pointer())


@intrinsic
def load(_typing: Any, array: Any, _index: Any) -> Any:
    """array[index : index + WIDTH]."""
    return _PACK(array, int64), lambda c, builder, s, v: builder.load(_pointer(c, builder, s, v), align=8)


@intrinsic
def store(_typing: Any, array: Any, _index: Any, _pack: Any) -> Any:
    """array[index : index + WIDTH] = pack."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _pointer(context, builder, signature, values), align=8)
        return context.get_dummy_value()

    return void(array, int64, _PACK), emit


def _repeat(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


@intrinsic
def repeat(_typing: Any, _number: Any) -> Any:
    """The pack with this number in every lane."""
    return _PACK(float64), lambda _c, builder, _s, values: _repeat(builder, values[0])


def _define(operation: Any, instruction: str, left: Any) -> None:
    type_callable(operation)(lambda _context: lambda a, b: _PACK if (a, b) == (left, _PACK) else None)

    @lower_builtin(operation, left, _PACK)
    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        first = values[0] if left == _PACK else _repeat(builder, values[0])
        return getattr(builder, instruction)(first, values[1], flags=["contract"])


_define(operator.add, "fadd", _PACK)
_define(operator.sub, "fsub", _PACK)
_define(operator.mul, "fmul", float64)
