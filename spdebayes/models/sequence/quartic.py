"""Model W6: with h = theta - theta*, F_n = sum of (mu/q) [xbar h - (h**2 - a ln(1 + h**2/a))/2]."""

from dataclasses import replace

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.target import Potential, Target
from spdebayes.kernels import calls, vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import inline, kernel
from spdebayes.models.constants import Constants
from spdebayes.models.sequence.flat import FlatProblem, average, grid_around
from spdebayes.models.sequence.sequence_problem import Terms

_ODD = tuple(2 / k for k in range(21, 1, -2))


class Quartic(FlatProblem):
    """A Gibbs posterior whose loss is quartic near the truth and quadratic far from it: rate n**(-1/6)."""

    TEMPLATE = """\
[model]
kind = "quartic"     # a loss that is flat at the truth: the posterior contracts like n**(-1/6)
n = 10000            # sample size
prior = "k**-4"      # eigenvalues of Q: a formula in k and n, a number or a list
a = "k**-2"          # mode k's loss is quartic within sqrt(a) of the truth; a must be summable
mu = 1.0             # the curvature far from the truth
truth = 0.0
modes = 20           # if omitted: enough that the modes left out do not change the answer
"""

    def information(self, terms: Terms) -> Array:
        return np.zeros_like(terms["prior"])

    def signal(self, terms: Terms) -> Array:
        return np.zeros_like(terms["prior"])

    def likelihood(self) -> Target:
        prior, a, truth = self.prior_variance, self.head["a"], self.head["truth"]
        weight = self.n * self.settings.mu / prior
        return Target(
            np.zeros(len(prior)),
            prior,
            Potential.of(_potential, [weight, a, truth, self.xbar], separable=True),
            hessian=lambda x: weight * _stiffness(x - truth, a),
            guess=truth + self._most_probable(self.head, self.xbar),
        )

    def _most_probable(self, terms: Terms, xbar: Array) -> Array:
        """The root h of h**3/(a + h**2) + (h + theta*)/(n mu) = xbar, by Newton's method."""
        a, ease = terms["a"], 1 / (self.n * self.settings.mu)
        force = xbar - ease * terms["truth"]
        size = np.abs(force)
        h = np.minimum(np.cbrt(a * size) + size, size / ease)
        for _ in range(7):
            h = h - (h * (h**2 / (a + h**2) + ease) - size) / (_stiffness(h, a) + ease)
        return np.copysign(h, force)

    def posterior_risk(self, terms: Terms, xbar: Array) -> Array:
        prior, a, gain = terms["prior"], terms["a"], self.n * self.settings.mu
        centre = self._most_probable(terms, xbar)
        # Near zero the quartic term, not the curvature, sets the width.
        precision = 1 + gain * _stiffness(centre, a) + np.sqrt(gain * prior / (a + prior / gain))
        h = grid_around(centre, np.sqrt(prior / precision))
        x = h**2 / a
        loss = a * np.where(x < 1e-4, x**2 * (1 / 2 - x / 3), x - np.log1p(x)) / 2
        pull = (h - centre) * (gain * xbar - terms["truth"] - (h + centre) / 2)
        return average(h**2, (pull - gain * loss) / prior)

    def errors(self, terms: Terms, xbar: Array) -> Array:
        return self.settings.mu * xbar

    def error_variance(self, terms: Terms) -> Array:
        return self.settings.mu * terms["prior"]

    def constants(self, delta: float | None) -> Constants:
        """Q grad(F_n - F) = mu xbar is free of theta, so zeta = 1."""
        eps = self.gradient_error(delta, self.error_variance)
        return replace(self.weak_constants(1.0), L1=9 * self.settings.mu / 8, eps=eps, eps2=eps)


def _stiffness(h: Array, a: Array) -> Array:
    """The derivative of h**3/(a + h**2)."""
    share = h**2 / (a + h**2)
    return share * (3 - 2 * share)


@inline
def _beyond_log1p(x: float) -> float:
    """x - ln(1 + x) for x >= 0. Near zero, ln(1 + x) = 2 atanh(s) avoids the cancellation."""
    s = x / (2 + x)
    return s * (x - s * s * vmath.horner(_ODD, s * s)) if x < 0.4 else x - vmath.log(1 + x)


@kernel
def _potential(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """-n F_n. Data: n mu/q, a, theta*, xbar."""
    wide_vectors()
    modes, lanes = x.shape
    if flags & calls.VALUE:
        value[:] = 0.0
    for k in range(modes):
        weight, a, truth, xbar = data[k], data[modes + k], data[2 * modes + k], data[3 * modes + k]
        if flags & calls.VALUE:
            row = k if value.shape[0] > 1 else 0
            for j in range(lanes):
                h = x[k, j] - truth
                value[row, j] += weight * (a / 2 * _beyond_log1p(h * h / a) - xbar * h)
        if flags & calls.GRADIENT:
            for j in range(lanes):
                h = x[k, j] - truth
                gradient[k, j] = weight * (h * (h * h / (a + h * h)) - xbar)
