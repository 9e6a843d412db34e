"""The spectral sum K = sum_j exp(-k_j lag) psi_j(x) psi_j(y), without computing an eigenpair.

The functions psi_j = sqrt(mu) u_j are quintic splines phi. With M = int phi phi^T and
S = int exp(-g) / 2 (phi' - H' phi / 2)(phi' - H' phi / 2)^T, the sum is phi(x)^T E phi(y) with
E = exp(-lag M^-1 S) M^-1. A rational function that equals exp(-t) on t >= 0 turns E into
Re sum_k residue_k (S + pole_k M)^-1, of which the data need only a band.
"""

from spdebayes.core.arrays import Array
from spdebayes.kernels import vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.diffusion import packs, resolvent
from spdebayes.kernels.diffusion.packs import Pack, where_less
from spdebayes.kernels.diffusion.parts import NODES, real, whole

_STIFFEST = 1e11  # past this step variance, in cells squared, rounding swamps the slow modes
_DEGREE = NODES - 1


@packs.on_packs
def _twisted(values: Array, slopes: Array, node: int, half_slope: Pack, out: Array) -> None:
    for a in range(NODES):
        out[a] = slopes[node * NODES + a] - half_slope * values[node * NODES + a]


@packs.on_packs
def _assemble(variance: Array, fields: Array, data: Array, layout: Array, stiffness: Array) -> None:
    weights, values, slopes, slots = (
        real(data, layout, 0),
        real(data, layout, 1),
        real(data, layout, 2),
        whole(layout, 1),
    )
    twisted = packs.zeros((NODES,))
    for node in range(len(variance)):
        _twisted(values, slopes, node, 0.5 * fields[1, node], twisted)
        slot, scale = node // NODES * NODES**2, 0.5 * weights[node] * variance[node]
        for a in range(NODES):
            for b in range(a, NODES):
                stiffness[slots[slot + a * NODES + b]] += scale * twisted[a] * twisted[b]


@packs.on_packs
def _assemble_back(
    variance: Array, fields: Array, data: Array, layout: Array, stiffness_bar: Array, fields_bar: Array
) -> None:
    weights, values, slopes, slots = (
        real(data, layout, 0),
        real(data, layout, 1),
        real(data, layout, 2),
        whole(layout, 1),
    )
    twisted = packs.zeros((NODES,))
    for node in range(len(variance)):
        _twisted(values, slopes, node, 0.5 * fields[1, node], twisted)
        slot, scale = node // NODES * NODES**2, 0.5 * weights[node] * variance[node]
        energy = change = packs.pack(0.0)
        for a in range(NODES):
            against_twisted = against_value = packs.pack(0.0)
            for b in range(a, NODES):
                bar = stiffness_bar[slots[slot + a * NODES + b]]
                against_twisted += bar * twisted[b]
                against_value += bar * values[node * NODES + b]
            energy += twisted[a] * against_twisted
            change += values[node * NODES + a] * against_twisted + twisted[a] * against_value
        fields_bar[0, node] -= scale * energy
        fields_bar[1, node] -= 0.5 * scale * change


