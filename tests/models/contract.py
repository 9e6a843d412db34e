"""What every model must do. Subclass `Contract` as `TestX` with a small `MODEL` that simulates its data."""

import tomllib
from typing import ClassVar

import numpy as np
import pytest

import spdebayes
from spdebayes.core.settings import plain
from spdebayes.engine.approximation.laplace_fit import fit_laplace
from spdebayes.kernels.calls import GRADIENT, VALUE
from spdebayes.models import build
from spdebayes.models.problem import Source


def problem_of(model, seed=0, stored=None):
    return build(model, Source(np.random.default_rng(seed), stored=stored))


def probes(target, count=5):
    """Points of the Laplace Gaussian, and a step of a small part of its width from each."""
    gaussian, rng = fit_laplace(target), np.random.default_rng(0)
    u, turn = rng.standard_normal((2, target.dimension, count))
    points = gaussian.point(u)
    return points, gaussian.point(u + 1e-5 * turn) - points


def negative_log_density(target, points):
    live = target.variance > 0
    quadratic = ((points - target.mean[:, None])[live] ** 2 / target.variance[live, None]).sum(0) / 2
    return quadratic + (0.0 if target.potential is None else target.potential(points)[0])


def signature(target, points):
    """What changes with the data: the density or, for a conjugate model, the map to theta."""
    return np.vstack([negative_log_density(target, points), target.theta(points)])


def check_derivatives(target):
    """Gradient and Hessian against central differences; every route to them gives the same."""
    potential = target.potential
    if potential is None or not potential.has_gradient:
        return
    x, step = probes(target)
    value, gradient = potential(x)
    (above, ahead), (below, behind) = potential(x + step), potential(x - step)
    size = np.abs(gradient * step).sum(0)
    assert np.all(np.abs((above - below) / 2 - (gradient * step).sum(0)) <= 1e-5 * size + 1e-13 * abs(value))
    scale = np.abs(gradient).max(axis=1, keepdims=True)
    assert np.all(np.abs(potential(x, GRADIENT)[1] - gradient) <= 1e-9 * scale)
    assert potential(x, VALUE)[0] == pytest.approx(value, rel=1e-12)
    assert potential(x[:, 2])[0] == pytest.approx(value[2], rel=1e-12)
    if potential.separable:
        assert potential.terms(x)[0].sum(0) == pytest.approx(value, rel=1e-12)
    if target.hessian is not None:
        hessian = target.hessian(np.ascontiguousarray(x[:, 0]))
        change = hessian @ step[:, 0] if hessian.ndim == 2 else hessian * step[:, 0]
        error = (change - (ahead - behind)[:, 0] / 2) * np.abs(step).mean(1)
        assert np.linalg.norm(error) <= 1e-4 * np.linalg.norm(change * np.abs(step).mean(1))


class Contract:
    MODEL: ClassVar[dict]
    SIGNS_ARE_KNOWN = True

    def test_derivatives_match_differences(self):
        check_derivatives(problem_of(self.MODEL).target())

    def test_settings_and_observed_data_rebuild_the_problem(self):
        first = problem_of(self.MODEL)
        second = problem_of(plain(first.settings, "model"), seed=1, stored=first.observed())
        points = probes(first.target())[0]
        assert second.settings == first.settings
        assert second.simulated == first.simulated
        assert signature(second.target(), points) == pytest.approx(
            signature(first.target(), points), rel=1e-12
        )

    def test_a_redraw_has_new_data_and_leaves_the_original(self):
        first = problem_of(self.MODEL)
        points = probes(first.target())[0]
        before = signature(first.target(), points)
        one, same, other = (first.redraw(np.random.default_rng(seed)).target() for seed in (1, 1, 2))
        assert np.array_equal(signature(one, points), signature(same, points))
        assert not np.allclose(signature(one, points), signature(other, points))
        assert np.array_equal(signature(first.target(), points), before)

    def test_simulated_data_lead_back_to_the_truth(self):
        """The leading modes: within five posterior sd of the truth, and known far better than before."""
        run = spdebayes.run({"model": self.MODEL})
        problem, draws = run.problem(), run.subsample()[:, :3]
        truth = problem.truth[:3]
        if not self.SIGNS_ARE_KNOWN:
            draws, truth = np.abs(draws), np.abs(truth)
        assert run.converged
        assert np.all(np.abs(draws.mean(0) - truth) < 5 * draws.std(0))
        assert np.any(draws.std(0) < 0.3 * np.sqrt(problem.prior_variance[:3]))

    def test_the_template_runs(self):
        spec = tomllib.loads(spdebayes.init(self.MODEL["kind"]))
        assert spdebayes.analyze(spdebayes.run(spec)).converged
