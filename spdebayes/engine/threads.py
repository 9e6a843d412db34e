"""Tiles on threads. Kernels release the GIL, so plain threads serve and no threading layer is loaded."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from itertools import count
from typing import Any

from spdebayes.core.errors import InputError
from spdebayes.core.machine import usable_cpus


def thread_count(threads: int | None) -> int:
    """The number asked for, or the CPUs that this process may use."""
    if threads is None:
        return usable_cpus()
    if threads < 1:
        raise InputError(f"threads is {threads}; it must be at least 1")
    return threads


@cache
def _libraries() -> Any:
    import scipy.linalg  # noqa: F401  Numba calls SciPy's BLAS, which has to be loaded to be limited.
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


class _Blas:
    lock = threading.Lock()
    users = 0
    limit: Any = None


@contextmanager
def single_blas() -> Iterator[None]:
    """Hold BLAS to one thread: faster beside our own, and the same bits. The limit is process-wide."""
    with _Blas.lock:
        if not _Blas.users:
            _Blas.limit = _libraries().limit(limits=1, user_api="blas")
        _Blas.users += 1
    try:
        yield
    finally:
        with _Blas.lock:
            _Blas.users -= 1
            if not _Blas.users:
                _Blas.limit.restore_original_limits()


@single_blas()
def each(task: Callable[[int], object], tasks: int, threads: int) -> None:
    """Call task(0), ..., task(tasks - 1) on `threads` threads, the caller's among them.

    The first exception stops the rest and is raised here. No thread outlives the call, so a fork is safe.
    """
    tickets = count()
    failures: list[BaseException] = []

    def work() -> None:
        try:
            while not failures and (index := next(tickets)) < tasks:
                task(index)
        except BaseException as failure:
            failures.append(failure)

    # With the caller's context, which holds NumPy's handling of errors.
    others = [
        threading.Thread(target=copy_context().run, args=[work]) for _ in range(min(threads, tasks) - 1)
    ]
    for thread in others:
        thread.start()
    work()
    for thread in others:
        thread.join()
    if failures:
        raise failures[0]
