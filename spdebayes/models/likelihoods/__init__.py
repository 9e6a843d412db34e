"""Likelihoods of the function models. Each is one file, and one line in `LIKELIHOODS`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from spdebayes.core.errors import unknown

if TYPE_CHECKING:
    from spdebayes.models.likelihoods.likelihood import Likelihood

LIKELIHOODS = {
    ("regression", "gaussian"): "normal:Normal",
    ("regression", "student"): "student:Student",
    ("regression", "gamma"): "gamma:Gamma",
    ("regression", "lognormal"): "lognormal:Lognormal",
    ("binary", "binomial"): "binomial:Binomial",
    ("binary", "beta-binomial"): "beta_binomial:BetaBinomial",
    ("counts", "poisson"): "poisson:Poisson",
    ("counts", "negative-binomial"): "negative_binomial:NegativeBinomial",
    ("points", "poisson"): "point_process:PointProcess",
    ("density", "density"): "density:Density",
}
"""By `model.kind` and `model.family`. The first of each kind is its default."""


def likelihood_class(kind: str, family: str | None) -> "type[Likelihood]":
    families = [name for own, name in LIKELIHOODS if own == kind]
    if family is not None and family not in families:
        raise unknown(f"family of {kind}", str(family), families)
    module, name = LIKELIHOODS[kind, family or families[0]].split(":")
    return getattr(import_module(f"spdebayes.models.likelihoods.{module}"), name)


def likelihood_of(settings: Any) -> "Likelihood":
    return likelihood_class(settings.kind, settings.family)(settings)
