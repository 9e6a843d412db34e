"""Checks of psi and zeta on a logarithmic grid. A grid can refute a condition, but not prove it."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.models.constants import Profile

RADII = np.logspace(-8, 6, 1401)
_STEP, _FINE_STEP = 0.02, 1e-5
_TOLERANCE = 2e-3
"""Equality is common in these conditions, and differences have errors."""


@dataclass(frozen=True, eq=False)
class Shape:
    """f, r f'/f and r**2 f''/f on `RADII`. NaN where f is not positive or rounding swamps the differences."""

    value: Array
    slope: Array
    bend: Array


def shape(function: Callable[[Array], Array]) -> Shape:
    with np.errstate(all="ignore"):
        before, here, near, after = (
            np.log(function(RADII * math.exp(h))) for h in (-_STEP, 0, _FINE_STEP, _STEP)
        )
        left, right, fine = (here - before) / _STEP, (after - here) / _STEP, (near - here) / _FINE_STEP
        trusted = (fine > np.minimum(left, right) - 1e-4) & (fine < np.maximum(left, right) + 1e-4)
        # Below a stretch of noise, a formula such as r**2 - log(1 + r**2) can look smooth and be wrong.
        noisy = ~trusted & np.isfinite(left + right) & (RADII < 1)
        trusted[: np.flatnonzero(np.convolve(noisy, np.ones(8), "same") > 6).max(initial=0)] = False
        slope = np.where(trusted & np.isfinite(left + right), (left + right) / 2, np.nan)
        return Shape(np.exp(here), slope, slope * (slope - 1) + (right - left) / _STEP)


def refuted(larger: Array, smaller: Array | float, unit: Array | float = 1.0) -> float | None:
    """A radius at which `larger >= smaller` clearly fails, if there is one. The nearest to 1 is given."""
    with np.errstate(all="ignore"):
        fails = larger - smaller < -_TOLERANCE * (unit + np.abs(larger) + np.abs(smaller))
    return float(RADII[fails][np.argmin(np.abs(np.log(RADII[fails])))]) if fails.any() else None


def _first_fault(checks: dict[str, float | None]) -> str | None:
    return next((f"{fault} at r = {r:.3g}" for fault, r in checks.items() if r is not None), None)


def psi_fault(psi: Profile) -> str | None:
    """What (W.1) asks of psi itself."""
    of = shape(psi)
    return _first_fault({"psi decreases": refuted(of.slope, 0.0), "psi is not convex": refuted(of.bend, 0.0)})


def zeta_fault(zeta: Profile) -> str | None:
    """What (W.2) asks of zeta itself."""
    return _first_fault({"zeta decreases": refuted(shape(zeta).slope, 0.0)})


def w3_fault(psi: Profile, zeta: Profile) -> str | None:
    """The three conditions of (W.3)."""
    f, g = shape(psi), shape(zeta)
    return _first_fault(
        {
            "r psi'/psi < 1 + r zeta'/zeta": refuted(f.slope, 1 + g.slope),
            "(r**2 psi'' + r psi')/psi < 3 + r**2 zeta''/zeta": refuted(f.bend + f.slope, 3 + g.bend),
            "psi is not convex in r zeta(r)": refuted(
                f.bend * (1 + g.slope), (g.bend + 2 * g.slope) * f.slope
            ),
        }
    )


def w4_limit(psi: Profile, zeta: Profile) -> float:
    """The limit of psi(z)/(z zeta(z)), which eps must stay below."""
    z = np.logspace(0, 30, 301)
    with np.errstate(all="ignore"):
        top, bottom = psi(z), z * zeta(z)
        ratio = (top / bottom)[np.isfinite(top) & np.isfinite(bottom)]
    if len(ratio) < 2 or np.isnan(ratio[-1]):
        return 0.0
    if ratio[-1] > 1.001 * ratio[-2]:
        return math.inf
    return 0.0 if ratio[-1] < 0.999 * ratio[-2] else float(ratio[-1])
