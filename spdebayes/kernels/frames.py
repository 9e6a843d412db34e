"""The change of coordinates x = mean + scale * (R z), for an orthogonal R.

R is `left` on the leading coordinates and the identity on the rest if `right` is empty; otherwise it is
the product of reflections I - left @ right.T, with both factors (dimension, rank).
"""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.calls import GRADIENT, evaluate, unwrap
from spdebayes.kernels.compile import kernel
from spdebayes.kernels.noise import scratch_tile


@kernel
def rotate(left: Array, right: Array, z: Array, out: Array, inverse: bool) -> None:
    """out = R z, or its transpose times z. Both are (dimension, lanes), and distinct."""
    wide_vectors()
    rank, lanes = left.shape[1], z.shape[1]
    if right.size:
        outer, inner = (right, left) if inverse else (left, right)
        np.dot(outer, np.dot(inner.T, z), out)
        for k in range(len(z)):
            for i in range(lanes):
                out[k, i] = z[k, i] - out[k, i]
        return
    if rank and inverse:
        np.dot(left.T, z[:rank], out[:rank])
    elif rank:
        np.dot(left, z[:rank], out[:rank])
    for k in range(rank, len(z)):
        for i in range(lanes):
            out[k, i] = z[k, i]


@kernel
def unwhiten(mean: Array, scale: Array, left: Array, right: Array, z: Array, x: Array) -> None:
    """x = mean + scale * (R z) for each tile of z (tiles, dimension, lanes)."""
    wide_vectors()
    for j in range(len(z)):
        tile = x[j]
        rotate(left, right, z[j], tile, False)
        for k in range(len(tile)):
            shift, factor = mean[k], scale[k]
            for i in range(tile.shape[1]):
                tile[k, i] = shift + factor * tile[k, i]


@kernel
def rotated_potential(
    z: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int
) -> None:
    """The wrapped potential as a function of z. Data: mean, scale, left, right; layout: left's shape."""
    wide_vectors()
    own, shape, inner_data, inner_layout = unwrap(data, layout)
    (size, lanes), rows, rank = z.shape, shape[0], shape[1]
    end = 2 * size + rows * rank
    mean, scale, left = own[:size], own[size : 2 * size], own[2 * size : end].reshape(rows, rank)
    right = own[end:].reshape((len(own) - end) // rank, rank)
    x, slope = scratch_tile(size, lanes), scratch_tile(size, lanes)
    unwhiten(mean, scale, left, right, z.reshape(1, size, lanes), x.reshape(1, size, lanes))
    evaluate(x, slope, value, inner_data, inner_layout, flags)
    if flags & GRADIENT:
        for k in range(size):
            factor = scale[k]
            for i in range(lanes):
                slope[k, i] *= factor
        rotate(left, right, slope, gradient, True)
