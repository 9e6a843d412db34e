"""Hyperparameters in the prior, in the likelihood or in both, under each law, against quadrature.

The model is two means, each observed `n` times with Gaussian noise.
"""

import numpy as np
import pytest
from scipy import stats
from scipy.special import log_ndtr, logsumexp

import spdebayes
from spdebayes.analysis.laplace_error.kl_estimate import measure
from spdebayes.core.settings import plain
from spdebayes.engine.approximation.quadratic import Quadratic
from spdebayes.engine.declaration import Declaration
from spdebayes.engine.hyper import Hyperparameter, HyperPrior
from spdebayes.engine.loop import THETA, draw, draw_more
from spdebayes.engine.sampler import SamplerSettings
from spdebayes.engine.samplers import coordinates
from spdebayes.engine.select import select
from spdebayes.models.forward.linear_maps import quadratic_target
from spdebayes.models.likelihoods.normal import with_free_noise
from tests.engine.targets import Declared

SD, MEANS, SCATTER = np.array([1.0, 0.3]), np.array([0.8, -0.3]), 0.7
AMPLITUDE = Hyperparameter.of("amplitude", HyperPrior(distribution="halfnorm", parameters={"scale": 2.0}))
NOISE = Hyperparameter("noise", 0.4, 0.6)
LAWS = ["gaussian", "uniform", "laplace"]


def declared(n, law, shared=False):
    """The data have the means MEANS, and a mean square of SCATTER**2 about them."""
    squares = n * (MEANS @ MEANS + 2 * SCATTER**2)
    misfit, constant = Quadratic(n * np.eye(2), n * MEANS, squares / 2), -n * np.log(2 * np.pi)
    amplitude = NOISE if shared else AMPLITUDE
    target = quadratic_target(misfit, np.zeros(2), (amplitude.median * SD) ** 2, n)
    declaration = Declaration(target, (NOISE,) if shared else (AMPLITUDE, NOISE), law=law)
    declaration = declaration.amplified(amplitude.name, amplitude.median)
    return Declared(with_free_noise(declaration, NOISE.median, 2 * n, constant))


def log_marginal(law, mean, sd, error):
    """The density of a coefficient plus N(0, error**2), at `mean`."""
    if law == "gaussian":
        return stats.norm.logpdf(mean, scale=np.hypot(sd, error))
    if law == "uniform":
        inner, outer = (log_ndtr((side * 3**0.5 * sd - abs(mean)) / error) for side in (1, -1))
        return inner + np.log1p(-np.exp(outer - inner)) - np.log(12**0.5 * sd)
    rate = 2**0.5 / sd
    sides = [side * rate * mean + log_ndtr(-side * mean / error - rate * error) for side in (1, -1)]
    return np.logaddexp(*sides) + (rate * error) ** 2 / 2 + np.log(rate / 2)


def quadrature(n, law, shared=False):
    """The log evidence, and the first two moments of the logarithm of each hyperparameter."""
    width = min(3.0, 6 / n**0.5)
    noise = SCATTER * np.exp(np.linspace(-width, width, 201 + 3000 * shared))[:, None]
    amplitude = noise if shared else np.exp(np.linspace(-7, 3, 4001))
    logs = stats.norm.logpdf(np.log(noise), np.log(0.4), 0.6) + np.log(np.log(noise[1] / noise[0]))
    if not shared:
        logs = logs + stats.halfnorm.logpdf(amplitude, scale=2) + np.log(amplitude * 10 / 4000)
    logs = logs - (n - 1) * np.log(2 * np.pi * noise**2) - np.log(n) - n * SCATTER**2 / noise**2
    logs = logs + sum(
        log_marginal(law, m, s * amplitude, noise / n**0.5) for m, s in zip(MEANS, SD, strict=True)
    )
    weights = np.exp(logs - logsumexp(logs))
    values = {"noise": np.log(noise)} | ({} if shared else {"amplitude": np.log(amplitude)})
    return logsumexp(logs), {name: [np.sum(weights * v**p) for p in (1, 2)] for name, v in values.items()}


