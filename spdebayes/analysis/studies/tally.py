"""From the records of one point's data sets to its rows. Only a few numbers a data set are held."""

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass

import numpy as np

from spdebayes.analysis.ranks import (
    at_rank,
    inner_interval,
    point_rank,
    quantile_interval,
    two_level_radius,
)
from spdebayes.analysis.studies.experiment import Pilot
from spdebayes.analysis.studies.plan import Point
from spdebayes.analysis.studies.results import Moment, Row
from spdebayes.analysis.studies.slopes import RESAMPLES, plausible_quantiles
from spdebayes.analysis.theory.drift import ORDERS
from spdebayes.core.arrays import Array

_ORDINARY_DELTA = 0.01
"""From here up a small study keeps its estimates, which are a little low, for the sake of its slope."""
_MOST_OMITTED = 0.3
"""Omitted modes count by their mean alone. Past this share of the squared distance, the data inform them."""
_FIGURES = ("moments", "map_error", "mean_error", "rival_error", "mass", "omitted_share")
_RESAMPLING = 2


@dataclass(frozen=True, eq=False)
class Outcome:
    """One point in one norm."""

    row: Row
    moments: tuple[Moment, ...]
    plausible: Array | None = None
    """Logarithms of the radius, for the slope's interval."""
    plausible_kl: Array | None = None
    kl_failures: int = 0


def _condensed(records: Array, delta: float) -> dict[str, Array]:
    """Each data set's distances give way to its radius, with limits: "radii" is (data set, norm, 3)."""
    figures = records["norms"]
    radii = np.repeat(figures["radius"][..., None], 3, axis=-1)
    for place in zip(*np.nonzero(np.isfinite(figures["distances"][..., :1]))[:2], strict=True):
        distances = figures["distances"][place]
        radii[place] = astuple(inner_interval(distances[~np.isnan(distances)], delta))
    kept = {name: records[name] for name in ("ess", "kl")} | {name: figures[name] for name in _FIGURES}
    return {"radii": radii} | {name: values.copy() for name, values in kept.items()}


def _median(values: Array) -> float | None:
    known = values[~np.isnan(values)]
    return float(np.median(known)) if len(known) else None


def _mean(values: Array) -> tuple[float | None, float | None]:
    """With its standard error."""
    count = len(values)
    error = float(values.std(ddof=1)) / math.sqrt(count) if count > 1 else None
    return (float(values.mean()) if count else None), error


def _moments(point: Point, pilot: Pilot, index: int, own: Array) -> Iterable[Moment]:
    theory = pilot.theory[index]
    for p, values, exact, bound in zip(
        ORDERS, own.T, theory.exact_moments, theory.moment_bounds, strict=True
    ):
        unit = float(values.max(initial=0.0))
        mean, error = _mean((values / (unit or 1.0)) ** p)
        estimate = unit * mean ** (1 / p) if mean else mean
        yield Moment(
            norm=point.norms[index],
            sweep=point.sweep,
            n=point.n,
            p=p,
            estimate=estimate,
            se=estimate * error / (p * mean) if estimate and mean and error is not None else None,
            exact=exact,
            quantile=at_rank(values, point_rank(len(values), 1 - point.delta)) if len(values) else None,
            bound=bound,
        )


def _outcome(point: Point, pilot: Pilot, index: int, table: dict[str, Array]) -> Outcome:
    good, delta = ~np.isnan(table["ess"]), point.delta
    estimates, lowers, uppers = table["radii"][:, index].T
    # A data set that did not converge could have any radius, so the interval allows for both extremes.
    lowers, uppers, estimates = np.where(good, lowers, 0.0), np.where(good, uppers, np.inf), estimates[good]
    limits = (
        quantile_interval(estimates, delta)
        if pilot.closed[index] and good.all()
        else two_level_radius(lowers, lowers, uppers, delta)
    )
    own = {name: table[name][good, index] for name in _FIGURES}
    kl = table["kl"][~np.isnan(table["kl"])]
    kl_mean, kl_se = _mean(kl) if np.isfinite(kl).all() else (None, None)
    coverage, coverage_se = _mean(1.0 * (own["mass"] < 1 - delta))
    least_ess = float(table["ess"][good].min(initial=math.inf))
    # The omitted part is the same for every data set, so this is its share of the mean over them.
    share = 1 / float(np.mean(1 / own["omitted_share"])) if own["omitted_share"].any() else 0.0
    faults = {
        "unconverged": not good.all(),
        "truncated": share > _MOST_OMITTED and not pilot.enough_modes,
        "incomplete": len(good) < point.replicates,
    }
    # Beyond the ordinary deltas, the largest of too few values says nothing of the quantile.
    has_draws = pilot.closed[index] or np.isfinite(uppers[good]).all()
    is_resolved = delta >= _ORDINARY_DELTA or (len(estimates) * delta >= 1 and has_draws)
    rank = point_rank(len(estimates), 1 - delta)
    row = Row(
        norm=point.norms[index],
        sweep=point.sweep,
        n=point.n,
        estimate=at_rank(estimates, rank) if good.any() and is_resolved else None,
        lower=limits.lower,
        upper=limits.upper,
        exact=pilot.theory[index].exact,
        bound=pilot.theory[index].bound,
        map_error=_median(own["map_error"]),
        mean_error=_median(own["mean_error"]),
        rival_error=_median(own["rival_error"]),
        coverage=coverage,
        coverage_se=coverage_se,
        kl=kl_mean,
        kl_se=kl_se,
        modes=pilot.modes,
        omitted_share=share,
        delta=delta,
        replicates=len(good),
        unconverged=int(np.sum(~good)),
        least_ess=least_ess if math.isfinite(least_ess) else None,
        fault=next((fault for fault, found in faults.items() if found), None),
    )
    rng = np.random.default_rng(point.seed(_RESAMPLING))
    sound = row.fault is None and is_resolved and estimates.min() > 0
    plausible, plausible_kl = plausible_quantiles(estimates, delta, rng) if sound else None, None
    if sound and kl_mean and kl_se is not None:
        plausible_kl = math.log(kl_mean) + kl_se / kl_mean * rng.standard_t(len(kl) - 1, RESAMPLES)
    moments = tuple(_moments(point, pilot, index, own["moments"]))
    return Outcome(row, moments, plausible, plausible_kl, int(np.isinf(kl).sum()))


def tally(point: Point, pilot: Pilot | None, parts: Iterable[Array]) -> list[Outcome]:
    """An outcome for each norm, from the records of the parts that are done."""
    pieces = [_condensed(records, point.delta) for records in parts]
    if pilot is None or not pieces:
        return [_nothing(point, pilot, index) for index in range(len(point.norms))]
    table = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    return [_outcome(point, pilot, index, table) for index in range(len(point.norms))]


def _nothing(point: Point, pilot: Pilot | None, index: int) -> Outcome:
    theory, norm = pilot.theory[index] if pilot else None, point.norms[index]
    row = Row(
        norm=norm,
        sweep=point.sweep,
        n=point.n,
        exact=theory.exact if theory else None,
        bound=theory.bound if theory else None,
        delta=point.delta,
        fault="incomplete",
    )
    return Outcome(row, tuple(Moment(norm=norm, sweep=point.sweep, n=point.n, p=p) for p in ORDERS))
