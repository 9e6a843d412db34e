import itertools
import json
import os
import warnings

import numpy as np
import pytest
from click.testing import CliRunner

import spdebayes
from spdebayes import InputError
from spdebayes.cli import main
from spdebayes.engine import loop

MODEL = {"kind": "linear", "n": 100, "modes": 3, "prior": "k**-2", "truth": "k**-2"}


@pytest.fixture
def ticking(monkeypatch):
    """A second passes whenever the run loop looks at the clock."""
    monkeypatch.setattr(loop.clock, "now", itertools.count().__next__)


def test_force_never_overwrites_the_spec(tmp_path):
    path = tmp_path / "spec.toml"
    path.write_text(text := spdebayes.init("linear"))
    with pytest.raises(InputError, match="the spec itself"):
        spdebayes.run(path, path, force=True)
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        ({"model.prior": "9**9**9"}, "must be finite"),
        ({"sampler.kind": "nuts"}, "choose from auto, hmc, mala, pcn, spde"),
        ({"sampler.kind": "spde", "sampler.scheme": "eular"}, "did you mean 'euler'"),
        ({"sampler.kind": "spde", "sampler.step": 1e-320}, "would need"),
    ],
)
def test_a_refusal_names_a_remedy_and_warns_of_nothing_else(overrides, cause):
    with warnings.catch_warnings(), pytest.raises(InputError, match=cause):
        warnings.simplefilter("error")
        spdebayes.run({"model": MODEL}, overrides=overrides)


def test_a_name_too_long_for_a_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="too long"):
        spdebayes.run({"model": MODEL}, tmp_path / ("a" * 300))


def test_trajectories_cut_short_are_not_the_answer_until_resumed(tmp_path, ticking, monkeypatch):
    sampler = {"kind": "spde", "chains": 8, "step": 5.0, "draws": 40, "max_time": 30}
    run = spdebayes.run({"model": MODEL, "sampler": sampler}, tmp_path / "run.h5")
    assert 0 < run.draws < 40 and not run.reliable and "time limit" in run.notes[-1]
    monkeypatch.undo()
    run = spdebayes.resume(run)
    assert run.draws == 40 and run.reliable and not run.notes


def test_a_run_that_stored_no_draw_in_its_time_has_not_converged(ticking):
    run = spdebayes.run({"model": MODEL, "sampler": {"thin": 10**6, "max_time": 1000}})
    assert run.draws == 0 and not run.converged and "time limit" in run.reasons[-1]


def test_distances_lost_to_rounding_are_not_reported():
    found = spdebayes.analyze(spdebayes.run({"model": MODEL | {"n": 1e34}}))
    assert not found.converged and found.radius.estimate is None and "rounding" in found.reasons[0]


def test_data_whose_modes_are_out_of_order_are_refused(tmp_path):
    (tmp_path / "xbar.csv").write_text("k,xbar\n3,0.1\n2,0.2\n1,0.3\n")
    with pytest.raises(InputError, match="column k"):
        spdebayes.run({"model": MODEL | {"xbar": tmp_path / "xbar.csv"}})


@pytest.mark.parametrize(
    "prior", [{"prior": [[2.0, 1.0], [1.0, 3.0]]}, {"prior": [2.0, 3.0], "prior_law": "laplace"}]
)
def test_chains_start_at_the_truth_under_any_prior(prior):
    model = spdebayes.Model(log_likelihood=lambda t: -t @ t, prior_mean=0.5, truth=[1.0, -2.0], **prior)
    run = spdebayes.sample(model, start="truth", step=1e-9, warmup=0, draws=1, chains=2)
    assert np.allclose(run.theta, [1.0, -2.0], atol=1e-6)


def test_a_resumed_run_looks_up_after_one_iteration(tmp_path, monkeypatch):
    """With a slow solver, a longer first block could outlast every job that resumes it."""
    run = spdebayes.run({"model": MODEL, "sampler": {"draws": 10}}, tmp_path / "run.h5")
    monkeypatch.setattr(loop.clock, "now", lambda: 0.0)
    blocks = []
    monkeypatch.setattr(loop, "next_block", lambda iterations, _: blocks.append(iterations) or 1000)
    spdebayes.resume(run, draws=200)
    assert blocks[0] == 1


FACTORY = """
import os, signal
import spdebayes

def make(n, rng, parent=None):
    print("from Python")
    os.write(1, b"from a solver")
    calls = []

    def log_likelihood(theta):
        calls.append(1)
        if os.getpid() != (parent or os.getpid()) and len(calls) == 400:
            os.kill(os.getpid(), signal.SIGINT)
        return -theta @ theta, -2 * theta

    return spdebayes.Model([1.0], log_likelihood)
"""


def users_command(folder, *words):
    (folder / "model.py").write_text(FACTORY)
    (folder / "spec.toml").write_text('[model]\nkind = "python"\nfactory = "model.py:make"\n')
    command = ["run", folder / "spec.toml", "-o", folder / "run.h5", "--set", "sampler.chains=16", *words]
    return CliRunner().invoke(main, list(map(str, command)))


def test_a_model_that_prints_leaves_the_json_alone(tmp_path, capfd):
    result = users_command(tmp_path, "--json")
    assert json.loads(result.stdout)["converged"] and "from Python" in result.stderr
    assert capfd.readouterr() == ("", "from a solver")


def test_workers_leave_a_signal_to_their_parent(tmp_path):
    result = users_command(tmp_path, "--processes", 2, "--set", f"model.params.parent={os.getpid()}")
    assert result.exit_code == 0, result.output
