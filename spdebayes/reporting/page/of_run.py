"""The page of a run. Posterior figures are left out unless it converged, and marked if the data object."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from spdebayes.analysis.bands import Band
from spdebayes.analysis.comparison import Analysis, compare
from spdebayes.analysis.credible import Credible, Estimate
from spdebayes.analysis.fitted import band_columns
from spdebayes.analysis.goodness import has_response, has_terms, is_data_fit, r_squared
from spdebayes.analysis.run import Run
from spdebayes.analysis.theory.assumptions import assumptions
from spdebayes.core.errors import InputError
from spdebayes.models import is_formula
from spdebayes.models.constants import BoundsSettings, constants_of
from spdebayes.models.user import UserProblem
from spdebayes.reporting.figures import chain_plots, curves, distance, observations
from spdebayes.reporting.figures.style import percent
from spdebayes.reporting.page import of_fit
from spdebayes.reporting.page.content import (
    Item,
    Page,
    Plot,
    Section,
    Table,
    Verdict,
    pairs,
    spec_section,
    table_of,
)

_BULKY_KEYS = ("meshes", "columns", "priors")


def _verdict(run: Run, analysis: Analysis | None) -> Verdict:
    if analysis is None or not analysis.converged:
        reasons = run.reasons if analysis is None else analysis.reasons
        rest = "no posterior figure is given" + "; what follows shows only where the chains went" * bool(
            run.draws
        )
        return Verdict(False, "Not converged", (*reasons, *run.findings, rest))
    if run.findings:
        rest = "the chains converged, and the plots can show the misfit, but do not trust the intervals"
        return Verdict(False, "The data contradict the model", (*run.findings, rest))
    if run.kind == "spde":
        checked = (
            f"the chains are stationary in the last {analysis.stationary_draws:,} of {run.draws:,} draws, "
            "and any bias from the step is below the Monte Carlo error"
        )
    else:
        checked = "the chains pass every check of convergence"
    return Verdict(True, "Converged", (checked,))


def _key_figures(run: Run, analysis: Analysis | None, explained: Estimate | None) -> dict[str, Any]:
    figures: dict[str, Any] = {"modes": f"{run.modes:,}", "chains × draws": f"{run.chains:,} × {run.draws:,}"}
    if analysis is None:
        return figures
    if is_data_fit(run):
        del figures["modes"]
        figures = {"R²": explained and f"{explained.median:.3f}"} | figures
    figures = {"rows" if is_data_fit(run) else "sample size n": analysis.n and float(analysis.n)} | figures
    if analysis.converged and run.summary.ess is not None:
        figures["effective draws"] = f"{run.summary.ess:,.0f}"
    if analysis.reliable and analysis.centre == "truth":
        radius = analysis.radius
        named = {
            f"{percent(1 - analysis.delta)} radius": radius.estimate,
            "exact": radius.exact,
            "bound": radius.bound,
        }
        figures |= named
    return figures


def _band_table(run: Run, band: Band) -> Table:
    table = band_columns(run, band, simultaneous=True) | {"sd": band.sd}
    table |= {} if band.truth is None else {"truth": band.truth}
    return Table(f"curve-{band.name}", band.name, table, on_page=False)


def _functions(credible: Credible) -> Iterator[Item]:
    run, level = credible.run, credible.level
    if not curves.has_curves(run):
        return
    credible.require_resolved()
    try:
        bands = credible.drawn_bands()
    except InputError as error:
        yield f"the function cannot be drawn: {error}"
        return
    if curves.is_sum(run):
        caption = (
            "The terms, each less its own average and on the scale on which they add up. A curve has its "
            f"{percent(level)} pointwise and simultaneous bands, and a surface its mean and sd."
        )
    elif bands[0].x.ndim == 2 and run.model == "python":
        caption = "The function's posterior mean and standard deviation at each place."
    elif bands[0].x.ndim == 2:
        caption = (
            f"At each place, the function lies between the two limits with probability {percent(level)}."
        )
    else:
        caption = (
            f"The darker band holds the function at each point with posterior probability {percent(level)}; "
            "the lighter band holds it at all points at once. Neither is a band for new observations."
        )
    yield Plot("curve", caption, partial(curves.curves, run, bands))
    yield from (_band_table(run, band) for band in bands)
    if run.problem().IS_TIME_SERIES:
        from spdebayes.reporting.page.of_diffusion import times

        yield times(credible)


def _residuals(run: Run) -> Iterator[Item]:
    if isinstance(problem := run.problem(), UserProblem) and (kept := run.record.predictions()):
        scalars = {name: run.subsample(name) for name in run.hyperparameter_names}
        y, left = problem.model.data.ravel(), problem.residuals(kept["mean"], scalars)
        caption = (
            "If the model holds, the residuals show no pattern, and 95% or more lie in the shaded strip."
        )
        yield Plot("residuals", caption, partial(observations.residuals, y, kept["mean"], left))
        columns = {"row": np.arange(len(y)), "y": y, "mean": kept["mean"], "sd": kept["sd"], "residual": left}
        yield Table("predictions", "", columns, on_page=False)


def _diffusion(run: Run) -> Iterator[Item]:
    if run.problem().IS_TIME_SERIES:
        from spdebayes.reporting.page.of_diffusion import checks

        yield from checks(run)


def _hyperparameters(credible: Credible) -> Iterator[Item]:
    run, level = credible.run, credible.level
    if run.hyperparameter_names:
        caption = (
            "These are integrated over, so the bands allow for them. Positive ones have logarithmic axes."
        )
        if len(run.hyperparameter_names) > chain_plots.MOST_HYPERPARAMETERS:
            caption += f" The first {chain_plots.MOST_HYPERPARAMETERS} are drawn, and the table has all."
        yield Plot("hyperparameters", caption, partial(chain_plots.hyperparameters, run))
        yield table_of(
            "hyperparameters", f"Medians and {percent(level)} intervals", credible.hyperparameters()
        )


def _chains(run: Run) -> Iterator[Item]:
    caption = "A few chains one by one. At stationarity the paths and the spread across chains stay level."
    yield Plot("traces", caption, partial(chain_plots.traces, run))
    names = {"ess": "least effective sample size", "rhat": "R-hat", "nested rhat": "nested R-hat"}
    names["non finite"] = "proposals that were not finite"
    figures = {names.get(name, name): value for name, value in run.summary.shown().items()}
    if len(table := pairs("diagnostics", "Diagnostics", figures)) > 1:
        yield table


def _over_time(analysis: Analysis) -> Iterator[Item]:
    if not analysis.history or not analysis.final:
        return
    caption = f"The distance r is from the {analysis.centre}, over the simulated modes."
    if analysis.final[0].bound is not None:
        caption += " The bounds hold for the SPDE at every time; an Euler chain can exceed them."
    yield Plot("moments", caption, partial(distance.moments, analysis))
    yield table_of("moments-final", "The p-th root of E rᵖ at the last time", analysis.final)
    rows = [order.at(index) for order in analysis.history for index in range(len(order.time))]
    yield table_of("moments-over-time", "", rows, on_page=False)


def _distance(run: Run, analysis: Analysis) -> Iterator[Item]:
    draw = partial(distance.distances, run, analysis)
    if not analysis.converged:
        yield Plot("distances", "Where the chains were when the run ended.", draw)
        return
    held = percent(1 - analysis.delta)
    caption = f"The ball of this radius about the {analysis.centre} holds {held} of this posterior."
    if analysis.omitted:
        caption += f" The modes that were not simulated add {analysis.omitted:.3g} to r², which is included."
    yield Plot("distances", caption, draw)
    yield table_of("radius", f"The {held} radius, with a 95% interval", [analysis.radius])
    yield table_of("moments", "Posterior moments: the p-th root of E rᵖ", analysis.moments)


def _modes(run: Run) -> Iterator[Item]:
    if not run.hyperparameter_names and run.spec.model.get("data") is None:
        caption = "Where the posterior sd meets the prior's, the data say little of that mode."
        yield Plot("modes", caption, partial(chain_plots.coefficients, run))
    columns: dict[str, Any] = {"k": np.arange(1, run.modes + 1), "mean": run.mean, "sd": run.sd}
    yield Table("modes", "", columns, on_page=False)


def _assumptions(run: Run, analysis: Analysis, settings: BoundsSettings) -> Iterator[Item]:
    rows = assumptions(constants_of(run.problem(), settings, realised=True))
    if analysis.centre == "truth" and sum(row.holds is not None for row in rows) > len(rows) / 2:
        yield table_of("assumptions", "What the bounds rest on, for this data set", rows)


def _origin(run: Run) -> Iterator[str]:
    if run.path is not None:
        yield run.path.name
    if has_terms(run):
        yield run.spec.model["formula"]
    if isinstance(data := run.spec.model.get("data"), str):
        yield f"data: {Path(data).name}"
    yield f"sampler: {run.kind}"
    yield f"seed {run.spec.seed}"


def _spec(run: Run) -> Section:
    """For a fit, without what was read or chosen in bulk. The run file keeps that."""
    tables = run.spec.to_dict()
    if is_data_fit(run):
        tables["model"] = {key: value for key, value in tables["model"].items() if key not in _BULKY_KEYS}
    return spec_section(tables)


def run_page(run: Run, settings: BoundsSettings, level: float) -> tuple[Page, Analysis | None]:
    """The page, and the analysis on it if the run has a draw."""
    analysis = compare(run, settings) if run.draws else None
    sections, explained = [], None
    if analysis is not None:
        settled, credible = analysis.converged, Credible(run, level)
        of_terms = settled and has_terms(run)
        if settled and has_response(run) and is_data_fit(run):
            explained = r_squared(credible)
        parts = {
            "Fitted function" + "s" * run.problem().IS_TIME_SERIES: _functions(credible) if settled else (),
            "Coefficients": of_fit.coefficients(credible) if of_terms else (),
            "Terms": of_fit.terms(credible) if of_terms else (),
            "Noise": of_fit.noise(credible) if settled and is_formula(run.spec.model) else (),
            "Residuals": of_fit.residuals(run, explained, level) if explained else (),
            "Data and predictions": _residuals(run) if settled else (),
            "Is it a diffusion?": _diffusion(run),
            "Hyperparameters": _hyperparameters(credible) if settled else (),
            "Traces": _chains(run),
        }
        if not is_data_fit(run):
            parts |= {
                "Moments over time": _over_time(analysis),
                f"Distance from the {analysis.centre}": _distance(run, analysis),
                "Modes": _modes(run) if settled else (),
                "Assumptions": _assumptions(run, analysis, settings),
            }
        sections = [Section(title, list(items)) for title, items in parts.items()]
    page = Page(
        title=f"{'Posterior' if analysis and analysis.converged else 'Run'} of the {run.model} model",
        subtitle=" · ".join(_origin(run)),
        verdict=_verdict(run, analysis),
        key_figures=_key_figures(run, analysis, explained),
        notes=run.notes if analysis is None else analysis.notes,
        sections=[*sections, _spec(run)],
    )
    return page, analysis
