import numpy as np
import pytest
from scipy import stats

from spdebayes.engine.laws import with_law
from spdebayes.engine.target import Potential, Target
from spdebayes.kernels.compile import kernel

MEAN, VARIANCE = np.array([1.0, -2.0, 0.0]), np.array([4.0, 0.25, 1.0])
LAWS = {"uniform": stats.uniform(-(3**0.5), 12**0.5), "laplace": stats.laplace(0, 0.5**0.5)}


@kernel
def sine_of_sum(x, gradient, value, data, layout, flags):
    for lane in range(x.shape[1]):
        total = x[:, lane].sum()
        value[0, lane] = data[0] * np.sin(total)
        gradient[:, lane] = data[0] * np.cos(total)


def base(**extra):
    return Target(
        MEAN,
        VARIANCE,
        Potential.of(sine_of_sum, [2.0]),
        hessian=lambda x: np.full((3, 3), -2 * np.sin(x.sum())),
        **extra,
    )


@pytest.mark.parametrize("law", LAWS)
def test_the_map_is_the_quantile_function(law):
    x = np.broadcast_to(np.linspace(-30, 0, 601), (2, 3, 601))
    standard = LAWS[law].ppf(stats.norm.cdf(x))
    for sign in (1, -1):
        expected = MEAN[:, None] + sign * np.sqrt(VARIANCE)[:, None] * standard
        np.testing.assert_allclose(with_law(base(), law).theta(sign * x), expected, atol=1e-11)
    assert LAWS[law].var() == pytest.approx(1)


@pytest.mark.parametrize("law", LAWS)
def test_value_gradient_and_hessian_follow_the_chain_rule(law):
    target, x, step = with_law(base(), law), np.array([0.3, -1.2, 2.0]), 1e-5
    value, gradient = target.potential(x)
    assert value == pytest.approx(2 * np.sin(target.theta(x).sum()))
    above, below = (target.potential(x[:, None] + sign * step * np.eye(3)) for sign in (1, -1))
    np.testing.assert_allclose(gradient, (above[0] - below[0]) / (2 * step), atol=1e-7)
    np.testing.assert_allclose(target.hessian(x), (above[1] - below[1]) / (2 * step), atol=1e-7)


@pytest.mark.parametrize("law", LAWS)
def test_a_guess_and_an_inner_transform_are_kept(law):
    guess = np.array([2.0, -2.5, 0.1])
    target = with_law(base(guess=guess, transform=lambda x: 3 * x), law)
    np.testing.assert_allclose(target.theta(target.guess), 3 * guess)
