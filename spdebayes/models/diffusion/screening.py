"""What has to be found in a series before any fit: wild values, wrap-arounds and unconnected parts."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.digits import apart
from spdebayes.core.errors import InputError
from spdebayes.core.extremes import RangeError
from spdebayes.models.diffusion.diffusion_settings import FEWEST_TRANSITIONS
from spdebayes.models.diffusion.pairs import Pairs
from spdebayes.models.diffusion.trajectories import Trajectories

_FEWEST_VALUES = 5
_SPIKE = 8.0  # mean steps, which is 6.4 sd
_NEIGHBOURS = np.r_[-6:0, 2:8]


def distinct_values(pairs: Pairs) -> int:
    """Of a long series, among some thousands spread over it."""
    return len(np.unique(pairs.thinned(5000).start))


def require_enough(pairs: Pairs, name: str) -> None:
    if len(pairs) < FEWEST_TRANSITIONS:
        raise InputError(
            f"{name} has {len(pairs)} transition(s) and at least {FEWEST_TRANSITIONS} are needed; "
            "give a longer series or a shorter --lag"
        )
    if distinct_values(pairs) < _FEWEST_VALUES or np.all(pairs.start == pairs.end):
        raise RangeError(
            f"{name} takes {distinct_values(pairs)} value(s) or never moves, and a diffusion varies "
            "continuously; choose another column"
        )


def wrap_arounds(pairs: Pairs, width: float) -> Array:
    """Jumps across nearly the whole range, if they are commoner than a diffusion would make them."""
    share = np.abs(pairs.end - pairs.start) / width
    for band in (0.1, 0.25):
        top = share > 1 - band
        below = np.sum(share > 1 - 2 * band) - top.sum()
        if top.any():
            by_chance = band > 0.1 or np.median(share) > 0.03
            if top.sum() > 0.6 * below + 3 * np.sqrt(below + by_chance):
                return np.flatnonzero(top)
    return np.empty(0, int)


def _far_off(series: Trajectories) -> Array:
    """Rows that a gap wider than the bulk of the data parts from the rest of their trajectory."""
    values = np.sort(series.x[~np.isnan(series.x)])
    low, high = len(values) // 50, len(values) - 1 - len(values) // 50
    span = values[high] - values[low]
    gaps = np.flatnonzero(np.diff(values) > span) if span else np.empty(0, int)
    lower = values[gaps[gaps < low].max(initial=-1) + 1]
    upper = values[gaps[gaps >= high].min(initial=len(values) - 1)]
    beyond = np.flatnonzero((series.x < lower) | (series.x > upper))
    if not len(beyond):
        return beyond
    within = series.trajectory[(series.x >= lower) & (series.x <= upper)]
    return beyond[np.isin(series.trajectory[beyond], within)]


def _spikes(series: Trajectories) -> Array:
    """Single rows beyond the range of all others, reached and left by jumps far longer than those nearby."""
    pairs, rows = series.transitions()
    jump = pairs.jumps(None) / np.sqrt(pairs.lag)
    size = np.abs(jump)
    lesser = np.minimum(size[:-1], size[1:])
    found = np.flatnonzero(lesser > _SPIKE * size.mean()) if len(size) > 1 else np.empty(0, int)
    nearby = np.median(size[(found[:, None] + _NEIGHBOURS) % max(1, len(size))], axis=1)
    returns = (jump[found] * jump[found + 1] < 0) & (pairs.end[found] == pairs.start[found + 1])
    spikes = rows[found[returns & (lesser[found] > _SPIKE * nearby)]]
    others = np.delete(series.x, spikes)
    return spikes[(series.x[spikes] < np.nanmin(others)) | (series.x[spikes] > np.nanmax(others))]


def without_wild(series: Trajectories) -> tuple[Trajectories, Array]:
    """The series with the values that would stretch its range to no purpose made missing, and their rows."""
    wild = np.empty(0, int)
    for find in (_far_off, _spikes):
        if len(rows := find(series)):
            series = Trajectories(series.x.copy(), series.time, series.trajectory)
            wild = np.union1d(wild, rows)
            series.x[rows] = np.nan
    return series, wild


def uncrossed(series: Trajectories) -> list[str]:
    """A note on the first stretch of values that parts some trajectories from the others."""
    firsts = np.flatnonzero(np.diff(series.trajectory, prepend=-1))
    lows, highs = np.fmin.reduceat(series.x, firsts), np.fmax.reduceat(series.x, firsts)
    moving = np.flatnonzero(lows < highs)
    order = moving[np.argsort(lows[moving])]
    reached, following = np.maximum.accumulate(highs[order])[:-1], lows[order][1:]
    return [
        f"no trajectory crosses from {' to '.join(apart(reached[i], following[i]))}, so the weights of the "
        "two sides and the slowest relaxation time come from the prior"
        for i in np.flatnonzero(following > reached)[:1]
    ]
