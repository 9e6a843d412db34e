"""Priors that are not Gaussian: theta_k = mean_k + sd_k T(x_k), with x_k ~ N(0, 1) and T of `kernels.laws`.

T has mean 0 and variance 1, so a prior is given by its variances whatever the law.
"""

from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.target import Potential, Target
from spdebayes.kernels import laws, vmath
from spdebayes.kernels.laws import ROOT2, ROOT3

Law: TypeAlias = Literal["gaussian", "uniform", "laplace", "besov"]
CODES = {"gaussian": laws.GAUSSIAN, "uniform": laws.UNIFORM, "laplace": laws.LAPLACE, "besov": laws.LAPLACE}


@dataclass(frozen=True, eq=False)
class LawMap:
    """The map of one prior. The scores that may follow theta stay as they are."""

    base: Target
    law: int
    mean: Array
    sd: Array

    @classmethod
    def of(cls, target: Target, law: Law) -> Self:
        modes = target.dimension - len(target.named)
        return cls(target, CODES[law], np.array(target.mean[:modes], float), np.sqrt(target.variance[:modes]))

    def wrap(self, potential: Potential) -> Potential:
        return potential.wrap(laws.mapped, [self.mean, self.sd], [self.law])

    def push(self, x: Array) -> tuple[Array, Array]:
        """theta and its slope, for x (dimension, ...)."""
        tile = np.array(x.reshape(len(x), -1), dtype=float, order="C")
        theta, slope = laws.push(tile, self.mean, self.sd, self.law)
        return theta.reshape(x.shape), slope.reshape(x.shape)

    def transform(self, x: Array) -> Array:
        return self.base.outputs(np.moveaxis(self.push(np.moveaxis(x, -2, 0))[0], 0, -2))

    def pull(self, outputs: Array) -> Array:
        """The x of a point, which is first moved inside the prior's support."""
        from scipy.special import ndtri, ndtri_exp

        theta, scores = np.split(outputs, [len(self.sd)])
        standard = (theta - self.mean) / self.sd
        if self.law == laws.UNIFORM:
            return np.append(ndtri(np.clip(0.5 + standard / (2 * ROOT3), 0.01, 0.99)), scores)
        return np.append(-np.sign(standard) * ndtri_exp(-ROOT2 * np.abs(standard) - vmath.LN2), scores)

    def hessian(self, x: Array) -> Array:
        """The chain rule, with T'' = -x T' (uniform) or (sqrt(2) sign(x) T' - x) T' (Laplace)."""
        assert self.base.hessian is not None and self.base.potential is not None
        (theta, slope), own = self.push(x), slice(len(self.sd))
        rate = -x[own] + (ROOT2 * np.sign(x[own]) * slope[own] / self.sd if self.law == laws.LAPLACE else 0.0)
        bend = slope * np.append(rate, np.zeros(len(self.base.named)))
        inner, diagonal = self.base.hessian(theta), self.base.potential(theta)[1] * bend
        if inner.ndim == 1:
            return inner * slope**2 + diagonal
        return inner * np.outer(slope, slope) + np.diag(diagonal)


def with_law(target: Target, law: Law) -> Target:
    """The target with its Gaussian replaced by independent laws of the same means and variances.

    That Gaussian must be the prior alone: all of the likelihood is in the potential. The result has no
    SPDE, because equation (5) is for Gaussian priors.
    """
    if law == "gaussian":
        return target
    prior, potential = LawMap.of(target, law), target.potential
    return Target(
        np.zeros(target.dimension),
        np.ones(target.dimension),
        potential and prior.wrap(potential),
        log_scale=target.log_scale,
        transform=prior.transform,
        inverse=prior.pull if target.transform is None else None,
        hessian=prior.hessian if potential and target.hessian else None,
        guess=None if target.guess is None else prior.pull(target.guess),
        lanes=target.lanes,
        symmetric=target.symmetric,
        one_mode=target.one_mode,  # both laws are log-concave
        named=target.named,
    )
