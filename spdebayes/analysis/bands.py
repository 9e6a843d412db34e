"""Posterior means with pointwise and simultaneous credible bands, for any problem's curves."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.models.problem import Curve, Problem

_BLOCK = 2000
"""Points whose draws are held at once."""

_Link = tuple[Callable[[Array], Array], Callable[[Array], Array]]
_IDENTITY: _Link = (np.asarray, np.asarray)
_LOG: _Link = (lambda v: np.log(np.maximum(v, 1e-300)), lambda z: np.exp(np.minimum(z, 700)))
_LOGIT: _Link = (lambda p: _LOG[0](p) - _LOG[0](np.maximum(1 - p, 1e-16)), lambda z: 1 / (1 + _LOG[1](-z)))
# A simultaneous band is widened on a scale where it cannot leave the curve's range.
_LINKS = {"probability": _LOGIT} | dict.fromkeys(
    ("rate", "intensity", "density", "sigma", "diffusivity"), _LOG
)


@dataclass(frozen=True, eq=False)
class Band:
    """One curve at `x`. `lower` to `upper` holds its value at each point with probability `level`;
    the simultaneous band holds it at all the points at once."""

    name: str
    x: Array
    mean: Array
    median: Array
    sd: Array
    lower: Array
    upper: Array
    simultaneous_lower: Array
    simultaneous_upper: Array
    level: float
    truth: Array | None = None


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"level is {level}; it must lie between 0 and 1, such as 0.95")


def band(curve: Curve, level: float = 0.95) -> Band:
    return _join([_pointwise(curve, level)], level)


def bands(problem: Problem, theta: Array, x: Array | None = None, level: float = 0.95) -> list[Band]:
    """A band for each of a problem's curves, from draws (draws, mode), at x or on the problem's own grid."""
    blocks: Iterable[Array | None] = [None] if x is None else np.split(x, range(_BLOCK, len(x), _BLOCK))
    parts = [[_pointwise(curve, level) for curve in problem.curves(theta, block)] for block in blocks]
    return [_join(list(pieces), level) for pieces in zip(*parts, strict=True)]


@dataclass(frozen=True, eq=False)
class _Piece:
    name: str
    columns: dict[str, Array]
    reach: Array
    """(draws,): by what factor the pointwise band must be widened to hold each draw."""


def _pointwise(curve: Curve, level: float) -> _Piece:
    check_level(level)
    values, link = curve.values, _LINKS.get(curve.name, _IDENTITY)[0]
    lower, median, upper = np.quantile(np.sort(values.T), [(1 - level) / 2, 0.5, (1 + level) / 2], axis=1)
    offsets = link(values) - link(median)
    widths = np.where(offsets > 0, link(upper) - link(median), link(lower) - link(median))
    ratios = np.divide(offsets, widths, out=np.zeros_like(offsets), where=np.abs(widths) > 0)
    columns = {"x": curve.x, "mean": values.mean(0), "sd": values.std(0), "lower": lower, "upper": upper}
    columns |= {"median": median} | ({} if curve.truth is None else {"truth": curve.truth})
    return _Piece(curve.name, columns, np.fmax.reduce(ratios, axis=1))


def _join(pieces: list[_Piece], level: float) -> Band:
    name = pieces[0].name
    columns = {key: np.concatenate([piece.columns[key] for piece in pieces]) for key in pieces[0].columns}
    factor = max(1.0, np.quantile(np.max([piece.reach for piece in pieces], axis=0), level))
    link, inverse = _LINKS.get(name, _IDENTITY)
    centre = link(columns["median"])
    for side in ("lower", "upper"):
        columns[f"simultaneous_{side}"] = inverse(centre + factor * (link(columns[side]) - centre))
    return Band(name=name, level=level, **columns)
