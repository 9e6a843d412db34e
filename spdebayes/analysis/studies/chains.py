"""Independent draws from one data set's posterior, with the tuning that a pilot data set found."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeGuard

import numpy as np
from msgspec import structs

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.engine.approximation.gaussian import Gaussian
from spdebayes.engine.approximation.laplace_fit import fit_laplace
from spdebayes.engine.approximation.optimise import find_map
from spdebayes.engine.effort import BRIEF_ESS
from spdebayes.engine.loop import THETA, Draws, draw, draw_more
from spdebayes.engine.sampler import ExactChains, Hint, Sampler, SamplerSettings, Summary
from spdebayes.engine.select import select
from spdebayes.engine.streams import child
from spdebayes.engine.target import LANES, Target
from spdebayes.kernels.descent import descend
from spdebayes.models.problem import Problem

MAX_KEPT = 10**5
_CHAINS = 32
_RETRY, _TRIAL = 1 << 30, 1 << 31
"""Keys of seeds, clear of those that a sampler derives from its own."""
_SPACING = 2
"""Effective samples for each draw that is kept. Kept draws are then correlated by about exp(-4)."""


@dataclass(frozen=True)
class Tuning:
    hint: Hint | None = None
    thin: int = 1
    shares_shape: bool = False
    """Whether one data set's Laplace Gaussian, moved to another's MAP, is a good reference there."""
    failure: str | None = None
    """Why no pilot converged. The replicates are then not tried."""


@dataclass(frozen=True, eq=False)
class Sample:
    sampler: Sampler
    summary: Summary
    theta: Array
    """(draws, mode), close to independent. Empty unless the chains converged."""
    is_hierarchical: bool = False
    mode: Array | None = None
    """x at the MAP, if it was found on the way."""

    def most_probable(self) -> Array | None:
        """theta at the MAP. None without a gradient, or if hyperparameters are integrated over."""
        target = self.sampler.job.target
        if self.is_hierarchical:
            return None
        if self.mode is not None:
            return target.theta(self.mode)
        if target.potential is not None and not target.potential.has_gradient:
            return None
        return target.theta(
            find_map(target, self.sampler.gaussian.location if _is_dense(self.sampler) else None)
        )


def _is_dense(sampler: Sampler) -> TypeGuard[ExactChains]:
    """Whether the sampler's reference comes from a search for the MAP and a whole Hessian."""
    if not isinstance(sampler, ExactChains) or sampler.job.gaussian is not None or sampler.job.target.named:
        return False
    potential = sampler.job.target.potential
    return potential is not None and potential.has_gradient and not potential.separable


def _moved(shape: Gaussian, target: Target) -> tuple[Gaussian, Array] | None:
    """The Gaussian centred on this target's MAP, and x there."""
    if (potential := target.potential) is None or target.dimension != len(shape.mean):
        return None
    own, centre, x = Gaussian.of(target), shape.centre.copy(), np.empty((target.dimension, 1))
    frame = shape.sd, shape.left, shape.right
    if not descend(centre, x, (own.mean, own.scale, *frame), potential.data, potential.layout):
        return None
    return Gaussian(own.mean, own.scale, centre, *frame), x[:, 0]


class Chains:
    """As few and as short as give 10/delta independent draws, unless [sampler] says otherwise."""

    def __init__(self, given: SamplerSettings, delta: float, simulate: Callable[[int], Problem]) -> None:
        """`simulate` makes the pilot data set of that number."""
        self.count = math.ceil((given.ess or max(BRIEF_ESS, round(10 * _SPACING / delta))) / _SPACING)
        self.simulate = simulate
        if given.kind == "spde":  # its draws are too close in time, so each chain gives one
            self.settings = structs.replace(
                given, chains=given.chains or LANES * math.ceil(self.count / LANES)
            )
        else:
            ess = given.ess or (None if given.draws else _SPACING * self.count)
            self.settings = structs.replace(given, chains=given.chains or _CHAINS, ess=ess)
        self._thins = given.kind != "spde" and given.thin is None and given.draws is None
        self._shape: Gaussian | None = None

    def prepare(self, tuning: Tuning) -> None:
        """Call this before simulating a data set: making another may change the state of a user's model."""
        if tuning.shares_shape and self._shape is None:
            self._shape = fit_laplace(self.simulate(0).target(), rough=True)

    def tune(self, pilot: int, seed: np.random.SeedSequence) -> tuple[Tuning, Summary]:
        if self.count > MAX_KEPT:
            raise InputError(
                f"each data set would need {self.count:.3g} independent draws, and the limit is {MAX_KEPT}; "
                "raise study.delta, or lower sampler.ess"
            )
        sampler = select(self.simulate(pilot), self.settings, seed)
        summary = draw(sampler, modes=0).summary
        if not summary.converged:
            return Tuning(failure=summary.reasons[0]), summary
        # Long chains store a few times the draws that are kept, which leaves room for a quicker data set.
        tuning = Tuning(sampler.hint, max(1, sampler.iterations // (4 * self._per_chain(sampler))))
        if pilot:  # one was too hard, so no data set may skip its own warm-up and search for rival modes
            return replace(tuning, hint=None), summary
        if sampler.hint and sampler.hint.easy and _is_dense(sampler):
            self.prepare(sharing := replace(tuning, shares_shape=True))
            trial = self.sample(self.simulate(1), child(seed, _TRIAL), sharing)
            if trial.mode is not None and trial.sampler.iterations <= 2 * sampler.iterations:
                tuning = sharing
        return tuning, summary

    def _per_chain(self, sampler: Sampler) -> int:
        return math.ceil(self.count / sampler.chains)

    def sample(self, problem: Problem, seed: np.random.SeedSequence, tuning: Tuning) -> Sample:
        """If the pilot's tuning does not suit this data set, it is given a whole warm-up of its own."""
        settings = structs.replace(self.settings, thin=tuning.thin) if self._thins else self.settings
        for attempt, hint in enumerate(dict.fromkeys((tuning.hint, None))):
            sampler = select(problem, settings, child(seed, _RETRY) if attempt else seed, 1, hint)
            job, mode = None, None
            shape = self._shape if hint and tuning.shares_shape else None
            if shape and _is_dense(sampler) and (moved := _moved(shape, sampler.job.target)):
                sampler.job = job = replace(sampler.job, gaussian=moved[0])
                mode = moved[1]
            made = draw(sampler)
            if made.summary.converged:
                # A sampler that had to refine its target has taken a new job, and the MAP may have moved.
                mode = mode if sampler.job is job else None
                return Sample(sampler, made.summary, self._spaced(sampler, made), bool(problem.free), mode)
        return Sample(sampler, made.summary, np.empty((0, sampler.dimension)))

    def _spaced(self, sampler: Sampler, made: Draws) -> Array:
        first = made.summary.first_stationary_draw(made.thin)
        stored, wanted = made.arrays[THETA].transpose(1, 0, 2)[first:], self._per_chain(sampler)
        if len(stored) < wanted and self._thins:
            stored = np.concatenate([stored, draw_more(sampler, wanted, made.thin)[THETA].transpose(1, 0, 2)])
        # Chains are independent of one another, whatever their length.
        count = min(self.count, max(sampler.chains, math.ceil((made.summary.ess or 0) / _SPACING)))
        wanted = min(math.ceil(count / sampler.chains), len(stored))
        kept = stored[len(stored) - 1 - np.arange(wanted) * len(stored) // wanted]
        return kept.reshape(-1, sampler.dimension)[:count]
