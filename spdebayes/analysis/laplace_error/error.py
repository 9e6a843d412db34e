"""Would the Laplace approximation have been good enough? The answer for one posterior."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from spdebayes.analysis.laplace_error.gaussians import Hessian, is_mapped, laplace_gaussian
from spdebayes.analysis.laplace_error.kl_bounds import LaplaceBound, laplace_bound
from spdebayes.analysis.laplace_error.kl_estimate import Divergence, between_gaussians, measure
from spdebayes.core.arrays import Array
from spdebayes.core.errors import UnreliableError
from spdebayes.core.results import HIDDEN, PRIVATE, Result, cell
from spdebayes.engine.approximation.bridge import LEAST_OVERLAP
from spdebayes.engine.approximation.gaussian import Gaussian, fingerprint
from spdebayes.engine.loop import draw
from spdebayes.engine.sampler import ExactChains, Job, Sampler, SamplerSettings
from spdebayes.engine.select import exact_chains
from spdebayes.engine.streams import child
from spdebayes.engine.target import Target
from spdebayes.engine.threads import single_blas
from spdebayes.models.constants import BoundsSettings
from spdebayes.models.problem import Problem


@dataclass(frozen=True, repr=False)
class KullbackLeibler(Result):
    """KL(posterior | Gaussian), in nats."""

    estimate: float
    se: float
    log_sobolev: float | None
    """An upper bound on it, which needs no evidence."""
    log_sobolev_se: float | None
    total_variation: float
    """No event's probability differs by more than this, by the Pinsker and Bretagnolle-Huber inequalities."""
    overlap: float | None = field(metadata=HIDDEN)


@dataclass(frozen=True, repr=False)
class Evidence(Result):
    """The logarithm of the prior mean of the likelihood."""

    estimate: float
    se: float
    laplace: float | None
    """What the Gaussian alone would say."""

    def shown(self) -> dict[str, str | None]:
        """Differences matter here, so a large value keeps its decimals."""
        laplace = None if self.laplace is None else f"{self.laplace:.4f}"
        return {"estimate": f"{self.estimate:.4f}", "se": f"{self.se:.2g}", "laplace": laplace}


@dataclass(frozen=True, repr=False, eq=False)
class LaplaceError(Result):
    hessian: str
    draws: int | None
    """None where the posterior is Gaussian and the figures are exact."""
    reasons: tuple[str, ...]
    """Why the figures are not reliable."""
    notes: tuple[str, ...]
    kl: KullbackLeibler
    log_evidence: Evidence
    bound: LaplaceBound | None
    map: Array = field(metadata=PRIVATE)
    """theta at the Gaussian's mean."""
    gaussian: Gaussian = field(metadata=PRIVATE)

    @property
    def reliable(self) -> bool:
        return not self.reasons


def _exact_chains(job: Job) -> ExactChains:
    """Converged Metropolis chains, for a run that has none."""
    sampler = exact_chains(job)
    summary = draw(sampler, modes=0).summary
    if not summary.converged:
        raise UnreliableError(
            f"exact chains on this posterior did not converge: {'. '.join(summary.reasons)}"
        )
    return sampler


