"""A progress bar on standard error, and stopping in good order on Ctrl-C or SIGTERM."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

PATIENCE = 5.0
"""Seconds for which a request to stop waits for the end of a block. The last checkpoint remains anyway."""


@contextmanager
def progress_bar(shown: bool) -> Iterator[Callable[[str, float, float | None], None]]:
    """Yields update(description, done, total). A total of None is an open-ended stage."""
    if not shown:
        yield lambda description, done, total: None
        return
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    text = progress.TextColumn("{task.description}", markup=False)
    columns = text, progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn()
    bar = progress.Progress(*columns, console=console, refresh_per_second=5, redirect_stdout=False)

    def update(description: str, done: float, total: float | None) -> None:
        if not bar.tasks:  # not before, so that a refusal stays one line
            bar.start()
            bar.add_task(description, total=None)
        bar.update(bar.task_ids[0], description=description, completed=done, total=total)

    try:
        yield update
    finally:
        if bar.tasks:
            bar.stop()


@contextmanager
def _handling_signals(handler: Callable[..., None]) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in (signal.SIGINT, signal.SIGTERM) if is_main}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier or signal.SIG_DFL)


def interruptible() -> AbstractContextManager[None]:
    """SIGTERM raises KeyboardInterrupt as Ctrl-C does, so that workers are stopped in good order."""
    return _handling_signals(signal.default_int_handler)


class StopRequest:
    """The first Ctrl-C or SIGTERM asks a run to stop. A second interrupts it, and so does a long wait."""

    def __init__(self) -> None:
        self.is_made = self._is_overdue = False
        self._timer = threading.Timer(PATIENCE, self._insist)

    def on_signal(self, *_: Any) -> None:
        if self._is_overdue:
            raise KeyboardInterrupt(
                f"stopped in a step that had not ended after {PATIENCE:g} s, and may hang"
            )
        if self.is_made:
            raise KeyboardInterrupt
        self.is_made = True
        self._timer.start()

    def _insist(self) -> None:
        self._is_overdue = True
        if hasattr(signal, "pthread_kill"):  # only a real signal ends a wait
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
        else:
            signal.raise_signal(signal.SIGINT)

    def heed(self) -> bool:
        """Whether to stop. Once the run knows, it may take its time over saving."""
        if is_made := self.is_made:
            self._timer.cancel()
        return is_made


@contextmanager
def stop_requests() -> Iterator[StopRequest]:
    request = StopRequest()
    with _handling_signals(request.on_signal):
        try:
            yield request
        finally:
            request.heed()
