"""From a tile's path (state, mode, lane) to distances, running sums and stored draws."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import kernel, reduction


@kernel
def distances(path: Array, centre: Array, out: Array) -> None:
    """out (state, lane) = the norm of each state less the centre."""
    wide_vectors()
    lanes = path.shape[2]
    for j in range(len(path)):
        total = out[j]
        total[:] = 0.0
        for k in range(path.shape[1]):
            row, origin = path[j, k], centre[k]
            for i in range(lanes):
                total[i] += (row[i] - origin) * (row[i] - origin)
        for i in range(lanes):
            total[i] = np.sqrt(total[i])


@kernel
def add_powers(path: Array, origin: Array, sums: Array) -> None:
    """sums (mode, 4, lane) += the first four powers of each state less the origin."""
    wide_vectors()
    for k in range(path.shape[1]):
        first, second, third, fourth, shift = sums[k, 0], sums[k, 1], sums[k, 2], sums[k, 3], origin[k]
        for j in range(len(path)):
            row = path[j, k]
            for i in range(path.shape[2]):
                d = row[i] - shift
                first[i] += d
                second[i] += d * d
                third[i] += d * d * d
                fourth[i] += (d * d) * (d * d)


@reduction
def _two_sums(row: Array, origin: float) -> tuple[float, float]:
    wide_vectors()
    first = second = 0.0
    for i in range(len(row)):
        first += row[i] - origin
        second += (row[i] - origin) * (row[i] - origin)
    return first, second


@kernel
def add_pooled(path: Array, lanes: int, origin: Array, sums: Array) -> None:
    """sums (mode, 2) += the first two powers of each state less the origin, over the first `lanes` lanes."""
    for j in range(len(path)):
        for k in range(path.shape[1]):
            first, second = _two_sums(path[j, k, :lanes], origin[k])
            sums[k, 0] += first
            sums[k, 1] += second


@kernel
def store(path: Array, first: int, stride: int, out: Array, chain: int) -> None:
    """Copy states first, first + stride, ... into out (draw, chain, leading modes), lane 0 at `chain`."""
    lanes, modes = min(path.shape[2], out.shape[1] - chain), out.shape[2]
    for draw in range(len(range(first, len(path), stride))):
        tile = path[first + draw * stride]
        for start in range(0, modes, 8):  # a cache line of each chain at a time
            count = min(8, modes - start)
            for i in range(lanes):
                row = out[draw, chain + i, start:]
                for k in range(count):
                    row[k] = tile[start + k, i]
