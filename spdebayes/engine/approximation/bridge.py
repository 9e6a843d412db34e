"""Evidence and KL divergence from log ratios on two samples, by the optimal bridge.

With l = ln(unnormalised posterior / reference), N1 posterior draws and N0 reference draws, pooled:

    s = logistic(l - c + ln(N1/N0)),   c solves sum(s) = N1,   KL = sum(s (l - c)) / N1

c estimates ln E exp(l) under the reference (Meng and Wong 1996). Unlike mean(l) - c, this KL is never
negative, and its relative error does not grow as the two laws come together.
"""

import math
from dataclasses import dataclass

import numpy as np

from spdebayes.core.arrays import Array

LEAST_OVERLAP = 25
"""With fewer draws than this where both laws have mass, the standard errors are too small."""
_LEAST_GROUPS = 32
_REACH = 600.0  # of exp, with room for a sum


@dataclass(frozen=True)
class Bridge:
    log_evidence: float
    """ln E exp(l) under the reference."""
    log_evidence_se: float
    kl: float
    """KL(posterior | reference)."""
    kl_se: float
    overlap: float
    """sum(s (1 - s)): about the number of draws that could have come from either law."""

    @property
    def reliable(self) -> bool:
        return self.overlap >= LEAST_OVERLAP


def variance_of_sum(terms: Array) -> float:
    """The variance of the sum of terms (draw, chain), from its spread over the independent chains.

    Few chains are cut into consecutive batches. One axis means independent terms.
    """
    flat = (terms - terms.mean()).T.ravel()
    chains = terms.shape[-1]
    groups = min(chains * math.ceil(_LEAST_GROUPS / chains), flat.size)
    if groups < 2:
        return math.inf
    sums = flat if groups == flat.size else np.add.reduceat(flat, np.arange(groups) * flat.size // groups)
    return float(sums @ sums) * groups / (groups - 1)


def _shares(log_odds: Array) -> tuple[Array, Array]:
    """s and 1 - s, each to full relative precision."""
    odds = np.exp(np.clip(log_odds, -_REACH, _REACH))
    rest = 1 / (1 + odds)
    return odds * rest, rest


def _balance(pooled: Array, count: int) -> tuple[float, Array, Array]:
    """The b at which sum(logistic(pooled - b)) = count, with s and 1 - s there.

    Newton's method on ln sum(s over the reference) - ln sum(1 - s over the posterior), which is close to
    linear whether the samples overlap or not. It bisects where a step would leave the bracket.
    """
    others = pooled.size - count
    ranked = np.partition(pooled, others)
    level = (max(ranked[:others].max(), ranked[others] - _REACH) + ranked[others]) / 2
    low, high = -math.inf, math.inf
    for _ in range(200):
        share, rest = _shares(pooled - level)
        gained, lost = share[count:].sum(), rest[:count].sum()
        slope = share[count:] @ rest[count:] / gained + share[:count] @ rest[:count] / lost
        step = (math.log(gained) - math.log(lost)) / max(slope, 0.01)
        if abs(step) < 1e-13 * (1 + abs(level)):
            break
        low, high = (level, high) if step > 0 else (low, level)
        level = level + step if low < level + step < high else (low + high) / 2
    return level, share, rest


def bridge(posterior: Array, reference: Array, against: Array | None = None) -> Bridge:
    """Estimates from l on posterior draws (draw, chain), and on independent draws of the reference.

    A reference draw where l is not finite lies outside the posterior's support. `against` is l for a
    second law, on the same posterior draws. The KL is then from that law, as mean(against) - c, which
    serves when it is too far from the posterior for a bridge of its own.
    """
    count = posterior.size
    centre = float(posterior.mean())
    pooled = np.concatenate([posterior.ravel(), reference.ravel()]) - centre
    pooled[~np.isfinite(pooled)] = -np.inf
    pooled = np.maximum(pooled, pooled[:count].min() - 2 * _REACH)
    level, share, rest = _balance(pooled, count)
    constant = level + math.log(count / reference.size)
    excess, both = pooled - constant, share * rest
    overlap = float(both.sum())

    def error(influence: Array) -> float:
        chains, independent = influence[:count].reshape(posterior.shape), influence[count:]
        return math.sqrt(variance_of_sum(chains) + variance_of_sum(independent))

    if against is None:
        kl, influence = share @ excess / count, share * (excess - (both @ excess + count) / overlap) / count
    else:
        kl, influence = against.mean() - centre - constant, -share / overlap
        influence[:count] += (against.ravel() - centre) / count
    with np.errstate(over="ignore", invalid="ignore"):
        return Bridge(
            centre + constant, error(share) / overlap, max(float(kl), 0.0), error(influence), overlap
        )
