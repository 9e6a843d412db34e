"""What the chains did: their traces, and the posterior of modes and hyperparameters."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from spdebayes.analysis.comparison import Analysis
from spdebayes.analysis.goodness import is_data_fit
from spdebayes.analysis.run import Run
from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.engine.posterior import LatentPosterior
from spdebayes.reporting.figures import style
from spdebayes.reporting.figures.names import hyperparameter_name

_TRACED_CHAINS, _BAND_CHAINS, _TRACED_DRAWS = 3, 512, 300
_MOST_TRACED, _CURVE_CHAINS = 11, 32
"""The hyperparameters that get a trace, and the chains whose curve is computed for one."""
MOST_HYPERPARAMETERS = 36
"""With a panel each."""
_LONG_NAME, _LONG_SIDE = 30, 22
"""The letters that fit under a panel, and beside one."""
HISTOGRAM_DRAWS = 200_000
_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def warning(run: Run | Analysis) -> str | None:
    """What a figure of this run has to say of itself."""
    if not run.converged:
        return "Not converged: this is not the posterior"
    return "The data contradict the model: do not rely on this" if run.findings else None


def finished(figure: Figure, run: Run | Analysis, ax: Any, first: Axes, keyed: Axes | None = None) -> Figure:
    """With the run's warning over the `first` panel, and the legend of that one or of `keyed`."""
    style.legend(keyed or first, own_figure=ax is None)
    style.stamp(first, warning(run), own_figure=ax is None)
    return figure


def require_draws(run: Run) -> None:
    if not run.draws:
        raise InputError(f"this run holds no draw, so there is nothing to plot: {'. '.join(run.reasons)}")


def _least_mixed(series: dict[str, Array], most: int) -> dict[str, Array]:
    """Those whose chains differ the most, in the order that they have."""
    ranks = {name: np.argsort(np.argsort(v, axis=None)).reshape(v.shape) for name, v in series.items()}
    kept = sorted(series, key=lambda name: -ranks[name].mean(1).var())[:most]
    return {name: values for name, values in series.items() if name in kept}


@np.errstate(all="ignore")
def _curve_values(run: Run, draws: slice, count: int) -> dict[str, Array]:
    """(chain, draw) of the fitted curve, at so many points across the data."""
    problem = run.problem()
    if count < 1 or run.stored_modes < run.modes or (grid := problem.grid()) is None:
        return {}
    # Odd shares, which on a square grid also fall in different columns.
    x = grid[(len(grid) * np.array([0.205, 0.508, 0.797, 0.354])[:count]).astype(int)]
    curves = [
        problem.curves(run.theta[chain, draws], x)[0] for chain in range(min(run.chains, _CURVE_CHAINS))
    ]
    is_number = x.ndim == 1 and not run.spec.model.get("dates")
    places = [f"{x[k]:.6g}" if is_number else f"point {k + 1}" for k in range(count)]
    values = np.array([curve.values for curve in curves])
    return {f"{curves[0].name} at {place}": values[..., k] for k, place in enumerate(places)}


def _traced(run: Run, stride: int) -> dict[str, Array]:
    """(chain, draw) of each quantity worth a panel. The size does not depend on the run's."""
    box = slice(_BAND_CHAINS), slice(stride - 1, None, stride)
    series = {} if is_data_fit(run) else {"distance": run.distance[box]}
    series |= _least_mixed(
        {name: run.posterior[name][box] for name in run.hyperparameter_names}, _MOST_TRACED
    )
    if "lp" in run.stats:
        series["log density"] = run.stats["lp"][box]
    spare = max(4, len(series) + len(series) % 2) - len(series)
    if is_data_fit(run):  # one coefficient of a spline or a series means nothing to a reader
        return series | _curve_values(run, box[1], spare)
    leading = run.theta[(*box, slice(spare))]
    return series | {f"θ{k + 1}".translate(_SUBSCRIPTS): leading[..., k] for k in range(leading.shape[2])}


