import tomllib

import numpy as np
import pytest
from scipy import integrate, special

import spdebayes
from spdebayes import InputError, models
from spdebayes.engine.approximation.optimise import find_map
from tests.models.functions.cases import build

KINDS = ["regression", "binary", "counts", "points", "density"]
X = np.random.default_rng(0).beta(2, 3, 150)
Y = np.random.default_rng(1).poisson(1 + 4 * X)


@pytest.mark.parametrize("kind", KINDS)
def test_templates_run_and_recover_their_truth(kind, tmp_path):
    spdebayes.run(tomllib.loads(models.family(kind).TEMPLATE) | {"seed": 1}, tmp_path / "run.h5")
    run = spdebayes.load(tmp_path / "run.h5")
    (curve,) = run.problem().curves(run.subsample(most=500))
    assert run.converged and np.all(np.abs(curve.values.mean(0) - curve.truth) < 6 * curve.values.std(0))
    other = run.problem().redraw(np.random.default_rng(5))
    assert not np.array_equal(other.x[:9], run.problem().x[:9])
    assert other.target().log_scale != run.problem().target().log_scale or kind in ("binary", "density")


def test_a_skewed_posterior_keeps_its_tail():
    """Three events and a flat prior make the rate Gamma(3): its lower 1% must not go missing."""
    data = {"x": np.arange(100), "y": np.arange(100) < 3}
    model = {"kind": "counts", "data": data, "modes": 1, "prior": [1e6]}
    run = spdebayes.run({"seed": 1, "model": model, "sampler": {"ess": 40_000}})
    shares = np.mean(special.gammainc(3, 100 * np.exp(run.theta[..., 0])) < 0.01, axis=1)
    assert abs(shares.mean() - 0.01) < 5 * shares.std() / np.sqrt(len(shares)) < 0.005


@pytest.mark.parametrize("kind", KINDS)
def test_units_only_rescale_the_model(kind):
    def problem(stretch, shift):
        columns = {"x": stretch * X + shift, "e": np.full(150, stretch), "y": Y}
        columns["y"] = {"regression": stretch * Y + shift, "binary": Y > 2}.get(kind, Y)
        return build(kind, data=columns, **{"exposure": "e"} if kind == "counts" else {})

    def best_curve(problem):
        target = problem.target()
        return problem.curves(target.theta(find_map(target))[None])[0]

    plain, scaled = best_curve(problem(1.0, 0.0)), best_curve(problem(1e3, 5e4))
    expected = {"regression": 1e3 * plain.values + 5e4, "binary": plain.values}.get(kind, plain.values / 1e3)
    assert np.allclose(scaled.x, 1e3 * plain.x + 5e4) and np.allclose(
        scaled.values, expected, rtol=1e-6, atol=0
    )


def test_a_density_integrates_to_one_and_is_zero_outside_its_window():
    problem = build("density", data={"x": X}, modes=20)
    theta = 0.3 * np.random.default_rng(0).standard_normal((3, 20))
    (curve,) = problem.curves(theta)
    assert np.allclose(integrate.simpson(curve.values, x=curve.x), 1, atol=1e-4)
    assert not problem.curves(theta, problem.basis.domain[0])[0].values.any()


def test_a_covariance_matrix_gives_the_gaussian_process(tmp_path):
    covariance = np.exp(-np.abs(np.subtract.outer(X, X)))
    model = {
        "kind": "regression",
        "data": {"x": X, "y": Y},
        "covariance": covariance,
        "sites": "data",
        "noise": 2,
    }
    spdebayes.run({"model": model}, tmp_path / "run.h5")
    problem = spdebayes.load(tmp_path / "run.h5").problem()
    expected = covariance @ np.linalg.solve(covariance + 4 * np.eye(150), Y)
    assert np.allclose(problem.latent(problem.exact().mean, X), expected)


def test_omitted_modes_add_their_prior_variance_and_their_truth():
    """x has the cosine coefficients -2 sqrt(2) / (pi j)**2 for odd j."""
    problem = build("binary", n=10, truth="x", prior="k**-3", modes=8)
    assert np.allclose(problem.truth[:4], [0.5, -(8**0.5) / np.pi**2, 0, -(8**0.5) / (3 * np.pi) ** 2])
    assert np.isclose(problem.omitted(), special.zeta(3, 9) + special.zeta(4, 4.5) / 2 / np.pi**4, rtol=1e-4)
    assert build("binary", n=10, truth="x", prior=1.0, modes=8).omitted() == 0


def test_the_default_number_of_modes_leaves_the_answer_alone():
    keys = {"data": {"x": X, "y": Y}, "prior": "4*k**-3", "noise": 1.0}
    few, many = build("regression", **keys), build("regression", **keys, modes=600)
    laws = [(p.exact(), p.basis.values(few.grid())) for p in (few, many)]
    means, sds = zip(
        *((v @ law.mean, np.sum(v @ law.covariance * v, 1) ** 0.5) for law, v in laws), strict=True
    )
    assert np.abs((means[0] - means[1]) / sds[1]).max() < 0.05 and np.allclose(*sds, rtol=0.02)


def test_any_two_labels_are_binary():
    problem = build("binary", data={"x": X, "y": np.where(Y > 2, "ill", "healthy")})
    assert np.array_equal(problem.y, Y > 2) and "'ill'" in problem.notes[0]


@pytest.mark.parametrize(
    "kind, keys, message",
    [
        ("binary", {}, "not 0 or 1"),
        ("counts", {"data": {"x": X, "y": Y - 0.5}}, "whole numbers"),
        ("counts", {"data": {"x": X, "y": Y, "e": X - 0.5}, "exposure": "e"}, "'e' has .* not positive"),
        ("counts", {"domain": [0, 0.5]}, "outside model.domain"),
        ("counts", {"domain": [1, 0]}, "lower end must come first"),
        ("counts", {"domain": [[0, 1], [0, 1]]}, "x has 1"),
        ("counts", {"data": {"x": 0 * X, "y": Y}}, "only one value"),
        ("counts", {"prior": "matren"}, "did you mean 'matern'"),
        ("counts", {"prior": "1/k"}, "not summable"),
        ("counts", {"prior": "3 - k", "modes": 5}, "at k = 3"),
        ("counts", {"prior": "k**-2", "length": 1}, "model.length has no part"),
        ("counts", {"n": 7}, "150 rows"),
        ("counts", {"modes": 10**6}, "modes"),
        ("counts", {"data": None}, "neither data nor truth"),
        ("counts", {"data": None, "truth": "x"}, "model.n is missing"),
        ("counts", {"data": None, "truth": "99", "n": 5}, "logarithm of the rate"),
        ("points", {"y": "y"}, "unknown model key 'y'"),
    ],
)
def test_bad_input_is_named(kind, keys, message):
    with pytest.raises(InputError, match=message):
        build(kind, **{"data": {"x": X, "y": Y}, **keys})
