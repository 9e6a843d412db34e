"""What a question is about: the whole curve of a function model, or one term of its formula."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.models.formula import effects
from spdebayes.models.formula.formula_problem import FormulaProblem
from spdebayes.models.formula.groups import GroupTerm
from spdebayes.models.formula.settings import ColumnSettings
from spdebayes.models.formula.terms import Term
from spdebayes.models.function_data import listed_columns
from spdebayes.models.functions.function_problem import FunctionProblem
from spdebayes.models.problem import Curve

FunctionModel: TypeAlias = FunctionProblem | FormulaProblem


def has_formula(problem: object) -> bool:
    """Whether the user wrote one, and did not just name x and y."""
    return isinstance(problem, FormulaProblem) and not problem.settings.shorthand


def as_matrix(x: Array) -> Array:
    """(points, columns)."""
    return x.reshape(len(x), -1)


@dataclass(frozen=True, eq=False)
class Subject:
    """Its points have all the model's columns, of which it reads its `own`."""

    problem: FunctionModel
    term: Term | None = None

    @classmethod
    def of(cls, problem: object, label: str | None = None) -> "Subject":
        if not isinstance(problem, FunctionProblem | FormulaProblem):
            raise InputError(
                "--term, --derivative and --interval are for the kinds regression, binary, counts, points "
                "and density; remove them"
            )
        if label is None:
            return cls(problem)
        if not isinstance(problem, FormulaProblem) or problem.data.y is None:
            raise InputError("--term needs a fit with a formula; remove it, or fit again with --formula")
        return cls(problem, effects.term_of(problem, str(label)))

    @cached_property
    def columns(self) -> list[ColumnSettings]:
        """All of the model's."""
        problem, count = self.problem, len(self.problem.window)
        if isinstance(problem, FormulaProblem):
            return list(problem.columns.all)
        unnamed = ["x"] if count == 1 else [f"x{number + 1}" for number in range(count)]
        keys = listed_columns(problem.settings.x or unnamed)
        names = [key if isinstance(key, str) else f"column {key}" for key in keys]
        return [
            ColumnSettings(name=name, dates=bool(problem.settings.dates) and index == 0)
            for index, name in enumerate(names)
        ]

    @property
    def own(self) -> list[int]:
        return list(range(len(self.columns)) if self.term is None else dict.fromkeys(self.term.columns))

    def curve(self, theta: Array, x: Array) -> Curve:
        """At points (points, columns)."""
        if self.term is None:
            return self.problem.curves(theta, x)[0]
        assert isinstance(self.problem, FormulaProblem)
        return Curve(self.term.label, x, effects.term_values(self.problem, self.term, theta, x))

    def new_groups(self, x: Array) -> list[tuple[GroupTerm, Array]]:
        """Each group effect of which some points have no level that was fitted, and whether each is such."""
        if not isinstance(self.problem, FormulaProblem):
            return []
        terms = self.problem.mean.terms if self.term is None else [self.term]
        found = [(term, np.isnan(term.members(x))) for term in terms if isinstance(term, GroupTerm)]
        return [(term, is_new) for term, is_new in found if is_new.any()]
