"""Model W4: xbar_k = G_k(theta_k) + sqrt(q_k/(mu n)) xi_k, with G_k(x) = sqrt(a_k + x**2) - sqrt(a_k)."""

import math
from dataclasses import replace

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.roots import crossing
from spdebayes.engine.target import Potential, Target
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import kernel
from spdebayes.models.constants import Constants, Profile
from spdebayes.models.sequence.flat import FlatProblem, average, grid_around
from spdebayes.models.sequence.sequence_problem import Terms

_UNSEEN_DELTA = 1e-6
"""The chance that the unseen data of omitted modes exceed the error reported for a data set."""


class PhaseRetrieval(FlatProblem):
    """The data do not see the signs of theta, and at theta* = 0 carry no information: rate n**(-1/4)."""

    TEMPLATE = """\
[model]
kind = "phase-retrieval"  # xbar = sqrt(a + theta**2) - sqrt(a) + noise: contracts like n**(-1/4)
n = 10000            # sample size
prior = "k**-4"      # eigenvalues of Q: a formula in k and n, a number or a list
a = "k**-2"          # must be summable, and fall more slowly than the prior
mu = 1.0             # the noise has variance prior / (mu n)
truth = 0.0          # the theory needs zero: otherwise -truth fits as well
modes = 20           # if omitted: enough that the modes left out do not change the answer
"""

    def information(self, terms: Terms) -> Array:
        return self.settings.mu * terms["truth"] ** 2 / (terms["a"] + terms["truth"] ** 2)

    def signal(self, terms: Terms) -> Array:
        return _forward(terms["truth"], terms["a"])

    def likelihood(self) -> Target:
        prior, a = self.prior_variance, self.head["a"]
        weight = self.n * self.settings.mu / prior
        return Target(
            np.zeros(len(prior)),
            prior,
            Potential.of(_potential, [weight, a, self.xbar], separable=True),
            log_scale=float(np.log(weight / (2 * np.pi)).sum() / 2),
            hessian=lambda x: weight * _stiffness(x, a, self.xbar),
            guess=self._most_probable(a, self.xbar),
            symmetric=True,
        )

    def _most_probable(self, a: Array, xbar: Array) -> Array:
        """The mode that is not negative: 0, or where G(x) = (n mu xbar - sqrt(a))/(n mu + 1)."""
        gain = self.n * self.settings.mu
        level = np.maximum(gain * xbar - np.sqrt(a), 0.0) / (gain + 1)
        return np.sqrt(level * (level + 2 * np.sqrt(a)))

    def posterior_risk(self, terms: Terms, xbar: Array) -> Array:
        prior, a, gain = terms["prior"], terms["a"], self.n * self.settings.mu
        centre = self._most_probable(a, xbar)
        precision = 1 + gain * _stiffness(centre, a, xbar) + np.sqrt(gain * prior / (a + prior / gain))
        width = np.sqrt(prior / precision)
        # Two wells that overlap share one grid; of two that do not, one stands for both.
        apart = centre > 6 * width
        x = grid_around(np.where(apart, centre, 0.0), np.where(apart, width, width + centre / 6))
        level = _forward(x, a)
        return average(x**2, (gain * level * (2 * xbar - level) - x**2) / (2 * prior)) + terms["truth"] ** 2

    def errors(self, terms: Terms, xbar: Array) -> Array:
        """The largest size of each mode's gradient error, for each unit of theta_k."""
        return self.settings.mu * np.abs(xbar - self.signal(terms)) / np.sqrt(terms["a"])

    def constants(self, delta: float | None) -> Constants:
        """|Q grad(F_n - F)| <= eps r, where eps is the largest of `errors`."""
        mu, base = self.settings.mu, self.weak_constants(0.5)
        if delta is None and "xbar" in self.head:
            eps = self.over_modes(lambda terms: self.errors(terms, terms["xbar"])).largest
        elif delta is None:
            unseen = mu * self._largest_error(_UNSEEN_DELTA, head=False)
            eps = max(float(self.errors(self.head, self.xbar).max()), unseen)
        else:
            eps = mu * self._largest_error(delta, head=True)
        base = replace(base, L1=mu + eps, monotone=False, zeta=Profile("r", lambda r: r), eps=eps)
        return replace(base, psi=None, no_psi="-theta* fits as well as theta*") if base.truth_norm else base

    def _largest_error(self, delta: float, *, head: bool) -> float:
        """The 1 - delta quantile of the largest |noise_k|/sqrt(a_k), over the omitted modes or all."""
        from scipy.special import erfc

        parts = [(self.head, np.ones(len(self.xbar)))] if head else []
        if not self.finite:
            parts.append((self.tail()[1], self.tail()[0].weights))
        if not parts:
            return 0.0
        weights = np.concatenate([weights for _, weights in parts])
        with np.errstate(all="ignore"):
            sd = np.nan_to_num(np.concatenate([self.noise_sd(t) / np.sqrt(t["a"]) for t, _ in parts]))
            if not self.finite and sd[-1] > 0.5 * sd.max():
                return math.inf

            def spare(level: Array) -> Array:
                return np.log1p(-erfc(level[:, None] / (math.sqrt(2) * sd))) @ weights - math.log1p(-delta)

            return crossing(spare, 0.0, 40 * sd.max()) if sd.any() else 0.0


def _forward(x: Array, a: Array) -> Array:
    return x**2 / (np.sqrt(a + x**2) + np.sqrt(a))


def _stiffness(x: Array, a: Array, xbar: Array) -> Array:
    """The second derivative of (G(x) - xbar)**2/2."""
    square = a + x**2
    return (x**2 + (_forward(x, a) - xbar) * a / np.sqrt(square)) / square


@kernel
def _potential(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """-n F_n = sum of n mu (G(x) - xbar)**2/(2 q). Data: n mu/q, a, xbar."""
    wide_vectors()
    modes, lanes = x.shape
    value[:] = 0.0
    for k in range(modes):
        weight, a, xbar = data[k], data[modes + k], data[2 * modes + k]
        base, row = math.sqrt(a), k if value.shape[0] > 1 else 0
        for j in range(lanes):
            square = x[k, j] * x[k, j]
            root = math.sqrt(a + square)
            inverse = 1 / (root * (root + base))
            misfit = square * root * inverse - xbar
            value[row, j] += weight * misfit * misfit / 2
            gradient[k, j] = weight * misfit * x[k, j] * (root + base) * inverse
