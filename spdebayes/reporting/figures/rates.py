"""A study against n: the radius with its rate, the errors of point estimates, coverage and KL."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from spdebayes.analysis.studies.results import Row, Slope, Study
from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, unknown
from spdebayes.core.results import cell
from spdebayes.reporting.figures import style

_RIVALS = {"diffusion": "Gobet–Hoffmann–Reiß"}


@dataclass(frozen=True)
class _Series:
    slope: Slope
    rows: Sequence[Row]
    colour: str
    marker: str
    alone: bool
    """In its panel, so that colours can tell roles apart instead of series."""

    def __getitem__(self, name: str) -> Array:
        return style.drawable([getattr(row, name) for row in self.rows])

    def named(self, role: str, slope: float | None = None) -> str:
        name = role if self.alone else cell(self.slope.sweep)
        return name if slope is None else f"{name}, slope {slope:.3f}".replace("slope -", "slope −")

    def points(self, ax: Axes, values: Array, label: str, **options: Any) -> None:
        """Hollow where the row is left out of the slope."""
        looks: dict[str, Any] = {
            "color": self.colour,
            "marker": self.marker,
            "markersize": 5,
            "linestyle": "none",
        } | options
        faulty = np.array([row.fault is not None for row in self.rows])
        ax.plot(self["n"], np.where(faulty, np.nan, values), label=label, zorder=3, **looks)
        if (faulty & np.isfinite(values)).any():
            looks |= {"markerfacecolor": "white", "linestyle": "none"}
            ax.plot(self["n"][faulty], values[faulty], label="not reliable, left out", zorder=3, **looks)

    def line(self, ax: Axes, name: str, role: str, looks: dict[str, Any], slope: float | None = None) -> None:
        if np.isfinite(self[name]).any():
            dash = "_" if np.isfinite(self[name]).sum() == 1 else None
            if self.alone:
                ax.plot(self["n"], self[name], label=self.named(role, slope), marker=dash, **looks)
            else:
                dashes = looks["linestyle"]
                ax.plot(self["n"], self[name], marker=dash, color=self.colour, linewidth=1, linestyle=dashes)
                ax.plot([], [], label=role, color=style.GREY, linewidth=1, linestyle=dashes)

    def fitted(self, ax: Axes) -> None:
        if self.slope.estimate is not None and self.slope.intercept is not None:
            n = self["n"][[row.fault is None for row in self.rows]]
            ax.plot(
                n, np.exp(self.slope.intercept) * n**self.slope.estimate, color=self.colour, linewidth=1.3
            )


def _against_n(
    study: Study,
    slopes: Sequence[Slope],
    ax: Any,
    draw: Callable[[Axes, _Series], None],
    y: str,
    height: float,
) -> Figure:
    """A panel for each norm, with a series in it for each setting of the swept keys."""
    norms, sizes = list(dict.fromkeys(slope.norm for slope in slopes)), [row.n for row in study.rows]
    figure, axes = style.panels(len(norms), height=height, ax=ax)
    for panel, norm in zip(axes, norms, strict=True):
        own = [slope for slope in slopes if slope.norm == norm]
        style.logarithmic(panel, "x")
        panel.set_xlim(min(sizes) / 1.4, max(sizes) * 1.4)
        for index, (slope, colour) in enumerate(zip(own, cycle(style.SERIES))):
            marker = style.MARKERS[(index + index // len(style.SERIES)) % len(style.MARKERS)]
            draw(panel, _Series(slope, study.rows_of(slope), colour, marker, len(own) == 1))
        style.label(panel, "sample size n", y.replace("{norm}", norm))
        style.legend(panel, own_figure=ax is None, beside=True, fewest=1)
    style.stamp(axes[0], None if study.reliable else "This study is not reliable", own_figure=ax is None)
    return figure


def _log_values(ax: Axes) -> None:
    if any((np.asarray(line.get_ydata(), dtype=float) > 0).any() for line in ax.lines):
        style.logarithmic(ax, "y")


def _radius(ax: Axes, series: _Series) -> None:
    slope, n, estimate = series.slope, series["n"], series["estimate"]
    series.points(ax, estimate, series.named("radius", slope.estimate))
    series.fitted(ax)
    lower = np.where(series["lower"] > 0, series["lower"], np.nan)
    looks: dict[str, Any] = style.INNER | {"color": series.colour, "alpha": 0.2}
    if np.isfinite(lower + series["upper"]).any():
        ax.fill_between(n, lower, series["upper"], label="95% interval" * series.alone, **looks)
    if (unbounded := np.isnan(series["upper"]) & np.isfinite(lower + estimate)).any():
        ax.vlines(n[unbounded], lower[unbounded], estimate[unbounded], color=series.colour, linewidth=1)
        ax.plot(n[unbounded], lower[unbounded], "_", color=series.colour, label="lower limit; no upper one")
    series.line(ax, "exact", "exact", style.EXACT | {"zorder": 4}, slope.exact)
    series.line(ax, "bound", "bound", style.BOUND, slope.bound)
    if slope.rate is not None and (known := np.flatnonzero(np.isfinite(estimate) & (n > 1))).size:
        # Theory gives no constant, so the guide is put just under the last radius.
        base, last = np.log(n[known]) if slope.rate_in == "ln n" else n[known], known[-1]
        guide = 0.8 * estimate[last] * (base / base[-1]) ** slope.rate
        name = (f"(ln n)^{slope.rate:.3g}" if slope.rate_in == "ln n" else f"slope {slope.rate:.3g}").replace(
            "-", "−"
        )
        colour = style.GREY if series.alone else series.colour
        ax.plot(n[known], guide, ":", color=colour, linewidth=1.2, label=f"theory, {name}")
    _log_values(ax)


def _errors(ax: Axes, series: _Series, rival: str) -> None:
    series.points(ax, series["mean_error"], series.named("posterior mean"), linestyle="-")
    series.line(ax, "map_error", "MAP", style.EXACT | {"zorder": 4})
    series.line(ax, "rival_error", rival, style.BOUND | {"color": style.PURPLE, "linestyle": ":"})
    _log_values(ax)


def _coverage(ax: Axes, series: _Series) -> None:
    value, error = series["coverage"], 1.96 * series["coverage_se"]
    series.points(ax, value, series.named("coverage"), linestyle="-")
    ax.vlines(series["n"], value - error, np.minimum(value + error, 1), color=series.colour, linewidth=1)
    ax.plot(series["n"], 1 - series["delta"], label="nominal", **style.EXACT)
    ax.set_ylim(-0.03, 1.03)


def _kl(ax: Axes, series: _Series) -> None:
    value, error = series["kl"], 1.96 * series["kl_se"]
    series.points(ax, value, series.named("KL", series.slope.estimate))
    series.fitted(ax)
    ax.vlines(series["n"], np.maximum(value - error, value / 10), value + error, color=series.colour)
    _log_values(ax)


def _chosen(study: Study, norm: str | None) -> list[Slope]:
    norms = dict.fromkeys(slope.norm for slope in study.slopes)
    if norm is not None and norm not in norms:
        raise unknown("norm", norm, norms)
    return [slope for slope in study.slopes if norm in (None, slope.norm)]


def has(study: Study, *names: str) -> bool:
    return any(getattr(row, name) is not None for row in study.rows for name in names)


def rate(study: Study, norm: str | None = None, ax: Any = None) -> Figure:
    return _against_n(study, _chosen(study, norm), ax, _radius, "radius in the {norm} norm", 3.7)


def errors(study: Study, norm: str | None = None, ax: Any = None) -> Figure:
    draw = partial(_errors, rival=_RIVALS.get(study.spec["model"]["kind"], "classical estimator"))
    return _against_n(study, _chosen(study, norm), ax, draw, "error in the {norm} norm", 2.6)


def coverage(study: Study, norm: str | None = None, ax: Any = None) -> Figure:
    return _against_n(study, _chosen(study, norm), ax, _coverage, "coverage, {norm} norm", 2.2)


def kl(study: Study, ax: Any = None) -> Figure:
    if not study.kl_slopes:
        raise InputError("this study did not measure the KL to Laplace; set study.kl = true")
    return _against_n(study, study.kl_slopes, ax, _kl, "KL(posterior ‖ Laplace)", 2.8)
