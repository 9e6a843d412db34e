"""What `to_datatree` gives ArviZ of a function model: each row's log-likelihood, and replicates."""

import numpy as np
import pytest
from scipy import stats

import spdebayes

RNG = np.random.default_rng(0)
X, W, TRIALS = RNG.random(60), RNG.uniform(0.5, 2, 60), RNG.integers(1, 9, 60)
F = np.sin(5 * X)
PRIOR = {"modes": 8, "prior": "k**-2"}
CASES = {
    "gaussian": (
        {"kind": "regression", "weights": "w"},
        F + 0.3 * RNG.standard_normal(60) / W**0.5,
        lambda f, draws: stats.norm(f, draws["noise"] / W**0.5),
    ),
    "gamma": (
        {"kind": "regression", "family": "gamma", "weights": "w"},
        RNG.gamma(4 * W, np.exp(F) / (4 * W)),
        lambda f, draws: stats.gamma(W / draws["dispersion"], scale=np.exp(f) * draws["dispersion"] / W),
    ),
    "counts": (
        {"kind": "counts", "exposure": "w"},
        RNG.poisson(W * np.exp(F)),
        lambda f, _: stats.poisson(W * np.exp(f)),
    ),
    "trials": (
        {"kind": "binary", "trials": "trials"},
        RNG.binomial(TRIALS, 1 / (1 + np.exp(-F))),
        lambda f, _: stats.binom(TRIALS, 1 / (1 + np.exp(-f))),
    ),
}


def parts(run, x):
    """The tree's log-likelihood and replicates, f at x, and the scalars, with the chains pooled."""
    tree = run.to_datatree(draws=500)
    flat = {name: v.values.reshape(v.shape[0] * v.shape[1], -1) for name, v in tree["posterior"].items()}
    rows = [
        tree[group]["y"].values.reshape(-1, len(x)) for group in ("log_likelihood", "posterior_predictive")
    ]
    return *rows, run.problem().latent(flat["theta"], x), flat


@pytest.mark.parametrize("name", CASES)
def test_rows_follow_scipys_law(name):
    model, y, law_at = CASES[name]
    run = spdebayes.run({"model": model | PRIOR | {"data": {"x": X, "y": y, "w": W, "trials": TRIALS}}})
    log_likelihood, replicates, f, draws = parts(run, X)
    law = law_at(f, draws)
    np.testing.assert_allclose(log_likelihood, law.logpmf(y) if y.dtype == int else law.logpdf(y))
    scores = (replicates - law.mean()) / law.std()
    assert abs(scores.mean()) < 5 / scores.size**0.5
    assert abs(np.mean(scores**2) - 1) < 5 * np.std(scores**2) / scores.size**0.5


def test_correlated_rows_are_given_the_others_and_stay_in_the_tables_order():
    x = RNG.permutation(80) / 80
    place = np.argsort(np.argsort(x))
    y = np.sin(5 * x) + 0.3 * RNG.multivariate_normal(np.zeros(80), 0.7 ** np.abs(place - place[:, None]))
    run = spdebayes.fit("regression", x=x, y=y, correlated=True).run
    log_likelihood, replicates, f, draws = parts(run, x)
    order = run.problem().data.order
    place = np.arange(80) if order is None else np.argsort(order)
    sd = 1 / np.sqrt(run.problem().data.weigh()[place])
    whitened = []
    for i in range(0, len(f), 5):
        correlation = np.exp(-np.abs(place - place[:, None]) / draws["memory"][i])
        covariance = draws["noise"][i] ** 2 * correlation * sd * sd[:, None]
        precision = np.linalg.inv(covariance)
        exact = stats.norm(0, np.diag(precision) ** -0.5).logpdf(precision @ (y - f[i]) / np.diag(precision))
        np.testing.assert_allclose(log_likelihood[i], exact, atol=1e-7)
        whitened.append(np.linalg.solve(np.linalg.cholesky(covariance), replicates[i] - f[i]))
    assert abs(np.var(whitened) - 1) < 5 * (2 / np.size(whitened)) ** 0.5


def test_a_point_pattern_has_no_rows():
    tree = spdebayes.run({"model": {"kind": "density", "data": {"x": X}} | PRIOR}).to_datatree()
    assert set(tree.children) == {"posterior", "sample_stats", "observed_data"}
