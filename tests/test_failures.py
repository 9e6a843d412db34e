"""A bad day: limits, workers that die or hang, and signals. Each gets one line, and leaves no process."""

import os
import resource
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

import spdebayes
from spdebayes.core.errors import WorkerError
from spdebayes.models.user import workers
from tests.commands import assert_one_line, invoke, is_alive, started, wait_for

FACTORY = """\
import ctypes, os, pathlib, signal, sys, time
import spdebayes
calls, lock = 0, ctypes.create_string_buffer(64)

def arrive():
    pathlib.Path(__file__).with_name(f"here.{{os.getpid()}}").touch()

def make(n, rng):
    def log_likelihood(theta):
        global calls
        calls += 1
        if calls > 3 and {where}:
            arrive()
            {fault}
        return -theta @ theta, -2 * theta
    return spdebayes.Model([1.0, 1.0], log_likelihood, truth=0.0)
"""
DEADLOCK = "while True: ctypes.{}(None).pthread_mutex_lock(lock)"
"""A wait that no signal ends. Through PyDLL it holds the GIL, as a jitted loop does."""
IN_WORKER = "os.environ.get('MKL_NUM_THREADS') == '1'"
SPEC = '[model]\nkind = "python"\nfactory = "model.py:make"\nn = 10\n'
VERBS = {"run": ("run", "spec.toml", "-o", "run.h5"), "study": ("study", "spec.toml", "-o", "out")}


@pytest.fixture
def lab(tmp_path, monkeypatch):
    def with_fault(fault, where=IN_WORKER):
        (tmp_path / "model.py").write_text(FACTORY.format(fault=fault, where=where))
        (tmp_path / "spec.toml").write_text(SPEC)
        return tmp_path

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MKL_NUM_THREADS", raising=False)
    return with_fault


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize(
    ("fault", "status", "cause"),
    [
        ("os.kill(os.getpid(), signal.SIGKILL)", 1, "died of SIGKILL; the system kills"),
        ("ctypes.string_at(0)", 1, "died of SIGSEGV"),
        ("os._exit(7)", 1, "died with status 7"),
        ("sys.exit()", 2, "log_likelihood called sys.exit()"),
    ],
)
def test_a_worker_that_dies_is_named(verb, fault, status, cause, lab):
    lab(fault)
    done = invoke(*VERBS[verb], "--processes", 2)
    assert done.exit_code == status
    assert_one_line(done.stderr, cause)


def test_a_file_that_a_model_leaves_open_is_flushed_at_the_end(lab):
    folder = lab(
        "make.cycle = kept = [open('log.txt', 'w')]; kept[0].write('seen'); kept.append(kept)", "True"
    )
    with started(
        *VERBS["run"], "--set", "sampler.draws=2", "--set", "sampler.chains=1", cwd=folder
    ) as process:
        process.communicate(timeout=120)
    assert (folder / "log.txt").read_text() == "seen"


def test_a_model_that_exits_is_named(lab):
    folder = lab("sys.exit(0)", where="True")
    for source in (None, "import sys; sys.exit()", "def make(n, rng): exit(0)"):
        source and (folder / "model.py").write_text(source)
        done = invoke(*VERBS["run"])
        assert done.exit_code == 2
        assert_one_line(done.stderr, "called sys.exit(")


@pytest.mark.parametrize(
    ("fault", "kind"),
    [("1 / 0", ZeroDivisionError), ("open('absent')", FileNotFoundError), ("os.write(-1, b'')", OSError)],
)
def test_an_exception_in_a_model_keeps_its_traceback_whatever_the_sizes(fault, kind, lab):
    lab(fault, where="calls > 50")
    with pytest.raises(kind) as caught:
        invoke(*VERBS["run"], "--set=sampler.max_time=1e9", "--set=model.prior=1e-8")
    assert "log_likelihood" in [entry.name for entry in caught.traceback]


def test_a_worker_that_is_slow_to_make_its_model_does_not_hang(monkeypatch):
    def make():
        time.sleep(2)
        return spdebayes.Model([1.0], lambda theta: (-theta @ theta, -2 * theta))

    monkeypatch.setattr(workers, "HANG_SECONDS", 0.5)
    shared = workers.Workers(make, 2)
    for count in (1, *[2] * 20):
        assert shared(np.ones((count, 1)))[0].tolist() == [-1] * count


