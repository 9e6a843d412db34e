"""The page of a study."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from spdebayes.analysis.studies.results import Study
from spdebayes.reporting.figures import rates
from spdebayes.reporting.figures.style import percent
from spdebayes.reporting.page.content import Item, Page, Plot, Section, Table, Verdict, spec_section, table_of


def _verdict(study: Study) -> Verdict:
    if study.reliable:
        return Verdict(
            True, "Complete and reliable", ("every data set is done, and every row counts in its slope",)
        )
    headline = "Incomplete" if not study.complete else "Not reliable" if study.converged else "Not converged"
    return Verdict(False, headline, study.reasons)


def _key_figures(study: Study) -> dict[str, Any]:
    sizes, slope = {row.n for row in study.rows}, study.slope
    done = [row.replicates for row in study.rows]
    figures: dict[str, Any] = {
        "sample sizes": len(sizes),
        "data sets at each": " to ".join(f"{count:,}" for count in sorted({min(done), max(done)})),
    }
    if study.reliable and len(study.slopes) == 1:
        interval = (
            None if slope.lower is None or slope.upper is None else f"{slope.lower:.3f} to {slope.upper:.3f}"
        )
        named = {
            "slope": slope.estimate,
            "its 95% interval": interval,
            "exact": slope.exact,
            "bound": slope.bound,
        }
        figures |= {name: f"{v:.3f}" if isinstance(v, float) else v for name, v in named.items()}
    return {
        name: value.replace("-", "−") if isinstance(value, str) else value for name, value in figures.items()
    }


def _rate(study: Study) -> Iterator[Item]:
    held = percent(1 - study.delta) if len({row.delta for row in study.rows}) == 1 else "1 − δ"
    caption = (
        f"For {held} of data sets, the ball of this radius about the truth holds {held} of the posterior. "
        "The band is a distribution-free 95% interval, and the solid line is the least-squares fit."
    )
    if any(slope.rate is not None for slope in study.slopes):
        caption += " Theory's dotted line gives a slope only: its height means nothing."
    if rates.has(study, "estimate", "exact", "bound"):
        yield Plot("rate", caption, partial(rates.rate, study))
    if any(slope.estimate is not None for slope in study.slopes):
        yield table_of("slopes", "Slopes of ln radius against ln n, with 95% intervals", study.slopes)
    yield table_of("radii", "Radii, with 95% intervals", study.rows).without("kl", "kl se")
    yield Table("rows", "", study.columns(), on_page=False)


def _estimates(study: Study) -> Iterator[Item]:
    if rates.has(study, "mean_error", "map_error", "rival_error"):
        caption = "Distances from the truth: medians over the data sets."
        yield Plot("errors", caption, partial(rates.errors, study))
    if rates.has(study, "coverage"):
        caption = "The share of data sets whose credible ball holds the truth, with a 95% interval."
        yield Plot("coverage", caption, partial(rates.coverage, study))


def _laplace(study: Study) -> Iterator[Item]:
    if study.kl_slopes:
        yield Plot("kl", "Averaged over the data sets, with 95% intervals.", partial(rates.kl, study))
        yield table_of("kl-slopes", "Slopes of ln KL against ln n", study.kl_slopes)


def _moments(study: Study) -> Iterator[Item]:
    if any(moment.estimate is not None for moment in study.moments):
        yield (
            "the estimate averages over the posterior and the data sets. "
            "The bound is on the quantile, over data sets, of the posterior's own moment"
        )
        yield table_of("moments", "The p-th root of E rᵖ", study.moments)


def study_page(study: Study, name: str | None) -> Page:
    return Page(
        title=f"Contraction study of the {study.spec['model']['kind']} model",
        subtitle=" · ".join(
            filter(None, [name, f"δ = {study.delta:g}", f"seed {study.spec.get('seed', 0)}"])
        ),
        verdict=_verdict(study),
        key_figures=_key_figures(study),
        notes=study.notes,
        sections=[
            Section("Rate of contraction", list(_rate(study))),
            Section("Point estimates and coverage", list(_estimates(study))),
            Section("Error of the Laplace approximation", list(_laplace(study))),
            Section("Moments", list(_moments(study))),
            spec_section(study.spec),
        ],
    )
