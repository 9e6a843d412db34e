"""The failures that a user can act on."""

from collections.abc import Iterable
from difflib import get_close_matches

_USERS_CODE = "raised by "


class InputError(ValueError):
    """Bad input: exit status 2. The message names the input, the cause and the remedy."""


class UnreliableError(RuntimeError):
    """The answer asked for is not reliable: exit status 3."""


class WorkerError(RuntimeError):
    """A worker process died or hangs: exit status 1."""


def raised_by(what: str, error: BaseException) -> BaseException:
    """What to raise when a user's code exits, or meets a failure of the system, which is then not ours."""
    if not isinstance(error, SystemExit):
        error.add_note(f"{_USERS_CODE}{what}")
        return error
    return InputError(
        f"{what} called sys.exit({'' if error.code is None else repr(error.code)}); remove that call, "
        "or put it under `if __name__ == '__main__'`. To reject a point, return -inf"
    )


def is_from_users_code(error: BaseException) -> bool:
    return any(note.startswith(_USERS_CODE) for note in getattr(error, "__notes__", ()))


def unknown(what: str, name: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among the choices, with the nearest one."""
    choices = list(choices)
    nearest = get_close_matches(name, choices, n=1)
    remedy = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(choices)}"
    return InputError(f"unknown {what} {name[:80]!r}; {remedy}")
