"""Bases of functions on an interval, a rectangle or a box, orthonormal for the uniform probability on it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, unknown
from spdebayes.core.formula import evaluate
from spdebayes.models.priors.wavelets import MAX_ORDER, periodic_wavelets

TRIGONOMETRIC = ("cosine", "sine", "fourier")
WAVELETS = {"haar": 1} | {f"db{order}": order for order in range(1, MAX_ORDER + 1)}
NAMES = (*TRIGONOMETRIC, *WAVELETS)
_BLOCK = 1 << 16
"""Entries of a design matrix held at once."""


def unit_frequencies(name: str, modes: int) -> Array:
    """Each mode's angular frequency on [0, 1]; for a wavelet, the middle of its level's band."""
    index = np.arange(modes)
    if name in WAVELETS:
        return np.where(index > 0, 1.5 * np.pi * 2 ** np.floor(np.log2(np.maximum(index, 1))), 0.0)
    return np.pi * {"cosine": index, "fourier": 2 * ((index + 1) // 2)}.get(name, index + 1)


def unit_values(name: str, u: Array, modes: int) -> Array:
    """(points, modes): a named basis on [0, 1], or a formula in k and x.

    cosine: 1, sqrt(2) cos(pi u), ...; sine: sqrt(2) sin(pi u), ...; fourier: 1, sqrt(2) cos(2 pi u),
    sqrt(2) sin(2 pi u), ...; haar and db1 to db20: 1, then periodic wavelets from coarse to fine.
    """
    if name in WAVELETS:
        return periodic_wavelets(WAVELETS[name], u, modes)
    if name not in TRIGONOMETRIC:
        if name.isidentifier():
            raise unknown("basis", name, NAMES)
        return evaluate("basis", name, k=np.arange(1.0, modes + 1), x=u[:, None])
    # Powers of exp(i pi u) cost a tenth of a cosine each, and lose only a digit or two.
    waves = np.empty((len(u), modes // 2 if name == "fourier" else modes), complex)
    waves[:] = np.exp((2j if name == "fourier" else 1j) * np.pi * u)[:, None]
    waves[:, :1] *= np.sqrt(2)
    np.cumprod(waves, axis=1, out=waves)
    if name == "sine":
        return waves.imag.copy()
    values = np.ones((len(u), modes))
    values[:, 1:] = (waves.real if name == "cosine" else waves.view(float))[:, : modes - 1]
    return values


def combined(theta: Array, values: Array) -> Array:
    """(..., points) from coefficients (..., modes) and values (points, modes).

    The draws of each point lie together in memory, which is how bands read them.
    """
    return (values @ theta.T).T if theta.ndim == 2 else theta @ values.T


class Basis(ABC):
    """Functions of x, which is (points, dimension) or, on an interval, (points,)."""

    name: str
    modes: int
    domain: Array
    """(dimension, 2): the lower and upper end along each axis."""

    @abstractmethod
    def values(self, x: Array) -> Array:
        """(points, modes)."""

    @cached_property
    def sides(self) -> Array:
        return self.domain[:, 1] - self.domain[:, 0]

    def unit(self, x: Array) -> Array:
        """(points, dimension): x with the domain mapped to the unit interval or square."""
        return (np.reshape(x, (-1, len(self.domain))) - self.domain[:, 0]) / self.sides

    def blocks(self, points: int) -> list[slice]:
        """Runs of points whose values fit in the cache."""
        step = max(256, _BLOCK // self.modes)
        return [slice(start, start + step) for start in range(0, max(points, 1), step)]

    def synthesise(self, theta: Array, x: Array) -> Array:
        """(..., points): the functions with coefficients theta (..., modes)."""
        parts = [combined(theta, self.values(x[part])) for part in self.blocks(len(x))]
        return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=-1)

    def project(self, x: Array, weights: Array) -> Array:
        """(modes,): the weighted sum of each function over the points."""
        return np.sum([weights[part] @ self.values(x[part]) for part in self.blocks(len(x))], axis=0)

    def gram(self, x: Array, weights: Array) -> Array:
        """(modes, modes): the sum of each product of two functions, with weights that are not negative."""
        total = np.zeros((self.modes, self.modes))
        for part in self.blocks(len(x)):
            scaled = self.values(x[part]) * np.sqrt(weights[part, None])
            total += scaled.T @ scaled
        return total


@dataclass(frozen=True, eq=False)
class Series(Basis):
    """A basis of `unit_values` on an interval; on more axes, the products with the lowest frequencies."""

    name: str
    modes: int
    domain: Array
    aspect: float = 1.0
    """Frequencies along the second axis count this many times over."""

    @property
    def lengths(self) -> Array:
        """The sides in coordinates where frequencies are comparable."""
        return self.sides / [1.0, self.aspect, 1.0][: len(self.domain)]

    @cached_property
    def indices(self) -> Array:
        """(dimension, modes): which function of each axis a mode is the product of."""
        found = np.arange(self.modes)[None]
        if len(self.domain) == 1:
            return found
        for _ in self.domain[1:]:
            # The pair (i, j) comes after (i + 1)(j + 1) - 1 others, so only these can be among the first.
            reach = self.modes // np.prod(found + 1, axis=0)
            further = np.arange(reach.sum()) - np.repeat(np.cumsum(reach) - reach, reach)
            found = np.vstack([np.repeat(found, reach, axis=1), further])
        squares = (unit_frequencies(self.name, self.modes)[found].T * self.lengths.max() / self.lengths) ** 2
        # Rounded, so that ties fall the same way in any units.
        return found[:, np.argsort(squares.sum(1).round(5), kind="stable")[: self.modes]]

    @cached_property
    def shape(self) -> tuple[int, ...]:
        """How many functions of each axis are in use."""
        return tuple(int(top) + 1 for top in self.indices.max(1))

    @cached_property
    def frequencies(self) -> Array:
        """(modes, dimension): angular frequencies, in radians for each unit of x."""
        return unit_frequencies(self.name, max(self.shape))[self.indices.T] / self.lengths

    def axis(self, u: Array, modes: int) -> Array:
        """(points, modes): the functions of one axis, on [0, 1]."""
        return unit_values(self.name, u, modes)

    def _axes(self, x: Array, shape: tuple[int, ...]) -> list[Array]:
        return [self.axis(u, top) for u, top in zip(self.unit(x).T, shape, strict=True)]

    def values(self, x: Array) -> Array:
        axes = self._axes(x, self.shape)
        factors = (values[:, index] for values, index in zip(axes, self.indices, strict=True))
        return axes[0] if len(axes) == 1 else reduce(np.multiply, factors)

    def moments(self, x: Array, weights: Array, shape: tuple[int, ...]) -> Array:
        """The weighted sum of every product of the axes' first functions; one column on an interval."""
        total = np.zeros((*shape, 1)[:2])
        for part in self.blocks(len(x)):
            first, *second = self._axes(x[part], shape)
            total += first.T @ (weights[part, None] * second[0] if second else weights[part, None])
        return total

    def project(self, x: Array, weights: Array) -> Array:
        return self.moments(x, weights, self.shape).reshape(self.shape)[tuple(self.indices)]

    def synthesise(self, theta: Array, x: Array) -> Array:
        if len(self.domain) != 2:
            return super().synthesise(theta, x)
        (us, rows), (vs, columns) = (np.unique(u, return_inverse=True) for u in self.unit(x).T)
        on_grid = len(us) * len(vs) <= 4 * len(x)
        if theta.ndim > 1 and not on_grid:
            return super().synthesise(theta, x)
        square = np.zeros((*theta.shape[:-1], *self.shape))
        square[..., self.indices[0], self.indices[1]] = theta
        if on_grid:
            return (self.axis(us, self.shape[0]) @ square @ self.axis(vs, self.shape[1]).T)[
                ..., rows, columns
            ]
        pairs = (self._axes(x[part], self.shape) for part in self.blocks(len(x)))
        return np.concatenate([np.einsum("ij,ij->i", first @ square, second) for first, second in pairs])


