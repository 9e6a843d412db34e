"""`fit diffusion`: drift and sigma with credible bands from a user's time series, with no spec."""

from collections.abc import Sequence
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from spdebayes.analysis.bands import check_level
from spdebayes.analysis.credible import long_enough
from spdebayes.analysis.fitted import read_points
from spdebayes.analysis.run import Run
from spdebayes.analysis.time_series import DiffusionFit, columns
from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.io.export import write_csv
from spdebayes.io.files import PathLike, check_output
from spdebayes.io.spec import Overrides, load_spec
from spdebayes.io.tables import Missing
from spdebayes.models import from_spec
from spdebayes.models.diffusion.diffusion_problem import Diffusion
from spdebayes.workflows.execute import execute


def fit_diffusion(
    data: Any = None,
    *,
    x: Any = None,
    time: Any = None,
    dt: float | None = None,
    lag: int = 1,
    period: float | None = None,
    walls: Sequence[float] | None = None,
    group: Any = None,
    missing: Missing = None,
    splines: int | None = None,
    at: Any = None,
    level: float = 0.95,
    output: PathLike | None = None,
    table: PathLike | None = None,
    simultaneous: bool = False,
    unchecked: bool = False,
    seed: int = 0,
    overrides: Overrides = (),
    threads: int | None = None,
    force: bool = False,
    progress: bool = False,
) -> DiffusionFit:
    """`data` is a table or a vector, or a list of them, one for each trajectory.

    `x`, `time` and `group` name columns; without `data` they are arrays. `dt` stands in for `time`, and
    `lag` fits every so many observations. `output` is the HDF5 file for the run and `table` the CSV file for
    the bands, which is written only if the fit is reliable or `unchecked` is set.
    """
    check_level(level)
    if lag % 1 != 0:
        raise InputError(
            f"lag is {lag}; it counts observations, so give a whole number, such as 2 for every other"
        )
    for path in filter(None, (output, table)):
        check_output(path, force)
    keys = {
        "dt": dt,
        "lag": int(lag),
        "period": period,
        "walls": walls,
        "missing": missing,
        "splines": splines,
    }
    model = {"kind": "diffusion"} | keys | _columns(data, {"x": x, "time": time, "group": group})
    spec = load_spec({"seed": seed, "model": {k: v for k, v in model.items() if v is not None}}, overrides)
    (points, heard), problem = _points(at, spec.model.get("x")), from_spec(spec)
    assert isinstance(problem, Diffusion)
    with problem.blaming():
        if points is not None:  # this refuses points outside the fit
            problem.curves(np.zeros((1, len(problem.prior_variance))), points)
        if problem.posterior.residuals.is_far_off and spec.sampler.draws is None:
            # The answer will be a finding, which needs no long run.
            brief = {"sampler.ess": spec.sampler.ess or 400, "sampler.max_time": spec.sampler.max_time or 60}
            spec = load_spec(spec, brief)
        spec = replace(spec, sampler=long_enough(spec.sampler, level, len(problem.prior_variance)))
        run = execute(spec, problem, output, force=force, threads=threads, progress=progress)
        result = DiffusionFit.of(run, points, level, unchecked, patient=True).noting(*heard)
    return _with_table(result, table, simultaneous, force)


def predict_diffusion(
    run: Run, at: Any, table: PathLike | None, level: float, simultaneous: bool, unchecked: bool, force: bool
) -> DiffusionFit:
    points, heard = _points(at, run.spec.model.get("x"))
    result = DiffusionFit.of(run, points, level, unchecked).noting(*heard)
    return _with_table(result, table, simultaneous, force)


def _with_table(
    result: DiffusionFit, table: PathLike | None, simultaneous: bool, force: bool
) -> DiffusionFit:
    """A CSV file cannot carry a verdict, so it is written only if the result shows its curves."""
    if table is not None and not result.curve:
        note = f"{table} was not written; --unchecked gives the bands in spite of the verdict"
        return result.noting(note)
    if table is not None:
        write_csv(table, columns(result.unchecked_bands(), simultaneous), force)
    return result


def _points(at: Any, column: Any) -> tuple[Array | None, tuple[str, ...]]:
    return read_points(at, SimpleNamespace(x=column), 1)


def _columns(data: Any, roles: dict[str, Any]) -> dict[str, Any]:
    """The keys of [model] that name the data and its columns."""
    roles = {role: value for role, value in roles.items() if value is not None}
    named = [isinstance(value, str | int | np.integer) for value in roles.values()]
    if data is not None and not all(named):
        raise InputError(
            "with data, x, time and group are columns' names or positions; to pass arrays, leave data out"
        )
    if data is None and ("x" not in roles or any(named)):
        raise InputError("there are no data; pass a table as data, or arrays as x and time")
    return {"data": data} | roles if data is not None else {"data": roles} | {role: role for role in roles}
