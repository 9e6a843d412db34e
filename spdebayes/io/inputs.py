"""Which files a piece of work has read. No output may replace them, and a study depends on their content."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from spdebayes.core.errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]


@dataclass
class Ledger:
    inputs: dict[Path, str] = field(default_factory=dict)
    """What each is to the user, by its absolute path, with links not followed."""
    outputs: list[Path] = field(default_factory=list)
    """Those that the work is going to write."""


_ledger: ContextVar[Ledger | None] = ContextVar("ledger", default=None)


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


def named_twice(path: PathLike, role: str) -> InputError:
    return InputError(f"{path} is named twice: it is {role}, and would be overwritten; choose another name")


def note_input(path: PathLike, role: str = "an input") -> Path:
    """To be called for every file that is about to be read. It refuses one that is also an output."""
    ledger = current_ledger()
    for output in ledger.outputs:
        if is_same_file(path, output):
            raise named_twice(output, role)
    ledger.inputs.setdefault(Path(path).absolute(), role)
    return Path(path)
