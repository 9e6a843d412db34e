"""Polygon windows: their geometry, their quadrature, their reader and the likelihoods on them."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate

from spdebayes import InputError
from spdebayes.kernels.calls import VALUE
from spdebayes.models import build
from spdebayes.models.polygon import Polygon
from spdebayes.models.priors.polygon_rule import integrate_polygon
from spdebayes.models.problem import Source

ELL = [[0, 0], [4, 0], [4, 1], [1.5, 1], [1.5, 3], [0, 3]]
TRIANGLE = [[0, 0], [1, 0], [0, 1]]
POINTS = {"east": [0.5, 1.0, 3.5, 4.0], "north": [2.5, 0.5, 0.5, 1.0]}


def problem(polygon, **keys):
    table = {"kind": "points", "data": POINTS, "x": ["east", "north"], "modes": 20, "polygon": polygon}
    return build(table | keys, Source(np.random.default_rng(0)))


def test_cells_are_covered_by_their_exact_shares():
    assert Polygon.of(TRIANGLE).covered((2, 2)) == pytest.approx(np.array([[1, 0.5], [0.5, 0]]))
    assert Polygon.of(ELL).covered((4, 2)) == pytest.approx(
        np.array([[1, 1], [5 / 6, 0.5], [2 / 3, 0], [2 / 3, 0]])
    )


def test_the_outline_belongs_to_the_polygon():
    corners = np.array([[0, 0], [1, 0.3], [0.01, 0.004], [0.2, 1]]) * 1e3 + 5e6
    polygon, along = Polygon.of(corners), (corners + 2 * np.roll(corners, 1, axis=0)) / 3
    assert polygon.contains(corners).all() and polygon.contains(along).all()
    assert not polygon.contains(corners[[1, 3]] + 0.01).any()


def test_the_rule_is_positive_and_far_better_than_covered_shares():
    polygon, exact = Polygon.of(TRIANGLE), (np.expm1(2) / 2 - np.expm1(-1) / -1) / 3
    rule = integrate_polygon(polygon, (32, 32))
    values, shares = np.exp(rule.nodes @ [2, -1]), polygon.covered((32, 32)).ravel() / 32**2
    assert rule.weights.min() >= 0 and not rule.weights[shares == 0].any()
    assert abs(rule.weights @ values - exact) < abs(shares @ values - exact) / 10


@pytest.mark.parametrize("kind", ["points", "density"])
@pytest.mark.parametrize("multiplicity", [1, 2.5])
def test_the_likelihood_integrates_over_the_polygon(kind, multiplicity):
    model = problem(ELL, kind=kind, multiplicity=multiplicity)
    model.refine(4)
    theta = np.random.default_rng(1).standard_normal(20) * np.sqrt(model.prior_variance) / 3

    def over(low, high):
        return integrate.cubature(lambda x: np.exp(model.latent(theta, x)), low, high).estimate

    total = over([0, 0], [4, 1]) + over([0, 1], [1.5, 3])
    events = (model.latent(theta, model.x) - model.settings.mean).sum()
    wanted = ((4 * np.log(total) if kind == "density" else total) - events) / multiplicity
    wanted -= (kind == "density") * 4 * np.log(multiplicity) / multiplicity
    assert model.point_values.is_tensor
    assert model.point_values.potential(theta[:, None], VALUE)[0] == pytest.approx(wanted, abs=1e-4)
    if kind == "density":
        x = np.array([[1.0, 2.0], [3.0, 2.0], [50.0, 2.0]])
        inside = np.exp(model.latent(theta, x[:1])[0]) / total
        assert model.curves(theta[None], x)[0].values[0] == pytest.approx([inside, 0, 0], rel=1e-4)


def test_any_listing_of_the_corners_is_the_same_polygon(tmp_path):
    (file := tmp_path / "plot.csv").write_text("id;North;East\n" + "".join(f"p;{y};{x}\n" for x, y in ELL))
    frame = pd.DataFrame(ELL, columns=["x", "y"])[["y", "x"]]
    for given in (ELL[::-1], np.array([*ELL, ELL[0]]), [ELL[0], *ELL], frame, file):
        polygon = problem(given).polygon
        assert sorted(polygon.corners) == sorted(map(tuple, ELL)) and polygon.share == pytest.approx(7 / 12)


@pytest.mark.parametrize(
    ("polygon", "keys", "cause"),
    [
        ([[0, 0], [9, 9], [0, 0]], {}, "2 different corner"),
        ([[0, 0], [1, 1], [3, 3]], {}, "on one line"),
        ([[0, 0], [9, 9], [9, 0], [0, 9]], {}, r"crosses or touches itself, on the edge from \(0, 0\)"),
        (TRIANGLE, {}, r"4 of 4 points, such as \(0.5, 2.5\), lie outside"),
        (np.fliplr(ELL), {}, "swapped"),
        (np.eye(3), {}, "3 column"),
        ([[0, 0], [9, np.nan], [0, 9]], {}, "the polygon, row 2: a value is missing"),
        (ELL, {"x": "east"}, "x is one column"),
        (ELL, {"window": [[0, 9], [0, 9]]}, "remove one"),
    ],
)
def test_a_faulty_polygon_is_refused_with_its_cause(polygon, keys, cause):
    with pytest.raises(InputError, match=cause):
        problem(polygon, **keys)


def test_simulated_points_fill_the_polygon():
    x = problem(TRIANGLE, data=None, x=None, truth="0*x", n=4000).x
    assert x.sum(1).max() <= 1 and abs(len(x) - 4000) < 4.5 * np.sqrt(4000)
    assert np.abs(x.mean(0) - 1 / 3).max() < 4.5 / np.sqrt(18 * len(x))
