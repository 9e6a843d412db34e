"""Pooled rows and a pattern's nodes, against the sums over the data that they replace."""

import numpy as np
import pytest
from scipy import special, stats

from tests.models.formula.problems import built

PRIORS = {"amplitude": 1.0, "length": 0.3, "modes": 12}


def reduced(problem, theta):
    """The log-likelihood as the kernels sum it, for coefficients (size, 8)."""
    return problem.sites[1].constant - problem.model.rows.potential()(theta)[0]


def near_the_fit(problem):
    """Eight draws from about the posterior."""
    fit = problem.approximation()
    u = np.random.default_rng(1).standard_normal((problem.model.size, 8))
    return problem.model.target(fit.blocks).transform(u)


@pytest.mark.parametrize("kind", ["binary", "counts"])
@pytest.mark.parametrize("has_ties", [True, False])
def test_pooled_rows(kind, has_ties):
    rng, rows = np.random.default_rng(0), 4000
    a = rng.integers(0, 30, rows) / 29 if has_ties else rng.random(rows)
    size, shift = rng.integers(1, 5, rows), rng.integers(0, 2, rows) / 2

    def law(f):
        return stats.binom(size, special.expit(f)) if kind == "binary" else stats.poisson(size * np.exp(f))

    data = {"a": a, "g": rng.choice([*"pq"], rows), "o": shift, "n": size, "w": rng.uniform(0.5, 2, rows)}
    data["y"] = law(np.sin(5 * a) + shift).rvs(random_state=rng)
    keys = {"trials" if kind == "binary" else "exposure": "n", "weights": "w"}
    problem = built("y ~ s(a) + g + offset(o)", data, kind, **keys, **PRIORS)
    assert len(problem.sites[0]) < rows
    theta = near_the_fit(problem)
    errors = reduced(problem, theta) - law(problem.latent(theta.T, problem.x)).logpmf(data["y"]) @ data["w"]
    # Without ties rows move a little. Only how the error varies within the posterior could bend that.
    assert np.abs(errors).max() < 1e-6 if has_ties else errors.std() < 0.1


def test_pooled_rows_with_uneven_noise():
    rng, rows = np.random.default_rng(0), 2000
    data = {"a": rng.integers(0, 30, rows) / 29, "w": rng.uniform(0.5, 2, rows)}
    data["y"] = 40 * np.sin(5 * data["a"]) + rng.normal(0, 5 + 10 * data["a"])
    fixed = {"noise": 9.0, "priors": {"noise_amplitude": 0.5, "noise_length": 0.4}}
    problem = built("y ~ s(a)", data, weights="w", uneven=True, **PRIORS | fixed | {"amplitude": 30.0})
    assert len(problem.sites[0]) == 30
    theta = near_the_fit(problem)
    sd = problem.shapes(theta.T, {}, problem.x)["noise"] / np.sqrt(data["w"])
    expected = stats.norm.logpdf(data["y"], problem.latent(theta.T, problem.x), sd).sum(1)
    np.testing.assert_allclose(reduced(problem, theta) - rows * np.log(problem.unit), expected, atol=1e-6)


@pytest.mark.parametrize("warp", [{}, {"warp": {"origin": 2.0, "scale": 0.5}}])
@pytest.mark.parametrize("step", [0.0, 0.1])
def test_the_nodes_of_a_pattern_are_exact_where_every_cell_is_full(warp, step):
    x = 1.95 + 5.1 * np.random.default_rng(0).random(2000)
    x = step * np.round(x / step) if step else x
    keys = {"window": [1.95, 7.05], "rounding": [step], "meshes": {"s(x)": {"axes": [{"cells": 12} | warp]}}}
    problem = built("~ s(x)", {"x": x}, "points", amplitude=1.0, length=2.0, **keys)
    theta, middles = near_the_fit(problem), (np.arange(20_000) + 0.5) / 20_000
    at_points = np.mean(
        [problem.latent(theta.T, x + step * (m - 0.5)) for m in (np.arange(50) + 0.5) / 50], 0
    )
    expected = at_points.sum(1) - 5.1 * np.exp(problem.latent(theta.T, 1.95 + 5.1 * middles)).mean(1)
    np.testing.assert_allclose(reduced(problem, theta), expected, atol=1e-3)


def test_sparse_cells_hardly_change_the_posterior():
    """The sd of the log-likelihood's error bounds that of any posterior mean, in posterior sds."""
    x = 2.2 + 4.6 * np.random.default_rng(0).beta(2, 4, 60)
    problem = built("~ s(x)", {"x": x}, "points", amplitude=1.0, length=2.0, window=[2, 7])
    theta, middles = near_the_fit(problem), 2 + 5 * (np.arange(20_000) + 0.5) / 20_000
    expected = problem.latent(theta.T, x).sum(1) - 5 * np.exp(problem.latent(theta.T, middles)).mean(1)
    assert np.std(reduced(problem, theta) - expected) < 0.05


def test_points_crowded_into_one_cell_cannot_have_an_evidence_above_that_of_their_own_range():
    x = np.append(0.5123 + 1e-5 * np.random.default_rng(0).random(1000), [0, 1])
    assert built("~ s(x)", {"x": x}, "points").approximation().log_evidence < 1002 * np.log(1002 / 1e-5)


def test_a_density_integrates_to_one():
    problem = built(
        "~ s(x)", {"x": np.random.default_rng(0).beta(2, 4, 500)}, "density", window=[0, 1], **PRIORS
    )
    values = problem.curves(near_the_fit(problem).T, (np.arange(5000) + 0.5) / 5000)[0].values
    np.testing.assert_allclose(values.mean(1), 1, atol=1e-5)
