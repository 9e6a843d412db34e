"""A disk cache of machine code that cannot serve the wrong code.

Numba's own keeps an index that points at numbered files, and the two can part ways. Here there is no index:
an entry's name is a hash of all that the code depends on, and its content is checked against that name.
"""

import hashlib
import pickle
import re
import secrets
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(r"^from (spdebayes[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_VERSIONS = numba.__version__, llvmlite.__version__, np.__version__, sys.version_info[:2]
_HARMLESS_SETTINGS = re.compile("^_|CACHE|CUDA|THREAD|COLOR|HELP|WARN|DUMP|TRACEBACKS")
"""Numba's settings that leave the code as it is. Any other may change it, as NUMBA_BOUNDSCHECK does."""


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


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]


@cache
def _stamp(path: Path) -> str:
    """A hash of a file and all that it imports. Numba alone misses edits to a callee in another file."""
    files = [path]
    for file in files:
        files += [module for module in dict.fromkeys(_read(file)[1]) if module not in files]
    return _digest("".join(_read(file)[0] for file in files))


def _settings() -> list[tuple[str, Any]]:
    numba.config.reload_config()  # as the compiler does
    named = sorted(vars(numba.config).items())
    return [(name, value) for name, value in named if name.isupper() and not _HARMLESS_SETTINGS.search(name)]


def _seal(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


class _Entries:
    """The files of one function. Numba's key holds the signature and the kind of CPU."""

    def __init__(self, folder: Path, function: Callable[..., Any]) -> None:
        source = Path(function.__code__.co_filename)
        self._folder, self._name = folder, f"{source.stem}.{function.__name__}"
        self._edition = f"{self._name}-{_stamp(source)}"

    def _path(self, key: Any) -> Path:
        return self._folder / f"{self._edition}-{_digest(repr((key, _VERSIONS, _settings())))}.nbc"

    def load(self, key: Any) -> Any:
        """None if the entry is absent, unreadable or damaged: the function is then compiled."""
        try:
            stored = (path := self._path(key)).read_bytes()
        except OSError:
            return None
        seal, content = stored[:32], stored[32:]
        return pickle.loads(content) if seal == _seal(path, content) else None

    def save(self, key: Any, code: Any) -> None:
        for entry in self._folder.glob(f"{self._name}-*"):
            if not entry.name.startswith(self._edition):  # of an earlier source
                with suppress(OSError):
                    entry.unlink()
        path, content = self._path(key), dumps(code)
        draft = path.with_suffix(f".{secrets.token_hex(4)}.nbc")
        try:
            draft.write_bytes(_seal(path, content) + content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


class _Cache(FunctionCache):
    def save_overload(self, signature: Any, code: Any) -> None:
        with suppress(OSError):  # on a full disk the next process compiles again
            super().save_overload(signature, code)


def disk_cache(function: Callable[..., Any]) -> Any:
    """A cache for a dispatcher, in the folder that Numba chooses."""
    disk = _Cache(function)
    disk._cache_file = _Entries(Path(disk.cache_path), function)
    return disk
