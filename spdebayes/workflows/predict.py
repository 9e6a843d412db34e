"""`predict`: a stored run's curve, at new points or on a grid."""

from dataclasses import replace
from typing import Any

from spdebayes.analysis.bands import check_level
from spdebayes.analysis.credible import Credible
from spdebayes.analysis.fitted import Fit, Fitted
from spdebayes.analysis.model_fit import ModelFit
from spdebayes.analysis.run import Run
from spdebayes.analysis.subject import FunctionModel
from spdebayes.core.errors import InputError
from spdebayes.fitting.points import Question
from spdebayes.io.files import PathLike, check_output
from spdebayes.io.inputs import own_ledger
from spdebayes.workflows.load import load


def result_type(run: Run) -> type[Fitted]:
    """What `fit` and `predict` return for this run."""
    problem = run.problem()
    if problem.IS_TIME_SERIES:
        from spdebayes.analysis.time_series import DiffusionFit  # it loads the diffusion's kernels

        return DiffusionFit
    if run.model == "python":
        return ModelFit
    if not isinstance(problem, FunctionModel):
        raise InputError(f"`predict` needs a run of a function model, not of {run.model!r}; try `report`")
    return Fit


@own_ledger()
def predict(
    run: Any,
    at: Any = None,
    *,
    term: str | None = None,
    derivative: int = 0,
    along: str | None = None,
    interval: str = "credible",
    table: PathLike | None = None,
    level: float = 0.95,
    simultaneous: bool = False,
    unchecked: bool = False,
    force: bool = False,
) -> Any:
    """The curve of a fit, a run or a run file at the points `at`: numbers, dates or a table.

    `term` gives one term of a formula. `derivative=1` gives the slope, `along` a column if there are several.
    `interval="prediction"` gives limits for a new observation. `table` is the CSV file for the band, and
    `unchecked` gives the curve even if the run is not reliable.
    """
    check_level(level)
    question = Question(term, derivative, along, interval)
    question.check_simultaneous(simultaneous)
    run = load(getattr(run, "run", run))
    if table is not None:
        check_output(table, force)
    run = replace(run, live=run.problem())
    kind = result_type(run)
    result = kind.of(Credible(run, level), kind.ask(run, at, question), unchecked)
    return result.with_table(table, simultaneous, force)
