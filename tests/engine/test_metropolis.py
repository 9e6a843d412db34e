import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from spdebayes.core.errors import InputError
from spdebayes.engine import loop
from spdebayes.engine.approximation.gaussian import Gaussian
from spdebayes.engine.ensemble import Rule
from spdebayes.engine.target import Potential, Target
from spdebayes.kernels import metropolis
from spdebayes.kernels.compile import kernel
from tests.engine.targets import Levels, draws, orthonormal, sampler, z_score

COUNTS = (0, 3, 12)
CASES = {
    "separable": (Levels(COUNTS), {"separable": True}),
    "diagonal": (Levels(COUNTS), {}),
    "dense": (Levels(COUNTS, axes=orthonormal(3, 5)), {}),
}


def warm(target, **options):
    chains = sampler(target, **options)
    for _ in chains.warm_up():
        pass
    return chains


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("reference", ["fitted", "prior"])
@pytest.mark.parametrize("kind", ["auto", "pcn", "mala", "hmc"])
def test_every_sampler_meets_the_contract(kind, reference, case):
    levels, traits = CASES[case]
    theta, summary = draws(levels.target(**traits), kind=kind, reference=reference, ess=8000)
    assert summary.converged and summary.ess >= 8000
    assert levels.worst_error(theta) < 5
    np.testing.assert_allclose(summary.mean, theta.mean((0, 1)), atol=1e-10)
    np.testing.assert_allclose(summary.sd, theta.std((0, 1)), rtol=1e-8)


def test_a_sampler_with_a_wrong_energy_fails_the_contract(monkeypatch):
    framed = Gaussian.framed

    def without_the_prior_mean(*arguments):
        potential, affine = framed(*arguments)
        affine[:, 2] = 0
        return potential, affine

    monkeypatch.setattr(Gaussian, "framed", without_the_prior_mean)
    levels = Levels(COUNTS)
    assert levels.worst_error(draws(levels.target(), kind="pcn", ess=8000)[0]) > 5


def test_a_model_without_a_gradient_gets_pcn_with_a_fitted_reference():
    levels = Levels((400, 900, 0), axes=orthonormal(3, 6))
    chains = sampler(levels.target(has_gradient=False))
    result = loop.draw(chains)
    assert result.summary.converged and not chains.rule.kicks and chains.rule.step > 0.2
    assert levels.worst_error(result.arrays[loop.THETA]) < 5
    with pytest.raises(InputError, match="needs a gradient"):
        sampler(levels.target(has_gradient=False), kind="hmc")


def test_the_mala_ratio_is_that_of_its_proposal_densities():
    chains = warm(CASES["dense"][0].target(), kind="mala", chains=8)
    ensemble, angle = chains.ensemble, 0.9
    state = ensemble.u[0], ensemble.force[0], ensemble.energy[0]
    new, error = tuple(np.empty_like(part) for part in state), np.empty_like(state[2])
    p = np.random.default_rng(0).standard_normal(state[0].shape)
    metropolis.propose(state, new, p, np.full(8, angle), 1, True, ensemble._model, error)

    def log_flow(here, there):
        ratio, slope = chains.gaussian.log_ratio(chains.job.target, here)
        mean = np.cos(angle) * here + (1 - np.cos(angle)) * slope
        return ratio + (stats.norm.logpdf(here) + stats.norm.logpdf(there, mean, np.sin(angle))).sum(0)

    np.testing.assert_allclose(-error[0], log_flow(new[0], state[0]) - log_flow(state[0], new[0]), atol=1e-9)


def test_a_trajectory_is_reversible():
    ensemble = warm(CASES["dense"][0].target(), chains=8).ensemble
    state = ensemble.u[0], ensemble.force[0], ensemble.energy[0]
    there, back = ([np.empty_like(part) for part in state] for _ in range(2))
    p, errors = np.random.default_rng(0).standard_normal(state[0].shape), np.empty((2, 1, 8))
    metropolis.propose(state, tuple(there), p, np.full(8, 0.2), 5, True, ensemble._model, errors[0])
    metropolis.propose(tuple(there), tuple(back), -p, np.full(8, 0.2), 5, True, ensemble._model, errors[1])
    np.testing.assert_allclose(back[0], state[0], atol=1e-10)
    np.testing.assert_allclose(errors[0], -errors[1], atol=1e-10)


@pytest.mark.parametrize(("steps", "kicks"), [(1, False), (1, True), (3, True)])
def test_exact_draws_keep_their_law_after_large_steps(steps, kicks):
    levels, rng = Levels(COUNTS), np.random.default_rng(0)
    chains, (grid, weights) = warm(levels.target(), chains=16384, warmup=0), levels.laws()
    exact = np.array([rng.choice(grid, 16384, p=row) for row in weights])
    chains.ensemble.place(chains.gaussian.standardise(exact))
    chains.ensemble.move(Rule(1.3, 0.2, steps, kicks, False), 4)
    assert np.mean(np.abs(chains.points() - exact) > 1e-6) > 0.5
    assert levels.worst_error(chains.points().T[:, None]) < 5


