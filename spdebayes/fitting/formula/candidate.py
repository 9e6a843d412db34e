"""One model of the data with its approximate posterior, and how to get from it to a similar one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import structs

from spdebayes.core.arrays import Array
from spdebayes.engine.hyper import Hyperparameter
from spdebayes.engine.latent.approximation import Approximation
from spdebayes.fitting.formula.residuals import residuals_of
from spdebayes.fitting.residuals import Residuals
from spdebayes.models.formula.formula_problem import FormulaProblem
from spdebayes.models.formula.settings import FormulaSettings, Mesh
from spdebayes.models.formula.smooths import SmoothTerm
from spdebayes.models.function_data import Data

Start = Mapping[str, float]
"""Values of some hyperparameters, from which to look for a peak."""
_RIVAL_DEPTH, _RIVAL_DISTANCE = 6.0, 3.0
"""A second peak counts if it is within so many nats of the first, and so many of its sds away."""


@dataclass(frozen=True, eq=False)
class Candidate:
    settings: FormulaSettings
    """What the user gave and what has been chosen. The problem's own also have the defaults."""
    problem: FormulaProblem
    fit: Approximation

    @classmethod
    def of(
        cls,
        settings: FormulaSettings,
        data: Data,
        near: "Candidate | None" = None,
        starts: Sequence[Start] = ({},),
        bar: float = -math.inf,
    ) -> "Candidate":
        """The search begins where `near` ended, but for each of `starts`. Below `bar` the evidence is rough."""
        problem, fits = FormulaProblem(settings, data), []
        known, means = ({}, None) if near is None else near.carried_to(problem)
        named = {h.name: h for h in problem.free}
        for start in starts:
            scores = known | {
                name: named[name].score(value) for name, value in start.items() if name in named
            }
            fits.append(Approximation.of(problem.model, scores, means, bar))
        best, *others = sorted(fits, key=lambda fit: -fit.peak.log_evidence)
        rivals = tuple(other.peak for other in others if _is_rival(best, other))
        problem.fitted = replace(best, rivals=rivals[:1])
        return cls(settings, problem, problem.fitted)

    def changed(
        self, starts: Sequence[Start] = ({},), bar: float = -math.inf, data: Data | None = None, **keys: Any
    ) -> "Candidate":
        """The model with other keys, or with its rows in another order."""
        return self.of(structs.replace(self.settings, **keys), data or self.problem.data, self, starts, bar)

    def with_meshes(
        self, meshes: Mapping[str, Mesh], starts: Sequence[Start] = ({},), bar: float = -math.inf
    ) -> "Candidate":
        return self.changed(starts, bar, meshes={**(self.settings.meshes or {}), **meshes})

    def carried_to(self, other: FormulaProblem) -> tuple[dict[str, float], Array | None]:
        """This fit's scores and predictors, as far as they mean the same in another problem."""
        own, rows = self.problem, other.model.rows
        if own.likelihood.LINK != other.likelihood.LINK:
            return {name: score for name, score in self.fit.scores.items() if name.startswith("length")}, None
        if rows is None:
            return self.fit.scores, None
        x, means = other.sites[0], np.zeros_like(rows.offsets)
        means[0] = (own.latent(self.theta, x) - other.latent(np.zeros(other.scatter.end), x)) / other.unit
        if own.drift.terms and other.drift.terms:
            means[0] += own.drift.values(self.theta, np.arange(float(len(x)))[:, None])
        shapes = own.shapes(self.theta, self.values, x)
        for predictor, name in enumerate(other.likelihood.SHAPES, 1):
            if name in shapes and isinstance(other.unknowns[name], Hyperparameter):
                means[predictor] = np.log(shapes[name] / other.medians[name])
        return self.fit.scores, means

    @property
    def evidence(self) -> float:
        return self.fit.log_evidence

    @property
    def theta(self) -> Array:
        return self.fit.mean[: self.problem.scatter.end]

    @cached_property
    def values(self) -> dict[str, float]:
        """Of every hyperparameter: at the peak, or as it is fixed."""
        fixed = {name: v for name, v in (self.problem.settings.priors or {}).items() if isinstance(v, float)}
        return self.problem.medians | fixed | self.fit.values()

    @property
    def smooths(self) -> list[SmoothTerm]:
        """Those of the curve."""
        return [term for term in self.problem.smooths if not term.context.prefix]

    @cached_property
    def residuals(self) -> Residuals:
        return residuals_of(self.problem, self.theta, self.values)


def _is_rival(best: Approximation, other: Approximation) -> bool:
    if not other.peak.log_evidence > best.peak.log_evidence - _RIVAL_DEPTH:
        return False
    free = [best.model.prior.names.index(h.name) for h in best.model.prior.free]
    gaps = np.abs(other.peak.scores - best.peak.scores) / np.linalg.norm(best.peak.root, axis=1)
    return bool(np.any(gaps[free] > _RIVAL_DISTANCE))
