"""Leave-one-out by Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry, 2017), in one pass.

A draw's weight for a row is w = 1 / p, where p is the row's likelihood. The largest weights are replaced by
quantiles v of a generalised Pareto law that is fitted to them, and elpd = ln(sum v p / sum v). For every
other draw v p = 1. So it is enough to keep each row's largest weights, and the sum of the rest.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from spdebayes.core.arrays import Array

_ROWS_AT_ONCE = 256
_PRIOR_DRAWS, _PRIOR_SHAPE = 10, 0.5
"""The estimate of the shape k is drawn towards this, with the weight of so many draws."""


class Pointwise(NamedTuple):
    elpd: Array
    """The log density of each row, given all the others."""
    pareto_k: Array
    fitted: Array
    """The log density of each row, given all the rows."""


def tail_length(draws: int) -> int:
    return math.ceil(min(draws / 5, 3 * math.sqrt(draws)))


def highest_k(draws: int) -> float:
    """Beyond it, so many draws cannot be trusted for a row."""
    return min(1 - 1 / math.log10(draws), 0.7)


def _log_sum(logs: Array) -> Array:
    """Along the last axis."""
    top = np.nan_to_num(logs.max(-1, keepdims=True), neginf=0.0)
    return top[..., 0] + np.log(np.exp(logs - top).sum(-1))


def _pareto(excess: Array) -> tuple[Array, Array]:
    """The shape and the scale for each sorted row, by the method of Zhang and Stephens (2009)."""
    count = excess.shape[1]
    trials = 30 + math.isqrt(count)
    spread = 1 - np.sqrt(trials / (np.arange(trials) + 0.5))
    rates = 1 / excess[:, -1:] + spread / (3 * excess[:, int(count / 4 + 0.5) - 1, None])
    shapes = np.log1p(-rates[:, :, None] * excess[:, None]).mean(2)
    profile = count * (np.log(-rates / shapes) - shapes - 1)
    rate = np.sum(rates * np.exp(profile - _log_sum(profile)[:, None]), axis=1)
    shape = np.log1p(-rate[:, None] * excess).mean(1)
    return (count * shape + _PRIOR_DRAWS * _PRIOR_SHAPE) / (count + _PRIOR_DRAWS), -shape / rate


def _smoothed(largest: Array) -> tuple[Array, Array]:
    """From sorted log weights (rows, 1 + tail), of which the first is the cutoff: the tail's ln v, and k."""
    top, count = largest[:, -1:], largest.shape[1] - 1
    weights = np.exp(largest - top)
    shape, scale = _pareto(weights[:, 1:] - weights[:, :1])
    survival = np.log1p(-(np.arange(count) + 0.5) / count)
    quantiles = weights[:, :1] + (scale / shape)[:, None] * np.expm1(-shape[:, None] * survival)
    smoothed, is_fitted = top + np.log(np.minimum(quantiles, 1)), np.isfinite(quantiles).all(1)
    # No law fits weights that are all but equal, which is harmless, or of which a few dwarf the rest.
    shape = np.where(is_fitted, shape, np.where(weights[:, 0] > 0.5, 0.0, np.inf))
    return np.where(is_fitted[:, None], smoothed, largest[:, 1:]), shape


def pointwise(blocks: Iterable[Array], draws: int, rows: int) -> Pointwise:
    """From log-likelihoods (some draws, rows), in blocks of `draws` in all. The first is the longest."""
    tail, kept = tail_length(draws), np.empty((rows, 0))
    rest, fitted = np.full(rows, -np.inf), np.full(rows, -np.inf)
    with np.errstate(all="ignore"):
        for block in blocks:
            if not kept.size:  # the largest log weights so far, after room for a block
                kept = np.full((rows, len(block) + 1 + tail), -np.inf)
            fitted = np.logaddexp(fitted, _log_sum(block.T))
            room = kept.shape[1] - 1 - tail
            kept[:, : len(block)], kept[:, len(block) : room] = -block.T, -np.inf
            kept.partition(room, axis=1)
            rest = np.logaddexp(rest, _log_sum(kept[:, :room]))
        elpd, shape = np.empty(rows), np.empty(rows)
        for start in range(0, rows, _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            largest = np.sort(kept[part, -1 - tail :])
            smoothed, shape[part] = _smoothed(largest)
            above = np.logaddexp(math.log(draws - tail), _log_sum(smoothed - largest[:, 1:]))
            elpd[part] = above - _log_sum(np.column_stack([rest[part], largest[:, 0], smoothed]))
    return Pointwise(elpd, shape, fitted - math.log(draws))
