import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import integrate, special, stats

import spdebayes
from spdebayes import InputError, Model, UnreliableError
from spdebayes.cli import main
from tests.model_n import CASES, case, spec_of

LINEAR = {"kind": "linear", "n": 20, "prior": [1, 0.25], "forward": [1, 2], "noise": 1, "xbar": [0.5, -1]}


def assert_matches(found, kl, log_sobolev):
    assert found.reliable
    assert abs(found.kl.estimate - kl) < 4.5 * found.kl.se < kl / 2
    assert abs(found.kl.log_sobolev - log_sobolev) < 4.5 * found.kl.log_sobolev_se < log_sobolev / 2


def log_integral(log_density, low=-30, high=30):
    return np.log(integrate.quad(lambda t: np.exp(log_density(t)), low, high, points=[0, 1], limit=200)[0])


@pytest.mark.parametrize("name", CASES)
def test_model_n_matches_quadrature(name):
    given, expected = case(name)
    run = spdebayes.run(spec_of(given) | {"output": {"modes": 0}})
    for hessian, key in (("observed", "hessian"), ("fisher", "fisher")):
        assert_matches(spdebayes.laplace(run, hessian), expected[f"kl_{key}"], expected[f"lsi_{key}"])


def test_a_coarse_spde_run_does_not_bias_kl():
    given, expected = case("model_N_large_n")
    run = spdebayes.run(spec_of(given, kind="spde", scheme="euler", step=0.2, draws=5, chains=64))
    assert_matches(spdebayes.laplace(run), expected["kl_hessian"], expected["lsi_hessian"])


def test_model_n_as_a_users_model_matches_too():
    given, expected = case("model_N_three_modes")
    n, a, b, q, xbar, truth = (np.array(given[key]) for key in ("n", "a", "b", "q", "xbar", "theta_star"))

    def log_likelihood(theta):
        y = theta / q**0.5
        value = np.sum(xbar * y - a * y * y / 2 - np.log(np.cosh(b * y)), axis=1)
        return n * value, n * (xbar - a * y - b * np.tanh(b * y)) / q**0.5

    fisher = n * (a + (b / np.cosh(b * truth / q**0.5)) ** 2) / q
    built_in = spdebayes.laplace(spdebayes.run(spec_of(given))).log_evidence
    for prior in (q, np.diag(q)):
        run = spdebayes.sample(Model(prior, log_likelihood, batched=True, fisher=fisher))
        for hessian, key in (("observed", "hessian"), ("fisher", "fisher")):
            found = spdebayes.laplace(run, hessian, draws=16384)
            assert_matches(found, expected[f"kl_{key}"], expected[f"lsi_{key}"])
            error = np.hypot(found.log_evidence.se, built_in.se)
            assert abs(found.log_evidence.estimate - built_in.estimate) < 4.5 * error


def test_a_gaussian_posterior_has_no_error_and_an_exact_evidence():
    run = spdebayes.run({"model": LINEAR | {"truth": 0.3}})
    evidence = stats.norm(0, np.sqrt(1 + 1 / 20)).logpdf([0.5, -1]).sum()
    for hessian in ("observed", "fisher"):
        found = spdebayes.laplace(run, hessian)
        assert (found.kl.estimate, found.kl.se, found.kl.log_sobolev) == pytest.approx((0, 0, 0), abs=1e-14)
        assert (found.log_evidence.estimate, found.log_evidence.se) == pytest.approx((evidence, 0))
        assert found.bound.explicit == 0


def test_the_gaussian_leaves_out_a_gibbs_potential():
    found = spdebayes.laplace(spdebayes.run({"model": LINEAR | {"truth": 0.3, "potential": {"scale": 4}}}))
    ratio = np.array([21, 84]) / np.array([29, 92])
    assert found.kl.estimate == pytest.approx(np.sum(ratio - 1 - np.log(ratio)) / 2)
    assert found.bound.explicit > found.kl.log_sobolev > found.kl.estimate


def test_far_from_gaussian_the_recentred_reference_carries_the_bridge():
    """300 empty Poisson cells, where draws of the Laplace Gaussian never meet the posterior's."""
    cells, rate = 300, 0.3
    model = Model(np.full(cells, 2.0), lambda t: (-rate * np.exp(t).sum(1), -rate * np.exp(t)), batched=True)
    found = spdebayes.laplace(spdebayes.sample(model), draws=8000)
    grid = np.linspace(-14, 8, 4001)
    log_joint = stats.norm(0, 2**0.5).logpdf(grid) - rate * np.exp(grid)
    evidence = np.log(np.trapezoid(np.exp(log_joint), grid))
    mode = found.map[0]
    assert mode / 2 == pytest.approx(-rate * np.exp(mode))
    log_gaussian = stats.norm(mode, (0.5 + rate * np.exp(mode)) ** -0.5).logpdf(grid)
    kl = np.trapezoid(np.exp(log_joint - evidence) * (log_joint - evidence - log_gaussian), grid)
    assert found.reliable and abs(found.kl.estimate - cells * kl) < 4.5 * found.kl.se < 1
    assert abs(found.log_evidence.estimate - cells * evidence) < 4.5 * found.log_evidence.se < 0.5


