"""The prior series for g and H, and the process that their coefficients stand for.

theta lists the coefficients of g, then those of H. Both sets of functions are orthonormal for the uniform
law on the interval, so a distance between two thetas is the root mean square distance between the fields.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.polynomial import legendre

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.models.diffusion.piecewise import Function, Interval, quadrature
from spdebayes.models.diffusion.process import Process
from spdebayes.models.priors.bases import combined, unit_values
from spdebayes.models.priors.wavelets import wavelet

_DEGREE = 4  # of the polynomial that frees the ends of a cosine series
_POLYNOMIAL_SD = 2.0  # relative to the cosines of the same index


@dataclass(frozen=True, eq=False)
class Expansion:
    """Functions on [0, 1] with the prior sd of their coefficients, at scale 1."""

    values: Callable[[Array], Array]
    """Maps points to (points, functions)."""
    sd: Array
    finest: int
    """How many half waves of the finest function would fill the interval."""


NOTHING = Expansion(lambda u: np.empty((len(u), 0)), np.empty(0), 0)


def spectrum(index: Array, knee: float, decay: float) -> Array:
    """The sd of cosine j: 1 at j = 1, about level up to the knee, and falling as j**-decay beyond it."""
    return ((knee**2 + index**2) / (knee**2 + 1)) ** (-decay / 2)


def wave_numbers(modes: int, periodic: bool) -> Array:
    """1, 2, 3, ... for cosines, and 1, 1, 2, 2, ... on a circle."""
    return 1.0 + np.arange(modes) // (1 + periodic)


@cache
def waves(modes: int, decay: float, periodic: bool, free_ends: bool, knee: float) -> Expansion:
    """sqrt(2) cos(j pi u), or a Fourier series, from j = 1 on.

    Cosines are flat at the ends. `free_ends` adds a polynomial; the functions are then the principal axes
    of the resulting prior, which keeps them orthonormal and their coefficients independent.
    """
    name, sd = "fourier" if periodic else "cosine", spectrum(wave_numbers(modes, periodic), knee, decay)
    if periodic or not free_ends or modes < 2 * _DEGREE:
        return Expansion(lambda u: unit_values(name, u, modes + 1)[:, 1:], sd, modes)

    def terms(u: Array) -> Array:
        powers = legendre.legvander(2 * u - 1, _DEGREE) * np.sqrt(2 * np.arange(_DEGREE + 1) + 1)
        return np.hstack([powers[:, 1:], unit_values(name, u, modes + 1 - _DEGREE)[:, 1:]])

    nodes, weights = quadrature(modes, 12)
    triangle = np.linalg.qr(np.sqrt(weights)[:, None] * terms(nodes), mode="r")
    axes, sd, _ = np.linalg.svd(triangle * np.r_[_POLYNOMIAL_SD * sd[:_DEGREE], sd[:-_DEGREE]])
    mixing = np.linalg.solve(triangle, axes)
    mixing *= np.sign(terms(np.zeros(1)) @ mixing)
    return Expansion(lambda u: terms(u) @ mixing, np.maximum(sd, 1e-16), modes)


def with_constant(expansion: Expansion, sd: float) -> Expansion:
    def values(u: Array) -> Array:
        return np.column_stack([np.ones(len(u)), expansion.values(u)])

    return Expansion(values, np.r_[sd, expansion.sd], expansion.finest)


def interior_wavelets(order: int, levels: int, support: Interval, decay: float) -> Expansion:
    """The Daubechies wavelets supported within `support`, on the first levels that have any.

    A coefficient at level l, uniform within -+2**(-l decay) / l**2, has that bound over sqrt(3) as its sd.
    """
    length = 2 * order - 1

    def shifts(level: int) -> Array:
        return np.arange(np.ceil(support[0] * 2**level), np.floor(support[1] * 2**level) - length + 1)

    first = next((level for level in range(1, 9) if len(shifts(level))), None)
    if first is None:
        raise InputError(f"no db{order} wavelet of level 8 or less fits in model.support; widen it")
    level = np.concatenate([np.full(len(shifts(j)), float(j)) for j in range(first, first + levels)])
    shift = np.concatenate([shifts(j) for j in range(first, first + levels)])
    return Expansion(
        lambda u: 2 ** (level / 2) * wavelet(order, 2**level * u[:, None] - shift),
        2 ** (-level * decay) / level**2 / np.sqrt(3),
        2 ** (first + levels),
    )


@dataclass(frozen=True, eq=False)
class Fields:
    """g = `known` + the first series and H = the second, as functions of x in the data's units."""

    precision: Expansion
    density: Expansion
    known: Function
    interval: Interval
    periodic: bool

    @property
    def split(self) -> int:
        return len(self.precision.sd)

    @property
    def dimension(self) -> int:
        return self.split + len(self.density.sd)

    @property
    def finest(self) -> int:
        return max(self.precision.finest, self.density.finest)

    def unit(self, x: Array) -> Array:
        return (np.ravel(x) - self.interval[0]) / (self.interval[1] - self.interval[0])

    def log_precision(self, theta: Array, x: Array) -> Array:
        """(..., points) for theta (..., dimension)."""
        return self.known(x) + combined(theta[..., : self.split], self.precision.values(self.unit(x)))

    def log_density(self, theta: Array, x: Array) -> Array:
        return combined(theta[..., self.split :], self.density.values(self.unit(x)))

    def process(self, theta: Array) -> Process:
        """For draws (draws, dimension), its two fields give a row for each draw."""
        return Process(
            lambda x: self.log_precision(theta, np.ravel(x)).reshape(theta.shape[:-1] + np.shape(x)),
            lambda x: self.log_density(theta, np.ravel(x)).reshape(theta.shape[:-1] + np.shape(x)),
            self.interval,
            self.periodic,
        )

    def project(self, process: Process) -> Array:
        """The theta nearest to a process."""
        x, weights = quadrature(512, 8, self.interval)
        u, weights = self.unit(x), weights / weights.sum()
        return np.r_[
            (weights * (process.log_precision(x) - self.known(x))) @ self.precision.values(u),
            (weights * process.log_density(x)) @ self.density.values(u),
        ]
