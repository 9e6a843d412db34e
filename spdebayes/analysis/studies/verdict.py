"""From the outcomes at every point to a study: the slopes, and what a reader has to be told."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spdebayes.analysis.ranks import fewest_values
from spdebayes.analysis.studies.experiment import Pilot
from spdebayes.analysis.studies.plan import Plan, Point
from spdebayes.analysis.studies.results import Slope, Study
from spdebayes.analysis.studies.slopes import interval, line, slope_of
from spdebayes.analysis.studies.tally import Outcome
from spdebayes.core.arrays import Array
from spdebayes.core.results import cell

_NOTABLY_OMITTED = 0.05


@dataclass(frozen=True, eq=False)
class Finding:
    """All that is known of one point."""

    point: Point
    pilot: Pilot | None
    outcomes: Sequence[Outcome]
    """One for each norm."""
    failure: str | None
    """Why one of its data sets did not converge."""


def _fitted(series: Slope, sizes: list[float], values: list[Any], plausible: list[Array]) -> Slope:
    if len(sizes) < 2:
        return series
    slope, intercept = map(float, line(sizes, np.log(values)))
    lower, upper = interval(sizes, plausible)
    return replace(
        series, estimate=slope, lower=min(lower, slope), upper=max(upper, slope), intercept=intercept
    )


def _slope(findings: Sequence[Finding], index: int, rates: Sequence[float]) -> Slope:
    point, outcomes = findings[0].point, [finding.outcomes[index] for finding in findings]
    series = Slope(norm=point.norms[index], sweep=point.sweep)
    if rates:
        series = replace(series, rate=rates[index], rate_in="n")
    elif pilot := findings[-1].pilot:
        series = replace(series, rate=pilot.theory[index].rate, rate_in=pilot.theory[index].rate_in)
    rows = [outcome.row for outcome in outcomes if outcome.plausible is not None]
    sizes, plausible = [row.n for row in rows], [o.plausible for o in outcomes if o.plausible is not None]
    if len(rows) > 1:
        exact, bound = ([getattr(row, name) for row in rows] for name in ("exact", "bound"))
        series = replace(series, exact=slope_of(sizes, exact), bound=slope_of(sizes, bound))
    return _fitted(series, sizes, [row.estimate for row in rows], plausible)


def _kl_slope(findings: Sequence[Finding]) -> Slope:
    first = [finding.outcomes[0] for finding in findings]
    rows = [outcome.row for outcome in first if outcome.plausible_kl is not None]
    plausible = [outcome.plausible_kl for outcome in first if outcome.plausible_kl is not None]
    series = Slope(norm="KL", sweep=findings[0].point.sweep)
    return _fitted(series, [row.n for row in rows], [row.kl for row in rows], plausible)


def _reasons(finding: Finding) -> Iterator[str]:
    point, pilot, first = finding.point, finding.pilot, finding.outcomes[0]
    if pilot and pilot.tuning.failure:
        yield f"the chains did not converge on any pilot data set, so no others were tried: {finding.failure}"
    elif first.row.unconverged:
        yield (
            f"the chains of {first.row.unconverged} of {first.row.replicates} data sets did not converge, "
            f"so the row is left out of the slope: {finding.failure}"
        )
    if shares := [o.row.omitted_share or 0.0 for o in finding.outcomes if o.row.fault == "truncated"]:
        yield (
            f"the truncation to {first.row.modes} modes leaves out {max(shares):.0%} of the squared distance "
            "and would show a false rate, so the row is left out of the slope; raise model.modes"
            + ", or leave it out"
            * ("modes" in point.spec.model)
        )
    if first.kl_failures:
        yield (
            f"the posterior and its Laplace Gaussian hardly overlap on {first.kl_failures} data sets, "
            "so there is no estimate of KL; it is large"
        )
    for row in (outcome.row for outcome in finding.outcomes):
        if row.bound is not None and row.fault is None and row.bound < (row.lower or 0.0):
            yield (
                f"the bound {cell(row.bound)} lies below the estimate's interval; "
                "check the constants in [bounds], and the sampler's step"
            )


def _notes(finding: Finding) -> Iterator[str]:
    point, pilot, rows = finding.point, finding.pilot, [outcome.row for outcome in finding.outcomes]
    if pilot is None:
        return
    yield from pilot.notes
    yield from (f"no bound: {theory.no_bound}" for theory in pilot.theory if theory.no_bound)
    if not pilot.enough_modes and any(
        not row.fault and (row.omitted_share or 0) > _NOTABLY_OMITTED for row in rows
    ):
        yield (
            f"the modes beyond {pilot.modes} hold over {_NOTABLY_OMITTED:.0%} of the squared distance, "
            "and are counted by their mean; raise model.modes to simulate them"
        )
    if pilot.pinned and not any(theory.rate for theory in pilot.theory):
        yield (
            f"the data determine all {pilot.modes} modes, so the rate is that of a finite-dimensional model; "
            "if it truncates a larger one, give it more modes"
        )
    if any(row.fault is None and row.upper == math.inf for row in rows):
        # A quarter of delta goes to the posterior's own quantile, unless that is exact.
        needed = fewest_values(1 - point.delta * (1 if all(pilot.closed) else 0.75))
        yield (
            f"a finite upper limit at delta = {point.delta:g} needs study.replicates of at least {needed}"
            + "; with so few, the estimate is too small"
            * (point.replicates * point.delta < 1 and rows[0].estimate is not None)
            if point.replicates < needed
            else f"a finite upper limit at delta = {point.delta:g} needs more draws; raise sampler.ess"
        )


def _placed(findings: Sequence[Finding], messages: Any) -> tuple[str, ...]:
    """Each message once, with the points that it is about unless that is all of them."""
    places: dict[str, list[str]] = {}
    for finding in findings:
        for message in dict.fromkeys(messages(finding)):
            places.setdefault(message, []).append(str(finding.point))
    return tuple(
        message if len(at) == len(findings) else f"at {'; '.join(at[:4])}{'; ...' * (len(at) > 4)}: {message}"
        for message, at in places.items()
    )


def conclude(
    plan: Plan, spec: Mapping[str, Any], findings: Sequence[Finding], missing: Sequence[str], partial: bool
) -> Study:
    """`findings` are those of the plan's points. A `partial` study expects parts to be missing."""
    series = [[findings[point.index] for point in points] for points in plan.series]
    norms = range(len(findings[0].point.norms))
    outcomes = [finding.outcomes[index] for own in series for index in norms for finding in own]
    slopes = tuple(_slope(own, index, plan.rates) for own in series for index in norms)
    reasons, notes = _placed(findings, _reasons), _placed(findings, _notes)
    if missing:
        listed = f"{len(missing)} part(s) are missing or damaged: {', '.join(missing[:3])}"
        listed += ", ..." * (len(missing) > 3)
        if partial:
            notes += (f"this shard is done. {listed}; when all are done, `analyze` the folder",)
        else:
            reasons += (f"{listed}; run the same `study` command again to make them",)
    return Study(
        converged=not any(outcome.row.unconverged for outcome in outcomes),
        complete=not missing,
        delta=findings[0].point.delta,
        reasons=reasons,
        notes=notes,
        missing=tuple(missing),
        rows=tuple(outcome.row for outcome in outcomes),
        moments=tuple(moment for outcome in outcomes for moment in outcome.moments),
        slopes=slopes,
        slope=slopes[0],
        kl_slopes=tuple(_kl_slope(own) for own in series if own[0].point.kl),
        spec=spec,
    )
