import numpy as np
import pytest
from scipy import fft, special

from spdebayes.kernels.cosines import cosine_series, cosine_sums, cosine_table, from_grid, plan, to_grid
from spdebayes.kernels.logistic import logistic
from spdebayes.kernels.packs import WIDTH


@pytest.mark.parametrize("size", [8, 16, 128, 32768])
def test_the_transforms_match_scipy(size):
    factors, places = plan(size)
    given = np.random.default_rng(0).standard_normal((size, WIDTH))
    grid, sums = given.copy(), np.empty_like(given)
    to_grid(grid.ravel(), 0, WIDTH, factors)
    assert np.allclose(grid[places], (fft.dct(given, 3, axis=0) + given[0]) / 2, atol=1e-10 * size, rtol=0)
    sums[places] = given
    from_grid(sums.ravel(), 0, WIDTH, factors)
    assert np.allclose(sums, fft.dct(given, 2, axis=0) / 2, atol=1e-10 * size, rtol=0)


@pytest.mark.parametrize("points, modes", [(0, 3), (5, 1), (1100, 2), (40, 5), (40, 6), (300, 2001)])
def test_the_recurrences_match_cosines(points, modes):
    u, weights = np.random.default_rng(1).random((2, points))
    expected = np.cos(np.pi * np.outer(range(modes), u)) * np.where(np.arange(modes), 2**0.5, 1)[:, None]
    assert np.allclose(cosine_table(np.cos(np.pi * u), modes), expected, atol=1e-9, rtol=0)
    assert np.allclose(cosine_sums(np.cos(np.pi * u), weights, modes), expected @ weights, atol=1e-8, rtol=0)
    theta = np.random.default_rng(2).standard_normal((3, modes))
    assert np.allclose(cosine_series(theta, np.cos(np.pi * u)), theta @ expected, atol=1e-7, rtol=0)


@pytest.mark.parametrize("with_terms", [True, False])
def test_the_logistic_link(with_terms):
    x = np.append(np.linspace(-40, 40, 10_001), [-1e300, -800, 800, 1e300])
    f, terms = x.copy(), np.empty_like(x)
    logistic(f, terms, 0.25, with_terms)
    assert np.allclose(f, special.expit(x + 0.25), rtol=1e-13, atol=1e-300)
    assert not with_terms or np.allclose(terms, np.logaddexp(0, x + 0.25), atol=2e-13, rtol=1e-15)
