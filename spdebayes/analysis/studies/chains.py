"""Independent draws from one data set's posterior, with the tuning that a pilot data set found."""

import math
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from spdebayes.core.arrays import Array
from spdebayes.engine.langevin import Langevin
from spdebayes.engine.loop import THETA, draw, draw_more
from spdebayes.engine.metropolis import Metropolis
from spdebayes.engine.optimise import find_map
from spdebayes.engine.sampler import Hint, Sampler, SamplerSettings, Summary
from spdebayes.engine.streams import child
from spdebayes.models.problem import Problem

_CHAINS, _LEAST_ESS = 32, 400
_SPACING = 2
"""Effective samples for each draw that is kept. Kept draws are then correlated by about exp(-4)."""


@dataclass(frozen=True)
class Tuning:
    hint: Hint | None = None
    thin: int = 1
    failure: str | None = None
    """Why no pilot converged. The replicates are then not tried."""


@dataclass(frozen=True, eq=False)
class Posterior:
    sampler: Sampler
    summary: Summary
    theta: Array
    """(draws, mode), close to independent. Empty unless the chains converged."""


class Chains:
    """As few and as short as give 10/delta independent draws, unless [sampler] says otherwise."""

    def __init__(self, given: SamplerSettings, delta: float) -> None:
        self.count = math.ceil((given.ess or max(_LEAST_ESS, round(10 * _SPACING / delta))) / _SPACING)
        self.settings = given
        if given.kind != "spde":
            ess = given.ess or (None if given.draws else _SPACING * self.count)
            self.settings = replace(given, chains=given.chains or _CHAINS, ess=ess)
        self._thins = given.kind != "spde" and given.thin is None and given.draws is None

    def tune(self, problem: Problem, seed: np.random.SeedSequence) -> tuple[Tuning, Summary]:
        sampler = problem.sampler(self.settings, seed)
        summary = draw(sampler, modes=0).summary
        if not summary.converged:
            return Tuning(failure=summary.reasons[0]), summary
        # Long chains store a few times the draws that are kept, which leaves room for a quicker data set.
        return Tuning(sampler.hint, max(1, sampler.iterations // (4 * self._per_chain(sampler)))), summary

    def _per_chain(self, sampler: Sampler) -> int:
        return math.ceil(self.count / sampler.chains)

    def sample(self, problem: Problem, seed: np.random.SeedSequence, tuning: Tuning) -> Posterior:
        """If the pilot's tuning does not suit this data set, it is given a whole warm-up of its own."""
        settings = replace(self.settings, thin=tuning.thin) if self._thins else self.settings
        for attempt, hint in enumerate(dict.fromkeys((tuning.hint, None))):
            sampler = problem.sampler(settings, child(seed, attempt), 1, hint)
            made = draw(sampler)
            if made.summary.converged:
                break
        else:
            return Posterior(sampler, made.summary, np.empty((0, sampler.dimension)))
        first = max(0, math.ceil(made.summary.stationary_from / made.thin) - 1)
        stored, wanted = made.arrays[THETA].transpose(1, 0, 2)[first:], self._per_chain(sampler)
        if len(stored) < wanted and self._thins:
            stored = np.concatenate([stored, draw_more(sampler, wanted, made.thin)[THETA].transpose(1, 0, 2)])
        # Chains are independent of one another, whatever their length.
        count = min(self.count, max(sampler.chains, math.ceil((made.summary.ess or 0) / _SPACING)))
        wanted = min(math.ceil(count / sampler.chains), len(stored))
        kept = stored[len(stored) - 1 - np.arange(wanted) * len(stored) // wanted]
        return Posterior(sampler, made.summary, kept.reshape(-1, sampler.dimension)[:count])


def most_probable(sampler: Sampler) -> Array | None:
    """theta at the MAP. None without a gradient, or if hyperparameters are integrated over."""
    if not isinstance(sampler, Metropolis | Langevin):
        return None
    target, guess = sampler.job.target, None
    if target.potential is not None and not target.potential.has_gradient:
        return None
    if isinstance(sampler, Metropolis) and target.potential is not None and not target.potential.separable:
        guess = sampler.gaussian.location
    return target.theta(find_map(target, guess))
