import numpy as np
import pytest
from scipy import optimize, stats

from spdebayes import InputError
from spdebayes.analysis.diffusion import bernstein, bernstein_supremum
from tests.diffusions import DOUBLE_WELL, process

BROWNIAN = process("1", "0")


@pytest.fixture(scope="module")
def slowest_mode():
    return bernstein(BROWNIAN, 0.02, "sqrt(2)*cos(pi*x)", 1000, paths=10_000)


def test_published_kappa_and_variance(slowest_mode):
    found, decay = slowest_mode, np.exp(-0.01 * np.pi**2)
    assert abs(found.kappa - 6.0) < 4 * found.kappa_se < 2.5
    assert round(found.exact_variance, 1) == 20.1
    assert abs(found.variance - found.exact_variance) < 4.5 * found.variance_se
    assert found.limit_variance == pytest.approx((1 + decay) / (1 - decay), rel=1e-6)


def test_kappa_is_the_least_that_holds(slowest_mode):
    x = np.sort(np.abs(slowest_mode.sums))
    tail, exponent = 1 - np.arange(len(x)) / len(x), np.minimum(x**2 / 1000, x / (np.log(1000) * np.sqrt(2)))
    for factor, holds in ((1.0001, True), (0.9999, False)):
        kappa = factor * slowest_mode.kappa
        assert np.all(tail <= kappa * np.exp(-exponent / kappa)) == holds
    assert all(row.level <= row.bound for row in slowest_mode.tails)


def test_an_indicator_under_a_skewed_law_is_centred_and_has_the_spectral_variance():
    found = bernstein(DOUBLE_WELL, 0.02, lambda x: x > 0.63, 50, paths=20_000)
    assert abs(found.sums.mean()) < 4.5 * stats.sem(found.sums)
    assert abs(found.variance - found.exact_variance) < 4.5 * found.variance_se


def test_a_start_away_from_equilibrium_shifts_the_sum():
    found = bernstein(BROWNIAN, 0.02, "cos(pi*x)", 200, paths=2000, start=0.0)
    assert abs(found.sums.mean() - 1 / (1 - np.exp(-0.01 * np.pi**2))) < 4.5 * stats.sem(found.sums)


def test_threads_do_not_change_the_sums():
    one, two = (bernstein(BROWNIAN, 0.1, "x", 1e3, paths=400, threads=threads).sums for threads in (1, 2))
    assert np.array_equal(one, two)
    assert len(set(one)) == 400


def test_the_supremum_over_a_span_does_not_depend_on_its_basis():
    cosines = [f"sqrt(2)*cos({j}*pi*x)" for j in (1, 2)]
    single = [bernstein(BROWNIAN, 0.1, f, 100, paths=1000) for f in cosines]
    found = bernstein_supremum(BROWNIAN, 0.1, [*cosines, "cos(pi*x) - 1e3*cos(2*pi*x)"], 100, paths=1000)
    np.testing.assert_allclose(found.suprema, np.hypot(single[0].sums, single[1].sums), rtol=1e-6)
    assert found.dimension == 2
    assert found.kappa >= max(one.kappa for one in single) * (1 - 1e-9)
    assert (found.v, found.u) == pytest.approx((np.sqrt(100 * found.kappa), 2 * found.kappa * np.log(100)))
    assert found.holds

    def excess(constant):
        x = np.linspace(0, 12, 4000)
        level = constant * (found.v * np.sqrt(2 + x) + found.u * (2 + x))
        return np.max((found.suprema > level[:, None]).mean(1) - 2 * found.kappa * np.exp(-x))

    assert found.least_constant == pytest.approx(optimize.brentq(excess, 1e-3, 18), rel=1e-2)


def test_too_small_a_kappa_fails_the_check():
    assert not bernstein_supremum(BROWNIAN, 0.02, ["cos(pi*x)"], 100, kappa=1e-3, paths=1000).holds


@pytest.mark.parametrize(
    ("f", "n", "paths", "cause"),
    [
        ("1", 10, 10, "constant"),
        ("x", 1, 10, "n is 1"),
        ("x", 1e8, 1e4, "limit"),
        ("log(x - 2)", 10, 10, "finite"),
    ],
)
def test_bad_input(f, n, paths, cause):
    with pytest.raises(InputError, match=cause):
        bernstein(BROWNIAN, 0.1, f, n, paths=paths)
