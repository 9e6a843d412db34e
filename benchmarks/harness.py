"""Timing contestants in processes of their own, and printing ratios."""

import os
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