class Eigenbasis(Basis):
    """The leading eigenvectors of a covariance matrix at sites, interpolated linearly between them.

    They are orthonormal for the mean over the sites, and `variances` are the matching eigenvalues.
    """

    name = "covariance"

    def __init__(self, vectors: Array, variances: Array, sites: Array, domain: Array) -> None:
        self.vectors, self.variances, self.sites, self.domain = vectors, variances, sites, domain
        self.modes = len(variances)

    @classmethod
    def of(cls, covariance: Array, sites: Array, domain: Array, modes: int | None = None) -> "Eigenbasis":
        if covariance.shape != (len(sites), len(sites)):
            raise InputError(
                f"covariance has shape {covariance.shape} for {len(sites)} sites; give a row for each site"
            )
        if len(np.unique(sites, axis=0)) < len(sites):
            raise InputError("the sites of covariance repeat; give each site once")
        variances, vectors = spectrum("covariance", covariance)
        if modes is not None and modes > len(variances):
            raise InputError(f"modes is {modes} but covariance has rank {len(variances)}; ask for fewer")
        return cls(vectors[:, :modes] * np.sqrt(len(sites)), variances[:modes] / len(sites), sites, domain)

    def values(self, x: Array) -> Array:
        from scipy import interpolate, spatial

        sites, u = self.unit(self.sites), self.unit(x)
        values = self.vectors[spatial.KDTree(sites).query(u)[1]]
        if len(sites) <= len(self.domain) or np.linalg.matrix_rank(sites - sites[0]) < len(self.domain):
            return values
        if len(self.domain) == 1:
            order = np.argsort(sites[:, 0])
            line = interpolate.make_interp_spline(sites[order, 0], self.vectors[order], k=1)
            between = line(u[:, 0], extrapolate=False)
        else:
            between = interpolate.LinearNDInterpolator(sites, self.vectors)(u)
        return np.where(np.isnan(between), values, between)


def spectrum(key: str, matrix: Array) -> tuple[Array, Array]:
    """The positive eigenvalues of a user's symmetric matrix, largest first, and their eigenvectors."""
    if np.abs(matrix - matrix.T).max() > 1e-6 * np.abs(matrix).max():
        raise InputError(f"{key} is not symmetric; give the whole matrix, not a factor or a triangle")
    values, vectors = np.linalg.eigh((matrix + matrix.T) / 2)
    if values[-1] <= 0 or values[0] < -1e-6 * values[-1]:
        raise InputError(f"{key} has the eigenvalue {values[0]:.3g}; it must be positive semi-definite")
    keep = np.flatnonzero(values > len(values) * np.finfo(float).eps * values[-1])[::-1]
    return values[keep], vectors[:, keep]


def make_basis(name: str, modes: int, domain: Array | list[float] | None = None) -> Series:
    """A named basis, or a formula in k and x with x scaled to [0, 1], on [a, b] or [[a, b], [c, d]]."""
    if name not in NAMES:
        unit_values(name, np.array([0.5]), 1)
    return Series(name, modes, np.reshape([0.0, 1.0] if domain is None else domain, (-1, 2)).astype(float))
