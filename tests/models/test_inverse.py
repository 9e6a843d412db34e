import tomllib

import numpy as np
import pytest
from scipy import sparse, stats
from scipy.sparse.linalg import LinearOperator

import spdebayes
from spdebayes import InputError
from spdebayes.models.forward import operators
from spdebayes.models.inverse import Inverse
from tests.models.functions.cases import build

RNG = np.random.default_rng(0)
G, Y, MEAN = RNG.standard_normal((7, 5)), RNG.standard_normal(7), RNG.standard_normal(5)
Q, GAMMA = (np.exp(-np.abs(np.subtract.outer(range(size), range(size))) / 2) for size in (5, 7))
VARIANCES = np.arange(1.0, 6) ** -2
BASE = {"forward": G, "data": Y, "noise": 0.6, "n": 4, "prior_mean": MEAN}


def posterior(prior, noise):
    marginal = G @ prior @ G.T + noise
    gain = prior @ G.T @ np.linalg.inv(marginal)
    evidence = stats.multivariate_normal(G @ MEAN, marginal).logpdf(Y)
    return MEAN + gain @ (Y - G @ MEAN), prior - gain @ G @ prior, evidence


def assert_moments(run, mean, covariance):
    sd = np.sqrt(np.diag(covariance))
    assert np.abs([(run.mean - mean) / sd, run.sd / sd - 1]).max() < 5 / np.sqrt(run.summary.ess)


@pytest.mark.parametrize(
    "keys, prior, noise",
    [
        ({"prior": "k**-2"}, np.diag(VARIANCES), np.eye(7)),
        ({"prior": VARIANCES, "amplitude": 3, "noise_covariance": GAMMA}, 9 * np.diag(VARIANCES), GAMMA),
        ({"covariance": Q, "noise_covariance": np.arange(1, 8)}, Q, np.diag(np.arange(1, 8))),
        ({"precision": np.linalg.inv(Q), "forward": sparse.csr_array(G)}, Q, np.eye(7)),
        (
            {"covariance": np.ones((5, 5)), "forward": LinearOperator(G.shape, G.dot)},
            np.ones((5, 5)),
            np.eye(7),
        ),
    ],
)
@pytest.mark.parametrize("kind", ["auto", "hmc"])
def test_the_posterior_has_its_closed_form(keys, prior, noise, kind):
    mean, covariance, evidence = posterior(prior, 0.09 * noise)
    run = spdebayes.run({"seed": 1, "model": {"kind": "inverse", **BASE, **keys}, "sampler": {"kind": kind}})
    law = run.problem().exact()
    assert np.allclose(law.mean, mean) and np.allclose(law.covariance, covariance)
    assert np.isclose(run.problem().target().log_scale, evidence)
    assert_moments(run, mean, covariance)


def test_a_large_operator_is_applied_without_a_matrix(monkeypatch, tmp_path):
    monkeypatch.setattr(operators, "DENSE_COLUMNS", 3)
    model = {"kind": "inverse", **BASE, "prior": "k**-2", "forward": LinearOperator(G.shape, G.dot, G.T.dot)}
    run = spdebayes.run({"seed": 1, "model": model}, tmp_path / "run.h5")
    assert_moments(run, *posterior(np.diag(VARIANCES), 0.09 * np.eye(7))[:2])
    assert spdebayes.load(run.path).problem().exact() is None
    with pytest.raises(InputError, match="does not keep an operator"):
        spdebayes.resume(run.path, draws=run.draws + 5)
    with pytest.raises(InputError, match="not the transpose"):
        build(**model | {"forward": LinearOperator(G.shape, G.dot, (2 * G.T).dot)})


def test_a_large_operator_with_free_scales_agrees_with_its_matrix(monkeypatch):
    free = {"noise": {"median": 0.6}, "amplitude": {"median": 1, "spread": 0.5}}
    model = {"kind": "inverse", **BASE, "prior": "k**-2", **free}
    exact = spdebayes.run({"model": model})
    monkeypatch.setattr(operators, "DENSE_COLUMNS", 3)
    applied = spdebayes.run({"model": model | {"forward": LinearOperator(G.shape, G.dot, G.T.dot)}})
    error = np.hypot(exact.summary.ess**-0.5, applied.summary.ess**-0.5)
    assert np.all(np.abs(applied.mean - exact.mean) < 5 * error * exact.sd)
    for name in free:
        one, other = (np.log(run.posterior[name]) for run in (exact, applied))
        assert abs(one.mean() - other.mean()) < 5 * error * one.std()


