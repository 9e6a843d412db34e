"""What a fit to a table adds to the page of a run: its coefficients, terms, noise and residuals."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from spdebayes.analysis.credible import Credible, Estimate
from spdebayes.analysis.goodness import row_residuals
from spdebayes.analysis.run import Run
from spdebayes.analysis.term_views import TermView, formula_of, mean_terms, noise_views, term_view
from spdebayes.core.errors import InputError
from spdebayes.io.export import iso_dates
from spdebayes.models.formula import effects
from spdebayes.reporting.figures import residual_plots, term_plots
from spdebayes.reporting.figures.names import scale_name
from spdebayes.reporting.figures.style import percent
from spdebayes.reporting.page.content import Item, Plot, Table, table_of

_FIGURES = ("mean", "lower", "upper", "sd")
_SIMULTANEOUS = ("simultaneous_lower", "simultaneous_upper")


def coefficients(credible: Credible) -> Iterator[Item]:
    drawn = effects.coefficients(formula_of(credible), credible.theta)
    rows = [credible.estimate(name, draws) for name, draws in drawn.items()]
    yield f"the scale is that of an {scale_name(credible.run)}; a factor's levels are against its first"
    yield table_of("coefficients", f"Medians and {percent(credible.level)} intervals", rows)


def _view_table(name: str, view: TermView) -> Table:
    """The panels one after another. A user's column that has the name of one of ours is told apart."""
    bands = [panel.band for panel in view.panels]
    titles = [panel.title for panel in view.panels for _ in panel.band.x]
    places: list[tuple[str, Any]] = [(view.factors, titles)] if view.factors else []
    if view.levels:
        places = [(view.factors, list(view.levels) * len(bands))] + [("effect", titles)] * view.is_group
    x = np.concatenate([band.x for band in bands]).reshape(len(titles), -1)
    for axis, values in zip(view.axes, x.T, strict=False):
        places.append((axis.name, iso_dates(values) if axis.dates else values))
    keys = _FIGURES + _SIMULTANEOUS * bool(view.axes)
    columns: dict[str, Any] = {}
    for heading, values in places:
        columns[f"{heading} (column)" if heading in (*keys, *columns) else heading] = values
    columns |= {key: np.concatenate([getattr(band, key) for band in bands]) for key in keys}
    return Table(name, view.label, columns, on_page=False)


def _caption(view: TermView) -> str:
    if view.is_group:
        return f"{view.label}: how far each level lies from the rest of the fit, in order of size."
    caption = f"{view.label}: what it adds to the fit, with the other terms held."
    if len(view.axes) == 1 and view.panels[0].partial is not None:
        caption += " A partial residual is the term plus what the whole fit leaves of a row."
    elif view.axes:
        caption += f" The {'dots' if len(view.axes) == 2 else 'marks on the axis'} show where the data lie."
    if view.hidden:
        caption += (
            f" These are the {len(view.panels)} levels with the most rows; {view.hidden} more are left out."
        )
    return caption


def terms(credible: Credible) -> Iterator[Item]:
    for number, term in enumerate(mean_terms(formula_of(credible)), 1):
        try:
            view = term_view(credible, term)
        except InputError as error:
            yield f"a term cannot be drawn: {error}"
            continue
        yield Plot(f"term-{number}", _caption(view), partial(term_plots.terms, credible.run, [view]))
        yield _view_table(f"term-{number}", view)


def noise(credible: Credible) -> Iterator[Item]:
    if views := list(noise_views(credible)):
        caption = f"The {views[0].shape} is a function too, and the bands of the fit allow for it."
        caption += " Each panel has its other terms at their averages." * (len(views) > 1)
        yield Plot("noise", caption, partial(term_plots.terms, credible.run, views))
        yield from (_view_table(f"noise-{number}", view) for number, view in enumerate(views, 1))


def residuals(run: Run, r_squared: Estimate, level: float) -> Iterator[Item]:
    found = row_residuals(run)
    caption = (
        "A quantile residual places a row within the fit's law for it, on a normal scale; for a count it is "
        "drawn at random from the range that the count takes up. If the model holds they show no pattern, "
        "and follow the diagonal. A fit with many coefficients for its rows makes them somewhat smaller."
    )
    yield Plot("residuals", caption, partial(residual_plots.residuals, run, found))
    yield Table("residuals", "", vars(found), on_page=False)
    title = f"The share of variance explained, with a {percent(level)} interval"
    yield table_of("r-squared", title, [r_squared])
