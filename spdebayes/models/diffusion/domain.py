"""Where a series lives: between known walls, on a circle, or on its own range with a margin."""

import math
from dataclasses import dataclass, replace

import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.digits import apart
from spdebayes.core.errors import InputError
from spdebayes.models.diffusion import screening
from spdebayes.models.diffusion.diffusion_settings import DiffusionSettings
from spdebayes.models.diffusion.pairs import Pairs
from spdebayes.models.diffusion.piecewise import Interval
from spdebayes.models.diffusion.trajectories import Reading, Trajectories

_EMPTY_ARC = 0.25  # a circle with this share never visited is cut open there
_TOUCHES = 20  # values this many, within a fifth of a step of the extreme, show a wall
_RESOLVED = 16  # units in the last place that must lie between the data and the origin of a log scale
_LOG_RATIO = 5.0  # the least growth of the steps across the range that calls for a log scale


@dataclass(frozen=True)
class Domain:
    """A series whose steps grow in proportion to its distance from some origin is fitted on a log scale,
    y = side ln|x - origin|, where it is a diffusion too. Otherwise y = x - origin, which keeps
    the digits of a series that lies far from zero."""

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
            self.origin + self.side * math.exp(self.side * y) if self.side else self.origin + y
            for y in self.interval
        )
        return min(lower, self.shown[0]), max(upper, self.shown[1])

    def inner(self, x: Array) -> Array:
        return self.side * np.log(self.side * (x - self.origin)) if self.side else x - self.origin

    def log_slope(self, x: Array) -> Array:
        """ln dy/dx."""
        return -self.side * self.inner(x)

    def to_arrays(self) -> dict[str, Array]:
        """Without a log scale "domain" holds the interval in x, and "interval" keeps all its digits."""
        ends = self.interval if self.side else np.add(self.origin, self.interval)
        stored = np.array([*ends, self.periodic, *self.shown, self.origin, self.side])
        return {"domain": stored, "interval": np.array(self.interval)}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Domain":
        *ends, periodic, first, last, origin, side = arrays["domain"].tolist()
        lower, upper = arrays["interval"].tolist() if "interval" in arrays else ends
        return cls((lower, upper), bool(periodic), (first, last), origin, side)


