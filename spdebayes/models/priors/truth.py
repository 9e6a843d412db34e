"""The true function of a simulation. Each term's is a formula in x, or coefficients in k."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.formula import Values, evaluate, sequence
from spdebayes.models.polygon import Polygon
from spdebayes.models.priors.bases import Basis, Eigenbasis, Series
from spdebayes.models.priors.quadrature import integrate_window, product

_CELLS = {1: 1 << 14, 2: 1 << 9}
"""Along each axis of the grid on which points are simulated."""


class Truth:
    """It does not depend on the data, so every redraw shares one."""

    def __init__(self, given: Values, basis: Basis, n: float) -> None:
        self.given, self.basis, self.n = given, basis, n
        self.in_k = isinstance(given, list) or re.search(r"\bk\b", str(given)) is not None
        self.coefficients = self._coefficients(basis)

    def __call__(self, x: Array) -> Array:
        """Its values at x (points, dimension). A truth in k ends with the simulated modes."""
        if self.in_k:
            return self.basis.synthesise(self.coefficients, x)
        assert not isinstance(self.given, list)
        axes = dict(zip("xy", x.T, strict=False))
        return evaluate("model.truth", self.given, finite=True, n=self.n, **axes)

    def _coefficients(self, basis: Basis) -> Array:
        if self.in_k:
            return sequence("model.truth", self.given, basis.modes, self.n)
        if isinstance(basis, Eigenbasis):
            return self(basis.sites) @ basis.vectors / len(basis.sites)
        level = 3 if basis.modes < 300 and len(basis.domain) == 1 else 1
        rule = integrate_window(basis, basis.domain, level)
        return basis.project(rule.nodes, rule.weights * self(rule.nodes)) / basis.sides.prod()

    def beyond(self, sobolev: float) -> float:
        """The sum of k**(2 sobolev) theta*_k**2 over the omitted modes, up to eight times as many."""
        basis = self.basis
        if self.in_k or not isinstance(basis, Series):
            return 0.0
        more = replace(basis, modes=max(basis.modes, min(8 * basis.modes, 4096)))
        terms = np.arange(1.0, more.modes + 1) ** (2 * sobolev) * self._coefficients(more) ** 2
        return float(terms[basis.modes :].sum())


@dataclass(frozen=True, eq=False)
class TrueSum:
    """The true f that data are drawn from: the mean, and the truth of each term in its columns of x."""

    parts: Sequence[Truth]
    columns: Sequence[list[int]]
    mean: float
    window: Array
    n: float
    polygon: Polygon | None = None
    """The part of the window in which points are scattered."""

    def __call__(self, x: Array) -> Array:
        """f at x (points, dimension)."""
        return self.mean + np.sum([f(x[:, own]) for f, own in zip(self.parts, self.columns, strict=True)], 0)

    def design(self, rng: np.random.Generator) -> Array:
        """(n, dimension): points drawn uniformly from the window."""
        return self.window[:, 0] + np.diff(self.window).T * rng.random((int(self.n), len(self.window)))

    @cached_property
    def _cells(self) -> tuple[Array, Array, float]:
        """The centres of fine cells of the window, their cumulative shares of e**f, and ln mean e**f."""
        middles = (np.arange(_CELLS[len(self.window)]) + 0.5) / _CELLS[len(self.window)]
        centres = product([low + (high - low) * middles for low, high in self.window])
        f = self(centres)
        covered = self.polygon.covered((len(middles),) * 2).ravel() if self.polygon else 1.0
        totals = np.cumsum(covered * np.exp(f - f.max()))
        return centres, totals / totals[-1], f.max() + np.log(totals[-1] / len(f))

    def log_integral(self) -> float:
        """Of e**f over the window."""
        return self._cells[2] + np.log(np.diff(self.window).prod())

    def scatter(self, rng: np.random.Generator, count: int) -> Array:
        """(count, dimension): independent points of the window, with a density proportional to e**f."""
        centres, shares, _ = self._cells
        jitter = rng.random((count, len(self.window))) - 0.5
        widths = np.diff(self.window).T / _CELLS[len(self.window)]
        x = centres[np.searchsorted(shares, rng.random(count))] + widths * jitter
        if self.polygon and (outside := ~self.polygon.contains(x)).any():
            x[outside] = self.scatter(rng, int(outside.sum()))
        return x
