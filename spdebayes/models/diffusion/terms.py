"""The tables behind one term of the compiled potential: a set of upward pairs on a mesh of its own."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial

from spdebayes.core.arrays import Array
from spdebayes.core.limits import require_memory
from spdebayes.kernels.diffusion.parts import NODES, bundle
from spdebayes.models.diffusion.fields import Fields
from spdebayes.models.diffusion.pairs import Pairs, lagrange
from spdebayes.models.diffusion.piecewise import Piecewise, gauss_rule, quadrature
from spdebayes.models.diffusion.splines import Splines

WIDEST_RATIO = 4.2
"""Of the lags in one spectral term."""

# Poles, found by vector fitting, with which Re sum residue / (t + pole) is within 2e-10 of exp(-t) for all
# t >= 0; and poles that do the same for exp(-ratio t) with any ratio from 1 to WIDEST_RATIO.
# fmt: off
_ONE_LAG = (
    4.8651 + 1.1926j, 4.2467 + 3.5862j, 2.9644 + 6.0076j,
    0.9068 + 8.4861j, -2.1703 + 11.0787j, -6.921 + 13.9441j,
)
_MANY_LAGS = (
    1.2933 + 0.3285j, 1.1376 + 0.9939j, 0.8187 + 1.6861j, 0.3201 + 2.4297j, -0.389 + 3.2617j,
    -1.3695 + 4.2492j, -2.7765 + 5.5012j, -4.9579 + 7.1268j, -8.6765 + 9.2075j,
)
# fmt: on


def partial_fractions(ratios: Array) -> tuple[Array, Array]:
    """Poles, and residues (ratio, pole), for exp(-ratio t)."""
    poles = np.array(_ONE_LAG if ratios.max() == 1 else _MANY_LAGS)
    t = np.r_[0, 4 * np.tan(np.pi * (np.arange(200) + 0.5) / 400) ** 2]
    fractions = 1 / (t[:, None] + poles)
    parts = np.linalg.lstsq(fractions.conj().view(float), np.exp(-np.outer(t, ratios)), rcond=1e-15)[0]
    return poles, np.ascontiguousarray(parts.T).view(complex)


@dataclass(frozen=True, eq=False)
class Term:
    data: Array
    layout: Array
    order: Array
    """Which of the given pairs each of the kernel's is."""


@dataclass(frozen=True, eq=False)
class _Points:
    """Pairs sorted by lag, start and end, as indices into their distinct points, 0 and 1 among them."""

    pairs: Pairs
    order: Array
    s: Array
    start: Array
    end: Array

    @classmethod
    def of(cls, pairs: Pairs) -> "_Points":
        order = np.lexsort((pairs.end, pairs.start, pairs.lag))
        pairs = pairs[order]
        s, index = np.unique(np.r_[pairs.start, pairs.end, 0, 1], return_inverse=True)
        return cls(pairs, order, s, index[: len(pairs)], index[len(pairs) : -2])

    def within(self, cells: int) -> Array:
        """Where each point lies in its cell, from -1 to 1."""
        return 2 * (self.s * cells - Splines(cells, False).cell(self.s)) - 1


