import numpy as np
import pytest
from scipy import special, stats

from spdebayes.engine.approximation.bridge import bridge, variance_of_sum


def gamma_against_normal(shape, rng, draws=32, chains=64, repeat=1):
    """The logarithm of a gamma variable against its Laplace approximation, with the exact answers."""
    normal = stats.norm(np.log(shape), shape**-0.5)

    def ratio(x):
        return shape * x - np.exp(x) + (x - np.log(shape)) ** 2 * shape / 2 + np.log(2 * np.pi / shape) / 2

    posterior = np.repeat(np.log(rng.gamma(shape, size=(draws, chains))), repeat, axis=0)
    square = special.polygamma(1, shape) + (special.digamma(shape) - np.log(shape)) ** 2
    cross = np.log(2 * np.pi / shape) / 2 + shape * square / 2
    kl = cross + shape * special.digamma(shape) - shape - special.gammaln(shape)
    return bridge(ratio(posterior), ratio(normal.rvs(2000, rng))), special.gammaln(shape), kl


@pytest.mark.parametrize(("shape", "chains", "repeat"), [(3, 64, 1), (1e4, 64, 1), (10, 64, 4), (10, 2, 4)])
def test_intervals_cover_at_their_rate(shape, chains, repeat):
    rng, runs = np.random.default_rng(0), 200
    hits = np.zeros(2)
    for _ in range(runs):
        found, evidence, kl = gamma_against_normal(shape, rng, 8192 // chains, chains, repeat)
        hits += (
            abs(found.kl - kl) < 2 * found.kl_se,
            abs(found.log_evidence - evidence) < 2 * found.log_evidence_se,
        )
    assert np.all(abs(hits / runs - 0.95) < 4 * np.sqrt(0.95 * 0.05 / runs))


def test_equal_laws_give_zero_and_the_constant():
    found = bridge(np.full((10, 64), -1e6), np.full(300, -1e6))
    assert found.log_evidence == pytest.approx(-1e6, abs=1e-9)
    assert found.kl < 1e-12 and found.kl_se < 1e-12 and found.reliable


def test_reference_draws_outside_the_support_count_against_the_evidence():
    reference = np.where(np.random.default_rng(1).random(4000) < 0.25, 0.0, np.nan)
    found = bridge(np.zeros((50, 64)), reference)
    assert abs(found.log_evidence + np.log(4)) < 4 * found.log_evidence_se < 0.12
    assert abs(found.kl - np.log(4)) < 4 * found.kl_se < 0.12


@pytest.mark.parametrize("shift", [12, 100, 1e4])
def test_samples_that_do_not_overlap_are_flagged(shift):
    noise = np.random.default_rng(2).standard_normal((2, 20, 64))
    found = bridge(shift * noise[0] + shift**2 / 2, shift * noise[1] - shift**2 / 2)
    assert not found.reliable


def test_variance_of_a_sum_sees_correlation_within_chains():
    terms = np.tile(np.random.default_rng(3).standard_normal(64), (10, 1))
    assert variance_of_sum(terms) == pytest.approx(64 * 100 * terms[0].var(ddof=1))
