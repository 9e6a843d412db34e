"""Worker processes that never outlive their parent, and whose death gets a message."""

import ctypes
import os
import re
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker
from typing import Any

from spdebayes.core.errors import WorkerError

_ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)
_STOPS = (signal.SIGINT, signal.SIGTERM)
_PR_SET_PDEATHSIG = 1


def _follow(parent: int) -> None:
    """End with the parent, even one that was killed, or that has gone already."""
    import psutil

    with suppress(psutil.Error):
        if parent in (ancestor.pid for ancestor in psutil.Process().parents()):
            psutil.Process(parent).wait()
    os._exit(1)


def _start(parent: int, prepare: Callable[[], None] | None) -> None:
    # Ctrl-C, or a scheduler's SIGTERM, reaches the whole group. The parent needs its workers to finish.
    for number in _STOPS:
        signal.signal(number, lambda *_: None)
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOPS)
    if sys.platform == "linux":  # this works even if a model hangs while it holds the GIL
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    threading.Thread(target=_follow, args=(parent,), daemon=True).start()
    if prepare is not None:
        prepare()


class ProcessPool:
    """Unlike the standard pool, this one neither forks our threads nor runs the user's script again.

    `prepare` is called in each worker as it starts. After `kill`, further work starts new workers.
    """

    def __init__(self, processes: int, prepare: Callable[[], None] | None = None) -> None:
        self._processes, self._prepare = processes, prepare
        # Linux kills a worker when the thread that started it ends, so that thread is one of their own.
        self._starter = ThreadPoolExecutor(1)
        self._launched: Future[Any] | None = None

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        self._launched = self._launched or self._starter.submit(self._launch)
        return self._launched.result().submit(function, *arguments)

    def _launch(self) -> Any:
        from loky import ProcessPoolExecutor

        # Unless this is set, loky makes a worker that crashes print all its threads' stacks.
        environment = _ONE_THREAD | {"PYTHONFAULTHANDLER": os.environ.get("PYTHONFAULTHANDLER", "")}
        executor = ProcessPoolExecutor(
            self._processes, initializer=_start, initargs=(os.getpid(), self._prepare), env=environment
        )
        if hasattr(signal, "pthread_sigmask"):  # workers inherit this, and keep it until `_start`
            resource_tracker.ensure_running()  # first, since starting it unblocks them
            signal.pthread_sigmask(signal.SIG_BLOCK, _STOPS)
        executor.submit(int)  # the first task starts them all
        return executor

    def kill(self, wait: bool = True) -> None:
        """End the workers now, whatever they are doing."""
        launched, self._launched = self._launched, None
        if launched is not None and launched.exception() is None:
            launched.result().shutdown(wait=wait, kill_workers=True)


@contextmanager
def naming_deaths() -> Iterator[None]:
    """Turn the death of a worker into one line."""
    try:
        yield
    except BrokenExecutor as error:
        if type(error).__name__ != "TerminatedWorkerError":
            raise
        found = re.search(r"exit codes of the workers are \{(\w+)\((-?\d+)", str(error))
        how = "" if not found else f" with status {found[2]}" if found[1] == "EXIT" else f" of {found[1]}"
        remedy = (
            "the system kills a process when memory runs out, so use fewer --processes or ask for more memory"
            if "SIGKILL" in how
            else "if the model crashed it, PYTHONFAULTHANDLER=1 shows where"
        )
        raise WorkerError(f"a worker process died{how}; {remedy}") from None
