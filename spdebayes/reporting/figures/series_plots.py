"""A diffusion's series, and the checks that it is Markov: relaxation time against lag, and residuals."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from spdebayes.analysis.run import Run
from spdebayes.analysis.time_series import by_lag
from spdebayes.core.errors import InputError
from spdebayes.models.diffusion.diffusion_problem import Diffusion
from spdebayes.reporting.figures import style
from spdebayes.reporting.figures.names import argument_names, in_time_units, time_name
from spdebayes.reporting.figures.scales import as_dates

_MOST_POINTS = 20_000


def _require_diffusion(run: Run) -> Diffusion:
    if not isinstance(problem := run.problem(), Diffusion):
        raise InputError(f"this plot is of a diffusion, and the run's model is {run.model}")
    return problem


def series(run: Run, ax: Any = None) -> Figure:
    """As points, since lines would cross gaps and an angle's jumps."""
    problem = _require_diffusion(run)
    data = problem.series
    figure, (panel,) = style.panels(height=2.0, ax=ax)
    shown = slice(None, None, -(-len(data.x) // _MOST_POINTS))
    time, x, trajectory = data.time[shown], data.x[shown], data.trajectory[shown]
    looks: dict[str, Any] = {
        "markersize": 2.0 if len(x) < 3000 else 1.2,
        "markeredgewidth": 0,
        "rasterized": True,
    }
    for index, colour in enumerate(style.SERIES):
        if (own := trajectory % len(style.SERIES) == index).any():
            panel.plot(time[own], x[own], "o", color=colour, **looks)
    if len(problem.posterior.outliers):
        rows = problem.outliers()[1]
        panel.plot(data.time[rows], data.x[rows], "x", color=style.VERMILION, label="outlying jump, left out")
    thinned = f"one observation in {shown.step:,}" if shown.step > 1 else None
    style.label(panel, time_name(run, unit=False), argument_names(run)[0], thinned)
    panel.margins(x=0.005)
    if problem.time_is_date:
        as_dates(panel)
    style.legend(panel, own_figure=ax is None, fewest=1)
    return figure


def relaxation(run: Run, ax: Any = None) -> Figure:
    _require_diffusion(run)
    rows = by_lag(run)
    lag, time, lower, upper = (
        style.drawable([getattr(row, name) for row in rows])
        for name in ("step", "relaxation_time", "lower", "upper")
    )
    figure, (panel,) = style.panels(height=2.9, ax=ax)
    panel.plot(lag, time, "o-", markersize=4.5, label="fit at each lag, with 95% interval", **style.ESTIMATE)
    panel.vlines(lag, lower, upper, color=style.BLUE, linewidth=1)
    panel.axhline(time[0], label="at the lag of this run", **style.EXACT)
    style.logarithmic(panel, "x", "y")
    # A generous range, or noise would look like a trend; but not one that a single vague fit decides.
    low, high = np.nanmin(time), np.nanmax(time)
    bottom = np.clip(np.fmin.reduce(lower) / 1.1, low / 10, low / 2)
    top = np.clip(np.fmax.reduce(upper) * 1.1, 2 * high, 10 * high)
    ends = np.array([lag[0] / 1.4, lag[-1] * 1.4])
    if ends[1] > bottom:
        panel.fill_between(
            ends, ends, bottom / 10, color=style.GREY, alpha=0.15, lw=0, label="shorter than the lag"
        )
    panel.set(xlim=ends, ylim=(bottom, top))
    style.label(panel, in_time_units(run, "lag"), in_time_units(run, "slowest relaxation time"))
    style.legend(panel, own_figure=ax is None)
    return figure


def residuals(run: Run, ax: Any = None) -> Figure:
    found = _require_diffusion(run).posterior.residuals
    figure, (left, right) = style.panels(2, columns=2, height=2.5, ax=ax)
    bins = len(found.histogram)
    expected, limits = found.count / bins, {"color": style.GREY, "alpha": 0.2, "linewidth": 0}
    left.stairs(found.histogram / expected, np.linspace(0, 1, bins + 1), **style.BARS)
    left.axhline(1, **style.EXACT)
    left.set_xlim(0, 1)
    style.label(left, "probability of a smaller step", "density", "should be flat")
    steps = np.arange(1, len(found.autocorrelation) + 1)
    right.axhspan(-found.correlation_limit, found.correlation_limit, **limits)  # type: ignore[arg-type]
    right.axhline(0, color=style.GREY, linewidth=0.6)
    right.vlines(steps, 0, found.autocorrelation, color=style.BLUE)
    right.plot(steps, found.autocorrelation, "o", color=style.BLUE, markersize=4)
    right.xaxis.set_major_locator(MaxNLocator(10, integer=True))
    style.label(right, "steps apart", "autocorrelation", "should stay in the grey band")
    return figure
