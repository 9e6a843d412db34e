"""How far beyond its data a run can be asked for a curve."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spdebayes.analysis.subject import Subject
from spdebayes.core.arrays import Array
from spdebayes.core.digits import apart
from spdebayes.core.errors import InputError
from spdebayes.io.export import iso_dates
from spdebayes.models.formula.formula_problem import FormulaProblem
from spdebayes.models.formula.smooths import SmoothTerm

_SLACK = 1e-9
"""As a share of the range."""
_MANY_DAYS = 30
"""The ends of a longer range are shown without a time of day."""


class _Range(NamedTuple):
    name: str
    is_date: bool
    values: Array
    low: float
    high: float

    @property
    def is_beyond(self) -> Array:
        slack = _SLACK * (self.high - self.low)
        return (self.values < self.low - slack) | (self.values > self.high + slack)

    def shown(self, value: float) -> list[str]:
        """The value and the two ends."""
        if not self.is_date:
            return apart(value, self.low, self.high)
        ends = [self.low, self.high]
        if self.high - self.low > _MANY_DAYS:
            ends = [np.ceil(self.low), np.floor(self.high)]
        return [*iso_dates(np.array([value])), *iso_dates(np.array(ends))]


def _ranges(subject: Subject, x: Array, with_noise: bool) -> Iterator[_Range]:
    problem = subject.problem
    if problem.likelihood.IS_NORMALISED:  # over the window, so it has no value beyond
        if getattr(problem, "polygon", None) is not None:  # but 0
            return
        ends = problem.window
    elif isinstance(problem, FormulaProblem):
        terms = [*problem.mean.terms, *(problem.scatter.terms if with_noise else ())]
        for term in terms if subject.term is None else [subject.term]:
            if isinstance(term, SmoothTerm):
                for index, axis, values in zip(term.columns, term.axes, term.arguments(x), strict=False):
                    column = subject.columns[index]
                    name = column.name if problem.settings.shorthand else axis.name
                    is_date = column.dates and not any(v.function for v in term.smooth.variables)
                    yield _Range(name, is_date, values, *axis.reach)
        return
    else:  # close to the end of a padded domain, the basis and not the prior would shape the band
        domain = problem.basis.domain
        ends = domain + np.abs(domain - problem.window).min(1, keepdims=True) / 2 * [1, -1]
    for column, values, (low, high) in zip(subject.columns, x.T, ends, strict=True):
        yield _Range(column.name, column.dates, values, low, high)


def is_covered(subject: Subject, x: Array) -> Array:
    """For each of the points (points, columns)."""
    return ~np.any([np.zeros(len(x), bool), *(each.is_beyond for each in _ranges(subject, x, False))], axis=0)


def require_covered(subject: Subject, x: Array, with_noise: bool = False) -> None:
    """`with_noise` also asks for the smooths of an uneven noise."""
    remedy = "a wider --window" if subject.problem.likelihood.IS_NORMALISED else "these points as --at"
    for each in _ranges(subject, x, with_noise):
        if (far := each.is_beyond).any():
            value, low, high = each.shown(each.values[far][0])
            raise InputError(
                f"{each.name} = {value} lies outside the range from {low} to {high} that this run covers; "
                f"fit again with {remedy}"
            )