@pytest.mark.parametrize("separable", [False, True])
def test_the_far_tails_of_three_events_match_quadrature(separable):
    levels = Levels((3,), exposure=100.0, mean=0.0, variance=25.0)
    grid, (weights,) = levels.laws()
    low, high = np.interp([0.001, 0.999], np.cumsum(weights), grid)
    runs = [draws(levels.target(separable=separable), seed=seed) for seed in range(40)]
    assert all(summary.converged for _, summary in runs)
    tails = np.array([[[np.mean(theta < low), np.mean(theta > high)]] for theta, _ in runs])
    assert np.abs(z_score(tails, 0.001)).max() < 4.5


@pytest.mark.parametrize("seed", range(3))
def test_no_chain_sticks_on_nearly_empty_counts(seed):
    levels = Levels((1, 2, *[0] * 10), mean=0.0, variance=25.0, axes=orthonormal(12, 16))
    theta, summary = draws(levels.target(), seed=seed)
    assert summary.converged and summary.stuck_chains == 0
    assert levels.worst_error(theta) < 5.5


def test_proposals_in_a_half_space_of_nan_are_rejected_and_counted():
    levels = Levels((3, 1), wall=0.0)
    theta, summary = draws(levels.target())
    assert summary.converged and summary.non_finite > 0 and theta.min() > 0
    assert levels.worst_error(theta) < 5


@pytest.mark.parametrize("kind", ["pcn", "mala", "hmc"])
def test_acceptance_at_a_fixed_step_does_not_fall_with_the_modes(kind):
    rates = []
    for modes in (64, 16384):
        variance = np.arange(1.0, modes + 1) ** -3
        target = replace(Levels((5,) * modes, exposure=5.0).target(), mean=0 * variance, variance=variance)
        options = {"step": 0.6, "chains": 32, "warmup": 8, "draws": 30, "reference": "prior"}
        rates.append(loop.draw(sampler(target, kind=kind, **options), 0).summary.acceptance)
    assert 0.3 < rates[0] < 0.99
    assert abs(rates[0] - rates[1]) < 5 * np.sqrt(2 * rates[0] * (1 - rates[0]) / (32 * 30))


def test_one_frozen_chain_in_a_hundred_is_reported():
    chains = warm(Levels(COUNTS).target(), chains=100, draws=200)
    chains.ensemble.energy[0, 0, 7] -= 500  # no proposal is good enough for it any more
    summary = loop.draw(chains).summary
    assert summary.stuck_chains == 1 and not summary.converged and "stuck" in summary.reasons[0]


def test_a_transient_that_all_chains_share_is_not_taken_for_the_posterior():
    options = {"at": np.full(3, -9.0), "warmup": 0, "draws": 300}
    for chains in (4, 128):
        assert not draws(
            Levels((300, 300, 300), exposure=300.0).target(), chains=chains, step=0.1, **options
        )[1].converged


@kernel
def two_wells(x, gradient, value, data, layout, flags):
    """A double well in the first mode, and a curvature of data[0] in the others."""
    gradient[:] = data[0] * x
    value[0] = 40 * (x[0] ** 2 - 1) ** 2 + data[0] * (x[1:] ** 2).sum(0) / 2
    gradient[0] = 160 * (x[0] ** 2 - 1) * x[0]


def test_two_modes_get_their_weights_or_are_named():
    theta, summary = draws(Target(np.array([0.3, 0.0]), np.ones(2), Potential.of(two_wells, [0.0])))
    grid = np.linspace(-2, 2, 4001)
    weights = np.exp(-40 * (grid**2 - 1) ** 2 - (grid - 0.3) ** 2 / 2)
    assert summary.converged and abs(z_score(theta[..., 0], weights @ grid / weights.sum())) < 5
    _, summary = draws(Target(np.zeros(20), np.ones(20), Potential.of(two_wells, [100.0])), draws=300)
    assert not summary.converged and "several modes" in summary.reasons[-1]


@kernel
def cauchy(x, gradient, value, data, layout, flags):
    value[0] = np.log(0.01 + (x[0] - 1) ** 2)
    gradient[0] = 2 * (x[0] - 1) / (0.01 + (x[0] - 1) ** 2)


@pytest.mark.parametrize("has_gradient", [True, False])
def test_heavy_tails_are_reached(has_gradient):
    theta, summary = draws(
        Target(np.zeros(1), np.full(1, 25.0), Potential.of(cauchy, has_gradient=has_gradient))
    )
    grid = np.linspace(-40, 40, 80_001)
    weights = np.exp(-(grid**2) / 50) / (0.01 + (grid - 1) ** 2)
    assert summary.converged
    assert abs(z_score((theta[..., 0] - 1) ** 2, weights @ (grid - 1) ** 2 / weights.sum())) < 5


