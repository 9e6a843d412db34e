"""A run's functions: curves with their credible bands, and maps in two dimensions."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Polygon as Outline

from spdebayes.analysis.bands import Band
from spdebayes.analysis.goodness import TableProblem
from spdebayes.analysis.run import Run
from spdebayes.core.arrays import Array
from spdebayes.models.formula.formula_problem import FormulaProblem
from spdebayes.models.functions.function_problem import FunctionProblem
from spdebayes.models.polygon import Polygon
from spdebayes.models.priors import quadrature
from spdebayes.models.problem import Problem
from spdebayes.reporting.figures import observations, style
from spdebayes.reporting.figures.chain_plots import finished, warning
from spdebayes.reporting.figures.names import argument_names, term_names, value_name
from spdebayes.reporting.figures.scales import as_dates, stretch

_MOST_LINES = 256
"""Of a map's grid, along one axis."""


def has_curves(run: Run) -> bool:
    """Of a converged run. Asked first, since bands may need fresh draws."""
    if isinstance(problem := run.problem(), FormulaProblem):
        return problem.formula.is_one_smooth or problem.grid().ndim == 1
    return bool(problem.curves(run.mean[None]))


def is_sum(run: Run) -> bool:
    return len(run.spec.model.get("terms") or ()) > 1


def _visits(ax: Axes, problem: Problem, x: Array) -> None:
    """The share of a diffusion's observations at each place, which the invariant density should follow."""
    from spdebayes.models.diffusion.diffusion_problem import diffusion_of  # it loads kernels

    diffusion = diffusion_of(problem)
    seen = diffusion.series.x[np.isfinite(diffusion.series.x)]
    if period := diffusion.domain.period:
        seen = x[0] + (seen - x[0]) % period
    counts, edges = np.histogram(seen, int(np.clip(3 * len(seen) ** (1 / 3), 10, 80)), (x[0], x[-1]))
    ax.stairs(counts / np.diff(edges) / len(seen), edges, **style.OUTLINE)


def _where_determined(ax: Axes, band: Band) -> None:
    """Scale a diffusion's panel so that places which the path seldom visits do not flatten the rest."""
    if band.name in ("sigma", "diffusivity") and band.upper.max() > 10 * band.lower.min() > 0:
        ax.set_ylim(band.lower.min() / 1.3, 1.3 * min(band.upper.max(), 100 * np.median(band.upper)))
        style.logarithmic(ax, "y")
    elif band.name == "drift":
        narrow = (width := band.upper - band.lower) <= np.median(width)
        low, high = band.lower[narrow].min(), band.upper[narrow].max()
        ax.set_ylim(*np.clip(ax.get_ylim(), low - 2 * (high - low), high + 2 * (high - low)))


def draw_band(ax: Axes, band: Band) -> None:
    """The curve with its two bands. It sets the limits, so anything else that has to be seen comes first."""
    level = style.percent(band.level)
    width = 1.8 if len(band.x) < 1000 else 0.9  # a detailed curve would hide its own band
    centre = band.median if band.centre == "median" else band.mean
    ax.plot(band.x, centre, label=f"posterior {band.centre}", zorder=3, color=style.BLUE, linewidth=width)
    ax.fill_between(band.x, band.lower, band.upper, label=f"{level} pointwise", zorder=2, **style.INNER)
    low, high = ax.dataLim.intervaly
    outer = style.drawable(band.simultaneous_lower), style.drawable(band.simultaneous_upper)
    ax.fill_between(band.x, *outer, label=f"{level} simultaneous", zorder=2, **style.OUTER)
    # Where there are no data the simultaneous band may be wide enough to flatten all else.
    reach = (high - low) / 2
    low, high = np.clip(ax.dataLim.intervaly, low - reach, high + reach)
    if high > low:
        ax.set_ylim(low - 0.04 * (high - low), high + 0.04 * (high - low))
    ax.margins(x=0.01)


def _is_warped(problem: FormulaProblem) -> bool:
    is_plain = problem.formula.is_one_smooth and not problem.settings.dates
    return is_plain and problem.smooths[0].axes[0].warp is not None


