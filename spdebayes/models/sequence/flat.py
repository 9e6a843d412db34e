"""What the two weakly concave models share: every mode is flat at the truth, and none is near Gaussian."""

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.formula import Values
from spdebayes.core.settings import Positive
from spdebayes.models.constants import Constants, Profile
from spdebayes.models.sequence.sequence_problem import SequenceProblem, SequenceSettings, Terms

_DATA_NODES, _POSTERIOR_NODES = 12, 25


class FlatSettings(SequenceSettings, frozen=True, kw_only=True):
    truth: Values | None = 0.0
    a: Values
    mu: Positive = 1.0


class FlatProblem(SequenceProblem):
    """The data are xbar_k = signal(theta*_k) + sqrt(q_k / (mu n)) xi_k."""

    SETTINGS = FlatSettings
    SEQUENCES = ("a",)
    POSITIVE = ("a",)
    EXACT_TERMS = 64

    @abstractmethod
    def signal(self, terms: Terms) -> Array:
        """The mean of xbar."""

    @abstractmethod
    def posterior_risk(self, terms: Terms, xbar: Array) -> Array:
        """E (theta_k - theta*_k)**2 under the posterior, for data (data sets, modes)."""

    def noise_sd(self, terms: Terms) -> Array:
        return np.sqrt(terms["prior"] / (self.settings.mu * self.n))

    def simulate(self, rng: np.random.Generator) -> Array:
        return self.signal(self.head) + self.noise_sd(self.head) * rng.standard_normal(len(self.head["k"]))

    def risk(self, terms: Terms) -> Array:
        """By quadrature, over the data and then over the posterior."""
        with np.errstate(all="ignore"):
            if "xbar" in terms:
                risk = self.posterior_risk(terms, terms["xbar"][None])[0]
            else:
                xi, weights = np.polynomial.hermite_e.hermegauss(_DATA_NODES)
                xbar = self.signal(terms) + self.noise_sd(terms) * xi[:, None]
                risk = weights @ self.posterior_risk(terms, xbar) / weights.sum()
        # Where q or a underflows, so does the mode's share.
        return np.where(np.isfinite(risk), risk, 0.0)

    def weak_constants(self, share: float) -> Constants:
        """With psi = share mu r**4/(S + r**2), by Cauchy-Schwarz, if S, the sum of a, is finite."""
        total, factor = self.over_modes(lambda terms: terms["a"]).total, share * self.settings.mu
        psi = Profile(f"{factor:g}*r**4/({total:.6g} + r**2)", lambda r: factor * r**4 / (total + r**2))
        return replace(self.prior_constants(), mu=0.0, psi=psi if np.isfinite(total) else None)


def grid_around(centre: Array, width: Array) -> Array:
    """(nodes, ...): equally spaced points within 6 widths of the centre, for the trapezoid rule."""
    return centre + width * np.linspace(-6, 6, _POSTERIOR_NODES).reshape(-1, *[1] * centre.ndim)


def average(values: Array, log_density: Array) -> Array:
    """The mean over the first axis, under a density known up to a constant."""
    weights = np.exp(log_density - log_density.max(axis=0))
    return (weights * values).sum(axis=0) / weights.sum(axis=0)
