"""What a diffusion adds to the page of a run."""

from collections.abc import Iterator
from functools import partial

from spdebayes.analysis.credible import Credible
from spdebayes.analysis.run import Run
from spdebayes.analysis.time_series import by_lag, relaxation_estimates
from spdebayes.models.diffusion.diffusion_problem import diffusion_of
from spdebayes.reporting.figures import series_plots
from spdebayes.reporting.figures.names import in_time_units
from spdebayes.reporting.figures.style import percent
from spdebayes.reporting.page.content import Item, Plot, Table, table_of


def _residual_table(run: Run) -> Table:
    found = diffusion_of(run.problem()).posterior.residuals
    rows = [
        ("distance from the uniform law", found.distance, found.distance_limit),
        ("share in the outer 0.2%", found.tail_share, found.tail_limit),
        ("largest autocorrelation", abs(found.correlation), found.correlation_limit),
        ("largest autocorrelation of their absolute values", found.size_correlation, found.size_limit),
    ]
    names, values, limits = map(list, zip(*rows, strict=True))
    passes = [bool(value <= limit) for _, value, limit in rows]
    columns = {"check": names, "value": values, "limit": limits, "passes": passes}
    return Table("residuals", f"{found.count:,} residuals", columns)


def times(credible: Credible) -> Table:
    run, level = credible.run, credible.level
    title = f"{in_time_units(run, 'Relaxation times')}: medians and {percent(level)} intervals"
    return table_of("relaxation-times", title, relaxation_estimates(credible))


def checks(run: Run) -> Iterator[Item]:
    """They rest on MAP fits and not on the chains, so they stand whatever the verdict."""
    yield Plot(
        "series",
        "The series as it was read. Colours tell trajectories apart.",
        partial(series_plots.series, run),
    )
    caption = (
        "Each point is a fit to fewer observations, further apart, by the Laplace approximation. "
        "For a Markov diffusion the points are level; where they are not, use a lag from which they are."
    )
    yield Plot("relaxation", caption, partial(series_plots.relaxation, run))
    yield table_of("lags", "The slowest relaxation time by lag; step is that lag as a time", by_lag(run))
    caption = "A residual is the probability, under the fit, of a step below the one observed."
    yield Plot("residuals", caption, partial(series_plots.residuals, run))
    yield _residual_table(run)
