"""The exact risk of the linear model, averaged over data sets, and the rate that its spectra imply."""

import math
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from spdebayes.core.arrays import Array
from spdebayes.core.results import Result
from spdebayes.models.problem import Problem
from spdebayes.models.sequence.linear import Linear


@dataclass(frozen=True, repr=False)
class Risk(Result):
    """E r**2 over the posterior and the data is the sum of three parts; `rms` is its root."""

    spread: float
    bias2: float
    noise: float
    rms: float


@dataclass(frozen=True, repr=False)
class Rate(Result):
    """As n grows, the radius falls like `base` to the power `exponent`."""

    regime: str
    base: str
    """Either "n" or "ln n"."""
    exponent: float


def _conjugate(problem: Problem) -> Linear | None:
    if isinstance(problem, Linear) and problem.truth is not None and problem.exact() is not None:
        return problem
    return None


def exact_risk(problem: Problem) -> Risk | None:
    """Over all modes, omitted ones too. None unless the model is linear and Gaussian, with a truth."""
    if (linear := _conjugate(problem)) is None:
        return None
    parts = [float(part.sum()) for part in linear.risk_terms(linear.head)]
    if not linear.finite:
        series, terms = linear.tail()
        parts = [
            head + series.total(tail) for head, tail in zip(parts, linear.risk_terms(terms), strict=True)
        ]
    spread, bias2, noise = parts
    return Risk(spread, bias2, noise, math.sqrt(spread + bias2 + noise))


def _slope(x: Array, y: Array) -> float | None:
    """The slope of ln y against ln x, if it is the same over each of two stretches."""
    with np.errstate(all="ignore"):
        first, second = np.diff(np.log(y)) / np.diff(np.log(x))
    return float(second) if abs(first - second) < 0.01 else None


def _decay(sequence: Array, k: Array) -> float | None:
    """p if the terms fall like k**-p, infinity if faster than any power. Rows are runs of terms."""
    level = sequence.mean(axis=1)
    if level[-1] <= 1e-100 * level[0]:
        return math.inf
    slope = _slope(k.mean(axis=1), level)
    return None if slope is None else round(-slope, 2)


def known_rate(problem: Problem) -> Rate | None:
    """The rates of Knapik, van der Vaart and van Zanten (2011, 2013), for spectra that fit them.

    With q_k ~ n**s k**(-1 - 2 alpha), theta*_k ~ k**(-1/2 - b) and lambda_k ~ k**(-2 ell), the radius is the
    larger of N**-min(b/d, 1) and n**(s/2) N**-min(alpha/d, 1/2), for N = n**(1 + s), d = 1 + 2 alpha + 2 ell.
    With lambda_k ~ exp(-c k**g) it is (ln n)**(-min(alpha, b)/g).
    """
    if (linear := _conjugate(problem)) is None:
        return None
    if linear.finite:
        return Rate("finite-dimensional", "n", -0.5) if linear.information(linear.head).all() else None
    k = np.array([1e4, 1e5, 1e6])[:, None] + np.arange(512.0)
    terms = linear.terms(k.ravel())
    prior, truth, information = (
        _decay(sequence.reshape(k.shape), k)
        for sequence in (terms["prior"], terms["truth"] ** 2, linear.far_information(terms))
    )
    sizes = np.array([1e8, 1e10, 1e12])
    first = [Linear(replace(linear.settings, n=n)).terms(np.ones(1)) for n in sizes]
    scaling = _slope(sizes, np.array([term["prior"][0] for term in first]))
    fixed = all(first[0][key] == first[-1][key] for key in ("forward", "noise", "truth"))
    if prior is None or math.isinf(prior) or truth is None or information is None:
        return None
    if scaling is None or not fixed:
        return None
    alpha, smoothness = (prior - 1) / 2, (truth - 1) / 2
    if math.isinf(information):
        return _severe(linear, min(alpha, smoothness)) if abs(scaling) < 1e-9 else None
    if not linear.information(linear.head).all():
        return None
    bias, spread = (1.0, 0.5) if information <= 0 else (smoothness / information, alpha / information)
    exponent = max(-(1 + scaling) * min(bias, 1), scaling / 2 - (1 + scaling) * min(spread, 0.5))
    regime = "coercive" if information <= 0 else "mildly ill-posed" if information > prior else "well-posed"
    return Rate(regime, "n", round(exponent, 6))


def _severe(linear: Linear, smoothness: float) -> Rate | None:
    """The power g in lambda_k ~ exp(-c k**g), read just before the terms underflow."""
    k = 2.0 ** np.arange(20)
    terms = linear.terms(k)
    with np.errstate(all="ignore"):
        depth = -np.log(linear.information(terms) / terms["prior"])
    steps = np.diff(depth[depth < 600])[-2:]
    if len(steps) < 2 or not 0 < steps[0] < steps[1]:
        return None
    return Rate(
        "severely ill-posed", "ln n", round(-smoothness / round(math.log2(steps[1] / steps[0]), 1), 6)
    )