def _exact_distances(target: Target, truth: Array | None) -> Array:
    if truth is None:
        return np.empty(0)
    shape = target.dimension, min(max((1 << 21) // target.dimension, 16), 16384)
    x = Gaussian.of(target).point(np.random.default_rng(0).standard_normal(shape))
    return np.linalg.norm(target.theta(x) - truth[:, None], axis=0)


def _doubts(target: Target, found: Divergence) -> tuple[str, ...]:
    # Rounding the log-likelihood to within e adds about e**2/24 to KL, and more where a sum is long.
    rounding = target.potential.epsilon * (found.log_evidence - target.log_scale) if target.potential else 0.0
    if rounding**2 > max(found.kl, 1e-4):
        return ("the rounding of the log-likelihood is not small beside this KL; compute it in float64",)
    if found.overlap is not None and found.overlap < LEAST_OVERLAP:
        return (
            f"only {found.overlap:.2g} draws lie where the posterior and a Gaussian overlap, so KL and the "
            "evidence are uncertain; go by the log-Sobolev bound, or ask for more draws",
        )
    return ()


def _notes(target: Target, found: Divergence) -> tuple[str, ...]:
    notes: tuple[str, ...] = ()
    if found.log_sobolev is None:
        notes += (
            "the model has no gradient: the Hessian is by differences, and there is no log-Sobolev bound",
        )
    elif found.kl - found.log_sobolev > 5 * math.hypot(found.kl_se, found.log_sobolev_se or 0.0) + 1e-9:
        notes += (
            "KL exceeds its log-Sobolev bound, which does not hold where the likelihood jumps or is zero",
        )
    if is_mapped(target):
        notes += ("the Gaussian is in the sampler's coordinates, which the prior maps to theta",)
    return notes


@single_blas()
def laplace_error(
    problem: Problem,
    sampler: Sampler | None,
    hessian: Hessian = "observed",
    *,
    draws: int | None = None,
    bounds: BoundsSettings | None = None,
    seed: np.random.SeedSequence | None = None,
    threads: int = 1,
    target: Target | None = None,
) -> LaplaceError:
    """Measure the Gaussian's error on fresh draws of a converged sampler, which this moves on.

    Chains that are not Metropolis-corrected would bias a small KL, so for those, or for None, exact ones are
    run from `seed`. `bounds` asks for (H) or (K) too. `target` stands in for the problem's own.
    """
    target = target or (sampler.job.target if isinstance(sampler, ExactChains) else problem.target())
    if target.potential is None:
        gaussian = laplace_gaussian(problem, target, hessian, None)
        distances = _exact_distances(target, problem.truth if bounds is not None else None)
        found = between_gaussians(target, gaussian, distances)
    else:
        if not isinstance(sampler, ExactChains):
            seed = child(seed or np.random.SeedSequence(0), 1 << 21)
            sampler = _exact_chains(Job(target, SamplerSettings(), seed, threads, problem.truth))
        # Of several modes, the search then finds the one that the chains favour.
        guess = None if target.potential.separable else _best_point(sampler)
        gaussian = laplace_gaussian(problem, target, hessian, guess)
        found = measure(sampler, gaussian, draws)
    bound = None if bounds is None else laplace_bound(problem, bounds, hessian, gaussian, found.distances)
    variation = min(math.sqrt(found.kl / 2), math.sqrt(-math.expm1(-found.kl)))
    return LaplaceError(
        hessian=hessian,
        draws=None if target.potential is None else len(found.distances),
        reasons=_doubts(target, found),
        notes=_notes(target, found) + ((bound,) if isinstance(bound, str) else ()),
        kl=KullbackLeibler(
            found.kl, found.kl_se, found.log_sobolev, found.log_sobolev_se, variation, found.overlap
        ),
        log_evidence=Evidence(found.log_evidence, found.log_evidence_se, found.laplace_log_evidence),
        bound=None if isinstance(bound, str) else bound,
        map=target.theta(gaussian.location),
        gaussian=gaussian,
    )


def _best_point(sampler: ExactChains) -> Array:
    """The most probable of the chains' points and their reference's mean."""
    points = np.column_stack([sampler.gaussian.location, sampler.points()[:, :63]])
    return points[:, np.nanargmin(fingerprint(sampler.job.target, points))]


def with_hyperparameters(
    problem: Problem,
    sampler: Sampler,
    medians: dict[str, float],
    draws: int | None,
    seed: np.random.SeedSequence,
    threads: int,
    hidden: dict[str, float] | None = None,
) -> LaplaceError:
    """KL with the free hyperparameters held at `medians`, and the evidence with them integrated out.

    `hidden` are further scores to hold, which mean nothing to a user.
    """
    target = problem.given(medians | (hidden or {}))
    held = laplace_error(problem, None, draws=draws, seed=seed, threads=threads, target=target)
    reasons = held.reasons
    if (known := sampler.log_evidence()) is not None:
        evidence = Evidence(*known, None)
    else:
        assert isinstance(sampler, ExactChains)
        found = measure(sampler, sampler.gaussian, draws)
        evidence = Evidence(found.log_evidence, found.log_evidence_se, None)
        reasons += _doubts(sampler.job.target, found)
    note = f"KL is at the posterior medians ({cell(medians)}); the evidence integrates over them"
    return replace(
        held, log_evidence=evidence, reasons=tuple(dict.fromkeys(reasons)), notes=(note, *held.notes)
    )
