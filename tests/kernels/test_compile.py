"""The compile cache, on a copy of the package with two kernels of the test's own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import spdebayes

CALLEE = "from spdebayes.kernels.compile import inline\n@inline\ndef factor():\n    return {}\n"
CALLER = (
    "from spdebayes.kernels.callee import factor\nfrom spdebayes.kernels.compile import kernel\n"
    "@kernel\ndef scaled(x):\n    return factor() * x\n"
)
SCRIPT = "from spdebayes.kernels.caller import scaled; print(scaled(5), len(scaled.stats.cache_misses))"


@pytest.fixture
def kernels(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__")
    folder = (
        shutil.copytree(Path(spdebayes.__file__).parent, tmp_path / "spdebayes", ignore=ignored) / "kernels"
    )
    (folder / "callee.py").write_text(CALLEE.format(2))
    (folder / "caller.py").write_text(CALLER)
    return folder


def result_and_compilations(kernels, **environment):
    clean = {
        name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "NUMBA_CACHE_DIR")
    }
    command = [sys.executable, "-B", "-c", SCRIPT]
    output = subprocess.check_output(command, cwd=kernels.parents[1], env=clean | environment)
    return tuple(map(int, output.split()))


def test_a_second_process_compiles_nothing_until_an_inlined_callee_changes(kernels):
    assert result_and_compilations(kernels) == (10, 1)
    assert result_and_compilations(kernels) == (10, 0)
    (kernels / "callee.py").write_text(CALLEE.format(3))
    assert result_and_compilations(kernels) == (15, 1)


def test_kernels_run_with_nowhere_to_cache(kernels):
    blocked = kernels / "__pycache__"
    blocked.write_text("a file where the folder would go, which stops even root")
    assert result_and_compilations(kernels, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == (10, 1)
    assert not list(kernels.parents[1].rglob("*.nbi"))
