"""Model N: with y = theta/sqrt(q), F_n = sum of xbar_k y_k - a_k y_k**2/2 - ln cosh(b_k y_k)."""

import math
from dataclasses import replace

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.core.formula import Values
from spdebayes.engine.target import Potential, Target
from spdebayes.kernels import calls, vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import inline, kernel
from spdebayes.models.constants import Constants
from spdebayes.models.sequence.sequence_problem import SequenceProblem, SequenceSettings, Terms

_SATURATED = 300.0
"""Beyond this, ln cosh is a straight line, and exp(-2 z) is about to underflow."""


class LogCoshSettings(SequenceSettings, frozen=True, kw_only=True):
    a: Values = 1.0
    b: Values = 1.0


class LogCosh(SequenceProblem):
    """An exponential family: one observation is a y + sqrt(a) xi + b s, with s = +-1 of mean tanh(b y)."""

    SETTINGS = LogCoshSettings
    SEQUENCES = ("a", "b")
    POSITIVE = ("a",)
    TEMPLATE = """\
[model]
kind = "logcosh"     # F_n = sum of xbar y - a y**2/2 - ln cosh(b y), with y = theta/sqrt(prior)
n = 1000             # sample size
prior = "k**-2"      # eigenvalues of Q: a formula in k and n, a number or a list
a = 1.0              # the Gaussian part's information
b = "k**(-2/3)"      # the nonlinear part; prior**(1/3) keeps the Laplace constants finite
truth = "k**-2"      # if omitted, with xbar given, distances are from the posterior mean
# modes = 256        # if omitted: enough that the modes left out do not change the answer
# xbar = "xbar.csv"  # the observed sample mean, as a file or a list; if omitted, simulated
"""

    def information(self, terms: Terms) -> Array:
        b = terms["b"]
        return terms["a"] + b**2 * _sech2(b * terms.get("truth", 0.0) / np.sqrt(terms["prior"]))

    def fisher(self) -> Array | None:
        return None if self.truth is None else super().fisher()

    def simulate(self, rng: np.random.Generator) -> Array:
        if self.n % 1 or self.n > 2**53:
            raise InputError(f"model.n is {self.n:g}; simulating logcosh needs a whole number below 9e15")
        a, b, y = self.head["a"], self.head["b"], self.head["truth"] / np.sqrt(self.prior_variance)
        gaussian = a * y + np.sqrt(a / self.n) * rng.standard_normal(len(y))
        return gaussian + b * (2 * rng.binomial(int(self.n), (1 + np.tanh(b * y)) / 2) / self.n - 1)

    def likelihood(self) -> Target:
        """The Gaussian takes the quadratic part and the tangent of ln cosh at the MAP.

        The potential is then of order one near the MAP, not of order n, and its differences are precise.
        """
        n, prior, b = self.n, self.prior_variance, self.head["b"]
        sd, gain = np.sqrt(prior), 1 + n * self.head["a"]
        anchor = np.clip(b * _most_probable(self.xbar, gain / n, b), -_SATURATED, _SATURATED)
        slope, scale = np.tanh(anchor), b / sd
        up, down = 1 / (1 + np.exp(-2 * anchor)), 1 / (1 + np.exp(2 * anchor))
        mean = n * (self.xbar - b * slope) / gain
        intercept = np.abs(anchor) - np.log(2 * np.maximum(up, down)) - slope * anchor
        return Target(
            sd * mean,
            prior / gain,
            Potential.of(_potential, [n, scale, anchor, up, down], separable=True),
            log_scale=float(np.sum((gain * mean**2 - np.log(gain)) / 2 - n * intercept)),
            hessian=lambda x: n * scale**2 * _sech2(scale * x),
        )

    def errors(self, terms: Terms, xbar: Array) -> Array:
        b, truth, sd = terms["b"], terms["truth"], np.sqrt(terms["prior"])
        return sd * (xbar - b * np.tanh(b * truth / sd)) - terms["a"] * truth

    def constants(self, delta: float | None) -> Constants:
        """Q grad(F_n - F) is free of theta, and sub-Gaussian with variances q (a + b**2)/n."""
        third = self.over_modes(lambda terms: np.abs(terms["b"]) ** 3 / terms["prior"])
        return replace(
            self.prior_constants(),
            L1=self.over_modes(lambda terms: terms["a"] + terms["b"] ** 2).largest,
            mu=self.over_modes(lambda terms: terms["a"]).least,
            eps2=self.gradient_error(delta, lambda terms: terms["prior"] * (terms["a"] + terms["b"] ** 2)),
            A=4 / math.sqrt(27) * third.largest,
            e1=0.0,
            e2=0.0,
        )


def _sech2(z: Array) -> Array:
    small = np.exp(-2 * np.abs(z))
    return 4 * small / (1 + small) ** 2


@kernel
def _most_probable(xbar: Array, a: Array, b: Array) -> Array:
    """The roots y of xbar = a y + b tanh(b y). From 0, Newton's method approaches each from one side."""
    y = np.zeros(len(xbar))
    for _ in range(100):
        moving = False
        for k in range(len(y)):
            slope = vmath.tanh(b[k] * y[k])
            step = (xbar[k] - a[k] * y[k] - b[k] * slope) / (a[k] + b[k] ** 2 * (1 - slope**2))
            y[k] += step
            moving |= abs(step) > 1e-10 * abs(y[k])
        if not moving:
            break
    return y


@inline
def _above_tangent(d: float, up: float, down: float) -> tuple[float, float]:
    """ln cosh(z + d) less its tangent at z, and the derivative in d. up, down = (1 +- tanh z)/2."""
    ahead, behind = (up, down) if d > 0 else (down, up)
    power, rest = vmath.exp_parts(-2 * abs(d))
    expm1 = power * rest + (power - 1)
    change = behind * expm1
    near = change > -0.5
    total = 1 + change if near else ahead + behind * (power + power * rest)
    inverse = 1 / total
    rounding = (change - (total - 1)) * inverse if near else 0.0
    value = 2 * behind * abs(d) + vmath.log(total) + rounding
    return value, math.copysign(2 * ahead * change * inverse, d)


@kernel
def _potential(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """n times the excess of ln cosh(s_k x_k) over its tangent at z_k. Data: n, s, z, up, down."""
    wide_vectors()
    modes, lanes = x.shape
    n = data[0]
    if flags & calls.VALUE:
        value[:] = 0.0
    for k in range(modes):
        scale, anchor = data[1 + k], data[1 + modes + k]
        up, down = data[1 + 2 * modes + k], data[1 + 3 * modes + k]
        if flags & calls.VALUE:
            row = k if value.shape[0] > 1 else 0
            for j in range(lanes):
                term, slope = _above_tangent(scale * x[k, j] - anchor, up, down)
                value[row, j] += n * term
                gradient[k, j] = n * scale * slope
        else:
            for j in range(lanes):
                gradient[k, j] = n * scale * (vmath.tanh(scale * x[k, j]) - (up - down))
