"""One axis of a smooth: cubic B-splines on even cells across the data, and on growing ones beyond them."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.engine.latent.design import Run
from spdebayes.kernels.latent.splines import splines
from spdebayes.models.formula.settings import AxisSettings, Warp

BEYOND = 0.6
"""By default a smooth reaches this share of the data's range beyond each end."""
_MOST_OUTER_CELLS = 128


def warped(warp: Warp | None, x: Array) -> Array:
    return x if warp is None else np.arcsinh((x - warp.origin) / warp.scale)


@dataclass(frozen=True, eq=False)
class Elements:
    """The splines' coefficients as linear finite elements, in units of one even cell."""

    knots: Array
    nodes: Array
    """Where each coefficient stands. Coefficients equal to these give the spline f(x) = x."""
    is_cyclic: bool

    @cached_property
    def masses(self) -> Array:
        gaps = np.pad(np.diff(self.nodes), 1, constant_values=float(self.is_cyclic))
        return (gaps[1:] + gaps[:-1]) / 2

    @cached_property
    def stiffness(self) -> Any:
        """The sparse matrix S of the integral of f'(x)**2."""
        from scipy import sparse

        size = len(self.nodes)
        left = np.arange(size - (not self.is_cyclic))
        ends = np.tile(left, 2), np.append(left, (left + 1) % size)
        steps = sparse.csr_array((np.repeat([-1.0, 1.0], len(left)), ends), (len(left), size))
        return steps.T @ sparse.diags_array(1 / np.append(np.diff(self.nodes), 1.0)[: len(left)]) @ steps

    @cached_property
    def eigenvalues(self) -> Array:
        """Of inv(C) S, where C is the diagonal of the masses. It stands for minus the second derivative."""
        from scipy.linalg import eigvalsh_tridiagonal

        if self.is_cyclic:
            return 2 - 2 * np.cos(2 * np.pi * np.arange(len(self.nodes)) / len(self.nodes))
        masses, matrix = self.masses, self.stiffness
        beside = matrix.diagonal(1) / np.sqrt(masses[1:] * masses[:-1])
        return np.append(
            0.0, eigvalsh_tridiagonal(matrix.diagonal() / masses, beside, lapack_driver="sterf")[1:]
        )

    @cached_property
    def _powers(self) -> list[Any]:
        from scipy import sparse

        return [sparse.diags_array(self.masses).tocoo()]

    def power(self, exponent: int) -> Any:
        """C (inv(C) S)**exponent, with its entries listed."""
        while len(self._powers) <= exponent:
            self._powers.append(
                (self.stiffness @ self._powers[-1].multiply(1 / self.masses[:, None])).tocoo()
            )
        return self._powers[exponent]


@lru_cache(maxsize=256)
def _elements(cells: int, below: tuple[int, ...], above: tuple[int, ...]) -> Elements:
    """With outer cells of these widths. Three more knots at each end complete the last splines."""
    lower, upper = (np.cumsum([*side, *(side[-1] * 2 ** np.arange(1, 4))]) for side in (below, above))
    knots = np.concatenate([-lower[::-1], np.arange(cells + 1), cells + upper]).astype(float)
    return Elements(knots, (knots[1:-3] + knots[2:-2] + knots[3:-1]) / 3, False)


@lru_cache(maxsize=32)
def _cyclic_elements(cells: int) -> Elements:
    return Elements(np.arange(-3.0, cells + 5), np.arange(float(cells)), True)


def _outer_widths(distance: float, widest: int | None) -> tuple[int, ...]:
    widths, limit = [1], math.inf if widest is None else max(widest, math.ceil(distance / _MOST_OUTER_CELLS))
    while sum(widths) < distance - 1e-6:
        widths.append(int(min(2 * widths[-1], limit)))
    return tuple(widths)


class Axis:
    """`window` is the range of the data, or one period."""

    def __init__(
        self, name: str, settings: AxisSettings, window: Array, is_cyclic: bool, beyond: float
    ) -> None:
        self.name, self.settings, self.window = name, settings, window
        self.cells, self.warp = settings.cells, settings.warp
        self._ends = warped(self.warp, window)
        self.reach = window + beyond * np.diff(window) * [-1, 1]
        if settings.reach:
            self.reach = np.quantile([*self.reach, *settings.reach], [0, 1])
        if is_cyclic:
            self.elements, self.reach = _cyclic_elements(self.cells), np.array([-np.inf, np.inf])
        else:
            low, high = self.place(self.reach)
            sides = (_outer_widths(distance, settings.widest) for distance in (-low, high - self.cells))
            self.elements = _elements(self.cells, *sides)
        self.size = len(self.elements.nodes)

    def place(self, x: Array) -> Array:
        """In cells from the window's lower end."""
        return (warped(self.warp, x) - self._ends[0]) / np.diff(self._ends) * self.cells

    def value(self, place: Array) -> Array:
        """The inverse of `place`."""
        u = self._ends[0] + place / self.cells * np.diff(self._ends)
        return u if self.warp is None else self.warp.origin + self.warp.scale * np.sinh(u)

    def cell_width(self, x: Array) -> Array:
        """At x, in its units."""
        stretch = np.ones_like(x) if self.warp is None else np.hypot(self.warp.scale, x - self.warp.origin)
        return stretch * np.diff(self._ends) / self.cells

    def runs(self, x: Array) -> list[Run]:
        place = self.place(x)
        if self.elements.is_cyclic:
            starts, values = splines(self.elements.knots, place % self.cells)
            return [Run((starts + k) % self.cells, values[:, k : k + 1]) for k in range(4)]
        slack = 1e-9 * np.diff(self.reach)
        if (far := (x < self.reach[0] - slack) | (x > self.reach[1] + slack)).any():
            raise InputError(
                f"{self.name} = {x[far][0]:.15g} lies outside the range from {self.reach[0]:.6g} to "
                f"{self.reach[1]:.6g} that this run covers; fit again with these points as --at"
            )
        return [Run(*splines(self.elements.knots, place))]
