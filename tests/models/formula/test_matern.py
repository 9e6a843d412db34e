"""The covariance of a smooth's prior, against the Matérn formula."""

import numpy as np
import pytest
from scipy import special

from tests.models.formula.problems import built, prior_covariance

AMPLITUDE, LENGTH, START, SIDE = 1.7, 2.0, 3.0, 10.0


def matern(distance, smoothness):
    scaled = np.sqrt(2 * smoothness) * np.abs(distance) / LENGTH + 1e-12
    return (
        2 ** (1 - smoothness)
        / special.gamma(smoothness)
        * scaled**smoothness
        * special.kv(smoothness, scaled)
    )


def covariance(formula, x, axes, patches=0, **keys):
    """In units of the squared amplitude. The data span SIDE in a, and twice that in b."""
    line = np.linspace(0, SIDE, 21)
    data = {"a": START + line, "b": 2 * line[::-1], "y": 5 * np.sin(line)}
    meshes = {formula: {"axes": axes, "patches": patches}}
    problem = built(
        f"y ~ {formula}", data, amplitude=AMPLITUDE, length=LENGTH, noise=1.0, meshes=meshes, **keys
    )
    scores = np.zeros(len(problem.model.prior.names))
    return prior_covariance(problem, problem.smooths[0], x.reshape(len(x), -1), scores) / AMPLITUDE**2


def even(cells):
    """An axis whose ends are too far away to reflect, with no large cells on the way."""
    return {"cells": cells, "widest": 1, "reach": [START - SIDE, START + 2 * SIDE]}


# Smoothness 2 has only the nearest polynomial spectrum.
# Above 3/2 the cells are fewer, since the precision's condition limits a length to some 70 of them.
@pytest.mark.parametrize(
    ("smoothness", "cells", "tolerance"),
    [(0.5, 120, 0.01), (1.5, 120, 0.01), (2.5, 60, 0.01), (2.0, 60, 0.05)],
)
def test_a_curve_across_the_data_and_beyond(smoothness, cells, tolerance):
    x = START + SIDE * np.linspace(-0.3, 1.3, 41)
    found = covariance("s(a)", x, [even(cells)], smoothness=smoothness)
    expected = matern(np.subtract.outer(x, x), smoothness)
    if smoothness == 0.5:  # a spline rounds the cusp at distance 0, by less than the fall over one cell
        assert np.all((matern(SIDE / cells, 0.5) < np.diag(found)) & (np.diag(found) < 1))
        np.fill_diagonal(found, 1)
    np.testing.assert_allclose(found, expected, atol=tolerance)


def test_growing_cells_keep_a_forecasts_sd_within_a_tenth():
    x = START + SIDE * np.linspace(1, 1.5, 21)
    np.testing.assert_allclose(
        np.diag(covariance("s(a)", x, [{"cells": 64, "widest": 4}])) ** 0.5, 1, atol=0.1
    )


def test_a_periodic_curve_has_the_wrapped_covariance():
    x, turns = np.linspace(-7, 20, 40), 6.0 * np.arange(-20, 21)
    expected = matern(np.subtract.outer(x, x)[..., None] + turns, 1.5).sum(-1)
    np.testing.assert_allclose(covariance("s(a, period=6)", x, [{"cells": 120}]), expected, atol=0.01)


def test_a_warped_curve_is_stationary_on_its_own_axis():
    x, warp = START + np.linspace(0, SIDE, 30), {"origin": START, "scale": 2.0}
    u = np.arcsinh((x - START) / 2.0) * np.hypot(2.0, SIDE / 2)  # at the median, it has the unit of x
    found = covariance("s(a)", x, [even(120) | {"warp": warp, "reach": [-20.0, 60.0]}])
    np.testing.assert_allclose(found, matern(np.subtract.outer(u, u), 1.5), atol=0.01)


def test_an_adaptive_curve_is_a_matern_curve_where_its_patches_agree():
    x = START + np.linspace(0, SIDE, 30)
    adaptive, plain = (covariance("s(a)", x, [{"cells": 40}], patches) for patches in (8, 0))
    np.testing.assert_allclose(adaptive / adaptive[0, 0], plain / plain[0, 0], atol=1e-8)
    assert adaptive[0, 0] == pytest.approx(plain[0, 0], rel=0.05)


def test_a_surface_with_another_length_along_each_axis():
    x = np.random.default_rng(0).random((60, 2)) * [SIDE, 2 * SIDE] + [START, 0]
    found = covariance("s(a, b)", x, [{"cells": 40}, {"cells": 28}], aspect=3.0, smoothness=2.0)
    distances = np.linalg.norm((x[:, None] - x) / [1, 3], axis=-1)
    np.testing.assert_allclose(found, matern(distances, 2.0), atol=0.05)
