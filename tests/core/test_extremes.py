import tomllib

import numpy as np
import pytest

import spdebayes
from spdebayes.core.errors import InputError
from spdebayes.core.extremes import blaming, of_keys

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
X = np.linspace(0, 1, 80)
Y = np.sin(6 * X) + 0.3 * np.random.default_rng(0).standard_normal(80)


def limits(**options):
    band = spdebayes.fit("regression", **{"x": X, "y": Y, "at": [0.2, 0.8]} | options).band
    return np.array([band.lower, band.upper]), band.sd


def one_weight(weight):
    return np.where(np.arange(80) == 40, weight, 1.0)


@pytest.mark.parametrize(
    ("kind", "key", "value"),
    [
        ("regression", "noise", 1e-300),
        ("regression", "amplitude", 1e300),
        ("regression", "amplitude", 1e-300),
        ("regression", "truth", "1e300*x"),
        ("regression", "mean", 1e18),
        ("inverse", "noise", 1e-300),
        ("inverse", "noise", 1e300),
        ("inverse", "prior_mean", 1e300),
        ("counts", "mean", 1e18),
        ("linear", "forward", 1e300),
        ("diffusion", "sigma", 1e-300),
    ],
)
def test_an_extreme_key_is_named(kind, key, value):
    with pytest.raises(InputError, match=f"^model.{key} is too"):
        spdebayes.run(tomllib.loads(spdebayes.init(kind)), overrides={f"model.{key}": value})


@pytest.mark.parametrize("unit", [1, 1e30, 1e-30])
@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"noise": 1e-300}, "model.noise"),
        ({"amplitude": 1e300}, "model.amplitude"),
        ({"weights": one_weight(1e18)}, "column 'weights'"),
    ],
)
def test_a_fit_names_the_extreme_input_and_not_the_unit(unit, options, name):
    with pytest.raises(InputError, match=f"{name} is too"):
        limits(y=unit * Y, **options)


@pytest.mark.parametrize("unit", [1e-30, 1e-12, 1e30])
def test_the_unit_of_the_weights_does_not_matter(unit):
    (plain, sd), (found, _) = limits(), limits(weights=np.full(80, unit))
    assert np.all(np.abs(found - plain) < 0.3 * sd)


@pytest.mark.parametrize("noise", [None, 0.3])
@pytest.mark.parametrize("weight", [1e8, 1e10, 1e12, 1e14, 1e16])
def test_a_heavy_row_pins_the_curve_or_is_refused(weight, noise):
    pinned, sd = limits(weights=one_weight(1e5), noise=noise, correlated=False)
    try:
        found, _ = limits(weights=one_weight(weight), noise=noise, correlated=False)
    except InputError as error:
        assert weight > 1e8 and "column 'weights'" in str(error)
    else:
        assert np.all(np.abs(found - pinned) < 0.3 * sd)


@pytest.mark.parametrize("orders", [2, 4, 6, 8])
def test_rows_whose_precision_spans_many_orders_get_their_noise_or_are_refused(orders):
    sd = 10.0 ** np.random.default_rng(1).uniform(-orders, 0, len(X))
    y = np.sin(6 * X) + sd * np.random.default_rng(2).standard_normal(len(X))
    try:
        fit = spdebayes.fit("regression", x=X, y=y, weights=sd**-2)
    except InputError as error:
        assert orders > 4 and "weights" in str(error)
    else:
        (noise,) = (estimate for estimate in fit.hyperparameters if estimate.name == "noise")
        assert abs(noise.median - 1) < 1.25 * (noise.upper - noise.lower)


def test_a_far_start_leaves_no_trace_in_exact_draws():
    spec = tomllib.loads(spdebayes.init("linear"))
    radius = spdebayes.analyze(spdebayes.run(spec, overrides={"sampler.start": 1e18})).radius
    assert abs(radius.estimate - radius.exact) < 1.5 * (radius.upper - radius.lower)


def test_with_ordinary_inputs_a_failure_is_not_put_on_the_user():
    with pytest.raises(ZeroDivisionError), blaming(lambda: of_keys({"n": 1e9, "noise": 0.1}, "model")):
        _ = 1 / 0
