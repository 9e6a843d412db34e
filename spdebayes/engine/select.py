"""From what a model declares, and the [sampler] table, to a sampler. No other file chooses one."""

from dataclasses import replace

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.core.formula import sequence
from spdebayes.engine.effort import default_chains, expected_draws
from spdebayes.engine.posterior import LatentPosterior, Posterior
from spdebayes.engine.sampler import ExactChains, Hint, Job, Sampler, SamplerSettings
from spdebayes.engine.samplers.guard import DRAWS, Guard
from spdebayes.engine.samplers.langevin import DEFAULT_CHAINS, Langevin
from spdebayes.engine.samplers.metropolis import Metropolis
from spdebayes.engine.target import Target
from spdebayes.engine.threads import single_blas

_MOST_ON_A_LATTICE = 4
"""A lattice's nodes multiply with each further hyperparameter."""


def exact_chains(job: Job) -> ExactChains:
    """For a target with no free hyperparameter, whatever sampler a run of it used."""
    return Metropolis(job)


def select(
    posterior: Posterior,
    settings: SamplerSettings,
    seed: np.random.SeedSequence,
    threads: int = 1,
    hint: Hint | None = None,
) -> Sampler:
    """Chains for a posterior, not yet started."""
    if isinstance(posterior, LatentPosterior):
        from spdebayes.engine.samplers.whitened import Whitened

        if key := _needs_fixed_prior(settings):
            raise InputError(f"sampler.{key} needs a series prior; give model.x in place of model.formula")
        return Whitened(Job(posterior.model.outline(), settings, seed, threads), posterior)
    is_free_to_choose = settings.kind == "auto" and settings.start is None and settings.reference is None
    if posterior.free:
        # Commands that need neither start sooner without them.
        from spdebayes.engine.samplers.joint import Joint
        from spdebayes.engine.samplers.lattice import Lattice

        _require_no_fixed_prior(posterior, settings)
        if (
            posterior.has_closed_form
            and settings.kind == "auto"
            and len(posterior.free) <= _MOST_ON_A_LATTICE
        ):
            return Lattice(Job(posterior.target(), settings, seed, threads, posterior.truth), posterior)

    def target() -> Target:
        if posterior.free:
            return posterior.declare().target
        # A closed form has no SPDE, no start and no prior to refer to.
        return posterior.target() if is_free_to_choose else posterior.declare().given({})

    def chains(job: Job, guard: Guard | None) -> Sampler:
        return Joint(job, posterior, guard) if posterior.free else Metropolis(job, guard)

    job = Job(
        first := target(), settings, seed, threads, posterior.truth, _start(posterior, settings, first), hint
    )
    is_spde, guard = settings.kind == "spde", None
    if (quadrature := posterior.quadrature()) is not None:
        count = settings.chains or (DEFAULT_CHAINS if is_spde else default_chains(first, settings))
        guard = Guard(quadrature, target, expected_draws(first, bool(posterior.free), settings, count))
        if is_spde or settings.warmup is not None or count < DRAWS:
            # These chains give too few posterior draws before they count, so others do the checking.
            with single_blas():
                list(chains(replace(job, settings=SamplerSettings(chains=32), start=None), guard).warm_up())
            job = replace(job, target=target())
    return Langevin(job) if is_spde else chains(job, guard)


def _needs_fixed_prior(given: SamplerSettings) -> str | None:
    """A key whose value makes sense only for one fixed, diagonal prior."""
    if given.kind == "spde":
        return "kind = 'spde'"
    return "reference" if given.reference == "prior" else None if given.start in (None, "map") else "start"


def _require_no_fixed_prior(posterior: Posterior, given: SamplerSettings) -> None:
    if key := _needs_fixed_prior(given):
        names = " and ".join(f"model.{h.name}" for h in posterior.free)
        raise InputError(f"sampler.{key} needs a fixed prior; set {names} to a number")


def _start(posterior: Posterior, settings: SamplerSettings, target: Target) -> Array | None:
    """The x that `sampler.start` names. The SPDE starts at the truth by default."""
    start, theta = settings.start, posterior.truth
    if start in ("map", "prior") or (start is None and settings.kind != "spde"):
        return None
    if target.transform is not None and target.inverse is None and start is not None:
        raise InputError("for this model sampler.start can only be 'map' or 'prior'")
    if start == "truth" and theta is None:
        raise InputError("sampler.start = 'truth' needs model.truth; give it, or start at 'map'")
    if start is not None and start != "truth":
        theta = sequence("sampler.start", start, target.dimension - len(target.named), posterior.n or 1.0)
    if theta is None:
        return None
    outputs = np.append(theta, np.zeros(len(target.named)))
    return outputs if target.inverse is None else target.inverse(outputs)