@pytest.mark.parametrize("law", ["gaussian", "uniform", "laplace"])
@pytest.mark.parametrize("has_gradient", [True, False])
def test_the_evidence_of_a_poisson_level_under_each_prior(law, has_gradient):
    def log_likelihood(theta):
        value = 3 * theta[:, 0] - np.exp(theta[:, 0])
        return (value, 3 - np.exp(theta)) if has_gradient else value

    prior = {
        "gaussian": stats.norm(0.5, 2),
        "uniform": stats.uniform(0.5 - 12**0.5, 48**0.5),
        "laplace": stats.laplace(0.5, 2**0.5),
    }[law]
    run = spdebayes.sample(Model([4.0], log_likelihood, 0.5, batched=True, prior_law=law))
    evidence = log_integral(lambda t: 3 * t - np.exp(t) + prior.logpdf(t), *np.clip(prior.support(), -30, 9))
    found = spdebayes.laplace(run)
    assert abs(found.log_evidence.estimate - evidence) < 4.5 * found.log_evidence.se < 0.1
    assert (found.kl.log_sobolev is None) == (not has_gradient)


def test_a_file_needs_the_model_that_made_it_and_is_left_unchanged(tmp_path):
    source = (
        "import numpy as np, spdebayes\ndef make(n, rng):\n y = rng.poisson(3, 2)\n"
        " return spdebayes.Model([1, 1], lambda t: (t @ y - np.exp(t).sum(1), y - np.exp(t)), batched=True)"
    )
    (tmp_path / "model.py").write_text(source)
    (tmp_path / "other.py").write_text(source.replace("rng.poisson(3, 2)", "np.array([50, 60])"))
    path = tmp_path / "run.h5"
    run = spdebayes.run({"model": {"kind": "python", "factory": f"{tmp_path}/model.py:make"}}, path)
    before = path.read_bytes()

    def command(*options):
        return CliRunner().invoke(main, ["laplace", str(path), "--json", *options])

    for options, message in (((), "--model"), (("--model", f"{tmp_path}/other.py:make"), "differs")):
        refused = command(*options)
        assert refused.exit_code == 2 and message in refused.stderr
    printed = json.loads(command("--model", f"{tmp_path}/model.py:make").stdout)
    assert printed == spdebayes.laplace(run).to_dict()
    assert {"estimate", "se", "log_sobolev"} <= printed["kl"].keys() and printed["log_evidence"]["se"] > 0
    assert path.read_bytes() == before


def test_threads_do_not_change_the_figures():
    run = spdebayes.run(spec_of(case("model_N_three_modes")[0]))
    assert spdebayes.laplace(run, threads=1).to_dict() == spdebayes.laplace(run, threads=2).to_dict()


def test_what_cannot_be_answered_is_refused():
    given = case("model_N_small_n")[0]
    with pytest.raises(UnreliableError, match="not converged"):
        spdebayes.laplace(spdebayes.run(spec_of(given, draws=3)))
    run = spdebayes.run(spec_of(given | {"theta_star": None}))
    for options, message in (
        ({"hessian": "fisher"}, "model.truth"),
        ({"hessian": "fischer"}, "did you mean"),
        ({"draws": 3}, "draws"),
    ):
        with pytest.raises(InputError, match=message):
            spdebayes.laplace(run, **options)


def test_single_precision_gives_the_kl_of_double():
    rng = np.random.default_rng(0)
    design = rng.standard_normal((1000, 12))
    counts = rng.poisson(np.exp(design[:, 0] / 2))

    def measured(kind):
        matrix, y = design.astype(kind), counts.astype(kind)

        def log_likelihood(theta):
            f = theta.astype(kind) @ matrix.T + kind(30) - kind(30)  # as rough as a long computation
            return (y * f - np.exp(f)).sum(1), (y - np.exp(f)) @ matrix

        run = spdebayes.sample(Model(np.full(12, 0.01), log_likelihood, 0.1, batched=True))
        return spdebayes.laplace(run).kl

    single, double = measured(np.float32), measured(np.float64)
    assert abs(single.estimate - double.estimate) < 4.5 * np.hypot(single.se, double.se) < double.estimate / 2


def test_the_evidence_integrates_over_a_free_hyperparameter():
    x = np.linspace(0, 1, 30)
    model = {
        "kind": "counts",
        "data": {"x": x, "y": np.round(3 + 2 * np.sin(5 * x))},
        "modes": 8,
        "length": 0.3,
    }

    def evidence(amplitude):
        return spdebayes.laplace(spdebayes.run({"model": model | {"amplitude": amplitude}})).log_evidence

    scores, weights = np.polynomial.hermite_e.hermegauss(9)
    fixed = [evidence(0.5 * np.exp(0.5 * score)) for score in scores]
    exact = special.logsumexp([found.estimate for found in fixed], b=weights / weights.sum())
    free = evidence({"median": 0.5, "spread": 0.5})
    assert abs(free.estimate - exact) < 4.5 * np.hypot(free.se, max(found.se for found in fixed)) < 0.1
