"""Hyperparameters: named scalars with priors of their own, which a sampler integrates over.

Samplers work with a hyperparameter's score, which is N(0, 1) under its prior. Its value is the prior's
quantile at that score.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self, TypeAlias

import numpy as np
from msgspec import Meta

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, unknown
from spdebayes.core.settings import Positive, Settings

REACH = 30.0
"""No score is tried beyond this."""

_WIDEST = 1e12
"""The factor by which a positive hyperparameter may change within one prior sd of its median."""

Values: TypeAlias = Mapping[str, float]
"""Hyperparameters by name."""


class HyperPrior(Settings, frozen=True, kw_only=True):
    """A log-normal law by its median, or else one of SciPy's by its name."""

    median: Positive | None = None
    spread: Annotated[float, Meta(gt=0, le=10)] = 1.0
    """The standard deviation of the logarithm."""
    most: Positive | None = None
    """A ceiling that the log-normal value v approaches smoothly, as v / sqrt(1 + (v / most)**2)."""
    distribution: str | None = None
    parameters: dict[str, float] | None = None

    def __post_init__(self) -> None:
        if self.distribution is None and (self.median is None or self.parameters is not None):
            raise ValueError(
                "missing the key `distribution`" if self.parameters else "missing the key `median`"
            )
        if self.distribution is not None and (self.median, self.spread, self.most) != (None, 1.0, None):
            raise ValueError("give either a distribution, or a median and a spread")


Scale: TypeAlias = Positive | HyperPrior | None
"""A number fixes it; otherwise it is integrated over."""


def _frozen(name: str, prior: HyperPrior) -> Any:
    from scipy import stats

    known = {key: law for key, law in vars(stats).items() if isinstance(law, stats.rv_continuous)}
    if prior.distribution not in known:
        raise unknown(f"distribution of {name}", str(prior.distribution), known)
    family, given = known[prior.distribution], prior.parameters or {}
    try:
        law = family(**given)
    except TypeError:
        law = None
    if law is None or np.isnan(law.median()):
        names = ", ".join(filter(None, [family.shapes, "loc and scale"]))
        raise InputError(f"{name}: {given} are not valid parameters of {family.name}, which takes {names}")
    return law


@dataclass(frozen=True)
class Hyperparameter:
    """Unless it has a `law`, ln(value) = ln(median) + spread * score."""

    name: str
    median: float
    spread: float
    """With a law of positive values: about how far ln(value) moves with each unit of the score."""
    law: Any = None
    """A frozen SciPy distribution."""
    most: float | None = None
    """See `HyperPrior`."""

    @property
    def is_log_normal(self) -> bool:
        return self.law is None and self.most is None

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, name: str, prior: HyperPrior, positive: bool = True) -> Self:
        """`positive` refuses a law that allows negative values, as a scale must."""
        if prior.median is not None:
            return cls(name, prior.median, prior.spread, most=prior.most)
        law = _frozen(name, prior)
        low, median, high = law.ppf([0.16, 0.5, 0.84]).tolist()
        if law.support()[0] >= 0 and not 1 / _WIDEST < low / median <= high / median < _WIDEST:
            raise InputError(
                f"the {prior.distribution} prior of {name} has its middle two thirds between {low:.2g} and "
                f"{high:.2g}, which is too vague to compute with; give a median and a spread of up to 10"
            )
        if law.support()[0] >= 0:
            return cls(name, median, math.log(high / max(low, 1e-9 * high)) / 2, law)
        if positive:
            raise InputError(f"{name} is positive, and its {prior.distribution} prior is not; try halfnorm")
        return cls(name, median, 1.0, law)

    def value(self, scores: Array | float) -> Array:
        if self.law is None:
            values = self.median * np.exp(self.spread * scores)
            return values if self.most is None else values / np.hypot(1, values / self.most)
        from scipy.special import ndtr

        # Each tail is taken from its own side, where small probabilities keep their digits.
        tail = ndtr(-np.abs(scores))
        values = np.where(np.less(scores, 0), self.law.ppf(tail), self.law.isf(tail))
        if self.law.support()[0] < 0:
            return values
        return np.clip(values, 1e-60 * self.median, 1e60 * self.median)

    def score(self, value: float) -> float:
        if self.law is None:
            room = max(1 - (value / self.most) ** 2, 1e-4) if self.most else 1.0
            return math.log(value / math.sqrt(room) / self.median) / self.spread
        from scipy.special import ndtri

        score = ndtri(self.law.cdf(value)) if value < self.median else -ndtri(self.law.sf(value))
        return float(np.clip(score, 1 - REACH, REACH - 1))


def split(given: Mapping[str, Scale]) -> tuple[dict[str, float], tuple[Hyperparameter, ...]]:
    """The fixed value or the prior median of each that is given, and those that are free."""
    free = tuple(Hyperparameter.of(name, v) for name, v in given.items() if isinstance(v, HyperPrior))
    fixed = {name: v for name, v in given.items() if not (v is None or isinstance(v, HyperPrior))}
    return fixed | {h.name: h.median for h in free}, free


def out_of_reach(free: Sequence[Hyperparameter], mean: Array, sd: Array) -> tuple[str, ...]:
    """Reasons to distrust a posterior whose scores, of these means and sds, are held back by `REACH`."""
    return tuple(
        f"the data push {h.name} about {REACH:.0f} or more prior sds from its median of {h.median:.3g}, "
        "which is as far as it can go; widen or move its prior"
        for h, furthest in zip(free, np.abs(mean) + 3 * sd, strict=True)
        if furthest > REACH - 1
    )


def values_at(free: Sequence[Hyperparameter], scores: Array) -> dict[str, float]:
    return {h.name: float(h.value(score)) for h, score in zip(free, scores, strict=True)}


def scores_of(free: Sequence[Hyperparameter], values: Values) -> Array:
    """The inverse of `values_at`. A value left out is at its median."""
    return np.array([h.score(values.get(h.name, h.median)) for h in free])
