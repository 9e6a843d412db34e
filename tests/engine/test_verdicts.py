"""Posteriors that chains can get wrong while agreeing with one another."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import spdebayes
from spdebayes.engine import loop
from spdebayes.engine.sampler import SamplerSettings
from spdebayes.engine.select import select
from tests.engine.targets import z_score


def sample(value, slope=None, prior=(1.0,), mean=0.0, guess=None, **settings):
    """The likelihood is a product of one factor for each mode."""

    def log_likelihood(theta):
        with np.errstate(all="ignore"):
            return (value(theta).sum(1), slope(theta)) if slope else value(theta).sum(1)

    model = spdebayes.Model(prior, log_likelihood, mean, batched=True, n=10, guess=guess)
    return spdebayes.sample(model, threads=1, **settings)


TWO_WELLS = (lambda t: -200 * (t * t - 1) ** 2, lambda t: -800 * t * (t * t - 1))


@pytest.mark.parametrize("settings", [{"start": "map"}, {"start": [1.0]}, {"chains": 1, "draws": 2000}])
def test_chains_in_one_of_two_wells_are_not_taken_for_the_posterior(settings):
    run = sample(*TWO_WELLS, mean=0.3, **{"warmup": 20, "draws": 60} | settings)
    assert not run.converged and "several modes" in " ".join(run.reasons)


@pytest.mark.parametrize("seed", range(5))
def test_a_mode_whose_basin_holds_a_sixth_of_the_prior_is_found(seed):
    def slope(t):
        return -100 * (t - 2 * expit(2 + 50 * t * t - 50 * (t - 2) ** 2))

    run = sample(
        lambda t: np.logaddexp(-50 * t * t, 2 - 50 * (t - 2) ** 2), slope, seed=seed, warmup=4, draws=2
    )
    assert 0.1 < np.mean(run.theta > 1) < 0.9


def test_a_mode_in_a_corner_of_the_domain_is_sampled_with_few_gradients():
    calls = []

    def slope(t):
        calls.append(1)
        return np.full_like(t, -30.0)

    run = sample(lambda t: np.where(t > 0, -30 * t, -np.inf), slope, prior=[1.0, 1.0])
    assert run.converged and len(calls) < 10_000
    assert np.abs(z_score(run.theta, stats.truncnorm(30, np.inf, -30).mean())).max() < 5


def test_chains_start_at_the_guess_if_the_prior_misses_the_domain():
    run = sample(lambda t: np.where(np.abs(t - 5) < 0.1, 0.0, -np.inf), guess=5.0)
    assert run.converged and abs(z_score(run.theta[..., 0], stats.truncnorm(4.9, 5.1).mean())) < 5


def test_refused_pcn_proposals_are_not_divergences():
    run = sample(lambda t: -20 * np.logaddexp(0, -t), prior=[1e4, 1e4])
    assert run.converged and run.summary.divergences == 0


def test_the_spde_does_not_pass_through_a_wall_unnoticed():
    run = sample(lambda t: 2 * np.log(t) - 5 * t, lambda t: 2 / t - 5, [4.0], 0.3, kind="spde", chains=256)
    assert not run.converged and "left the domain" in run.reasons[0]


def test_the_spde_trapped_in_one_of_two_mirrored_wells_is_not_the_posterior():
    model = {"kind": "phase-retrieval", "n": 300, "prior": "k**-4", "a": "k**-2", "truth": 1.0, "modes": 1}
    run = spdebayes.run({"model": model, "sampler": {"kind": "spde", "chains": 128}})
    assert not run.converged and "trapped" in run.reasons[0]


def spde(unit=1.0, **sampler):
    model = {"kind": "linear", "n": 100, "prior": [unit, unit / 4], "noise": unit, "truth": 0.0}
    return spdebayes.run({"model": model, "sampler": {"kind": "spde", **sampler}})


@pytest.mark.parametrize("settings", [{"chains": 1}, {"chains": 64, "ess": 20_000}])
def test_the_spde_runs_until_the_ess_is_reached(settings):
    run = spde(**settings)
    assert run.converged and run.summary.ess >= settings.get("ess", 1000)


def test_an_ess_that_fixed_draws_of_the_spde_cannot_reach_is_reported():
    assert "effective sample size" in spde(chains=64, ess=20_000, draws=10).reasons[0]


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_spde_is_the_same_in_any_units(unit):
    assert np.allclose(spde(unit).sd / np.sqrt(unit), spde().sd)


def peak_on_a_floor(modes, centre, floor, **settings):
    """The likelihood is exp(-200 |theta - centre|**2) + exp(floor). Also the floor's share of the mass."""

    def log_likelihood(theta):
        peak = -200 * np.sum((theta - centre) ** 2, 1)
        return np.logaddexp(peak, floor), -400 * (theta - centre) * expit(peak - floor)[:, None]

    model = spdebayes.Model(np.ones(modes), log_likelihood, batched=True, guess=centre)
    share = expit(floor + modes * (np.log(401) + 400 / 401 * centre**2) / 2)
    return spdebayes.sample(model, threads=1, **settings), share


def test_a_low_copy_of_the_prior_around_a_peak_gets_its_weight():
    run, share = peak_on_a_floor(2, 0.0, -10.0)
    assert run.converged and abs(z_score(run.theta[..., 0] ** 2, share + (1 - share) / 401)) < 5


def test_a_high_peak_that_holds_no_mass_is_not_taken_for_the_posterior():
    run, share = peak_on_a_floor(10, 0.5, -20.0, warmup=40, draws=60)
    assert share > 0.999 and (not run.converged or np.abs(z_score(run.theta, 0.0)).max() < 5)


def test_a_lower_mode_that_is_wide_enough_to_hold_the_mass_is_found():
    def log_likelihood(theta):
        narrow, wide = -5e5 * np.sum((theta - 0.5) ** 2, 1), -20 - 50 * np.sum((theta + 0.5) ** 2, 1)
        weight = expit(narrow - wide)[:, None]
        return np.logaddexp(narrow, wide), -1e6 * (theta - 0.5) * weight - 100 * (theta + 0.5) * (1 - weight)

    model = spdebayes.Model(np.ones(6), log_likelihood, batched=True, guess=0.5)
    run = spdebayes.sample(model, warmup=8, draws=20)
    assert np.mean(run.theta < 0) > 0.2


def test_the_tuning_that_a_study_passes_on_hides_no_mode():
    pilot = sample(*TWO_WELLS, mean=0.3, warmup=20, draws=2)
    problem, settings = pilot.problem(), SamplerSettings(warmup=20, draws=20)
    first = select(problem, settings, np.random.SeedSequence(1))
    loop.draw(first)
    made = loop.draw(select(problem, settings, np.random.SeedSequence(2), hint=first.hint))
    assert 0.1 < np.mean(made.arrays[loop.THETA] < 0) < 0.9