@packs.on_packs
def _read_off(
    band: Array,
    splines: Array,
    runs: Array,
    pairs: tuple[Array, ...],
    floor: float,
    out: Array,
    band_bar: Array,
) -> None:
    """K + floor for each pair, from `band` (lag, spline, offset + 5). A run of pairs shares its start."""
    start, end, cell, weight = pairs
    cells = band.shape[1] - _DEGREE
    row, row_bar = packs.zeros((band.shape[2],)), packs.zeros((band.shape[2],))
    for run in range(len(runs) // 5):
        lag, first, stop, nearest, farthest = runs[5 * run : 5 * run + 5]
        here, base = start[first] * NODES, cell[start[first]]
        for c in range(nearest, farthest + NODES):
            total = packs.pack(0.0)
            row_bar[c] = total
            for a in range(NODES):
                total += splines[here + a] * band[lag, base + a, _DEGREE + c - a]
            row[c] = total
        for pair in range(first, stop):
            there, offset = end[pair] * NODES, cell[end[pair]] - base
            offset += cells if offset < 0 else 0
            total = packs.pack(0.0)
            for b in range(NODES):
                total += splines[there + b] * row[offset + b]
            # Only discretisation error is negative. It is bent smoothly, so as not to cancel the floor.
            bend = (
                where_less(total, 0.0, floor / (floor - 2 * total), 1.0)
                if packs.any_less(total, 0.0)
                else packs.pack(1.0)
            )
            out[pair] = floor + total * bend
            bar = weight[pair] * bend * bend / out[pair]
            for b in range(NODES):
                row_bar[offset + b] += splines[there + b] * bar
        for c in range(nearest, farthest + NODES):
            for a in range(NODES):
                band_bar[lag, base + a, _DEGREE + c - a] += splines[here + a] * row_bar[c]


@packs.on_packs
def log_kernel(
    fields: Array,
    pairs: tuple[Array, ...],
    floor: float,
    data: Array,
    layout: Array,
    back: bool,
    fields_bar: Array,
) -> Array:
    """ln(K + floor) for each pair. Fields: g, in units of the shortest lag, and H'. See `terms.spectral`."""
    wide_vectors()
    cells, size, width, reach, offsets = whole(layout, 0)
    runs, sources = whole(layout, 2), whole(layout, 3)
    mass, poles, residues = real(data, layout, 3), real(data, layout, 4), real(data, layout, 5)
    count, lags = len(poles) // 2, len(residues) // len(poles)
    variance = packs.zeros((fields.shape[1],))
    variances, log_precisions = packs.flat(variance), packs.flat(fields[0])
    for i in range(len(variances)):
        variances[i] = vmath.exp(-log_precisions[i])
    stiffness = packs.zeros((len(mass),))
    _assemble(variance, fields, data, layout, stiffness)

    rows = packs.complex_empty((count, size + width, width + 1))
    lower = packs.complex_empty((count, size + width, width + 1))
    inverse = packs.complex_empty((count, size + width, width + 1 + reach))
    band = packs.zeros((lags, cells + _DEGREE, offsets))
    entries = packs.reshape(band, (lags, len(sources)))
    for k in range(count):
        matrix, solved = packs.reshape(rows[k], (len(mass),)), packs.reshape(inverse[k], (inverse[k].size,))
        for i in range(len(mass)):
            matrix[i] = packs.join(stiffness[i] + poles[2 * k] * mass[i], poles[2 * k + 1] * mass[i])
        resolvent.factorise(rows[k], lower[k])
        resolvent.invert(lower[k], inverse[k])
        for lag in range(lags):
            re, im = residues[2 * (lag * count + k)], residues[2 * (lag * count + k) + 1]
            for i in range(len(sources)):
                if sources[i] >= 0:
                    entries[lag, i] = (
                        entries[lag, i] + re * solved[sources[i]].real - im * solved[sources[i]].imag
                    )

    out, band_bar = packs.zeros((len(pairs[0]),)), packs.zeros(band.shape)
    _read_off(band, real(data, layout, 6), runs, pairs, floor, out, band_bar)
    logs = packs.flat(out)
    for i in range(len(logs)):
        logs[i] = vmath.log(logs[i])
    # A step far shorter than a cell is not resolved, and its error could pass for a better fit.
    occupancy, typical, spoilt = real(data, layout, 7), packs.pack(0.0), packs.pack(0.0)
    for node in range(len(variance)):
        typical += occupancy[node] * fields[0, node]
        spoilt = where_less(variance[node], _STIFFEST / cells**2, spoilt, float("nan"))
    out[0] = where_less(typical, vmath.log(4.0 * cells**2), out[0] + spoilt, float("nan"))
    if not back:
        return out

    inverse_bar = packs.complex_empty(inverse.shape[1:])
    lower_bar, rows_bar = packs.complex_empty(rows.shape[1:]), packs.complex_empty(rows.shape[1:])
    solved_bar, matrix_bar = (
        packs.reshape(inverse_bar, (inverse_bar.size,)),
        packs.reshape(rows_bar, (len(mass),)),
    )
    entries_bar, stiffness_bar = packs.reshape(band_bar, entries.shape), packs.zeros((len(mass),))
    for k in range(count - 1, -1, -1):
        packs.flat(inverse_bar)[:] = 0
        for lag in range(lags):
            re, im = residues[2 * (lag * count + k)], residues[2 * (lag * count + k) + 1]
            for i in range(len(sources)):
                if sources[i] >= 0:
                    solved_bar[sources[i]] += packs.join(re * entries_bar[lag, i], im * entries_bar[lag, i])
        resolvent.invert_back(lower[k], inverse[k], inverse_bar, lower_bar)
        resolvent.factorise_back(rows[k], lower[k], lower_bar, rows_bar)
        for i in range(len(mass)):
            stiffness_bar[i] += matrix_bar[i].real
    _assemble_back(variance, fields, data, layout, stiffness_bar, fields_bar)
    return out
