"""What a user reads off many draws at once: drift, sigma, density, free energy and relaxation times."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.extremes import RangeError
from spdebayes.models.diffusion.domain import Domain
from spdebayes.models.diffusion.fields import Fields
from spdebayes.models.diffusion.piecewise import Interval, Piecewise, quadrature
from spdebayes.models.diffusion.process import Process
from spdebayes.models.problem import Link

LINKS: dict[str, Link] = {
    "drift": "identity",
    "sigma": "log",
    "diffusivity": "log",
    "density": "log",
    "free_energy": "identity",
}
_CELLS = 256
_STEP = 1e-6
"""Of the differences that give the drift, as a share of the interval. It never falls between two floats."""


def curves_of(process: Process, domain: Domain, x: Array) -> dict[str, Array]:
    """Each curve at x, from a process in y whose fields give (..., points). Free energy is in units of kT."""
    (lower, upper), y, log_slope = process.interval, domain.inner(x), domain.log_slope(x)
    step = np.maximum(_STEP * (upper - lower), np.spacing(np.abs(y)))
    left, right = np.maximum(y - step, lower), np.minimum(y + step, upper)
    before, after = (process.log_density(t) - process.log_precision(t) for t in (left, right))
    nodes, weights = quadrature(128, 6, process.interval)
    heights = process.log_density(nodes)
    top = heights.max(-1, keepdims=True)
    free_energy = (
        top + np.log(np.exp(heights - top) @ weights)[..., None] - process.log_density(y) - log_slope
    )
    variance = np.exp(-process.log_precision(y) - 2 * log_slope)
    if not variance.max() > np.finfo(float).tiny:
        raise RangeError("sigma squared is too small to compute with; give the series in a smaller unit")
    return {
        "drift": variance * (np.exp(log_slope) / 2) * ((after - before) / (right - left) + domain.side),
        "sigma": np.sqrt(variance),
        "diffusivity": variance / 2,
        "density": np.exp(-free_energy),
        "free_energy": free_energy,
    }


def relaxation_times(fields: Fields, mesh: Piecewise, part: Interval, theta: Array, count: int) -> Array:
    """(draws, count): the slowest of 1 / k_j on a part of the mesh.

    Finite volumes hold however deep the wells are.
    """
    from scipy.linalg import eig_banded

    cells = max(_CELLS, 4 * fields.finest)
    x = mesh.inverse(np.linspace(*part, 2 * cells + 1))
    stretch = np.log(cells / (part[1] - part[0]) * mesh.derivative()(x))
    height = fields.log_density(theta, x) - stretch
    flux = height - fields.log_precision(theta, x) + 2 * stretch - np.log(2)
    log_unit = float(np.median(flux[0] - height[0]))  # rates are in this unit, whatever the data's
    flux -= log_unit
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
    # A rate below the rounding error of the matrix is not known to differ from zero.
    known = rates > 1e-14 * bands[:, 0].max(1, keepdims=True)
    return np.divide(np.exp(-log_unit), rates, out=np.full_like(rates, np.inf), where=known)
