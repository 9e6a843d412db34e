"""The report's plots as Matplotlib figures. They need no display, and leave pyplot alone.

Each takes a run or a study, or its path, and returns a Figure. To draw into your own figure pass `ax`: one
Axes, or one for each panel. A plot of the posterior raises UnreliableError if the run has not converged.
"""

from types import ModuleType
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from spdebayes.analysis.credible import Credible
from spdebayes.analysis.goodness import has_terms, row_residuals
from spdebayes.analysis.run import Run
from spdebayes.analysis.studies.results import Study
from spdebayes.analysis.term_views import formula_of, mean_terms, noise_views, term_view
from spdebayes.core.errors import InputError, unknown
from spdebayes.models.formula.effects import term_of
from spdebayes.reporting.figures import chain_plots, curves, distance, rates, residual_plots, term_plots
from spdebayes.reporting.figures.style import save
from spdebayes.workflows.analyze import analyze
from spdebayes.workflows.report import Source, opened

__all__ = [
    "coverage",
    "curve",
    "distances",
    "errors",
    "hyperparameters",
    "kl",
    "modes",
    "moments",
    "noise",
    "rate",
    "relaxation",
    "residuals",
    "save",
    "series",
    "terms",
    "traces",
]
_MOST_DRAWS = 1000


def _run(source: Source) -> Run:
    if isinstance(run := opened(source), Study):
        raise InputError("this plot is of a run; a study has rate, errors, coverage and kl")
    return run


def _credible(source: Source, level: float) -> Credible:
    (run := _run(source)).require_converged()
    return Credible(run, level)


def _study(source: Source, delta: float | None = None) -> Study:
    if isinstance(study := opened(source, delta), Run):
        raise InputError("this plot is of a study; pass what `study` returned, or its folder")
    return study


def traces(run: Source, *, ax: Any = None) -> Figure:
    """A few chains and the spread of many: hyperparameters, log density, and modes or values of the curve."""
    return chain_plots.traces(_run(run), ax)


def moments(run: Source, *, ax: Any = None) -> Figure:
    """(E r**p)**(1/p) over the SPDE's time, beside exact values and bounds. Three panels: p = 2, 4, 8."""
    return distance.moments(analyze(_run(run)), ax)


def distances(run: Source, *, delta: float | None = None, ax: Any = None) -> Figure:
    """The histogram of the distance, with the estimated radius, the exact one and the bound."""
    loaded = _run(run)
    return distance.distances(loaded, analyze(loaded, delta), ax)


def modes(run: Source, *, ax: Any = None) -> Figure:
    """The posterior mean and sd of each coefficient, beside the prior's sd and the truth."""
    return chain_plots.coefficients(_run(run), ax)


def curve(
    run: Source, name: str | None = None, *, level: float = 0.95, draws: int = 0, ax: Any = None
) -> Figure:
    """The posterior mean with pointwise and simultaneous bands over the data; maps in two dimensions.

    A diffusion has several curves, and a sum has the terms f1, f2, and so on. Each gets a panel, unless
    `name` picks one. `draws` adds posterior draws. A formula in several columns gets its `terms`.
    """
    loaded = _run(run)
    loaded.require_converged()
    if not 0 <= draws <= _MOST_DRAWS:
        raise InputError(f"draws is {draws}; it must lie between 0 and {_MOST_DRAWS}")
    if has_terms(loaded) and not curves.has_curves(loaded):
        return terms(loaded, name, level=level, ax=ax)
    if not curves.has_curves(loaded):
        raise InputError(
            "this model is a sequence of coefficients; give model.basis to plot it as a function"
        )
    credible = Credible(loaded, level)
    bands = {band.name: band for band in credible.drawn_bands()}
    if name is not None and name not in bands:
        raise unknown("curve", name, bands)
    chosen, paths = [band for band in bands.values() if name in (None, band.name)], None
    if draws and any(band.x.ndim == 1 for band in chosen):
        theta = credible.theta
        theta = theta[np.linspace(0, len(theta) - 1, min(draws, len(theta))).astype(int)]
        every = loaded.problem().term_curves(theta) or loaded.problem().curves(theta, chosen[0].x)
        paths = [each.values for each in every if name in (None, each.name)]
    return curves.curves(loaded, chosen, paths, ax)


def terms(run: Source, name: str | None = None, *, level: float = 0.95, ax: Any = None) -> Figure:
    """Each term of a formula, on the scale on which they add up. `name` picks one, such as "s(age)"."""
    credible = _credible(run, level)
    problem = formula_of(credible)
    if not (chosen := mean_terms(problem) if name is None else [term_of(problem, name)]):
        raise InputError("this formula has no term to plot")
    return term_plots.terms(credible.run, [term_view(credible, term) for term in chosen], ax)


def noise(run: Source, *, level: float = 0.95, ax: Any = None) -> Figure:
    """A formula's noise or dispersion, where that is a function too. A panel for each of its columns."""
    credible = _credible(run, level)
    if not (views := list(noise_views(credible))):
        raise InputError("this fit's noise is the same in every row; see `hyperparameters`")
    return term_plots.terms(credible.run, views, ax)


def hyperparameters(run: Source, *, ax: Any = None) -> Figure:
    """The posterior of each hyperparameter, a panel each, over its prior."""
    return chain_plots.hyperparameters(_run(run), ax)


def rate(study: Source, *, norm: str | None = None, delta: float | None = None, ax: Any = None) -> Figure:
    """The radius against n, with its band, fitted line, exact values and bounds. A panel for each norm."""
    return rates.rate(_study(study, delta), norm, ax)


def errors(study: Source, *, norm: str | None = None, ax: Any = None) -> Figure:
    """The errors of the posterior mean and of the MAP against n."""
    return rates.errors(_study(study), norm, ax)


def coverage(study: Source, *, norm: str | None = None, ax: Any = None) -> Figure:
    """How often the credible ball holds the truth, against n."""
    return rates.coverage(_study(study), norm, ax)


def kl(study: Source, *, ax: Any = None) -> Figure:
    """The KL divergence from the posterior to its Laplace approximation, against n."""
    return rates.kl(_study(study), ax)


def _diffusion() -> ModuleType:
    """Imported on use, as it loads the diffusion's kernels."""
    from spdebayes.reporting.figures import series_plots

    return series_plots


def series(run: Source, *, ax: Any = None) -> Figure:
    """A diffusion's observations against time."""
    return _diffusion().series(_run(run), ax)


def relaxation(run: Source, *, ax: Any = None) -> Figure:
    """A diffusion's slowest relaxation time against the lag. It is level if the series is Markov."""
    return _diffusion().relaxation(_run(run), ax)


def residuals(run: Source, *, ax: Any = None) -> Figure:
    """A fit's quantile residuals against fitted values, normal quantiles and rows: three panels.

    A diffusion's have two: their histogram and their autocorrelation.
    """
    if (loaded := _run(run)).problem().IS_TIME_SERIES:
        return _diffusion().residuals(loaded, ax)
    return residual_plots.residuals(loaded, row_residuals(loaded), ax)
