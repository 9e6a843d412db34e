from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

from spdebayes.analysis.bands import band, bands
from spdebayes.core.errors import InputError
from spdebayes.models.problem import Curve

DRAWS, POINTS = 40_000, 20


@pytest.mark.parametrize(
    ("name", "back"), [("mean", np.asarray), ("rate", np.exp), ("probability", stats.logistic.cdf)]
)
def test_independent_points_give_the_normal_and_sidak_bands(name, back):
    normals = np.random.default_rng(0).standard_normal((DRAWS, POINTS))
    found = band(
        Curve(
            name,
            np.arange(POINTS),
            back(normals),
            link={"rate": "log", "probability": "logit"}.get(name, "identity"),
        )
    )
    sidak = stats.norm.ppf((1 + 0.95 ** (1 / POINTS)) / 2)
    error = np.sqrt(0.025 * 0.975 / DRAWS) / stats.norm.pdf(1.96)
    for values, exact in [
        (found.lower, -1.96),
        (found.upper, 1.96),
        (found.simultaneous_lower, -sidak),
        (found.simultaneous_upper, sidak),
    ]:
        slack = 5 * error * abs(exact) / 1.96
        assert np.all((back(exact - slack) < values) & (values < back(exact + slack)))


def test_a_band_over_many_points_is_simultaneous_across_its_blocks():
    problem = SimpleNamespace(curves=lambda theta, x: [Curve("mean", x, theta[:, :1] + theta[:, 1:] * x)])
    theta, x = np.random.default_rng(1).standard_normal((200, 2)), np.linspace(-3, 3, 4500)
    (found,) = bands(problem, theta, x, 0.9)
    values = problem.curves(theta, x)[0].values
    inside = ((found.simultaneous_lower <= values) & (values <= found.simultaneous_upper)).all(1)
    assert inside.mean() == pytest.approx(0.9, abs=1 / 200)
    np.testing.assert_allclose(found.mean, values.mean(0))


def test_a_point_with_no_spread_has_a_band_of_no_width():
    values = np.random.default_rng(2).standard_normal((100, 3)) * [0, 1, 1]
    found = band(Curve("free_energy", np.arange(3), values))
    assert found.simultaneous_lower[0] == found.simultaneous_upper[0] == 0
    assert found.simultaneous_upper[1] > found.upper[1]


def test_a_level_in_percent_is_refused():
    with pytest.raises(InputError, match="between 0 and 1"):
        band(Curve("mean", np.arange(2), np.eye(2)), 95)
