"""The compiled likelihood against the eigenfunctions of `Process`, closed forms and finite differences."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from spdebayes.models.diffusion import terms
from spdebayes.models.diffusion.fields import NOTHING, Expansion, Fields, waves, with_constant
from spdebayes.models.diffusion.pairs import Pairs
from spdebayes.models.diffusion.simulate import Simulator
from spdebayes.models.diffusion.transition_likelihood import Resolution, TransitionLikelihood
from tests.diffusions import CIRCLE, DOUBLE_WELL, SLOPE, process

CASES = json.loads((Path(__file__).parents[2] / "values/diffusion_values.json").read_text())["cases"]
SHORT = 1.0


def fields_of(model):
    precision, density = (waves(16, decay, model.periodic, True, 1.0) for decay in (2.5, 3.5))
    return Fields(with_constant(precision, 1.0), density, np.zeros_like, model.interval, model.periodic)


def likelihood_of(model, dt, n, gaps=1):
    """Many short paths, so that the walls are met; steps last from 1 to `gaps` times dt."""
    rng = np.random.default_rng(0)
    paths = Simulator(model, dt).paths(n, gaps, rng)
    steps = rng.integers(1, gaps + 1, n)
    pairs = Pairs(paths[:, 0], paths[np.arange(n), steps], dt * steps, np.ones(n))
    return TransitionLikelihood(pairs, model, dt)


BRANCHES = {
    "spectral": (DOUBLE_WELL, 0.02, 1, Resolution(48, 0), 1e-5),
    "grid": (DOUBLE_WELL, 0.02, 1, Resolution(48, 64), 1e-4),
    "circle": (CIRCLE, 0.01, 1, Resolution(40, 0), 1e-5),
    "circle, grid": (CIRCLE, 0.01, 1, Resolution(40, 48), 1e-4),
    "circle, odd cells, long lag": (CIRCLE, 0.1, 1, Resolution(27, 0), 1e-5),
    "several lags": (SLOPE, 0.002, 9, Resolution(80, 0), 1e-5),
    "uneven lags": (CIRCLE, 0.001, 60, Resolution(100, 0), 2e-3),
    "fine mesh": (SLOPE, 1e-4, 1, Resolution(350, 0), 1e-5),
    "short": (SLOPE, 1e-4, 1, Resolution(350, 0, SHORT), 1e-4),
    "short, grid": (SLOPE, 1e-4, 1, Resolution(350, 380, SHORT), 1e-3),
    "short, circle": (CIRCLE, 1e-4, 1, Resolution(350, 0, SHORT), 1e-4),
    "short and spectral": (SLOPE, 1e-4, 6, Resolution(350, 0, 2.5e-4), 1e-4),
}


@pytest.mark.parametrize("branch", BRANCHES)
def test_value_and_gradient(branch):
    model, dt, gaps, resolution, error = BRANCHES[branch]
    likelihood, fields = likelihood_of(model, dt, 4000, gaps), fields_of(model)
    potential, theta, pairs = (
        likelihood.potential(fields, resolution),
        fields.project(model),
        likelihood.pairs,
    )
    fitted = fields.process(theta)
    exact = np.log(fitted.spectrum(dt).ratio(pairs.lag, pairs.start, pairs.end) * fitted.density(pairs.end))
    value, gradient = potential(theta)
    assert -value == pytest.approx(exact.sum(), abs=error * np.sqrt(len(pairs)))
    moves = 1e-5 * np.eye(len(theta))
    differences = (potential(theta[:, None] + moves)[0] - potential(theta[:, None] - moves)[0]) / 2e-5
    np.testing.assert_allclose(gradient, differences, atol=1e-6 * np.abs(gradient).max() + 1e-4)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_reference_transition_densities(case):
    model = process(case["sigma"], case["b"], tuple(case["interval"]), case["boundary"] == "periodic")
    lower, upper = model.interval
    only = Expansion(lambda u: model.log_density(lower + (upper - lower) * u)[:, None], np.ones(1), 1)
    fields = Fields(NOTHING, only, model.log_precision, model.interval, model.periodic)
    for x, y, density in zip(case["x"], case["y"], case["transition_density"]["values"], strict=True):
        pairs = Pairs(*np.array([[x], [y], [case["Delta"]], [1.0]]))
        value = TransitionLikelihood(pairs, model, case["Delta"]).potential(fields, Resolution(200, 0))(
            np.ones(1)
        )[0]
        assert np.exp(-value) == pytest.approx(density, rel=1e-6, abs=2e-7)


def test_the_tables_do_not_grow_with_n():
    fields = fields_of(DOUBLE_WELL)
    small, large = (
        likelihood_of(DOUBLE_WELL, 0.02, n).potential(fields, Resolution(27, 48)).data.size
        for n in (10**4, 10**6)
    )
    assert large < 1.05 * small


@pytest.mark.parametrize("ratios", [[1.0], np.geomspace(1, terms.WIDEST_RATIO, 23)])
def test_partial_fractions_match_the_exponential(ratios):
    t, (poles, residues) = np.r_[0, np.geomspace(1e-4, 1e9, 3000)], terms.partial_fractions(np.array(ratios))
    assert np.abs((residues @ (1 / (t + poles[:, None]))).real - np.exp(-np.outer(ratios, t))).max() < 2e-10


@pytest.mark.parametrize(
    "resolution", [Resolution(27, 48), Resolution(27, 48, SHORT)], ids=["spectral", "short"]
)
def test_wild_proposals_lose_and_leave_other_lanes_alone(resolution):
    likelihood, fields = likelihood_of(DOUBLE_WELL, 0.002, 2000), fields_of(DOUBLE_WELL)
    potential, theta = (
        likelihood.potential(fields, replace(resolution, cells=70)),
        fields.project(DOUBLE_WELL),
    )
    sizes = np.r_[0, np.geomspace(0.3, 1e300, 20), np.geomspace(0.3, 100, 60), np.inf, np.nan]
    tile = theta[:, None] + np.random.default_rng(0).standard_normal((len(theta), len(sizes))) * sizes
    values, gradients = potential(tile)
    assert values[0] == potential(theta)[0]
    assert np.array_equal(gradients[:, 0], potential(theta)[1])
    assert not np.any(values[1:] < values[0])


def test_steps_that_all_fall_cannot_be_fitted_by_an_endless_slope():
    """ln p holds half the fall of H, which a floor under the rest would let grow without bound."""
    model = process("0.05", "0.05")
    path = Simulator(model, 0.1).paths(200, 1, np.random.default_rng(0), 0.3)
    likelihood = TransitionLikelihood(
        Pairs(path[:, 0], path[:, 1], np.full(200, 0.1), np.ones(200)), model, 0.1
    )
    fields = fields_of(model)
    potential, theta = likelihood.potential(fields, Resolution(160, 0)), fields.project(model)
    steeper = np.where(np.arange(len(theta))[:, None] < fields.split, 1, [5, 20, 100, 1000]) * theta[:, None]
    values, gradients = potential(steeper)
    assert not np.any(values < potential(theta)[0])
    move = 1e-4 * steeper[:, 1] * (np.arange(len(theta)) >= fields.split)
    change = potential(steeper[:, 1] + move)[0] - potential(steeper[:, 1] - move)[0]
    assert change / 2 == pytest.approx(gradients[:, 1] @ move, rel=1e-3)
