"""Linear terms: the intercept, columns, factors and their interactions, under wide priors."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.core.extremes import spread
from spdebayes.engine.latent.design import Design, Run
from spdebayes.engine.latent.prior import Prior
from spdebayes.models.formula.syntax import Product, label_of
from spdebayes.models.formula.terms import Context, Term, by_level

INTERCEPT = "intercept"
_WIDTH = 5.0
"""The prior sd of a contrast, or of the effect of one sd of a column, in a term's usual sizes."""
_SD_PER_DEVIATION, _SAMPLED = 1.48, 20_000
"""A normal law's sd over its median absolute deviation; and the rows that this is taken from."""
_MOST_COEFFICIENTS = 500
_COLLINEAR = 1e-11
"""A column of which the earlier ones leave less than this share of the variance unexplained."""


class LinearTerm(Term):
    """A factor is set against its first level if the formula also has the term without it, as in R."""

    def __init__(self, context: Context, variables: Product, others: Sequence[Product] = ()) -> None:
        self.context, self.label = context, label_of(variables) or INTERCEPT
        columns, present = context.columns, {frozenset(other) for other in [(), *others]}
        self.columns = [columns.index(variable) for variable in variables]
        self.factors = [variable for variable in variables if columns.levels(variable) is not None]
        self.numbers = [variable for variable in variables if variable not in self.factors]
        self.skipped = {factor: int(frozenset(variables) - {factor} in present) for factor in self.factors}
        names = [
            [f"{v}[{level}]" for level in (columns.levels(v) or [])[self.skipped[v] :]]
            if v in self.factors
            else [str(v)]
            for v in variables
        ]
        self.size = math.prod(map(len, names))
        if not self.size:
            raise InputError(f"a factor in {self.label!r} has only one level; remove it from the formula")
        if self.size > _MOST_COEFFICIENTS:
            raise InputError(
                f"{self.label!r} has {self.size} levels, and the limit is {_MOST_COEFFICIENTS}; "
                f"write (1 | {self.label}) "
                "for a group effect, or save the column as numbers"
            )
        self.names = [":".join(parts) or INTERCEPT for parts in product(*names)]
        values = self._product(context.x)
        self.centre = float(values.mean()) if self.numbers and not self.factors else 0.0
        self.scale = float(np.sqrt(np.mean((values - self.centre) ** 2))) or 1.0
        """A coefficient multiplies (the product of the numbers - centre) / scale."""
        # A few far values set the sd of a skewed column, while its effect shows among the rest.
        usual = _SD_PER_DEVIATION * spread(values[:: 1 + len(values) // _SAMPLED]) if self.numbers else 0.0
        self.skew = max(1.0, float(values.std()) / usual) if usual else 1.0
        self.sds = np.full(self.size, self.skew * _WIDTH * context.spread / context.unit)

    def _product(self, x: Array) -> Array:
        return np.prod([np.ones(len(x)), *(self.context.columns.numbers(v, x) for v in self.numbers)], axis=0)

    def runs(self, x: Array) -> list[Run]:
        columns, codes = self.context.columns, np.zeros(len(x))
        for factor, skipped in self.skipped.items():
            own = columns.codes((factor,), x) - skipped
            codes = codes * (len(columns.levels(factor) or ()) - skipped) + np.where(own < 0, np.nan, own)
        values = (self._product(x) - self.centre) / self.scale
        return [by_level(Run(np.zeros(len(x), int), values[:, None]), codes, 1)]

    def add_prior(self, prior: Prior, first: int) -> None:
        prior.add_independent(first, self.sds)


def linear_terms(context: Context, products: Sequence[Product]) -> list[LinearTerm]:
    """The intercept and these. A column that others nearly explain gets a prior that is wider by as much."""
    terms = [LinearTerm(context, variables, products) for variables in [(), *products]]
    if not products:
        return terms
    terms[0].sds *= max(term.skew for term in terms)  # the intercept stands at the columns' means
    ends = np.cumsum([0, *(term.size for term in terms)])
    runs = [term.runs(context.x)[0].moved(first) for term, first in zip(terms, ends, strict=False)]
    matrix = Design(runs).matrix(ends[-1])
    gram = (matrix.T @ matrix).toarray()
    sizes = np.sqrt(np.diag(gram))
    inflation = _inflation(
        gram / np.outer(sizes + (sizes == 0), sizes + (sizes == 0)), [n for t in terms for n in t.names]
    )
    for term, first in zip(terms, ends, strict=False):
        term.sds *= inflation[first : first + term.size]
    return terms


def _inflation(correlations: Array, names: Sequence[str]) -> Array:
    """The root of each column's variance inflation factor."""
    from scipy.linalg import lapack

    root, failed = lapack.dpotrf(correlations, lower=True)
    left = np.diag(root)[: failed - 1 if failed else None] ** 2
    if failed or left.min() < _COLLINEAR:
        name = names[int(np.argmax(np.append(left, 0.0) < _COLLINEAR))]
        raise InputError(
            f"the data cannot tell the effect of {name!r} from those of the terms before it: it is "
            "constant, never "
            "occurs, or follows from them; remove its term, or make it a group effect with (1 | ...)"
        )
    return np.linalg.norm(lapack.dtrtri(root, lower=True)[0], axis=0)