def chains(posterior, seed=0, threads=1, **settings):
    return select(posterior, SamplerSettings(**settings), np.random.SeedSequence(seed), threads)


@pytest.mark.parametrize("shared", [False, True], ids=["apart", "one in both"])
@pytest.mark.parametrize("n", [1, 100, 10**6])
@pytest.mark.parametrize("law", LAWS)
def test_hyperparameters_and_evidence_match_quadrature(law, n, shared):
    sampler = chains(declared(n, law, shared))
    found, (evidence, moments) = draw(sampler), quadrature(n, law, shared)
    assert found.summary.converged, found.summary.reasons
    for name, exact in moments.items():
        for power in (1, 2):
            means = (np.log(found.arrays[f"posterior/{name}"]) ** power).mean(1)
            groups = means.reshape(-1, 64).mean(0)
            assert abs(groups.mean() - exact[power - 1]) < 5 * groups.std() / 8
    measured = measure(sampler, sampler.gaussian)
    assert abs(measured.log_evidence - evidence) < 5 * measured.log_evidence_se < 0.2


@pytest.mark.parametrize("n", [1, 100, 10**6])
def test_chains_mix_as_well_with_much_data_as_with_little(n):
    sampler = chains(declared(n, "gaussian"), draws=100)
    assert draw(sampler).summary.ess > 0.05 * 100 * sampler.chains


@pytest.mark.parametrize("few", [0, 56], ids=["rotated", "updated"])
@pytest.mark.parametrize("n", [1, 20])
@pytest.mark.parametrize("law", LAWS)
def test_the_joint_gradient_matches_differences(law, n, few, monkeypatch):
    monkeypatch.setattr(coordinates, "_FEW", few)
    sampler = chains(declared(n, law), warmup=0)
    list(sampler.warm_up())
    potential, x, steps = sampler.job.target.potential, sampler.points()[:, :1], 1e-6 * np.eye(4)
    differences = (potential(x + steps)[0] - potential(x - steps)[0]) / 2e-6
    np.testing.assert_allclose(potential(x)[1][:, 0], differences, atol=1e-6)


@pytest.mark.parametrize("law", LAWS)
def test_threads_and_restoring_leave_the_bits_alone(law):
    whole, broken, restored = (chains(declared(100, law), threads=threads) for threads in (1, 2, 1))
    for sampler in (whole, broken):
        list(sampler.warm_up())
    expected, start = draw_more(whole, 10), draw_more(broken, 3)
    restored.restore(broken.tuning(), broken.state())
    rest = draw_more(restored, 7)
    for name, array in expected.items():
        np.testing.assert_array_equal(np.concatenate([start[name], rest[name]], axis=1), array)


def test_a_default_run_checks_every_sd_and_names_what_mixes_worst():
    sampler = chains(declared(1, "gaussian"))
    found = draw(sampler)
    assert sampler.settings.ess is None and found.arrays[THETA].shape[2] == 2
    sds = found.arrays[THETA].reshape(2, 64, -1, 2).std((0, 2))
    assert np.all(sds.std(0) / 8 < 0.05 * sds.mean(0))
    wide = declared(1, "gaussian")
    assert "mode 3" not in " ".join(draw(chains(wide, kind="pcn", step=0.01, draws=5)).summary.reasons)


@pytest.mark.parametrize(
    "law", [stats.uniform(0.9, 0.2), stats.beta(0.5, 0.5, 1, 0.1), stats.triang(0, 1, 0.3)]
)
def test_a_narrow_prior_is_kept_where_the_data_say_nothing(law):
    given = HyperPrior(distribution=law.dist.name, parameters=plain(law, "prior")["parameters"])
    amplitude = Hyperparameter.of("amplitude", given)
    misfit = Quadratic(1e-9 * np.eye(2), np.zeros(2), 0.0)
    target = quadratic_target(misfit, np.zeros(2), (amplitude.median * SD) ** 2, 1)
    sampler = chains(Declared(Declaration(target, (amplitude,)).amplified("amplitude", amplitude.median)))
    list(sampler.warm_up())
    # At u = 1 with no data, theta is the prior's sd, which shows the amplitude that the kernel uses.
    scores = np.linspace(-4, 4, 81)
    t = (scores - sampler.coordinates.centre[0]) / sampler.coordinates.root[0, 0]
    theta = sampler.job.target.theta(np.vstack([t, np.ones((2, 81))]))
    sizes = np.linalg.norm(theta / SD[:, None], axis=0) / 2**0.5
    np.testing.assert_allclose(sizes, law.ppf(stats.norm.cdf(scores)), rtol=1e-4)


