"""A model's data, drawn on the scale of its curve or against its predictions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spdebayes.core.arrays import Array
from spdebayes.models.functions.function_problem import FunctionProblem
from spdebayes.reporting.figures import style

_MOST_POINTS = 15_000
_MOST_VECTOR_POINTS = 1500
"""Beyond this, points are embedded as an image, which keeps files small."""


def _scatter(ax: Axes, x: Array, y: Array, name: str, *, faint: bool = True, **options: object) -> None:
    if len(x) > _MOST_POINTS:
        # At random, since a stride could beat with the design's own period.
        kept = np.random.default_rng(0).choice(len(x), _MOST_POINTS, replace=False)
        x, y, name = x[kept], y[kept], f"{name} ({_MOST_POINTS:,} of {len(x):,})"
    crowd = max(len(x), 100) / 100
    looks = {
        "marker": "o",
        "color": style.INK,
        "markeredgewidth": 0,
        "markersize": 4 / crowd**0.2,
        "zorder": 1.5,
    }
    looks |= {"alpha": 0.55 / crowd**0.2 if faint else 0.9, "rasterized": len(x) > _MOST_VECTOR_POINTS}
    ax.plot(x, y, linestyle="none", label=name, **looks | options)  # type: ignore[arg-type]


def _rug(ax: Axes, x: Array, height: float = 0.0) -> None:
    if len(x) <= _MOST_POINTS:
        looks: dict[str, Any] = {
            "marker": "|",
            "markeredgewidth": 0.6,
            "markersize": 12,
            "transform": ax.get_xaxis_transform(),
        }
        x = np.unique(x)
        _scatter(ax, x, np.full(len(x), height), "_rug", **looks)


def _trials(problem: FunctionProblem) -> Array:
    return np.ones(len(problem.x)) if problem.data.exposure is None else problem.data.exposure


def _responses(ax: Axes, problem: FunctionProblem) -> None:
    seen = _trials(problem) > 0
    _scatter(ax, problem.x[seen, 0], problem.y[seen] / _trials(problem)[seen], "data")


def _proportions(ax: Axes, problem: FunctionProblem) -> None:
    """Successes over trials, in groups of neighbouring x that hold about as many rows each."""
    x, trials = problem.x[:, 0], problem.data.weigh(_trials(problem))
    groups = int(np.clip(np.sqrt(trials.sum()) / 2, 3, 60))
    group = np.searchsorted(np.unique(np.quantile(x, np.arange(1, groups) / groups)), x)
    total, place, successes = (
        np.bincount(group, w) for w in (trials, trials * x, problem.data.weigh(problem.y))
    )
    seen = total > 0
    _scatter(ax, place[seen] / total[seen], successes[seen] / total[seen], "proportion in the data, grouped")
    if problem.data.exposure is None:
        for outcome in (0, 1):
            _rug(ax, x[problem.y == outcome], outcome)


def _histogram(ax: Axes, problem: FunctionProblem) -> None:
    x, (low, high) = problem.x[:, 0], problem.window[0]
    edges = np.linspace(low, high, int(np.clip(3 * len(x) ** (1 / 3), 5, 150)) + 1)
    distinct = np.unique(x)
    if 1 < len(distinct) < len(x) / 2 and (unit := np.median(np.diff(distinct))) > (edges[1] - low) / 20:
        # Rounded data: bins that held unequal numbers of the possible values would show a false comb.
        width = unit * max(1, round((edges[1] - low) / unit))
        edges = np.arange(distinct[0] - unit / 2, distinct[-1] + width, width)
    weights = problem.data.weigh()
    heights = np.histogram(x, edges, weights=weights)[0] / np.diff(edges)
    heights /= weights.sum() if problem.likelihood.IS_NORMALISED else 1
    ax.stairs(heights, edges, **style.OUTLINE)
    _rug(ax, x)


_UNDER_CURVE: dict[str, Callable[[Axes, FunctionProblem], None]] = {
    "mean": _responses,
    "rate": _responses,
    "probability": _proportions,
    "intensity": _histogram,
    "density": _histogram,
}


def under_curve(ax: Axes, problem: FunctionProblem) -> None:
    _UNDER_CURVE[problem.likelihood.CURVE](ax, problem)


def on_map(ax: Axes, problem: FunctionProblem) -> None:
    """Where the data lie; for a binary response, with its outcome."""
    x = problem.x
    edged: dict[str, Any] = {
        "markeredgewidth": 0.4 * (len(x) <= _MOST_VECTOR_POINTS),
        "faint": len(x) > _MOST_VECTOR_POINTS,
    }
    if problem.likelihood.LINK == "logit" and problem.data.exposure is None:
        for outcome, fill, edge in ((0, "white", style.INK), (1, style.INK, "white")):
            east, north = x[problem.y == outcome].T
            _scatter(ax, east, north, f"outcome {outcome}", color=fill, markeredgecolor=edge, **edged)
    else:
        _scatter(ax, x[:, 0], x[:, 1], "data", color=style.INK, markeredgecolor="white", **edged)


def residuals(y: Array, predictions: Array, standardised: Array) -> Figure:
    """A forward model's data against the posterior mean of its predictions, and what that leaves."""
    figure, (left, right) = style.panels(2, columns=2, height=3.2)
    _scatter(left, predictions, y, "data")
    left.axline((predictions.mean(),) * 2, slope=1, **style.EXACT)
    style.label(left, "prediction", "data")
    _scatter(right, np.arange(len(y)), standardised, "residuals")
    right.axhspan(-2, 2, **style.OUTER)
    style.label(right, "row", "residual / noise sd")
    return figure
