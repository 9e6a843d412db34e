"""What `fit` does for each kind of data: from its options to a spec, and on to the problem to sample."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from spdebayes.core.errors import InputError
from spdebayes.core.extremes import Magnitude, blaming
from spdebayes.core.settings import convert
from spdebayes.engine.effort import BRIEF_ESS
from spdebayes.fitting.choice import choose
from spdebayes.fitting.draft import first_draft
from spdebayes.fitting.formula import choosing
from spdebayes.fitting.formula.other_noise import MEMORY
from spdebayes.fitting.plane import names_polygon
from spdebayes.fitting.points import Points, formula_points, read_points
from spdebayes.io.spec import Spec, load_spec
from spdebayes.io.tables import read_table
from spdebayes.models import family, from_spec, is_formula
from spdebayes.models.formula.columns import FEWEST_ROWS, read_rows
from spdebayes.models.formula.settings import FormulaSettings
from spdebayes.models.function_data import listed_columns, read_data
from spdebayes.models.function_settings import PatternSettings
from spdebayes.models.functions.magnitudes import magnitudes
from spdebayes.models.likelihoods import likelihood_class
from spdebayes.models.problem import Problem

_MANY_ROWS = 5000
"""With more, the choice of a model takes long enough to show progress."""


@dataclass(frozen=True, eq=False)
class Prepared:
    """A fit that is ready to be sampled."""

    spec: Spec
    problem: Problem
    points: Points
    magnitudes: Callable[[], Iterable[Magnitude]]
    """The sizes of the inputs as the user gave them, to blame for an overflow or a doubtful result."""
    notes: tuple[str, ...] = ()
    """On what was read and chosen. The run keeps them."""


class Recipe(ABC):
    """The options of one call of `fit` that depend on its kind."""

    COLUMNS: ClassVar[tuple[str, ...]]
    """The options that name a column or hold an array."""
    KEYS: ClassVar[tuple[str, ...]]
    """The others. Most set the key of [model] that has their name."""

    def __init__(self, kind: str, options: Mapping[str, Any]) -> None:
        self.kind = kind
        self.options = {name: value for name, value in options.items() if value is not None}

    @abstractmethod
    def model(self, data: Any) -> dict[str, Any]:
        """The [model] table of the spec."""

    @abstractmethod
    def prepare(self, spec: Spec, at: Any, started: Callable[[], None]) -> Prepared:
        """Read the data and choose the model. It calls `started` if the choice will take a while."""

    def _with_data(self, keys: dict[str, Any], data: Any, columns: str, arrays: str) -> dict[str, Any]:
        """The keys with the table that they refer to. Without `data`, their arrays become that table.

        `columns` and `arrays` are the options that the messages cite.
        """
        roles = {role: keys[role] for role in self.COLUMNS if role in keys}
        if data is None:
            if "x" not in roles or any(map(_is_key, roles.values())):
                raise InputError(f"there are no data; pass a table as data, or arrays as {arrays}")
            return keys | {"data": roles} | {role: role for role in roles}
        x = roles.pop("x", [])
        if not all(map(_is_key, [*(x if isinstance(x, list | tuple) else [x]), *roles.values()])):
            raise InputError(
                f"with data, {columns} are columns' names or positions; to pass arrays, leave data out"
            )
        return keys | {"data": data}


class FunctionRecipe(Recipe):
    """A curve, a surface or a formula, from the rows of a table."""

    COLUMNS = ("x", "y", "weights", "exposure", "trials")
    KEYS = (
        "formula",
        "family",
        "missing",
        "window",
        "amplitude",
        "length",
        "noise",
        "smoothness",
        "correlated",
    )

    def model(self, data: Any) -> dict[str, Any]:
        keys = dict(self.options)
        if names_polygon(self.kind, keys.get("window")):
            keys["polygon"] = keys.pop("window")
        if "window" in keys:
            keys["window"] = _window(keys["window"])
        if name := keys.get("family"):
            for option, key in (("noise", "noise"), ("correlated", "memory")):
                if keys.get(option) and key not in likelihood_class(self.kind, name).HYPERPARAMETERS:
                    raise InputError(
                        f"{option} is for Gaussian noise, and the family is {name}; remove either"
                    )
        if keys.pop("correlated", False):
            keys["memory"] = MEMORY
        if "formula" in keys:
            if keys.keys() & {"x", "y"} or data is None:
                raise InputError(
                    "a formula names the columns of a table; give the table, and neither x nor y"
                )
            return self._with_data(keys, data, "weights, exposure and trials", "")
        if {"x", "y"} <= keys.keys() and issubclass(family(self.kind).SETTINGS, PatternSettings):
            keys["x"] = [keys["x"], keys.pop("y")]  # the second coordinate
        keys = self._with_data(keys, data, "x and y", "x and y")
        if data is None:
            axes = _axes(keys["data"].pop("x"))
            keys |= {"data": axes | keys["data"], "x": list(axes) if len(axes) > 1 else "x"}
        return keys

    def prepare(self, spec: Spec, at: Any, started: Callable[[], None]) -> Prepared:
        independent = self.options.get("correlated") is False
        return (_series if _needs_series(spec) else prepare_formula)(spec, at, started, independent)


def _needs_series(spec: Spec) -> bool:
    """Patterns in the plane have too many modes for a formula's sampler, and some keys only a series has."""
    model, sampler = spec.model, spec.sampler
    if is_formula(model):
        return False
    own = family(model["kind"], model.get("family")).SETTINGS
    is_plane = issubclass(own, PatternSettings) and len(listed_columns(model.get("x"))) > 1
    series_keys = set(own.__struct_fields__) - set(FormulaSettings.__struct_fields__)
    return is_plane or bool(
        series_keys & model.keys() or sampler.kind == "spde" or sampler.reference or sampler.start
    )


