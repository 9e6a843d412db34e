"""The Gibbs prior's potential V = c |theta|**alpha."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import numpy as np
from msgspec import Meta

from spdebayes.core.arrays import Array
from spdebayes.core.settings import Settings
from spdebayes.engine.target import Potential, Target
from spdebayes.kernels import calls
from spdebayes.kernels.compile import kernel
from spdebayes.models.constants import Constants

_DENSE_HESSIAN = 1024


class Gibbs(Settings, frozen=True, kw_only=True):
    """The `potential` key of a sequence model."""

    scale: Annotated[float, Meta(ge=0)] = 1.0
    power: Annotated[float, Meta(ge=1, le=64)] = 2.0

    @property
    def ridge(self) -> float:
        """The precision that V adds to every mode when it is quadratic, and otherwise 0."""
        return 2 * self.scale if self.power == 2 else 0.0

    def hessian(self, x: Array) -> Array:
        """c alpha r**(alpha - 2) (I + (alpha - 2) x x' / r**2), and zero at the origin."""
        norm = np.linalg.norm(x)
        if norm == 0:
            return np.zeros((len(x), len(x)))
        along = (self.power - 2) * np.outer(x / norm, x / norm)
        return self.scale * self.power * norm ** (self.power - 2) * (np.eye(len(x)) + along)

    def apply(self, target: Target) -> Target:
        """The target times exp(-V). A quadratic V joins the Gaussian, where it is handled exactly."""
        if self.scale == 0:
            return target
        if self.ridge:
            shrink = 1 + self.ridge * target.variance
            lost = np.sum(self.ridge * target.mean**2 / shrink + np.log(shrink)) / 2
            mean, variance = target.mean / shrink, target.variance / shrink
            return replace(target, mean=mean, variance=variance, log_scale=target.log_scale - float(lost))
        inner = target.potential or Potential.of(_zero)
        potential = inner.wrap(_add_gibbs, [self.scale, self.power], separable=False)
        hessian = self._adding(target.hessian) if target.dimension <= _DENSE_HESSIAN else None
        return replace(target, potential=potential, hessian=hessian)

    def constants(self, without: Constants, least_variance: float) -> Constants:
        """The constants with V: those of (A), (B) and (C.3) change."""
        scale, power, norm, size = self.scale, self.power, without.norm, without.truth_norm
        if scale == 0:
            return without
        if not size:
            pull = size
        elif power <= 3:
            pull = scale * power * 2 ** max(power - 2, 0) * norm * size ** (power - 1)
        else:
            # V pulls away from theta* only where <Q theta, theta> is at most <Q theta*, theta*>.
            with np.errstate(all="ignore"):
                reach = size * np.sqrt(np.divide(norm, least_variance))
                pull = float(scale * power * norm * size * reach ** (power - 2))
        if self.ridge:
            return replace(without, B=pull, L2=self.ridge * norm, L_V=self.ridge * math.sqrt(norm))
        # V is convex, but Q grad V need not be monotone unless Q is a multiple of the identity.
        monotone = without.monotone and (least_variance == norm or None)
        return replace(without, B=pull, L2=math.inf, L_V=math.inf, monotone=monotone)

    def _adding(self, diagonal: Callable[[Array], Array] | None) -> Callable[[Array], Array]:
        return lambda x: self.hessian(x) + (np.diag(diagonal(x)) if diagonal else 0.0)


@kernel
def _zero(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    for j in range(x.shape[1]):
        value[0, j] = 0.0
    for k in range(x.shape[0]):
        for j in range(x.shape[1]):
            gradient[k, j] = 0.0


@kernel
def _add_gibbs(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """The wrapped potential plus c r**alpha, whose gradient is c alpha r**(alpha - 2) x. Data: c, alpha."""
    own, _, inner_data, inner_layout = calls.unwrap(data, layout)
    calls.evaluate(x, gradient, value, inner_data, inner_layout, flags)
    scale, power = own[0], own[1]
    modes, lanes = x.shape
    work = np.zeros(lanes)
    for k in range(modes):
        for j in range(lanes):
            work[j] += x[k, j] * x[k, j]
    for j in range(lanes):
        term = scale * work[j] ** (power / 2)
        value[0, j] += term
        work[j] = power * term / work[j] if work[j] > 0 else 0.0
    if flags & calls.GRADIENT:
        for k in range(modes):
            for j in range(lanes):
                gradient[k, j] += work[j] * x[k, j]
