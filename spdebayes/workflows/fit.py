"""`fit`: curves with credible bands from a user's data, with no spec."""

import inspect
from dataclasses import replace
from typing import Any

from spdebayes.analysis.answers import default_points, notes_on
from spdebayes.analysis.bands import check_level
from spdebayes.analysis.credible import Credible, long_enough
from spdebayes.analysis.reach import require_covered
from spdebayes.analysis.subject import Subject, as_matrix
from spdebayes.core.errors import InputError, unknown
from spdebayes.core.extremes import blaming, suspect
from spdebayes.fitting.points import Question
from spdebayes.fitting.recipes import RECIPES
from spdebayes.io.files import PathLike, check_output
from spdebayes.io.inputs import own_ledger
from spdebayes.io.spec import Overrides, load_spec
from spdebayes.models.formula.formula_problem import FormulaProblem
from spdebayes.workflows.execute import execute
from spdebayes.workflows.predict import result_type
from spdebayes.workflows.progress import progress_bar


@own_ledger()
def fit(
    kind: str,
    data: Any = None,
    *,
    at: Any = None,
    derivative: int = 0,
    along: str | None = None,
    interval: str = "credible",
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
    **options: Any,
) -> Any:
    """Fit a function to data: a path, a data frame, a dict of columns or a matrix.

    `at` are points to predict at. `output` is the HDF5 file for the run and `table` the CSV file for the
    bands, which is written only if the fit is reliable or `unchecked` is set. `derivative`, `along` and
    `interval` are as in `predict`.

    The kinds "regression", "binary", "counts", "points" and "density" return a `Fit`. Their options `x` (one
    or two), `y`, `weights`, `exposure` and `trials` name columns; without `data` they are arrays. A number
    fixes `amplitude`, `length` or `noise`; {"median": m, "spread": s} is a log-normal prior. `correlated`
    says whether a regression's noise is correlated from row to row; by default the data decide. `family`,
    `missing`, `window` and `smoothness` set those keys of the model. A `formula` such as
    "y ~ s(a) + b + (1 | id)" takes the place of `x` and `y`.

    The kind "diffusion" returns a `DiffusionFit`. Its `data` is a table or a vector, or a list of them, one
    for each trajectory. `x`, `time` and `group` name columns; without `data` they are arrays. `dt` stands in
    for `time`, and `lag` fits every so many observations. `period`, `walls`, `missing` and `splines` set
    those keys of the model.
    """
    if kind == "inverse":
        raise InputError("an inverse problem needs a spec, for its operator and prior: see `init inverse`")
    if str(kind) not in RECIPES:
        raise unknown("kind", str(kind), RECIPES)
    recipe = RECIPES[kind](kind, options)
    for name in options.keys() - {*recipe.COLUMNS, *recipe.KEYS}:
        shared = inspect.getfullargspec(inspect.unwrap(fit)).kwonlyargs
        raise unknown("option", name, [*recipe.COLUMNS, *recipe.KEYS, *shared])
    check_level(level)
    question = Question(None, derivative, along, interval)
    question.check_simultaneous(simultaneous)
    for path in filter(None, (output, table)):
        check_output(path, force)
    spec = load_spec({"seed": seed, "model": {"kind": kind} | recipe.model(data)}, overrides)
    with progress_bar(progress) as update:
        ready = recipe.prepare(spec, at, lambda: update("choosing the model", 0, None))
    spec, problem, points = ready.spec, ready.problem, ready.points._replace(question=question)
    if isinstance(problem, FormulaProblem) and points.x is not None:  # a density ends with its window
        require_covered(Subject(problem), as_matrix(points.x))
    if question != Question():  # one that cannot be answered is refused before the run is made
        notes_on(problem, default_points(problem, question, 2) if points.x is None else points)
    spec = replace(spec, sampler=long_enough(spec.sampler, level, len(problem.prior_variance)))
    with blaming(ready.magnitudes):
        run = execute(
            spec, problem, output, force=force, threads=threads, progress=progress, notes=ready.notes
        )
        result = result_type(run).of(Credible(run, level, patient=True), points, unchecked)
    if not result.reliable and (extreme := suspect(ready.magnitudes())):
        result = replace(result, notes=(extreme.doubt, *result.notes))
    return result.with_table(table, simultaneous, force)
