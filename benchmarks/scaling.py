"""The SPDE's time per mode-step across shapes, and the cost of streaming every mode."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import spdebayes
from benchmarks.harness import fastest
from benchmarks.spde import CHAINS, MODES, ours, spec

SHAPES = ((8, 128), (8, 4096), (8, 100_000), (256, 128), (16_384, 128), (16_384, 6144), (1000, 100_000))


def fresh_write(write: Callable[[Path], object]) -> tuple[int, float]:
    """The size of a new file, and the least time to write it."""
    times = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder:
            times.append(fastest(lambda: write(Path(folder, "run.h5")), 1)[1])  # noqa: B023
            size = Path(folder, "run.h5").stat().st_size
    return size, min(times)


def main() -> None:
    usual = ours()
    for modes, chains in SHAPES:
        steps = max(100, 10**8 // (modes * chains) * 10)
        print(
            f"{modes:>6} modes, {chains:>6} chains: {ours(modes, chains, steps) / usual:.2f} of {usual:.3f} ns",
            flush=True,
        )
    size, streamed = fresh_write(lambda path: spdebayes.run(spec(MODES, CHAINS, 1000, stored=MODES), path))
    block = np.random.default_rng(0).random((CHAINS, MODES))

    def raw(path: Path) -> None:
        with path.open("wb") as file:
            file.writelines([block] * round(size / block.nbytes))

    print(
        f"streaming {size / 1e6:.0f} MB: {streamed:.2f} s, {streamed / fresh_write(raw)[1]:.2f} of a raw write"
    )
