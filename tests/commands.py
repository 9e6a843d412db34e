"""Running the command line as a user does, in this process or in one of its own."""

import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
from click.testing import CliRunner

from spdebayes.cli import main


def invoke(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def assert_one_line(stderr, cause):
    """Beside a progress bar, at most."""
    lines = [line for line in stderr.splitlines() if not re.search(r"\d:\d\d:\d\d$", line)]
    assert len(lines) == 1 and lines[0].startswith("Error: ") and cause in lines[0], stderr


def wait_for(condition, seconds=240):
    """The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return found


@contextmanager
def started(*words, cwd, prepare=lambda: None, **options):
    def in_child():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs inherit an ignored Ctrl-C
        prepare()

    line = [sys.executable, "-m", "spdebayes", *map(str, words)]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    with psutil.Popen(line, cwd=cwd, text=True, preexec_fn=in_child, **options) as process:
        try:
            yield process
        finally:
            process.poll() is None and process.kill()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False
