"""New combinations of parts work in every verb: the gamma likelihood, and a sum of smooths."""

import numpy as np
import pytest
from scipy import special, stats

import spdebayes
import spdebayes.plots
from spdebayes import InputError
from tests.models.functions.cases import build, prior_draws

RNG = np.random.default_rng(0)
A, B, C = RNG.random((3, 600))
SUM = np.sin(6 * A) + 2 * (B - 0.5) ** 2
TABLE = {"a": A, "b": B, "c": C, "y": SUM + 0.3 * RNG.standard_normal(600)}
TABLE["cost"] = RNG.gamma(2, np.exp(np.sin(6 * A)) / 2)
GAMMA = {"kind": "regression", "family": "gamma", "data": TABLE, "x": "a", "y": "cost"}
TWO = {"kind": "regression", "data": TABLE, "modes": 32, "terms": [{"x": "a"}, {"x": "b"}]}
THREE = TWO | {"terms": [{"x": "a"}, {"x": ["b", "c"]}]}


@pytest.mark.parametrize("modes, weights", [(12, 0.5 + C), (70, np.exp(12 * C - 6)), (12, np.ceil(3 * C))])
def test_the_gamma_likelihood_is_scipys_with_weights_as_precisions(modes, weights):
    problem = build(**GAMMA | {"data": TABLE | {"w": weights}}, weights="w", modes=modes, prior="k**-3")
    problem.refine(3)
    for dispersion in (1e-4, 0.3, 5.0):
        target, theta = problem.given({"dispersion": dispersion}), prior_draws(problem, 3) / 2
        scale = dispersion / weights * np.exp(problem.latent(theta.T, problem.x))
        exact = stats.gamma.logpdf(TABLE["cost"], weights / dispersion, scale=scale).sum(1)
        np.testing.assert_allclose(target.log_scale - target.potential(theta)[0], exact, rtol=1e-6)


def test_a_constant_gamma_mean_matches_quadrature():
    y = TABLE["cost"][:8]
    prior = {"modes": 1, "prior": [1.0], "mean": 0.0, "dispersion": stats.expon()}
    run = spdebayes.run({"model": GAMMA | {"data": {"a": A[:8], "cost": y}} | prior})
    f, dispersion = np.linspace(-4, 4, 400)[:, None], np.linspace(0.005, 12, 2400)
    logs = sum(stats.gamma.logpdf(value, 1 / dispersion, scale=dispersion * np.exp(f)) for value in y)
    logs += stats.norm.logpdf(f) - dispersion + np.log((f[1] - f[0]) * 0.005)
    weights = special.softmax(logs)
    for draws, exact in ((run.theta, f), (run.posterior["dispersion"], dispersion)):
        assert abs(draws.mean() - np.sum(weights * exact)) < 5 * draws.std() / run.summary.ess**0.5
    evidence = spdebayes.laplace(run).log_evidence
    assert abs(evidence.estimate - special.logsumexp(logs)) < 5 * evidence.se


def test_a_sum_of_smooths_is_the_sum_of_their_gaussian_processes():
    terms = [{"x": "a", "length": 0.3, "amplitude": 1.0}, {"x": "b", "length": 0.5, "amplitude": 0.4}]
    fixed = {"noise": 0.3, "mean": 0.0, "mean_sd": 2.0, "domain": [-3, 4], "window": [0, 1], "modes": 400}
    problem = build(**TWO | fixed | {"terms": terms})
    covariance = 4 + 0.09 * np.eye(600)
    for x, term in zip((A, B), terms, strict=True):
        r = 3**0.5 * np.abs(np.subtract.outer(x, x)) / term["length"]
        covariance += term["amplitude"] ** 2 * (1 + r) * np.exp(-r)
    assert problem.target().log_scale == pytest.approx(
        stats.multivariate_normal.logpdf(TABLE["y"], cov=covariance), abs=0.05
    )


@pytest.mark.parametrize(
    "model, at, truth",
    [
        (GAMMA, [0.2, 0.7], np.exp(np.sin([1.2, 4.2]))),
        (TWO, {"b": [0.5, 0.1], "a": [0.2, 0.7]}, np.sin([1.2, 4.2]) + np.array([0, 0.32])),
        (THREE, [[0.2, 0.5, 0.3], [0.7, 0.1, 0.6]], np.sin([1.2, 4.2]) + np.array([0, 0.32])),
    ],
    ids=["gamma", "two smooths", "a curve and a surface"],
)
def test_run_laplace_predict_and_report(model, at, truth, tmp_path):
    run = spdebayes.run({"model": model}, tmp_path / "run.h5")
    assert run.reliable, (run.reasons, run.findings)
    band = spdebayes.predict(tmp_path / "run.h5", at, table=tmp_path / "at.csv").band
    assert np.all(np.abs(band.mean - truth) < 5 * band.sd) and np.all(band.sd < 0.15 * np.maximum(truth, 1))
    assert len(spdebayes.predict(run).curve) > 5
    assert spdebayes.laplace(tmp_path / "run.h5").reliable
    report = spdebayes.report(tmp_path / "run.h5", tables=tmp_path / "tables")
    curves = [name for name in report.tables if "curve-" in name]
    assert report.sound and len(curves) == len(model.get("terms", [None]))
    assert spdebayes.resume(tmp_path / "run.h5", draws=run.draws + 5).draws == run.draws + 5