def traces(run: Run, ax: Any = None) -> Figure:
    require_draws(run)
    stride = -(-run.draws // _TRACED_DRAWS)
    clock = (np.arange(1, run.draws + 1) if run.time is None else run.time)[stride - 1 :: stride]
    series = _traced(run, stride)
    figure, axes = style.panels(len(series), columns=2, height=1.9, ax=ax)
    settled = run.first_stationary_draw // stride
    for index, (panel, (name, values)) in enumerate(zip(axes, series.items(), strict=True)):
        values = style.drawable(values)
        if len(values) >= 20:
            low, high = np.quantile(values, [0.05, 0.95], axis=0)
            panel.fill_between(clock, low, high, label=f"middle 90% of {len(values)} chains", **style.OUTER)
        for chain, (path, colour) in enumerate(zip(values[:_TRACED_CHAINS], style.SERIES, strict=False)):
            dots = "." if len(clock) < 4 else None
            panel.plot(clock, path, color=colour, linewidth=0.7, marker=dots, label=f"chain {chain + 1}")
        if run.converged and 0 < settled < len(clock):
            panel.axvline(clock[settled], color=style.GREY, linestyle=":", label="stationary from here")
        is_lowest = index >= len(axes) - 2 or ax is not None
        style.label(panel, ("draw" if run.time is None else "time t") if is_lowest else None, name)
        if len(name) > _LONG_SIDE:  # it would not fit along the side
            style.label(panel, y="", title=name)
        if run.time is None:
            panel.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
        panel.margins(x=0)
    return finished(figure, run, ax, axes[0])


def histogram(values: Array) -> tuple[Array, Array]:
    """Densities and edges. The outer 0.01% are left out, so that one stray draw cannot flatten the rest."""
    bins = int(np.clip(2 * len(values) ** (1 / 3), 8, 90))
    low, high = np.quantile(values, [1e-4, 1 - 1e-4]) if len(values) else (0.0, 1.0)
    margin = 0.0 if high - low > 1e-9 * abs(high) else 1e-3 * abs(high) or 1.0
    counts, edges = np.histogram(values, bins, (low - margin, high + margin))
    return counts / np.diff(edges) / max(len(values), 1), edges


def coefficients(run: Run, ax: Any = None) -> Figure:
    run.require_converged()
    if isinstance(problem := run.problem(), LatentPosterior):
        prior_sd = None
    else:
        is_fixed = len(problem.prior_variance) == run.modes and not run.hyperparameter_names
        prior_sd = np.sqrt(problem.prior_variance) if is_fixed else None
    figure, (panel,) = style.panels(height=3.0, ax=ax)
    k = np.unique(np.geomspace(1, run.modes, 600).round().astype(int)) - 1
    dots: dict[str, Any] = {"marker": "o", "markersize": 3} if run.modes <= 32 else {}
    panel.plot(k + 1, np.abs(run.mean[k]), ".", color=style.ORANGE, markersize=4, label="|posterior mean|")
    panel.plot(k + 1, run.sd[k], label="posterior sd", **style.ESTIMATE, **dots)
    if prior_sd is not None:
        panel.plot(k + 1, prior_sd[k], color=style.GREY, linestyle=":", label="prior sd", **dots)
    if problem.truth is not None and problem.truth.any():
        panel.plot(k + 1, np.abs(problem.truth[k]), label="|truth|", **style.EXACT)
    style.logarithmic(panel, *("xy" if run.modes > 16 else "y"))
    if run.modes <= 16:
        panel.set_xticks(k + 1)
    style.label(panel, "mode k", "coefficient")
    return finished(figure, run, ax, panel)


def hyperparameters(run: Run, ax: Any = None) -> Figure:
    """A positive one is drawn as a density of its logarithm."""
    from scipy.special import ndtr

    run.require_converged()
    if not (names := run.hyperparameter_names[:MOST_HYPERPARAMETERS]):
        raise InputError("this run integrates over no hyperparameter, so there is none to plot")
    priors = {free.name: free for free in (*run.problem().free, *run.problem().parameters)}
    figure, axes = style.panels(len(names), 2 if len(names) == 4 else 3, 2.2 if len(names) < 7 else 1.4, ax)
    for panel, name in zip(axes, names, strict=True):
        values = run.subsample(name, HISTOGRAM_DRAWS)
        prior = priors.get(name)
        is_positive = prior is None or prior.law is None or prior.law.support()[0] >= 0
        to_axis, back = (np.log, np.exp) if is_positive else (np.positive, np.positive)
        heights, edges = histogram(to_axis(values))
        panel.stairs(heights, back(edges), label="posterior", **style.BARS)
        if prior:
            knots = np.linspace(edges[0], edges[-1], 100)
            density = np.gradient(ndtr([prior.score(value) for value in back(knots)]), knots)
            panel.plot(back(knots), density, color=style.GREY, linestyle=":", label="prior")
        if is_positive:
            style.logarithmic(panel, "x")
        style.label(panel, words := hyperparameter_name(run, name))
        if len(words) > _LONG_NAME:
            panel.xaxis.label.set_fontsize("x-small")
        panel.set_yticks([])
        panel.spines["left"].set_visible(False)
    return finished(figure, run, ax, axes[0])