@dataclass(frozen=True, eq=False)
class Terms:
    """Makes terms for one set of fields, in the coordinate s = mesh(x)."""

    fields: Fields
    mesh: Piecewise
    floor: float

    def _series(self, s: Array, lag: float) -> tuple[Array, Array]:
        """g and H of the process s, with `lag` as the unit of time: a column for each coefficient, then
        one for the part that is known."""
        x = self.mesh.inverse(s)
        u, stretch = self.fields.unit(x), np.log(self.mesh.derivative()(x))
        known = self.fields.known(x) - 2 * stretch - np.log(lag)
        return np.c_[self.fields.precision.values(u), known], np.c_[self.fields.density.values(u), -stretch]

    def _derivatives(self, s: Array, lag: float) -> Array:
        """The fields after g that the expansion for short lags needs, with a column for every coefficient."""
        step = min(2e-5, s[0])
        parts = [self._series(s + k * step, lag) for k in (-1, 0, 1)]
        g = np.array([np.c_[a[:, :-1], 0 * b[:, :-1], a[:, -1]] for a, b in parts])
        height = np.array([np.c_[0 * a[:, :-1], b] for a, b in parts])
        c = height - g / 2
        slopes = (c[2] - c[0]) / (2 * step), (g[2] - g[0]) / (2 * step)
        return np.vstack([height[1], *slopes, (c[2] - 2 * c[1] + c[0]) / step**2])

    def _term(self, points: _Points, cells: int, lag: float, short: bool, own: tuple[Array, Array]) -> Term:
        s, cell = quadrature(cells, NODES)[0], Splines(cells, False).cell(points.s)
        g, rest = self._series(s, lag)
        rest = self._derivatives(s, lag) if short else rest
        floats = [np.r_[g[:, -1], rest[:, -1]], g[:, :-1], rest[:, :-1], points.pairs.weight]
        floats += [lagrange(gauss_rule(NODES)[0], points.within(cells)), np.array([self.floor]), own[0]]
        sizes = [short, 1 + len(rest) // len(g), self.fields.split]
        return Term(*bundle(floats, [sizes, points.start, points.end, cell, own[1]]), points.order)

    def short(self, pairs: Pairs, cells: int) -> Term:
        """By the expansion for short lags."""
        points, unit = _Points.of(pairs), pairs.lag.max()
        powers = np.linalg.inv(polynomial.polyvander(gauss_rule(NODES)[0], NODES - 1))
        partial = polynomial.polyvander(points.within(cells), NODES) @ polynomial.polyint(powers, lbnd=-1)
        lags, half = points.pairs.lag / unit, 0.5 / cells
        floats = [lags, -np.log(2 * np.pi * lags) / 2, half * gauss_rule(NODES)[1], half * partial]
        return self._term(points, cells, unit, True, bundle(floats, [[0 if self.fields.periodic else 2]]))

    def spectral(self, pairs: Pairs, cells: int) -> Term:
        """By the spectral sum, for lags within WIDEST_RATIO of one another."""
        points, splines = _Points.of(pairs), Splines(cells, self.fields.periodic)
        lags, which = np.unique(points.pairs.lag, return_inverse=True)
        poles, residues = partial_fractions(lags / lags[0])
        cell = splines.cell(points.s)
        offset = (cell[points.end] - cell[points.start]) % cells
        first = np.flatnonzero(np.r_[True, (np.diff(points.start) != 0) | (np.diff(which) != 0)])
        nearest, farthest = np.minimum.reduceat(offset, first), np.maximum.reduceat(offset, first)
        runs = np.c_[which[first], first, np.r_[first[1:], len(pairs)], nearest, farthest]

        # Numbering a circle's splines from both sides of one point keeps its matrices banded.
        size, width = splines.size, 10 if splines.periodic else 5
        place = np.arange(size)
        if splines.periodic:
            place = np.minimum(2 * place, 2 * (size - place) - 1)
        local = place[splines.index(np.arange(cells))]
        slots = _slots(local[:, :, None], local[:, None, :], width + 1)
        needed = _needed(cell[points.start[first]], farthest, cells)
        row, column = np.nonzero(needed)
        row, column = place[row % size], place[(row + column - 5) % size]
        furthest = np.arange(size) + width
        np.maximum.at(furthest, np.minimum(row, column), np.maximum(row, column))
        reaches = np.maximum.accumulate(furthest) - np.arange(size)
        reach = reaches.max()
        sources = _slots(row, column, width + 1 + reach) + width
        memory = 128.0 * (size * (3 * width + reach) * (len(poles) + 1) + len(lags) * needed.size)
        require_memory(2 * memory, f"the likelihood with {size} splines", "use a longer lag or fewer splines")

        s, weights = quadrature(cells, NODES)
        occupancy = np.bincount(cell[points.start], points.pairs.weight, cells).clip(0).repeat(NODES) + 1e-12
        floats = [weights, splines.local(s), splines.local(s, 1), occupancy / occupancy.sum()]
        floats += [poles.view(float), residues.view(float), splines.local(points.s)]
        middle = splines.index(np.arange(cells)) - 2
        middle = middle % cells if splines.periodic else middle.clip(0, cells - 1)
        sizes = [cells, size, width, reach, needed.shape[1]]
        own = bundle(floats, [sizes, slots, runs, middle, np.flatnonzero(needed), sources, reaches])
        return self._term(points, cells, lags[0], False, own)


def _slots(row: Array, column: Array, length: int) -> Array:
    """Where entries of a symmetric matrix lie when each row is stored from its diagonal on."""
    return np.minimum(row, column) * length + np.abs(row - column)


def _needed(base: Array, farthest: Array, cells: int) -> Array:
    """(spline, offset + 5): the entries of E that pairs from these cells to these offsets read."""
    most = np.full(cells, -1)
    np.maximum.at(most, base, farthest)
    columns = np.arange(most.max() + 2 * NODES - 1) - 5
    needed = np.zeros((cells + 5, len(columns)), bool)
    for a in range(NODES):
        needed[a : a + cells] |= (most[:, None] >= 0) & (columns >= -a) & (columns <= most[:, None] + 5 - a)
    return needed
