"""The SPDE's time per mode-step across shapes, and the cost of streaming every mode."""

import os
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import spdebayes
from benchmarks.harness import fastest
from benchmarks.spde import CHAINS, MODES, THIN, ours, spec
from spdebayes.io import store

SHAPES = ((8, 128), (8, 4096), (8, 100_000), (256, 128), (16_384, 128), (16_384, 6144), (1000, 100_000))


def fresh_write(write: Callable[[Path], object]) -> tuple[int, float]:
    """The size of a new file, and the least time to write it."""
    times = []
    for _ in range(5):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "run.h5")
            times.append(fastest(partial(write, path), 1)[1])
            size = path.stat().st_size
    return size, min(times)


def write_raw(block: Any, count: int, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines([block] * count)
        file.flush()
        os.fsync(file.fileno())


def slowdown() -> float:
    """The CPU time that the last tenth of a long run's blocks take to write, over the first tenth's."""
    seconds, put = [], store._Writer.put

    def timed(*arguments: Any) -> None:
        start = time.thread_time()  # the writer shares the cores with the chains, and often has to wait
        put(*arguments)
        seconds.append(time.thread_time() - start)

    with tempfile.TemporaryDirectory() as folder, patch.object(store._Writer, "put", timed):
        spdebayes.run(spec(MODES, CHAINS, 3000, stored=MODES), Path(folder, "run.h5"))
    tenth = len(seconds) // 10
    return float(np.median(seconds[-tenth:]) / np.median(seconds[:tenth]))


def main() -> None:
    usual = ours()
    for modes, chains in SHAPES:
        steps = max(100, 10**8 // (modes * chains) * 10)
        ratio = ours(modes, chains, steps) / usual
        print(f"{modes:>6} modes, {chains:>6} chains: {ratio:.2f} of {usual:.3f} ns", flush=True)
    block = np.random.default_rng(0).random((CHAINS, MODES))
    for thin in (1, THIN):
        job = spec(MODES, CHAINS, 1000, stored=MODES)
        job["sampler"]["thin"] = thin
        size, streamed = fresh_write(partial(spdebayes.run, job))
        raw = fresh_write(partial(write_raw, block, round(size / block.nbytes)))[1]
        print(f"{size / 1e6:.0f} MB, thin = {thin}: {streamed:.2f} s, {streamed / raw:.2f} of a synced write")
    print(f"last tenth of the blocks over the first: {slowdown():.2f}")
