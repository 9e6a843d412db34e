"""Whether Metropolis chains have converged, and if not, why."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.diagnostics.mixing import GROUPS, Mixing, has_drifted, stuck_chains
from spdebayes.engine.ensemble import Ensemble
from spdebayes.engine.hyper import out_of_reach
from spdebayes.engine.sampler import Summary
from spdebayes.kernels.metropolis import ACCEPTANCE, DIVERGED, NON_FINITE

_DIVERGENT_SHARE = 0.005
_LEAST_ACCEPTANCE = 1e-3


@dataclass(frozen=True, eq=False)
class Standard:
    """What the draws have to meet."""

    ess: float
    sd_error: Array | float
    """The relative standard error of each sd, which heavy tails make far harder to meet than the ESS."""
    first_energy: Array | None
    """J of each chain when warm-up ended. None if the draws are exact and independent."""
    has_rivals: bool
    unvisited: tuple[int, ...]
    """Modes with a long tail that too few chains have been in."""


@dataclass(frozen=True, eq=False)
class Verdict:
    summary: Summary
    faulty: bool
    """There is a fault that more of the same draws would not cure."""
    shortfall: float
    """How many times longer the run has to be."""


def _faults(
    ensemble: Ensemble, standard: Standard, acceptance: float, stuck: int, diverged: float
) -> Iterator[str]:
    if acceptance < _LEAST_ACCEPTANCE:
        yield "almost no move was accepted; use a smaller sampler.step, or check the model"
    if stuck:
        yield f"{stuck} of {ensemble.chains} chains are stuck; use a smaller sampler.step"
    if diverged > _DIVERGENT_SHARE:
        yield (
            f"{diverged:.1%} of moves diverged, so part of the posterior may be out of reach; "
            "use a smaller sampler.step, or reparametrise the model"
        )
    if standard.first_energy is not None and has_drifted(standard.first_energy, ensemble.total_energy(), 6):
        yield "the chains were still drifting when warm-up ended; raise sampler.warmup"


def _shortages(mixing: Mixing, standard: Standard, ess: float, scalars: list[str]) -> Iterator[str]:
    """`scalars` name the outputs that follow the modes."""
    modes, worst = len(mixing.ess) - len(scalars), int(np.argmin(mixing.ess))
    if not ess >= standard.ess:
        output = f"mode {worst + 1}" if worst < modes else scalars[worst - modes]
        cause = (
            "the posterior has several modes, and chains seldom cross"
            if standard.has_rivals
            else "run longer"
        )
        yield (
            f"the effective sample size of {output} is {ess:.0f}, below the {standard.ess:.0f} needed "
            f"(R-hat {mixing.nested_rhat[worst]:.3g}); {cause}"
        )
    elif standard.unvisited:
        yield f"mode {standard.unvisited[0]} has a long, low tail that few chains have reached; run longer"
    elif (excess := mixing.sd_error[:modes] / standard.sd_error).max() > 1:
        worst = int(excess.argmax())
        yield f"mode {worst + 1} has heavy tails: its sd is known to {mixing.sd_error[worst]:.0%}; run longer"


def judge(ensemble: Ensemble, mixing: Mixing, iterations: int, standard: Standard) -> Verdict:
    """`mixing` covers the modes of theta, the target's named scores, the distance and the log density."""
    scalars = [*(h.name for h in ensemble.target.named), "the distance", "the log density"]
    chains, moves, modes = ensemble.chains, iterations * ensemble.chains, len(mixing.ess) - len(scalars)
    tallies = ensemble.tallies.transpose(1, 2, 0, 3).reshape(3, ensemble.energy.shape[1], -1)[..., :chains]
    totals, stuck = tallies.sum(2), stuck_chains(tallies[ACCEPTANCE], iterations)
    acceptance = float(totals[ACCEPTANCE].min() / moves)
    totals[DIVERGED] *= ensemble.kicks  # without an integrator, a poor proposal is merely refused
    faults = tuple(_faults(ensemble, standard, acceptance, stuck, totals[DIVERGED].max() / moves))
    ess = float(moves if standard.first_energy is None else min(mixing.ess.min(), moves))
    ess = ess if acceptance >= _LEAST_ACCEPTANCE and ess > 0 else 0.0
    pushed = out_of_reach(ensemble.target.named, mixing.mean[modes:-2], mixing.sd[modes:-2])
    reasons = (*pushed, *faults, *_shortages(mixing, standard, ess, scalars))
    if standard.has_rivals and chains == 1:
        reasons += ("the posterior has several modes, which one chain may never weigh; raise sampler.chains",)
    summary = Summary(
        converged=not reasons,
        reasons=reasons,
        mean=mixing.mean[:modes],
        sd=mixing.sd[:modes],
        ess=ess,
        rhat=float(mixing.rhat.max()) if iterations > 1 else None,
        nested_rhat=float(mixing.nested_rhat.max()) if chains > GROUPS else None,
        acceptance=acceptance,
        divergences=int(totals[DIVERGED].sum()),
        stuck_chains=stuck,
        non_finite=int(totals[NON_FINITE].sum()),
    )
    spread = float(np.max(mixing.sd_error[:modes] / standard.sd_error)) ** 2
    return Verdict(
        summary, bool(faults), max(standard.ess / max(ess, 1), spread, 2.0 * bool(standard.unvisited))
    )
