"""A whole contraction study from the command line: logcosh, 256 modes, 5 sample sizes."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

SPEC = """\
[model]
kind = "logcosh"
modes = 256
prior = "k**-2"
b = "k**(-2/3)"
truth = "k**-2"

[study]
n = [1e2, 1e3, 1e4, 1e5, 1e6]
delta = 0.05
"""


def measure(replicates: int) -> tuple[float, float, dict]:
    """The wall seconds and the peak megabytes of a fresh process, and what it printed."""
    with TemporaryDirectory() as folder:
        spec = Path(folder, "spec.toml")
        spec.write_text(f"{SPEC}replicates = {replicates}\n")
        words = [sys.executable, "-m", "spdebayes", "study", spec, "-o", Path(folder, "study"), "--json"]
        start = time.perf_counter()
        with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            printed, usage = process.stdout.read(), os.wait4(process.pid, 0)[2]
        return time.perf_counter() - start, usage.ru_maxrss / 1024, json.loads(printed)


def main() -> None:
    measure(2)  # fills the compile cache
    for replicates in (400, 1600):
        seconds, megabytes, study = measure(replicates)
        assert not study["reasons"], study["reasons"]
        slope = "{estimate:.4f} [{lower:.4f}, {upper:.4f}]".format(**study["slope"])
        print(f"5 sizes x {replicates} data sets: {seconds:.2f} s, peak {megabytes:.0f} MB, slope {slope}")
