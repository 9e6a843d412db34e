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


def result_and_compilations(kernels, prelude="", **environment):
    clean = {
        name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "NUMBA_CACHE_DIR")
    }
    command = [sys.executable, "-B", "-c", prelude + SCRIPT]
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
    assert not list(kernels.parents[1].rglob("*.nb?"))


def test_a_failed_write_never_brings_the_old_code_back(kernels):
    assert result_and_compilations(kernels) == (10, 1)
    (kernels / "callee.py").write_text(CALLEE.format(3))
    quota = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000)); "
    assert result_and_compilations(kernels, quota) == (15, 1)
    assert result_and_compilations(kernels) == (15, 1)
    assert len(list(kernels.rglob("*.nbc"))) == 1


@pytest.mark.parametrize(
    "setting",
    [{"NUMBA_BOUNDSCHECK": "1"}, {"NUMBA_OPT": "2"}, {"NUMBA_CPU_NAME": "generic"}],
    ids=lambda setting: next(iter(setting)),
)
def test_code_for_other_settings_or_another_cpu_is_never_served(kernels, setting):
    assert result_and_compilations(kernels, **setting) == (10, 1)
    assert result_and_compilations(kernels) == (10, 1)
    assert result_and_compilations(kernels, **setting) == (10, 0)
    assert result_and_compilations(kernels, NUMBA_NUM_THREADS="1") == (10, 0)
    first, second = kernels.rglob("*.nbc")
    contents = first.read_bytes(), second.read_bytes()
    second.write_bytes(contents[0])
    first.write_bytes(contents[1])
    assert result_and_compilations(kernels) == (10, 1)


@pytest.mark.parametrize("kept", [0, 2000])
def test_an_empty_or_cut_entry_is_compiled_again(kernels, kept):
    result_and_compilations(kernels)
    (entry,) = kernels.rglob("*.nbc")
    entry.write_bytes(entry.read_bytes()[:kept])
    assert result_and_compilations(kernels) == (10, 1)
    assert result_and_compilations(kernels) == (10, 0)


CLOSURES = """\
import sys, numba, numpy as np, spdebayes
from spdebayes import models

def towards(centre):
    @numba.njit(cache=True)
    def log_likelihood(theta{extra}):
        return -((theta - centre) ** 2).sum(), 2 * (centre - theta)
    return log_likelihood

functions = [towards(float(word)) for word in sys.argv[1:]]
for function in functions:
    function(np.zeros(1), *{args})
for function in functions:
    source = models.Source(np.random.default_rng(0), model=spdebayes.Model([1.0], function, args={args}))
    print(models.build({{"kind": "python"}}, source).target().potential(np.zeros((1, 1)))[0][0])
"""


@pytest.mark.parametrize(("extra", "args"), [("", ()), (", unused", (1.0,))])
def test_cached_closures_of_one_function_keep_their_own_code(tmp_path, extra, args):
    (tmp_path / "closures.py").write_text(CLOSURES.format(extra=extra, args=args))

    def potentials(*centres):
        output = subprocess.check_output([sys.executable, "closures.py", *centres], cwd=tmp_path)
        return list(map(float, output.split()))

    assert (potentials("2"), potentials("3")) == ([4], [9])
    assert potentials("2", "3") == [4, 9]
