"""One diffusion: its coefficients, its invariant density and the spectrum of its generator."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from spdebayes.core.arrays import Array
from spdebayes.core.digits import apart
from spdebayes.core.errors import InputError
from spdebayes.models.diffusion.piecewise import Function, Interval, Piecewise, quadrature
from spdebayes.models.diffusion.splines import Splines

MAX_CELLS = 1536
_DEGREE = 9
_LEAST_CELLS, _CELLS_PER_STEP = 96, 3
_NEGLIGIBLE = 36.0  # a mode is dropped once it has decayed by exp(-36)
_DEEPEST = 600.0  # exp(-600) still leaves room for products


def _require_interval(interval: Interval) -> None:
    if len(interval) != 2 or not -np.inf < interval[0] < interval[1] < np.inf:
        raise InputError(f"the interval is {interval}; give two finite ends, the lower one first")


def _require_lag(lag: ArrayLike) -> None:
    if not np.all(np.isfinite(lag) & np.greater(lag, 0)):
        raise InputError(f"a lag is {np.min(lag):g}; it must be positive and finite")


@dataclass(frozen=True, eq=False)
class Process:
    """dX = b dt + sigma dW on an interval, with reflecting ends or as a circle, in any units.

    `log_precision` is g = ln sigma**-2, and `log_density` is H, the log of the invariant density up to
    a constant. Both map arrays to arrays.
    """

    log_precision: Function
    log_density: Function
    interval: Interval = (0.0, 1.0)
    periodic: bool = False

    def __post_init__(self) -> None:
        _require_interval(self.interval)

    @classmethod
    def from_coefficients(
        cls, sigma: Function, drift: Function, interval: Interval = (0.0, 1.0), periodic: bool = False
    ) -> "Process":
        """The process with these coefficients: H = g + int 2 b / sigma**2."""
        _require_interval(interval)
        if not np.all(sigma(np.linspace(*interval, 4097)) > 0):
            raise InputError(f"sigma must be positive on all of [{interval[0]:g}, {interval[1]:g}]")
        work = Piecewise.of(lambda x: 2 * drift(x) / sigma(x) ** 2, interval).integral()
        if periodic and abs(work.end) > 1e-6 * (1 + np.abs(work.coefficients[0]).max()):
            raise InputError(
                f"drift / sigma**2 integrates to {work.end / 2:.3g} round the circle; "
                "it must integrate to 0, as a driven rotor is not reversible"
            )

        def log_precision(x: Array) -> Array:
            return np.broadcast_to(-2 * np.log(sigma(x)), np.shape(x))

        return cls(log_precision, lambda x: log_precision(x) + work(x), interval, periodic)

    def inside(self, x: ArrayLike) -> Array:
        """Points of the interval. Angles are wrapped onto it; any other point outside it is refused."""
        x, (lower, upper) = np.asarray(x, dtype=float), self.interval
        slack = 1e-9 * (upper - lower)
        outside = ~((lower - slack <= x) & (x <= upper + slack))
        if outside.any() and not (self.periodic and np.isfinite(x).all()):
            point, first, last = apart(x[outside].flat[0], lower, upper)
            raise InputError(f"x = {point} is outside [{first}, {last}]; stay within it")
        return np.where(outside, lower + (x - lower) % (upper - lower), x) if outside.any() else x

    def sigma(self, x: ArrayLike) -> Array:
        return np.exp(-self.log_precision(self.inside(x)) / 2)

    def drift(self, x: ArrayLike) -> Array:
        slope = Piecewise.of(lambda t: self.log_density(t) - self.log_precision(t), self.interval)
        return self.sigma(x) ** 2 * slope.derivative()(self.inside(x)) / 2

    @cached_property
    def _log_normaliser(self) -> float:
        nodes, weights = quadrature(512, 8, self.interval)
        values = self.log_density(nodes)
        return float(values.max() + np.log(weights @ np.exp(values - values.max())))

    def density(self, x: ArrayLike) -> Array:
        """The invariant density mu."""
        log_density = self.log_density(self.inside(x)) - self._log_normaliser
        return np.exp(np.maximum(log_density, -_DEEPEST))

    @cached_property
    def lamperti(self) -> Piecewise:
        """z(x) = int dx / sigma, the coordinate in which the noise is a standard Brownian motion."""
        return Piecewise.of(lambda x: 1 / self.sigma(x), self.interval).integral()

    def lamperti_drift(self, x: ArrayLike) -> Array:
        """The drift of z at x: sigma (H' - g' / 2) / 2."""
        log_density = Piecewise.of(lambda t: self.log_density(t) - self.log_precision(t) / 2, self.interval)
        return self.sigma(x) * log_density.derivative()(x) / 2

    def steps(self, lag: float) -> float:
        """R, the length of the interval in standard deviations of one step."""
        _require_lag(lag)
        return self.lamperti.end / math.sqrt(lag)

    @cached_property
    def mesh(self) -> Piecewise:
        """A map onto [0, 1]. Its equal cells are short where sigma is small, and nowhere long."""
        length, width = self.lamperti.end, self.interval[1] - self.interval[0]
        return Piecewise.of(
            lambda x: 0.75 / (length * self.sigma(x)) + 0.25 / width, self.interval
        ).integral()

    def spectrum(self, lag: float | None = None, cells: int | None = None) -> "Spectrum":
        """The eigenpairs of the generator, resolved well enough for transitions over `lag` or longer."""
        if cells is None:
            cells = max(_LEAST_CELLS, int(_CELLS_PER_STEP * self.steps(lag)) if lag is not None else 0)
        if cells > MAX_CELLS:
            raise InputError(
                f"the spectrum would need {cells} cells, past the limit of {MAX_CELLS}; use a longer lag"
            )
        return Spectrum.of(self, Splines(cells, self.periodic, _DEGREE))

    def transition_density(self, lag: float, x: ArrayLike, y: ArrayLike) -> Array:
        """p(lag, x, y), the density of X(lag) at y given X(0) = x."""
        return self.spectrum(lag).ratio(lag, x, y) * self.density(y)


@dataclass(frozen=True, eq=False)
class Spectrum:
    """-L u_j = k_j u_j with 0 = k_0 < k_1 <= ..., and u_j orthonormal in L2(mu).

    L f = (a f')' / mu with a = sigma**2 mu / 2. The Galerkin pairs are accurate up to j of about half the
    number of cells.
    """

    process: Process
    splines: Splines
    rates: Array
    """k_j. The eigenvalues of L are their negatives, and the relaxation times their reciprocals."""
    vectors: Array
    """(spline, j)."""

    @classmethod
    def of(cls, process: Process, splines: Splines) -> "Spectrum":
        from scipy.linalg import eigh

        s, weights = quadrature(splines.cells, splines.degree + 3)
        x = process.mesh.inverse(s)
        stretch = process.mesh.derivative()(x)
        mass = weights * process.density(x) / stretch
        stiffness = mass * (process.sigma(x) * stretch) ** 2 / 2
        gram, energy = splines.gram(splines.local(s), mass), splines.gram(splines.local(s, 1), stiffness)
        # Inverting about a shift gives the slow modes, which matter, full relative accuracy.
        shift = 100 / process.lamperti.end**2
        inverse, vectors = eigh(gram, energy + shift * gram, check_finite=False)
        inverse, vectors = inverse[::-1], vectors[:, ::-1]
        resolved = inverse > 1e-13 * inverse[0]
        rates, vectors = 1 / inverse[resolved] - shift, vectors[:, resolved] / np.sqrt(inverse[resolved])
        # The slowest rate behind a high barrier is lost in that subtraction, but not in int a u'^2.
        rates[1:5] = stiffness @ splines.combine(vectors[:, 1:5], s, 1) ** 2
        rates[0] = 0.0
        return cls(process, splines, rates, vectors * np.where(vectors[0] < 0, -1, 1))

    def alive(self, lag: float) -> int:
        """How many modes have not died out after this lag."""
        return int(np.searchsorted(self.rates, _NEGLIGIBLE / lag))

    def eigenfunctions(self, x: ArrayLike, count: int | None = None, derivative: int = 0) -> Array:
        """(points, count): u_0 = 1, u_1, ... at x, or their first or second derivatives."""
        x, mesh = np.ravel(self.process.inside(x)), self.process.mesh
        s, vectors = mesh(x), self.vectors[:, :count]
        values = self.splines.combine(vectors, s, derivative)
        if derivative:
            values *= mesh.derivative()(x)[:, None] ** derivative
        if derivative == 2:
            values += self.splines.combine(vectors, s, 1) * mesh.derivative().derivative()(x)[:, None]
        return values

    def _decayed(self, lag: ArrayLike, x: ArrayLike) -> Array:
        _require_lag(lag)
        count = self.alive(np.min(lag))
        return self.eigenfunctions(x, count) * np.exp(-np.ravel(lag)[:, None] * self.rates[:count])

    def ratio(self, lag: ArrayLike, x: ArrayLike, y: ArrayLike) -> Array:
        """q = p / mu(y) = sum_j exp(-k_j lag) u_j(x) u_j(y), pair by pair. Its error is absolute."""
        lag, x, y = np.broadcast_arrays(lag, x, y)
        start = self._decayed(lag, x)
        return (start * self.eigenfunctions(y, start.shape[1])).sum(1).reshape(x.shape)

    def ratio_matrix(self, lag: float, x: ArrayLike, y: ArrayLike) -> Array:
        """q for every x (rows) and every y (columns)."""
        start = self._decayed(lag, x)
        return start @ self.eigenfunctions(y, start.shape[1]).T

    def distribution(self, lag: ArrayLike, x: Array, y: Array) -> Array:
        """P(X(lag) <= y | X(0) = x), pair by pair."""
        start, cells = self._decayed(lag, x), 16 * self.splines.cells
        s, weights = quadrature(cells, 2)
        nodes = self.process.mesh.inverse(s)
        mass = weights * self.process.density(nodes) / self.process.mesh.derivative()(nodes)
        terms = mass[:, None] * self.splines.combine(self.vectors[:, : start.shape[1]], s)
        below = np.vstack([np.zeros(start.shape[1]), np.cumsum(terms, 0)[1::2]])
        position = self.process.mesh(y) * cells
        cell = np.clip(position.astype(int), 0, cells - 1)
        left, right = (np.einsum("ij,ij->i", start, below[edge]) for edge in (cell, cell + 1))
        return left + (position - cell) * (right - left)
