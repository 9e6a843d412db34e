"""The rule that stands in for the data, and the guard that checks it."""

import numpy as np
import pytest

import spdebayes
from spdebayes.models.functions import exponential
from spdebayes.models.priors import quadrature
from tests.models.functions.cases import build

RNG = np.random.default_rng(0)
DESIGNS = {
    "uniform": RNG.random(5000),
    "clustered": np.append(RNG.lognormal(-4, 1, 4997).clip(0, 1), [0.7, 0.93, 1]),
    "gappy": np.append(0.2 * RNG.random(2500), 0.9 + 1e-4 * RNG.random(2500)),
    "tied": RNG.integers(0, 41, 5000) / 40,
}


def spec(kind, x, **sampler):
    rng, f = np.random.default_rng(1), np.sin(9 * x)
    y = rng.poisson(np.exp(f)) if kind == "counts" else rng.random(len(x)) < 1 / (1 + np.exp(-f))
    model = {"kind": kind, "data": {"x": x, "y": y}, "domain": [0, 1], "modes": 64}
    prior = {"amplitude": 5.0, "length": 0.05}
    return {"seed": 1, "model": model | prior, "sampler": sampler}


def exact_error(run):
    """The sd of the potential less the plain sum over every row, on draws that the guard did not see."""
    problem, theta = run.problem(), run.theta[:, -1]
    f = problem.latent(theta, problem.x)
    total = (np.exp(f) if problem.settings.kind == "counts" else np.logaddexp(0, f)).sum(1) - f @ problem.y
    return np.std(problem.target().potential(theta.T)[0] - total)


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("kind", ["binary", "counts"])
def test_the_reduction_is_positive_small_and_accurate(kind, design):
    run = spdebayes.run(spec(kind, DESIGNS[design], ess=400))
    rule = run.problem().point_values.rule
    assert run.converged and rule.weights.min() > 0 and np.isclose(rule.weights.sum(), 5000)
    assert len(rule.nodes) <= 8 * 64
    assert exact_error(run) < 1 / np.sqrt(400)


def test_the_size_of_the_rule_does_not_follow_the_rows():
    sizes = [
        len(build("binary", n=n, truth="x", modes=32, prior="k**-3").point_values.rule.nodes)
        for n in (2000, 300_000)
    ]
    assert max(sizes) <= 4 * 32


def test_ties_are_recovered_exactly():
    problem = build(**spec("binary", DESIGNS["tied"])["model"])
    rule = problem.point_values.rule
    heavy = rule.weights > 1e-6
    assert np.allclose(rule.nodes[heavy, 0], np.arange(41) / 40)
    assert np.allclose(rule.weights[heavy], np.bincount(np.rint(40 * problem.x[:, 0]).astype(int)))


@pytest.mark.parametrize("sampler", [{}, {"warmup": 0, "start": "map", "draws": 60}])
def test_a_coarse_rule_is_refined(monkeypatch, sampler):
    monkeypatch.setattr(quadrature, "NODES_PER_MODE", 0.3)
    given = spec("counts", DESIGNS["uniform"], **sampler)
    first, run = build(**given["model"]).level, spdebayes.run(given)
    assert run.problem().level > first + 1 and exact_error(run) < 0.015


def test_a_refined_run_resumes_to_the_same_draws(monkeypatch, tmp_path):
    monkeypatch.setattr(quadrature, "NODES_PER_MODE", 0.3)
    whole = spdebayes.run(spec("binary", DESIGNS["uniform"], draws=12, chains=32))
    spdebayes.run(spec("binary", DESIGNS["uniform"], draws=5, chains=32), tmp_path / "run.h5")
    assert np.array_equal(spdebayes.resume(tmp_path / "run.h5", draws=12).theta[:], whole.theta)


def test_a_rule_that_cannot_be_mended_fails_the_run(monkeypatch):
    monkeypatch.setattr(quadrature, "NODES_PER_MODE", 0.3)
    monkeypatch.setattr(exponential.ExponentialProblem, "can_refine", lambda _self: False)
    run = spdebayes.run(spec("binary", DESIGNS["uniform"], ess=400))
    assert not run.converged and "quadrature" in run.reasons[-1]
