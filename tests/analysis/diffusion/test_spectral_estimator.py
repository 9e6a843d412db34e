import numpy as np
import pytest

from spdebayes import InputError, UnreliableError
from spdebayes.analysis.diffusion import Simulator, spectral_estimate
from spdebayes.analysis.diffusion.spectral_estimator import CosineMoments
from spdebayes.models.diffusion.piecewise import quadrature
from spdebayes.models.priors.bases import unit_values
from tests.diffusions import DOUBLE_WELL, process

SMOOTH = process("exp(0.3*cos(pi*x))", "sin(2*pi*x)")
X = np.linspace(0.1, 0.9, 17)


@pytest.fixture(scope="module")
def path():
    return Simulator(SMOOTH, 0.05).path(100_000, np.random.default_rng(1))


def test_exact_moments_give_back_the_coefficients():
    x, weights = quadrature(60, 8)
    cosines = unit_values("cosine", x, 24)
    weighted = (weights * SMOOTH.density(x))[:, None] * cosines
    lagged = weighted.T @ SMOOTH.spectrum(0.1).ratio_matrix(0.1, x, x) @ weighted
    found = CosineMoments(weighted.T @ cosines, lagged, 10**18, 0.1, (0.0, 1.0)).estimate(24, X)
    np.testing.assert_allclose(found.sigma_squared, np.exp(0.6 * np.cos(np.pi * X)), atol=1e-7)
    np.testing.assert_allclose(found.drift, np.sin(2 * np.pi * X), atol=1e-5)
    assert found.relaxation_time == pytest.approx(1 / 6.65280353653, rel=1e-9)


def test_moments_are_the_sums_over_transitions(path):
    f, found = unit_values("cosine", path[:10_001], 5), CosineMoments.of(path[:10_001], 0.05, (0, 1), 5)
    x, y = f[:-1], f[1:]
    np.testing.assert_allclose(found.gram, (x.T @ x + y.T @ y) / 20_000, atol=1e-12)
    np.testing.assert_allclose(found.lagged, (x.T @ y + y.T @ x) / 20_000, atol=1e-12)


def test_estimates_from_simulated_paths_centre_on_the_truth():
    paths = Simulator(SMOOTH, 0.02).paths(24, 50_000, np.random.default_rng(2))
    found = [spectral_estimate(path, 0.02, terms=10, x=[0.4, 0.6]) for path in paths]
    for name, truth in (
        ("sigma_squared", SMOOTH.sigma([0.4, 0.6]) ** 2),
        ("drift", SMOOTH.drift([0.4, 0.6])),
    ):
        values = np.array([getattr(one, name) for one in found])
        error = values.std(0, ddof=1) / np.sqrt(len(values))
        assert np.all(np.abs(values.mean(0) - truth) < 5 * error)
        assert np.all(error < 0.3 * np.abs(truth))


def test_a_double_well_gets_more_terms_than_a_gentle_diffusion(path):
    well = spectral_estimate(Simulator(DOUBLE_WELL, 0.02).path(100_000, np.random.default_rng(3)), 0.02)
    assert spectral_estimate(path, 0.05).terms < 10 < well.terms


def test_units_and_direction_only_rescale_the_answer(path):
    plain = spectral_estimate(path, 0.05, x=X)
    scaled = spectral_estimate(7 - 4 * path, 0.5, interval=(3, 7), x=7 - 4 * X)
    np.testing.assert_allclose(scaled.sigma_squared, 1.6 * plain.sigma_squared, rtol=1e-6)
    np.testing.assert_allclose(scaled.drift, -0.4 * plain.drift, atol=1e-6)
    np.testing.assert_allclose(scaled.density, plain.density / 4, rtol=1e-9)


def test_a_flat_eigenfunction_is_clipped_and_counted(path):
    found = spectral_estimate(path[:300], 0.05, terms=8, x=np.linspace(0, 1, 101))
    assert found.clipped_share > 0
    assert np.isfinite(found.drift).all()
    assert found.sigma_squared.min() >= 0


@pytest.mark.parametrize(
    ("series", "terms", "cause"), [([0.2, 0.8] * 50, 2, "correlation"), ([0.5] * 50, None, "too little")]
)
def test_a_series_that_no_diffusion_gives_is_refused(series, terms, cause):
    with pytest.raises(UnreliableError, match=cause):
        spectral_estimate(series, 0.1, terms=terms)


@pytest.mark.parametrize(
    ("series", "options", "cause"),
    [
        ([0.1, np.nan, 0.3], {}, "missing"),
        ([0.1, 2.0], {}, "outside the interval"),
        ([[0.1, 0.2]], {}, "one series"),
        (["a", "b"], {}, "numbers"),
        ([0.1, 0.2], {"terms": 1}, "terms is 1"),
        ([0.1, 0.2], {"interval": (1, 0)}, "lower first"),
    ],
)
def test_bad_input(series, options, cause):
    with pytest.raises(InputError, match=cause):
        spectral_estimate(series, 0.1, **options)
