"""Stated limits on input, and the refusal of a job that does not fit in memory."""

from spdebayes.core.errors import InputError
from spdebayes.core.machine import free_memory

MAX_MODES = 1 << 20
MAX_CHAINS = 1 << 24
MAX_DRAWS = 10**9
MAX_ROWS = 10**8
MAX_FORMULA_LENGTH = 2000
MAX_FORMULA_DEPTH = 100


def require_memory(size: float, what: str, remedy: str) -> None:
    """Refuse a job that needs `size` bytes before it allocates them."""
    if size < 1e8:
        return
    if size > 0.9 * (free := free_memory()):
        raise InputError(
            f"{what} needs {size / 1e9:.3g} GB of memory and {free / 1e9:.3g} GB is free; {remedy}"
        )
