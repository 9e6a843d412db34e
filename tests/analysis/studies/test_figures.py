"""What a study reports, against closed forms and against brute force."""

import math

import numpy as np
import pytest
from scipy import stats

import spdebayes
from examples import volterra
from spdebayes.analysis.bands import bands
from spdebayes.analysis.studies.chains import Chains
from spdebayes.analysis.studies.norms import make_norm
from spdebayes.analysis.studies.slopes import interval, plausible_quantiles
from spdebayes.engine.approximation.optimise import find_map
from spdebayes.engine.loop import draw
from spdebayes.engine.sampler import SamplerSettings
from spdebayes.engine.select import select
from spdebayes.io.spec import load_spec
from spdebayes.models import from_spec
from tests.model_n import case
from tests.studies import BINARY, LINEAR, LOGCOSH, VOLTERRA, spec_of, standard_error

EQUAL = {"kind": "linear", "prior": [1, 1, 1], "truth": 0}


@pytest.mark.parametrize("sampler", [{}, {"kind": "hmc"}, {"kind": "spde"}], ids=str)
def test_equal_modes_match_their_chi_square_laws(sampler):
    given, expected = case("two_level_radius")
    count, variance, noise = 400, 1 / 101, 100 / 101**2
    spec = spec_of(EQUAL, [given["n"]], count, delta=given["delta"]) | {"sampler": sampler}
    study = spdebayes.study(spec, threads=1)
    (row,), second = study.rows, study.moments[0]
    assert study.reliable and (row.least_ess is None) == (not sampler)
    assert row.exact == pytest.approx(expected["radius"], rel=1e-9)
    assert row.lower <= row.estimate <= row.upper < row.bound
    assert abs(row.estimate - row.exact) < 0.075 * row.exact  # its sd is 1.5%
    assert second.exact == pytest.approx(math.sqrt(3 * (variance + noise)))
    assert study.moments[1].exact == pytest.approx((15 * (variance + noise) ** 2) ** 0.25)
    assert all(abs(m.estimate - m.exact) < 5 * m.se and m.quantile < m.bound for m in study.moments[:2])
    for error in (row.map_error, row.mean_error):
        assert abs(stats.chi2.cdf(error**2 / noise, 3) - 0.5) < 5 * 0.5 / math.sqrt(count)
    covered = stats.chi2.cdf(stats.chi2.ppf(0.9, 3) * variance / noise, 3)
    assert abs(row.coverage - covered) < 5 * math.sqrt(0.09 / count)


@pytest.mark.parametrize("kind", ["linear", "inverse"])
def test_the_exact_radius_of_unequal_modes_matches_nested_simulation(kind):
    prior, truth, n, rng = (
        np.array([1.0, 0.3, 0.05]),
        np.array([1.0, -1.0, 0.8]),
        10,
        np.random.default_rng(0),
    )
    forward = np.diag([1.0, 0.5, 2.0]) + (kind == "inverse") * np.triu(np.ones((3, 3)), 1)
    model = {"kind": kind, "prior": prior, "truth": truth, "noise": 1.0}
    model["forward"] = forward if kind == "inverse" else np.diag(forward)
    (row,) = spdebayes.study(spec_of(model, [n], 2, delta=0.2, norm="H^1")).rows
    covariance = np.linalg.inv(np.diag(1 / prior) + n * forward.T @ forward)
    means = n * (forward @ truth + rng.standard_normal((8000, 3)) / math.sqrt(n)) @ forward @ covariance
    root, beyond = np.linalg.cholesky(covariance), []
    for mean in means:
        errors = (mean - truth + rng.standard_normal((500, 3)) @ root.T) * [1, 2, 3]
        beyond.append(np.mean(np.sum(errors**2, 1) > row.exact**2))
    # The exact radius holds all but delta of the posterior for all but delta of the data sets.
    assert abs(np.mean(np.array(beyond) > 0.2001) - 0.2) < 5 * math.sqrt(0.16 / len(means))


@pytest.mark.parametrize("name", ["risk_mildly_ill_posed", "risk_heat_equation"])
def test_an_ill_posed_study_meets_its_exact_risk(name):
    given, expected = case(name)
    forward = "1/k" if "ell" in given else f"exp(-pi**2*k**2*{given['t0']})"
    model = VOLTERRA | {"forward": forward, "prior": np.arange(1.0, given["M"] + 1) ** -3}
    second = spdebayes.study(spec_of(model, [given["n"]], 100)).moments[0]
    assert second.exact == pytest.approx(expected["rms"], rel=1e-9)
    assert abs(second.estimate - second.exact) < 5 * second.se


