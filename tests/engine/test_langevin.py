import numpy as np
import pytest

from spdebayes.core.errors import InputError
from spdebayes.engine import loop
from spdebayes.engine.samplers import langevin, relaxation
from spdebayes.engine.target import Potential, Target
from tests.engine.targets import Levels, draws, orthonormal, sampler, z_score
from tests.engine.test_metropolis import two_wells

MEAN, VARIANCE, START = np.array([1.0, -2, 0.5, 0, 3]), np.array([1.0, 0.2, 3, 1e-8, 0.5]), np.full(5, 2.0)


def gaussian(rates):
    return Target(MEAN, VARIANCE, mobility=VARIANCE * rates)


def worst_error_over_time(rates, **settings):
    """Against the Ornstein-Uhlenbeck law at each draw's time, in standard errors."""
    options = {"step": 0.3, "warmup": 2, "thin": 2, "draws": 5, "chains": 4000}
    theta, _ = draws(gaussian(rates), kind="spde", at=START, **options | settings)
    left = np.exp(-np.outer(0.3 * (2 + 2 * np.arange(1, 6)), rates))
    standard = (theta - MEAN - (START - MEAN) * left) / np.sqrt(VARIANCE * (1 - left**2))
    return max(np.abs(z_score(standard[:, None] ** p, exact)).max() for p, exact in ((1, 0), (2, 1), (4, 3)))


def test_the_exponential_scheme_is_exact_at_any_step_and_stiffness():
    assert worst_error_over_time(np.array([1e-6, 0.3, 1, 1e9, 40])) < 5


def test_a_wrong_integrator_fails_the_same_test(monkeypatch):
    def half_speed(scheme, rate, step):
        return relaxation.coefficients(scheme, rate, step / 2)

    monkeypatch.setattr(langevin, "coefficients", half_speed)
    assert worst_error_over_time(np.array([1e-6, 0.3, 1, 1e9, 40])) > 5


def test_euler_has_its_known_bias_and_is_not_called_the_posterior():
    theta, summary = draws(gaussian(np.ones(5)), kind="spde", scheme="euler", step=0.5, warmup=60, draws=50)
    assert np.abs(z_score((theta - MEAN) ** 2, VARIANCE / (1 - 0.25))).max() < 5
    assert not summary.converged and "step biases variances by up to 33%" in summary.reasons[0]


def test_an_unstable_step_is_refused():
    with pytest.raises(InputError, match=r"unstable.*at most 0\.019"):
        draws(gaussian(np.array([1.0, 1, 1, 1, 101])), kind="spde", scheme="euler", step=0.02)
    with pytest.raises(InputError, match="unstable"):
        draws(Levels((3000,)).target(), kind="spde", step=0.01)


def test_a_slow_mode_is_named_and_the_defaults_outlast_it():
    target = gaussian(np.array([1.0, 1, 1, 1, 1e-4]))
    _, short = draws(target, kind="spde", at=START, step=0.05, thin=10, draws=100)
    assert not short.converged and "rate 0.0001" in short.reasons[0] and np.isnan(short.mean).all()
    _, summary = draws(target, kind="spde", at=START)
    assert summary.converged
    assert np.abs((summary.mean - MEAN) * np.sqrt(summary.ess / VARIANCE)).max() < 5
    assert np.abs((summary.sd**2 / VARIANCE - 1) * np.sqrt(summary.ess / 2)).max() < 5


@pytest.mark.parametrize("scheme", ["exponential", "euler"])
@pytest.mark.parametrize("axes", [None, orthonormal(3, 4)], ids=["separable", "dense"])
def test_default_steps_reach_a_skewed_posterior(scheme, axes):
    levels = Levels((0, 3, 8), variance=1.0, axes=axes)
    chains = sampler(
        levels.target(separable=axes is None), kind="spde", scheme=scheme, chains=512, start="prior"
    )
    result = loop.draw(chains)
    assert result.summary.converged
    assert (
        levels.worst_error(result.arrays[loop.THETA][:, result.summary.stationary_from // result.thin :]) < 5
    )


def test_chains_in_one_of_two_modes_are_not_called_the_posterior():
    target = Target(np.array([0.3, 0.0]), np.ones(2), Potential.of(two_wells, [0.0]), np.ones(2))
    _, summary = draws(target, kind="spde", chains=64, step=1e-5, thin=1000, draws=50)
    assert any("several modes" in reason for reason in summary.reasons)
