"""Priors and likelihoods. A family is one module, and one entry in `FAMILIES`."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from spdebayes.core.errors import InputError, unknown
from spdebayes.core.settings import convert
from spdebayes.models.problem import Problem, Source

FAMILIES = {
    "linear": "linear:Linear",
    "logcosh": "logcosh:LogCosh",
    "quartic": "quartic:Quartic",
    "phase-retrieval": "phase_retrieval:PhaseRetrieval",
    "regression": "functions.regression:Regression",
    "binary": "functions.binary:Binary",
    "counts": "functions.counts:Counts",
    "points": "functions.points:Points",
    "density": "functions.density:Density",
    "inverse": "inverse:Inverse",
    "diffusion": "diffusion.problem:Diffusion",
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
    return cls.build(convert(table, cls.SETTINGS, "model"), source)
