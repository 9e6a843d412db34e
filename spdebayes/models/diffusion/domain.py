"""Where a series lives: between known walls, on a circle, or on its own range with a margin."""

import math
from dataclasses import dataclass, replace

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.models.diffusion.pairs import Pairs
from spdebayes.models.diffusion.piecewise import Interval
from spdebayes.models.diffusion.series import Reading, Series
from spdebayes.models.diffusion.settings import FEWEST_TRANSITIONS, DiffusionSettings

_EMPTY_ARC = 0.25  # a circle with this share never visited is cut open there
_LOG_RATIO = 5.0  # the least growth of the steps across the range that calls for a log scale


@dataclass(frozen=True)
class Domain:
    """A series whose steps grow in proportion to its distance from some origin is fitted on a log scale,
    y = side ln|x - origin|, where it is a diffusion too. Otherwise y = x."""

    interval: Interval
    """Of y."""
    periodic: bool
    shown: Interval
    """Of x, without the margins."""
    origin: float = 0.0
    side: float = 0.0
    """1 if the data lie above the origin, -1 if below, and 0 for no log scale."""

    @property
    def period(self) -> float | None:
        return self.interval[1] - self.interval[0] if self.periodic else None

    @property
    def limits(self) -> Interval:
        """The interval in x."""
        lower, upper = (
            self.origin + self.side * math.exp(self.side * y) if self.side else y for y in self.interval
        )
        return min(lower, self.shown[0]), max(upper, self.shown[1])

    def inner(self, x: Array) -> Array:
        return self.side * np.log(self.side * (x - self.origin)) if self.side else x

    def log_slope(self, x: Array) -> Array:
        """ln dy/dx."""
        return -self.side * self.inner(x)

    def to_array(self) -> Array:
        return np.array([*self.interval, self.periodic, *self.shown, self.origin, self.side])

    @classmethod
    def from_array(cls, array: Array) -> "Domain":
        lower, upper, periodic, first, last, origin, side = array.tolist()
        return cls((lower, upper), bool(periodic), (first, last), origin, side)


def require_enough(pairs: Pairs, name: str) -> None:
    if len(pairs) < FEWEST_TRANSITIONS:
        raise InputError(
            f"{name} has {len(pairs)} transition(s) and at least {FEWEST_TRANSITIONS} are needed; "
            "give a longer series or a shorter --lag"
        )
    if np.all(pairs.start == pairs.end):
        raise InputError(f"{name} never changes, so it has no drift or sigma to fit; choose another column")


def _wrap_arounds(pairs: Pairs, width: float) -> Array:
    """Jumps across nearly the whole range, if they are commoner than a diffusion would make them."""
    share = np.abs(pairs.end - pairs.start) / width
    for band in (0.1, 0.25):
        top = share > 1 - band
        below = np.sum(share > 1 - 2 * band) - top.sum()
        if top.any() and top.sum() > 0.6 * below + 3 * np.sqrt(
            below + (np.median(share) > 0.03 or band > 0.1)
        ):
            return np.flatnonzero(top)
    return np.empty(0, int)


def _wild(series: Series) -> Array:
    """Rows that a gap wider than the bulk of the data parts from the rest of their trajectory."""
    values = np.sort(series.x[~np.isnan(series.x)])
    low, high = len(values) // 50, len(values) - 1 - len(values) // 50
    span = values[high] - values[low]
    gaps = np.flatnonzero(np.diff(values) > span) if span else np.empty(0, int)
    lower, upper = (
        values[gaps[gaps < low].max(initial=-1) + 1],
        values[gaps[gaps >= high].min(initial=len(values) - 1)],
    )
    beyond = np.flatnonzero((series.x < lower) | (series.x > upper))
    if not len(beyond):
        return beyond
    return beyond[
        np.isin(series.trajectory[beyond], series.trajectory[(series.x >= lower) & (series.x <= upper)])
    ]


def _uncrossed(series: Series) -> list[str]:
    """A note on the first stretch of values that parts some trajectories from the others."""
    firsts = np.flatnonzero(np.diff(series.trajectory, prepend=-1))
    lows, highs = np.fmin.reduceat(series.x, firsts), np.fmax.reduceat(series.x, firsts)
    moving = np.flatnonzero(lows < highs)
    order = moving[np.argsort(lows[moving])]
    reached, following = np.maximum.accumulate(highs[order])[:-1], lows[order][1:]
    return [
        f"no trajectory crosses from {reached[i]:g} to {following[i]:g}, so the weights of the two sides "
        "and the slowest relaxation time come from the prior"
        for i in np.flatnonzero(following > reached)[:1]
    ]


def _margins(pairs: Pairs, lower: float, upper: float) -> Interval:
    """Walls that the path would not have felt: four local steps out, or a tenth of the range."""
    middle, count = pairs.start + pairs.end, min(20, len(pairs) - 1)
    nearest = (np.argpartition(sign * middle, count)[:count] for sign in (1, -1))
    below, above = (
        np.clip(5 * np.abs(pairs[which].jumps(None)).mean(), 0.005 * (upper - lower), 0.1 * (upper - lower))
        for which in nearest
    )
    return lower - below, upper + above


