import numpy as np
import pytest
from scipy.special import logsumexp

from spdebayes import InputError, UnreliableError
from spdebayes.analysis.diffusion import Process, kl_bounds, kl_divergence
from spdebayes.models.diffusion.piecewise import quadrature
from tests.diffusions import CIRCLE, DOUBLE_WELL, SLOPE, process

BROWNIAN = process("1", "0")


def test_published_divergence_of_a_unit_drift():
    found = kl_divergence(BROWNIAN, process("1", "1"), 0.1)
    assert found.kl == pytest.approx(0.042195911289, abs=1e-11)
    assert found.variance == pytest.approx(0.084636087961, abs=1e-11)
    # The other invariant density is proportional to exp(2x).
    assert found.invariant_kl == pytest.approx(np.log(np.sinh(1)), rel=1e-12)
    assert found.invariant_variance == pytest.approx(1 / 3, rel=1e-12)


@pytest.mark.parametrize(("j", "published"), [(8, "9.0e-03"), (16, "2.1e-03"), (32, "5.2e-04")])
def test_a_ripple_in_sigma_fades_with_its_frequency_and_one_in_the_density_does_not(j, published):
    size = 1e-2

    def ripple(x):
        return size * np.sqrt(2) * np.cos(j * np.pi * x)

    assert f"{kl_divergence(BROWNIAN, Process(ripple, np.zeros_like), 0.1).kl / size**2:.1e}" == published
    assert f"{kl_divergence(BROWNIAN, Process(np.zeros_like, ripple), 0.1).kl / size**2:.1f}" == "0.5"


def _log_images(variance, x, signs):
    images = np.array([sign * x + len(signs) * m for sign in signs for m in range(-3, 4)])
    return (
        logsumexp(-((images[:, None] - x[:, None]) ** 2) / (2 * variance), 0)
        - np.log(2 * np.pi * variance) / 2
    )


@pytest.mark.parametrize(("sigma", "periodic"), [(0.4, False), (3.0, False), (0.4, True)])
def test_jumps_far_in_the_tails_of_the_spectral_sum_count_in_full(sigma, periodic):
    x, weights = quadrature(40, 8)
    own, other = (_log_images(0.02 * s**2, x, [1] if periodic else [1, -1]) for s in (1, sigma))
    found = kl_divergence(process("1", "0", periodic=periodic), process(sigma, "0", periodic=periodic), 0.02)
    assert found.kl == pytest.approx(weights @ (np.exp(own) * (own - other)) @ weights, rel=1e-5)


def test_a_drift_with_a_jump_is_the_limit_of_smooth_ones():
    sharp, wide, narrow = (
        kl_divergence(BROWNIAN, process("1", drift), 0.05).kl
        for drift in ("3*sign(x - 0.43)", "3*tanh((x - 0.43)/0.02)", "3*tanh((x - 0.43)/0.01)")
    )
    assert sharp == pytest.approx(narrow + (narrow - wide) / 3, rel=1e-3)


def test_two_ornstein_uhlenbeck_processes_have_the_gaussian_divergence():
    found = kl_divergence(process("1", "-x", (-8, 8)), process("0.7", "-2*x", (-8, 8)), 0.5)
    own, other = (1 - np.exp(-1)) / 2, 0.49 * (1 - np.exp(-2)) / 4
    shift = (np.exp(-0.5) - np.exp(-1)) ** 2 / 2
    assert found.kl == pytest.approx((np.log(other / own) + (own + shift) / other - 1) / 2, rel=1e-5)


@pytest.mark.parametrize("model", [DOUBLE_WELL, CIRCLE])
def test_a_diffusion_is_at_no_distance_from_itself(model):
    found = kl_bounds(model, model, 0.02)
    assert found.kl == found.transition_operators == found.inverse_generators == 0


def test_the_chain_of_bounds_between_two_brownian_motions_is_a_sum_over_cosines():
    rates, found = (np.pi * np.arange(1, 2000)) ** 2 / 2, kl_bounds(BROWNIAN, process("1.2", "0"), 0.05)
    operators = np.sum((np.exp(-0.05 * rates) - np.exp(-0.05 * 1.44 * rates)) ** 2)
    assert found.transition_densities == pytest.approx(operators, rel=1e-9)
    assert found.transition_operators == pytest.approx(operators, rel=1e-9)
    assert found.inverse_generators == pytest.approx(np.sum((1 / rates - 1 / (1.44 * rates)) ** 2), rel=1e-3)
    assert found.ratios == pytest.approx([found.kl / operators, 1, operators / found.inverse_generators])


def test_the_norms_are_those_of_the_first_invariant_law():
    x, weights = quadrature(60, 6)
    mu, found = SLOPE.density(x), kl_bounds(SLOPE, DOUBLE_WELL, 0.05)
    own, other = (model.spectrum(0.05) for model in (SLOPE, DOUBLE_WELL))
    gap = own.ratio_matrix(0.05, x, x) * mu - other.ratio_matrix(0.05, x, x) * DOUBLE_WELL.density(x)
    assert found.transition_densities == pytest.approx(weights @ gap**2 @ weights, rel=1e-6)
    assert found.transition_operators == pytest.approx((weights * mu) @ gap**2 @ (weights / mu), rel=1e-6)

    def inverse(spectrum):
        u = spectrum.eigenfunctions(x, 50)[:, 1:]
        return (u / spectrum.rates[1:50]) @ u.T * spectrum.process.density(x)

    gap = inverse(own) - inverse(other)
    assert found.inverse_generators == pytest.approx((weights * mu) @ gap**2 @ (weights / mu), rel=1e-3)


def test_a_divergence_out_of_reach_is_refused_rather_than_understated():
    with pytest.raises(UnreliableError, match="does not settle"):
        kl_divergence(BROWNIAN, process("0.1", "0"), 0.02)


@pytest.mark.parametrize(
    ("other", "lag", "cause"),
    [
        (CIRCLE, 0.1, "periodic"),
        (process("1", "0", (0, 2)), 0.1, "interval"),
        (SLOPE, 0, "lag"),
        (SLOPE, 1e-7, "limit"),
    ],
)
def test_bad_input(other, lag, cause):
    with pytest.raises(InputError, match=cause):
        kl_divergence(BROWNIAN, other, lag)
