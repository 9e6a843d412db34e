"""What every term of a formula provides, and what it is made from."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import chain, count

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.engine.hyper import Hyperparameter, HyperPrior
from spdebayes.engine.latent.design import Run
from spdebayes.engine.latent.prior import Prior, Unknown
from spdebayes.models.formula.columns import Columns
from spdebayes.models.formula.settings import FormulaSettings


@dataclass(eq=False)
class Context:
    """The model that a term is part of."""

    settings: FormulaSettings
    columns: Columns
    x: Array
    """(rows, columns): the data."""
    spread: float
    """The usual size of a term, on the scale on which terms add up."""
    unit: float = 1.0
    """On that scale, the value of a coefficient of 1."""
    prefix: str = ""
    """Of the names of hyperparameters. Terms with one are not part of the curve."""
    priors: dict[str, float | HyperPrior] = field(default_factory=dict)
    """Of every hyperparameter that was asked for."""

    def name(self, key: str, *parts: object) -> str:
        """A new name for a hyperparameter, which a run file can hold."""
        plain = "_".join([self.prefix + key, *(re.sub(r"\W+", "_", str(part)).strip("_") for part in parts)])
        return next(
            name for name in chain([plain], (f"{plain}_{k}" for k in count(2))) if name not in self.priors
        )

    def unknown(self, name: str, default: HyperPrior, key: str | None = None) -> Unknown:
        """What the settings say of it, by its name or by the key for all its like; or else the default."""
        given: Mapping[str, float | HyperPrior] = self.settings.priors or {}
        shared = getattr(self.settings, key) if key and not self.prefix else None
        chosen = self.priors[name] = given.get(name, shared or default)
        if isinstance(chosen, HyperPrior):
            return Hyperparameter.of(name, chosen)
        if not chosen > 0:
            raise InputError(f"model.priors.{name} is {chosen:g}; it must be positive")
        return chosen


class Term(ABC):
    label: str
    """As the formula writes it. A smooth and its linear part share theirs."""
    size: int
    """Its coefficients."""
    columns: list[int]
    """Those of x that it reads."""

    @abstractmethod
    def runs(self, x: Array) -> list[Run]:
        """Its design at the rows of x."""

    @abstractmethod
    def add_prior(self, prior: Prior, first: int) -> None:
        """Its coefficients are those from `first` on."""


def by_level(run: Run, codes: Array, size: int) -> Run:
    """Give each level `size` coefficients of its own. A row whose level is NaN gets nothing."""
    known = ~np.isnan(codes)
    return run.moved(size * np.where(known, codes, 0).astype(int)).times(known)