def test_a_worker_that_hangs_is_named(lab, monkeypatch):
    lab("time.sleep(1000)", where=f"calls > 50 and {IN_WORKER}")
    monkeypatch.setattr(workers, "HANG_SECONDS", 2.0)
    monkeypatch.setattr(workers, "START_RATIO", 1)
    done = invoke(*VERBS["run"], "--processes", 2)
    assert done.exit_code == 1
    assert_one_line(done.stderr, "a worker hangs")


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_one_signal_ends_a_command_whose_workers_hang_with_the_gil(verb, number, lab):
    folder = lab(DEADLOCK.format("PyDLL"))
    with started(*VERBS[verb], "--processes", 2, cwd=folder, start_new_session=True) as process:
        wait_for(lambda: list(folder.glob("here.*")))
        family = process.children(recursive=True)
        (os.kill if number == signal.SIGKILL else os.killpg)(process.pid, number)
        stderr = process.communicate(timeout=120)[1]
    wait_for(lambda: not any(map(is_alive, family)))
    if number != signal.SIGKILL:
        assert process.returncode == 1
        assert_one_line(stderr, "stopped" if verb == "run" else "")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_workers_that_are_still_starting_end_with_their_parent(number, lab):
    folder = lab("time.sleep(1000)")
    with started(*VERBS["study"], "--processes", 2, cwd=folder) as process:
        family = wait_for(lambda: len(found := process.children()) >= 4 and found)
        for member in [process, *family * (number == signal.SIGINT)]:
            member.send_signal(number)
        stderr = process.communicate(timeout=120)[1]
    wait_for(lambda: not any(map(is_alive, family)))
    assert number == signal.SIGKILL or "Traceback" not in stderr


def test_two_signals_end_a_command_that_is_stuck_in_compiled_code(lab):
    folder = lab(DEADLOCK.format("CDLL"), "True")
    with started(*VERBS["run"], cwd=folder) as process:
        wait_for(lambda: list(folder.glob("here.*")))
        time.sleep(1)  # to get from the file to the lock, on a busy machine too
        process.send_signal(signal.SIGINT)
        time.sleep(0.5)  # or else the two could arrive as one
        process.send_signal(signal.SIGINT)
        assert_one_line(process.communicate(timeout=120)[1], "compiled code")
    assert process.returncode == 1


def test_workers_outlive_the_thread_that_first_used_them():
    model = spdebayes.Model([1.0], lambda theta: (-theta @ theta, -2 * theta))
    shared, answers = workers.Workers(lambda: model, 2), []
    thread = threading.Thread(target=lambda: answers.append(shared(np.ones((2, 1)))))
    thread.start()
    thread.join()
    for _ in range(50):
        assert shared(np.ones((2, 1)))[0].tolist() == answers[0][0].tolist() == [-1, -1]


def test_a_part_that_kills_every_dask_worker_is_named(lab):
    distributed = pytest.importorskip("distributed")
    lab("os._exit(1)", where=f"os.getpid() != {os.getpid()}")
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "silence_logs": 100}
    with (
        distributed.LocalCluster(1, 1, scheduler_kwargs={"allowed_failures": 0}, **options) as cluster,
        pytest.raises(WorkerError, match="walltime"),
    ):
        spdebayes.study("spec.toml", scheduler=cluster)


@pytest.mark.parametrize(
    ("words", "status"), [("run spec.toml -o run.h5", 2), ("study spec.toml -o out", 1), ("demo", 2)]
)
def test_a_limit_on_the_size_of_files_is_named(words, status, tmp_path):
    (tmp_path / "spec.toml").write_text(spdebayes.init("linear"))

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    # Python itself would leave its bytecode cut short.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    with started(*words.split(), cwd=tmp_path, prepare=limit, env=environment) as process:
        assert_one_line(process.communicate()[1], "ulimit -f")
    assert process.returncode == status and not list(tmp_path.rglob("*.part*"))


def test_a_full_standard_output_is_named():
    with open("/dev/full", "w") as full:  # noqa: PTH123
        line = [sys.executable, "-m", "spdebayes", "init", "linear"]
        done = subprocess.run(line, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert done.returncode == 1
    assert_one_line(done.stderr, "standard output: No space left")
