"""Where a joint chain is centred: on the best mode found, and within the support of the prior's law."""

from dataclasses import replace
from functools import partial

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.approximation.centre import Centre, find_centre
from spdebayes.engine.approximation.quadratic import Factor, Quadratic
from spdebayes.engine.declaration import Declaration
from spdebayes.engine.hyper import values_at
from spdebayes.engine.samplers.reference import first_reference
from spdebayes.kernels.laws import DIRECT, MAPPED, ROOT2, ROOT3

_HELD_BY_DATA = {"uniform": 10.0, "laplace": 2.0, "besov": 2.0}
"""A mode is held by the data if their curvature along it is this many times the prior's. Each such mode of a
uniform law is a wall that moves may cross, so there are fewer."""


def among_modes(declared: Declaration, centre: Centre, rng: np.random.Generator) -> tuple[Centre, Array]:
    """The centre at the best mode that descents find, and the other modes that matter, as columns."""
    target = declared.gaussian_given(values_at(declared.free, centre.peak.scores))
    gaussian, rivals = first_reference(replace(target, guess=centre.theta), rng, explore=True)
    if np.linalg.norm(gaussian.standardise(centre.theta)) < 3:
        return centre, rivals
    # Each mode has hyperparameters of its own, so which is the better is known only after another search.
    best, other = find_centre(declared, centre.peak.scores, gaussian.location), centre
    if other.peak.log_evidence > best.peak.log_evidence:
        best, other = other, best
    gap = best.peak.log_evidence - other.peak.log_evidence
    is_apart = np.linalg.norm(gaussian.standardise(best.theta) - gaussian.standardise(other.theta)) > 3
    return best, np.column_stack([rivals, other.theta]) if is_apart and gap < 12 else rivals


def under_law(declared: Declaration, centre: Centre) -> tuple[Centre, Array]:
    """The centre under a law that is not Gaussian, and how each mode is given that law.

    A map from Gaussian coordinates suits a mode that the prior rules. But the map moves with the
    hyperparameters, so a mode that the data hold takes the law's own density instead.
    """
    modes, is_uniform = declared.target.dimension - len(declared.target.named), declared.law == "uniform"
    for _ in range(2):
        curvature = np.append(np.diag(centre.quadratic.block), centre.quadratic.tail) * centre.variance
        held = np.flatnonzero(curvature[:modes] > _HELD_BY_DATA[declared.law])
        spread = np.std(centre.draws(np.random.default_rng(0), 256), axis=1)[held]
        correction = partial(_uniform_gain if is_uniform else _laplace_gain, held, spread)
        centre = find_centre(declared, centre.peak.scores, centre.theta, correction)
    ways = np.where(np.arange(declared.target.dimension) < modes, MAPPED, 0.0)
    ways[held] = DIRECT
    if is_uniform:
        inside = _clear_of_walls(held, spread, centre.quadratic, centre.variance)[1]
        centre = replace(centre, theta=declared.target.mean + np.sqrt(centre.variance) * inside)
    return centre, ways


def _peak(quadratic: Quadratic, variance: Array) -> tuple[Factor, Array]:
    """The posterior under a Gaussian law, in units of the prior's sds: its factor and its mean."""
    factor = quadratic.factor(variance)
    return factor, factor.covariance_times((np.sqrt(variance) * quadratic.pull)[:, None])[:, 0]


def _laplace_gain(held: Array, _spread: Array, quadratic: Quadratic, variance: Array) -> float:
    """The law's log density at the held modes, less the Gaussian's, up to a constant."""
    size = np.abs(_peak(quadratic, variance)[1][held])
    return float(np.sum(size**2 / 2 - ROOT2 * size))


def _uniform_gain(held: Array, spread: Array, quadratic: Quadratic, variance: Array) -> float:
    """The same. A scale's posterior falls off from a wall, and a soft wall puts the peak near its mean."""
    from scipy.special import log_ndtr

    cost, inside = _clear_of_walls(held, spread, quadratic, variance)
    size, softness = np.abs(inside[held]), spread / np.sqrt(variance[held]) + ROOT3 / (len(held) + 2)
    return float(np.sum(size**2 / 2 + log_ndtr((ROOT3 - size) / softness - 1))) - cost


def _clear_of_walls(held: Array, spread: Array, quadratic: Quadratic, variance: Array) -> tuple[float, Array]:
    """The most probable point that is clear of the walls: how far below the peak it lies, and the point.

    Where the data fix only combinations of modes, each mode may seem free to leave its wall, and yet not all.
    """
    from scipy.optimize import nnls

    factor, peak = _peak(quadratic, variance)
    walls = ROOT3 - np.minimum(spread / np.sqrt(variance[held]), 1) / 2
    # Each mode has two walls. Only those that are crossed enter the problem, which keeps it small.
    modes, signs, walls = np.tile(held, 2), np.repeat([1.0, -1.0], len(held)), np.tile(walls, 2)
    cost, point, binds = 0.0, peak, np.zeros(len(modes), bool)
    while (crossed := (signs * point[modes] > walls) & ~binds).any():
        binds |= crossed
        normals = factor.solve(
            (np.arange(len(peak))[:, None] == modes[binds]) * signs[binds], transposed=True
        )
        # The shortest step with normals' step <= room comes from non-negative least squares on its dual.
        system = -np.vstack([normals, (walls - signs * peak[modes])[binds]])
        last = np.eye(1, len(system), len(peak))[0]
        residual = system @ nnls(system, last, maxiter=30 * len(modes))[0] - last
        step = -residual[:-1] / residual[-1]
        cost, point = float(step @ step / 2), peak + factor.solve(step[:, None])[:, 0]
    return cost, point
