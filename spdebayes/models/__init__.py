"""Models: priors, forward maps and likelihoods, and the kinds of problem that combine them."""

from collections.abc import Mapping
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from spdebayes.core.arrays import Arrays
from spdebayes.core.errors import InputError, unknown
from spdebayes.core.extremes import blaming, require_finite, suspect
from spdebayes.core.settings import convert
from spdebayes.io.spec import Spec
from spdebayes.models.likelihoods import LIKELIHOODS, likelihood_class
from spdebayes.models.problem import Problem, Source

if TYPE_CHECKING:
    from spdebayes.models.likelihoods.likelihood import Likelihood

FAMILIES: dict[str, str | None] = {
    "linear": "sequence.linear:Linear",
    "logcosh": "sequence.logcosh:LogCosh",
    "quartic": "sequence.quartic:Quartic",
    "phase-retrieval": "sequence.phase_retrieval:PhaseRetrieval",
    **dict.fromkeys(kind for kind, _ in LIKELIHOODS),
    "inverse": "inverse:Inverse",
    "diffusion": "diffusion.diffusion_problem:Diffusion",
    "python": "user:UserProblem",
}


def is_formula(table: Mapping[str, Any]) -> bool:
    """Whether a [model] table has a formula, or a family that only formulas have."""
    if not any(kind == table.get("kind") for kind, _ in LIKELIHOODS):
        return False
    return "formula" in table or not likelihood_class(table["kind"], table.get("family")).IS_FOR_SERIES


def refuse_formula(table: Mapping[str, Any], verb: str) -> None:
    """The theory is of a prior with known eigenvalues, which a formula's sparse precision does not give."""
    if is_formula(table):
        raise InputError(
            f"`{verb}` needs a series prior, and this model is a formula or has a family that only formulas "
            f"have; start from `spdebayes init {table['kind']}`"
        )


def family(kind: Any, name: Any = None) -> type[Problem]:
    """The problems of a `model.kind`. For a function model, `name` is `model.family`."""
    if kind is None:
        raise InputError(f"model.kind is missing; choose from {', '.join(FAMILIES)}")
    if str(kind) not in FAMILIES:
        raise unknown("model.kind", str(kind), FAMILIES)
    if (place := FAMILIES[kind]) is None:
        return _function_model(likelihood_class(kind, name))
    module, _, attribute = place.partition(":")
    return getattr(import_module(f"spdebayes.models.{module}"), attribute)


@cache
def _function_model(likelihood: "type[Likelihood]") -> type[Problem]:
    """A likelihood, with the fastest way to it from a series that its form allows."""
    from spdebayes.models.functions.exponential import ExponentialProblem
    from spdebayes.models.functions.regression import Regression
    from spdebayes.models.likelihoods.likelihood import ExponentialLikelihood

    base = ExponentialProblem if issubclass(likelihood, ExponentialLikelihood) else Regression
    return type(base.__name__, (base,), {"SETTINGS": likelihood.SETTINGS, "TEMPLATE": likelihood.TEMPLATE})


def build(table: Mapping[str, Any], source: Source) -> Problem:
    """The problem that a spec's [model] table describes."""
    if is_formula(table):
        cls = import_module("spdebayes.models.formula.formula_problem").FormulaProblem
    else:
        cls = family(table.get("kind"), table.get("family"))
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
