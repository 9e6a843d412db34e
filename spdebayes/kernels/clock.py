"""Time that leaves out compiling, so that a time limit buys as many draws on a first run as on the next."""

import time

from numba.core import event

_COMPILING = event.TimingListener()
event.register("numba:compile", _COMPILING)


def now() -> float:
    return time.perf_counter() - (_COMPILING.duration if _COMPILING.done else 0.0)
