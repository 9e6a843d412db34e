"""The summary of a formula's fit: its coefficients, and how much each term matters."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from spdebayes.analysis.bands import in_blocks
from spdebayes.analysis.credible import Credible
from spdebayes.analysis.subject import Subject
from spdebayes.core.arrays import Array
from spdebayes.core.digits import known
from spdebayes.core.results import Result
from spdebayes.models.formula import effects
from spdebayes.models.formula.formula_problem import FormulaProblem

_TERM_DRAWS = 1000
"""They place a mean to a thirtieth of its sd."""


@dataclass(frozen=True, repr=False)
class Coefficient(Result):
    name: str
    mean: float
    sd: float
    lower: float
    upper: float


@dataclass(frozen=True, repr=False)
class TermRange(Result):
    """The least and the most that a term adds across the data, by its posterior mean."""

    name: str
    lowest: float
    highest: float
    typical_sd: float
    """The root mean square of its posterior sd."""

    def shown(self) -> dict[str, Any]:
        return {name: known(value, self.typical_sd) for name, value in super().shown().items()}


def coefficients(credible: Credible, problem: FormulaProblem) -> tuple[Coefficient, ...]:
    found = []
    for name, draws in effects.coefficients(problem, credible.theta).items():
        ends = credible.estimate(name, draws)
        found.append(Coefficient(name, draws.mean(), draws.std(), ends.lower, ends.upper))
    return tuple(found)


def _range(problem: FormulaProblem, label: str, theta: Array) -> TermRange:
    term = effects.term_of(problem, label)
    subject, x = Subject(problem, term), effects.term_points(problem, term)
    (band,) = in_blocks(lambda part: [subject.curve(theta, x[part])], len(x), len(theta), 0.5)
    return TermRange(label, band.mean.min(), band.mean.max(), np.sqrt(np.mean(band.sd**2)))


def term_ranges(credible: Credible, problem: FormulaProblem) -> tuple[TermRange, ...]:
    theta = credible.theta[:: max(1, len(credible.theta) // _TERM_DRAWS)]
    return tuple(_range(problem, label, theta) for label in effects.labels(problem))
