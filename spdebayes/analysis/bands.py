"""Posterior means with pointwise and simultaneous credible bands, for any problem's curves."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.engine.threads import each, thread_count
from spdebayes.models.problem import Average, Curve, Link, Problem

_BLOCK, _PIECE = 1 << 21, 1 << 17
"""Values of a curve that are computed at once, and that are summarised at once, within the cache."""
_MOST_THREADS = 4
"""Each holds a block of every curve."""
_TINY = np.finfo(float).tiny


def _log(values: Array) -> Array:
    return np.log(np.maximum(values, 1e-300))


def _exp(values: Array) -> Array:
    return np.exp(np.minimum(values, 700))


_LINKS: dict[Link, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "identity": (np.asarray, np.asarray),
    "log": (_log, _exp),
    "logit": (lambda p: _log(p) - _log(np.maximum(1 - p, 1e-16)), lambda z: 1 / (1 + _exp(-z))),
}
"""Each with its inverse. A simultaneous band is widened on this scale, where it cannot leave the range."""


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
    link: Link = "identity"
    centre: Average = "mean"


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"level is {level}; it must lie between 0 and 1, such as 0.95")


def band(curve: Curve, level: float = 0.95) -> Band:
    return _join([_pointwise(curve, level)], level)


def bands(problem: Problem, theta: Array, x: Array | None = None, level: float = 0.95) -> list[Band]:
    """A band for each of a problem's curves, from draws (draws, mode), at x or on the problem's own grid."""
    if x is None:
        return [band(curve, level) for curve in problem.curves(theta)]
    return in_blocks(lambda part: problem.curves(theta, x[part]), len(x), len(theta), level)


def in_blocks(curves: Callable[[slice], list[Curve]], points: int, draws: int, level: float) -> list[Band]:
    """The bands of curves that are computed for a stretch of the points at a time, in bounded memory."""
    blocks = list(_stretches(points, _BLOCK // draws))
    parts: list[list[_Piece]] = [[] for _ in blocks]

    def summarise(index: int) -> None:
        parts[index] = [_pointwise(curve, level) for curve in curves(blocks[index])]

    each(summarise, len(blocks), min(thread_count(None), _MOST_THREADS))
    return [_join(list(pieces), level) for pieces in zip(*parts, strict=True)]


def _stretches(points: int, length: int) -> Iterator[slice]:
    length = max(length, 1)
    return (slice(start, start + length) for start in range(0, points, length))


@dataclass(frozen=True, eq=False)
class _Piece:
    name: str
    link: Link
    centre: Average
    columns: dict[str, Array]
    reach: Array
    """(draws,): by what factor the pointwise band must be widened to hold each draw."""


def _quantile(ranked: Array, share: float) -> Array:
    """Of each sorted row, interpolated as by `np.quantile`, which would order the rows again."""
    place = share * (ranked.shape[1] - 1)
    below, above = ranked[:, int(place)], ranked[:, min(int(place) + 1, ranked.shape[1] - 1)]
    return below + (above - below) * (place % 1)


def _pointwise(curve: Curve, level: float) -> _Piece:
    check_level(level)
    (draws, points), link = curve.values.shape, _LINKS[curve.link][0]
    summary, reach = np.empty((5, points)), np.zeros(draws)
    for part in _stretches(points, _PIECE // draws):
        values = np.ascontiguousarray(curve.values[:, part].T)
        ranked = np.sort(values)
        limits = np.array([_quantile(ranked, share) for share in ((1 - level) / 2, 0.5, (1 + level) / 2)])
        summary[:, part] = *limits, *_moments(ranked, limits[1])
        lower, median, upper = link(limits)
        offsets = link(values) - median[:, None]
        for width in (lower - median, upper - median):
            inverse = np.divide(1, width, out=np.zeros_like(width), where=np.abs(width) > _TINY)
            reach = np.fmax(reach, np.fmax.reduce(offsets * inverse[:, None]))
    columns = dict(zip(("lower", "median", "upper", "mean", "sd"), summary, strict=True)) | {"x": curve.x}
    columns |= {} if curve.truth is None else {"truth": curve.truth}
    return _Piece(curve.name, curve.link, curve.centre, columns, reach)


def _moments(ranked: Array, median: Array) -> tuple[Array, Array]:
    """The mean and sd of each sorted row, which is overwritten. Scaled by its range, no square overflows."""
    unit = np.maximum(ranked[:, -1] - ranked[:, 0], _TINY)
    ranked -= median[:, None]
    ranked *= 1 / unit[:, None]
    mean = ranked.mean(1)
    variance = np.einsum("ij,ij->i", ranked, ranked) / ranked.shape[1] - mean**2
    return median + unit * mean, unit * np.sqrt(variance)


def _join(pieces: list[_Piece], level: float) -> Band:
    first = pieces[0]
    columns = {key: np.concatenate([piece.columns[key] for piece in pieces]) for key in first.columns}
    factor = max(1.0, np.quantile(np.max([piece.reach for piece in pieces], axis=0), level))
    link, inverse = _LINKS[first.link]
    centre = link(columns["median"])
    for side in ("lower", "upper"):
        columns[f"simultaneous_{side}"] = inverse(centre + factor * (link(columns[side]) - centre))
    return Band(name=first.name, link=first.link, centre=first.centre, level=level, **columns)
