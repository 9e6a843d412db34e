"""Each family's potential against SciPy's densities, by every route from theta to the nodes."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from spdebayes.kernels.calls import GRADIENT
from tests.models.functions.cases import build, prior_draws

LINE, PLANE = [-1.0, 3.0], [[-1.0, 3.0], [0.0, 2.0]]
ROUTES = {
    "dense": {"domain": LINE, "modes": 12},
    "fast": {"domain": LINE, "modes": 70},
    "fourier": {"domain": LINE, "modes": 21, "basis": "fourier"},
    "wavelet": {"domain": LINE, "modes": 16, "basis": "db8"},
    "plane": {"domain": PLANE, "modes": 20, "basis": "sine"},
    "padded": {"domain": [[-1.5, 3.5], [-0.1, 2.9]], "window": PLANE, "modes": 90},
    "fourier plane": {"domain": PLANE, "modes": 15, "basis": "fourier"},
    "fast plane": {"domain": PLANE, "modes": 230},
}


def table(domain, rows=700):
    rng = np.random.default_rng(1)
    low, high = np.reshape(domain, (-1, 2)).T
    x = low + (high - low) * rng.beta(2, 3, (rows, len(low)))
    size = rng.integers(1, 6, rows)
    columns = dict(zip("ab", x.T, strict=False))
    extra = {"y": rng.binomial(size, 0.4), "size": size, "w": rng.uniform(0.5, 2, rows)}
    return {"data": columns | extra, "x": list(columns)}, x, extra


def problem_and_definition(kind, route):
    keys, x, columns = table(ROUTES[route].get("window", ROUTES[route]["domain"]))
    own = {"binary": {"trials": "size", "weights": "w"}, "counts": {"exposure": "size", "weights": "w"}}
    problem = build(kind, **keys, **ROUTES[route], **own.get(kind, {}), prior="k**-3", mean=0.3)
    y, size, w = columns.values()

    def log_likelihood(theta):
        f = problem.latent(theta, x)
        if kind == "binary":
            return w @ stats.binom.logpmf(y, size, special.expit(f))
        if kind == "counts":
            return w @ stats.poisson.logpmf(y, size * np.exp(f))
        axes = [np.linspace(*ends, 4097 if x.shape[1] == 1 else 257) for ends in problem.window]
        grid = np.stack(np.meshgrid(*axes, indexing="ij"), -1)
        total = np.exp(problem.latent(theta, grid.reshape(-1, len(axes)))).reshape(grid.shape[:-1])
        for axis in axes:
            total = integrate.simpson(total, x=axis, axis=0)
        return f.sum() - (total if kind == "points" else len(x) * np.log(total))

    return problem, log_likelihood


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("kind", ["binary", "counts", "points", "density"])
def test_potential_gradient_and_hessian(kind, route):
    problem, log_likelihood = problem_and_definition(kind, route)
    problem.refine(3)
    target, theta = problem.target(), prior_draws(problem, 11) / 2
    value, gradient = target.potential(theta)
    assert np.allclose(
        target.log_scale - value[:3], [log_likelihood(t) for t in theta.T[:3]], atol=1e-3, rtol=0
    )
    assert np.allclose(target.potential(theta, GRADIENT)[1], gradient, rtol=1e-9, atol=1e-9)
    assert np.allclose(target.potential(theta[:, 9])[1], gradient[:, 9], rtol=1e-9, atol=1e-9)
    step = 1e-5 * np.random.default_rng(2).standard_normal(len(theta))
    ahead, behind = (target.potential(theta[:, 0] + sign * step) for sign in (1, -1))
    assert np.isclose((ahead[0] - behind[0]) / 2, gradient[:, 0] @ step, rtol=1e-5)
    bend = target.hessian(theta[:, 0]) @ step
    assert np.abs((ahead[1] - behind[1]) / 2 - bend).max() < 1e-4 * np.abs(bend).max()


@pytest.mark.parametrize("kind", ["counts", "density"])
def test_a_folded_potential_is_the_same_function(kind):
    problem, _ = problem_and_definition(kind, "dense")
    target, rng = problem.target(), np.random.default_rng(3)
    shift, matrix, z = (0.2 * rng.standard_normal(shape) for shape in [12, (12, 12), (12, 5)])
    value, gradient = target.potential(shift[:, None] + matrix @ z)
    folded = target.fold(shift, matrix)(z)
    assert np.allclose(folded[0], value) and np.allclose(folded[1], matrix.T @ gradient)


@pytest.mark.parametrize("route", ROUTES)
def test_regression_matches_the_gaussian_process_formulas(route):
    keys, x, columns = table(ROUTES[route].get("window", ROUTES[route]["domain"]), 60)
    problem = build("regression", **keys, **ROUTES[route], weights="w", amplitude=2, length=0.7, noise=0.8)
    design, variance = problem.basis.values(x), problem.prior_variance
    marginal = design * variance @ design.T + np.diag(0.64 / columns["w"])
    gain = np.linalg.solve(marginal, design * variance).T
    centred = columns["y"] - problem.settings.mean
    law = problem.exact()
    assert np.allclose(law.mean, gain @ centred)
    assert np.allclose(law.covariance, np.diag(variance) - gain @ design * variance)
    evidence = stats.multivariate_normal(cov=marginal).logpdf(centred)
    for target in (problem.target(), problem.given({})):
        assert np.isclose(target.log_scale, evidence)
        assert np.allclose(target.theta(target.mean), law.mean)
        spread = target.theta(target.mean[:, None] + np.diag(np.sqrt(target.variance))) - law.mean[:, None]
        assert np.allclose(spread @ spread.T, law.covariance)
