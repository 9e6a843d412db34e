"""Where a study's tasks run: on threads, in worker processes, or on a Dask cluster."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, as_completed
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from spdebayes.core.errors import InputError, WorkerError
from spdebayes.engine.processes import ProcessPool, naming_deaths
from spdebayes.engine.threads import each
from spdebayes.workflows.progress import interruptible

Task: TypeAlias = Callable[[Callable[[], None]], Any]
"""task(go_on) can be pickled, and calls go_on() between data sets, which raises if the work is called off."""
Pool: TypeAlias = Callable[[Sequence[Task], Callable[[int, Any], None]], None]
"""pool(tasks, done) calls done(index, result) for each task, in any order, never twice at once."""

_CONNECT_SECONDS = 20


class _CalledOff(Exception):
    pass


def on_threads(threads: int, tasks: Sequence[Task], done: Callable[[int, Any], None]) -> None:
    # Freeing one large block raises the size from which glibc hands memory back to the system. Otherwise
    # each data set's arrays are fresh pages, whose faults take a tenth of the time.
    np.empty(1 << 21)
    lock, failed = threading.Lock(), threading.Event()

    def go_on() -> None:
        if failed.is_set():
            raise _CalledOff

    def work(index: int) -> None:
        try:
            go_on()
            result = tasks[index](go_on)
            with lock:
                done(index, result)
        except _CalledOff:
            pass
        except BaseException:
            failed.set()
            raise

    each(work, len(tasks), threads)


def _remote(index: int, task: Task) -> tuple[int, Any]:
    return index, task(lambda: None)


def _on_executor(executor: Any, tasks: Sequence[Task], done: Callable[[int, Any], None]) -> None:
    # No list of the futures is kept, so each result is freed once it is saved.
    for future in as_completed(executor.submit(_remote, *task) for task in enumerate(tasks)):
        done(*future.result())


@contextmanager
def on_processes(processes: int) -> Iterator[Pool]:
    workers = ProcessPool(processes)
    with interruptible():
        try:
            yield naming_deaths()(partial(_on_executor, workers))
        finally:
            workers.kill()


@contextmanager
def _naming_losses() -> Iterator[None]:
    """Turn what Dask gives up on into one line."""
    from distributed import KilledWorker

    try:
        yield
    except KilledWorker as error:
        raise WorkerError(
            f"{error.allowed_failures + 1} Dask workers in turn died during one part of the study; "
            "give them more memory, or a longer walltime and a --lifetime below it"
        ) from None
    except CancelledError:
        raise WorkerError("the Dask scheduler is gone, or has cancelled the work; start it again") from None


@contextmanager
def on_cluster(scheduler: Any) -> Iterator[Pool]:
    """`scheduler` is an address, a cluster or a client. Dask reruns the tasks of a worker that dies."""
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask; install it with pip install 'dask[distributed]'") from None
    with ExitStack() as stack:
        client = scheduler
        if not isinstance(scheduler, Client):
            try:
                # Given no address, Dask would start a cluster of its own.
                if scheduler == "":
                    raise ValueError("it is empty")
                client = stack.enter_context(
                    Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
                )
            except (OSError, ValueError, TypeError) as error:
                raise InputError(
                    f"cannot reach the Dask scheduler {scheduler!r}: {str(error).splitlines()[0]}; "
                    "give the address that it printed, such as tcp://HOST:8786"
                ) from None
        executor = client.get_executor(pure=False)
        stack.callback(executor.shutdown, wait=False)
        stack.enter_context(interruptible())
        yield _naming_losses()(partial(_on_executor, executor))
