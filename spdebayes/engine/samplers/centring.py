"""Where a joint chain is centred: on the best mode found, and within the support of the prior's law."""

from dataclasses import replace

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.approximation.centre import Centre, find_centre
from spdebayes.engine.declaration import Declaration
from spdebayes.engine.hyper import values_at
from spdebayes.engine.samplers.reference import first_reference
from spdebayes.kernels.laws import DIRECT, MAPPED, ROOT2, ROOT3

_INFORMED = {"uniform": 0.1, "laplace": 0.3, "besov": 0.3}
"""A mode whose posterior variance is below this share of its prior's counts as fixed by the data."""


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
    hyperparameters, so a mode that the data fix takes the law's own density instead.
    """
    from scipy.special import log_ndtr

    modes = declared.target.dimension - len(declared.target.named)
    for _ in range(2):
        spread = np.std(centre.draws(np.random.default_rng(0), 256), axis=1)
        shares = spread**2 / centre.variance
        if declared.law != "uniform":
            shares = 1 / (
                1 + np.append(np.diag(centre.quadratic.block), centre.quadratic.tail) * centre.variance
            )
        direct = np.flatnonzero(shares[:modes] < _INFORMED[declared.law])

        def correction(
            offset: Array, variance: Array, direct: Array = direct, spread: Array = spread
        ) -> float:
            """The law's log density at the direct modes, less the Gaussian's."""
            sd = np.sqrt(variance[direct])
            size = np.abs(offset[direct]) / sd
            if declared.law != "uniform":
                return float(np.sum(size**2 / 2 - ROOT2 * size))
            # The scale's posterior falls off from a wall. A soft wall puts the peak near its mean, inside.
            softness = spread[direct] / sd + ROOT3 / (len(direct) + 2)
            return float(np.sum(size**2 / 2 + log_ndtr((ROOT3 - size) / softness - 1)))

        centre = find_centre(declared, centre.peak.scores, centre.theta, correction)
    ways = np.where(np.arange(declared.target.dimension) < modes, MAPPED, 0.0)
    ways[direct] = DIRECT
    return centre, ways
