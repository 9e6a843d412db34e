import itertools
import warnings

import numpy as np
import pytest

import spdebayes
from spdebayes import InputError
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
