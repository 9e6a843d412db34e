"""What `compare` returns: runs of the same data, ranked by how well they predict a row that is left out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from spdebayes.analysis.leave_one_out import LeaveOneOut, leave_one_out, sum_error
from spdebayes.analysis.pareto import highest_k
from spdebayes.analysis.run import Run
from spdebayes.analysis.same_data import log_jacobians
from spdebayes.core.digits import known
from spdebayes.core.results import PRIVATE, Result

_SMALL = 4.0
"""A difference of elpd below this hardly matters, whatever its standard error."""
_FINEST = 1.0
"""No elpd is shown beyond the second digit of this."""


@dataclass(frozen=True, repr=False, eq=False)
class Ranked(Result):
    name: str
    elpd: float
    """The sum over the rows of the log density of each, given the others."""
    se: float
    difference: float
    """From the best run's elpd, so it is never positive."""
    difference_se: float
    effective_parameters: float
    doubtful_rows: int
    """Those whose Pareto k is too high."""
    rows: LeaveOneOut = field(metadata=PRIVATE)

    def shown(self) -> dict[str, Any]:
        return {name: known(value, _FINEST) for name, value in super().shown().items()}


@dataclass(frozen=True, repr=False, eq=False)
class Ranking(Result):
    rows: int
    reasons: tuple[str, ...]
    """Why the ranking cannot be trusted."""
    notes: tuple[str, ...]
    models: tuple[Ranked, ...]
    """The best comes first."""

    @property
    def reliable(self) -> bool:
        return not self.reasons


def _ranked(name: str, rows: LeaveOneOut, best: LeaveOneOut) -> Ranked:
    gaps = rows.pointwise - best.pointwise
    doubtful = int(rows.is_doubtful.sum())
    return Ranked(name, rows.elpd, rows.se, gaps.sum(), sum_error(gaps), rows.penalties.sum(), doubtful, rows)


def _reasons(runs: Mapping[str, Run], models: tuple[Ranked, ...]) -> Iterator[str]:
    best, *others = models
    for name, run in runs.items():
        if not run.converged:
            yield f"{name} has not converged: {'. '.join(run.reasons)}"
    if runs[best.name].findings:
        yield f"the data contradict even the best fit, {best.name}"
    for other in others:
        if max(best.rows.doubt, other.rows.doubt) > max(_SMALL, other.difference_se, -other.difference / 2):
            yield (
                f"the rows with a high Pareto k could change how {best.name} and {other.name} compare; "
                "use a family with heavier tails, or do without a drift or groups of single rows"
            )


def _notes_on(model: Ranked, run: Run) -> Iterator[str]:
    name, rows, settings = model.name, model.rows, run.spec.model
    if run.findings:
        yield f"the data contradict {name}: {'. '.join(run.findings)}"
    if model.doubtful_rows:
        yield (
            f"{name}: Pareto k is above {highest_k(rows.draws):.2g} in {model.doubtful_rows} row(s), "
            f"most of all in complete row {rows.pareto_k.argmax() + 1}, "
            f"so its elpd may be too high by about {rows.doubt:.1f}"
        )
    if settings.get("memory") or settings.get("drift"):
        yield (
            f"{name} has correlated rows, and predicts each with the help of its neighbours; "
            "its elpd measures how well it fills a gap, and not how well it forecasts"
        )
    if (settings.get("power") or 1) < 1:
        yield f"the rows of {name} depend on each other, so its elpd and the standard errors are only rough"


def _verdict(best: Ranked, second: Ranked) -> str:
    if -second.difference > max(_SMALL, 2 * second.difference_se):
        return f"{best.name} predicts best"
    return f"the data do not clearly favour {best.name} over {second.name}"


def rank(runs: Mapping[str, Run]) -> Ranking:
    """Of two or more runs, by name."""
    gains, found = log_jacobians({name: run.problem() for name, run in runs.items()}), {}
    for name, run in runs.items():
        rows = leave_one_out(run)
        found[name] = replace(rows, pointwise=rows.pointwise + gains[name])
    order = sorted(found, key=lambda name: -found[name].elpd)
    models = tuple(_ranked(name, found[name], found[order[0]]) for name in order)
    reasons = tuple(_reasons(runs, models))
    notes = [] if reasons else [_verdict(*models[:2])]
    if any(np.any(gain) for gain in gains.values()):
        notes.append(
            "the responses are transformed differently, so every elpd is for the column as it stands"
        )
    notes += [note for model in models for note in _notes_on(model, runs[model.name])]
    return Ranking(len(models[0].rows.pointwise), reasons, tuple(notes), models)
