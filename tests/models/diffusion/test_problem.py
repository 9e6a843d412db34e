import numpy as np
import pytest

import spdebayes
from spdebayes.core.errors import InputError
from spdebayes.models.diffusion.transition_likelihood import Resolution
from tests.models.contract import Contract, problem_of
from validation.diffusion_coverage import CASES, replicates

MODEL = {"kind": "diffusion", "sigma": "1 + 0.3*sin(2*pi*x)", "drift": "4*(0.5 - x)", "dt": 0.01, "n": 3000}
WAVELET = {"kind": "diffusion", "prior": "wavelet", "truth": "prior", "levels": 1, "dt": 0.01, "n": 2000}


class TestDiffusion(Contract):
    MODEL = MODEL


@pytest.mark.parametrize("dt", [0.02, 5e-5])
def test_the_chosen_resolution_matches_the_sum_over_every_pair(dt):
    posterior = problem_of(MODEL | {"dt": dt, "n": 50_000}).posterior
    exact = posterior.likelihood.potential(
        posterior.prior.fields, Resolution(2 * posterior.resolution.cells, 0)
    )
    theta = posterior.rough_draws(24)
    assert (posterior.resolution.short_lag > dt) == (dt < 1e-3)
    assert np.std(posterior.potential(theta)[0] - exact(theta)[0]) < 0.2


def test_too_few_splines_are_reported():
    run = spdebayes.run({"model": MODEL | {"dt": 0.001, "n": 20_000, "splines": 46}, "sampler": {"ess": 200}})
    assert "--splines" in " ".join(run.findings)


def test_curves_of_the_projected_truth_are_the_formulas():
    problem, x = problem_of(MODEL), np.linspace(0.1, 0.9, 9)
    curves = {curve.name: curve for curve in problem.curves(problem.truth[None], x)}
    for name, values in {
        "drift": 4 * (0.5 - x),
        "diffusivity": (1 + 0.3 * np.sin(2 * np.pi * x)) ** 2 / 2,
    }.items():
        np.testing.assert_allclose(curves[name].truth, values, atol=1e-6)
        np.testing.assert_allclose(curves[name].values[0], values, atol=2e-3)
    np.testing.assert_allclose(curves["density"].truth, problem.true_process.density(x), rtol=1e-8)


def test_relaxation_times_match_the_spectrum():
    for keys in ({}, {"period": 1, "sigma": 1, "drift": "3*sin(4*pi*x)"}):
        problem = problem_of(MODEL | keys)
        times = problem.posterior.relaxation_times(problem.truth[None], 3)[0]
        np.testing.assert_allclose(times, 1 / problem.true_process.spectrum().rates[1:4], rtol=5e-3)


def test_wavelet_draws_stay_within_their_bounds_and_flat_near_the_walls():
    run = spdebayes.run({"model": WAVELET, "sampler": {"ess": 200}})
    theta, problem = run.subsample(), run.problem()
    bounds = 1000 * 2.0 ** (-5 * np.repeat([2.5, 3.5], 6)) / 5**2
    assert run.reliable
    assert np.all(np.abs(theta) <= bounds) and np.all(np.abs(theta).max(0) > 0.8 * bounds)
    assert np.all(problem.curves(theta, np.array([0.05, 0.95]))[1].values == 1)


def test_a_known_sigma_has_no_coefficients():
    model = {key: MODEL[key] for key in MODEL.keys() - {"sigma"}} | {"known_sigma": "1 + x", "modes": 8}
    problem = problem_of(model)
    assert len(problem.prior_variance) == 8
    assert problem.curves(np.ones((1, 8)), np.array([0.5]))[1].values[0, 0] == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"walls": [1, 0]}, "lower one first"),
        ({"walls": [0, 1], "period": 1}, "no walls"),
        ({"sigma": "x - 0.5"}, "positive"),
        ({"bound": 10}, "does not apply"),
        ({"x": "a"}, "describes a table"),
        ({"truth": "prior"}, "keep one"),
        ({"period": 1, "drift": 1}, "not reversible"),
        ({"start": 2}, "outside"),
    ],
)
def test_contradictory_keys_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        problem_of(MODEL | keys)


def test_bands_cover_the_truth():
    rows = replicates(CASES["wells-1e3"], 8)[:, :3].mean(1)
    assert rows.mean() > 0.95 - 4 * max(rows.std(ddof=1), 0.08) / np.sqrt(len(rows))
