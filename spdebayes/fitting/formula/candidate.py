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
"""Values of some hyperparameters and hidden scores, from which to look for a peak."""
_FEWEST_ROWS_IN_A_LENGTH, _FEW_ROWS = 2.0, 40
"""With few rows, even the prior's usual lengths span only one or two of them."""
_MOST_ROUNDING = 0.02
"""In nats. With more, chains stall in the noise of their own target."""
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
        """Each search begins where `near` ended, but for its start. Below `bar` the evidence is rough."""
        problem = FormulaProblem(settings, data)
        known, moments = ({}, None) if near is None else near.carried_to(problem)
        named = {h.name: h for h in problem.free}
        origins = [
            known | {k: named[k].score(v) if k in named else v for k, v in start.items()} for start in starts
        ]
        if near is not None and near.problem.model.prior.names == problem.model.prior.names:
            origins += [
                known | dict(zip(near.problem.model.prior.names, peak.scores, strict=True))
                for peak in near.fit.rivals
            ]
        fits = [Approximation.of(problem.model, scores, moments, bar) for scores in origins]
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

    def carried_to(self, other: FormulaProblem) -> tuple[dict[str, float], tuple[Array, Array] | None]:
        """This fit's scores and its predictors' moments, as far as they mean the same in another problem."""
        own, rows = self.problem, other.model.rows
        if not math.isfinite(self.evidence):
            return {}, None
        if own.likelihood.LINK != other.likelihood.LINK:
            return {name: score for name, score in self.fit.scores.items() if name.startswith("length")}, None
        if rows is None:
            return self.fit.scores, None
        x, (means, variances) = other.sites[0], np.zeros((2, *rows.offsets.shape))
        means[0] = (own.latent(self.theta, x) - other.baseline(x)) / other.unit
        if own.drift.terms and other.drift.terms:
            means[0] += own.drift.values(self.theta, np.arange(float(len(x)))[:, None])
        if other.filter:
            means[0], means[-1] = other.filter.predictors(means[0])
        elif x.shape[1] == 1 and not own.is_gaussian:  # where events are rare, they follow the variance too
            order = np.argsort(own.sites[0][:, 0])
            variances[0] = np.interp(x[:, 0], own.sites[0][order, 0], self.variances[order])
        shapes = own.shapes(self.theta, self.values, x)
        for predictor, name in enumerate(other.row_shapes, 1):
            if name in shapes and isinstance(other.unknowns[name], Hyperparameter):
                means[predictor] = np.log(shapes[name] / other.medians[name])
        return self.fit.scores, (means, variances)

    @cached_property
    def variances(self) -> Array:
        """Of f at each of the problem's sites, in its `unit`."""
        return self.fit.moments()[1][0]

    @property
    def evidence(self) -> float:
        return self.fit.log_evidence

    @cached_property
    def is_computable(self) -> bool:
        """On almost exact data, an adaptive smooth's patches can differ by more than floating point holds."""
        is_adaptive = any(term.mesh.patches for term in self.smooths)
        return math.isfinite(self.evidence) and (
            not is_adaptive or self.fit.rounding_error() < _MOST_ROUNDING
        )

    @cached_property
    def mimics_scatter(self) -> bool:
        """Whether a smooth or a drift changes from row to row. For counts that is overdispersion."""
        problem = self.problem
        if self.values.get("drift_length", math.inf) < 1:
            return True
        if not problem.likelihood.IS_DISCRETE or problem.nodes is not None:
            return False
        gaps = [
            (self.values[term.names["length"]], term.cell_widths[0] * term.axes[0].cells / len(problem.x))
            for term in self.smooths
            if len(term.axes) == 1 and not term.mesh.patches
        ]
        return (
            any(length < _FEWEST_ROWS_IN_A_LENGTH * gap for length, gap in gaps)
            and len(problem.x) >= _FEW_ROWS
        )

    @property
    def is_admissible(self) -> bool:
        return self.is_computable and not self.mimics_scatter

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
    def row_scores(self) -> Array:
        """About each row's derivative of the log-likelihood in f: what its residual counts for in the fit."""
        problem, deviation = self.problem, self.residuals.deviation
        if problem.likelihood.IS_DISCRETE:
            return deviation
        if self.settings.family == "student":
            return self.fit.slopes()
        name = problem.likelihood.SHAPES[0]
        shape = problem.shapes(self.theta, self.values, problem.x)[name]
        return deviation * np.sqrt(problem.data.weigh() / (shape**2 if name == "noise" else shape))

    def deviations(self) -> tuple[Array, Array, Array]:
        """The x of each row, or of a pattern's nodes; what the fit leaves there; and the variance of that."""
        problem = self.problem
        if problem.nodes is None:
            return problem.x, self.residuals.deviation, self.residuals.variance
        (x, rows), slopes = problem.sites, self.fit.slopes()
        return x, slopes, rows.observed[0] - slopes

    @cached_property
    def residuals(self) -> Residuals:
        return residuals_of(self.problem, self.theta, self.values)


def _is_rival(best: Approximation, other: Approximation) -> bool:
    if not other.peak.log_evidence > best.peak.log_evidence - _RIVAL_DEPTH:
        return False
    free = [best.model.prior.names.index(h.name) for h in best.model.prior.free]
    gaps = np.abs(other.peak.scores - best.peak.scores) / np.linalg.norm(best.peak.root, axis=1)
    return bool(np.any(gaps[free] > _RIVAL_DISTANCE))
