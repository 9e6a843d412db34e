"""Timing contestants in processes of their own, and printing ratios."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any, TypeVar

T = TypeVar("T")
CORES = len(os.sched_getaffinity(0))


def isolated(function: Callable[..., T], *args: Any) -> T:
    """Call a module-level function in a fresh process, so that no contestant's threads disturb another."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *args).result()


def fastest(call: Callable[[], T], repeats: int = 3) -> tuple[T, float]:
    """The last result and the least wall time. The first call pays for compiling and for fresh pages."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return result, min(times)


def compare(title: str, ours: float, peers: Mapping[str, float], *, higher_is_better: bool) -> None:
    """Print our figure, each peer's, and how many times better ours is."""
    print(f"{title}\n  {'spdebayes':<24}{ours:>12.4g}")
    for name, figure in peers.items():
        ratio = ours / figure if higher_is_better else figure / ours
        print(f"  {name:<24}{figure:>12.4g}   {ratio:7.2f}x", flush=True)


def command(*words: object, **environment: str) -> tuple[float, float]:
    """The seconds and the peak megabytes of one whole `spdebayes` command, which has to succeed."""
    start, line = time.perf_counter(), [sys.executable, "-m", "spdebayes", *map(str, words)]
    with tempfile.TemporaryFile("w+") as log:
        child = subprocess.Popen(line, env=os.environ | environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            log.seek(0)
            raise SystemExit(f"{' '.join(line[2:])} failed, or was not reliable:\n{log.read()[-1500:]}")
    return time.perf_counter() - start, usage.ru_maxrss / 1e3
