"""Curves and densities whose truth is known, and how an estimate of one is scored.

A case is named family-truth-rows, as in gauss-sine-400 or density-claw-2000. Its name seeds its data.
"""

import zlib
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from scipy import special, stats

from spdebayes.core.arrays import Array

_BUMPS = np.array(
    [
        [0.1, 0.13, 0.15, 0.23, 0.25, 0.40, 0.44, 0.65, 0.76, 0.78, 0.81],
        [4, 5, 3, 4, 5, 4.2, 2.1, 4.3, 3.1, 5.1, 4.2],
        [0.005, 0.005, 0.006, 0.01, 0.01, 0.03, 0.01, 0.01, 0.005, 0.008, 0.005],
    ]
)
"""Places, heights and widths."""
CURVES = {
    "flat": lambda x: 0 * x,
    "line": lambda x: x,
    "sine": lambda x: np.sin(2 * np.pi * x),
    "f2": lambda x: 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10,
    "heavisine": lambda x: 4 * np.sin(4 * np.pi * x) - np.sign(x - 0.3) - np.sign(0.72 - x),
    "doppler": lambda x: np.sqrt(x * (1 - x)) * np.sin(2.1 * np.pi / (x + 0.05)),
    "bumps": lambda x: (_BUMPS[1] * (1 + np.abs((x[:, None] - _BUMPS[0]) / _BUMPS[2])) ** -4).sum(1),
}
"""f2 is Gu and Wahba's, and the last three are Donoho and Johnstone's."""
ROUGH = ("heavisine", "doppler", "bumps")
GRID_POINTS = 200


class _Mixture:
    """Of normal laws, with the methods of SciPy's laws that are needed here."""

    def __init__(self, shares: Any, means: Any, sds: Any) -> None:
        self.shares, self.means, self.sds = (np.array(values, float) for values in (shares, means, sds))

    def rvs(self, size: int, random_state: np.random.Generator) -> Array:
        part = random_state.choice(len(self.shares), size, p=self.shares / self.shares.sum())
        return self.means[part] + self.sds[part] * random_state.standard_normal(size)

    def pdf(self, x: Array) -> Array:
        return stats.norm.pdf(x[:, None], self.means, self.sds) @ self.shares

    def ppf(self, shares: Any) -> Array:
        x = np.linspace(-6, 6, 24_001)
        return np.interp(shares, stats.norm.cdf(x[:, None], self.means, self.sds) @ self.shares, x)


_SHRINKING = (2 / 3) ** np.arange(8)
DENSITIES = {
    "normal": _Mixture([1], [0], [1]),
    "skewed": _Mixture([1 / 8] * 8, 3 * (_SHRINKING - 1), _SHRINKING),
    "kurtotic": _Mixture([2 / 3, 1 / 3], [0, 0], [1, 0.1]),
    "bimodal": _Mixture([0.5, 0.5], [-1, 1], [2 / 3, 2 / 3]),
    "claw": _Mixture([0.5] + [0.1] * 5, [0, -1, -0.5, 0, 0.5, 1], [1] + [0.1] * 5),
    "lognormal": stats.lognorm(1),
    "exponential": stats.expon(),
}
"""The mixtures are numbers 1, 3, 4, 6 and 10 of Marron and Wand (1992)."""


@cache
def _moments(curve: str) -> tuple[float, float]:
    values = CURVES[curve](np.linspace(0, 1, 20_001))
    return values.mean(), values.std() or 1.0


@cache
def _quantiles(density: str, tail: float) -> Array:
    return DENSITIES[density].ppf([tail, 1 - tail])


@dataclass(frozen=True)
class Case:
    family: str
    truth: str
    rows: int

    def __str__(self) -> str:
        return f"{self.family}-{self.truth}-{self.rows}"

    @property
    def is_density(self) -> bool:
        return self.family == "density"

    def true_values(self, x: Array) -> Array:
        """The density, or the mean of y. A curve is first given mean 0 and sd 1."""
        if self.is_density:
            return DENSITIES[self.truth].pdf(x)
        mean, sd = _moments(self.truth)
        f = (CURVES[self.truth](x) - mean) / sd
        return {"gauss": f, "binary": special.expit(1.2 * f), "poisson": np.exp(1 + 0.6 * f)}[self.family]

    def sample(self, replicate: int) -> "Sample":
        rng = np.random.default_rng([zlib.crc32(str(self).encode()), replicate])
        if self.is_density:
            x = DENSITIES[self.truth].rvs(size=self.rows, random_state=rng)
            return Sample(self, x, None, np.linspace(*_quantiles(self.truth, 0.001), 1000))
        mean = self.true_values(x := rng.random(self.rows))
        if self.family == "gauss":
            y = mean + (1 / 3 if self.truth in ROUGH else 0.7) * rng.standard_normal(self.rows)
        else:
            y = (rng.random(self.rows) < mean).astype(int) if self.family == "binary" else rng.poisson(mean)
        return Sample(self, x, y, np.linspace(x.min(), x.max(), GRID_POINTS))


@dataclass(frozen=True, eq=False)
class Sample:
    case: Case
    x: Array
    y: Array | None
    grid: Array
    """Where estimates are scored: across x, or between a density's 0.1% and 99.9% quantiles."""

    def on_grid(self, x: Array, density: Array) -> Array:
        """An estimate is 0 outside its own window."""
        return np.interp(self.grid, x, density, left=0, right=0)

    def score(self, mean: Array, lower: Array | None = None, upper: Array | None = None) -> dict[str, float]:
        """The mean squared error, and any band's coverage and width: for a density, over its central 98%."""
        truth = self.case.true_values(self.grid)
        scores = {"mse": float(np.mean((mean - truth) ** 2))}
        if lower is None or upper is None:
            return scores
        low, high = _quantiles(self.case.truth, 0.01) if self.case.is_density else (-np.inf, np.inf)
        kept, covered = (low <= self.grid) & (self.grid <= high), (lower <= truth) & (truth <= upper)
        return scores | {"cover": float(covered[kept].mean()), "width": float((upper - lower)[kept].mean())}


_SMOOTH = [curve for curve in CURVES if curve not in ROUGH]
CASES = [
    Case(family, truth, rows)
    for family, truths in {
        "gauss": CURVES,
        "binary": _SMOOTH,
        "poisson": _SMOOTH,
        "density": DENSITIES,
    }.items()
    for truth in truths
    for rows in (100, 400, 2000)
]
