"""A prior and a likelihood as the engine sees them, with the hyperparameters that enter each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.hyper import Hyperparameter, Values
from spdebayes.engine.laws import Law, LawMap, with_law
from spdebayes.engine.target import Potential, Target
from spdebayes.kernels import varying

_KNOTS, _LOG_STEP = 4000, 0.01
"""A dispersion's normaliser has so many knots on each side of its median, this far apart in its logarithm."""


@dataclass(frozen=True, eq=False)
class Varying:
    """A likelihood with hyperparameters of its own, such as a noise level."""

    medians: Values
    """The value of each, or its prior's median, in the order of the potential's rows."""
    potential: Potential
    """Of x, followed by the logarithm of each of them."""
    information: Callable[[Values], float]
    """About how the potential's curvature in x depends on them. It only affects how fast chains mix."""

    def logs(self, values: Values) -> Array:
        return np.log([values.get(name, median) for name, median in self.medians.items()])

    def held(self, values: Values) -> Potential:
        """The potential of x alone. What `values` leave out is at its median."""
        return self.potential.wrap(varying.held, [self.logs(values)], [0])

    def gain(self, values: Values, before: Values) -> float:
        """The factor by which the curvature grows from one set of values to another."""
        return self.information({**self.medians, **values}) / self.information({**self.medians, **before})


@dataclass(frozen=True, eq=False)
class Declaration:
    """A prior and a likelihood, and how each depends on the hyperparameters."""

    target: Target
    """With every hyperparameter at its median, and as if the law were Gaussian. If either can change, the
    target's Gaussian must be the prior alone."""
    free: tuple[Hyperparameter, ...] = ()
    variance_at: Callable[[Values], Array] | None = None
    """The target's variances, if a hyperparameter enters them. Each must contribute a factor of its own to
    each mode, and the first mode may also have a fixed part added."""
    varying: Varying | None = None
    law: Law = "gaussian"

    def dispersed(self, name: str, median: float, power: float, normaliser: Callable[[Array], Array]) -> Self:
        """The same, with a log-likelihood of value**power times this one's, less normaliser(value).

        That is the form of a Gaussian's noise and of a gamma law's dispersion. The log-likelihood is the
        target's `log_scale` less its potential.
        """
        target, logs = self.target, np.log(median) + _LOG_STEP * np.arange(-_KNOTS, _KNOTS)
        assert target.potential is not None
        table = [power, -target.log_scale, logs[0], _LOG_STEP, normaliser(np.exp(logs))]
        potential = target.potential.wrap(varying.dispersed, table)
        likelihood = Varying({name: median}, potential, lambda values: values[name] ** power)
        target = replace(_with_potential(target, likelihood.held({}), median**power), log_scale=0.0)
        return replace(self, target=target, varying=likelihood)

    def amplified(self, name: str, median: float) -> Self:
        """The same, with a hyperparameter as a further factor on theta's prior sds. At `median` it is 1."""
        is_theta = np.arange(self.target.dimension) < self.target.dimension - len(self.target.named)

        def variance_at(values: Values) -> Array:
            return self.variance(values) * np.where(is_theta, (values.get(name, median) / median) ** 2, 1.0)

        return replace(self, variance_at=variance_at)

    def variance(self, values: Values) -> Array:
        return self.target.variance if self.variance_at is None else self.variance_at(values)

    def gaussian_given(self, values: Values) -> Target:
        """The target at these values of the hyperparameters, as if the law were Gaussian."""
        target = self.target
        if values and self.variance_at is not None:
            target = replace(target, variance=self.variance_at(values), mobility=None)
        if values and self.varying is not None:
            target = _with_potential(target, self.varying.held(values), self.varying.gain(values, {}))
        return target

    def given(self, values: Values) -> Target:
        return with_law(self.gaussian_given(values), self.law)

    def with_law_mapped(self) -> "Declaration":
        """The same posterior in Gaussian coordinates. The prior must not depend on the hyperparameters."""
        likelihood = self.varying
        if likelihood is not None and self.law != "gaussian":
            likelihood = replace(
                likelihood, potential=LawMap.of(self.target, self.law).wrap(likelihood.potential)
            )
        return Declaration(self.given({}), self.free, None, likelihood)


def _with_potential(target: Target, potential: Potential, gain: float) -> Target:
    """The target with a potential whose curvature is `gain` times its own."""
    hessian = target.hessian
    return replace(target, potential=potential, fold=None, hessian=hessian and (lambda x: gain * hessian(x)))