def _series(spec: Spec, at: Any, started: Callable[[], None], independent: bool) -> Prepared:
    keys = family(spec.model["kind"], spec.model.get("family")).SETTINGS
    data, settings, notes = read_data(convert(spec.model, keys, "model"), Path())
    for name, axis in zip(names := listed_columns(settings.x), data.x.T, strict=True):
        if len(axis) < FEWEST_ROWS or np.ptp(axis) == 0:
            raise InputError(
                f"column {name!r} has {len(np.unique(axis))} different value(s) in {len(axis)} row(s); "
                f"a fit needs at least {FEWEST_ROWS} rows, and an x that varies"
            )
    points = read_points(at, settings.x, len(names), bool(settings.dates))
    reach = None if points.x is None else points.x.reshape(len(points.x), -1)
    if len(data.x) > _MANY_ROWS:
        started()
    with blaming(sizes := partial(magnitudes, settings, data)):
        problem, chosen = choose(first_draft(settings, data, reach), independent)
    return Prepared(spec, problem, points, sizes, notes + chosen)


def prepare_formula(
    spec: Spec, at: Any = None, started: Callable[[], None] = lambda: None, independent: bool = False
) -> Prepared:
    """Read a formula's data, and choose what its spec leaves open."""
    data, settings, notes = read_rows(convert(spec.model, FormulaSettings, "model"), spec.folder)
    points = formula_points(at, settings)
    reach = None if points.x is None else points.x.reshape(len(points.x), -1)
    if len(data.x) > _MANY_ROWS:
        started()
    with blaming(sizes := partial(magnitudes, settings, data)):
        chosen = choosing.choose(settings, data, reach, independent)
    return Prepared(spec, chosen.problem, points, sizes, notes + chosen.notes)


class SeriesRecipe(Recipe):
    """The drift and sigma of a diffusion, from its paths."""

    COLUMNS = ("x", "time", "group")
    KEYS = ("dt", "lag", "period", "walls", "missing", "splines")

    def model(self, data: Any) -> dict[str, Any]:
        if (lag := self.options.get("lag", 1)) % 1 != 0:
            raise InputError(
                f"lag is {lag}; it counts observations, so give a whole number, such as 2 for every other"
            )
        return self._with_data(self.options | {"lag": int(lag)}, data, "x, time and group", "x and time")

    def prepare(self, spec: Spec, at: Any, started: Callable[[], None]) -> Prepared:
        from spdebayes.models.diffusion.diffusion_problem import diffusion_of  # it loads kernels

        points, problem = read_points(at, spec.model.get("x")), diffusion_of(from_spec(spec))
        with problem.blaming():
            if points.x is not None:  # this refuses points outside the fit
                problem.curves(np.zeros((1, len(problem.prior_variance))), points.x)
            is_far_off = problem.posterior.residuals.is_far_off
        if is_far_off and spec.sampler.draws is None:
            # The answer will be a finding, which needs no long run.
            brief = {
                "sampler.ess": spec.sampler.ess or BRIEF_ESS,
                "sampler.max_time": spec.sampler.max_time or 60,
            }
            spec = load_spec(spec, brief)
        return Prepared(spec, problem, points, problem.own_magnitudes)


RECIPES: dict[str, type[Recipe]] = {
    **dict.fromkeys(("regression", "binary", "counts", "points", "density"), FunctionRecipe),
    "diffusion": SeriesRecipe,
}


def _window(window: Any) -> Any:
    """Two ends for each axis, as numbers or dates."""
    window = window.split(",") if isinstance(window, str) else window
    ends = [read_table({"window": [end]}).column(1).values[0] for end in np.ravel(np.array(window, object))]
    if len(ends) not in (2, 4):
        raise InputError(f"window has {len(ends)} values; give the lower and the upper end of each axis")
    return np.reshape(ends, (-1, 2)).squeeze().tolist()


def _is_key(value: Any) -> bool:
    return isinstance(value, str | int | np.integer)


def _axes(x: Any) -> dict[str, Any]:
    """A vector, two vectors or a matrix, as named columns."""
    if isinstance(x, list | tuple) and len(x) == 2 and np.ndim(x[0]) == 1:
        axes = list(x)
    else:
        axes = [x] if np.ndim(x) < 2 else list(np.asarray(x).T)
    return {"x": axes[0]} if len(axes) == 1 else {f"x{index + 1}": axis for index, axis in enumerate(axes)}
