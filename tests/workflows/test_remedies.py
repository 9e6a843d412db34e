"""What a message advises has to work."""

import tomllib

import numpy as np
import pytest
from scipy import sparse, stats

import spdebayes
from spdebayes.io.spec import load_spec
from spdebayes.models import from_spec

LARGE = {"kind": "inverse", "forward": sparse.eye(5000), "noise": 0.1, "prior": 1.0, "truth": 1.0}
LATE = {"sampler.max_time": 1e-9}


def template(kind):
    return tomllib.loads(spdebayes.init(kind))


def test_resume_is_advised_only_for_a_run_in_a_file(tmp_path):
    assert "resume" not in " ".join(spdebayes.run(template("logcosh"), overrides=LATE).reasons)
    spdebayes.run(template("logcosh"), tmp_path / "run.h5", overrides=LATE)
    assert "`resume`" in str(spdebayes.load(tmp_path / "run.h5"))


def test_resume_is_not_advised_without_the_operator(tmp_path):
    run = spdebayes.run({"model": LARGE, "sampler": {"chains": 4}}, tmp_path / "run.h5", overrides=LATE)
    assert "time limit" in str(run) and "resume" not in " ".join(run.reasons + run.notes)


def test_a_problem_says_how_it_is_resumed():
    specs = template("inverse"), template("python"), {"model": LARGE}
    options = [from_spec(load_spec(spec)).resume_options for spec in specs]
    assert options == ["", " --model FILE.py:MAKE", None]


def test_only_keys_that_were_given_are_to_be_left_out():
    run = spdebayes.run(
        template("linear"), overrides={"sampler.kind": "spde", "sampler.step": 1e-9, "sampler.draws": 2}
    )
    assert "raise sampler.step and sampler.draws, or leave that out" in run.reasons[0]


def test_the_inverse_template_runs_without_its_noise_and_laplace_gives_the_evidence():
    spec = template("inverse")
    del spec["model"]["noise"]
    run = spdebayes.run(spec)
    problem, scores = run.problem(), np.linspace(-7, 7, 1401)
    signal, prior = problem.forward * problem.prior_variance @ problem.forward.T, problem.settings.noise
    densities = [
        stats.multivariate_normal.pdf(problem.y, cov=signal + noise**2 / problem.n * np.eye(4))
        for noise in prior.median * np.exp(prior.spread * scores)
    ]
    found = spdebayes.laplace(run)
    assert found.kl.estimate == pytest.approx(0, abs=1e-9)
    exact = np.log(np.trapezoid(densities * stats.norm.pdf(scores), scores))
    assert found.log_evidence.estimate == pytest.approx(exact, abs=0.01 + found.log_evidence.se)
