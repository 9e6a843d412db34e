"""The distance r from the centre: its moments over time, and its law with the radii."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from spdebayes.analysis.comparison import Analysis
from spdebayes.analysis.run import Run
from spdebayes.core.errors import InputError
from spdebayes.reporting.figures import style
from spdebayes.reporting.figures.chain_plots import HISTOGRAM_DRAWS, finished, histogram

_FAR = 4.0
"""A bound this many times the estimate would flatten a linear axis."""
_MARK = 0.65
"""The height of a radius, which leaves room for a legend."""


def moments(analysis: Analysis, ax: Any = None) -> Figure:
    """These describe the chains at time t, so they stand whether or not the run converged."""
    if not analysis.history:
        raise InputError("moments over time need the time of the SPDE; run with sampler.kind = 'spde'")
    figure, axes = style.panels(len(analysis.history), columns=3, height=2.9, ax=ax, sharey=True)
    drawn = []
    for panel, order in zip(axes, analysis.history, strict=True):
        time, estimate, error = order.time, style.drawable(order.estimate), 1.96 * style.drawable(order.se)
        dots = "o" if len(time) < 4 else None
        panel.plot(time, estimate, label="chains", marker=dots, **style.ESTIMATE)
        panel.fill_between(time, estimate - error, estimate + error, label="95% interval", **style.INNER)
        for name, values, looks in (
            ("exact", order.exact, style.EXACT),
            ("bound (M2)", order.bound, style.BOUND),
            ("bound (M3)", order.envelope, style.BOUND | {"linestyle": ":", "linewidth": 1.1}),
        ):
            if values is not None:
                panel.plot(time, style.drawable(values), label=name, marker=dots and "_", **looks)
        is_first = panel is axes[0] or ax is not None
        style.label(panel, "time t", "p-th root of E rᵖ" if is_first else None, f"p = {order.p}")
        if time[-1] > 20 * time[0]:  # or the approach to the posterior would be lost in the first sliver
            style.logarithmic(panel, "x")
        drawn += [np.asarray(line.get_ydata())[[0, -1]] for line in panel.lines]
    ends = np.array(drawn)
    is_wide = np.fmax.reduce(ends, axis=None) > _FAR**2 * np.fmin.reduce(ends[:, -1]) > 0
    for panel in axes:
        if is_wide:
            style.logarithmic(panel, "y")
        else:
            panel.set_ylim(bottom=0)
    style.legend(axes[0], own_figure=ax is None)
    return figure


def distances(run: Run, analysis: Analysis, ax: Any = None) -> Figure:
    """The posterior law of r, omitted modes included; if that is not known, the chains at their last draw."""
    figure, (panel,) = style.panels(height=3.0, ax=ax)
    if analysis.converged:
        values = np.sqrt(run.subsample("distance", HISTOGRAM_DRAWS) ** 2 + analysis.omitted)
        name = "posterior"
    else:
        values, name = style.drawable(run.distance[:HISTOGRAM_DRAWS, -1]), "chains at the last draw"
    heights, edges = histogram(values[np.isfinite(values)])
    panel.stairs(heights, edges, label=name, **style.BARS)
    radius = analysis.radius
    if analysis.converged:
        if radius.lower is not None and radius.upper is not None:
            panel.axvspan(radius.lower, radius.upper, ymax=_MARK, **style.INNER)
        for name, value, looks in (
            (f"{style.percent(1 - analysis.delta)} radius", radius.estimate, style.ESTIMATE),
            ("exact", radius.exact, style.EXACT),
            ("bound (R1)", radius.bound, style.BOUND),
        ):
            if value is not None and value > _FAR * edges[-1]:
                panel.plot([], [], label=f"{name}: {value:.4g}, off the axis", **looks)
            elif value is not None:
                panel.axvline(value, ymax=_MARK, label=f"{name}: {value:.4g}", **looks)
    style.label(panel, f"distance r from the {analysis.centre}", "density")
    return finished(figure, analysis, ax, panel)
