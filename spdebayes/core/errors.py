"""The failures that a user can act on."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input: exit status 2. The message names the input, the cause and the remedy."""


class UnreliableError(RuntimeError):
    """The answer asked for is not reliable: exit status 3."""


class WorkerError(RuntimeError):
    """A worker process died or hangs: exit status 1."""


def unknown(what: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among the choices, with the nearest one."""
    choices = list(choices)
    nearest = get_close_matches(name, choices, n=1)
    remedy = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(choices)}"
    return InputError(f"unknown {what} {name[:80]!r}; {remedy}")
