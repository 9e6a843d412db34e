"""The Laplace error and the evidence of a formula."""

import math
from dataclasses import replace

import numpy as np

from spdebayes.analysis.credible import Credible
from spdebayes.analysis.laplace_error.error import LaplaceError, laplace_error, with_hyperparameters
from spdebayes.analysis.run import Run
from spdebayes.core.arrays import Array
from spdebayes.engine.sampler import ExactChains
from spdebayes.models.formula.formula_problem import FormulaProblem
from spdebayes.models.formula.linear import INTERCEPT, LinearTerm

_DEFAULT_DRAWS = 2048, 16384
"""Within these limits, as many as the run made, since a large formula's are costly."""


def _to_density(problem: FormulaProblem, theta: Array) -> float:
    """What turns the log evidence of n Poisson points into that of n draws from a density.

    Under a flat prior for the intercept the two differ by the factor Gamma(n). The posterior mean of
    1 / (the intercept's prior density) takes the evidence from its own prior to a flat one.
    """
    term, place = next(pair for pair in problem.mean.placed() if pair[0].label == INTERCEPT)
    assert isinstance(term, LinearTerm)
    flattening = math.sqrt(2 * math.pi) * term.sds[0] * np.exp((theta[:, place] / term.sds[0]) ** 2 / 2)
    power = problem.settings.power or 1.0
    count = power * problem.data.weigh().sum()
    return math.log(flattening.mean()) - math.lgamma(count) + count * math.log(power)


def formula_error(run: Run, medians: dict[str, float], draws: int | None, threads: int) -> LaplaceError:
    """Of a converged run whose problem is built. `medians` are those of its hyperparameters."""
    problem, sampler, seed = run.problem(), run.sampler(threads=threads), run.spec.sampler_seed
    assert isinstance(problem, FormulaProblem) and isinstance(sampler, ExactChains)
    draws = draws or int(np.clip(sampler.iterations * sampler.chains, *_DEFAULT_DRAWS))
    scores = dict(zip(problem.model.prior.names, np.median(sampler.points(), axis=1), strict=False))
    hidden = {name: float(score) for name, score in scores.items() if name not in medians}
    if medians or hidden:
        found = with_hyperparameters(problem, sampler, medians, draws, seed, threads, hidden)
    else:
        found = laplace_error(problem, None, draws=draws, seed=seed, threads=threads)
    notes, evidence = found.notes, found.log_evidence
    if hidden:
        notes += ("for KL, the local roughness of each adaptive smooth is held at its median too",)
    if (power := problem.settings.power or 1.0) < 1:
        notes += (f"the evidence is of the likelihood to the power {power:.3g}; compare it with no other",)
    if problem.likelihood.IS_NORMALISED:
        shift = _to_density(problem, Credible(run).theta)
        evidence = replace(evidence, estimate=evidence.estimate + shift, laplace=None)
    return replace(found, notes=notes, log_evidence=evidence)