def _curve(ax: Axes, run: Run, band: Band, draws: Array | None) -> None:
    problem = run.problem()
    if isinstance(problem, FormulaProblem) and _is_warped(problem):
        stretch(ax, problem.x[:, 0])
    if band.truth is not None:
        ax.plot(band.x, band.truth, label="truth", zorder=4, **style.EXACT)
    if isinstance(problem, TableProblem) and not is_sum(run):
        observations.under_curve(ax, problem)
    elif problem.IS_TIME_SERIES and band.name == "density":
        _visits(ax, problem, band.x)
    if draws is not None:
        lines = ax.plot(band.x, draws.T, color=style.BLUE, linewidth=0.5, alpha=0.5, zorder=2.5)
        lines[0].set_label("draws")
    draw_band(ax, band)
    _where_determined(ax, band)
    if band.link == "logit":
        ax.set_ylim(0, 1)
    elif band.name in ("intensity", "density"):
        ax.set_ylim(bottom=0)
    elif band.name == "drift":
        ax.axhline(0, color=style.GREY, linewidth=0.6, zorder=0)


def curves(run: Run, bands: Sequence[Band], draws: Sequence[Array] | None = None, ax: Any = None) -> Figure:
    """A panel for each curve, and two for each surface in a sum. A surface by itself is drawn as maps.

    `draws` holds, for each band, some curves (draws, points) to show with it.
    """
    if bands[0].x.ndim == 2 and not is_sum(run):
        return (_moment_maps if run.model == "python" else _maps)(run, bands[0], ax)
    height = 3.9 if len(bands) == 1 and not is_sum(run) else 2.6
    figure, axes = style.panels(sum(band.x.ndim for band in bands), columns=2, height=height, ax=ax)
    panels, arguments = iter(axes), argument_names(run)
    for index, band in enumerate(bands):
        names = term_names(run, band) if is_sum(run) else arguments
        own = [next(panels) for _ in range(band.x.ndim)]
        if len(own) == 1:
            _curve(own[0], run, band, None if draws is None else draws[index])
            style.label(own[0], names[0], value_name(run, band))
        else:
            for panel, title, looks in zip(own, ("mean", "sd"), ("viridis", "magma"), strict=True):
                panel.figure.colorbar(paint(panel, band.x, getattr(band, title), cmap=looks), ax=panel)
                style.label(panel, names[0], names[1], f"{band.name}, posterior {title}")
        for panel in own if run.spec.model.get("dates") and names[0] == arguments[0] else ():
            as_dates(panel)
    fullest = max(axes, key=lambda panel: len(panel.get_legend_handles_labels()[1]))
    return finished(figure, run, ax, axes[0], keyed=fullest)


def paint(ax: Axes, x: Array, values: Array, **options: Any) -> Any:
    east, north = np.unique(x[:, 0]), np.unique(x[:, 1])
    if len(east) * len(north) != len(x):
        return ax.tripcolor(x[:, 0], x[:, 1], values, shading="gouraud", rasterized=True, **options)
    grid = values[np.lexsort(x.T)].reshape(len(north), len(east))
    return ax.pcolormesh(east, north, grid, shading="gouraud", rasterized=True, **options)


