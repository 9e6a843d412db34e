"""A user's question of a function model: its points, its band, and the notes that go with it."""

from dataclasses import replace
from typing import Any

import numpy as np

from spdebayes.analysis.bands import Band, in_blocks
from spdebayes.analysis.credible import Credible
from spdebayes.analysis.derivative import Derivative
from spdebayes.analysis.new_rows import NewRows
from spdebayes.analysis.reach import require_covered
from spdebayes.analysis.subject import FunctionModel, Subject, as_matrix, has_formula
from spdebayes.core.arrays import Array
from spdebayes.fitting.points import Points, Question, formula_points, read_points
from spdebayes.models.formula import effects
from spdebayes.models.formula.formula_problem import FormulaProblem
from spdebayes.models.formula.groups import GroupTerm
from spdebayes.models.formula.syntax import label_of
from spdebayes.models.functions.function_problem import FunctionProblem

_FEWEST_POINTS = 6
_SCALES = {"logit": "log odds", "log": "log"}


def scale_of(problem: FunctionModel) -> str:
    """That on which terms add up."""
    return _SCALES.get(problem.likelihood.LINK) or f"units of {response_name(problem)}"


def response_name(problem: FunctionModel) -> str:
    if isinstance(problem, FormulaProblem) and has_formula(problem):
        return str(problem.formula.response)
    name = getattr(problem.settings, "y", None) or "y"
    return name if isinstance(name, str) else f"column {name}"


def asked_points(problem: object, at: Any, question: Question) -> Points:
    """From a user's numbers, dates or table. Points beyond the run's reach are refused."""
    subject = Subject.of(problem, question.term)
    settings = subject.problem.settings
    if isinstance(problem, FormulaProblem):
        points = formula_points(at, settings, None if subject.term is None else subject.own)
    else:
        points = read_points(at, settings.x, len(subject.columns), bool(settings.dates))
    if points.x is not None:
        require_covered(subject, as_matrix(points.x), question.is_of_new_rows)
    return points._replace(question=question)


def _few_points(problem: FunctionModel) -> Array:
    """The middles of the coarsest grid of cells that has several in a surface's window."""
    for side in (3, 4, 6, 9, 15, 30, 100):
        unit = (np.indices((side, side)).reshape(2, -1).T + 0.5) / side
        x = problem.window[:, 0] + np.diff(problem.window).T * unit
        inside = problem.inside(x) if isinstance(problem, FunctionProblem) else np.ones(len(x), bool)
        if inside.sum() >= _FEWEST_POINTS:
            break
    return x[inside] if inside.any() else problem.x[:_FEWEST_POINTS]


def _on_whole_days(x: Array) -> Array:
    """Or on whole seconds, as far as the range allows."""
    unit = 1.0 if x[-1] - x[0] > 100 else 1 / 86400 if x[-1] - x[0] > 0.01 else 0.0
    if not unit:
        return x
    return np.unique(np.clip(np.round(x / unit), np.ceil(x[0] / unit), np.floor(x[-1] / unit))) * unit


def _grid(problem: FunctionModel, count: int | None) -> Array:
    """The model's grid, or about `count` points across it."""
    x = problem.grid()
    if count and x.ndim == 1:
        x = np.linspace(x[0], x[-1], count)
    elif count:
        x = _few_points(problem) if x.shape[1] == 2 else x[1 : count + 1]  # spread evenly from the first on
    return _on_whole_days(x) if problem.settings.dates and x.ndim == 1 else x


def _term_grid(subject: Subject, count: int | None) -> Array:
    """Every level of the term's factors, and at most `count` values of each of its numbers."""
    assert isinstance(subject.problem, FormulaProblem) and subject.term is not None
    x = effects.term_points(subject.problem, subject.term, count)
    if len(subject.own) == 1 and subject.columns[subject.own[0]].dates:
        days = _on_whole_days(x[:, subject.own[0]])
        x = x[: len(days)]
        x[:, subject.own[0]] = days
    return x


def is_drawable(problem: FunctionModel) -> bool:
    """Whether the curve is a line or a surface, so that a few points give an idea of it."""
    if not isinstance(problem, FormulaProblem):
        return True
    columns = problem.columns.all
    return problem.formula.is_one_smooth or (len(columns) == 1 and columns[0].levels is None)


def default_points(problem: object, question: Question, count: int | None = None) -> Points:
    """A grid or, for a formula, the rows of the table in their own order. `count` asks for about so many."""
    subject = Subject.of(problem, question.term)
    if subject.term is not None:
        return Points(_term_grid(subject, count), question=question)
    if not has_formula(problem) or (count and is_drawable(subject.problem)):
        return Points(_grid(subject.problem, count), question=question)
    data = subject.problem.data
    rows = (np.arange(len(data.x)) if data.order is None else np.argsort(data.order))[:count]
    return Points(data.x[rows], rows=rows, question=question)


def notes_on(problem: object, points: Points) -> tuple[str, ...]:
    """What the band at these points means. It refuses a question that the model cannot answer."""
    question, notes = points.question, []
    subject = Subject.of(problem, question.term)
    assert points.x is not None
    if subject.term is not None:
        notes.append(
            f"this is what {subject.term.label} adds to the sum of terms ({scale_of(subject.problem)})"
        )
    if question.derivative:
        notes.append(f"the slope is for each {Derivative.of(subject, question.along).per}")
        if (getattr(subject.problem.settings, "smoothness", None) or np.inf) <= 1:
            notes.append("with a smoothness of 1 or less the slope's band depends on the size of the basis")
    if question.is_of_new_rows:
        notes += ["lower and upper are for a new observation", *NewRows.of(subject.problem, points).notes]
    for term, is_new in subject.new_groups(as_matrix(points.x)):
        notes.append(_on_new_levels(term, is_new, question))
    return tuple(notes)


def _on_new_levels(term: GroupTerm, is_new: Array, question: Question) -> str:
    treatment = "a fresh effect is drawn for them" if question.is_of_new_rows else "they get no effect of it"
    return (
        f"{is_new.sum()} of {len(is_new)} points have a missing or new level of "
        f"{label_of(term.group.factor)!r}, so {treatment}"
    )


def band_at(credible: Credible, points: Points) -> Band:
    """Its x holds the columns that it depends on, with a factor's levels as their numbers."""
    question = points.question
    subject = Subject.of(credible.run.problem(), question.term)
    assert points.x is not None
    x, theta = as_matrix(points.x), credible.theta
    if question == Question():
        (band,) = credible.bands(points.x)
    elif question.is_of_new_rows:
        band = NewRows.of(subject.problem, points).band(credible)
    else:
        source = Derivative.of(subject, question.along) if question.derivative else subject
        (band,) = in_blocks(lambda part: [source.curve(theta, x[part])], len(x), len(theta), credible.level)
    return replace(band, x=x[:, subject.own[0]] if len(subject.own) == 1 else x[:, subject.own])
