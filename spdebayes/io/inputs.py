"""Which files a piece of work has read. No output may replace them, and a study depends on their content."""

import os
import re
import sys
import sysconfig
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any, TypeAlias

from spdebayes.core.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]

_SYSTEM_FOLDERS = ("/dev", "/etc", "/proc", "/sys", "/usr/lib", "/usr/share")
_INSTALLED_OR_COMPILED = re.compile(r"[/\\](site|dist)-packages[/\\]|\.nb[ic]$")


@dataclass
class Ledger:
    inputs: dict[Path, None] = field(default_factory=dict)
    """In the order of opening, absolute, and with links not followed."""
    outputs: list[Path] = field(default_factory=list)
    """Those that the work is going to write."""


_ledger: ContextVar[Ledger | None] = ContextVar("ledger", default=None)
_opened: ContextVar[list[tuple[str, bool]] | None] = ContextVar("opened", default=None)


@contextmanager
def own_ledger() -> Iterator[Ledger]:
    """Keep account of the files of one command, or of one task, in this thread. Also a decorator."""
    token = _ledger.set(ledger := Ledger())
    try:
        yield ledger
    finally:
        _ledger.reset(token)


def current_ledger() -> Ledger:
    return _ledger.get() or Ledger()


def is_same_file(one: PathLike, other: PathLike) -> bool:
    """Through links of either kind, and whether or not the file exists yet."""
    with suppress(OSError):
        return Path(one).samefile(other)
    return os.path.realpath(one) == os.path.realpath(other)


def overwrites_input(path: PathLike) -> InputError:
    return InputError(f"{path} is an input of this command, and would be overwritten; choose another name")


def note_input(path: PathLike) -> Path:
    """To be called for every file that is about to be read. It refuses one that is also an output."""
    ledger = current_ledger()
    for output in ledger.outputs:
        if is_same_file(path, output):
            raise overwrites_input(output)
    ledger.inputs[Path(path).absolute()] = None
    return Path(path)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and (opened := _opened.get()) is not None and not isinstance(arguments[0], int):
        opened.append((os.fsdecode(arguments[0]), bool(arguments[2] & (os.O_WRONLY | os.O_RDWR))))


@cache
def _listen() -> tuple[str, ...]:
    """Start hearing of the files that Python opens. Returns the folders whose files are nobody's inputs."""
    sys.addaudithook(_on_audit_event)
    folders = (*_SYSTEM_FOLDERS, sysconfig.get_path("stdlib"), Path(__file__).parents[1])
    return tuple(f"{folder}{os.sep}" for folder in folders)


@contextmanager
def noting_opened_files() -> Iterator[None]:
    """Note as inputs the data and the modules that a user's code opens through Python.

    A file that changes meanwhile is the code's own scratch, such as the output of a solver that it calls.
    """
    ignored, began = _listen(), time.time()
    opened: list[tuple[str, bool]] = []
    token = _opened.set(opened)
    try:
        yield
    finally:
        _opened.reset(token)
    written = {name for name, is_for_writing in opened if is_for_writing}
    for name in dict.fromkeys(name for name, _ in opened if name not in written):
        with suppress(ValueError):
            name = source_from_cache(name) if name.endswith(".pyc") else name
        path = Path(name).absolute()
        if str(path).startswith(ignored) or _INSTALLED_OR_COMPILED.search(str(path)) or not path.is_file():
            continue
        if not began <= path.stat().st_mtime <= time.time():
            note_input(path)
