import numpy as np
import pytest
from scipy import optimize, stats

from spdebayes import InputError
from spdebayes.analysis.diffusion import Process, kl_divergence, small_ball
from spdebayes.analysis.diffusion.prior_mass import _ball, _Centre
from spdebayes.analysis.diffusion.transition_kl import Transitions
from spdebayes.io.spec import load_spec
from spdebayes.models import from_spec
from tests.diffusions import process

BROWNIAN = process("1", "0")
MODEL = {"kind": "diffusion", "n": 100, "dt": 0.1, "known_sigma": 1, "drift": 0}


def _divergence(theta):
    return kl_divergence(
        BROWNIAN, Process(np.zeros_like, lambda x: theta * np.sqrt(2) * np.cos(np.pi * x)), 0.1
    )


def test_with_one_coefficient_a_ball_is_an_interval_of_its_gaussian_law():
    found = small_ball({"model": MODEL | {"density_prior": [0.25]}}, [0.05, 0.2, 10], r=0.2, draws=800)
    edges = [
        optimize.brentq(lambda t, e=e: _divergence(t).radius - e, 0.01, 2, xtol=1e-4) for e in (0.05, 0.2)
    ]
    # The widest ball is cut by r alone: the variance of ln mu is theta**2, and its KL less than half of that.
    for ball, edge in zip(found.balls, [*edges, np.sqrt(0.4)], strict=True):
        mass = 2 * stats.norm.cdf(edge / 0.5) - 1
        assert abs(ball.mass - mass) < 4.5 * np.sqrt(mass * (1 - mass) / 800)
    assert found.undecided == 0


def test_a_free_scale_is_drawn_from_its_own_prior():
    spec = load_spec({"model": MODEL | {"modes": 1}})
    scale = next(free for free in from_spec(spec).posterior.prior.free if free.name == "density_scale")
    found = small_ball(spec, 10, r=0.005, draws=1500).balls[0]
    scores, weights = np.polynomial.hermite_e.hermegauss(80)
    sd = scale.median * np.exp(scale.spread * scores)
    mass = np.average(2 * stats.norm.cdf(0.1 / sd) - 1, weights=weights)
    assert abs(found.mass - mass) < 4.5 * np.sqrt(mass * (1 - mass) / 1500)


@pytest.mark.parametrize(("sigma", "drift"), [("1 + 0.2*cos(9*pi*x)", "x"), ("0.45", "0")])
def test_the_quick_radius_of_a_draw_is_the_accurate_one(sigma, drift):
    other, centre = process(sigma, drift), _Centre(BROWNIAN, 0.02, 16, Transitions.of(BROWNIAN, 0.02, 16))
    assert centre.radius(other, 1.0, 10.0) == pytest.approx(
        kl_divergence(BROWNIAN, other, 0.02).radius, rel=1e-4
    )


def test_a_draw_with_a_tiny_sigma_is_ruled_out_by_a_bound_that_holds():
    centre, slow = _Centre(BROWNIAN, 0.1, 16, Transitions.of(BROWNIAN, 0.1, 16)), process("0.125", "0")
    understated = centre.transitions.divergence(Transitions.of(slow, 0.1, 16, cells=80)).kl
    assert 0 < centre.least_joint_kl(slow) < understated
    assert centre.radius(process("1e-6", "0"), 1.0, 1.0) == np.inf


def test_undecided_draws_widen_the_interval_upwards():
    ball = _ball(0.5, np.r_[np.full(3, 0.1), np.full(2, np.nan), np.full(45, np.inf)])
    assert ball.lower == pytest.approx(stats.binomtest(3, 50).proportion_ci().low)
    assert ball.upper == pytest.approx(stats.binomtest(5, 50).proportion_ci().high)


@pytest.mark.parametrize(
    ("model", "epsilon", "cause"),
    [(MODEL, -1, "positive"), (MODEL, [], "empty"), ({"kind": "linear"}, 1, "true diffusion")],
)
def test_bad_input(model, epsilon, cause):
    with pytest.raises(InputError, match=cause):
        small_ball({"model": model}, epsilon)
