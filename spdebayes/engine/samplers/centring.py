"""Where a joint chain is centred: on the best mode found, and within the support of the prior's law."""

from dataclasses import replace
from functools import partial

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.approximation.centre import Centre, find_centre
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
    return _inside_walls(declared.target.mean, centre, held, spread) if is_uniform else centre, ways


def _laplace_gain(held: Array, _spread: Array, offset: Array, variance: Array) -> float:
    """The law's log density at the held modes, less the Gaussian's, up to a constant."""
    size = np.abs(offset[held]) / np.sqrt(variance[held])
    return float(np.sum(size**2 / 2 - ROOT2 * size))


def _uniform_gain(held: Array, spread: Array, offset: Array, variance: Array) -> float:
    """The same. A scale's posterior falls off from a wall, and a soft wall puts the peak near its mean."""
    from scipy.special import log_ndtr

    sd = np.sqrt(variance[held])
    size, softness = np.abs(offset[held]) / sd, spread / sd + ROOT3 / (len(held) + 2)
    return float(np.sum(size**2 / 2 + log_ndtr((ROOT3 - size) / softness - 1)))


def _inside_walls(mean: Array, centre: Centre, held: Array, spread: Array) -> Centre:
    """The centre with its theta moved to the most probable point that is clear of the walls."""
    from scipy.optimize import lsq_linear

    sd, upper = np.sqrt(centre.variance), centre.quadratic.factor(centre.variance).upper
    walls, z, rank = np.full(len(sd), np.inf), (centre.theta - mean) / sd, len(upper)
    walls[held] = ROOT3 - np.minimum(spread / sd[held], 1) / 2
    z[:rank] = lsq_linear(upper, upper @ z[:rank], (-walls[:rank], walls[:rank]), "bvls").x
    return replace(centre, theta=mean + sd * np.clip(z, -walls, walls))
