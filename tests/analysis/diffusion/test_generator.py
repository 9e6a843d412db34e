import numpy as np
import pytest

from spdebayes import InputError
from spdebayes.analysis.diffusion import inverse_generator, inverse_generator_kernel
from spdebayes.models.diffusion.piecewise import quadrature
from tests.diffusions import CIRCLE, DOUBLE_WELL, SLOPE, process

each_model = pytest.mark.parametrize(
    "model", [DOUBLE_WELL, CIRCLE, SLOPE], ids=["double well", "circle", "slope"]
)


def test_the_brownian_kernel_has_its_closed_form():
    x, z = np.linspace(0, 1, 7), np.linspace(0, 1, 5)
    expected = 2 * np.maximum.outer(x, z) - np.add.outer(x**2, z**2) - 2 / 3
    np.testing.assert_allclose(inverse_generator_kernel(process("1", "0"), x, z), expected, atol=1e-13)


@each_model
def test_the_kernel_is_the_sum_over_the_spectrum(model):
    # The kink of K(x, .) lies on an edge of the cells, so the rule is exact to rounding.
    x, (z, weights), spectrum = np.linspace(0.1, 0.9, 5), quadrature(100, 8), model.spectrum()
    found = (
        inverse_generator_kernel(model, x, z) * (weights * model.density(z)) @ spectrum.eigenfunctions(z, 12)
    )
    inverse = np.r_[0, -1 / spectrum.rates[1:12]]
    np.testing.assert_allclose(found, inverse * spectrum.eigenfunctions(x, 12), atol=1e-8)


@each_model
def test_the_inverse_undoes_the_generator_and_ignores_a_constant(model):
    def generated(x):
        k = 2 * np.pi
        return 3 + k * model.drift(x) * -np.sin(k * x) - (k * model.sigma(x)) ** 2 * np.cos(k * x) / 2

    x, weights = quadrature(20, 8)
    expected = np.cos(2 * np.pi * x) - (weights * model.density(x)) @ np.cos(2 * np.pi * x)
    np.testing.assert_allclose(inverse_generator(model, generated, x), expected, atol=1e-8)


def test_far_tails_on_both_sides_keep_their_accuracy():
    model, x = process("1", "-x", (-9, 9)), np.linspace(-7, 7, 15)
    np.testing.assert_allclose(inverse_generator(model, "x", x), -x, atol=1e-7)
    kernel = inverse_generator_kernel(model, x, x)
    np.testing.assert_allclose(kernel, kernel[::-1, ::-1], rtol=1e-7)


@pytest.mark.parametrize(
    ("f", "x", "cause"), [("x", 1.5, "outside"), ("y", 0.5, "unknown name"), (3, 0.5, "function")]
)
def test_bad_input(f, x, cause):
    with pytest.raises(InputError, match=cause):
        inverse_generator(SLOPE, f, x)
