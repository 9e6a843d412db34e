"""The parts of a fitted formula, on the scale where they add up: its coefficients, and each term by itself.

A smooth shares its constant with the intercept. So it is given less its average over the rows, and the
intercept, or the term of its `by`, gains that average.
"""

from itertools import product

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import unknown
from spdebayes.engine.latent.design import Design
from spdebayes.models.formula.formula_problem import FormulaProblem
from spdebayes.models.formula.groups import GroupTerm
from spdebayes.models.formula.linear import INTERCEPT, LinearTerm
from spdebayes.models.formula.smooths import SmoothTerm
from spdebayes.models.formula.syntax import label_of
from spdebayes.models.formula.terms import Term

_POINTS = {1: 201, 2: 40}
"""Along each number of a term, by how many it has."""


def labels(problem: FormulaProblem) -> list[str]:
    """Of the terms: the smooths, then the linear terms, then the group effects."""
    formula = problem.formula
    return [*map(str, formula.smooths), *map(label_of, formula.linear), *map(str, formula.groups)]


def term_of(problem: FormulaProblem, label: str) -> Term:
    """By its label, whatever its spaces and backticks, or by its column if no other term has that."""
    main = [
        term
        for term in problem.mean.terms
        if isinstance(term, SmoothTerm | LinearTerm | GroupTerm) and term.columns
    ]
    bare = "".join(label.replace("`", "").split())
    by_label = [term for term in main if "".join(term.label.replace("`", "").split()) == bare]
    by_column = [
        term for term in main if {problem.columns.all[index].name for index in term.columns} == {label}
    ]
    if len(found := by_label or by_column) != 1:
        raise unknown("term", label, labels(problem))
    return found[0]


def _averages(problem: FormulaProblem, term: SmoothTerm) -> Array | None:
    """(copy, mode): each copy's average over the rows, per unit of `by`. None if it keeps its level."""
    by, x = term.smooth.by, problem.x
    if by and (by,) not in problem.formula.linear:
        return None
    matrix = Design(problem.mean.runs(x, term.label)).matrix(problem.scatter.end)
    if by is None or term.levels is not None:
        codes = np.zeros(len(x)) if by is None else problem.columns.codes((by,), x)
        return np.array([(codes == code) @ matrix / np.sum(codes == code) for code in np.unique(codes)])
    factors = problem.columns.numbers(by, x)
    return (factors @ matrix / (factors @ factors))[None]


def coefficients(problem: FormulaProblem, theta: Array) -> dict[str, Array]:
    """Draws of the intercept and each linear coefficient, in the data's units, from theta (draws, mode)."""
    found = {INTERCEPT: np.full(len(theta), problem.level)}
    terms = {
        term.label: (term, first) for term, first in problem.mean.placed() if isinstance(term, LinearTerm)
    }
    for term, first in (terms[label] for label in (INTERCEPT, *map(label_of, problem.formula.linear))):
        for index, name in enumerate(term.names):
            slope = problem.unit * theta[:, first + index] / term.scale
            found[name] = found.get(name, 0.0) + slope
            found[INTERCEPT] = found[INTERCEPT] - term.centre * slope
    for smooth in (term for term in problem.mean.terms if isinstance(term, SmoothTerm)):
        if (averages := _averages(problem, smooth)) is None:
            continue
        first_copy, *others = problem.unit * averages @ theta.T
        names = [] if smooth.smooth.by is None else terms[str(smooth.smooth.by)][0].names
        found[names[0] if names and not others else INTERCEPT] += first_copy
        for name, other in zip(names, others, strict=False):
            found[name] += other - first_copy
    return found


def term_points(problem: FormulaProblem, term: Term, most: int | None = None) -> Array:
    """(points, columns): a grid of the term's own columns, with NaN in the others. The last runs fastest.

    A number that only multiplies the term, as a group's slope or a smooth's `by`, is held at one value.
    `most` asks for about so many points in all along the other numbers.
    """
    columns, held = problem.columns, {}
    if (
        isinstance(term, SmoothTerm)
        and term.smooth.by
        and term.levels is None
        and not term.smooth.by.function
    ):
        held = {term.columns[-1]: 1.0}
    if isinstance(term, GroupTerm):
        rows = problem.x[np.unique(term.members(problem.x), return_index=True)[1]]
        return np.where(np.isin(np.arange(rows.shape[1]), term.factor_columns), rows, problem.x.mean(0))
    own = [index for index in dict.fromkeys(term.columns) if index not in held]
    numbers = sum(columns.all[index].levels is None for index in own)
    count = max(2, round(most ** (1 / max(numbers, 1)))) if most else _POINTS.get(numbers, 5)
    extent = problem.data.extent
    lines = [
        np.arange(float(len(levels)))
        if (levels := columns.all[index].levels)
        else np.linspace(extent[index, 0], extent[index, 1], count)
        for index in own
    ]
    x = np.full((int(np.prod([len(line) for line in lines])), len(columns.all)), np.nan)
    x[:, own], x[:, list(held)] = list(product(*lines)), list(held.values())
    return x


def term_values(problem: FormulaProblem, term: Term, theta: Array, x: Array) -> Array:
    """(draws, points): what the term adds to f, at points (points, columns) that hold its own columns."""
    if isinstance(term, LinearTerm):  # through its coefficients, which have the averages of its smooths
        found, design = coefficients(problem, theta), Design(term.runs(x))
        return term.scale * design.values(np.column_stack([found[name] for name in term.names]))
    values = problem.mean.values(theta, x, term.label)
    if isinstance(term, SmoothTerm) and (averages := _averages(problem, term)) is not None:
        by, means = term.smooth.by, theta @ averages.T
        if by and term.levels is not None:
            means = means[:, problem.columns.codes((by,), x).astype(int)]
        elif by:
            means = means * problem.columns.numbers(by, x)
        values = values - means
    return problem.unit * values