def test_a_run_file_needs_none_of_the_inputs(tmp_path):
    sparse.save_npz(tmp_path / "G.npz", sparse.csr_array(G))
    np.savetxt(tmp_path / "y.csv", Y)
    np.save(tmp_path / "Q.npy", Q)
    files = {"forward": tmp_path / "G.npz", "data": tmp_path / "y.csv", "covariance": tmp_path / "Q.npy"}
    spdebayes.run({"model": {"kind": "inverse", **BASE, **files}}, tmp_path / "run.h5")
    for path in files.values():
        path.unlink()
    law = spdebayes.load(tmp_path / "run.h5").problem().exact()
    assert np.allclose(law.mean, posterior(Q, 0.09 * np.eye(7))[0])


def test_unknown_noise_is_integrated_over():
    model = {"kind": "inverse", **BASE, "covariance": Q, "noise": {"median": 1.0, "spread": 0.7}}
    run, scores = spdebayes.run({"seed": 2, "model": model}), np.linspace(-6, 6, 121)
    means, covariances, evidence = zip(
        *(posterior(Q, np.exp(1.4 * s) / 4 * np.eye(7)) for s in scores), strict=True
    )
    weights = np.exp(evidence - scores**2 / 2)
    weights /= weights.sum()
    mean = weights @ means
    assert_moments(
        run, mean, np.tensordot(weights, covariances, 1) + (means - mean).T * weights @ (means - mean)
    )


def test_the_spde_runs_on_the_template():
    spec = tomllib.loads(Inverse.TEMPLATE) | {"seed": 3, "sampler": {"kind": "spde", "chains": 512}}
    run = spdebayes.run(spec)
    law = run.problem().exact()
    assert np.abs((run.theta[:, -1].mean(0) - law.mean) / np.sqrt(np.diag(law.covariance) / 512)).max() < 5


def test_coercivity_uses_the_symmetric_part():
    """QA = [[1, c], [0.01 c, 0.01]] has positive eigenvalues, but <QAh, h> < 0 for some h once c > 0.198."""
    for c in (0.1, 0.9):
        forward = np.linalg.cholesky([[1, c], [c, 1]]).T
        constants = build("inverse", forward=forward, prior=[1, 0.01], noise=1, truth=0).constants(0.05)
        least = 0.505 - np.hypot(0.495, 0.505 * c)
        assert np.isclose(constants.mu, max(least, 0)) and constants.monotone == (least > 0)
        assert constants.kappa > 0


def test_the_gradient_error_stays_below_its_bound():
    problem, rng = (
        build("inverse", forward=G, covariance=Q, noise=0.5, n=30, truth="1/k"),
        np.random.default_rng(1),
    )
    bound = problem.constants(0.1)
    errors = np.array([problem.redraw(rng).constants(None).eps2 for _ in range(400)])
    assert np.mean(errors > bound.eps2) < 0.1
    expected = np.trace(Q @ G.T @ G @ Q) / 0.25 / 30
    assert abs(np.mean(errors**2) - expected) < 5 * np.std(errors**2) / 20


@pytest.mark.parametrize(
    "keys, message",
    [
        ({"data": Y[:3]}, "3 values and forward has 7 rows"),
        ({"prior": None}, "exactly one of"),
        ({"prior": [1, 1, 0, 1, 1]}, "at k = 3"),
        ({"prior": None, "covariance": np.tril(Q)}, "not symmetric"),
        ({"prior": None, "precision": np.ones((5, 5))}, "singular"),
        ({"prior": None, "covariance": GAMMA}, "forward has 5 columns"),
        ({"forward": "absent.npy"}, "model.forward: cannot read"),
        ({"forward": np.where(G > 1, np.nan, G)}, "missing"),
        ({"data": None}, "neither data nor truth"),
    ],
)
def test_bad_input_is_named(keys, message):
    with pytest.raises(InputError, match=message):
        build("inverse", **{**BASE, "prior": 1.0, **keys})


@pytest.mark.parametrize("keys, is_sound", [({}, True), ({"noise": None}, True), ({"noise": 0.03}, False)])
def test_data_far_noisier_than_stated_are_a_finding(keys, is_sound):
    rng = np.random.default_rng(1)
    forward = rng.standard_normal((60, 5))
    y = forward @ rng.standard_normal(5) + 0.1 * rng.standard_normal(60)
    model = {"kind": "inverse", "forward": forward, "data": y, "prior": 1.0, "noise": 0.1} | keys
    assert bool(spdebayes.run({"model": model}).findings) != is_sound
