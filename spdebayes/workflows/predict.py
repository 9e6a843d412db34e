"""`predict`: a stored run's curve, at new points or on a grid."""

from typing import Any

from spdebayes.analysis.bands import check_level
from spdebayes.analysis.fitted import Fit, columns, new_points
from spdebayes.core.errors import InputError
from spdebayes.io.export import write_csv
from spdebayes.io.files import PathLike, check_output
from spdebayes.io.inputs import own_ledger
from spdebayes.models.functions.function_problem import FunctionProblem
from spdebayes.workflows.load import load


def write_table(result: Fit, table: PathLike, simultaneous: bool, force: bool) -> None:
    """A CSV file cannot carry a verdict, so it is written only if the result shows a curve."""
    if result.curve:
        write_csv(table, columns(result.run.problem(), result.unchecked_band(), simultaneous), force)


@own_ledger()
def predict(
    run: Any,
    at: Any = None,
    *,
    table: PathLike | None = None,
    level: float = 0.95,
    simultaneous: bool = False,
    unchecked: bool = False,
    force: bool = False,
) -> Any:
    """The curve of a fit, a run or a run file at the points `at`: numbers, dates or a table.

    `unchecked` gives the curve even if the run is not reliable.
    """
    check_level(level)
    run = load(getattr(run, "run", run))
    if table is not None:
        check_output(table, force)
    if run.model == "diffusion":
        from spdebayes.workflows.fit_diffusion import predict_diffusion

        return predict_diffusion(
            run, at, table=table, level=level, simultaneous=simultaneous, unchecked=unchecked, force=force
        )
    if run.model == "python" or not isinstance(run.problem(), FunctionProblem):
        raise InputError(f"`predict` needs a run of a function model, not of {run.model!r}; try `report`")
    points, heard = new_points(run, at)
    result = Fit.of(run, points, level, unchecked).noting(*heard)
    if table is not None:
        write_table(result, table, simultaneous, force)
    return result
