"""Priors and likelihoods. A family is one module, and one entry in `FAMILIES`."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

import numpy as np

from spdebayes.core.arrays import Arrays
from spdebayes.core.errors import InputError, unknown
from spdebayes.core.extremes import blaming, require_finite, suspect
from spdebayes.core.settings import convert
from spdebayes.io.spec import Spec
from spdebayes.models.problem import Problem, Source

FAMILIES = {
    "linear": "sequence.linear:Linear",
    "logcosh": "sequence.logcosh:LogCosh",
    "quartic": "sequence.quartic:Quartic",
    "phase-retrieval": "sequence.phase_retrieval:PhaseRetrieval",
    "regression": "likelihoods.normal:Regression",
    "binary": "likelihoods.binomial:Binary",
    "counts": "likelihoods.poisson:Counts",
    "points": "likelihoods.point_process:Points",
    "density": "likelihoods.density:Density",
    "inverse": "inverse:Inverse",
    "diffusion": "diffusion.diffusion_problem:Diffusion",
    "python": "user:UserProblem",
}


def family(kind: Any) -> type[Problem]:
    if kind is None:
        raise InputError(f"model.kind is missing; choose from {', '.join(FAMILIES)}")
    if str(kind) not in FAMILIES:
        raise unknown("model.kind", str(kind), FAMILIES)
    module, name = FAMILIES[kind].split(":")
    return getattr(import_module(f"spdebayes.models.{module}"), name)


def build(table: Mapping[str, Any], source: Source) -> Problem:
    """The problem that a spec's [model] table describes."""
    cls = family(table.get("kind"))
    settings = convert(table, cls.SETTINGS, "model")
    with blaming(lambda: cls.magnitudes(settings, source)):
        problem = cls.build(settings, source)
    if source.stored is None and suspect(problem.own_magnitudes()):
        with problem.blaming():
            _rehearse(problem)
    return problem


def _rehearse(problem: Problem) -> None:
    """Compute with a posterior that has an extreme input, so that it fails now or not at all."""
    target = problem.target()
    theta = target.theta(target.mean + np.sqrt(target.variance))
    away = theta if problem.truth is None else theta - problem.truth
    require_finite(target.log_scale, 1 / target.variance, theta @ theta, away @ away)


def from_spec(spec: Spec, stored: Arrays | None = None, model: Any = None, processes: int = 1) -> Problem:
    """The problem of a whole spec, whose seed simulates any data that it does not give."""
    return build(
        spec.model, Source(np.random.default_rng(spec.data_seed), spec.folder, stored, model, processes)
    )