def test_the_stored_keys_stay_as_they_are():
    """Run files have them, so a change needs a new format and a migration."""
    sampler = chains(declared(1, "laplace"))
    list(sampler.warm_up())
    groups = {
        "": "centre fingerprint first_energy goal origin probe tails",
        "gaussian_": "centre left mean right scale sd",
        "joint_": "axes centre curvature directions observed pull root ways",
        "warmup_": "acceptance attempt clock cost done easy first_energy length log_steps outlying products "
        "rivals settling step sums theta_sum window",
    }
    assert set(sampler.tuning()) == {start + key for start, keys in groups.items() for key in keys.split()}
    assert sorted(sampler.state()) == [
        "energy",
        "force",
        "iterations",
        "streams",
        "sums",
        "tallies",
        "u",
        "visited",
    ]


def test_the_statistics_are_those_of_the_moves():
    found = draw(chains(declared(100, "gaussian"), draws=200))
    lp, energy, chance, diverged = (
        found.arrays[f"sample_stats/{name}"] for name in ("lp", "energy", "acceptance_rate", "diverging")
    )
    assert chance.mean() == pytest.approx(found.summary.acceptance)
    assert diverged.sum() == found.summary.divergences
    # What the Hamiltonian has beyond -lp is the kinetic energy of four standard normal momenta.
    assert stats.kstest(2 * (energy + lp)[:, -1], "chi2", (4,)).pvalue > 1e-5
    assert abs((energy + lp).mean() - 2) < 5 * (energy + lp).mean(1).std() / len(lp) ** 0.5


@pytest.mark.parametrize("kind", ["auto", "hmc"])
def test_a_hyperparameter_that_the_data_push_out_of_reach_fails_the_run(kind):
    model = {"kind": "inverse", "forward": np.ones((500, 1)), "prior": [1.0], "data": np.arange(500.0) % 2}
    spec = {
        "model": model | {"noise": {"median": 1e-3, "spread": 0.03}},
        "sampler": {"kind": kind, "draws": 50},
    }
    assert "widen or move its prior" in spdebayes.run(spec).reasons[0]


@pytest.mark.parametrize("seed", range(3))
def test_modes_that_a_free_length_makes_heavy_tailed_do_not_hold_up_a_run(seed):
    """The data are pure noise of a known size, so the high modes are log-normal mixtures."""
    x, y = np.random.default_rng(seed).random((2, 5))
    model = {"kind": "regression", "data": {"x": x, "y": y}, "noise": 3.0, "modes": 32}
    run = spdebayes.run({"model": model, "sampler": {"kind": "hmc"}})
    assert stats.kurtosis(run.theta[..., -1], axis=None) > 20
    assert run.converged and run.draws * run.thin < 200


def test_a_uniform_law_on_a_padded_domain_starts_where_the_data_allow():
    """The data fix only combinations of modes, so each mode alone seems free to keep its wall."""
    rng = np.random.default_rng(0)
    x = rng.random(100_000)
    data = {"x": x, "y": np.sin(6 * x) + 0.3 * rng.standard_normal(len(x))}
    model = {"kind": "regression", "data": data, "law": "uniform", "modes": 64}
    run = spdebayes.run({"model": model, "sampler": {"chains": 32, "draws": 10, "warmup": 40}})
    misfit = np.sum((run.problem().latent(run.theta[:, -1], x) - np.sin(6 * x)) ** 2, axis=1) / 0.3**2
    # A draw and the truth each differ from the least-squares fit by a chi-square of at most 64 degrees.
    assert misfit.mean() < 2 * 64
