"""Priors that are not Gaussian, as pointwise maps from standard Gaussian coordinates.

    theta_k = mean_k + sd_k T(x_k),   x_k ~ N(0, 1)

T carries N(0, 1) to a law of mean 0 and variance 1, so `prior` means variances whatever the law:

    uniform   T = sqrt(3) erf(x / sqrt(2))                     on mean -+ sqrt(3) sd
    laplace   T = -sign(x) ln erfc(|x| / sqrt(2)) / sqrt(2)    on wavelet coefficients, the Besov prior B^s_11
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.target import Target
from spdebayes.kernels import calls, vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import inline, kernel

Law: TypeAlias = Literal["gaussian", "uniform", "laplace", "besov"]

_ROOT2, _ROOT3 = math.sqrt(2), math.sqrt(3)
# erfc(z) = t exp(P(2t - 1) - z**2) with t = 2/(2 + z). This P interpolates at 23 Chebyshev points.
# fmt: off
_P = (
    7.0753942608185435e-09, -1.1973948541866697e-07, 1.258701124005832e-07, 8.628311384793214e-07,
    -1.6339025260885658e-06, -2.3700336777951846e-06, 8.848692464593826e-06, -3.856905494884519e-07,
    -3.0336062369839134e-05, 3.205026913485778e-05, 7.145064077895353e-05, -0.00017441881495750954,
    -9.374528491334426e-05, 0.0006737069606787623, -0.0001462456950531517, -0.002345816673483697,
    0.001758933506045299, 0.008824938899850901, -0.009872689367562292, -0.046895610244143085,
    0.047343306842011185, 0.672643223977802, -0.6717940840566927,
)
# fmt: on


@inline
def _uniform(x: float) -> tuple[float, float]:
    t = 2 / (2 + abs(x) / _ROOT2)
    bell = vmath.exp(-x * x / 2)
    tail = t * bell * vmath.exp(vmath.horner(_P, 2 * t - 1))
    return math.copysign(_ROOT3 * (1 - tail), x), math.sqrt(6 / math.pi) * bell


@inline
def _laplace(x: float) -> tuple[float, float]:
    t = 2 / (2 + abs(x) / _ROOT2)
    scaled_tail = t * vmath.exp(vmath.horner(_P, 2 * t - 1))
    return math.copysign((x * x / 2 - vmath.log(scaled_tail)) / _ROOT2, x), math.pi**-0.5 / scaled_tail


@kernel
def _push(x: Array, mean: Array, sd: Array, uniform: bool) -> tuple[Array, Array]:
    """theta and d theta / dx, for x (dimension, lanes)."""
    wide_vectors()
    theta, slope = np.empty_like(x), np.empty_like(x)
    # One flat loop, so that a narrow tile vectorises too.
    flat, values, slopes = x.reshape(x.size), theta.reshape(x.size), slope.reshape(x.size)
    if uniform:
        for i in range(x.size):
            values[i], slopes[i] = _uniform(flat[i])
    else:
        for i in range(x.size):
            values[i], slopes[i] = _laplace(flat[i])
    for k in range(x.shape[0]):
        centre, scale = mean[k], sd[k]
        for lane in range(x.shape[1]):
            theta[k, lane] = centre + scale * theta[k, lane]
            slope[k, lane] *= scale
    return theta, slope


@kernel
def _mapped(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """The wrapped potential at theta(x). data: mean, sd. layout: whether the law is uniform."""
    moments, options, inner_data, inner_layout = calls.unwrap(data, layout)
    theta, slope = _push(x, moments[: len(x)], moments[len(x) :], options[0] == 1)
    calls.evaluate(theta, gradient, value, inner_data, inner_layout, flags)
    if flags & calls.GRADIENT:
        for k in range(x.shape[0]):
            for lane in range(x.shape[1]):
                gradient[k, lane] *= slope[k, lane]


@dataclass(frozen=True, eq=False)
class _Map:
    """The map of one prior, from the side of Python."""

    base: Target
    uniform: bool
    mean: Array
    sd: Array

    def push(self, x: Array) -> tuple[Array, Array]:
        """theta and its slope, for x (dimension, ...)."""
        tile = np.array(x.reshape(len(x), -1), dtype=float, order="C")
        theta, slope = _push(tile, self.mean, self.sd, self.uniform)
        return theta.reshape(x.shape), slope.reshape(x.shape)

    def transform(self, x: Array) -> Array:
        return self.base.theta(np.moveaxis(self.push(np.moveaxis(x, -2, 0))[0], 0, -2))

    def pull(self, theta: Array) -> Array:
        """The x of a point, which is first moved inside the prior's support."""
        from scipy.special import ndtri, ndtri_exp

        standard = (theta - self.mean) / self.sd
        if self.uniform:
            return ndtri(np.clip(0.5 + standard / (2 * _ROOT3), 0.01, 0.99))
        return -np.sign(standard) * ndtri_exp(-_ROOT2 * np.abs(standard) - vmath.LN2)

    def hessian(self, x: Array) -> Array:
        """The chain rule, with T'' = -x T' (uniform) or (sqrt(2) sign(x) T' - x) T' (Laplace)."""
        assert self.base.hessian is not None and self.base.potential is not None
        theta, slope = self.push(x)
        bend = slope * (-x if self.uniform else _ROOT2 * np.sign(x) * slope / self.sd - x)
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
    prior = _Map(target, law == "uniform", np.array(target.mean, dtype=float), np.sqrt(target.variance))
    potential = target.potential
    hessian: Callable[[Array], Array] | None = prior.hessian if potential and target.hessian else None
    return Target(
        np.zeros(target.dimension),
        np.ones(target.dimension),
        potential and potential.wrap(_mapped, [prior.mean, prior.sd], [int(prior.uniform)]),
        log_scale=target.log_scale,
        transform=prior.transform,
        inverse=prior.pull if target.transform is None else None,
        hessian=hessian,
        guess=None if target.guess is None else prior.pull(target.guess),
        lanes=target.lanes,
        symmetric=target.symmetric,
    )
