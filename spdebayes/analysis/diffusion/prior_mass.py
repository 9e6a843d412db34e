"""The prior mass of the small balls about the truth, on which the contraction theorem rests.

A diffusion is in the ball B(epsilon, r) if, against the truth, the log ratio of its transitions has mean at
most epsilon**2 and variance at most 2 epsilon**2, and that of its invariant density at most r and 2r.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from spdebayes.analysis.diffusion import arguments
from spdebayes.analysis.diffusion.transition_kl import Transitions, kl_divergence, moments, steps_across
from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, UnreliableError
from spdebayes.core.results import Result
from spdebayes.engine.hyper import values_at
from spdebayes.engine.threads import single_blas
from spdebayes.io.spec import SpecLike, load_spec
from spdebayes.models import from_spec
from spdebayes.models.diffusion.diffusion_problem import diffusion_of
from spdebayes.models.diffusion.fields import Expansion
from spdebayes.models.diffusion.process import Process

MAX_PRIOR_DRAWS = 10**6


@dataclass(frozen=True, repr=False)
class Ball(Result):
    epsilon: float
    inside: int
    mass: float
    lower: float
    upper: float
    """Clopper and Pearson's 95% interval. Its upper end counts the undecided draws as inside."""


@dataclass(frozen=True, repr=False)
class SmallBalls(Result):
    r: float
    draws: int
    undecided: int
    """Draws whose divergence could not be computed, as their sigma is far too small."""
    balls: tuple[Ball, ...]


@dataclass(frozen=True, eq=False)
class _Centre:
    process: Process
    lag: float
    steps: int
    transitions: Transitions

    @cached_property
    def _crossings(self) -> Array:
        """The truth's probability of a step from node i or before to beyond node j."""
        return np.triu(self.transitions.pairs[:, ::-1].cumsum(0).cumsum(1)[:-1, -2::-1], 1)

    def least_joint_kl(self, other: Process) -> float:
        """A lower bound on kl + invariant_kl that needs no spectrum. By the Davies-Gaffney inequality the
        other diffusion crosses a gap d = int dx / sigma with probability at most exp(-d**2 / (2 lag))."""
        if other.periodic:
            return 0.0
        edges = np.cumsum(self.transitions.weights / other.sigma(self.transitions.nodes))[:-1]
        return float(np.max(self._crossings * (edges - edges[:, None]) ** 2)) / (2 * self.lag) - math.log(2)

    def radius(self, other: Process, r: float, largest: float) -> float:
        """The least epsilon whose ball holds the other diffusion, or any number past `largest`."""
        own = self.transitions
        kl, variance = moments(own.weights * own.density, np.log(own.density / other.density(own.nodes)))
        if max(kl, variance / 2) > r or self.least_joint_kl(other) > kl + largest**2:
            return math.inf
        cells = max(2 * self.steps, math.ceil(3 * other.steps(self.lag)))
        others = Transitions.of(other, self.lag, self.steps, cells=cells)
        found = own.divergence(others)
        # Lost tails only make the moments too small, so they matter only for a draw that seems to be inside.
        if found.radius <= largest and own.pairs[others.symmetric == 0].sum() > 1e-7 * found.radius**2:
            found = kl_divergence(self.process, other, self.lag)
        return found.radius


def _remembering(expansion: Expansion) -> Expansion:
    """Every draw asks for the basis at the same nodes, which would be most of the cost."""
    values = lru_cache(8)(lambda points: expansion.values(np.frombuffer(points)))
    return replace(expansion, values=lambda u: values(u.tobytes()))


def _ball(epsilon: float, radii: Array) -> Ball:
    from scipy.special import betaincinv

    draws, inside = len(radii), int(np.sum(radii <= epsilon))
    most = inside + int(np.isnan(radii).sum())
    lower = betaincinv(inside, draws - inside + 1, 0.025) if inside else 0.0
    upper = betaincinv(most + 1, draws - most, 0.975) if most < draws else 1.0
    return Ball(epsilon, inside, inside / draws, float(lower), float(upper))


@single_blas()
def small_ball(spec: SpecLike, epsilon: ArrayLike, *, r: float = 1.0, draws: int = 2000) -> SmallBalls:
    """Count the prior's draws in B(epsilon, r), for one or more epsilon.

    The spec is that of a simulated diffusion, which gives the truth, the lag, the prior and the seed.
    """
    sizes = [
        arguments.positive("epsilon", float(size)) for size in arguments.numbers("epsilon", epsilon).ravel()
    ]
    r = arguments.positive("r", r)
    radii = np.full(arguments.whole("draws", draws, 1, MAX_PRIOR_DRAWS), np.nan)
    if not sizes:
        raise InputError("epsilon is empty; give one or more radii")
    spec = load_spec(spec)
    if spec.model.get("kind") != "diffusion" or spec.model.get("data") is not None:
        raise InputError(
            "a small ball needs a true diffusion; give model.kind = 'diffusion' and no model.data"
        )
    problem, rng = diffusion_of(from_spec(spec)), np.random.default_rng(spec.sampler_seed)
    assert problem.true_process is not None
    truth, lag = problem.true_process, problem.lag
    steps = max(steps_across(truth, lag), problem.fields.finest // 2)
    centre = _Centre(truth, lag, steps, Transitions.of(truth, lag, steps))
    fields, prior = problem.fields, problem.posterior.prior
    fields = replace(fields, precision=_remembering(fields.precision), density=_remembering(fields.density))
    for index in range(len(radii)):
        # Scales that are free come from their own priors.
        theta = prior.draw(rng, values_at(prior.free, rng.standard_normal(len(prior.free))))
        with suppress(InputError, UnreliableError):
            radii[index] = centre.radius(fields.process(theta), r, max(sizes))
    return SmallBalls(r, len(radii), int(np.isnan(radii).sum()), tuple(_ball(size, radii) for size in sizes))