def _best_scale(pairs: Pairs, plain: Domain) -> Domain:
    """The scale on which the steps are most nearly of one size, by their Laplace likelihood."""
    pairs, (lower, upper) = pairs[:: 1 + len(pairs) // 5000], plain.shown

    def fit(domain: Domain) -> float:
        size = np.abs(domain.inner(pairs.end) - domain.inner(pairs.start)) / np.sqrt(pairs.lag)
        slope = domain.log_slope((pairs.start + pairs.end) / 2)
        return float(slope.sum() - len(pairs) * np.log(size.mean() or np.inf))

    ratios = 2.0 ** np.arange(1, 28, 0.5)
    scales = [
        (ratio, replace(plain, origin=end - side * (upper - lower) / (ratio - 1), side=side))
        for side, end in ((1.0, lower), (-1.0, upper))
        for ratio in ratios[(upper - lower) / ratios > 1e-12 * abs(end)]
    ]
    ratio, best = max(scales, key=lambda scale: fit(scale[1]), default=(1.0, plain))
    return best if ratio >= _LOG_RATIO and fit(best) > fit(plain) + 20 else plain


def _on_circle(series: Series, period: float, lower: float | None) -> tuple[Series, Domain | None]:
    """The angles in one turn; or, with no domain, unwrapped along the only arc that they visit."""
    if lower is None:
        lower = -period / 2 if np.nanmin(series.x) < 0 else 0.0
    series = replace(series, x=lower + (series.x - lower) % period)
    values = np.sort(series.x[~np.isnan(series.x)])
    gaps = np.diff(values, append=values[0] + period)
    if gaps.max() > _EMPTY_ARC * period:
        cut = values[gaps.argmax()] + gaps.max() / 2
        cut -= period if np.median(values) < cut else 0.0
        opened = replace(series, x=series.x - period * np.floor((series.x - cut) / period))
        if np.all(np.abs(opened.transitions()[0].jumps(None)) < period / 2):
            return opened, None
    return series, Domain((lower, lower + period), True, (lower, lower + period))


def settle(reading: Reading, settings: DiffusionSettings) -> tuple[Series, Domain, tuple[str, ...]]:
    """The series as it will be fitted, its domain, and notes on both."""
    series, name, stated = reading.series, repr(reading.x.name), reading.x.period
    require_enough(series.transitions()[0], name)
    notes: list[str] = []
    period = settings.period or (stated[1] - stated[0] if stated and settings.walls is None else None)
    if period:
        series, circle = _on_circle(series, period, stated[0] if stated and not settings.period else None)
        notes.append(f"{name} is an angle of period {period:g}")
        if circle:
            return series, circle, tuple(notes)
        notes[-1] += "; it keeps to one arc, on which it is fitted"
    if settings.walls and len(
        beyond := np.flatnonzero((series.x < settings.walls[0]) | (series.x > settings.walls[1]))
    ):
        raise InputError(
            f"{reading.place(beyond[0])}: {name} is {series.x[beyond[0]]:g}, outside the walls, as are "
            f"{len(beyond) - 1} more values; widen --walls, or name a marker with --missing"
        )
    width = np.nanmax(series.x) - np.nanmin(series.x)
    may_be_angle = any(0.9 * turn < width <= turn for turn in (360, 2 * np.pi))
    if not may_be_angle and len(wild := _wild(series)):
        listed = "; ".join(f"{series.x[row]:g} at {reading.place(row)}" for row in wild[:5])
        notes.append(f"{len(wild)} value(s) far outside the rest were taken as missing: {listed}")
        series = replace(series, x=series.x.copy())
        series.x[wild] = np.nan
    pairs, rows = series.transitions()
    require_enough(pairs, name)
    shown = (float(min(pairs.start.min(), pairs.end.min())), float(max(pairs.start.max(), pairs.end.max())))
    if len(wraps := _wrap_arounds(pairs, shown[1] - shown[0])):
        first = wraps[0]
        raise InputError(
            f"{name} jumps across its whole range {len(wraps)} time(s), first from {pairs.start[first]:g} to "
            f"{pairs.end[first]:g} at {reading.place(rows[first])}; for an angle give its --period, such as "
            "360 or 6.283185; for several series give --group; for a marker of missing values give --missing"
        )
    notes += _uncrossed(series)
    if settings.walls:
        shown = (settings.walls[0], settings.walls[1])
    domain = Domain(shown, False, shown)
    if (
        settings.prior == "cosine"
        and settings.known_sigma is None
        and settings.sigma_prior is settings.density_prior is None
    ):
        domain = _best_scale(pairs, domain)
    if domain.side:
        notes.append(f"the prior is on a log scale, as steps grow with the distance from {domain.origin:.4g}")
    lower, upper = domain.inner(np.array(shown)).tolist()
    if not settings.walls:
        lower, upper = _margins(
            replace(pairs, start=domain.inner(pairs.start), end=domain.inner(pairs.end)), lower, upper
        )
    return series, replace(domain, interval=(lower, upper)), tuple(notes)