def _moment_maps(run: Run, band: Band, ax: Any) -> Figure:
    """The mean, any truth and the sd. In three variables, a row of them for each plane through the middle."""
    layers = {"posterior mean": band.mean} | ({} if band.truth is None else {"truth": band.truth})
    scale = Normalize(np.min([*layers.values()]), np.max([*layers.values()]))
    planes = [(np.ones(len(band.x), bool), [0, 1], "")] if band.x.shape[1] == 2 else []
    for across in range(0 if planes else 3):
        level = np.unique(band.x[:, across])[len(np.unique(band.x[:, across])) // 2]
        others = [axis for axis in range(3) if axis != across]
        planes.append((band.x[:, across] == level, others, f", {'xyz'[across]} = {level:.3g}"))
    layers["posterior sd"] = band.sd
    figure, axes = style.panels(len(layers) * len(planes), len(layers), 6.6 / len(layers), ax)
    for panel, ((on, sides, place), title) in zip(axes, product(planes, layers), strict=True):
        looks = {"cmap": "magma"} if title == "posterior sd" else {"cmap": "viridis", "norm": scale}
        panel.figure.colorbar(paint(panel, band.x[on][:, sides], layers[title][on], **looks), ax=panel)
        style.label(panel, "xyz"[sides[0]], "xyz"[sides[1]], title + place)
    style.stamp(axes[0], warning(run), own_figure=ax is None)
    return figure


def _colour_scale(band: Band) -> Normalize:
    """It spans the mean, and all but the extremes of the limits."""
    if band.link == "logit":
        return Normalize(0, 1)
    low = min(np.quantile(band.lower, 0.005), band.mean.min())
    high = max(np.quantile(band.upper, 0.995), band.mean.max())
    if band.link == "log" and high > 30 * low > 0:
        return LogNorm(max(low, high / 1e4), high)
    return Normalize(low, high)


def _filled(x: Array, polygon: Polygon) -> tuple[Array, Array]:
    """A grid over the polygon's box, and the nearest of x to each point, so that colour meets the outline."""
    from scipy.spatial import KDTree

    sides = np.diff(polygon.box).T
    axes = [np.union1d(axis, ends) for axis, ends in zip(x.T, polygon.box, strict=True)]
    grid = quadrature.product(
        [a if len(a) <= _MOST_LINES else np.linspace(a[0], a[-1], _MOST_LINES) for a in axes]
    )
    return grid, KDTree(x / sides).query(grid / sides)[1]


def _maps(run: Run, band: Band, ax: Any) -> Figure:
    """The mean, the mean under the data or else the truth, and the two limits, on one colour scale."""
    level, problem, layers = style.percent(band.level), run.problem(), {"posterior mean": band.mean}
    if band.truth is not None:
        layers["truth"] = band.truth
    elif isinstance(problem, TableProblem):
        layers["with the data"] = band.mean
    layers |= {f"lower limit, {level} pointwise": band.lower, f"upper limit, {level} pointwise": band.upper}
    polygon = problem.polygon if isinstance(problem, FunctionProblem) else None
    x, nearest = (band.x, slice(None)) if polygon is None else _filled(band.x, polygon)
    width, height = np.ptp(x, axis=0)
    # Axes of like extent are most likely lengths in one unit, which a map should not distort.
    shape = height / width if 1 / 2.5 < height / width < 1.5 else 0.75
    figure, axes = style.panels(len(layers), 2, 0.45 + 3.1 * shape, ax, sharex=True, sharey=True)
    scale = _colour_scale(band)
    east, north = argument_names(run, 2)
    for index, (panel, (title, values)) in enumerate(zip(axes, layers.items(), strict=True)):
        image = paint(panel, x, values[nearest], norm=scale, cmap="viridis")
        if polygon is not None:
            outline = Outline(np.array(polygon.corners), fill=False, edgecolor=style.INK, linewidth=0.6)
            image.set_clip_path(panel.add_patch(outline))
        if index == 1 and isinstance(problem, TableProblem):
            observations.on_map(panel, problem)
        panel.set(xlim=(x[:, 0].min(), x[:, 0].max()), ylim=(x[:, 1].min(), x[:, 1].max()))
        panel.set_box_aspect(shape)
        style.label(panel, east if index >= len(axes) - 2 else None, None if index % 2 else north, title)
        if run.spec.model.get("dates"):
            as_dates(panel)
    below, above = band.lower.min() < scale.vmin, band.upper.max() > scale.vmax
    beyond = ("neither", "min", "max", "both")[int(below) + 2 * int(above)]
    bar = axes[0].figure.colorbar(image, ax=axes, shrink=0.8, aspect=30, extend=beyond)
    if isinstance(scale, LogNorm):
        style.logarithmic(bar.ax, "y")
    style.label(bar.ax, y=value_name(run, band))
    bar.outline.set_visible(False)
    return finished(figure, run, ax, axes[0], keyed=axes[1])
