import numpy as np
import pytest

from spdebayes import InputError, UnreliableError, run
from spdebayes.analysis.diffusion import Simulator, conjugate_sample
from tests.diffusions import process


def _path(drift, lag, n):
    return Simulator(process("1", drift), lag).path(n, np.random.default_rng(1))


def _moment_gaps(draws, mean, variance):
    """How far the first two moments of draws (chain, draw, mode) are off, with batch-means errors."""
    terms = np.concatenate([draws - mean, (draws - mean) ** 2 - variance], axis=2)
    parts = max(1, 64 // len(terms))
    batches = (
        terms[:, : terms.shape[1] // parts * parts].reshape(len(terms) * parts, -1, terms.shape[2]).mean(1)
    )
    return batches.mean(0), batches.std(0, ddof=1) / np.sqrt(len(batches))


@pytest.mark.parametrize(("lag", "n"), [(0.02, 70), (0.5, 9)])
def test_one_coefficient_has_the_posterior_that_quadrature_gives(lag, n):
    path, grid = _path("2*sin(pi*x)", lag, n), np.linspace(-8, 10, 61)
    models = (process("1", f"{theta}*sqrt(2)*sin(pi*x)") for theta in grid)
    log_density = np.array(
        [
            np.log(np.abs(m.spectrum(lag, 32).ratio(lag, path[:-1], path[1:])) * m.density(path[1:])).sum()
            for m in models
        ]
    )
    weights = np.exp(log_density - log_density.max() - grid**2 / 8)
    mean = np.average(grid, weights=weights)
    found = conjugate_sample(path, lag, [4.0], ess=10_000)
    gap, error = _moment_gaps(found.theta, mean, np.average((grid - mean) ** 2, weights=weights))
    assert found.converged
    assert np.all(np.abs(gap) < 4.5 * error)


def test_the_two_samplers_agree_when_sigma_is_one():
    path, k = _path("sin(pi*x) + 2*sin(2*pi*x) - sin(3*pi*x)", 0.1, 500), np.arange(1, 5)
    conjugate = conjugate_sample(path, 0.1, 4.0 / k**2, ess=4000).theta
    # b = H' / 2, so the coefficient of a sine in b is -k pi / 2 times that of the cosine in H.
    factor, model = (
        -k * np.pi / 2,
        {"kind": "diffusion", "data": path, "dt": 0.1, "walls": [0, 1], "known_sigma": 1},
    )

    def scores(prior):
        exact = run({"model": model | {"density_prior": prior / factor**2}, "sampler": {"ess": 8000}})
        assert exact.converged
        centre, variance = exact.mean * factor, (exact.sd * factor) ** 2
        (gap, error), (own_gap, own_error) = (
            _moment_gaps(draws, centre, variance) for draws in (conjugate, exact.theta[:] * factor)
        )
        return np.abs(gap - own_gap) / np.hypot(error, own_error)

    assert scores(4.0 / k**2).max() < 4.5
    assert scores(2.0 / k**2).max() > 4.5, "the comparison has to notice a prior of half the variance"


def test_a_rough_prior_gets_the_substeps_that_keep_it_stable():
    path = _path("sin(pi*x)", 0.1, 100)
    smooth, rough = (conjugate_sample(path, 0.1, np.full(modes, 0.5), ess=400) for modes in (2, 10))
    assert rough.converged
    assert rough.bias <= 0.02
    assert rough.substeps > 4 * smooth.substeps


def test_units_rescale_the_drift_and_threads_change_nothing():
    path, x = _path("sin(pi*x)", 0.1, 100), np.array([0.2, 0.7])
    plain = conjugate_sample(path, 0.1, [4.0, 1.0], ess=400, threads=1)
    wide = conjugate_sample(1 + 2 * path, 0.4, [1.0, 0.25], interval=(1, 3), ess=400, threads=2)
    np.testing.assert_allclose(2 * wide.drift(1 + 2 * x), plain.drift(x), atol=1e-8)
    np.testing.assert_allclose(
        plain.drift(x).mean(0), np.sqrt(2) * np.sin(np.pi * np.outer(x, [1, 2])) @ plain.mean
    )


def test_chains_cut_short_give_no_summary():
    found = conjugate_sample(_path("0", 0.1, 100), 0.1, [1.0], max_time=1e-9)
    assert not found.converged
    with pytest.raises(UnreliableError, match="max_time"):
        _ = found.mean


@pytest.mark.parametrize(
    ("lag", "prior", "cause"),
    [(0.1, [], "variances"), (0.1, [1, 0], "positive"), (9, [1], "limit"), (-1, [1], "lag")],
)
def test_bad_input(lag, prior, cause):
    with pytest.raises(InputError, match=cause):
        conjugate_sample([0.1, 0.2], lag, prior)
