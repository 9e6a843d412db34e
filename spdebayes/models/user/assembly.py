"""From the potential of a user's function to a declaration: its prior, its parameters and its noise."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.declaration import Declaration, Varying
from spdebayes.engine.hyper import Values
from spdebayes.engine.target import Potential, Target
from spdebayes.models.likelihoods.normal import with_free_noise
from spdebayes.models.priors.covariance import affine, correlated, square_root
from spdebayes.models.user.interpreted import Caller, widest_tile
from spdebayes.models.user.scalars import of_scores
from spdebayes.models.user.unknowns import Unknowns

_JACOBIAN_VALUES = 1 << 22
"""Of a Jacobian with more entries, rows are added up with random signs. That leaves J'J unbiased."""


def _likelihood(unknowns: Unknowns, caller: Caller, potential: Potential) -> tuple[Potential, float]:
    """The potential of theta, the scores and the `logged` scalars; and the log-likelihood's constant."""
    model, noise, constant = unknowns.model, unknowns.free_noise, 0.0
    if model.field:
        potential = model.field.values.wrap(potential)
    if model.forward is not None:
        constant = -model.data.size * float(np.mean(np.log(np.sqrt(2 * np.pi) * model.known_noise)))
    if noise is not None:
        unit = Declaration(Target(np.zeros(0), np.ones(0), potential))
        varying = with_free_noise(unit, unknowns.medians[noise], model.data.size, constant).varying
        assert varying is not None
        potential, constant = varying.potential, 0.0
    if model.names:
        potential = of_scores(potential, model.modes, unknowns.parameters, unknowns.logged, noise)
    if model.names and potential.has_gradient and not caller.has_parameter_slopes:
        rows = [*(h.name for h in unknowns.named), *unknowns.logged]
        steps = potential.epsilon ** (1 / 3) * np.isin(rows, model.names)
        potential = potential.differenced(np.append(np.zeros(model.modes), steps))
    return potential, constant


def _whitened(unknowns: Unknowns, target: Target, varying: Varying | None) -> tuple[Target, Varying | None]:
    """Both under the model's covariance matrix. The rows that follow theta stay as they are."""
    model, size = unknowns.model, target.dimension
    factor = np.eye(size + len(unknowns.logged))
    factor[: model.modes, : model.modes] = unknowns.amplitude({}) * square_root(model.prior)
    if varying is not None:
        shift = np.pad(target.mean, (0, len(unknowns.logged)))
        varying = replace(varying, potential=affine(varying.potential, shift, factor))
    return correlated(target, factor[:size, :size], model.n), varying


def _gauss_newton(unknowns: Unknowns, caller: Caller, target: Target) -> Callable[[Array], Array]:
    """J'J for the Jacobian J of the standardised predictions, by differences: one solve for each unknown."""
    assert target.potential is not None
    rows, tile = unknowns.model.data.size, min(widest_tile(unknowns.model), 64)
    steps = np.sqrt(target.potential.epsilon * target.variance) * 8
    sums = min(rows, max(_JACOBIAN_VALUES // len(steps), 8 * len(steps)))

    def predictions(x: Array) -> Array:
        return caller.predictions(unknowns.at_scores(target.outputs(x).T)).reshape(-1, rows)

    def hessian(x: Array) -> Array:
        weights = np.random.default_rng(0).choice([-1.0, 1.0], rows) / np.ravel(unknowns.noise_sd({}))
        centre, moves, bins = predictions(x[:, None]), np.diag(steps), np.arange(rows) % sums
        changes = [
            np.bincount(bins, change * weights)
            for first in range(0, len(x), tile)
            for change in predictions(x[:, None] + moves[:, first : first + tile]) - centre
        ]
        jacobian = np.nan_to_num(changes / steps[:, None], posinf=0, neginf=0)
        return jacobian @ jacobian.T

    return hessian


def declaration(
    unknowns: Unknowns, caller: Caller, potential: Potential, start: Array, lanes: int
) -> Declaration:
    """`potential` is that of the caller's points, and it is finite at `start`: theta, then the scores."""
    model, named, noise = unknowns.model, unknowns.named, unknowns.free_noise
    potential, constant = _likelihood(unknowns, caller, potential)
    mean, variance = np.append(model.prior_mean, np.zeros(len(named))), unknowns.variance({})
    mobility = None if model.n is None else variance / model.n
    guess = None if np.array_equal(start, mean) else start
    varying = None
    if unknowns.logged:
        varying = Varying(unknowns.logged, potential, lambda values: values[noise] ** -2 if noise else 1.0)
        potential = varying.held({})
    target = Target(mean, variance, potential, mobility, constant, guess=guess, lanes=lanes, named=named)
    if is_correlated := np.ndim(model.prior) == 2:
        target, varying = _whitened(unknowns, target, varying)
    if model.forward is not None and not potential.has_gradient:
        target = replace(target, hessian=_gauss_newton(unknowns, caller, target))

    def variance_at(values: Values) -> Array:
        return unknowns.variance(values) / (variance if is_correlated else 1.0)

    varies = any(h.name in ("length", unknowns.amplitude_name) for h in unknowns.free)
    return Declaration(target, unknowns.free, variance_at if varies else None, varying, model.prior_law)
