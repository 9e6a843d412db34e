import json
import math

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

import spdebayes
from spdebayes.cli import main
from spdebayes.engine.approximation.optimise import find_map
from spdebayes.engine.samplers import langevin
from tests.model_n import CASES, case, spec_of
from tests.models.contract import problem_of
from tests.quadrature import definition, marginals

LINEAR = {"kind": "linear", "n": 1000, "prior": "k**-2", "noise": "k**-2", "truth": "k**-2", "modes": 16}
SPDE = {"kind": "spde", "chains": 4096, "step": 0.25, "draws": 60}
LIMIT = 4.5
"""Standard errors."""


def analyze(model=LINEAR, delta=None, **sampler):
    return spdebayes.analyze(spdebayes.run({"model": model, "sampler": sampler}), delta)


def worst_error_over_time(found):
    return max(np.max(np.abs(order.estimate - order.exact) / order.se) for order in found.history[:2])


@pytest.mark.parametrize("start", ["truth", "prior", "1/k"])
@pytest.mark.parametrize("scheme", ["exponential", "euler"])
def test_chains_follow_the_exact_law_over_time(scheme, start):
    found = analyze(LINEAR | {"forward": "1+1/k"}, **SPDE, scheme=scheme, start=start)
    assert worst_error_over_time(found) < LIMIT
    for order in found.history if scheme == "exponential" else ():
        assert np.all((order.exact <= order.bound) & (order.bound <= order.envelope * (1 + 1e-6)))


def test_an_integrator_at_half_speed_fails_the_same_test(monkeypatch):
    right = langevin.coefficients
    monkeypatch.setattr(langevin, "coefficients", lambda scheme, rate, step: right(scheme, rate, step / 2))
    assert worst_error_over_time(analyze(**SPDE)) > 2 * LIMIT


@pytest.mark.parametrize("sampler", [SPDE, {"kind": "spde"}, {}, {"chains": 4, "draws": 4000}])
def test_posterior_figures_agree_with_the_exact_ones_omitted_modes_included(sampler):
    found = analyze(LINEAR | {"modes": 2}, **sampler)
    radius = found.radius
    assert found.converged
    assert found.omitted > 0.1 * found.moments[0].exact ** 2
    assert radius.lower < radius.estimate < radius.upper < radius.bound
    assert abs(radius.estimate - radius.exact) < LIMIT * (radius.upper - radius.lower) / 3.92
    for moment in found.moments[:2]:
        assert abs(moment.estimate - moment.exact) < LIMIT * moment.se
        assert moment.exact < moment.bound


def test_a_distant_start_does_not_leak_into_the_posterior():
    found = analyze(**SPDE | {"start": 50.0, "draws": 100})
    assert 0 < found.stationary_draws < found.draws
    assert abs(found.moments[0].estimate - found.moments[0].exact) < LIMIT * found.moments[0].se


def one_mode(name):
    given, expected = case(name)
    xbar = math.sqrt(given["q"] / (given["mu"] * given["n"])) * given["xi"]
    model = {key: given[key] for key in ("n", "mu", "a")} | {"prior": [given["q"]], "xbar": [xbar]}
    return model | {"kind": "quartic" if name == "model_W6" else "phase-retrieval"}, expected


@pytest.mark.parametrize("name", ["model_W6", "model_W4"])
@pytest.mark.parametrize("kind", ["auto", "spde"])
def test_weakly_concave_models_match_quadrature(name, kind):
    model, expected = one_mode(name)
    run = spdebayes.run({"model": model, "sampler": {"kind": kind}})
    for moment in spdebayes.analyze(run).moments[:2]:
        assert abs(moment.estimate - expected[f"r{moment.p}"] ** (1 / moment.p)) < LIMIT * moment.se
    means = run.theta[:, run.first_stationary_draw :, 0].mean(1)
    assert abs(means.mean() - expected.get("mean", 0.0)) < LIMIT * stats.sem(means)


def test_the_default_step_resolves_two_narrow_wells():
    model = {"kind": "phase-retrieval", "n": 1e6, "a": 1, "prior": [1.0], "xbar": [0.0025]}
    x, weights = marginals(problem_of(model), 20001)
    moment = analyze(model, kind="spde").moments[0]
    assert abs(moment.estimate - math.sqrt(np.sum(weights * x**2))) < LIMIT * moment.se


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("kind", ["auto", "spde"])
def test_logcosh_matches_quadrature(name, kind):
    given, expected = case(name)
    run = spdebayes.run(spec_of(given, kind=kind))
    moment, problem = spdebayes.analyze(run).moments[0], run.problem()
    assert abs(moment.estimate - math.sqrt(expected["r2"])) < LIMIT * moment.se
    assert np.sum((find_map(problem.target()) - problem.truth) ** 2) == pytest.approx(expected["map_error2"])


