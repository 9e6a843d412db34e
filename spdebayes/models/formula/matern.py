"""The Matérn prior of a spline's coefficients, as the sparse precision of its SPDE.

The process solves (1 - Laplacian / kappa**2)**(alpha / 2) f = white noise, where kappa is
sqrt(2 smoothness) / length and alpha = smoothness + dimension / 2. Its precision is that operator
squared: a polynomial in the Laplacian.
"""

import math
from collections.abc import Sequence
from functools import cache
from itertools import product

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.latent.prior import TABLE, Log, Prior, Unknown
from spdebayes.models.formula.axis import Elements

ADAPTIVE_SMOOTHNESS = 1.5
"""Here the operator is banded, so its white noise can be given an uneven variance."""
_HIGHEST_DEGREE = 4
_CONDITION = 1e12
"""The precision's eigenvalues may span this much, which limits the length."""
_CALM, _ROUGHNESS_SD = 0.01, 2.0
_LOCAL_VARIANCE = np.logaddexp(np.log(_CALM), TABLE)
"""A patch's variance is `_CALM` plus exp(g). Wave k of the Gaussian process g has the variance
`_ROUGHNESS_SD`**2 / k."""


@cache
def _polynomial(alpha: float) -> Array:
    """The coefficients of (1 + t)**alpha, or of the nearest short polynomial with none negative."""
    if alpha.is_integer() and alpha <= _HIGHEST_DEGREE:
        return np.array([math.comb(int(alpha), k) for k in range(int(alpha) + 1)], float)
    from scipy.optimize import nnls

    t = np.expm1(np.linspace(0, min(math.log(1e3), math.log(1e5) / alpha), 200))
    powers = t[:, None] ** np.arange(min(math.ceil(alpha), _HIGHEST_DEGREE) + 1) / (1 + t[:, None]) ** alpha
    sizes = powers.max(0)
    return np.maximum(nnls(powers / sizes, np.ones(len(t)))[0], 1e-9) / sizes


def longest_length(smoothness: float, dimension: int) -> float:
    """In cells. With more, the precision could not be factorised."""
    polynomial = _polynomial(smoothness + dimension / 2)
    return math.sqrt(smoothness / 2 * (_CONDITION / polynomial[-1]) ** (1 / (len(polynomial) - 1)))


def log_kappa(prior: Prior, smoothness: float, dimension: int, length: Unknown, cell: float) -> Log:
    """For a length in the units in which a cell has this width."""
    longest = longest_length(smoothness, dimension)
    return prior.log(
        length, lambda value: np.log(math.sqrt(2 * smoothness) / np.minimum(value / cell, longest))
    )


def _scale(smoothness: float, amplitude: Log, kappas: Sequence[Log]) -> Log:
    """The factor of the precision that gives the process this amplitude."""
    half = len(kappas) / 2
    constant = math.lgamma(smoothness) - math.lgamma(smoothness + half) - half * math.log(4 * math.pi)
    return sum(kappas, -2 * amplitude + constant)


def _terms(smoothness: float, scale: Log, kappas: Sequence[Log]) -> dict[tuple[int, ...], Log]:
    """The weight of each product of powers of the axes' second derivatives."""
    polynomial, weights = _polynomial(smoothness + len(kappas) / 2), {}
    for powers in product(range(len(polynomial)), repeat=len(kappas)):
        if sum(powers) < len(polynomial):
            factor = math.log(polynomial[sum(powers)] * math.comb(sum(powers), powers[0]))
            weights[powers] = sum(
                (-2 * p * kappa for p, kappa in zip(powers, kappas, strict=True)), scale + factor
            )
    return weights


def _product_entries(axes: Sequence[Elements], powers: Sequence[int]) -> tuple[Array, Array, Array]:
    """Rows, columns and values of a Kronecker product, on and below the diagonal."""
    rows, columns, values = np.zeros(1, int), np.zeros(1, int), np.ones(1)
    for axis, power in zip(axes, powers, strict=True):
        matrix, size = axis.power(power), len(axis.nodes)
        rows, columns = (
            np.add.outer(rows * size, matrix.row).ravel(),
            np.add.outer(columns * size, matrix.col).ravel(),
        )
        values = np.outer(values, matrix.data).ravel()
    lower = rows >= columns
    return rows[lower], columns[lower], values[lower]


