"""A prior with a full covariance matrix: theta = mean + factor @ x, with x ~ N(0, I).

Products with the factor are most of the cost. They skip its zeros a block of rows at a time, which halves
the work for a triangle and does better for a prior of short range. Where only a rough gradient is asked
for they are in single precision; a value never is.
"""

from dataclasses import replace

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.target import Potential, Target
from spdebayes.kernels import calls
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import kernel
from spdebayes.models.bases import spectrum

_ROWS = 96
_ROUGH = 4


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

    Data: shift, sd, ones, zeros, then the blocks of the matrix and of its transpose, in double and then in
    single precision. Layout: where each of these four starts, then their spans.
    """
    own, shapes, inner_data, inner_layout = calls.unwrap(data, layout)
    vectors = own[: shapes[0]].reshape(4, len(x))
    shift, sd, ones, zeros = vectors[0], vectors[1], vectors[2], vectors[3]
    spans, rough = shapes[5:].reshape(4, -1), flags & _ROUGH
    theta, slope, single = np.empty_like(x), np.empty_like(x), np.empty(x.shape, np.float32)
    if rough and not flags & calls.VALUE:
        values = own[shapes[2] : shapes[3]].view(np.float32)
        _scaled(_product(values, spans[2], _scaled(x, ones, zeros, single)), sd, shift, theta)
    else:
        _scaled(_product(own[shapes[0] : shapes[1]], spans[0], x), sd, shift, theta)
    calls.evaluate(theta, slope, value, inner_data, inner_layout, flags)
    if rough and flags & calls.GRADIENT:
        values = own[shapes[3] : shapes[4]].view(np.float32)
        _scaled(_product(values, spans[3], _scaled(slope, sd, zeros, single)), ones, zeros, gradient)
    elif flags & calls.GRADIENT:
        exact = _product(own[shapes[1] : shapes[2]], spans[1], _scaled(slope, sd, zeros, theta))
        _scaled(exact, ones, zeros, gradient)


@kernel
def _shifted_products(values: Array, spans: Array, tiles: Array, shift: Array) -> Array:
    out, ones = np.empty_like(tiles), np.ones(len(shift))
    for j in range(len(tiles)):
        _scaled(_product(values, spans, tiles[j]), ones, shift, out[j])
    return out


def _at(likelihood: Potential, shift: Array, matrix: Array) -> Potential:
    """The potential of x, where theta = shift + matrix @ x."""
    sd = np.linalg.norm(matrix, axis=1)
    unit, parts = matrix / sd[:, None], []
    for kind in (np.float64, np.float32):
        # Entries that are lost to rounding anyway, and would be slow if subnormal.
        kept = np.where(np.abs(unit) > np.finfo(kind).eps / 8, unit, 0.0).astype(kind)
        parts += [_blocks(kept), _blocks(kept.T)]
    data = [np.array([shift, sd, np.ones_like(sd), np.zeros_like(sd)]), *(values for values, _ in parts)]
    layout = [*np.cumsum([part.size for part in data]), *np.concatenate([spans for _, spans in parts])]
    return likelihood.wrap(_affine, data, layout)


def correlated(target: Target, factor: Array, n: float | None) -> Target:
    """The target with covariance factor @ factor.T in place of its variances."""
    likelihood, mean, blocks = target.potential, target.mean, _blocks(factor)
    assert likelihood is not None

    def transform(x: Array) -> Array:
        tiles = np.ascontiguousarray(x.reshape(-1, *x.shape[-2:]), dtype=float)
        return _shifted_products(*blocks, tiles, mean).reshape(x.shape)

    return replace(
        target,
        mean=np.zeros_like(mean),
        variance=np.ones_like(mean),
        potential=_at(likelihood, mean, factor),
        mobility=None if n is None else np.full(len(mean), 1 / n),
        transform=transform,
        fold=lambda shift, matrix: _at(likelihood, mean + factor @ shift, factor @ matrix),
        guess=None if target.guess is None else np.linalg.lstsq(factor, target.guess - mean, rcond=1e-6)[0],
    )
