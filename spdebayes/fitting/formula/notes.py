"""What the user should hear of a model that was chosen. Each note states what the evidence favoured."""

import math
from collections.abc import Iterator
from itertools import chain

import numpy as np

from spdebayes.fitting.formula import hints
from spdebayes.fitting.formula.candidate import Candidate
from spdebayes.fitting.formula.other_noise import BRIEF_MEMORY
from spdebayes.fitting.misfit import BEYOND_CHANCE
from spdebayes.fitting.windows import RANGE_AS_REGION
from spdebayes.models.formula.settings import FormulaSettings

_FAMILIES = {
    "student": "the noise has heavy tails",
    "gamma": "y is positive and its noise grows with its mean",
    "lognormal": "y is positive and has a long upper tail",
    "negative-binomial": "the counts vary more than Poisson counts",
    "beta-binomial": "the counts vary more than binomial counts",
}
_COARSE_STEP = 0.02
"""Of the window."""
_CERTAIN = 0.01
"""Outcomes are all but separated if the fit gives the other one less than this chance, on average."""
_PARTS, _SKEWED = 8, 1.0


def _on_noise(chosen: Candidate, given: FormulaSettings) -> Iterator[str]:
    problem, settings, values = chosen.problem, chosen.settings, chosen.values
    if settings.family != given.family:
        sign = _FAMILIES[settings.family or ""]
        yield f"{sign}, so the family is {settings.family}; --family chooses another"
    if settings.uneven and not given.uneven:
        name = problem.likelihood.SHAPES[0]
        low, high = np.quantile(problem.shapes(chosen.theta, values, problem.x)[name], [0.01, 0.99])
        yield (
            f"the {name} varies from row to row, by a factor of about {high / low:.2g}, and is modelled as "
            "a second function"
        )
    if settings.memory and not given.memory and (values["memory"] > BRIEF_MEMORY or chosen.fit.rivals):
        along = "neighbouring rows of the table" if settings.order is None else "neighbouring rows"
        doubt = "; a faster curve fits too, and the band holds both" * bool(chosen.fit.rivals)
        yield (
            f"the noise of {along} is correlated ({math.exp(-1 / values['memory']):.2f}) and is modelled "
            f"so{doubt}; "
            "--independent rules that out"
        )
    if settings.drift and not given.drift:
        yield (
            f"part of the noise is correlated over about {values['drift_length']:.2g} rows, and is modelled "
            "as a drift "
            "beside the curve; --independent rules that out"
        )


def _on_smooths(chosen: Candidate, given: FormulaSettings) -> Iterator[str]:
    for term in () if given.meshes else chosen.smooths:
        if term.mesh.patches:
            name = (
                f"the {chosen.problem.likelihood.CURVE}"
                if chosen.problem.formula.is_one_smooth
                else term.label
            )
            yield f"{name} changes faster in some places than in others, and its prior adapts to that"
        for axis in (axis for axis in term.axes if axis.warp):
            yield (
                f"{axis.name!r} is unevenly spread, so the curve is smooth on a logarithmic axis about "
                f"{axis.warp.origin if axis.warp else 0:.3g}; results are in its own units, and the length "
                "is that at its median"
            )


def _on_groups(chosen: Candidate) -> Iterator[str]:
    for group in chosen.problem.formula.groups:
        if group.is_correlated and len(group.effects) > 2:
            yield f"the effects in {group} are taken as independent; only a pair gets a correlation"


def _on_pattern(chosen: Candidate, given: FormulaSettings) -> Iterator[str]:
    if chosen.problem.likelihood.IS_MAP and not given.window:
        yield RANGE_AS_REGION
    if (step := (chosen.settings.rounding or [0.0])[0]) > _COARSE_STEP * np.ptp(chosen.problem.window):
        yield f"x is rounded to steps of {step:.3g}, so the curve is smoothed over about one step"


def _on_misfit(chosen: Candidate) -> Iterator[str]:
    """A straight line that the user asked for, where the data bend. And outcomes that x all but decides."""
    problem, residuals = chosen.problem, chosen.residuals
    smoothed = {variable.column for smooth in problem.formula.smooths for variable in smooth.variables}
    used = [variable.column for product in problem.formula.linear for variable in product]
    for variable, *others in problem.formula.linear:
        if (
            not others
            and problem.columns.levels(variable) is None
            and variable.column not in smoothed
            and used.count(variable.column) == 1
        ):
            values = problem.columns.numbers(variable, problem.x)
            spreads = (residuals.variance + residuals.deviation**2) / 2
            parts = np.searchsorted(np.quantile(values, np.arange(1, _PARTS) / _PARTS), values)
            sums, squares = (np.bincount(parts, column) for column in (residuals.deviation, spreads))
            excess = np.sum(sums**2 / (squares + 1)) * (chosen.settings.power or 1.0)
            if math.sqrt(excess) - math.sqrt(np.count_nonzero(squares)) > BEYOND_CHANCE / math.sqrt(2):
                yield f"the residuals bend with {variable}, which has a straight line; try s({variable})"
    if (
        problem.likelihood.LINK == "logit"
        and np.abs(residuals.deviation).sum() < _CERTAIN * problem.data.weigh(problem.data.exposure).sum()
    ):
        share = problem.data.weigh(problem.y).sum() / problem.data.weigh(problem.data.exposure).sum()
        if min(share, 1 - share) > 5 * _CERTAIN:
            yield "x almost separates the outcomes, so the data bound the curve's steepness only from below"


def _on_skew(chosen: Candidate, given: FormulaSettings) -> Iterator[str]:
    """Where a logarithmic link was not on offer, since it changes what the coefficients mean."""
    problem = chosen.problem
    if (
        problem.likelihood.LINK == "identity"
        and not given.family
        and problem.formula.linear
        and problem.y.min() > 0
    ) and (skew := hints.skew(chosen)).exceeds(_SKEWED):
        yield (
            f"the residuals are skewed ({skew.size:.2g}), so prediction intervals are only rough; "
            "--family gamma or lognormal would model that, with effects that multiply"
        )


def on_choice(chosen: Candidate, given: FormulaSettings) -> tuple[str, ...]:
    rest = (
        _on_pattern(chosen, given)
        if chosen.problem.data.y is None
        else chain(_on_misfit(chosen), _on_skew(chosen, given))
    )
    return (*_on_noise(chosen, given), *_on_smooths(chosen, given), *_on_groups(chosen), *rest)
