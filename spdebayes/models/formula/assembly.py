"""From a formula to its terms, and to their places among the coefficients."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.hyper import HyperPrior
from spdebayes.engine.latent.design import Design, Run
from spdebayes.engine.latent.prior import Prior
from spdebayes.models.formula.axis import BEYOND
from spdebayes.models.formula.columns import Columns
from spdebayes.models.formula.groups import GroupTerm
from spdebayes.models.formula.linear import linear_terms
from spdebayes.models.formula.settings import ColumnSettings
from spdebayes.models.formula.smooths import SmoothTerm, Trend
from spdebayes.models.formula.syntax import Formula, Group, Smooth, Variable
from spdebayes.models.formula.terms import Context, Term

_NOISE_LENGTH = HyperPrior(median=0.4, spread=0.6)
"""As a share of the window. The noise changes slowly, so that it cannot stand in for a peak of the curve."""
_ROW = Variable("row")
_DRIFT_ROWS, _DRIFT_SHARE = 3.0, 1 / 256
"""The prior median of a drift's length: so many rows, or this share of them all."""


@dataclass(frozen=True, eq=False)
class Sum:
    """Terms that add up to one predictor. Their coefficients begin at `first`."""

    terms: Sequence[Term]
    first: int

    @classmethod
    def of(cls, terms: Iterable[Term], first: int) -> "Sum":
        """The largest comes first: its rows of the matrix stay short, while those of the others are full."""
        return cls(sorted(terms, key=lambda term: -term.size), first)

    @property
    def end(self) -> int:
        return self.first + sum(term.size for term in self.terms)

    def placed(self) -> Iterator[tuple[Term, int]]:
        """Each term with its first coefficient."""
        first = self.first
        for term in self.terms:
            yield term, first
            first += term.size

    def runs(self, x: Array, label: str | None = None) -> list[Run]:
        """Of all terms, or of those with this label."""
        chosen = ((term, first) for term, first in self.placed() if label in (None, term.label))
        return [run.moved(first) for term, first in chosen for run in term.runs(x)]

    def values(self, theta: Array, x: Array, label: str | None = None) -> Array:
        """(..., rows), for coefficients (..., all)."""
        return Design(self.runs(x, label)).values(theta)

    def add_prior(self, prior: Prior) -> None:
        for term, first in self.placed():
            term.add_prior(prior, first)


def _with_trend(term: SmoothTerm, formula: Formula, highest: int = 1) -> list[Term]:
    """A smooth, and as much of its linear part as the formula's linear terms do not have."""
    smooth, present = term.smooth, {frozenset(product) for product in formula.linear}
    by = frozenset([smooth.by] if smooth.by else [])
    powers = [(0, 0)] * bool(by and by not in present)
    for axis, variable in enumerate(() if smooth.period else smooth.variables):
        powers += [(axis, power) for power in range(1, highest + 1) if by | {variable} not in present]
    return [term, Trend(term, powers)] if powers else [term]


def mean_terms(context: Context, formula: Formula, window: Array | None, is_density: bool) -> list[Term]:
    """A density has no values beyond its window. Its logarithm has a parabola for free, as a normal law's has."""
    terms: list[Term] = [*linear_terms(context, formula.linear)]
    for smooth in formula.smooths:
        suffix = smooth.variables * (len(formula.smooths) > 1)
        term = SmoothTerm(context, smooth, suffix, window, 0.0 if is_density else BEYOND)
        terms += _with_trend(term, formula, 1 + is_density)
    return terms + [GroupTerm(context, group) for group in formula.groups]


def scatter_terms(context: Context, formula: Formula) -> list[Term]:
    """For the logarithm of the noise: a smooth of each number in the formula, and an effect of each factor."""
    variables = [variable for smooth in formula.smooths if not smooth.period for variable in smooth.variables]
    variables += [variable for product in formula.linear for variable in product]
    variables += [smooth.by for smooth in formula.smooths if smooth.by]
    smooths = [Smooth(smooth.variables, period=smooth.period) for smooth in formula.smooths if smooth.period]
    terms: list[Term] = []
    for variable in dict.fromkeys(variables):
        if context.columns.levels(variable) is None:
            smooths.append(Smooth((variable,)))
        else:
            terms.append(GroupTerm(context, Group((None,), (variable,))))
    for smooth in dict.fromkeys(smooths):
        term = SmoothTerm(context, smooth, smooth.variables * (len(smooths) > 1), length=_NOISE_LENGTH)
        terms += [term] if smooth.period else [term, Trend(term, [(0, 1)])]
    return terms


def drift_term(context: Context) -> SmoothTerm:
    """An Ornstein-Uhlenbeck process along the rows. Its x is the number of the row."""
    rows = np.arange(float(len(context.x)))[:, None]
    own = replace(context, columns=Columns([ColumnSettings(name=_ROW.column)]), x=rows, prefix="drift_")
    length = HyperPrior(median=max(_DRIFT_ROWS / len(rows), _DRIFT_SHARE), spread=1.25)
    return SmoothTerm(own, Smooth((_ROW,)), beyond=0.0, smoothness=0.5, length=length)
