"""Reinterpreting bits, and the other hints to LLVM."""

from typing import Any

from llvmlite import ir
from numba import float64, uint64, void
from numba.extending import intrinsic


@intrinsic
def as_float(_typing: Any, _bits: Any) -> Any:
    """The float64 with the bits of a uint64."""
    return float64(uint64), lambda _c, builder, _s, args: builder.bitcast(args[0], ir.DoubleType())


@intrinsic
def as_bits(_typing: Any, _value: Any) -> Any:
    """The bits of a float64."""
    return uint64(float64), lambda _c, builder, _s, args: builder.bitcast(args[0], ir.IntType(64))


@intrinsic
def wide_vectors(_typing: Any) -> Any:
    """Call first in a kernel: LLVM otherwise emits half-width code for Intel's AVX-512 processors."""

    def emit(context: Any, builder: Any, _signature: Any, _args: Any) -> Any:
        set.add(builder.function.attributes, '"prefer-vector-width"="512"')
        return context.get_dummy_value()

    return void(), emit
