"""A progress bar on standard error, and stopping in good order on Ctrl-C or SIGTERM."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any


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
    tasks: list[Any] = []

    def update(description: str, done: float, total: float | None) -> None:
        if not tasks:  # not before, so that a refusal stays one line
            bar.start()
            tasks.append(bar.add_task(description, total=None))
        bar.update(tasks[0], description=description, completed=done, total=total)

    try:
        yield update
    finally:
        if tasks:
            bar.stop()


@contextmanager
def stop_requests(heeded: bool = True) -> Iterator[threading.Event]:
    """The first Ctrl-C or SIGTERM sets the event; a second interrupts at once."""
    asked = threading.Event()

    def handle(*_: Any) -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()

    heeded = heeded and threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM) if heeded}
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
