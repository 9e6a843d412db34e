"""Priors that are not Gaussian, as pointwise maps T from a standard Gaussian r to a law of variance 1.

uniform   T = sqrt(3) erf(r / sqrt(2))                     on -+ sqrt(3)
laplace   T = -sign(r) ln erfc(|r| / sqrt(2)) / sqrt(2)    on wavelet coefficients, the Besov prior B^s_11
"""

import math

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels import calls, vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import inline, kernel

GAUSSIAN, UNIFORM, LAPLACE = range(3)
MAPPED, DIRECT = 1, 2
"""How `shape` treats a mode."""
ROOT2, ROOT3 = math.sqrt(2), math.sqrt(3)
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
    t = 2 / (2 + abs(x) / ROOT2)
    bell = vmath.exp(-x * x / 2)
    tail = t * bell * vmath.exp(vmath.horner(_P, 2 * t - 1))
    return math.copysign(ROOT3 * (1 - tail), x), math.sqrt(6 / math.pi) * bell


@inline
def _laplace(x: float) -> tuple[float, float]:
    t = 2 / (2 + abs(x) / ROOT2)
    scaled_tail = t * vmath.exp(vmath.horner(_P, 2 * t - 1))
    return math.copysign((x * x / 2 - vmath.log(scaled_tail)) / ROOT2, x), math.pi**-0.5 / scaled_tail


@kernel
def push(x: Array, mean: Array, sd: Array, law: int) -> tuple[Array, Array]:
    """mean + sd T(x) and its slope, for x (dimension, lanes). Rows beyond those of `sd` stay as they are."""
    wide_vectors()
    theta, slope = x.copy(), np.ones_like(x)
    # One flat loop, so that a narrow tile vectorises too.
    flat, values, slopes = x.reshape(x.size), theta.reshape(x.size), slope.reshape(x.size)
    if law == UNIFORM:
        for i in range(len(sd) * x.shape[1]):
            values[i], slopes[i] = _uniform(flat[i])
    else:
        for i in range(len(sd) * x.shape[1]):
            values[i], slopes[i] = _laplace(flat[i])
    for k in range(len(sd)):
        centre, scale = mean[k], sd[k]
        for lane in range(x.shape[1]):
            theta[k, lane] = centre + scale * theta[k, lane]
            slope[k, lane] *= scale
    return theta, slope


@kernel
def mapped(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """The wrapped potential at `push` of x. data: mean, sd. layout: the law."""
    moments, options, inner_data, inner_layout = calls.unwrap(data, layout)
    modes = len(moments) // 2
    theta, slope = push(x, moments[:modes], moments[modes:], options[0])
    calls.evaluate(theta, gradient, value, inner_data, inner_layout, flags)
    if flags & calls.GRADIENT:
        for k in range(modes):
            for lane in range(x.shape[1]):
                gradient[k, lane] *= slope[k, lane]


@kernel
def shape(z: Array, precision: Array, ways: Array, law: int, energy: Array) -> tuple[Array, Array, Array]:
    """Give the law to modes z (mode, lane) that have these prior precisions, with r = z sqrt(precision).

    A MAPPED mode keeps its Gaussian density, and stands for T(r) / sqrt(precision). A DIRECT mode stands for
    itself, and has the law's density: `energy` (lanes, or empty) gains the difference. Any other is Gaussian.
    Returns what the modes stand for, its slope in z, and the slope in z of minus the log density.
    """
    wide_vectors()
    root = np.sqrt(precision[: len(z)])
    r, force = z * root, z * precision[: len(z)]
    shaped, slope = push(r, np.zeros(len(z)), np.ones(len(z)), law)
    for k in range(len(z)):
        if ways[k] == MAPPED:
            for lane in range(z.shape[1]):
                shaped[k, lane] /= root[k, lane]
            continue
        for lane in range(z.shape[1]):
            shaped[k, lane], slope[k, lane] = z[k, lane], 1.0
        for lane in range(z.shape[1] if ways[k] == DIRECT else 0):
            size = abs(r[k, lane])
            if law == UNIFORM:
                own, force[k, lane] = math.log(2 * ROOT3) if size <= ROOT3 else np.inf, 0.0
            else:
                own, force[k, lane] = (
                    ROOT2 * size + math.log(ROOT2),
                    ROOT2 * root[k, lane] * np.sign(z[k, lane]),
                )
            if len(energy):
                energy[lane] += own - (size * size + math.log(2 * math.pi)) / 2
    return shaped, slope, force
