"""Each term of a formula as plots show it: bands along its numbers, or intervals at its levels."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from spdebayes.analysis.bands import Band, band
from spdebayes.analysis.credible import Credible
from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.engine.latent.design import Design
from spdebayes.models.formula import effects
from spdebayes.models.formula.formula_problem import FormulaProblem
from spdebayes.models.formula.groups import GroupTerm
from spdebayes.models.formula.linear import LinearTerm
from spdebayes.models.formula.settings import ColumnSettings
from spdebayes.models.formula.smooths import SmoothTerm, Trend
from spdebayes.models.formula.terms import Term
from spdebayes.models.priors.quadrature import product
from spdebayes.models.problem import Curve, Link

Values: TypeAlias = Callable[[Array], Array]
"""From points (points, columns) to draws (draws, points)."""

MOST_COPIES = 12
"""Of a curve or a surface, one for each level. Beyond this, the levels with the most rows are shown."""
_FEWEST_POINTS, _MOST_POINTS, _SIDE = 201, 2049, 40
_POINTS_AT_ONCE = 2048


@dataclass(frozen=True, eq=False)
class Panel:
    title: str
    """The level that a curve is of, or which of a group's effects it holds."""
    band: Band
    """Its x are (points,), (points, 2), or the numbers of the view's `levels`."""
    seen: Array | None = None
    """(rows, axis): where the data lie."""
    partial: Array | None = None
    """For each of those rows, the term plus what the whole fit leaves."""


@dataclass(frozen=True, eq=False)
class TermView:
    label: str
    panels: Sequence[Panel]
    factors: str
    """The names of the factors whose levels it tells apart."""
    axes: Sequence[ColumnSettings] = ()
    """The numbers that it is a function of."""
    levels: Sequence[str] = ()
    """If there are none: what the values of each band belong to."""
    is_group: bool = False
    is_stretched: bool = False
    """Whether the model's first axis is warped, or a logarithm."""
    hidden: int = 0
    """The levels that have no panel."""
    shape: str | None = None
    """The hyperparameter that it is a term of, unless it is a term of the mean."""


def formula_of(credible: Credible) -> FormulaProblem:
    if not isinstance(problem := credible.run.problem(), FormulaProblem):
        raise InputError("this plot is of a formula, and the run has none; try `curve`")
    return problem


def _level_names(problem: FormulaProblem, factors: Sequence[int], points: Array) -> list[str]:
    levels = {index: problem.columns.all[index].levels or [] for index in factors}
    return [":".join(levels[index][int(point[index])] for index in factors) for point in points]


def _factor_names(problem: FormulaProblem, factors: Sequence[int]) -> str:
    return ":".join(problem.columns.all[index].name for index in factors)


def _group_view(credible: Credible, term: GroupTerm, first: int) -> TermView:
    problem, count, panels = formula_of(credible), len(term.group.effects), []
    for index, effect in enumerate(term.group.effects):
        draws = credible.theta[:, first + index : first + term.size : count]
        values = problem.unit / term.scales[index] * draws
        title = f"slope of {effect}" if effect else "intercept"
        if effect is None and count > 1:
            slopes = zip(term.group.effects[1:], term.centres[1:], strict=True)
            title += " at " + ", ".join(f"{slope} = {centre:.4g}" for slope, centre in slopes)
        panels.append(Panel(title, band(Curve(title, np.arange(len(term.seen)), values), credible.level)))
    levels = _level_names(problem, term.factor_columns, effects.term_points(problem, term))
    factors = _factor_names(problem, term.factor_columns)
    return TermView(term.label, panels, factors, levels=levels, is_group=True)


def _line(problem: FormulaProblem, term: Term, index: int, count: int) -> tuple[Array, bool]:
    """At least `count` values of a column, spaced as the model sees them; and whether that is unevenly."""
    name, (low, high) = problem.columns.all[index].name, problem.data.extent[index]
    variables = term.smooth.variables if isinstance(term, SmoothTerm) else getattr(term, "numbers", ())
    functions = [variable.function for variable in variables if variable.column == name]
    if isinstance(term, SmoothTerm) and functions:
        axis = term.axes[term.columns.index(index)]
        if len(term.axes) == 1:
            count = int(np.clip(2 * axis.cells + 1, count, _MOST_POINTS))
        if functions == [None] and term.smooth.period:
            return np.linspace(axis.window[0], axis.window[1], count), False
        if functions == [None]:  # the noise is shown on the same axis as the mean
            every = (each for smooth in problem.smooths for each in smooth.axes)
            axis = next((each for each in every if each.name == name and each.warp), axis)
            first, last = axis.place(np.array([low, high]))
            line = axis.value(np.linspace(first, last, count))
            return np.clip(line, low, high), axis.warp is not None
    is_log = low > 0 and any(str(function).startswith("log") for function in functions)
    return (np.geomspace if is_log else np.linspace)(low, high, count), is_log


