"""A prior with a full covariance matrix: theta = mean + factor @ x, with x ~ N(0, I).

Products with the factor are most of the cost. They skip its zeros a block of rows at a time, which halves
the work for a triangle and does better for a prior of short range. A Metropolis move is exact with any
force, so its gradients may use single precision and skip small entries too; its values never do.
"""

from dataclasses import replace

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.target import Potential, Target
from spdebayes.kernels import calls
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import kernel
from spdebayes.models.priors.bases import spectrum

_ROWS = 48
_SINGLE = 1e-5
"""The least error that single precision keeps to, with a margin."""


def square_root(covariance: Array) -> Array:
    """A factor that, unlike eigenvectors, is the same under any BLAS, so that a run resumes elsewhere."""
    try:
        return np.linalg.cholesky(covariance)
    except np.linalg.LinAlgError:  # a smooth kernel is singular to rounding
        values, vectors = spectrum("Model: prior", covariance)
        return vectors * np.sqrt(values) @ vectors.T


def _blocks(matrix: Array) -> tuple[Array, Array]:
    """Each block of rows between its first and last column that is not zero: (values, (block, 2) columns)."""
    values, spans = [], []
    for top in range(0, len(matrix), _ROWS):
        used = np.flatnonzero(matrix[top : top + _ROWS].any(0))
        spans.append((used[0], used[-1] + 1) if len(used) else (0, 1))
        values.append(matrix[top : top + _ROWS, slice(*spans[-1])].ravel())
    flat = np.concatenate(values)
    # An even length, so that single-precision values can be stored as doubles.
    return np.append(flat, flat[: len(flat) % 2]).view(float), np.ravel(spans)


@kernel
def _product(values: Array, spans: Array, x: Array) -> Array:
    """The matrix of `_blocks` times x (modes, lanes)."""
    out, start = np.empty_like(x), 0
    for block, top in enumerate(range(0, len(x), _ROWS)):
        first, last, rows = spans[2 * block], spans[2 * block + 1], out[top : top + _ROWS]
        end = start + len(rows) * (last - first)
        np.dot(values[start:end].reshape(len(rows), last - first), x[first:last], rows)
        start = end
    return out


@kernel
def _scaled(source: Array, scale: Array, shift: Array, out: Array) -> Array:
    """out = scale * source + shift, row by row, in the precision of `out`."""
    wide_vectors()
    for k in range(len(source)):
        factor, offset = scale[k], shift[k]
        for lane in range(source.shape[1]):
            out[k, lane] = factor * source[k, lane] + offset
    return out


@kernel
def _affine(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """The wrapped potential at shift + sd * (matrix @ x), where the matrix has rows of unit length.

    Data: shift, sd, ones, zeros; then blocks of the matrix and of its transpose, or for a rough gradient of
    the matrix and of the single-precision transpose and matrix. Layout: where the blocks start, and spans.
    """
    own, shapes, inner_data, inner_layout = calls.unwrap(data, layout)
    vectors, spans, rough = (
        own[: shapes[0]].reshape(4, len(x)),
        shapes[4:].reshape(3, -1),
        shapes[3] > shapes[2],
    )
    shift, sd, ones, zeros = vectors[0], vectors[1], vectors[2], vectors[3]
    theta, single = np.empty_like(x), np.empty(x.shape, np.float32)
    if rough and not flags & calls.VALUE:
        values = own[shapes[2] : shapes[3]].view(np.float32)
        _scaled(_product(values, spans[2], _scaled(x, ones, zeros, single)), sd, shift, theta)
    else:
        _scaled(_product(own[shapes[0] : shapes[1]], spans[0], x), sd, shift, theta)
    calls.evaluate(theta, gradient, value, inner_data, inner_layout, flags)
    if flags & calls.GRADIENT:
        back = own[shapes[1] : shapes[2]]
        if rough:
            _scaled(
                _product(back.view(np.float32), spans[1], _scaled(gradient, sd, zeros, single)),
                ones,
                zeros,
                gradient,
            )
        else:
            _scaled(_product(back, spans[1], _scaled(gradient, sd, zeros, theta)), ones, zeros, gradient)


@kernel
def _shifted_products(values: Array, spans: Array, tiles: Array, shift: Array) -> Array:
    out, ones = np.empty_like(tiles), np.ones(len(shift))
    for j in range(len(tiles)):
        _scaled(_product(values, spans, tiles[j]), ones, shift, out[j])
    return out


def _pruned(unit: Array, error: float) -> Array:
    """The matrix without entries that together move no row by more than `error`, or would be subnormal."""
    return np.where(np.abs(unit) > error / np.sqrt(len(unit)), unit, 0.0)


def affine(likelihood: Potential, shift: Array, matrix: Array) -> Potential:
    """The potential of x, where theta = shift + matrix @ x."""
    sd = np.linalg.norm(matrix, axis=1)
    unit = _pruned(matrix / sd[:, None], np.finfo(float).eps)
    forward = _blocks(unit)

    def assemble(*others: tuple[Array, Array]) -> Potential:
        values, spans = zip(forward, *others, strict=True)
        data = [np.array([shift, sd, np.ones_like(sd), np.zeros_like(sd)]), *values]
        return likelihood.wrap(_affine, data, [*np.cumsum([part.size for part in data]), *np.ravel(spans)])

    def rough(error: float) -> Potential:
        if error < _SINGLE:
            return exact
        small = _pruned(unit, error).astype(np.float32)
        return assemble(_blocks(small.T), _blocks(small))

    exact = assemble(_blocks(unit.T), (np.empty(0), forward[1]))
    return replace(exact, rough=rough)


def correlated(target: Target, factor: Array, n: float | None) -> Target:
    """The target with covariance factor @ factor.T in place of its variances."""
    likelihood, mean, blocks = target.potential, target.mean, _blocks(factor)
    assert likelihood is not None

    def transform(x: Array) -> Array:
        tiles = np.ascontiguousarray(x.reshape(-1, *x.shape[-2:]), dtype=float)
        return _shifted_products(*blocks, tiles, mean).reshape(x.shape)

    def inverse(theta: Array) -> Array:
        return np.linalg.lstsq(factor, theta - mean, rcond=1e-6)[0]

    return replace(
        target,
        mean=np.zeros_like(mean),
        variance=np.ones_like(mean),
        potential=affine(likelihood, mean, factor),
        mobility=None if n is None else np.full(len(mean), 1 / n),
        transform=transform,
        inverse=inverse,
        fold=lambda shift, matrix: affine(likelihood, mean + factor @ shift, factor @ matrix),
        guess=None if target.guess is None else inverse(target.guess),
    )
