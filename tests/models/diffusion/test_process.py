import json
from pathlib import Path

import numpy as np
import pytest

from spdebayes.core.errors import InputError
from spdebayes.models.diffusion.piecewise import quadrature
from spdebayes.models.diffusion.simulate import Simulator
from tests.diffusions import CIRCLE, DOUBLE_WELL, SLOPE, process

CASES = json.loads((Path(__file__).parents[2] / "values/diffusion_values.json").read_text())["cases"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_reference_values(case):
    model = process(case["sigma"], case["b"], tuple(case["interval"]), case["boundary"] == "periodic")
    found = {
        "transition_density": model.transition_density(case["Delta"], case["x"], case["y"]),
        "eigenvalues_1_to_4": -model.spectrum().rates[1:5],
        "invariant_density_at_y": model.density(case["y"]),
    }
    for name, values in found.items():
        np.testing.assert_allclose(values, case[name]["values"], rtol=case[name]["rtol"], err_msg=name)


def test_eigenfunctions_solve_the_eigenproblem():
    x, spectrum = np.linspace(0.1, 0.9, 9), DOUBLE_WELL.spectrum()
    u, slope, curvature = (spectrum.eigenfunctions(x, 4, order) for order in range(3))
    drift = -300 * (x - 0.2) * (x - 0.5) * (x - 0.8)
    np.testing.assert_allclose(DOUBLE_WELL.drift(x), drift, atol=1e-7)
    generated = drift[:, None] * slope + DOUBLE_WELL.sigma(x)[:, None] ** 2 * curvature / 2
    np.testing.assert_allclose(generated, -spectrum.rates[:4] * u, atol=1e-5)


def test_distribution_function_integrates_the_density():
    nodes, weights = quadrature(20, 8, (0.0, 0.4))
    found = DOUBLE_WELL.spectrum(0.02).distribution(0.02, np.array([0.3]), np.array([0.4]))
    assert found[0] == pytest.approx(weights @ DOUBLE_WELL.transition_density(0.02, 0.3, nodes), abs=1e-6)


def test_a_driven_rotor_and_a_vanishing_sigma_are_refused():
    with pytest.raises(InputError, match="not reversible"):
        process("1", "1", periodic=True)
    with pytest.raises(InputError, match="positive"):
        process("x", "0")


@pytest.mark.parametrize("lag", [0.02, 5e-5])
@pytest.mark.parametrize("model", [DOUBLE_WELL, CIRCLE, SLOPE], ids=["double well", "circle", "slope"])
def test_simulated_steps_have_the_exact_conditional_means_and_variances(model, lag):
    paths = Simulator(model, lag).paths(2000, 100, np.random.default_rng(1))
    spectrum = model.spectrum(lag)
    u = spectrum.eigenfunctions(paths, 5)[:, 1:].reshape(*paths.shape, 4)
    decay = np.exp(-lag * spectrum.rates[1:5])
    surprise = u[:, 1:] - decay * u[:, :-1]
    for terms in (surprise * u[:, :-1], surprise**2 - (1 - decay**2), u):
        means = terms.mean(1)
        assert np.all(np.abs(means.mean(0)) < 4.5 * means.std(0) / np.sqrt(len(means)))
