"""From a tile's path (state, mode, lane) to distances, running sums and stored draws."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import kernel, reduction


@kernel
def distances(path: Array, centre: Array, out: Array) -> None:
    """out (state, lane) = the norm of each state less the centre, over the modes that the centre has."""
    wide_vectors()
    lanes = path.shape[2]
    for j in range(len(path)):
        total = out[j]
        total[:] = 0.0
        for k in range(len(centre)):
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
def add_pooled(x: Array, lanes: int, origin: Array, sums: Array) -> None:
    """sums (mode, 2) += the first two powers of x less the origin, over the first `lanes` lanes."""
    for k in range(len(x)):
        first, second = _two_sums(x[k, :lanes], origin[k])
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


@kernel
def variances(sums: Array, counts: Array, origin: Array, chains: int, groups: int) -> Array:
    """Analysis of variance of each output and of its squared deviation, between groups of draws.

    `sums` is (tile, batch, output, 4, lane), from `add_powers`, and `counts` the iterations in each batch.
    A group is one batch of the chains that are equal modulo `groups`. Each row of the result (output, 5) is
    the mean; the sd; the ESS and R-hat, of whichever of the two mixes worse; and the sd's relative error.
    """
    wide_vectors()
    _, batches, outputs, _, lanes = sums.shape
    used = np.count_nonzero(counts)
    inverse, grouped = np.zeros((batches, groups)), np.empty((4, batches, groups))
    for chain in range(chains):
        for b in range(used):
            inverse[b, chain % groups] += counts[b]
    size, weight = inverse.ravel()[: used * groups].copy(), inverse.ravel()[: used * groups]
    for g in range(len(weight)):
        weight[g] = 1 / size[g]
    total, result = counts.sum() * chains, np.empty((outputs, 5))
    for k in range(outputs):
        grouped[:] = 0.0
        chain = 0
        while chain < chains:
            tile, lane, group = chain // lanes, chain % lanes, chain % groups
            run = min(lanes - lane, groups - group, chains - chain)
            for b in range(used):
                for power in range(4):
                    source, row = sums[tile, b, k, power, lane:], grouped[power, b, group:]
                    for i in range(run):
                        row[i] += source[i]
            chain += run
        _analyse(grouped.reshape(4, batches * groups), size, weight, total, origin[k], result[k])
    return result


@reduction
def _analyse(powers: Array, size: Array, weight: Array, total: float, origin: float, out: Array) -> None:
    m = m2 = m3 = m4 = 0.0
    for g in range(len(size)):
        m, m2, m3, m4 = m + powers[0, g], m2 + powers[1, g], m3 + powers[2, g], m4 + powers[3, g]
    m, m2, m3, m4 = m / total, m2 / total, m3 / total, m4 / total
    variance = m2 - m * m
    first = second = 0.0
    for g in range(len(size)):
        offset = powers[0, g] - size[g] * m
        excess = powers[1, g] - 2 * m * powers[0, g] + size[g] * (m * m - variance)
        first += weight[g] * offset * offset
        second += weight[g] * excess * excess
    # The variance of a group's mean times its size, over the pooled variance: draws per effective draw.
    first, second = first / (len(size) - 1), second / (len(size) - 1)
    spread = m4 - 4 * m * m3 + 6 * m * m * m2 - 3 * m * m * m * m - variance * variance
    is_constant = variance <= (1e-13 * (abs(origin) + abs(m))) ** 2  # then there is nothing to mix
    share = 0.0 if is_constant else first / variance
    if spread > 0 and not is_constant and second / spread > share:
        share = second / spread
    out[0], out[1] = origin + m, 0.0 if is_constant else np.sqrt(variance)
    out[2] = total / (1e-12 if share < 1e-12 else share)
    out[3] = max(1 - share * (len(size) - 1) / total, 1e-12) ** -0.5
    out[4] = 0.0 if is_constant else np.sqrt(second / total) / (2 * variance)
