"""Our side of the benchmarks, at another commit and in this checkout, in turns. It needs no peer.

    python -m benchmarks.against COMMIT [PART OF A NAME]

Each figure is the least of a few tries, in seconds. A job that seems over 10% slower gets more tries on both
sides, to tell that from noise. If it still is, the exit status is 1.
"""

import compileall
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import command

ROOT = Path(__file__).parents[1]
TRIES, SECONDS, ALLOWED = 7, 3.0, 1.1
"""A job is tried this often on each side, but only twice once it has taken this long."""
FURTHER_TRIES = 8

Jobs = Iterator[tuple[str, Callable[[], Any]]]


def _library_jobs(folder: Path) -> Jobs:
    import numpy as np

    import spdebayes
    from benchmarks import spde
    from examples import pines
    from spdebayes.models.user import example

    for keys in (spde.LINEAR, spde.LOGCOSH):
        yield f"spde: {keys['kind']}", partial(spdebayes.run, spde.spec(256, 4096, 500, keys))
    for thin in (1, 10):
        job = spde.spec(256, 4096, 1000, stored=256)
        job["sampler"]["thin"] = thin
        yield f"streaming: thin = {thin}", partial(spdebayes.run, job, folder / "stream.h5", force=True)
    well = {"kind": "diffusion", "sigma": "1 + 0.3*sin(2*pi*x)", "drift": "-300*(x-0.2)*(x-0.5)*(x-0.8)"}
    series = {"model": well | {"n": 10**6, "dt": 0.02}, "sampler": {"ess": 400}}
    yield "diffusion: a million steps", partial(spdebayes.run, series)
    binary = {"kind": "binary", "truth": "2*sin(2*pi*x) + cos(5*pi*x)", "prior": "4*k**-3"}
    for n, modes in ((2000, 128), (20_000, 512)):
        model = binary | {"n": n, "modes": modes}
        yield f"logistic: n = {n}", partial(spdebayes.run, {"model": model, "sampler": {"ess": 30_000}})
    counts = np.random.default_rng(0).poisson(0.14, 900)
    yield "pines", lambda: spdebayes.sample(pines.model_of(counts), seed=1, ess=5000)
    for n in (250, 1000, 4000):
        spec = {"model": binary | {"modes": 64}, "study": {"n": [n], "replicates": 200}}
        yield f"replicates: n = {n}", partial(spdebayes.study, spec)
    for n, modes, ess in ((200, 16, 20_000), (20_000, 64, 1000)):
        model = example.make(n, np.random.default_rng(0), modes)
        yield f"user_model: n = {n}", partial(spdebayes.sample, model, ess=ess)


def _command_jobs(folder: Path) -> Jobs:
    import spdebayes
    from benchmarks import commands, contraction, fit

    yield "startup: --help", partial(command, "--help")
    yield "startup: demo", partial(command, "demo", "-o", folder / "demo.h5", "--force")
    yield "contraction", partial(contraction.measure, 400)
    for name, rows, _ in fit.CASES:
        yield f"fit: {name}, {rows}", partial(_fit, name, rows, folder)
    for kind, changes in commands.LARGE.items():
        (place := folder / kind).mkdir(exist_ok=True)
        factory = commands.prepare(kind, place).get("factory")
        spec, path, code = place / "spec.toml", place / "run.h5", ["--model", factory] * bool(factory)
        large = [f"--set={key}={value}" for key, value in changes.items()]
        study = {"study.n": [200, 2000], "study.replicates": 10, "study.delta": 0.5}
        yield f"run: {kind}, large", partial(command, "run", spec, "-o", path, "--force", *large)
        yield f"run: {kind}", partial(command, "run", spec, "-o", path, "--force")
        yield f"run in Python: {kind}", partial(spdebayes.run, spec)
        yield f"study in Python: {kind}", partial(spdebayes.study, spec, overrides=study)
        yield f"bounds: {kind}", partial(command, "bounds", spec)
        for verb, words in {"resume": code, "analyze": [], "laplace": code, "report": ["--force"]}.items():
            yield f"{verb}: {kind}", partial(_on_a_run, spec, path, verb, *words)


def _fit(name: str, rows: int, folder: Path) -> None:
    from benchmarks import fit

    if not (words := folder / f"{name}{rows}.json").exists():
        words.write_text(json.dumps(fit.write(name, rows, words.with_suffix(".csv"))))
    fit.measure(json.loads(words.read_text()), folder)


def _on_a_run(spec: Path, path: Path, verb: str, *words: str) -> None:
    if not path.exists():
        command("run", spec, "-o", path)
    command(verb, path, *words)


def serve() -> None:
    """Print the jobs' names, and then the seconds of each job that a line of input names."""
    with tempfile.TemporaryDirectory() as folder:
        jobs = dict([*_library_jobs(Path(folder)), *_command_jobs(Path(folder))])
        print(json.dumps(list(jobs)), flush=True)
        for line in sys.stdin:
            start = time.perf_counter()
            jobs[line.strip()]()
            print(time.perf_counter() - start, flush=True)


class Side:
    """A process that runs this checkout's jobs on the package in some folder."""

    def __init__(self, package: Path) -> None:
        compileall.compile_dir(package / "spdebayes", quiet=1)  # as installing it would
        words = [sys.executable, "-P", "-c", "from benchmarks.against import serve; serve()"]
        environment = os.environ | {"PYTHONPATH": f"{package}:{ROOT}"}
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            words, stdin=pipe, stdout=pipe, text=True, env=environment, cwd=package
        )
        self.names = json.loads(self.process.stdout.readline())

    def seconds(self, name: str) -> float:
        print(name, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())


def compare(commit: str, part: str = "") -> bool:
    # The folder outlives the run, and so does the machine code that is cached in it.
    other = Path(tempfile.gettempdir(), f"spdebayes-{commit}")
    other.mkdir(exist_ok=True)
    archive = subprocess.run(
        ["git", "archive", commit, "spdebayes"], cwd=ROOT, capture_output=True, check=True
    )
    subprocess.run(["tar", "-x", "-C", other], input=archive.stdout, check=True)
    sides, worst = [Side(other), Side(ROOT)], 0.0
    print(f"  {'job':36}{commit:>10}{'now':>10}{'ratio':>8}")
    for name in (name for name in sides[0].names if part in name):
        times = [[side.seconds(name) for side in sides] for _ in range(2)]
        while len(times) < TRIES and sum(map(sum, times[1:])) < SECONDS:
            times.append([side.seconds(name) for side in sides])
        for _ in range(FURTHER_TRIES + 1):
            before, now = map(min, zip(*times, strict=True))
            if now / before <= ALLOWED:
                break
            times.append([side.seconds(name) for side in sides])
        worst = max(worst, now / before)
        print(f"  {name:36}{before:10.3f}{now:10.3f}{now / before:8.2f}", flush=True)
    return worst <= ALLOWED


if __name__ == "__main__":
    sys.exit(not compare(*sys.argv[1:]))