def test_a_smooth_prior_s_balls_miss_a_rough_truth_and_a_rough_prior_s_hold_it():
    spec = spec_of(VOLTERRA, [1e6], 64, sweep={"model.prior": ["k**-2", "k**-7"]})
    rough, smooth = spdebayes.study(spec).rows
    assert (rough.sweep, rough.coverage, smooth.coverage) == ({"model.prior": "k**-2"}, 1.0, 0.0)


def test_sampled_and_closed_form_radii_agree_on_the_same_data():
    spec = spec_of(LINEAR | {"prior": "k**-4", "noise": "k**-4", "truth": "k**-3"}, [100], 200, delta=0.2)
    spec["study"] |= {"norm": ["H", "H^1"], "sweep": {"sampler": {"kind": ["auto", "hmc"]}}}
    rows = spdebayes.study(spec).rows
    for closed, sampled in zip(rows[:2], rows[2:], strict=True):
        assert closed.map_error == pytest.approx(sampled.map_error)
        assert abs(closed.estimate - sampled.estimate) < 3 * standard_error(closed)
        assert closed.omitted_share < 0.01
    assert rows[0].bound and rows[1].bound is None


def test_the_l2_norm_of_an_orthonormal_series_is_that_of_its_coefficients():
    model = LOGCOSH | {"prior": [1, 0.5, 0.2, 0.1], "modes": 4, "basis": "sqrt(2)*cos(k*pi*x)"}
    h, l2, sup = spdebayes.study(spec_of(model, [100], 8, norm=["H", "L2", "sup(f)"])).rows
    assert (l2.estimate, l2.map_error, l2.coverage) == pytest.approx((h.estimate, h.map_error, h.coverage))
    assert h.estimate < sup.estimate < math.sqrt(8) * h.estimate


def test_a_pilot_s_shape_leads_to_each_data_set_s_own_map_and_posterior():
    model = from_spec(load_spec({"model": BINARY | {"n": 500}}))
    chains = Chains(SamplerSettings(), 0.05, lambda number: model.redraw(np.random.default_rng(number)))
    tuning = chains.tune(0, np.random.SeedSequence(0))[0]
    problem = model.redraw(np.random.default_rng(7))
    shared = chains.sample(problem, np.random.SeedSequence(1), tuning)
    alone = draw(select(problem, SamplerSettings(ess=20000), np.random.SeedSequence(2)), modes=0).summary
    assert tuning.shares_shape and shared.mode is not None and shared.theta.shape == (200, 32)
    assert np.abs((shared.most_probable() - find_map(problem.target())) / alone.sd).max() < 1e-3
    scores = (shared.theta - alone.mean) / alone.sd
    assert np.abs(scores.mean(0)).max() < 5 / math.sqrt(200)
    assert np.abs(scores.std(0) - 1).max() < 5 / math.sqrt(400)


def test_the_volterra_figure_s_band_holds_the_truth_only_under_the_rough_prior():
    assert len(volterra.figure().axes) == 4
    for alpha, least, most in ((1, 0.8, 1.0), (5, 0.0, 0.2)):
        run = spdebayes.run(volterra.spec(1e8, alpha))
        (band,) = bands(run.problem(), run.subsample(most=500))
        assert least <= np.mean((band.lower <= band.truth) & (band.truth <= band.upper)) <= most


def test_a_norm_on_a_window_takes_a_formula_in_the_curves():
    problem = from_spec(load_spec({"model": BINARY | {"n": 10, "domain": [0, 2], "truth": "0*x"}}))
    theta = np.eye(32)[1:2]  # f is a multiple of cos(pi x / 2)
    size = problem.latent(theta, np.zeros(1))[0, 0]
    logit = "log(probability/(1 - probability))"
    l2, sup = (make_norm(f"{kind}({logit})", problem, (0.25, 0.5)) for kind in ("L2", "sup"))
    assert l2.squares(l2.residuals(problem, theta)) == pytest.approx(size**2 * (0.25 - 0.5 / math.pi), 1e-4)
    assert sup.squares(sup.residuals(problem, theta)) == pytest.approx(size**2 / 2)


@pytest.mark.parametrize("count", [10, 50, 400])
def test_the_slope_s_interval_covers_at_about_its_rate(count):
    rng, sizes, trials, covered = np.random.default_rng(0), [1e2, 1e3, 1e4], 400, 0
    for _ in range(trials):
        radii = [np.sqrt((2 + rng.chisquare(2, count)) / n) for n in sizes]
        lower, upper = interval(sizes, [plausible_quantiles(values, 0.05, rng) for values in radii])
        covered += lower <= -0.5 <= upper
    assert covered / trials > 0.95 - 4 * math.sqrt(0.0475 / trials)
    assert upper - lower < 4 / math.sqrt(count)
