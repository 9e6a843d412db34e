"""The potential of every law and term: its value against SciPy, its gradient against differences."""

import numpy as np
import pytest
from scipy import stats

from spdebayes.kernels.latent import whitened
from spdebayes.models.function_data import Data
from spdebayes.models.likelihoods import LIKELIHOODS, likelihood_class
from tests.models.formula.problems import observed
from validation.formula_cases import CASES, State, precision

WIDE = {
    f"{name}, {key} near {median:g}": CASES[name] | {key: {"median": median, "spread": 0.3}}
    for name, key, medians in [
        ("student", "df", (0.7, 300.0)),
        ("gamma", "dispersion", (1e-3, 3.0)),
        ("lognormal", "dispersion", (1e-3, 3.0)),
        ("negative-binomial", "dispersion", (1e-4, 10.0)),
        ("beta-binomial", "dispersion", (1e-4, 10.0)),
    ]
    for median in medians
}
UNEVEN = {
    f"{name}, uneven": CASES[name] | {"uneven": True}
    for name in ("student", "gamma", "lognormal", "negative-binomial", "beta-binomial")
}
EVERYTHING = "y ~ s(a) + s(b, period=0.5) + b*g + (b | id) + offset(w)"
FURTHER = {
    "many terms": CASES["student"] | {"formula": EVERYTHING, "uneven": True},
    "many terms, Gaussian": CASES["memory"] | {"formula": EVERYTHING},
    "adaptive counts": CASES["negative-binomial"] | {"meshes": CASES["adaptive"]["meshes"]},
    "tempered": CASES["gamma"] | {"power": 0.4},
    "tempered, Gaussian": CASES["memory"] | {"power": 0.4},
    "fixed shapes": CASES["student"] | {"noise": 0.3, "df": 4.0},
}
ALL = CASES | WIDE | UNEVEN | FURTHER


def potential_of(problem):
    fit, rng = problem.approximation(), np.random.default_rng(1)
    scores = fit.peak.scores + 0.3 * rng.standard_normal(len(fit.peak.scores))
    return problem.model.potential(fit.blocks), scores, rng.standard_normal(problem.model.size)


def log_likelihood(state):
    problem = state.problem
    if problem.data.y is None:
        return problem.latent(state.theta, problem.x) @ problem.data.weigh() - state.intensity().mean()
    law = state.law()
    return np.sum((law.logpmf if hasattr(law, "logpmf") else law.logpdf)(problem.y))


def test_every_likelihood_has_a_case():
    covered = {likelihood_class(case["kind"], case.get("family")) for case in CASES.values()}
    assert covered == {likelihood_class(*key) for key in LIKELIHOODS}


@pytest.mark.parametrize("name", ALL)
def test_the_potential_is_the_joint_density_with_all_its_constants(name):
    problem = observed(ALL[name])
    if problem.data.y is None:  # the nodes stand for the points exactly only where every cell is full
        problem = problem.given(Data(np.linspace(0, 1, 1000)[:, None] ** 1.5, weights=np.full(1000, 0.05)))
    (potential, scores, u), size = potential_of(problem), problem.model.size
    points = np.append(scores, u)[:, None] + np.eye(len(scores) + size, size + 1, 1 - len(scores)) * (
        np.arange(size + 1) > 0
    )
    whitened.unfold(points, potential.data, potential.layout[1:], theta := np.empty((size, size + 1)))
    state, matrix = State(problem, scores, theta[:, 0]), precision(problem.model, scores)
    expected = (
        ALL[name].get("power", 1) * log_likelihood(state)
        + stats.multivariate_normal(cov=stats.Covariance.from_precision(matrix)).logpdf(state.theta)
        + np.linalg.slogdet(theta[:, 1:] - theta[:, :1])[1]  # theta is linear in u
    )
    # The integral of a pattern's intensity is a quadrature on both sides.
    tolerance = 1e-6 if problem.data.y is not None else 1e-3
    assert stats.norm.logpdf(u).sum() - potential(points[:, 0])[0] == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("name", ALL)
def test_the_gradient_matches_differences(name):
    potential, scores, u = potential_of(observed(ALL[name]))
    for x in [np.append(scores, u), *[scores] * bool(len(scores))]:
        steps = 1e-4 * np.eye(len(x))
        differences = (potential(x[:, None] + steps)[0] - potential(x[:, None] - steps)[0]) / 2e-4
        np.testing.assert_allclose(potential(x)[1], differences, rtol=1e-4, atol=1e-4)
