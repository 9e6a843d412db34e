"""Whole commands from the shell: `--help`, and `demo` with cold and with warm caches."""

import tempfile
from functools import partial

from benchmarks.harness import command, fastest


def _command(folder: str, *words: str) -> None:
    """Numba's machine code and Matplotlib's list of fonts are cached in the folder."""
    caches = {"NUMBA_CACHE_DIR": f"{folder}/numba", "MPLCONFIGDIR": f"{folder}/matplotlib"}
    command(*words, **caches)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        demo = partial(_command, folder, "demo", "--force", "-o", f"{folder}/demo")
        report = partial(_command, folder, "report", "--force", f"{folder}/demo/run.h5")
        print(f"  {'seconds':<34}{'target':>8}")
        for name, call, repeats, target in (
            ("--help", partial(_command, folder, "--help"), 5, "0.2"),
            ("demo, cold caches", demo, 1, "20"),
            ("demo, warm caches", demo, 3, "4"),
            ("report of its run", report, 2, ""),
        ):
            print(f"  {name:<24}{fastest(call, repeats)[1]:>10.2f}{target:>8}", flush=True)
