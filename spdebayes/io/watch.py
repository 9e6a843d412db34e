"""Finding out which data and modules a user's code reads, from the files that Python reports as opened."""

import os
import re
import sys
import sysconfig
import threading
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

from spdebayes.io.files import real_path
from spdebayes.io.inputs import current_ledger, note_input

_SYSTEM_FOLDERS = ("/dev", "/etc", "/proc", "/sys", "/usr/lib", "/usr/share")
_INSTALLED_OR_CACHED = re.compile(r"[/\\](site-packages|dist-packages|\.cache)[/\\]|\.nb[ic]$")
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_LAUNCHES = ("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.fork")
_CLOCK_ERROR = 0.1
"""Seconds by which a file's time may lag behind ours."""


@dataclass(eq=False)
class _Call:
    """What one call of a user's code does, in its own thread and in any that it starts."""

    other_threads: set[int | None]
    since: float = field(default_factory=time.time)
    """A file that is younger than this when it is read was made by the call."""
    read: dict[str, float] = field(default_factory=dict)
    written: list[str] = field(default_factory=list)
    runs_program: bool = False

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _LAUNCHES:
            self.runs_program, self.since = True, min(self.since, time.time() - _CLOCK_ERROR)
        elif event == "open" and not isinstance(arguments[0], int):
            name, flags = os.fsdecode(arguments[0]), arguments[2]
            if flags & _WRITING:
                self.written.append(name)
            else:
                self.read.setdefault(name, self.since)


_calls: list[_Call] = []


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    for call in _calls:
        if threading.get_ident() not in call.other_threads:
            call.hear(event, arguments)


@cache
def _listen() -> tuple[str, ...]:
    """Start hearing of the files that Python opens. Returns the folders whose files are nobody's inputs."""
    sys.addaudithook(_on_audit_event)
    folders = (*_SYSTEM_FOLDERS, sysconfig.get_path("stdlib"), Path(__file__).parents[1])
    return tuple(f"{folder}{os.sep}" for folder in folders)


def _users_file(name: str) -> Path | None:
    """None for a file of the system, an installed package or a cache. Bytecode stands for its source."""
    with suppress(ValueError):
        name = source_from_cache(name) if name.endswith(".pyc") else name
    path = Path(name).absolute()
    return None if str(path).startswith(_listen()) or _INSTALLED_OR_CACHED.search(str(path)) else path


def _version(path: Path) -> tuple[int, ...] | None:
    """What shows that a file has been edited or replaced, without reading it. None if it is no file."""
    with suppress(OSError, ValueError):
        if path.is_file():
            status = path.stat()
            return status.st_ino, status.st_size, status.st_ctime_ns
    return None


class Watch:
    """The files of one piece of a user's code, over all its calls, since a later call may use a cache.

    A file that changes during a call is the code's own scratch, such as a log or a solver's output.
    """

    def __init__(self) -> None:
        self.inputs: dict[Path, tuple[int, ...]] = {}
        self._scratch: set[Path] = set()

    @property
    def is_stale(self) -> bool:
        return any(_version(path) != version for path, version in list(self.inputs.items()))

    @contextmanager
    def call(self, named: Collection[Path] = ()) -> Iterator[None]:
        """Note the inputs in the ledger. Files that are `named` count, whether or not Python opens them."""
        _listen()
        before = {path: _version(path) for path in (*self.inputs, *named)}
        call = _Call({thread.ident for thread in threading.enumerate()} - {threading.get_ident()})
        _calls.append(call)
        try:
            yield
        finally:
            _calls.remove(call)
        self._scratch.update(map(real_path, call.written))
        read = {path: since for name, since in call.read.items() if (path := _users_file(name))}
        for path in {**before, **read}:
            if (version := _version(path)) is None:
                continue
            if path not in before:
                is_scratch = read[path] <= path.stat().st_mtime <= time.time()
            else:  # unless the code could have changed it unseen, someone has edited it meanwhile
                is_scratch = version != before[path] and (call.runs_program or path in named)
            if is_scratch:
                self._scratch.add(real_path(path))
            self.inputs.setdefault(path, version)
        for path in list(self.inputs):
            if self._scratch and real_path(path) in self._scratch:
                self.inputs.pop(path, None)
                current_ledger().inputs.pop(path, None)
            else:
                note_input(path)
