"""Both ways of integrating over hyperparameters, against brute-force quadrature."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from spdebayes.core.errors import InputError
from spdebayes.engine.approximation import quadratic
from spdebayes.engine.approximation.peak import climb
from spdebayes.engine.declaration import Declaration
from spdebayes.engine.hyper import Hyperparameter, values_at
from spdebayes.engine.loop import THETA, draw, draw_more
from spdebayes.engine.sampler import SamplerSettings
from spdebayes.engine.samplers import coordinates as coordinates_module
from spdebayes.engine.samplers.lattice import lay_nodes
from spdebayes.engine.select import select
from spdebayes.engine.target import Potential, Target
from spdebayes.kernels.compile import kernel
from tests.engine.targets import Declared

FREE = (Hyperparameter("amplitude", 0.7, 0.8), Hyperparameter("length", 0.3, 0.6))
MODES, NOISE = 12, 0.3
X = np.linspace(0.2, 0.7, 25)
DESIGN = np.cos(np.pi * np.outer(X, np.arange(MODES)))
Y = np.sin(9 * X) + NOISE * np.random.default_rng(0).standard_normal(len(X))
MEAN = np.full(MODES, 0.05)


@kernel
def glm(x, gradient, value, data, layout, flags):
    rows, is_poisson = layout[0], layout[1]
    y, design = data[:rows], data[rows:].reshape(rows, len(x))
    f = design @ x
    for lane in range(x.shape[1]):
        value[0, lane] = 0.0
        for i in range(rows):
            if is_poisson:
                value[0, lane] += np.exp(f[i, lane]) - y[i] * f[i, lane]
                f[i, lane] = np.exp(f[i, lane]) - y[i]
            else:
                value[0, lane] += (f[i, lane] - y[i]) ** 2 / 2
                f[i, lane] -= y[i]
    np.dot(design.T, f, gradient)


def variance_at(values):
    length, k = values["length"], np.arange(MODES)
    return values["amplitude"] ** 2 * length / (1 + (2 * length * k) ** 2) ** 2 + 0.2 * (k == 0)


def closed_form(values):
    variance = variance_at(values)
    covariance = np.linalg.inv(DESIGN.T @ DESIGN / NOISE**2 + np.diag(1 / variance))
    marginal = DESIGN * variance @ DESIGN.T + NOISE**2 * np.eye(len(X))
    evidence = stats.multivariate_normal.logpdf(Y, DESIGN @ MEAN, marginal)
    return covariance @ (DESIGN.T @ Y / NOISE**2 + MEAN / variance), covariance, evidence


def node(values):
    mean, covariance, evidence = closed_form(values)
    root = np.linalg.cholesky(covariance)
    return Target(
        np.zeros(MODES), np.ones(MODES), log_scale=evidence, transform=lambda x: mean[:, None] + root @ x
    )


@cache
def reference():
    """Means and mean squares of (theta, scores), and the log evidence."""
    axis = np.arange(-5, 5.01, 0.25)
    grid = np.array([(a, b) for a in axis for b in axis])
    means, covariances, evidences = map(
        np.array, zip(*(closed_form(values_at(FREE, s)) for s in grid), strict=True)
    )
    logs = evidences + stats.norm.logpdf(grid).sum(1) + 2 * np.log(0.25)
    weights = np.exp(logs - logsumexp(logs))
    squares = means**2 + np.diagonal(covariances, axis1=1, axis2=2)
    return weights @ np.hstack([means, grid]), weights @ np.hstack([squares, grid**2]), logsumexp(logs)


def make(method, threads=1, seed=1, **settings):
    potential = Potential.of(glm, [Y / NOISE, DESIGN / NOISE], [len(X), 0])
    target = Target(MEAN, variance_at(values_at(FREE, np.zeros(2))), potential, one_mode=True)
    posterior = Declared(Declaration(target, FREE, variance_at), node if method == "lattice" else None)
    return select(posterior, SamplerSettings(**settings), np.random.SeedSequence(seed), threads)


def joint_target():
    sampler = make("joint", warmup=0)
    list(sampler.warm_up())
    return sampler.job.target


@pytest.fixture(params=["updated", "rotated", "mostly diagonal"])
def coordinates(request, monkeypatch):
    if request.param != "updated":
        monkeypatch.setattr(coordinates_module, "_FEW", 0)
    if request.param == "mostly diagonal":
        monkeypatch.setattr(quadratic, "DENSE", 5)


def assert_moments(found, free, first, second):
    scores = [np.log(found.arrays[f"posterior/{h.name}"] / h.median) / h.spread for h in free]
    outputs = np.dstack([found.arrays[THETA], *scores])
    assert found.summary.converged, found.summary.reasons
    for values, exact in ((outputs, first), (outputs**2, second)):
        chains = values.mean(1)
        assert np.all(np.abs(chains.mean(0) - exact) < 5 * chains.std(0) / np.sqrt(len(chains)))
    np.testing.assert_allclose(found.summary.mean, found.arrays[THETA].mean((0, 1)))


def test_the_lattice_matches_quadrature():
    assert_moments(draw(make("lattice", chains=64, draws=400)), FREE, *reference()[:2])


def test_joint_chains_match_quadrature(coordinates):
    assert_moments(draw(make("joint", chains=64, draws=400)), FREE, *reference()[:2])


def test_a_skewed_posterior_matches_quadrature():
    free, counts = FREE[:1], np.array([0.0, 6.0])
    target = Target(np.zeros(2), np.ones(2), Potential.of(glm, [counts, np.eye(2)], [2, 1]))
    z, w, score = np.meshgrid(*[np.linspace(-6, 6, n) for n in (200, 400, 60)], indexing="ij", sparse=True)
    a, b = (0.7 * np.exp(0.8 * np.minimum(score, 4.5)) * normal for normal in (z, w))
    weights = np.exp(6 * b - np.exp(a) - np.exp(b) - (z**2 + w**2 + score**2) / 2)
    moments = [[(weights * v**power).sum() / weights.sum() for v in (a, b, score)] for power in (1, 2)]
    posterior = Declared(
        Declaration(replace(target, variance=np.full(2, 0.49)), free).amplified("amplitude", 0.7)
    )
    assert_moments(
        draw(select(posterior, SamplerSettings(chains=64, ess=5000), np.random.SeedSequence(2))),
        free,
        *moments,
    )


def test_the_joint_gradient_matches_differences(coordinates):
    potential = joint_target().potential
    x = np.random.default_rng(3).standard_normal((MODES + 2, 1))
    steps = 1e-6 * np.eye(MODES + 2)
    differences = (potential(x + steps)[0] - potential(x - steps)[0]) / 2e-6
    np.testing.assert_allclose(potential(x)[1][:, 0], differences, atol=1e-6)
    x[0] = 1e3
    assert not np.isfinite(potential(x)[0][0])


def test_the_lattice_gives_the_evidence():
    sampler = make("lattice")
    list(sampler.warm_up())
    assert sampler.nodes.log_evidence == pytest.approx(reference()[2], abs=0.01)


def test_a_lattice_is_refined_until_it_follows_a_curved_ridge():
    def ridge(scores):
        return -((scores[1] - 0.5 * scores[0] ** 2) ** 2) / (2 * 0.2**2)

    nodes = lay_nodes(ridge, [climb(ridge, np.array([0.5, 1.0]))])
    first = np.linspace(-6, 6, 2001)
    weights = np.exp(-(first**2) / 2 - (first**2 / 2) ** 2 / (2 * 1.04))
    assert nodes.is_sound
    assert nodes.covariance[0, 0] == pytest.approx(weights @ first**2 / weights.sum(), rel=0.05)
    assert not replace(nodes, imbalance=0.5).is_sound


@pytest.mark.parametrize("method", ["joint", "lattice"])
def test_threads_blocks_and_restoring_leave_the_bits_alone(method):
    whole, broken, restored = make(method, chains=64), make(method, 2, chains=64), make(method, chains=64)
    for sampler in (whole, broken):
        list(sampler.warm_up())
    expected, start = draw_more(whole, 50, thin=3), draw_more(broken, 7, thin=3)
    restored.restore(broken.tuning(), broken.state())
    rest = draw_more(restored, 43, thin=3)
    for name, array in expected.items():
        np.testing.assert_array_equal(np.concatenate([start[name], rest[name]], axis=1), array)
    np.testing.assert_array_equal(restored.summary().sd, whole.summary().sd)


@pytest.mark.parametrize("method", ["joint", "lattice"])
def test_the_spde_needs_a_fixed_prior(method):
    with pytest.raises(InputError, match=r"set model\.amplitude and model\.length"):
        make(method, kind="spde")


def test_the_joint_density_is_prior_times_likelihood_times_jacobian(coordinates):
    likelihood = make("joint").declared.target.potential
    joint, steps = joint_target(), 1e-6 * np.eye(MODES + 2)
    for x in 1.5 * np.random.default_rng(4).standard_normal((5, MODES + 2)):
        theta, scores = np.split(joint.outputs(x), [MODES])
        jacobian = (joint.outputs(x[:, None] + steps) - joint.outputs(x[:, None] - steps)) / 2e-6
        prior = stats.norm.logpdf(theta, MEAN, np.sqrt(variance_at(values_at(FREE, scores)))).sum()
        exact = prior + stats.norm.logpdf(scores).sum() - likelihood(theta)[0]
        found = joint.log_scale + stats.norm.logpdf(x).sum() - joint.potential(x)[0]
        assert found == pytest.approx(exact + np.linalg.slogdet(jacobian)[1], abs=1e-3)
