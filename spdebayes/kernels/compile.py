"""The decorators behind all compiled code, and a disk cache that cannot go stale."""

import hashlib
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from numba import njit
from numba.core.caching import FunctionCache
from numba.core.types.misc import unliteral

F = TypeVar("F", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (spdebayes[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)

# No nnan or ninf: they would delete the checks for non-finite values. No reassoc: sums keep their order.
# error_model="numpy" removes the zero-division branch, which blocks vectorisation.
_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    "fastmath": {"contract", "arcp", "nsz"},
    "no_cfunc_wrapper": True,
}


@cache
def _read(path: Path) -> tuple[str, list[Path]]:
    """A file's text, and the files of this package that it imports."""
    text = path.read_text(encoding="utf-8")
    modules = [
        _ROOT.joinpath(*module.split("."), name).with_suffix(".py")
        for module, names in _IMPORT.findall(text)
        for name in ("", *re.findall(r"\w+", names))
    ]
    return text, [module for module in modules if module.is_file()]


@cache
def _stamp(path: Path) -> bytes:
    """A hash of a file and all that it imports. Numba alone misses edits to a callee in another file."""
    files = [path]
    for file in files:
        files += [module for module in dict.fromkeys(_read(file)[1]) if module not in files]
    return hashlib.sha256("".join(_read(file)[0] for file in files).encode()).digest()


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
        disk = FunctionCache(function)
        disk._cache_file._source_stamp = _stamp(Path(function.__code__.co_filename))
        dispatcher._cache = disk
    return dispatcher


def inline(function: F) -> F:
    """Compile into the calling kernel, so that a loop over lanes which calls it still vectorises."""
    return _jit(function, forceinline=True)


def reduction(function: F) -> F:
    """For a sum along a row, called from a kernel. It may be reordered, the same way on one CPU."""
    return _jit(function, fastmath=_OPTIONS["fastmath"] | {"reassoc"})
