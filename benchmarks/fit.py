"""Whole `spdebayes fit` commands on simulated files, from start-up to the table: seconds and peak memory."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import CORES, command, isolated
from tests.scenarios import SCENARIOS

CASES = [
    *((name, 1000, 5) for name in ("regression", "uneven_noise", "binary", "counts", "points", "density")),
    *((name, rows, 10) for name in ("regression", "binary") for rows in (100_000, 1_000_000)),
    *((name, 1_000_000, 10) for name in ("uneven_noise", "counts", "density")),
    ("forest", 13_000, 60),
]


def forest(rng: np.random.Generator, trees: int) -> tuple[str, dict[str, np.ndarray], None]:
    """A Cox process on 1000 x 500 m, whose log intensity has sd 1 and a Matern length of 12 m."""
    squares = np.add.outer(np.fft.fftfreq(1000) ** 2, np.fft.fftfreq(500) ** 2) * (2 * np.pi * 12) ** 2
    field = np.fft.ifft2(np.fft.fft2(rng.standard_normal((1000, 500))) * (1 + squares / 3) ** -1.25).real
    shares = np.exp(field / field.std()).ravel()
    east, north = np.divmod(rng.choice(shares.size, trees, p=shares / shares.sum()), 500)
    return "points", {"x": east + rng.random(trees), "y": north + rng.random(trees)}, None


def write(name: str, rows: int, path: Path) -> list[str]:
    """Write a case's file, and return the command's arguments."""
    kind, keys, _ = (SCENARIOS | {"forest": forest})[name](np.random.default_rng(0), rows)
    keys.pop("window", None)
    np.savetxt(path, np.column_stack(list(keys.values())), "%.7g", ",", header=",".join(keys), comments="")
    return [kind, str(path), *(word for key in keys for word in (f"--{key}", key))]


def measure(words: list[str], folder: Path) -> tuple[float, float]:
    return command("fit", *words, "-o", folder / "run.h5", "--table", folder / "out.csv", "--force")


def main(cases: list[tuple[str, int, int]] = CASES) -> None:
    print(f"fit on {CORES} cores\n  {'data':16}{'rows':>10}{'seconds':>9}{'target':>8}{'MB':>7}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for case, rows, target in cases:
            words = isolated(write, case, rows, folder / "data.csv")
            seconds, memory = measure(words, folder)
            if seconds > target / 2 and case != "forest":  # the first run may have compiled
                seconds, memory = measure(words, folder)
            print(f"  {case:16}{rows:10}{seconds:9.1f}{target:8}{memory:7.0f}", flush=True)
