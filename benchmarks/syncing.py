"""What syncing costs a minute's run and the demo, and what comparing a file with its checksums costs."""

import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import spdebayes
from benchmarks.harness import fastest
from benchmarks.spde import CHAINS, MODES, ours, spec

DRAWS = 100


def with_and_without(title: str, write: Callable[[Path], object], repeats: int) -> None:
    """The two take turns, so that a drift in the machine's speed touches both."""
    seconds: dict[bool, list[float]] = {True: [], False: []}
    for is_synced in (True, False) * repeats:
        with tempfile.TemporaryDirectory() as folder, nullcontext() if is_synced else patch("os.fsync"):
            seconds[is_synced].append(fastest(lambda: write(Path(folder, "out")), 1)[1])
    synced, unsynced = min(seconds[True]), min(seconds[False])
    print(f"{title}: {synced:.2f} s, and {unsynced:.2f} s without syncing ({synced / unsynced - 1:+.1%})")


def main() -> None:
    with_and_without("demo", spdebayes.demo, 6)
    job = spec(MODES, CHAINS, 1000, stored=MODES)
    with tempfile.TemporaryDirectory() as folder:
        path = spdebayes.run(job, Path(folder, "run.h5")).path
        seconds = fastest(lambda: spdebayes.load(path))[1]
        print(f"loading {path.stat().st_size / 1e6:.0f} MB, with its checksums: {seconds:.2f} s")
    job["sampler"] |= {"draws": DRAWS, "thin": round(60e9 / (ours() * MODES * CHAINS * DRAWS))}
    with_and_without("a minute's run of that size", lambda path: spdebayes.run(job, path), 2)