def _margin(pairs: Pairs, side: int, width: float) -> tuple[float, bool]:
    """How far beyond the lowest (side 1) or the highest (-1) value to put a wall, and whether it is real.

    A path that often comes close to its extreme is reflected there. Otherwise the wall goes where the path
    would not have felt it: four local steps out, or a tenth of the range.
    """
    count = min(2 * _TOUCHES, len(pairs) - 1)
    nearest = pairs[np.argpartition(side * pairs.start, count)[:count]]
    step, depths = np.abs(nearest.jumps(None)).mean(), np.sort(side * nearest.start)
    reach = depths[count // 2 - 1] - depths[0]
    # At a wall twice the values reach twice as far; in a tail they reach little further.
    if count == 2 * _TOUCHES and reach <= min(0.2 * step, 0.68 * (depths[-1] - depths[0])):
        return reach / _TOUCHES, True
    return float(np.clip(5 * step, 0.005 * width, 0.1 * width)), False


def _best_scale(pairs: Pairs, plain: Domain) -> Domain:
    """The scale on which the steps are most nearly of one size, by their Laplace likelihood."""
    pairs, (lower, upper) = pairs.thinned(5000), plain.shown

    def fit(domain: Domain) -> float:
        # Less a linear drift, or the long steps of a descent towards equilibrium would pass for noise.
        start, root = domain.inner(pairs.start), np.sqrt(pairs.lag)
        steps, drifts = (domain.inner(pairs.end) - start) / root, np.c_[root, root * (start - start.mean())]
        drifts /= np.abs(drifts).max(0) + 1e-300
        size = np.abs(steps - drifts @ np.linalg.lstsq(drifts, steps)[0])
        slope = domain.log_slope((pairs.start + pairs.end) / 2)
        return float(slope.sum() - len(pairs) * np.log(size.mean() or np.inf))

    ratios = 2.0 ** np.arange(1, 28, 0.5)
    scales = [
        (ratio, replace(plain, origin=end - side * (upper - lower) / (ratio - 1), side=side))
        for side, end in ((1.0, lower), (-1.0, upper))
        for ratio in ratios[(upper - lower) / ratios > _RESOLVED * math.ulp(end)]
    ]
    ratio, best = max(scales, key=lambda scale: fit(scale[1]), default=(1.0, plain))
    return best if ratio >= _LOG_RATIO and fit(best) > fit(plain) + 20 else plain


def _on_circle(
    series: Trajectories, period: float, lower: float | None
) -> tuple[Trajectories, Domain | None]:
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


def _on_line(pairs: Pairs, shown: Interval, settings: DiffusionSettings, notes: list[str]) -> Domain:
    domain = Domain(shown, False, shown, origin=float(np.clip(0.0, *shown)))
    if (
        settings.prior == "cosine"
        and settings.known_sigma is settings.sigma_prior is settings.density_prior is None
    ):
        domain = _best_scale(pairs, domain)
    if domain.side:
        origin = apart(domain.origin, shown[domain.side > 0], digits=4)[0]
        notes.append(f"the prior is on a log scale, as steps grow with the distance from {origin}")
    lower, upper = ends = domain.inner(np.array(shown)).tolist()
    pairs = replace(pairs, start=domain.inner(pairs.start), end=domain.inner(pairs.end))
    for index, side in enumerate(() if settings.walls else (1, -1)):
        margin, is_wall = _margin(pairs, side, upper - lower)
        ends[index] -= side * margin
        if is_wall:
            wall = apart(*shown, digits=4)[index]
            notes.append(f"the values crowd against {wall}, which is taken as a reflecting wall")
    return replace(domain, interval=(ends[0], ends[1]))


def _require_within(reading: Reading, lower: float, upper: float) -> None:
    x = reading.series.x
    if len(beyond := np.flatnonzero((x < lower) | (x > upper))):
        raise InputError(
            f"{reading.place(beyond[0])}: {reading.x.name!r} is {x[beyond[0]]:.15g}, outside the walls, "
            f"as are {len(beyond) - 1} more values; widen --walls, or name a marker with --missing"
        )


def settle(reading: Reading, settings: DiffusionSettings) -> tuple[Trajectories, Domain, tuple[str, ...]]:
    """The series as it will be fitted, its domain, and notes on both."""
    series, name, stated = reading.series, repr(reading.x.name), reading.x.period
    screening.require_enough(series.transitions()[0], name)
    notes: list[str] = []
    if settings.walls:
        _require_within(reading, *settings.walls)
    elif period := settings.period or (stated and stated[1] - stated[0]):
        if (step := float(np.median(np.abs(series.transitions()[0].jumps(None))))) > period:
            raise InputError(
                f"{name} moves by {step:.3g} in a usual step, more than its period of {period:g}; "
                "give --period in the column's own units, such as 360 for degrees"
            )
        series, circle = _on_circle(series, period, stated[0] if stated and not settings.period else None)
        notes.append(f"{name} is an angle of period {period:g}")
        if circle:
            return series, circle, tuple(notes)
        notes[-1] += "; it keeps to one arc, on which it is fitted"
    # An angle that crosses its cut for a single row must not pass for a wild value.
    if not any(0.9 * turn < np.nanmax(series.x) - np.nanmin(series.x) <= turn for turn in (360, 2 * np.pi)):
        values, (series, wild) = series.x, screening.without_wild(series)
        if len(wild):
            listed = [f"{values[row]:.15g} at {reading.place(row)}" for row in wild[:5]] + ["..."] * (
                len(wild) > 5
            )
            notes.append(f"{len(wild)} outlying value(s) were taken as missing: {'; '.join(listed)}")
    pairs, rows = series.transitions()
    screening.require_enough(pairs, name)
    shown = (float(min(pairs.start.min(), pairs.end.min())), float(max(pairs.start.max(), pairs.end.max())))
    if len(wraps := screening.wrap_arounds(pairs, shown[1] - shown[0])):
        first = wraps[0]
        raise InputError(
            f"{name} jumps across its whole range {len(wraps)} time(s), first from {pairs.start[first]:g} to "
            f"{pairs.end[first]:g} at {reading.place(rows[first])}; for an angle give its --period, such as "
            "360 or 6.283185; for several series give --group; for a marker of missing values give --missing"
        )
    shown = (settings.walls[0], settings.walls[1]) if settings.walls else shown
    domain = _on_line(pairs, shown, settings, notes)
    return series, domain, (*notes, *screening.uncrossed(series))
