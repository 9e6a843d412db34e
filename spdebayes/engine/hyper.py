"""Hyperparameters: positive numbers with log-normal priors, which a sampler integrates over."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from spdebayes.core.arrays import Array


@dataclass(frozen=True)
class Hyperparameter:
    """ln(value) = ln(median) + spread * score, where the score is N(0, 1) under the prior."""

    name: str
    median: float
    spread: float


def values_at(free: Sequence[Hyperparameter], scores: Array) -> dict[str, float]:
    return {h.name: h.median * math.exp(h.spread * score) for h, score in zip(free, scores, strict=True)}
