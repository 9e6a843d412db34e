"""Coefficients against least squares, where the noise is too small for the priors to matter."""

import numpy as np
import pytest

from spdebayes.core.errors import InputError
from spdebayes.models.formula.effects import coefficients
from tests.models.formula.problems import built

RNG = np.random.default_rng(0)
A, B, G, H = (
    50 + 10 * RNG.random(200),
    RNG.lognormal(size=200),
    RNG.choice([*"pqr"], 200),
    RNG.choice([*"uv"], 200),
)
DATA = {"a": A, "b": B, "g": G, "h": H}
LEVELS = {"g[q]": G == "q", "g[r]": G == "r"}
DESIGNS = {
    "a + log(b)": {"a": A, "log(b)": np.log(B)},
    "a + I(a^2)": {"a": A, "I(a^2)": A**2},
    "g": LEVELS,
    "a*b": {"a": A, "b": B, "a:b": A * B},
    "a*g": {"a": A, **LEVELS} | {f"a:{name}": A * is_in for name, is_in in LEVELS.items()},
    "g/b": LEVELS | {f"g[{level}]:b": B * (level == G) for level in "pqr"},
    "g*h": {**LEVELS, "h[v]": H == "v"}
    | {f"{name}:h[v]": is_in & (H == "v") for name, is_in in LEVELS.items()},
}


def fitted(right, y, **keys):
    problem = built(f"y ~ {right}", DATA | {"y": y}, noise=1e-3, **keys)
    return {
        name: value[0] for name, value in coefficients(problem, problem.approximation().mean[None]).items()
    }


@pytest.mark.parametrize("right", DESIGNS)
@pytest.mark.parametrize("is_plain", [True, False], ids=["plain", "weights and an offset"])
def test_linear_terms(right, is_plain):
    columns, y = {"intercept": np.ones(200)} | DESIGNS[right], 7 + A / 3 + B * (G == "q") + np.sin(9 * A)
    roots, offset = (np.ones(200), 0) if is_plain else (np.sqrt(B), np.sqrt(A))
    expected = np.linalg.lstsq(np.column_stack([*columns.values()]) * roots[:, None], (y - offset) * roots)[0]
    found = fitted(right, y) if is_plain else fitted(f"{right} + offset(sqrt(a))", y, weights="b")
    assert found == pytest.approx(dict(zip(columns, expected, strict=True)), rel=1e-4)


def test_the_intercept_takes_the_average_of_a_smooth():
    found = fitted("s(a) + b", 2 + np.sin(A) + 3 * B, amplitude=1.0, length=3.0, modes=40)
    assert found == pytest.approx({"intercept": 2 + np.sin(A).mean(), "b": 3}, abs=1e-3)


def test_a_factor_takes_the_averages_of_its_smooths():
    y = np.sin(A / 2) * (1 + (G == "q")) + 2 * (G == "r")
    p, q, r = (y[level == G].mean() for level in "pqr")
    found = fitted("g + s(a, by=g)", y, amplitude=1.0, length=3.0, modes=40)
    assert found == pytest.approx({"intercept": p, "g[q]": q - p, "g[r]": r - p}, abs=1e-3)


def test_a_column_that_follows_from_others_is_named():
    with pytest.raises(InputError, match="'c'"):
        built("y ~ a + b + c", DATA | {"c": A - 2 * B, "y": np.sin(A)})