def test_the_time_limit_keeps_the_draws_and_says_why():
    theta, summary = draws(Levels(COUNTS).target(), ess=1e7, chains=128, warmup=0, max_time=0.05)
    assert not summary.converged and "time limit" in summary.reasons[-1]
    assert theta.size and np.isfinite(theta).all()


def test_thousands_of_short_chains_converge_by_nested_rhat():
    levels = Levels(COUNTS)
    theta, summary = draws(levels.target(), chains=8192, draws=1)
    assert summary.converged and summary.nested_rhat < 1.02 and levels.worst_error(theta) < 5
    assert not draws(levels.target(), kind="pcn", chains=8192, draws=1, warmup=0, step=0.1)[1].converged


@pytest.mark.parametrize("chains", [1, 6, 64, 200])
def test_the_effective_sample_size_is_that_of_an_autoregression(chains):
    target = Target(np.zeros(1), np.ones(1))
    correlation = (np.sin(0.9) - np.sin(0.3)) / 0.6  # the mean of cos(angle)
    runs = [draws(target, seed=seed, kind="pcn", step=0.6, chains=chains, draws=6000)[1] for seed in range(8)]
    exact = chains * 6000 * (1 - correlation) / (1 + correlation)
    # Each estimate has 32 degrees of freedom or more, and is the least of six, which are nearly independent.
    assert np.mean([summary.ess for summary in runs]) == pytest.approx(exact, rel=4.5 * np.sqrt(2 / 31 / 8))


def bits(threads=1, **settings):
    return draws(CASES["dense"][0].target(), threads=threads, chains=150, draws=40, **settings)[0]


@pytest.mark.parametrize("kind", ["auto", "spde"])
def test_the_bits_depend_on_neither_threads_nor_blocks(kind, monkeypatch):
    settings = {"kind": kind, "thin": 3} | ({"step": 0.01, "warmup": 50} if kind == "spde" else {})
    theta = bits(**settings)
    assert len(np.unique(theta[:, -1], axis=0)) == 150
    assert np.array_equal(theta, bits(2, **settings))
    for block in (1, 7):
        monkeypatch.setattr(loop, "next_block", lambda *_, block=block: block)
        assert np.array_equal(theta, bits(2, **settings))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_sampling_survives_a_fork_and_concurrent_callers():
    theta = bits(2)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(theta, pool.apply_async(bits, (2,)).get(60))
    with ThreadPoolExecutor(2) as callers:
        assert all(np.array_equal(theta, other) for other in callers.map(bits, (2, 2)))


@pytest.mark.parametrize("reviewed_at", [30.0, 95.0])
def test_a_retry_never_leaves_the_time_limit_without_draws(reviewed_at, monkeypatch):
    """A chain sticks in the first round. The clock stands still but for a second warm-up, which is slow."""
    chains, now = sampler(Levels(COUNTS).target(), max_time=100.0), [0.0]
    monkeypatch.setattr(loop.clock, "now", lambda: now[0])

    def watch(chains, warming):
        if chains.warmup.progress.attempt:
            now[0] += 10 * warming
        elif not warming:
            chains.ensemble.tallies[0, metropolis.ACCEPTANCE, :, 0], now[0] = 0, reviewed_at
        return False

    sink = loop.MemorySink()
    summary = loop.drive(chains, sink, watch=watch)
    assert chains.warmup.progress.attempt == (reviewed_at < 50)
    assert chains.iterations == sink.layout.draws > 0 and np.isfinite(summary.mean).all()


@kernel
def plateau(x, gradient, value, data, layout, flags):
    """Unit Gaussians, but the first levels off at e**-7 of its peak, and the second is skewed."""
    gradient[:] = x
    for i in range(x.shape[1]):
        peak, floor = np.exp(-(x[0, i] ** 2) / 2), np.exp(-7.0) / (1 + np.exp(-x[0, i]))
        value[0, i] = (x[2:, i] ** 2).sum() / 2 - np.log(peak + floor) + np.exp(x[1, i]) - x[1, i] / 2
        gradient[0, i] = (x[0, i] * peak - floor / (1 + np.exp(x[0, i]))) / (peak + floor)
        gradient[1, i] = np.exp(x[1, i]) - 0.5


def test_a_long_low_tail_is_found_and_the_run_waits_for_it():
    target = Target(np.zeros(20), np.full(20, 100.0), Potential.of(plateau))
    chains = warm(target)
    assert [0, 1] in chains.tuning()["tails"][:, :2].tolist() and chains.tuning()["tails"][:, 0].max() < 2
    loop.draw_more(chains, 1000)
    chains.state()["visited"][:] = 0
    assert "mode 1 has a long, low tail" in chains.summary().reasons[-1] and chains.review()

    result, grid = loop.draw(sampler(target)), np.linspace(-80, 80, 32_001)
    weights = (np.exp(-(grid**2) / 2) + np.exp(-7.0) / (1 + np.exp(-grid))) * np.exp(-(grid**2) / 200)
    assert result.summary.converged
    assert abs(z_score(result.arrays[loop.THETA][..., 0] ** 2, weights @ grid**2 / weights.sum())) < 5
