"""The decorators behind all compiled code."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from numba import njit
from numba.core.types.misc import unliteral

from spdebayes.kernels.cache import disk_cache

F = TypeVar("F", bound=Callable[..., Any])

# No nnan or ninf: they would delete the checks for non-finite values. No reassoc: sums keep their order.
# error_model="numpy" removes the zero-division branch, which blocks vectorisation.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "arcp", "nsz"},
    "no_cfunc_wrapper": True,
}


def _jit(function: F, **options: Any) -> Any:
    """Numba would compile a callee again for each constant argument; LLVM folds those anyway."""
    dispatcher = njit(**_OPTIONS | options)(function)
    template = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, keywords: template(tuple(map(unliteral, args)), keywords)
    return dispatcher


def kernel(function: F) -> F:
    """Compile on first use, release the GIL, and keep the machine code on disk."""
    dispatcher = _jit(function, nogil=True)
    # With no writable folder, or no source file, Numba has nowhere to cache: compile in each process.
    with suppress(RuntimeError, OSError):
        dispatcher._cache = disk_cache(function)
    return dispatcher


def inline(function: F) -> F:
    """Compile into the calling kernel, so that a loop over lanes which calls it still vectorises."""
    return _jit(function, forceinline=True)


def reduction(function: F) -> F:
    """For a sum along a row, called from a kernel. It may be reordered, the same way on one CPU."""
    return _jit(function, fastmath=_OPTIONS["fastmath"] | {"reassoc"})
