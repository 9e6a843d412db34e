"""The problem of a formula: its terms and its likelihood, as one latent Gaussian model."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace as with_fields
from functools import cached_property
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError, unknown
from spdebayes.core.extremes import Magnitude
from spdebayes.engine.hyper import Hyperparameter
from spdebayes.engine.latent.approximation import Approximation
from spdebayes.engine.latent.design import Design, Run
from spdebayes.engine.latent.model import LatentModel, Rows
from spdebayes.engine.latent.prior import Log, Prior, Unknown
from spdebayes.engine.posterior import LatentPosterior
from spdebayes.models.formula import innovations, observations, pooling
from spdebayes.models.formula.assembly import Sum, drift_term, mean_terms, scatter_terms
from spdebayes.models.formula.checking import given_window
from spdebayes.models.formula.columns import Columns, read_rows
from spdebayes.models.formula.settings import FormulaSettings
from spdebayes.models.formula.smooths import SmoothTerm
from spdebayes.models.formula.syntax import parse
from spdebayes.models.formula.terms import Context
from spdebayes.models.function_data import Data, recorded, require
from spdebayes.models.functions.magnitudes import magnitudes
from spdebayes.models.likelihoods import likelihood_of
from spdebayes.models.likelihoods.likelihood import RowData
from spdebayes.models.likelihoods.normal import require_even_weights
from spdebayes.models.priors.quadrature import product
from spdebayes.models.problem import Curve, Problem, Source

_SURFACE_SIDE, _SHOWN_ROWS, _DRIFT_ROWS = 60, 2000, 512
_PINNED_MODES = 1000
"""About how many rounding errors of a heavy row add up in the factor."""


class FormulaProblem(Problem, LatentPosterior):
    """f = level + offsets + unit * (the sum of the terms). The likelihood's response of f is the curve."""

    SETTINGS, TEMPLATE, simulated = FormulaSettings, "", False
    settings: FormulaSettings
    fitted: Approximation | None = None
    """Whoever has made the approximation already leaves it here."""

    def __init__(self, settings: FormulaSettings, data: Data) -> None:
        self.data, self.n, self.row_count = data, len(data.x), 0 if data.y is None else len(data.x)
        self.formula, self.columns = parse(settings.formula or ""), Columns(settings.columns or [])
        likelihood = likelihood_of(settings := replace(settings, n=len(data.x)))
        if data.weights is not None:
            require(data.weights > 0, data.weights, "weights", settings, "positive")
        likelihood.check(data)
        if likelihood.LINK == "identity":
            require_even_weights(data, _PINNED_MODES)
        window = given_window(settings, data)
        self._find_level(likelihood, data.extent if window is None else window)
        defaults = likelihood.defaults(self.typical)
        settings = replace(
            settings, **{key: v for key, v in defaults.items() if getattr(settings, key) is None}
        )
        context = Context(settings, self.columns, data.x, self.typical.spread, self.unit)
        self.drift = Sum.of([drift_term(context)] if settings.drift else [], 0)
        self.mean = Sum.of(mean_terms(context, self.formula, window, likelihood), self.drift.end)
        of_noise = (
            scatter_terms(context, self.formula, likelihood.SHAPES[0], self.mean) if settings.uneven else []
        )
        self.scatter = Sum.of(of_noise, self.mean.end)
        self.uneven_name = likelihood.SHAPES[0] if of_noise else None
        for name in (settings.priors or {}).keys() - context.priors.keys():
            raise unknown("hyperparameter in model.priors", name, context.priors)
        self.smooths = [
            t
            for part in (self.mean, self.scatter, self.drift)
            for t in part.terms
            if isinstance(t, SmoothTerm)
        ]
        meshes = {term.label: term.mesh for term in self.smooths}
        self.settings = replace(settings, priors=context.priors, meshes=meshes, data=recorded(settings.data))
        self.likelihood = likelihood_of(self.settings)
        self.medians, free = self.likelihood.hyperparameters()
        self.unknowns: dict[str, Unknown] = self.medians | {h.name: h for h in free}
        """The likelihood's own hyperparameters."""
        self.window = data.extent if window is None else window
        self.prior_variance = np.full(self.scatter.end, np.nan)  # the prior is not diagonal
        self.nodes = None if data.y is not None else observations.Nodes(self.smooths[0].axes[0])

    def _find_level(self, likelihood: Any, window: Array) -> None:
        data, offset = self.data, self.offset(self.data.x)
        if likelihood.LINK == "identity":
            data = with_fields(data, y=data.response - offset)
        self.typical = likelihood.typical(data, window)
        self.level, self.unit = self.typical.level, 1.0
        if data.y is None:
            self.level = math.log(data.weigh().sum())
        elif likelihood.LINK == "identity":
            self.unit = self.typical.spread
        else:
            self.level -= float(np.logaddexp.reduce(offset) - math.log(len(offset)))

    @classmethod
    def read(cls, settings: FormulaSettings, source: Source) -> tuple[FormulaSettings, Data, tuple[str, ...]]:
        """The settings with what the table shows, its rows, and notes."""
        if source.stored:
            return settings, Data.from_arrays(source.stored), ()
        data, settings, notes = read_rows(settings, source.folder)
        return settings, data, notes

    @classmethod
    def build(cls, settings: FormulaSettings, source: Source) -> Self:
        settings, data, notes = cls.read(settings, source)
        problem = cls(settings, data)
        problem.notes = notes
        return problem

    @classmethod
    def magnitudes(cls, settings: FormulaSettings, source: Source) -> Iterator[Magnitude]:
        settings, data, _ = cls.read(settings, source)
        return magnitudes(settings, data)

    def observed(self) -> Arrays:
        return self.data.to_arrays()

    @property
    def x(self) -> Array:
        return self.data.x

    @property
    def y(self) -> Array:
        return self.data.response

    @property
    def free(self) -> tuple[Hyperparameter, ...]:  # type: ignore[override]
        return self.model.named

    @property
    def is_gaussian(self) -> bool:
        """Whether the likelihood is a sum of squares."""
        return self.likelihood.SHAPES == ("noise",) and not self.scatter.terms

    def offset(self, x: Array) -> Array:
        return np.sum([np.zeros(len(x)), *(self.columns.numbers(v, x) for v in self.formula.offsets)], axis=0)

    @cached_property
    def sites(self) -> tuple[Array, RowData]:
        """The x at which the likelihood needs f, and what was observed there."""
        data, likelihood = self.data, self.likelihood
        if self.nodes is not None:
            return self.nodes.x, self.nodes.of_points(
                data.x[:, 0], data.weigh(), (self.settings.rounding or [0.0])[0]
            )
        if likelihood.LINK == "identity":
            data = with_fields(data, y=(data.response - self.level - self.offset(data.x)) / self.unit)
        rows = likelihood.row_data(data)
        is_uneven_normal = self.row_shapes == ("noise",)
        if self.drift.terms or (likelihood.SHAPES and not is_uneven_normal):
            return data.x, rows
        offsets = [self.columns.index(variable, False) for variable in self.formula.offsets]
        pools = pooling.find_pools(data.x, self.mean.terms, offsets, self.typical.information * self.unit**2)
        if pools is None:
            return data.x, rows
        if is_uneven_normal:
            return pooling.pooled_normals(data.x, rows, pools, data.weigh())
        return pooling.pooled_counts(data.x, rows, pools)

    def _mean_runs(self, x: Array) -> list[Run]:
        """At the `sites`, where the drift counts too."""
        return [*self.drift.runs(np.arange(float(len(x)))[:, None]), *self.mean.runs(x)]

    def design_at_rows(self) -> Any:
        """(rows, coefficients of `model`): the sparse matrix of the terms of f."""
        return Design(self._mean_runs(self.x)).matrix(self.model.size)

    @cached_property
    def filter(self) -> innovations.Innovations | None:
        """If the noise is both uneven and correlated."""
        if self.is_gaussian or "memory" not in self.medians:
            return None
        return innovations.Innovations(
            self.data.weigh(), self.settings.usual_memory or self.medians["memory"]
        )

    @property
    def row_shapes(self) -> tuple[str, ...]:
        """The hyperparameters whose logarithms are a row's predictors after the first."""
        return () if self.is_gaussian else innovations.SHAPES if self.filter else self.likelihood.SHAPES

    @cached_property
    def model(self) -> LatentModel:
        (x, rows), power = self.sites, self.settings.power or 1.0
        scalars = tuple(h for h in map(self.unknowns.get, self.row_shapes) if isinstance(h, Hyperparameter))
        prior = Prior(self.scatter.end + len(scalars))
        for part in (self.mean, self.scatter, self.drift):
            part.add_prior(prior)
        if self.is_gaussian:
            noise, memory = self.unknowns["noise"], self.unknowns.get("memory")
            least = observations.least_noise(self.data.weigh(), bool(self.smooths))
            parts = self._mean_runs(x), rows.observed[0], self.data.weigh(), noise, memory, self.unit, power
            return LatentModel(prior, *observations.gaussian_squares(prior, *parts, least))
        prior.add_independent(self.scatter.end, np.ones(len(scalars)))
        normaliser = Log(power * (len(self.x) * math.log(self.unit) - rows.constant))
        return LatentModel(prior, self._rows(scalars, power), normaliser)

    def _rows(self, scalars: tuple[Hyperparameter, ...], power: float) -> Rows:
        """The scores of `scalars` are the last coefficients."""
        x, rows = self.sites
        runs = self._mean_runs(x)
        if self.filter:
            runs, rows = self.filter.runs(runs), self.filter.row_data(rows)
        runs += [with_fields(run, predictor=1) for run in self.scatter.runs(x)]
        base = np.zeros(len(x)) if self.likelihood.LINK == "identity" else self.level + self.offset(x)
        offsets = np.array([np.broadcast_to(offset, len(x)) for offset in rows.offsets])
        offsets[0] += base
        for predictor, name in enumerate(self.row_shapes, 1):
            offsets[predictor] += math.log(self.medians[name] / (self.unit if name == "noise" else 1.0))
        for place, h in enumerate(scalars, self.scatter.end):
            if not h.is_log_normal:
                raise InputError(
                    f"in this model the prior of {h.name} must be a median and a spread, or a number"
                )
            runs.append(
                Run(np.full(len(x), place), np.full((len(x), 1), h.spread), 1 + self.row_shapes.index(h.name))
            )
        law = rows.law or type(self.likelihood).LAW
        return Rows(
            Design(runs), offsets, np.array(rows.observed, float), law, rows.guess - base, power, scalars
        )

    def approximation(self) -> Approximation:
        self.fitted = self.fitted or Approximation.of(self.model, {})
        return self.fitted

    def points(self, x: Array) -> Array:
        """(points, columns), from a user's x."""
        x, count = np.asarray(x, dtype=float), self.x.shape[1]
        if x.ndim > 2 or (x.shape[-1:] != (count,) and (count > 1 or x.ndim == 2)):
            raise InputError(f"x has shape {x.shape}; give a row of {count} number(s) for each point")
        return x.reshape(-1, count)

    def baseline(self, x: Array) -> Array:
        """f where every term is zero."""
        return self.level + self.offset(x) + (0.0 if self.nodes is None else self.nodes.log_stretch(x[:, 0]))

    def latent(self, theta: Array, x: Array) -> Array:
        """(..., points): f, for draws (..., mode). For points and a density, it is for each unit of x."""
        x, theta = self.points(x), np.asarray(theta)
        f = self.baseline(x) + self.unit * self.mean.values(theta, x)
        if self.drift.terms and self.likelihood.LINK == "log":  # the mean of e**drift is above 1
            rows = np.linspace(0, len(self.x) - 1, _DRIFT_ROWS)[:, None]
            f += self.drift.values(theta, rows).var(-1, keepdims=True) / 2
        return f

    def fitted_response(self, theta: Array) -> Array:
        """(..., rows): the mean of each row for each unit of its exposure, with any drift."""
        f = self.baseline(self.x) + self.unit * Design(self._mean_runs(self.x)).values(theta)
        return self.likelihood.response(f)

    def shapes(self, theta: Array, values: Mapping[str, Any], x: Array) -> dict[str, Any]:
        """The likelihood's hyperparameters, in arrays that broadcast against (..., points)."""
        shapes = {
            name: np.asarray(values.get(name, median))[..., None] for name, median in self.medians.items()
        }
        if name := self.uneven_name:
            shapes[name] = shapes[name] * np.exp(self.scatter.values(theta, x))
        return shapes

    def usual_unevenness(self, theta: Array) -> Array:
        return np.exp(theta @ Design(self.scatter.runs(self.x)).matrix(theta.shape[1]).mean(axis=0))

    def shapes_of_rows(self, theta: Array, values: Mapping[str, float]) -> dict[str, Any]:
        """The `shapes` of the data's rows at one theta: a number each, unless it varies from row to row."""
        return {name: v if v.size > 1 else v.item() for name, v in self.shapes(theta, values, self.x).items()}

    def predictions(self, theta: Array, values: Arrays) -> Array:
        return self.fitted_response(theta)

    def rows(self, predictions: Array, values: Arrays, rng: np.random.Generator) -> tuple[Array, Array]:
        """In the table's own order, as `observed` has them."""
        shapes = self.shapes(np.reshape(values["theta"], (len(predictions), -1)), values, self.x)
        shapes = {name: np.broadcast_to(v, (len(predictions), v.shape[-1])) for name, v in shapes.items()}
        order = slice(None) if self.data.order is None else np.argsort(self.data.order)
        log_likelihood, replicate = self.likelihood.rows(self.data, predictions, shapes, rng)
        return log_likelihood[:, order], replicate[:, order]

    def grid(self) -> Array:
        """The default points: across the window of one smooth, and otherwise rows of the table."""
        if self.formula.is_one_smooth or (self.x.shape[1] == 1 and self.columns.all[0].levels is None):
            axes = self.smooths[0].axes if self.formula.is_one_smooth else None
            if axes is None:
                return np.linspace(self.window[0, 0], self.window[0, 1], 257)
            count = int(np.clip(2 * axes[0].cells, 256, 2048)) + 1 if len(axes) == 1 else _SURFACE_SIDE
            lines = [np.clip(axis.value(np.linspace(0, axis.cells, count)), *axis.window) for axis in axes]
            return lines[0] if len(lines) == 1 else product(lines)
        x = self.x if self.data.order is None else self.x[np.argsort(self.data.order)]
        return x[:: -(-len(x) // _SHOWN_ROWS)]

    def curves(self, theta: Array, x: Array | None = None) -> list[Curve]:
        x, likelihood = self.grid() if x is None else np.asarray(x, dtype=float), self.likelihood
        if not likelihood.IS_NORMALISED:
            return [
                Curve(likelihood.CURVE, x, likelihood.response(self.latent(theta, x)), None, likelihood.LINK)
            ]
        assert self.nodes is not None
        near = np.clip(self.points(x), *self.window[0])
        total = np.exp(self.level + self.mean.values(theta, self.nodes.x)) @ self.nodes.masses
        inside = np.abs(self.points(x) - near)[:, 0] <= 1e-9 * np.ptp(self.window)
        return [
            Curve(
                likelihood.CURVE,
                x,
                inside * np.exp(self.latent(theta, near)) / total[..., None],
                None,
                likelihood.LINK,
            )
        ]
