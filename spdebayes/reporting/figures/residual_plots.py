"""The residuals of a fit with a response."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spdebayes.analysis.goodness import RowResiduals
from spdebayes.analysis.run import Run
from spdebayes.core.arrays import Array
from spdebayes.reporting.figures import scales, style
from spdebayes.reporting.figures.chain_plots import finished
from spdebayes.reporting.figures.names import response_name
from spdebayes.reporting.figures.observations import scatter

_TAIL_RANKS, _MIDDLE_RANKS = 200, 600
"""Of many residuals, the QQ plot has so many at each end, and so many from between."""
_FEWEST_IN_A_GROUP, _MOST_GROUPS = 20, 20


def _against(ax: Axes, x: Array, residuals: Array) -> None:
    """With the means of groups of neighbours, which show a trend that a cloud of points hides."""
    scatter(ax, x, residuals, "residuals")
    ax.axhline(0, **style.EXACT)
    if (count := min(len(x) // _FEWEST_IN_A_GROUP, _MOST_GROUPS)) > 1:
        groups = np.array_split(np.argsort(x, kind="stable"), count)
        means = np.array([(np.median(x[group]), residuals[group].mean()) for group in groups])
        ax.plot(*means.T, color=style.VERMILION, linewidth=1.4, label="mean of neighbours")


def _quantiles(ax: Axes, residuals: Array) -> None:
    from scipy.special import betaincinv, ndtri

    count = len(residuals)
    ends = np.arange(min(count, _TAIL_RANKS))
    middle = np.linspace(0, count - 1, _MIDDLE_RANKS).astype(int)
    ranks = np.unique(np.concatenate([ends, middle, count - 1 - ends]))
    expected = ndtri((ranks + 0.5) / count)
    limits = (ndtri(betaincinv(ranks + 1, count - ranks, share)) for share in (0.025, 0.975))
    ax.fill_between(expected, *limits, label="95% pointwise, if the model holds", **style.INNER)
    ax.plot(expected[[0, -1]], expected[[0, -1]], **style.EXACT)
    scatter(ax, expected, np.sort(residuals)[ranks], "_ordered residuals")


def residuals(run: Run, found: RowResiduals, ax: Any = None) -> Figure:
    """Against the fitted values, against normal quantiles, and along the table."""
    figure, (left, middle, right) = style.panels(3, columns=3, height=2.6, ax=ax)
    _against(left, found.fitted, found.residual)
    scales.stretch(left, found.fitted)
    style.label(left, f"fitted {response_name(run)}", "quantile residual")
    _quantiles(middle, found.residual)
    style.label(middle, "normal quantile")
    _against(right, found.row, found.residual)
    style.label(right, "row")
    if ax is None:
        left.fill_between([], [], label="95% pointwise, if the model holds", **style.INNER)  # for the legend
    return finished(figure, run, ax, left)