@pytest.mark.parametrize(
    "model",
    [
        {"kind": "regression", "family": "gamma", "truth": "cos(pi*x)", "dispersion": {"median": 0.5}},
        {"kind": "counts", "terms": [{"truth": "1 + cos(pi*x)"}, {"truth": "0.5 - cos(2*pi*x)"}]},
    ],
    ids=["gamma", "two smooths"],
)
def test_a_study_finds_the_parametric_rate(model):
    spec = {"model": model | {"prior": [1.0] * 4}}
    study = {"n": [300, 3000], "replicates": 40, "delta": 0.3, "norm": ["H", "L2"]}
    result = spdebayes.study(spec | {"study": study})
    assert result.reliable
    for slope in result.slopes:
        assert abs(slope.estimate + 0.5) < 2.5 * (slope.upper - slope.lower) / 2


def test_fit_takes_the_family():
    fit = spdebayes.fit("regression", TABLE, x="a", y="cost", family="gamma")
    (dispersion,) = (each for each in fit.hyperparameters if each.name == "dispersion")
    assert abs(dispersion.median - 0.5) < 1.25 * (dispersion.upper - dispersion.lower) < 0.2
    assert np.all(np.abs(fit.band.mean - np.exp(np.sin(6 * fit.band.x))) < 5 * fit.band.sd)


@pytest.mark.parametrize("option", [{"noise": 1.0}, {"correlated": True}])
def test_fit_says_which_options_need_gaussian_noise(option):
    with pytest.raises(InputError, match="is for Gaussian noise"):
        spdebayes.fit("regression", TABLE, x="a", y="cost", family="gamma", **option)


def test_a_shared_key_goes_to_the_terms_that_can_use_it():
    curve, surface = build(**THREE, aspect=2.0).settings.terms
    assert (curve.aspect, surface.aspect) == (None, 2.0)
    first, second = build(**TWO | {"terms": [{"x": "a"}, {"x": "b", "prior": "k**-3"}]}, length=0.3).terms
    assert (first.medians["length_1"], second.medians) == (0.3, {})


def test_each_term_is_plotted_against_its_own_columns():
    run = spdebayes.run({"model": THREE})
    panels = [ax for ax in spdebayes.plots.curve(run, draws=3).axes if ax.get_xlabel()]
    assert [(ax.get_xlabel(), ax.get_ylabel()) for ax in panels] == [("a", "f1"), ("b", "c"), ("b", "c")]
    x, mean = spdebayes.plots.curve(run, "f1").axes[0].lines[0].get_data()
    assert np.abs(mean - np.sin(6 * x) + np.sin(6 * x).mean()).max() < 0.3


def test_a_finding_names_the_term_that_has_too_few_modes():
    data = TABLE | {"y": TABLE["y"] + np.sin(40 * B)}
    run = spdebayes.run({"model": TWO | {"data": data, "terms": [{"x": "a"}, {"x": "b", "modes": 22}]}})
    assert any(finding.startswith("in term 2, 22 modes") for finding in run.findings)


def test_a_dispersion_that_is_too_small_is_a_finding():
    (finding,) = spdebayes.run(
        {"model": GAMMA | {"dispersion": 0.1, "length": 0.3, "amplitude": 1.0}}
    ).findings
    assert "leave dispersion free" in finding


def test_what_fit_estimates_is_not_stored_as_observed():
    rng = np.random.default_rng(1)
    x = rng.random(800)
    y = np.sin(6 * x) + 0.05 * np.exp(3 * x) * rng.standard_normal(800)
    problem = spdebayes.fit("regression", x=x, y=y, correlated=False).run.problem()
    kept = problem.observed()
    assert problem.settings.uneven and not np.array_equal(problem.y, y)
    assert np.array_equal(kept["x"], x) and np.array_equal(kept["y"], y) and "weights" not in kept


@pytest.mark.parametrize(
    "model, message",
    [
        (GAMMA | {"y": "y"}, "not positive"),
        (GAMMA | {"family": "gama"}, "did you mean 'gamma'"),
        (GAMMA | {"noise": 1.0}, "noise"),
        (GAMMA | {"data": {"a": A, "cost": np.ones(600)}}, "give model.dispersion"),
        (GAMMA | {"dispersion": stats.norm()}, "is positive"),
        (GAMMA | {"dispersion": stats.poisson(2)}, "continuous"),
        (GAMMA | {"dispersion": {"distribution": "gama"}}, "did you mean 'gamma'"),
        (GAMMA | {"dispersion": {"distribution": "gamma"}}, "takes a, loc and scale"),
        (GAMMA | {"dispersion": stats.invgamma(0.001, scale=0.001)}, "of dispersion .* too vague"),
        (GAMMA | {"dispersion": stats.gamma(0.001, scale=1000)}, "of dispersion .* too vague"),
        (TWO | {"x": "c"}, "model.x does not go with model.terms"),
        (TWO | {"aspect": 2.0}, "term 1 .* model.aspect has no part"),
        (TWO | {"terms": [{"x": "a"}, {"x": "b", "domain": [0, 0.5]}]}, "term 2 .* outside"),
        ({"kind": "binary", "n": 9, "terms": [{"truth": "x"}, {}]}, "term 2 .* neither data nor truth"),
        (GAMMA | {"dispersion": {"spread": 1}}, "median"),
        (TWO | {"terms": [{"x": "a"}, {}]}, "term 2 .* has no x"),
        (TWO | {"terms": [{"x": ["a", "b", "c"]}]}, "one column, or two"),
        (TWO | {"terms": [{"x": "a", "lenght": 1}]}, "did you mean 'length'"),
        (TWO | {"truth": "x"}, "give each term its own"),
    ],
)
def test_bad_input_names_its_cause(model, message):
    with pytest.raises(InputError, match=message):
        spdebayes.run({"model": model})
