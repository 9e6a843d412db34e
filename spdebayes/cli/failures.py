"""How a command ends when it fails: one line with a cause and a remedy, and an exit status."""

import errno
import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from spdebayes.core.errors import InputError, UnreliableError, WorkerError, is_from_users_code

STUCK_SECONDS = 3.0
"""After a second request to stop. Python sees no signal while compiled code runs."""
_STATUSES = {InputError: 2, UnreliableError: 3, WorkerError: 1, KeyboardInterrupt: 1}
_REMEDIES = {
    errno.ENOSPC: "free some space, or write to another disk",
    errno.EDQUOT: "free some of your quota, or write to another disk",
    errno.EFBIG: "raise `ulimit -f`, or write less",
    errno.EACCES: "change its permissions or its folder's, or use another place",
    errno.EPERM: "change its permissions or its folder's, or use another place",
    errno.EROFS: "write to another disk",
    errno.EMFILE: "raise `ulimit -n`, or use fewer --processes",
    errno.ENAMETOOLONG: "use a shorter name",
    errno.ENOENT: "check the name, and that its folder is still there",
    errno.EAGAIN: "raise `ulimit -u`, or use fewer --threads or --processes",
    errno.ENOMEM: "ask for more memory, or use fewer --processes",
}


class Failure(NamedTuple):
    line: str
    status: int


def explain(error: BaseException) -> Failure | None:
    """None for an error that no user can act on, or whose traceback is what they need."""
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), None)
    if status is not None:
        line = str(error) or "interrupted"
    elif is_from_users_code(error):
        return None
    elif isinstance(error, MemoryError):
        line = "the memory ran out; use fewer chains, modes or rows, or ask for more memory"
    elif isinstance(error, OSError) and error.errno and error.errno != errno.EPIPE:  # Click ends on that one
        remedy = _REMEDIES.get(error.errno, "check the disk, and try again")
        line = f"{error.filename or 'the system says'}: {os.strerror(error.errno)}; {remedy}"
    else:
        return None
    return Failure("; ".join([line, *getattr(error, "__notes__", ())]), status or 1)


def _watch(signals: socket.socket, done: threading.Event) -> None:
    stops = 0
    while stops < 2 and (number := signals.recv(1)):
        stops += number[0] in (signal.SIGINT, signal.SIGTERM)
    if stops == 2 and not done.wait(STUCK_SECONDS):
        if os.isatty(2):
            os.write(2, b"\n\x1b[?25h")  # the progress bar has hidden the cursor
        os.write(2, b"Error: stopped in compiled code that does not return; check the model's loops\n")
        os._exit(1)


@contextmanager
def leaving_when_stuck() -> Iterator[None]:
    """End the process if two requests to stop have no effect. Files and workers are safe against that."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    heard, told = socket.socketpair()
    told.setblocking(False)
    done = threading.Event()
    watcher = threading.Thread(target=_watch, args=(heard, done), daemon=True)
    before = signal.set_wakeup_fd(told.fileno(), warn_on_full_buffer=False)
    if hasattr(os, "register_at_fork"):  # the signals of a model's own children are not for us
        os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))
    watcher.start()
    try:
        yield
    finally:
        signal.set_wakeup_fd(before)
        done.set()
        told.shutdown(socket.SHUT_WR)
        watcher.join()
        told.close()
        heard.close()