def _band(credible: Credible, values: Values, x: Array, along: Array, link: Link) -> Band:
    blocks = [values(x[start : start + _POINTS_AT_ONCE]) for start in range(0, len(x), _POINTS_AT_ONCE)]
    return band(Curve("term", along, np.hstack(blocks), link=link), credible.level)


def _view(credible: Credible, term: Term, values: Values, link: Link, partial: Array | None) -> TermView:
    problem = formula_of(credible)
    points, columns = effects.term_points(problem, term), problem.columns.all
    factors = [index for index in dict.fromkeys(term.columns) if columns[index].levels]
    numbers = [i for i in dict.fromkeys(term.columns) if i not in factors and np.ptp(points[:, i]) > 0]
    view = TermView(term.label, [], _factor_names(problem, factors), [columns[i] for i in numbers])
    if len(numbers) > 2 or not (numbers or factors):
        raise InputError(f"{term.label} is neither a curve nor a surface, so it has no plot")
    if not numbers:
        panel = Panel("", _band(credible, values, points, np.arange(len(points)), link))
        return replace(view, panels=[panel], levels=_level_names(problem, factors, points))
    lines = [_line(problem, term, i, _FEWEST_POINTS if len(numbers) == 1 else _SIDE) for i in numbers]
    grid, panels = product([line for line, _ in lines]), []
    copies, copy_of, counts = np.unique(
        problem.x[:, factors], axis=0, return_inverse=True, return_counts=True
    )
    for copy in np.sort(np.argsort(-counts, kind="stable")[:MOST_COPIES]):
        x, own = np.tile(points[0], (len(grid), 1)), copy_of.ravel() == copy
        x[:, numbers], x[:, factors] = grid, copies[copy]
        seen = problem.x[own][:, numbers]
        if isinstance(term, SmoothTerm) and term.smooth.period and not term.smooth.variables[0].function:
            seen[:, 0] = grid[0, 0] + (seen[:, 0] - grid[0, 0]) % term.smooth.period
        found = _band(credible, values, x, grid if len(numbers) > 1 else grid[:, 0], link)
        (title,) = _level_names(problem, factors, x[:1])
        panels.append(Panel(title, found, seen, None if partial is None else partial[own]))
    return replace(view, panels=panels, is_stretched=lines[0][1], hidden=len(copies) - len(panels))


def term_view(credible: Credible, term: Term) -> TermView:
    """A term of the mean, on the scale on which the terms add up."""
    problem, partial = formula_of(credible), None
    if isinstance(term, GroupTerm):
        return _group_view(credible, term, dict(problem.mean.placed())[term])
    is_multiplied = isinstance(term, SmoothTerm) and term.smooth.by and term.levels is None
    if problem.likelihood.LINK == "identity" and not is_multiplied:
        mean = credible.run.mean[None]
        (partial,) = (
            problem.y - problem.fitted_response(mean) + effects.term_values(problem, term, mean, problem.x)
        )
    return _view(
        credible,
        term,
        functools.partial(effects.term_values, problem, term, credible.theta),
        "identity",
        partial,
    )


def mean_terms(problem: FormulaProblem) -> list[Term]:
    """In the order of `effects.labels`."""
    main = (term for term in problem.mean.terms if isinstance(term, SmoothTerm | LinearTerm | GroupTerm))
    by_label = {term.label: term for term in main}
    return [by_label[label] for label in effects.labels(problem)]


def noise_views(credible: Credible) -> Iterator[TermView]:
    """The noise, or the dispersion, along each of its columns, with its other terms at their averages."""
    problem, theta = formula_of(credible), credible.theta
    if not problem.scatter.terms:
        return
    name = problem.likelihood.SHAPES[0]
    size = np.reshape(credible.scalars.get(name, problem.medians[name]), (-1, 1))

    def average(label: str | None) -> Array:
        """(draws, 1): over the rows."""
        design = Design(problem.scatter.runs(problem.x, label)).matrix(theta.shape[1])
        return (theta @ design.mean(axis=0))[:, None]

    def view(term: Term) -> TermView:
        others = average(None) - average(term.label)

        def values(x: Array) -> Array:
            return size * np.exp(others + problem.scatter.values(theta, x, term.label))

        return replace(_view(credible, term, values, "log", None), shape=name)

    yield from (view(term) for term in problem.scatter.terms if not isinstance(term, Trend))
