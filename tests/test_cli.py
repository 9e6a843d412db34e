import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

import spdebayes
from spdebayes.cli import main
from spdebayes.models import FAMILIES


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "spec.toml").write_text(spdebayes.init("linear"))
    return lambda *words: CliRunner().invoke(main, words, catch_exceptions=False)


@pytest.mark.parametrize("kind", FAMILIES)
def test_init_prints_a_spec_that_runs(kind, command, tmp_path):
    assert kind in " ".join(command("init", "--help").stdout.split()).replace("- ", "-")
    (tmp_path / "spec.toml").write_text(command("init", kind).stdout)
    result = command("run", "spec.toml", "-o", "run.h5", "--json")
    assert result.exit_code == 0 and json.loads(result.stdout)["converged"]
    assert json.loads(
        command(
            "resume",
            "run.h5",
            "--json",
            *(["--model", spdebayes.load("run.h5").spec.model["factory"]] if kind == "python" else []),
        ).stdout
    ) == json.loads(result.stdout)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ("model.piror=1", "did you mean 'prior'"),
        ("sampler.chain=1", "did you mean 'chains'"),
        ("samplr.chains=1", "did you mean 'sampler'"),
        ("bounds.stray=1", "unknown bounds key"),
        ("model.kind=lineer", "did you mean 'linear'"),
        ("model.prior=-k**-2", "must be positive"),
        ("model.prior=1/k", "not summable"),
        ("model.n=nan", "finite"),
        ("model.truth=9**9**9", "finite"),
        ("model.modes=1e9", "1048576"),
        ("sampler.chains=1e12", "16777216"),
        ("sampler.chains=1e7 model.modes=1e5", "GB of memory"),
        ("sampler.draws=1e9 sampler.chains=1e4", "GB free"),
        ("sampler.kind=spde sampler.scheme=euler sampler.step=1e4", "unstable"),
        ("sampler.scheme=euler", "only to sampler.kind"),
        ("model", "KEY=VALUE"),
    ],
)
def test_a_bad_spec_gets_one_line_and_leaves_no_file(changes, cause, command, tmp_path):
    result = command("run", "spec.toml", "-o", "run.h5", *(f"--set={change}" for change in changes.split()))
    assert result.exit_code == 2 and not result.stdout
    assert cause in result.stderr and result.stderr.count("\n") == 1
    assert [file.name for file in tmp_path.iterdir()] == ["spec.toml"]


def test_an_unconverged_run_keeps_its_draws_and_exits_3_unless_it_is_the_spde(command):
    short = (
        "run",
        "spec.toml",
        "-o",
        "run.h5",
        "--force",
        "--set",
        "sampler.draws=2",
        "--set",
        "sampler.step=0.01",
    )
    assert command(*short, "--set", "sampler.kind=pcn").exit_code == 3
    assert spdebayes.load("run.h5").draws == 2
    assert command(*short, "--set", "sampler.kind=spde").exit_code == 0
    assert command("analyze", "run.h5").exit_code == 3


def test_help_imports_no_numerical_library():
    script = "import sys, spdebayes.cli; print(*{'numpy', 'numba', 'h5py', 'rich'} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", script]).split()
