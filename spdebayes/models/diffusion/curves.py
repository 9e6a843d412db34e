"""What a user reads off many draws at once: drift, sigma, density, free energy and relaxation times."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.models.diffusion.fields import Fields
from spdebayes.models.diffusion.piecewise import Function, Interval, Piecewise, quadrature

_CELLS = 256


def curves_of(
    log_precision: Function, log_density: Function, interval: Interval, x: Array
) -> dict[str, Array]:
    """Each curve at x, for functions that map points to (..., points). Free energy is in units of kT."""
    step = 1e-6 * (interval[1] - interval[0])
    left, right = np.maximum(x - step, interval[0]), np.minimum(x + step, interval[1])
    rise = log_density(right) - log_density(left) - log_precision(right) + log_precision(left)
    nodes, weights = quadrature(128, 6, interval)
    heights = log_density(nodes)
    top = heights.max(-1, keepdims=True)
    free_energy = top + np.log(np.exp(heights - top) @ weights)[..., None] - log_density(x)
    variance = np.exp(-log_precision(x))
    return {
        "drift": variance * rise / (2 * (right - left)),
        "sigma": np.sqrt(variance),
        "diffusivity": variance / 2,
        "density": np.exp(-free_energy),
        "free_energy": free_energy,
    }


def relaxation_times(fields: Fields, mesh: Piecewise, theta: Array, count: int) -> Array:
    """(draws, count): the slowest of 1 / k_j, by finite volumes, which hold however deep the wells are."""
    from scipy.linalg import eig_banded

    cells = max(_CELLS, 4 * fields.finest)
    x = mesh.inverse(np.arange(2 * cells + 1) / (2 * cells))
    stretch = np.log(cells * mesh.derivative()(x))
    height = fields.log_density(theta, x) - stretch
    flux = height - fields.log_precision(theta, x) + 2 * stretch - np.log(2)
    # A circle's cells are numbered from both sides of one point, which keeps its matrix banded.
    cell = np.arange(cells)
    place = np.minimum(2 * cell, 2 * (cells - cell) - 1) if fields.periodic else cell
    left = cell if fields.periodic else cell[:-1]
    right = (left + 1) % cells
    up, down = (
        np.exp(np.minimum(flux[:, 2 * left + 2] - height[:, 2 * side + 1], 300)) for side in (left, right)
    )
    bands = np.zeros((len(theta), 2 + fields.periodic, cells))
    bands[:, 0, place[left]] += up
    bands[:, 0, place[right]] += down
    bands[:, np.abs(place[left] - place[right]), np.minimum(place[left], place[right])] = -np.sqrt(up * down)
    rates = np.array(
        [
            eig_banded(band, True, True, select="i", select_range=(1, count), check_finite=False)
            for band in bands
        ]
    )
    # A rate below the rounding error of the matrix is only known to be that small.
    return 1 / np.maximum(rates, 1e-15 * bands[:, 0].max(1, keepdims=True))
