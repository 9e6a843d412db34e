"""What a column of weights means for a density: counts of each value, or sampling weights."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError

Weighting: TypeAlias = Literal["counts", "sampling"]

_FULLNESS = 0.25
"""A frequency table lists at least this share of the evenly spaced values between its ends, on each axis."""
_MOST_REPEATS = 10**6


@dataclass(frozen=True, eq=False)
class DensityWeights:
    powers: Array
    """(rows,): of each row's likelihood. They add up to the size of the sample that the rows are worth."""
    are_counts: bool
    note: str


def density_weights(x: Array, weights: Array, name: str, reading: Weighting | None = None) -> DensityWeights:
    """How to read the column `name` for the rows x (rows, dimension), unless `reading` says so.

    Whole numbers are counts if one of them is 1, or if x lists evenly spaced values once each, as a frequency
    table does. All else are sampling weights, whole or not. Those are scaled to add up to Kish's effective
    sample size, sum(w)**2 / sum(w**2), so that their unit does not matter.
    """
    if weights.min() < 0 or weights.max() == 0:
        found = f"negative values, such as {weights.min():g}" if weights.min() < 0 else "only zeros"
        raise InputError(f"the column {name!r} has {found}; weights must be 0 or more, and some positive")
    are_whole = bool(np.all(weights % 1 == 0))
    if reading == "counts" and not are_whole:
        raise InputError(f"model.weighting is 'counts', but the column {name!r} has fractions; remove either")
    if reading == "counts" or (reading is None and are_whole and (1 in weights or _is_table(x))):
        note = f"{name!r} is read as counts, of {weights.sum():,.0f} observations in all"
        other = "; if these are sampling weights, add --set model.weighting=sampling"
        return DensityWeights(weights, True, note + other * (reading is None))
    shares = weights / weights.max()
    powers = shares * shares.sum() / (shares @ shares)
    note = (
        f"{name!r} is read as sampling weights, which make the {np.count_nonzero(weights):,} rows worth "
        f"{powers.sum():,.0f} of equal weight"
    )
    other = "; if these are counts, add --set model.weighting=counts"
    return DensityWeights(powers, False, note + other * (reading is None and are_whole))


def _is_table(x: Array) -> bool:
    for axis in x.T:
        gaps = np.diff(np.unique(axis))
        if len(gaps) and gaps.min() < _FULLNESS * gaps.mean():
            return False
    return len(np.unique(x, axis=0)) == len(x)


def weighted_rows(x: Array, read: DensityWeights) -> tuple[Array, Array | None]:
    """The rows to fit, and their weights if they need any. A row of weight 0 is left out.

    Counts become repeated rows, whose ties show that x was rounded. In a vast sample each stands for several.
    """
    each = max(1.0, read.powers.sum() / _MOST_REPEATS)
    repeats = np.ceil(read.powers / each).astype(int) if read.are_counts else (read.powers > 0).astype(int)
    weights = np.repeat(read.powers / np.maximum(repeats, 1), repeats)
    return np.repeat(x, repeats, axis=0), None if read.are_counts and each == 1 else weights
