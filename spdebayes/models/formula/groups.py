"""Group effects: intercepts and slopes that scatter from level to level, by sds that are integrated over."""

import math

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.engine.hyper import Hyperparameter, HyperPrior
from spdebayes.engine.latent.design import Run
from spdebayes.engine.latent.prior import Log, Prior
from spdebayes.models.formula.syntax import Group, label_of
from spdebayes.models.formula.terms import Context, Term, by_level

_SD, _SD_SPREAD = 0.3, 1.25
"""The prior's median, as a share of a term's usual size."""


class _Uniform:
    """The law of a correlation. SciPy's own would take longer to import than a small fit takes."""

    def support(self) -> tuple[float, float]:
        return -1.0, 1.0

    def ppf(self, share: Array) -> Array:
        return np.maximum(2 * share - 1, 1e-9 - 1)

    def isf(self, share: Array) -> Array:
        return -self.ppf(share)

    def cdf(self, value: Array) -> Array:
        return np.clip((1 + value) / 2, 0, 1)

    def sf(self, value: Array) -> Array:
        return self.cdf(-value)

    def pdf(self, value: Array) -> Array:
        return 0.5 * (np.abs(value) < 1)


class GroupTerm(Term):
    """Beside an intercept, slopes are about the mean of their column. Two effects have a correlation."""

    def __init__(self, context: Context, group: Group) -> None:
        self.context, self.group, self.label = context, group, f"{context.prefix}{group}"
        columns, factor = context.columns, label_of(group.factor)
        self.factor_columns = [columns.index(variable, True) for variable in group.factor]
        self.columns = self.factor_columns + [
            columns.index(effect, False) for effect in group.effects if effect
        ]
        self.seen = np.unique(columns.codes(group.factor, context.x))
        """The combinations of levels that have coefficients."""
        if len(self.seen) < 2:
            raise InputError(f"{factor!r} has only one level; remove {group} from the formula")
        self.size, raw = len(self.seen) * len(group.effects), self._raw(context.x)
        self.centres = np.append(0.0, raw.mean(0)[1:]) * (None in group.effects)
        self.scales = np.sqrt(np.mean((raw - self.centres) ** 2, axis=0))
        if not self.scales.all():
            raise InputError(f"a column before the bar of {group} is constant; remove it")
        self.sds = [
            context.unknown(
                context.name("sd", *[effect] * bool(effect), factor),
                HyperPrior(median=_SD * context.spread / float(scale), spread=_SD_SPREAD),
            )
            for effect, scale in zip(group.effects, self.scales, strict=True)
        ]
        self.correlation = None
        if group.is_correlated and len(group.effects) == 2:
            self.correlation = Hyperparameter(
                context.name("correlation", *filter(None, group.effects), factor), 0.0, 1.0, _Uniform()
            )

    def _raw(self, x: Array) -> Array:
        numbers = self.context.columns.numbers
        return np.column_stack(
            [numbers(effect, x) if effect else np.ones(len(x)) for effect in self.group.effects]
        )

    def effects(self, x: Array) -> Array:
        """(rows, effect): what the coefficients of a row's level multiply."""
        return (self._raw(x) - self.centres) / self.scales

    def members(self, x: Array) -> Array:
        """The number of each row's level among those `seen`, or NaN."""
        codes = self.context.columns.codes(self.group.factor, x)
        found = np.minimum(np.searchsorted(self.seen, codes), len(self.seen) - 1)
        return np.where(self.seen[found] == codes, found, np.nan)

    def runs(self, x: Array) -> list[Run]:
        return [by_level(Run(np.zeros(len(x), int), self.effects(x)), self.members(x), len(self.sds))]

    def add_prior(self, prior: Prior, first: int) -> None:
        levels, joint = first + len(self.sds) * np.arange(len(self.seen)), Log()
        sds = [
            prior.log(sd) + math.log(s / self.context.unit)
            for sd, s in zip(self.sds, self.scales, strict=True)
        ]
        if self.correlation is not None:
            rising = prior.log(self.correlation, np.log1p)
            joint = -1 * (rising + prior.log(self.correlation, lambda value: np.log1p(-value)))
            # A weight is positive, so -correlation is written as 1 - (1 + correlation).
            cross = joint - sds[0] - sds[1]
            prior.add(
                prior.weights([cross, cross + rising]), levels[:, None] + 1, levels[:, None], [1.0, -1.0]
            )
        own = levels[:, None] + np.arange(len(sds))
        prior.add(prior.weights([joint + -2 * sd for sd in sds]), own, own, 1.0)
        prior.log_det += len(levels) * sum((-2 * sd for sd in sds), joint)
