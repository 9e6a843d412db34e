"""The terms of a formula: curves, maps, levels with intervals, and ranked group effects."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure

from spdebayes.analysis.run import Run
from spdebayes.analysis.term_views import Panel, TermView
from spdebayes.core.arrays import Array
from spdebayes.reporting.figures import observations, scales, style
from spdebayes.reporting.figures.chain_plots import finished
from spdebayes.reporting.figures.curves import draw_band, paint
from spdebayes.reporting.figures.names import hyperparameter_name, scale_name

_MOST_NAMED, _MOST_INTERVALS = 40, 300
"""Levels beyond these lose their names, and then all but so many evenly spaced ranks."""
_LONGEST_LEVEL, _LEVEL_HEIGHT = 28, 0.17
"""In letters, and in inches."""


def _curve(ax: Axes, view: TermView, panel: Panel, scale: str) -> None:
    assert panel.seen is not None
    x, (column,) = panel.seen[:, 0], view.axes
    if column.dates:
        scales.as_dates(ax)
    elif view.is_stretched:
        scales.stretch(ax, np.concatenate([each.seen[:, 0] for each in view.panels if each.seen is not None]))
    if panel.partial is None:
        observations.rug(ax, x)
    else:
        observations.scatter(ax, x, panel.partial, "partial residuals")
    draw_band(ax, panel.band)
    if view.shape is None:
        ax.axhline(0, color=style.GREY, linewidth=0.6, zorder=0)
    else:
        ax.set_ylim(bottom=0)
    style.label(ax, column.name, scale, _title(view, panel))


def _surface(axes: Sequence[Axes], view: TermView, panel: Panel, scale: str) -> None:
    """The mean, in colours that part at 0, and the sd under the data."""
    assert panel.seen is not None
    band, (east, north) = panel.band, view.axes
    layers: list[tuple[Array, str, dict[str, Any]]] = [
        (band.mean, scale, {"cmap": "RdBu_r", "norm": CenteredNorm()}),
        (band.sd, "posterior sd", {"cmap": "viridis"}),
    ]
    for ax, (values, name, looks) in zip(axes, layers, strict=True):
        style.label(ax.figure.colorbar(paint(ax, band.x, values, **looks), ax=ax).ax, y=name)
        ax.set(xlim=band.x[[0, -1], 0], ylim=band.x[[0, -1], 1])
        style.label(ax, east.name, north.name, _title(view, panel))
        if view.is_stretched and not east.dates:
            scales.stretch(ax, panel.seen[:, 0])
        for side, column in zip("xy", view.axes, strict=True):
            if column.dates:
                scales.as_dates(ax, side)
    observations.scatter(axes[1], panel.seen[:, 0], panel.seen[:, 1], "_data", color="white")


def _levels(ax: Axes, view: TermView, panel: Panel, scale: str) -> None:
    """From the top down: a factor's few levels in their own order, and others by their rank."""
    band, count = panel.band, len(view.levels)
    is_named = count <= _MOST_NAMED
    order = np.arange(count) if is_named and not view.is_group else np.argsort(-band.mean, kind="stable")
    places = np.unique(np.linspace(1, count, _MOST_INTERVALS).round().astype(int))
    shown, interval = order[places - 1], f"{style.percent(band.level)} interval"
    looks: dict[str, Any] = {"linewidth": 1.4} if is_named else {"linewidth": 0.7, "alpha": 0.4}
    ax.hlines(places, band.lower[shown], band.upper[shown], color=style.BLUE, label=interval, **looks)
    size = 4.5 if is_named else 1.8
    ax.plot(band.mean[shown], places, "o", color=style.BLUE, markersize=size, label="posterior mean")
    if view.shape is None:
        ax.axvline(0, color=style.GREY, linewidth=0.6, zorder=0)
    ax.set_ylim(1.02 * count + 0.5, 0.5 - 0.02 * count)
    if is_named:
        names = [style.literal(view.levels[index], _LONGEST_LEVEL)["text"] for index in shown]
        ax.set_yticks(places, names, parse_math=False, usetex=False)
    some = f"{len(places)} of " * (len(places) < count)
    side = view.factors if is_named else f"{view.factors}, by rank ({some}{count:,})"
    style.label(ax, scale, side, panel.title or _title(view, panel))


def _title(view: TermView, panel: Panel) -> str | None:
    if panel.title:
        return f"{view.factors} = {panel.title}"
    return view.label if view.shape is None else None


def _height(view: TermView, count: int) -> float:
    if 0 < len(view.levels) <= _MOST_NAMED:
        return 1.0 + _LEVEL_HEIGHT * len(view.levels)
    return 3.2 if count == 1 else 2.7


def terms(run: Run, views: Sequence[TermView], ax: Any = None) -> Figure:
    """A panel for each curve or set of levels, and two for each surface."""
    count = sum(len(view.panels) * max(len(view.axes), 1) for view in views)
    has_maps, height = any(len(view.axes) == 2 for view in views), max(_height(v, count) for v in views)
    are_copies = len(views) == 1 and len(views[0].axes) == 1
    columns = 3 if (are_copies and count not in (4, 8, 10)) or (count == 3 and not has_maps) else 2
    figure, axes = style.panels(count, columns, height, ax)
    unused = iter(axes)
    for view in views:
        scale = scale_name(run) if view.shape is None else hyperparameter_name(run, view.shape)
        for panel in view.panels:
            if len(view.axes) == 2:
                _surface([next(unused), next(unused)], view, panel, scale)
            else:
                (_curve if view.axes else _levels)(next(unused), view, panel, scale)
    if are_copies:  # on one scale, so that the levels can be compared
        limits = np.array([each.get_ylim() for each in axes])
        for each in axes:
            each.set_ylim(limits.min(), limits.max())
    fullest = max(axes, key=lambda panel: len(panel.get_legend_handles_labels()[1]))
    return finished(figure, run, ax, axes[0], keyed=fullest)