def _add_determinant(
    prior: Prior, axes: Sequence[Elements], terms: Sequence[tuple[int, ...]], weights: Array, copies: int
) -> None:
    eigenvalues = np.meshgrid(*(axis.eigenvalues for axis in axes), indexing="ij")
    factors = np.prod(np.reshape(eigenvalues, (len(axes), -1)).T[:, None] ** np.array(terms), axis=2)
    prior.add_spectrum(weights, np.tile(factors, (copies, 1)))
    prior.log_det += copies * len(factors) * sum(float(np.log(axis.masses).mean()) for axis in axes)


def add_matern(
    prior: Prior,
    firsts: Array,
    axes: Sequence[Elements],
    smoothness: float,
    amplitude: Log,
    kappas: Sequence[Log],
) -> None:
    """Independent copies of the process, whose coefficients begin at `firsts`."""
    terms = _terms(smoothness, _scale(smoothness, amplitude, kappas), kappas)
    weights = prior.weights(list(terms.values()))
    for powers, weight in zip(terms, weights, strict=True):
        rows, columns, values = _product_entries(axes, powers)
        prior.add(weight, rows + firsts[:, None], columns + firsts[:, None], values)
    _add_determinant(prior, axes, list(terms), weights, len(firsts))


def patch_mixing(count: int) -> Array:
    """(patch, score): from the hidden scores to the Gaussian process behind the patches' variances."""
    waves = np.arange(1, count)
    return (
        _ROUGHNESS_SD * np.sqrt(2 / waves) * np.cos(np.pi * np.outer(np.arange(count) + 0.5, waves) / count)
    )


def add_adaptive_matern(
    prior: Prior, name: str, firsts: Array, axis: Elements, amplitude: Log, kappa: Log, patch_of: Array
) -> None:
    """The same on one axis, where the white noise at node k has the variance of the patch `patch_of[k]`.

    The precision is the sum over k of a a' / (mass * variance), where a is row k of C + S / kappa**2.
    """
    variances = prior.hidden(name, patch_mixing(int(patch_of.max()) + 1), _LOCAL_VARIANCE)
    scale = _scale(ADAPTIVE_SMOOTHNESS, amplitude, [kappa])
    nodes, stiffness = np.arange(len(axis.nodes)), axis.stiffness
    # Row k of S, in the columns k - 1, k and k + 1. Beyond the ends it has zeros.
    near = np.clip(nodes[:, None] + [-1, 0, 1], 0, nodes[-1])
    s = np.column_stack(
        [np.append(0, stiffness.diagonal(1)), stiffness.diagonal(), np.append(stiffness.diagonal(1), 0)]
    )
    c, (i, j) = np.outer(axis.masses, [0, 1, 0]), np.tril_indices(3)
    parts = c[:, i] * c[:, j], c[:, i] * s[:, j] + s[:, i] * c[:, j], s[:, i] * s[:, j]
    for power, part in enumerate(parts):
        common = scale + -2 * power * kappa
        weights, used = prior.weights([common - variance for variance in variances]), part != 0
        node = np.nonzero(used)[0]
        rows, columns = (near[:, side][used] + firsts[:, None] for side in (i, j))
        prior.add(weights[patch_of[node]], rows, columns, part[used] / axis.masses[node])
    terms = _terms(ADAPTIVE_SMOOTHNESS, scale, [kappa])
    _add_determinant(prior, [axis], list(terms), prior.weights(list(terms.values())), len(firsts))
    members = len(firsts) * np.bincount(patch_of)
    prior.log_det += Log(
        0.0, {next(iter(v.slopes)): -float(m) for v, m in zip(variances, members, strict=True)}
    )
