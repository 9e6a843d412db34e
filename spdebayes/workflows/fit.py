"""`fit`: a curve with a credible band from a user's data, with no spec."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spdebayes.analysis.bands import check_level
from spdebayes.analysis.credible import long_enough
from spdebayes.analysis.fitted import Fit, read_points
from spdebayes.core.errors import InputError, unknown
from spdebayes.core.extremes import blaming, suspect
from spdebayes.core.settings import convert
from spdebayes.engine.sampler import SamplerSettings
from spdebayes.fitting.choice import MEMORY, choose
from spdebayes.fitting.draft import first_draft
from spdebayes.io.files import PathLike, check_output
from spdebayes.io.inputs import own_ledger
from spdebayes.io.spec import Overrides, load_spec
from spdebayes.io.tables import Missing, read_table
from spdebayes.models import family
from spdebayes.models.functions.data import read_data
from spdebayes.models.functions.magnitudes import magnitudes
from spdebayes.workflows.execute import execute
from spdebayes.workflows.predict import write_table
from spdebayes.workflows.progress import progress_bar

KINDS = ("regression", "binary", "counts", "points", "density", "diffusion")
_FEWEST_ROWS = 3
_MANY_MODES = 1024


@own_ledger()
def fit(kind: str, data: Any = None, **options: Any) -> Any:
    """Fit a function to data: a path, a data frame, a dict of columns or a matrix.

    `kind` is "regression", "binary", "counts", "points" or "density", with the options of `fit_function`,
    which returns a `Fit`; or "diffusion", with those of `fit_diffusion`.
    """
    if kind == "inverse":
        raise InputError("an inverse problem needs a spec, for its operator and prior: see `init inverse`")
    if kind not in KINDS:
        raise unknown("kind", str(kind), KINDS)
    if kind == "diffusion":
        from spdebayes.workflows.fit_diffusion import fit_diffusion

        return fit_diffusion(data, **options)
    known = [name for name in inspect.signature(fit_function).parameters if name not in ("kind", "data")]
    for name in options.keys() - known:
        raise unknown("option", name, known)
    return fit_function(kind, data, **options)


def fit_function(
    kind: str,
    data: Any = None,
    *,
    x: Any = None,
    y: Any = None,
    weights: Any = None,
    exposure: Any = None,
    trials: Any = None,
    missing: Missing = None,
    window: Any = None,
    amplitude: float | Mapping[str, float] | None = None,
    length: float | Mapping[str, float] | None = None,
    noise: float | Mapping[str, float] | None = None,
    smoothness: float | None = None,
    correlated: bool | None = None,
    at: Any = None,
    level: float = 0.95,
    output: PathLike | None = None,
    table: PathLike | None = None,
    simultaneous: bool = False,
    seed: int = 0,
    overrides: Overrides = (),
    threads: int | None = None,
    force: bool = False,
    progress: bool = False,
) -> Fit:
    """`x` (one or two), `y`, `weights`, `exposure` and `trials` name columns; without `data` they are arrays.

    A number fixes `amplitude`, `length` or `noise`; {"median": m, "spread": s} is a log-normal prior.
    `correlated` says whether a regression's noise is correlated from row to row; by default the data decide.
    `at` are points to predict at. `output` is the HDF5 file for the run, `table` the CSV file for the band.
    """
    check_level(level)
    for path in filter(None, (output, table)):
        check_output(path, force)
    roles = {"x": x, "y": y, "weights": weights, "exposure": exposure, "trials": trials}
    keys = {
        "missing": missing,
        "amplitude": amplitude,
        "length": length,
        "noise": noise,
        "smoothness": smoothness,
    }
    model = {"kind": kind, "window": _window(window)} | keys | _columns(kind, data, roles)
    model["memory"] = MEMORY if correlated else None
    spec = load_spec({"seed": seed, "model": {k: v for k, v in model.items() if v is not None}}, overrides)
    observed, settings, notes = read_data(convert(spec.model, family(kind).SETTINGS, "model"), Path())
    for name, axis in zip(
        settings.x if isinstance(settings.x, list) else [settings.x], observed.x.T, strict=True
    ):
        if len(axis) < _FEWEST_ROWS or np.ptp(axis) == 0:
            raise InputError(
                f"column {name!r} has {len(np.unique(axis))} different value(s) in {len(axis)} row(s); "
                f"a fit needs at least {_FEWEST_ROWS} rows, and an x that varies"
            )
    points, heard = read_points(at, settings, observed.x.shape[1])
    with blaming(lambda: magnitudes(settings, observed)):
        draft = first_draft(settings, observed, None if points is None else points.reshape(len(points), -1))
        with progress_bar(progress and len(observed.x) > 5000) as update:
            problem, chosen = choose(
                draft, correlated is False, lambda: update("choosing the model", 0, None)
            )
        if problem.basis.modes > _MANY_MODES and kind != "regression" and spec.sampler == SamplerSettings():
            # The verdict is on the worst of all these modes; a value of the function mixes much faster.
            spec = replace(spec, sampler=SamplerSettings(chains=32, ess=400))
        spec = replace(spec, sampler=long_enough(spec.sampler, level, problem.basis.modes))
        run = execute(
            spec, problem, output, force=force, threads=threads, progress=progress, notes=notes + chosen
        )
        result = Fit.of(run, points, level, patient=True).noting(*heard)
    if not result.reliable and (extreme := suspect(magnitudes(settings, observed))):
        result = replace(result, notes=(extreme.doubt, *result.notes))
    if table is not None and not result.reliable:
        keep = "keep the run with -o, and " * (output is None)
        note = f"{table} was not written; {keep}`predict --unchecked` gives the band in spite of the verdict"
        return result.noting(note)
    if table is not None:
        write_table(result, table, simultaneous, force)
    return result


def _window(window: Any) -> Any:
    """Two ends for each axis, as numbers or dates."""
    if window is None:
        return None
    ends = [read_table({"window": [end]}).column(1).values[0] for end in np.ravel(np.array(window, object))]
    if len(ends) not in (2, 4):
        raise InputError(f"window has {len(ends)} values; give the lower and the upper end of each axis")
    return np.reshape(ends, (-1, 2)).squeeze().tolist()


def _is_key(value: Any) -> bool:
    return isinstance(value, str | int | np.integer)


def _columns(kind: str, data: Any, roles: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of [model] that name the data and its columns."""
    roles = {role: value for role, value in roles.items() if value is not None}
    x = roles.get("x")
    if kind in ("points", "density") and x is not None and "y" in roles:
        x = roles["x"] = [x, roles.pop("y")]  # the second coordinate
    if data is not None:
        keys = [
            *(x if isinstance(x, Sequence) and not _is_key(x) else [x]),
            *map(roles.get, roles.keys() - {"x"}),
        ]
        if not all(key is None or _is_key(key) for key in keys):
            raise InputError(
                "with data, x and y are columns' names or positions; to pass arrays, leave data out"
            )
        return {"data": data} | roles
    if x is None or any(map(_is_key, roles.values())):
        raise InputError("there are no data; pass a table as data, or arrays as x and y")
    if isinstance(x, list | tuple) and len(x) == 2 and np.ndim(x[0]) == 1:
        axes = list(x)
    else:
        axes = [x] if np.ndim(x) < 2 else list(np.asarray(x).T)
    names = ["x"] if len(axes) == 1 else [f"x{index + 1}" for index in range(len(axes))]
    arrays = dict(zip(names, axes, strict=True)) | {role: roles[role] for role in roles.keys() - {"x"}}
    return {role: role for role in roles} | {"data": arrays, "x": names if len(names) > 1 else "x"}
