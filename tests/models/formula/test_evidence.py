"""Gaussian models at given hyperparameters, against the dense algebra of a Gaussian process."""

import numpy as np
import pytest
from scipy import stats

from spdebayes.engine.approximation.peak import Peak
from spdebayes.engine.latent.approximation import Approximation
from tests.models.formula.problems import observed, prior_covariance
from validation.formula_cases import CASES, State, held, precision

GAUSSIAN = {name: case for name, case in CASES.items() if held(case).is_gaussian} | {
    "adaptive, by group": CASES["by group"] | {"meshes": {"s(a, by=g)": CASES["adaptive"]["meshes"]["s(a)"]}},
    "smoothness 2": CASES["smooth"] | {"smoothness": 2.0},
    "drift": CASES["smooth"] | {"drift": True},
}


@pytest.mark.parametrize("name", GAUSSIAN)
def test_evidence_and_posterior(name):
    problem = observed(GAUSSIAN[name])
    model = problem.model
    scores = np.random.default_rng(1).standard_normal(len(model.prior.names))
    design = problem.unit * problem.design_at_rows().toarray()
    signal = design @ np.linalg.solve(precision(model, scores), design.T)
    noise = State(problem, scores, np.zeros(model.size)).law()
    total, potential = signal + noise.cov, model.potential(blocks := model.exact_blocks())
    assert -potential(scores)[0] == pytest.approx(
        stats.multivariate_normal(noise.mean, total).logpdf(problem.y)
    )

    means, variances = Approximation._at(model, blocks, potential, Peak(scores, np.eye(0), 0.0)).moments()
    gain = np.linalg.solve(total, signal).T
    np.testing.assert_allclose(problem.unit * means[0], gain @ (problem.y - noise.mean), atol=1e-7)
    np.testing.assert_allclose(problem.unit**2 * variances[0], np.diag(signal - gain @ signal), rtol=1e-6)


@pytest.mark.parametrize(("bar", "scores"), [("|", [-1.3]), ("|", [2.0]), ("||", [])])
def test_the_covariance_of_group_slopes(bar, scores):
    keys = {"formula": f"y ~ a + (a {bar} id)", "noise": 1.0, "priors": {"sd_id": 0.7, "sd_a_id": 2.0}}
    problem = held(CASES["group slopes"] | keys)
    (a, group), rho = problem.x.T, 2 * stats.norm.cdf(sum(scores)) - 1
    effects = np.column_stack([np.full(len(a), 0.7), 2.0 * (a - a.mean())])
    expected = effects @ [[1, rho], [rho, 1]] @ effects.T * np.equal.outer(group, group)
    found = prior_covariance(problem, problem.mean.terms[0], problem.x, scores)
    np.testing.assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("name", ["binomial", "gamma", "negative-binomial", "student"])
def test_an_approximate_evidence_is_near_that_of_importance_sampling(name):
    problem, rng = observed(CASES[name]), np.random.default_rng(1)
    fit, draws = problem.approximation(), 4000
    proposal = stats.multivariate_t(fit.peak.scores, fit.peak.root @ fit.peak.root.T, df=6, seed=rng)
    scores, u = proposal.rvs(draws), rng.standard_normal((draws, problem.model.size))
    logs = stats.norm.logpdf(scores).sum(1) - proposal.logpdf(scores)
    logs -= problem.model.potential(fit.blocks)(np.hstack([scores, u]).T)[0]
    # Models are told apart by half a nat or more.
    assert fit.log_evidence == pytest.approx(np.logaddexp.reduce(logs) - np.log(draws), abs=0.5)
