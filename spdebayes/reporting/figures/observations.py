"""A model's data, drawn on the scale of its curve or against its predictions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spdebayes.analysis.goodness import TableProblem
from spdebayes.core.arrays import Array
from spdebayes.reporting.figures import style

_MOST_POINTS = 15_000
_MOST_VECTOR_POINTS = 1500
"""Beyond this, points are embedded as an image, which keeps files small."""


def scatter(ax: Axes, x: Array, y: Array, name: str, *, faint: bool = True, **options: object) -> None:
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


def rug(ax: Axes, x: Array, height: float = 0.0) -> None:
    """Of many values, evenly spaced ranks are marked, which keeps the extremes and the gaps."""
    looks: dict[str, Any] = {
        "marker": "|",
        "markeredgewidth": 0.6,
        "markersize": 12,
        "transform": ax.get_xaxis_transform(),
    }
    x = np.unique(x)
    if len(x) > _MOST_POINTS:
        x = x[np.linspace(0, len(x) - 1, _MOST_VECTOR_POINTS).astype(int)]
    scatter(ax, x, np.full(len(x), height), "_rug", **looks)


def _trials(problem: TableProblem) -> Array:
    return np.ones(len(problem.x)) if problem.data.exposure is None else problem.data.exposure


def _responses(ax: Axes, problem: TableProblem) -> None:
    seen = _trials(problem) > 0
    scatter(ax, problem.x[seen, 0], problem.y[seen] / _trials(problem)[seen], "data")


def _proportions(ax: Axes, problem: TableProblem) -> None:
    """Successes over trials, in groups of neighbouring x that hold about as many rows each."""
    x, trials = problem.x[:, 0], problem.data.weigh(_trials(problem))
    groups = int(np.clip(np.sqrt(trials.sum()) / 2, 3, 60))
    group = np.searchsorted(np.unique(np.quantile(x, np.arange(1, groups) / groups)), x)
    total, place, successes = (
        np.bincount(group, w) for w in (trials, trials * x, problem.data.weigh(problem.y))
    )
    seen = total > 0
    scatter(ax, place[seen] / total[seen], successes[seen] / total[seen], "proportion in the data, grouped")
    if problem.data.exposure is None:
        for outcome in (0, 1):
            rug(ax, x[problem.y == outcome], outcome)


def _histogram(ax: Axes, problem: TableProblem) -> None:
    x, (low, high) = problem.x[:, 0], problem.window[0]
    bins, distinct = int(np.clip(3 * len(x) ** (1 / 3), 5, 150)), np.unique(x)
    edges = np.linspace(low, high, bins + 1)
    # Of rounded data, bins that held unequal numbers of the possible values would show a false comb.
    unit = np.median(np.diff(distinct)) if 1 < len(distinct) < len(x) / 2 else 0.0
    if ax.get_xscale() != "linear":  # the bins are even as they are seen
        scale = ax.xaxis.get_transform()
        first, last = scale.transform(distinct[[0, -1]])
        edges = scale.inverted().transform(np.linspace(first, last, bins + 1))
        if unit:
            edges = distinct[0] + unit * (np.unique(np.round((edges - distinct[0]) / unit)) - 0.5)
            edges[-1] += unit
    elif unit > (edges[1] - low) / 20:
        width = unit * max(1, round((edges[1] - low) / unit))
        edges = np.arange(distinct[0] - unit / 2, distinct[-1] + width, width)
    weights = problem.data.weigh()
    heights = np.histogram(x, edges, weights=weights)[0] / np.diff(edges)
    heights /= weights.sum() if problem.likelihood.IS_NORMALISED else 1
    ax.stairs(heights, edges, **style.OUTLINE)
    rug(ax, x)


_UNDER_CURVE: dict[str, Callable[[Axes, TableProblem], None]] = {
    "mean": _responses,
    "rate": _responses,
    "probability": _proportions,
    "intensity": _histogram,
    "density": _histogram,
}


def under_curve(ax: Axes, problem: TableProblem) -> None:
    _UNDER_CURVE[problem.likelihood.CURVE](ax, problem)


def on_map(ax: Axes, problem: TableProblem) -> None:
    """Where the data lie; for a binary response, with its outcome."""
    x = problem.x
    edged: dict[str, Any] = {
        "markeredgewidth": 0.4 * (len(x) <= _MOST_VECTOR_POINTS),
        "faint": len(x) > _MOST_VECTOR_POINTS,
    }
    if problem.likelihood.LINK == "logit" and problem.data.exposure is None:
        for outcome, fill, edge in ((0, "white", style.INK), (1, style.INK, "white")):
            east, north = x[problem.y == outcome].T
            scatter(ax, east, north, f"outcome {outcome}", color=fill, markeredgecolor=edge, **edged)
    else:
        scatter(ax, x[:, 0], x[:, 1], "data", color=style.INK, markeredgecolor="white", **edged)


def residuals(y: Array, predictions: Array, standardised: Array) -> Figure:
    """A forward model's data against the posterior mean of its predictions, and what that leaves."""
    figure, (left, right) = style.panels(2, columns=2, height=3.2)
    scatter(left, predictions, y, "data")
    left.axline((predictions.mean(),) * 2, slope=1, **style.EXACT)
    style.label(left, "prediction", "data")
    scatter(right, np.arange(len(y)), standardised, "residuals")
    right.axhspan(-2, 2, **style.OUTER)
    style.label(right, "row", "residual / noise sd")
    return figure
