"""The estimator of Gobet, Hoffmann and Reiss (Ann. Statist. 32, 2004).

It estimates the invariant density mu and the slowest eigenpair L u = lambda u in J cosines, and solves

    sigma**2 = 2 lambda int_0^x u mu / (u' mu),    b = (lambda u - sigma**2 u'' / 2) / u'.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from spdebayes.analysis.diffusion import arguments
from spdebayes.core.arrays import Array
from spdebayes.core.errors import UnreliableError
from spdebayes.core.results import HIDDEN, Result
from spdebayes.kernels.cosines import cosine_table
from spdebayes.models.diffusion.piecewise import Interval, Piecewise

MAX_TERMS = 256
WINDOW = (0.1, 0.9)
"""The default [alpha, beta], in fractions of the interval. At the walls u' is 0, and nothing can be said."""
_BLOCK = 4096


@dataclass(frozen=True, repr=False, eq=False)
class SpectralEstimate(Result):
    terms: int
    """J, the number of cosines, the constant among them."""
    relaxation_time: float
    """-1 / lambda."""
    clipped_share: float
    """Of the points, where u' or mu was below its own noise and was raised to it."""
    x: Array = field(metadata=HIDDEN)
    sigma_squared: Array = field(metadata=HIDDEN)
    drift: Array = field(metadata=HIDDEN)
    density: Array = field(metadata=HIDDEN)


@dataclass(frozen=True, eq=False)
class CosineMoments:
    """All that the estimator reads of a series. Those for fewer cosines are the leading blocks."""

    gram: Array
    """The mean of f(X_i) f(X_i)^T, with half weight on the first and the last value."""
    lagged: Array
    """The mean of f(X_i) f(X_(i+1))^T, symmetrised."""
    n: int
    lag: float
    interval: Interval

    @classmethod
    def of(cls, unit: Array, lag: float, interval: Interval, terms: int) -> "CosineMoments":
        """From a path scaled to [0, 1]."""
        gram, lagged, n = np.zeros((terms, terms)), np.zeros((terms, terms)), len(unit) - 1
        for first in range(0, n, _BLOCK):
            f = cosine_table(np.cos(np.pi * unit[first : first + _BLOCK + 1]), terms)
            gram += f @ f.T - (np.outer(f[:, 0], f[:, 0]) + np.outer(f[:, -1], f[:, -1])) / 2
            lagged += f[:, :-1] @ f[:, 1:].T
        return cls(gram / n, (lagged + lagged.T) / (2 * n), n, lag, interval)

    def _slowest(self, terms: int) -> tuple[float, Array]:
        """exp(lambda lag), and the coefficients of u with unit norm in the empirical law."""
        weights, axes = np.linalg.eigh(self.gram[:terms, :terms])
        if weights[0] < 1e-12 * weights[-1]:
            raise UnreliableError(
                f"the path covers too little of the interval for {terms} cosines; "
                "give fewer terms or a narrower interval"
            )
        whiten = axes / np.sqrt(weights)
        decays, vectors = np.linalg.eigh(whiten.T @ self.lagged[:terms, :terms] @ whiten)
        if not 0 < decays[-2] < 1:
            raise UnreliableError(
                f"the slowest mode has the correlation {decays[-2]:.3g} at this lag, and no diffusion's "
                "is negative; give a longer series or a shorter lag"
            )
        return decays[-2], whiten @ vectors[:, -2]

    def supported_terms(self) -> int:
        """The J that Schwarz's criterion prefers. A cosine that neither mu nor u needs adds about
        chi-squared / n to each: to the squared norm of mu, and to the correlation of u."""
        decays, gains = [], []
        for j in range(1, len(self.gram)):
            with suppress(UnreliableError):
                decays.append(decay := self._slowest(j + 1)[0])
                rise = (decay - decays[-2]) * decay / (1 - decay**2) if len(decays) > 1 else 0.0
                gains.append((j + 1, self.n * (rise + self.gram[0, j] ** 2) - math.log(self.n)))
        return gains[int(np.argmax(np.cumsum([gain for _, gain in gains])))][0] if gains else 2

    def estimate(self, terms: int, x: Array) -> SpectralEstimate:
        decay, coefficients = self._slowest(terms)
        eigenvalue, width = math.log(decay) / self.lag, self.interval[1] - self.interval[0]
        # The true u is monotone. Of its two signs, take the one that rises: against cos(pi x), which falls.
        coefficients *= -np.sign(self.gram[1, :terms] @ coefficients)

        def series(weights: Array, t: Array) -> Array:
            return weights @ cosine_table(np.cos(np.pi * t), terms)

        at, means = (x - self.interval[0]) / width, self.gram[0, :terms]
        u = Piecewise.of(lambda t: series(coefficients, t), (0.0, 1.0))
        flux = Piecewise.of(lambda t: series(coefficients, t) * series(means, t), (0.0, 1.0)).integral()
        raw_slope, raw_density = u.derivative()(at), series(means, at)
        # These are about the standard errors. They vanish as n grows, so the estimator stays consistent.
        slope = np.maximum(raw_slope, np.pi * math.sqrt(terms**3 / (3 * self.n)))
        density = np.maximum(raw_density, math.sqrt(terms / self.n))
        variance = np.maximum(2 * eigenvalue * flux(at) / (slope * density), 0)
        drift = (eigenvalue * u(at) - variance * u.derivative().derivative()(at) / 2) / slope
        return SpectralEstimate(
            terms=terms,
            relaxation_time=-1 / eigenvalue,
            clipped_share=float(np.mean((slope > raw_slope) | (density > raw_density))),
            x=x,
            sigma_squared=variance * width**2,
            drift=drift * width,
            density=np.maximum(raw_density, 0) / width,
        )


def most_terms(n: int) -> int:
    """The largest J worth trying. The best grows like n**(1 / (2s + 3)), with s >= 2."""
    return math.ceil(4 * n ** (1 / 7))


def spectral_estimate(
    path: ArrayLike,
    lag: float,
    *,
    terms: int | None = None,
    interval: Interval = (0.0, 1.0),
    x: ArrayLike | None = None,
) -> SpectralEstimate:
    """Estimate sigma**2 and b of a reflected diffusion from X(0), X(lag), ..., at the points x.

    By default the data choose the number of terms, and x covers the central 80% of the interval.
    """
    interval = arguments.ends("interval", interval)
    unit, lag = arguments.unit_path(path, interval), arguments.positive("lag", lag)
    points = np.interp(np.linspace(*WINDOW, 201), (0, 1), interval) if x is None else x
    most = most_terms(len(unit)) if terms is None else arguments.whole("terms", terms, 2, MAX_TERMS)
    moments = CosineMoments.of(unit, lag, interval, most)
    chosen = moments.supported_terms() if terms is None else most
    return moments.estimate(chosen, arguments.inside("x", points, interval).ravel())
