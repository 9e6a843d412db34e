"""The first reference Gaussian of a target, and where its chains start."""

from dataclasses import replace

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.extremes import RangeError
from spdebayes.engine.approximation.gaussian import Gaussian, fingerprint
from spdebayes.engine.approximation.laplace_fit import fit_laplace
from spdebayes.engine.approximation.optimise import rival_modes
from spdebayes.engine.ensemble import Ensemble
from spdebayes.engine.target import Target
from spdebayes.kernels.calls import VALUE

_GRID = np.linspace(-6, 6, 32)
_NEGLIGIBLE = 12.0
"""Minus the logarithm of a share of the posterior that does not matter."""


def match_moments(target: Target, gaussian: Gaussian) -> Gaussian:
    """Each mode's mean and sd under a separable target, by quadrature on a grid that closes in on them."""
    assert target.potential is not None
    centre, sd = gaussian.centre, gaussian.sd
    if target.symmetric:
        centre, sd = np.zeros_like(centre), np.hypot(centre, sd)
    for _ in range(40):
        z = centre[:, None] + sd[:, None] * _GRID
        energy = target.potential.terms(gaussian.mean[:, None] + gaussian.scale[:, None] * z)[0] + z * z / 2
        weight = np.nan_to_num(np.exp(np.fmin.reduce(energy, 1, keepdims=True) - energy), copy=False)
        total = weight.sum(1)
        shift = (0.0 if target.symmetric else 1.0) * (weight @ _GRID) / total
        ratio = np.sqrt(np.maximum(weight @ _GRID**2 / total - shift**2, 0.04))
        centre, sd = centre + sd * shift, sd * ratio
        if max(np.abs(shift).max(), np.abs(np.log(ratio)).max()) < 0.2:
            break
    return replace(gaussian, centre=centre, sd=sd)


def first_reference(target: Target, rng: np.random.Generator, explore: bool) -> tuple[Gaussian, Array]:
    """A Gaussian close to the target, and points x (dimension, rivals) at any other modes that matter."""
    rivals = np.empty((target.dimension, 0))
    if target.potential is None or not target.potential.has_gradient:
        return Gaussian.of(target), rivals
    gaussian = fit_laplace(target, rough=True)
    if target.potential.separable:
        return match_moments(target, gaussian), rivals
    if explore and not target.one_mode:
        rivals, excess = rival_modes(target, gaussian, rng)
        if len(excess) and excess.min() < -1:
            first, gaussian = gaussian, fit_laplace(target, rivals[:, excess.argmin()], rough=True)
            rivals, excess = np.column_stack([rivals, first.location]), np.append(excess, 0.0)
            apart = np.linalg.norm(gaussian.standardise(rivals), axis=0) > 3
            rivals, excess = rivals[:, apart], (excess - excess.min())[apart]
        rivals = rivals[:, _matter(target, gaussian, rivals, excess)]
    return gaussian, rivals


def _log_mass(target: Target, gaussian: Gaussian) -> float:
    """Laplace's estimate of ln E exp(-potential), from the mode that this Gaussian is fitted to."""
    return float(np.log(gaussian.sd).sum() - fingerprint(target, gaussian.location[:, None])[0])


def _matter(target: Target, gaussian: Gaussian, rivals: Array, excess: Array) -> Array:
    """Which modes may hold mass: those nearly as high as the fitted one, and lower ones that are wider."""
    matter = excess < _NEGLIGIBLE
    doubtful = np.flatnonzero(~matter & (excess < _NEGLIGIBLE - np.log(gaussian.sd).sum()))
    for index in doubtful[np.unique(excess[doubtful].round(), return_index=True)[1][:2]]:
        other = fit_laplace(target, rivals[:, index], rough=True)
        is_apart = np.linalg.norm(gaussian.standardise(other.location)) > 3
        matter[index] = is_apart and _log_mass(target, other) > _log_mass(target, gaussian) - _NEGLIGIBLE
    return matter


def outlying_mass(target: Target, gaussian: Gaussian, rng: np.random.Generator) -> Array:
    """Draws x from the prior at which the posterior has mass and the Gaussian has none.

    A likelihood that levels off, as one that allows for outliers does, leaves a low copy of the prior around
    its peak. That is no mode, so no descent ends there. Its share is about the likelihood over the evidence.
    """
    w = rng.standard_normal((target.dimension, 32))
    x = Gaussian.of(target).point(w)
    assert target.potential is not None
    share = -target.potential.in_tiles(x, target.lanes, VALUE)[0] - _log_mass(target, gaussian)
    squares = np.sum(gaussian.standardise(x) ** 2 - w * w, 0)
    expected = -squares / 2 - np.log(gaussian.sd).sum()
    return x[:, (share > -_NEGLIGIBLE) & (share > expected + _NEGLIGIBLE)]


def place_below_walls(ensemble: Ensemble, u: Array) -> None:
    """Put the chains at draws u from the reference, each pulled in until it is not high on a wall."""
    level, slack = np.inf, 2 + np.sqrt(len(u))
    for _ in range(30):
        ensemble.place(u)
        remainder = ensemble.total_energy() - np.einsum("kc,kc->c", u, u) / 2
        if level == np.inf:
            if ensemble.potential.separable or remainder.max() < remainder.min() + slack:
                return
            ensemble.place(0 * u)
            level = ensemble.total_energy()[0] + slack
        elif (remainder < level).all():
            return
        u = np.where(remainder < level, u, u / 2)
    ensemble.place(u)


def prior_starts(target: Target, count: int, rng: np.random.Generator) -> Array:
    """Draws x from the prior, redrawn where the likelihood is not finite."""
    found = np.empty((target.dimension, 0))
    for _ in range(20):
        x = target.prior_draws(rng.standard_normal((target.dimension, count)))
        found = np.hstack([found, x[:, np.isfinite(fingerprint(target, x))]])
        if found.shape[1] >= count:
            break
    if not found.size and target.guess is not None:
        found = target.guess[:, None]
    if not found.size:
        raise RangeError(
            f"the log-likelihood is not finite at any of {20 * count} draws from the prior; "
            "check the model, or give sampler.start a point where it is"
        )
    return found[:, np.arange(count) % found.shape[1]]
