"""From a formula to its terms, and to their places among the coefficients."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from msgspec import structs

from spdebayes.core.arrays import Array
from spdebayes.engine.hyper import HyperPrior
from spdebayes.engine.latent.design import Design, Run
from spdebayes.engine.latent.prior import Prior
from spdebayes.models.formula.columns import Columns
from spdebayes.models.formula.groups import GroupTerm
from spdebayes.models.formula.linear import LinearTerm, linear_terms
from spdebayes.models.formula.matern import ADAPTIVE_SMOOTHNESS
from spdebayes.models.formula.settings import ColumnSettings
from spdebayes.models.formula.smooths import SmoothTerm, Style, Trend
from spdebayes.models.formula.syntax import Formula, Group, Smooth, Variable
from spdebayes.models.formula.terms import Context, Term
from spdebayes.models.likelihoods.likelihood import Likelihood

DRIFT_LABEL, DRIFT_CELLS = "drift_s(row)", 256
_ROW = Variable("row")
_DRIFT_ROWS = 3.0
"""The prior median of a drift's length: so many rows, or two cells if that is more."""
_DENSITY = Style(HyperPrior(median=0.4, spread=0.8), HyperPrior(median=0.15, spread=1.1), beyond=0.0, trend=2)
"""A density ends with its window, and its logarithm has a normal law's parabola for free. Modes that a
small sample hardly shows are common, so its prior expects more detail than a curve's."""
_LOG_ODDS = Style(structs.replace(Style().amplitude, most=6.0))
"""Larger log odds are certainty already, and outcomes that x separates would raise them without end."""
_NOISE = Style(HyperPrior(median=1.0, spread=1.25), HyperPrior(median=0.4, spread=0.6), ADAPTIVE_SMOOTHNESS)
"""The noise changes slowly, so that it cannot stand in for a peak of the curve."""
_NOISE_SPREAD = 0.4
"""The usual size of a term in the logarithm of the noise."""
_FEW_NUMBERS = 2
"""With more linear terms than these, the logarithm of the noise is linear in them too."""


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


def mean_terms(
    context: Context, formula: Formula, window: Array | None, likelihood: Likelihood
) -> list[Term]:
    terms: list[Term] = [*linear_terms(context, formula.linear)]
    style = _DENSITY if likelihood.IS_NORMALISED else _LOG_ODDS if likelihood.LINK == "logit" else Style()
    for smooth in formula.smooths:
        terms += _with_trend(
            SmoothTerm(context, smooth, style, len(formula.smooths) == 1, window), formula, style.trend
        )
    return terms + [GroupTerm(context, group) for group in formula.groups]


def scatter_terms(of_mean: Context, formula: Formula, name: str, mean: Sum) -> list[Term]:
    """For the logarithm of the hyperparameter `name`: a term for each variable of the formula."""
    context = replace(of_mean, spread=_NOISE_SPREAD, unit=1.0, prefix=f"{name}_")
    smooths = [Smooth((v,), period=smooth.period) for smooth in formula.smooths for v in smooth.variables]
    smoothed = {smooth.variables[0] for smooth in smooths}
    is_linear = context.settings.uneven == "linear"
    others = [*chain(*formula.linear), *(smooth.by for smooth in formula.smooths if smooth.by)]
    others = [variable for variable in dict.fromkeys(others) if variable not in smoothed]
    numbers = [variable for variable in others if context.columns.levels(variable) is None]
    terms: list[Term] = [GroupTerm(context, Group((None,), (v,))) for v in others if v not in numbers]
    if is_linear:
        numbers += dict.fromkeys(smooth.variables[0] for smooth in smooths if not smooth.period)
        smooths = []
    if is_linear or len(numbers) > _FEW_NUMBERS:
        terms += [LinearTerm(context, (variable,)) for variable in numbers]
    else:
        smooths += [Smooth((variable,)) for variable in numbers]
    curves = [term for term in mean.terms if isinstance(term, SmoothTerm)]
    warps = {
        v: axis.warp for term in curves for v, axis in zip(term.smooth.variables, term.axes, strict=True)
    }
    for smooth in (distinct := dict.fromkeys(smooths)):
        style = replace(_NOISE, warp=None if smooth.period else warps.get(smooth.variables[0]))
        term = SmoothTerm(context, smooth, style, len(distinct) == 1)
        terms += [term] if smooth.period else [term, Trend(term, [(0, 1)])]
    return terms


def drift_term(context: Context) -> SmoothTerm:
    """An Ornstein-Uhlenbeck process along the rows. Its x is the number of the row."""
    rows = np.arange(float(len(context.x)))[:, None]
    own = replace(context, columns=Columns([ColumnSettings(name=_ROW.column)]), x=rows, prefix="drift_")
    length = HyperPrior(median=max(_DRIFT_ROWS / len(rows), 2 / DRIFT_CELLS), spread=1.0)
    return SmoothTerm(
        own, Smooth((_ROW,)), Style(HyperPrior(median=0.4, spread=1.0), length, 0.5, beyond=0.0)
    )
