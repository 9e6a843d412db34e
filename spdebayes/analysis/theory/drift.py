"""Bounds that follow from the drift inequality (D): <h, f(theta)> <= -Phi(r), for h = theta - theta*."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from spdebayes.analysis.theory.profiles import RADII, refuted, shape
from spdebayes.core.arrays import Array
from spdebayes.core.roots import crossing, minimum
from spdebayes.models.constants import Profile

ORDERS = (2, 4, 8)
"""The moments that are reported."""
_SCALES = np.logspace(-100, 100, 2001)
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(64)


def last_root(function: Profile) -> float | None:
    """The largest root of a function that is negative near zero and positive far out, if it is so."""
    values = function(_SCALES)
    known = np.flatnonzero(np.isfinite(values))
    below = known[values[known] < 0]
    if not len(below) or below[-1] == known[-1]:
        return None
    return crossing(function, _SCALES[below[-1]], _SCALES[below[-1] + 1])


@dataclass(frozen=True, kw_only=True)
class Drift(ABC):
    n: float
    trace: float
    norm: float
    """T and q: the trace and the largest eigenvalue of Q."""

    @abstractmethod
    def phi(self, r: Array) -> Array: ...

    @abstractmethod
    def closes(self, p: float) -> bool:
        """(J): whether r**(p - 2) Phi(r) is convex in r**p, which the moment bounds need."""

    def diffusion(self, p: float) -> float:
        """D_p."""
        return (self.trace + (p - 2) * self.norm) / self.n

    def balance(self, p: float) -> float | None:
        """z_p, the largest root of Phi(z) = D_p."""
        return last_root(Profile("", lambda r: self.phi(r) - self.diffusion(p)))

    def moment(self, p: float) -> float | None:
        """(M1): a bound on (E r**p)**(1/p) under the posterior, for p >= 2."""
        return self.balance(p) if self.closes(p) else None

    def moment_path(self, p: float, start: float, times: Array) -> Array | None:
        """(M2): the solution of (z**2)' = -2 (Phi(z) - D_p) from z(0) = start bounds the chain's moment.

        With z = z_p + (start - z_p) exp(-s), the time is a smooth integral over s.
        """
        if (limit := self.moment(p)) is None:
            return None
        if abs(start - limit) < 1e-9 * limit:
            return np.full(len(times), max(start, limit))
        s = np.linspace(0, math.sqrt(math.log(abs(start - limit) / (1e-10 * limit))), 8193) ** 2
        gap = (start - limit) * np.exp(-(s[1:] + s[:-1]) / 2)
        pace = (limit + gap) * gap / (self.phi(limit + gap) - self.diffusion(p))
        elapsed = np.append(0.0, np.cumsum(pace * np.diff(s)))
        return np.where(times > 0, limit + (start - limit) * np.exp(-np.interp(times, elapsed, s)), start)

    def surplus(self, r: Array) -> Array:
        """w = n Phi - T."""
        return self.n * self.phi(r) - self.trace

    def markov(self, delta: float) -> tuple[float, float] | None:
        """The least z_p delta**(-1/p) over p >= 2, and that p. Along z = z_p, p = 2 + w(z)/q."""
        if (least := self.balance(2)) is None:
            return None

        def order(log_z: Array) -> Array:
            return np.maximum(2 + self.surplus(np.exp(log_z)) / self.norm, 2.0)

        start, level = math.log(least), -math.log(delta)
        with np.errstate(all="ignore"):
            place, value = minimum(lambda log_z: log_z + level / order(log_z), start, start + level / 2)
        p = float(order(np.array([place]))[0])
        return (math.exp(value), p) if self.closes(p) else None

    def deficit(self, edge: float) -> float:
        """W, the largest value of -w up to its last zero."""
        return max(self.trace, -minimum(self.surplus, 0.0, edge)[1])

    def radial(self, delta: float) -> float | None:
        """(R1): the R at which exp(-I(R))/(1 + w(R)/W) = delta, with I the integral of w/(q s) from z_2."""
        if (edge := self.balance(2)) is None:
            return None
        with np.errstate(all="ignore"):
            beyond = self.surplus(edge * np.logspace(0, 8, 801))
            if (beyond[1:] < (1 - 1e-9) * beyond[:-1]).any():
                return None
            deficit = self.deficit(edge)

            def spare(span: Array) -> Array:
                """-ln(bound/delta) at R = edge exp(span)."""
                integral = self.surplus(edge * np.exp(span[:, None] * (_NODES + 1) / 2)) @ _WEIGHTS * span / 2
                return (
                    integral / self.norm
                    + np.log1p(self.surplus(edge * np.exp(span)) / deficit)
                    + math.log(delta)
                )

            return edge * math.exp(crossing(spare, 0.0, 100.0))


@dataclass(frozen=True, kw_only=True)
class StrongDrift(Drift):
    """Theorem 3.1: Phi = m r**2 - beta r."""

    m: float
    beta: float

    def phi(self, r: Array) -> Array:
        return r * (self.m * r - self.beta)

    def closes(self, p: float) -> bool:
        return True

    def balance(self, p: float) -> float:
        return (self.beta + math.hypot(self.beta, 2 * math.sqrt(self.m * self.diffusion(p)))) / (2 * self.m)

    def closed_form(self, delta: float) -> float:
        """(R2)."""
        return self.balance(2) + math.sqrt(-2 * self.norm * math.log(delta) / (self.n * self.m))

    def moment_envelope(self, p: float, start: float, times: Array) -> Array:
        """(M3), which lies above (M2)."""
        limit = self.balance(p)
        rate = self.m + self.diffusion(p) / limit**2
        return np.sqrt(start**2 * np.exp(-rate * times) - limit**2 * np.expm1(-rate * times))


@dataclass(frozen=True, kw_only=True)
class WeakDrift(Drift):
    """Theorem 3.2: Phi = psi(r) + r**2/n - eps r zeta(r) - pull r/n, with pull = B + |theta*|."""

    psi: Profile
    zeta: Profile
    eps: float
    pull: float

    def phi(self, r: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.psi(r) - self.eps * r * self.zeta(r) + r * (r - self.pull) / self.n

    def closes(self, p: float) -> bool:
        gain, loss = shape(self.psi), shape(lambda r: self.eps * r * self.zeta(r))
        with np.errstate(all="ignore"):
            gained, lost = (f.value * (f.bend + (p - 3) * f.slope - 2 * (p - 2)) for f in (gain, loss))
            lost = np.where(loss.value > 0, lost, 0.0)
            return (
                refuted(gained + (p - 1) * self.pull * RADII / self.n, lost, gain.value + loss.value) is None
            )