@pytest.mark.parametrize("power", [1.5, 2, 4])
@pytest.mark.parametrize("kind", ["auto", "spde"])
def test_a_gibbs_prior_matches_quadrature(power, kind):
    model = {"kind": "logcosh", "n": 3, "prior": [1, 0.5], "truth": [0.5, -0.5], "xbar": [2.0, -0.5]}
    model |= {"potential": {"scale": 2, "power": power}}
    x = np.linspace(-4, 4, 601)
    first, second = definition(problem_of(model), np.array([x, x]))
    weights = np.exp(first[:, None] + second - 2 * np.hypot(x[:, None], x) ** power)
    exact = math.sqrt(np.sum(weights * ((x[:, None] - 0.5) ** 2 + (x + 0.5) ** 2)) / weights.sum())
    moment = analyze(model, kind=kind).moments[0]
    assert abs(moment.estimate - exact) < LIMIT * moment.se


def test_without_a_truth_the_centre_is_the_posterior_mean():
    found = analyze(LINEAR | {"truth": None, "xbar": [1.0] * 16}, **SPDE)
    assert (found.centre, found.radius.bound) == ("posterior mean", None)
    assert found.moments[0].exact == pytest.approx(math.pi / math.sqrt(6 * 1001))
    assert abs(found.moments[0].estimate - found.moments[0].exact) < LIMIT * found.moments[0].se
    assert "from the posterior mean" in str(found)


def test_a_delta_beyond_the_draws_has_no_estimate():
    found = analyze(delta=1e-9)
    assert (found.radius.estimate, found.radius.upper) == (None, None)
    assert found.radius.lower < found.radius.exact < found.radius.bound
    assert "use more chains" in found.notes[-1]


def command(*words):
    done = CliRunner().invoke(main, ["analyze", *map(str, words)])
    return done.exit_code, done


@pytest.mark.parametrize(
    ("model", "sampler", "cause"),
    [
        (LINEAR | {"forward": "1/k", "noise": 1}, SPDE, "not yet stationary"),
        (LINEAR, SPDE | {"scheme": "euler", "step": 0.5}, "biases"),
    ],
)
def test_what_is_not_the_posterior_exits_3_with_time_t_figures(tmp_path, model, sampler, cause):
    spdebayes.run({"model": model, "sampler": sampler, "output": {"modes": 0}}, tmp_path / "run.h5")
    status, done = command(tmp_path / "run.h5", "--json")
    found = json.loads(done.stdout)
    assert (status, found["converged"]) == (3, False)
    assert cause in found["reasons"][0]
    assert {found["radius"][key] for key in ("estimate", "lower", "upper")} == {None}
    assert {moment[key] for moment in found["moments"] for key in ("estimate", "se")} == {None}
    assert abs(found["final"][0]["estimate"] - found["final"][0]["exact"]) < LIMIT * found["final"][0]["se"]
    assert cause in command(tmp_path / "run.h5")[1].stdout


def test_a_file_gives_what_memory_gives(tmp_path):
    spec = {"model": LINEAR, "sampler": SPDE | {"chains": 500, "draws": 777}, "bounds": {"delta": 0.2}}
    spdebayes.run(spec, tmp_path / "run.h5")
    status, done = command(tmp_path / "run.h5", "--json")
    assert status == 0
    assert json.loads(done.stdout) == spdebayes.analyze(spdebayes.run(spec), 0.2).to_dict()
    assert json.loads(done.stdout)["final"][0]["time"] == 777 * 0.25
    assert command(tmp_path / "run.h5", "--delta", 0)[0] == command(tmp_path / "absent.h5")[0] == 2


def test_a_run_with_no_draw_says_so(tmp_path):
    spec = {"model": LINEAR, "sampler": SPDE | {"warmup": 10**8, "max_time": 1e-6}}
    spdebayes.run(spec, tmp_path / "run.h5")
    status, done = command(tmp_path / "run.h5")
    assert status == 3
    assert "holds no draw yet" in done.stderr


def test_a_users_model_needs_no_theory_and_no_code(tmp_path):
    model = spdebayes.Model(prior=[1.0, 1.0], log_likelihood=lambda x: (-1.5 * x @ x, -3 * x))
    spdebayes.sample(model, seed=1, output=tmp_path / "run.h5")
    found = spdebayes.analyze(tmp_path / "run.h5")
    assert (found.radius.exact, found.radius.bound, found.history) == (None, None, None)
    assert abs(found.moments[0].estimate - math.sqrt(0.5)) < LIMIT * found.moments[0].se


def test_a_folder_is_merged_as_a_study(tmp_path):
    study = spdebayes.study(
        {"model": LINEAR, "study": {"n": [100, 1000], "replicates": 80}}, tmp_path / "study"
    )
    assert json.loads(command(tmp_path / "study", "--json")[1].stdout)["rows"] == study.to_dict()["rows"]
