from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import brentq

from spdebayes.core.errors import InputError
from spdebayes.engine.approximation.laplace_fit import fit_laplace
from spdebayes.engine.approximation.optimise import find_map
from spdebayes.engine.target import Potential, Target
from tests.engine.targets import Levels, draws, orthonormal
from tests.engine.test_metropolis import two_wells

COUNTS = (0, 3, 12, 5000)


def exact_laplace(levels):
    """Each level's mode and variance."""
    means = np.full(4, levels.mean) if levels.axes is None else levels.mean * levels.axes.sum(1)
    modes = np.array(
        [
            brentq(lambda y, c=c, m=m: c - np.exp(y) - (y - m) / levels.variance, -20, 20)
            for c, m in zip(COUNTS, means, strict=True)
        ]
    )
    return modes, 1 / (np.exp(modes) + 1 / levels.variance)


@pytest.mark.parametrize(("size", "separable"), [(4, True), (4, False), (9, False), (10_000, False)])
def test_the_gaussian_has_the_exact_mode_and_covariance(size, separable):
    levels = Levels(COUNTS, axes=orthonormal(4, size) if size > 4 else None)
    gaussian, (modes, variances) = fit_laplace(levels.target(separable=separable)), exact_laplace(levels)
    np.testing.assert_allclose(levels.levels(gaussian.location), modes, atol=1e-4)
    axes = np.eye(4) if levels.axes is None else levels.axes
    root = gaussian.sd[:, None] * gaussian.rotate(gaussian.scale[:, None] * axes.T, inverse=True)
    np.testing.assert_allclose(root.T @ root, np.diag(variances), rtol=1e-3, atol=1e-7)
    assert gaussian.right.shape[1] == (4 if size > 1500 else 0)
    u = np.random.default_rng(0).standard_normal((size, 3))
    np.testing.assert_allclose(gaussian.standardise(gaussian.point(u)), u, atol=1e-8)


def test_a_low_rank_reference_samples_the_target():
    levels = Levels(COUNTS, axes=orthonormal(4, 2000))
    theta, summary = draws(levels.target(), chains=64, ess=1000)
    assert summary.converged and levels.worst_error(theta) < 5


def test_the_log_ratio_averages_to_the_evidence_and_has_its_gradient():
    levels = Levels((40, 90), axes=orthonormal(2, 3))
    target, u = levels.target(), np.random.default_rng(0).standard_normal((3, 20_000))
    gaussian, grid = fit_laplace(target), np.linspace(0, 8, 8001)
    prior = np.exp(-((grid - 0.7 * levels.axes.sum(1)[:, None]) ** 2) / 8) / np.sqrt(8 * np.pi)
    exact = np.prod(np.trapezoid(prior * np.exp(np.outer(levels.counts, grid) - np.exp(grid)), grid))
    ratio, slope = gaussian.log_ratio(target, u)
    weights = np.exp(ratio) / exact
    assert abs(weights.mean() - 1) < 5 * weights.std() / np.sqrt(len(weights))
    ahead, behind = (gaussian.log_ratio(target, u[:, :1] + step * np.eye(3))[0] for step in (1e-4, -1e-4))
    np.testing.assert_allclose((ahead - behind) / 2e-4, slope[:, 0], atol=1e-6)


@pytest.mark.parametrize("hessian", [None, lambda x: np.diag([160 * (3 * x[0] ** 2 - 1), 0.0])])
def test_newton_leaves_a_saddle_where_the_hessian_is_indefinite(hessian):
    target = Target(np.zeros(2), np.ones(2), Potential.of(two_wells, [0.0]), hessian=hessian)
    np.testing.assert_allclose(np.abs(find_map(target)), [np.sqrt(1 - 1 / 160), 0], atol=1e-6)


def test_a_prior_mean_outside_the_support_is_no_obstacle_but_an_empty_support_is():
    target = replace(Levels((30,), wall=2.0).target(), mean=np.zeros(1))
    assert find_map(target)[0] == pytest.approx(brentq(lambda y: 30 - np.exp(y) - y / 4, 0, 9))
    with pytest.raises(InputError, match="not finite"):
        find_map(Levels((30,), wall=100.0).target())
