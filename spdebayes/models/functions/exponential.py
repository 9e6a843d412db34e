"""A function model whose likelihood is in exponential form, and so runs on a small quadrature."""

from dataclasses import replace
from typing import Self

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.engine.declaration import Declaration
from spdebayes.engine.hyper import Values
from spdebayes.engine.target import LANES, Target
from spdebayes.kernels.calls import VALUE
from spdebayes.models.forward.point_values import PointValues
from spdebayes.models.function_data import Data
from spdebayes.models.functions.function_problem import FunctionProblem
from spdebayes.models.likelihoods.likelihood import ExponentialLikelihood
from spdebayes.models.priors.polygon_rule import integrate_polygon
from spdebayes.models.priors.quadrature import Quadrature, integrate_window, product, reduce_data
from spdebayes.models.priors.smooth import is_stationary
from spdebayes.models.problem import Curve

_MOST_NODES = 1 << 18
"""A window's quadrature is not refined beyond this."""


class ExponentialProblem(FunctionProblem):
    """A sampler may raise the `level` of refinement of its quadrature."""

    likelihood: ExponentialLikelihood
    level: int
    _point_values: PointValues | None
    _declaration: Declaration | None

    def take(self, data: Data) -> None:
        super().take(data)
        # Errors grow with the information in each mode, and with the size of the last modes.
        density = np.maximum(self.likelihood.events(data), data.weigh()).sum() / self.basis.modes
        self.refine(int(density > 100) + int(density > 3000) + is_stationary(self.terms[0].settings))

    def quadrature(self) -> Self:
        return self

    def refine(self, level: int) -> None:
        self.level, self._point_values, self._declaration = level, None, None

    def can_refine(self) -> bool:
        return len(self.point_values.rule.nodes) < _MOST_NODES or self.data.y is not None

    def _rule(self, level: int) -> Quadrature:
        data = self.data
        if data.y is None:
            rule = self._window_rule(level)
            return replace(rule, weights=rule.weights / self.likelihood.multiplicity)
        return reduce_data(self.basis, data.x, self.likelihood.masses(data), level)

    def _window_rule(self, level: int) -> Quadrature:
        rule = integrate_window(self.basis, self.window, level)
        return rule if self.polygon is None else integrate_polygon(self.polygon, tuple(map(len, rule.axes)))

    def _moved(self, shift: Array) -> Array:
        """The points, shifted as far as the window allows."""
        x = np.clip(self.x + shift, *self.window.T)
        return x if self.polygon is None else np.where(self.inside(x)[:, None], x, self.x)

    def _statistic(self, events: Array) -> Array:
        """The sum of the basis over the events, each averaged over the cell that it was rounded to.

        Taken as exact, a few repeated values would reward spikes of any height.
        """
        if not any(steps := getattr(self.settings, "rounding", None) or ()):
            return self.basis.project(self.x, events)
        if len(steps) != len(self.window):
            raise InputError(f"model.rounding has {len(steps)} step(s); give one for each axis of x")
        nodes, weights = np.polynomial.legendre.leggauss(3)
        shifts = product([nodes * step / 2 for step in steps])
        shares = product([weights / 2] * len(steps)).prod(1)
        parts = [self.basis.project(self._moved(shift), events) for shift in shifts]
        return shares @ np.array(parts)

    @property
    def point_values(self) -> PointValues:
        if self._point_values is None:
            likelihood, mean, rule = self.likelihood, self.settings.mean, self._rule(self.level)
            events = likelihood.events(self.data)
            statistic, rows = self._statistic(events), float(events.sum()) * likelihood.IS_NORMALISED
            self._point_values = PointValues(self.basis, rule, likelihood, mean, statistic, rows, self.level)
        return self._point_values

    def declare(self) -> Declaration:
        if self._declaration is None:
            values, likelihood, data, variance = (
                self.point_values,
                self.likelihood,
                self.data,
                self.prior_variance,
            )
            target = Target(
                np.zeros_like(variance),
                variance,
                values.potential,
                mobility=variance / self.n,
                log_scale=likelihood.base(data) + self.settings.mean * likelihood.events(data).sum(),
                hessian=values.hessian,
                fold=values.fold if values.is_dense else None,
                one_mode=True,  # the cumulant is convex
            )
            self._declaration = likelihood.dispersed(self._declared(target), data, self.medians)
        return self._declaration

    def full_potential(self, theta: Array) -> Array:
        """(points,): the potential at theta (modes, points) over every row, or on a much finer quadrature."""
        data = self.data
        rule = (
            self._rule(self.level + 2) if data.y is None else Quadrature(data.x, self.likelihood.masses(data))
        )
        finer = replace(self.point_values, rule=rule)
        return finer.potential(theta, VALUE)[0] if finer.is_tensor else finer.sum_at(theta)

    def reduction_error(self, theta: Array, values: Values) -> float:
        """Over posterior draws, it bounds the error of any posterior mean, in posterior sds."""
        theta, varying = np.ascontiguousarray(theta), self.declare().varying
        errors = self.point_values.potential(theta, VALUE)[0] - self.full_potential(theta)
        return float(np.std(errors, ddof=1)) * (
            varying.information({**self.medians, **values}) if varying else 1
        )

    def fisher(self) -> Array | None:
        hessian = self.declare().target.hessian
        return None if self.truth is None or hessian is None else hessian(self.truth)

    def log_integral(self, theta: Array) -> Array:
        """Of e**f over the window, for draws (..., mode), on a rule finer than the sampler's."""
        rule = self._window_rule(self.level + (4 if len(self.window) == 1 else 1))
        columns = np.zeros((self.basis.modes, theta[..., 0].size))
        columns[: theta.shape[-1]] = theta.reshape(-1, theta.shape[-1]).T
        nothing = np.zeros(self.basis.modes)
        potential = PointValues(
            self.basis, rule, self.likelihood, self.settings.mean, nothing, 1.0, 2
        ).potential
        return potential.in_tiles(columns, LANES, VALUE)[0].reshape(theta.shape[:-1])

    def curves(self, theta: Array, x: Array | None = None) -> list[Curve]:
        if not self.likelihood.IS_NORMALISED:
            return super().curves(theta, x)
        x = self.grid() if x is None else np.asarray(x, dtype=float)
        # It is 0 outside a polygon, however far beyond the basis that may be.
        points = self.points(x if self.polygon is None else np.clip(x, *self.basis.domain.T))
        inside, function = self.inside(x.reshape(points.shape)), self.function
        values = inside * np.exp(self.latent(theta, points) - self.log_integral(theta)[..., None])
        truth = None if function is None else inside * np.exp(function(points) - function.log_integral())
        return [Curve(self.likelihood.CURVE, x, values, truth, self.likelihood.LINK)]
