"""The slope of a curve or a term along one column, in the data's units, by central differences."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spdebayes.analysis.reach import is_covered
from spdebayes.analysis.subject import Subject
from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, unknown
from spdebayes.models.formula.formula_problem import FormulaProblem
from spdebayes.models.formula.smooths import SmoothTerm
from spdebayes.models.problem import Curve

_STRETCHES, _STEP = 16, 1e-3
"""The data are cut into stretches of equally many values. A step is this share of the stretch it lies in,
so that it is short enough on an axis that spans decades."""


@dataclass(frozen=True, eq=False)
class Derivative:
    subject: Subject
    column: int

    @classmethod
    def of(cls, subject: Subject, along: str | None) -> "Derivative":
        """Along the column that is named, or else along the only number."""
        columns, term = subject.columns, subject.term
        own = term.columns[: len(term.axes)] if isinstance(term, SmoothTerm) and not along else subject.own
        numbers = {columns[index].name: index for index in own if columns[index].levels is None}
        what = "the curve" if term is None else term.label
        if not numbers:
            raise InputError(f"{what} depends on factors alone, so it has no slope; remove --derivative")
        if along is None and len(numbers) > 1:
            other = ", or one term with --term" * (term is None and len(own) > 2)
            raise InputError(
                f"{what} has a slope along each of {', '.join(numbers)}; choose one with --along{other}"
            )
        name = next(iter(numbers)) if along is None else str(along)
        if name not in numbers:
            raise unknown("column for --along", name, numbers)
        return cls(subject, numbers[name])

    @property
    def per(self) -> str:
        column = self.subject.columns[self.column]
        return f"day of {column.name}" if column.dates else f"unit of {column.name}"

    @cached_property
    def _cuts(self) -> Array:
        problem = self.subject.problem
        values = np.unique(np.append(problem.x[:, self.column], problem.window[self.column]))
        return np.quantile(values, np.linspace(0, 1, _STRETCHES + 1))

    @cached_property
    def _ends_at_zero(self) -> bool:
        """Whether the formula may have no value below zero, as with a logarithm or a root."""
        problem, name = self.subject.problem, self.subject.columns[self.column].name
        uses = problem.formula.uses if isinstance(problem, FormulaProblem) else ()
        return self._cuts[0] >= 0 and any(v.column == name and v.function for v, _ in uses)

    def _moved(self, x: Array, side: int) -> Array:
        """A step to one side. A point stays where it is if that would leave the range or cross an edge."""
        values, moved, problem = x[:, self.column], x.copy(), self.subject.problem
        step = _STEP * np.interp(values, (self._cuts[1:] + self._cuts[:-1]) / 2, np.diff(self._cuts))
        if self._ends_at_zero:
            step = np.where(values > 0, np.minimum(step, _STEP * values), step * (side > 0))
        moved[:, self.column] += side * np.maximum(step, np.spacing(values) * (step > 0))
        can_move = is_covered(self.subject, moved)
        if not isinstance(problem, FormulaProblem) and problem.likelihood.IS_NORMALISED:
            can_move &= problem.inside(moved) == problem.inside(x)
        return np.where(can_move[:, None], moved, x)

    def curve(self, theta: Array, x: Array) -> Curve:
        """At points (points, columns)."""
        before, after = self._moved(x, -1), self._moved(x, 1)
        rise = self.subject.curve(theta, after).values - self.subject.curve(theta, before).values
        run = (after - before)[:, self.column]
        return Curve("slope", x, rise / np.where(run > 0, run, 1.0))
