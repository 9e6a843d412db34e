"""What theory says of one point of a study, in one norm."""

from dataclasses import dataclass, replace

import numpy as np

from spdebayes.analysis.studies.closed_form import GaussianFamily
from spdebayes.analysis.studies.norms import Norm, Sobolev
from spdebayes.analysis.studies.plan import Point
from spdebayes.analysis.theory.contraction import covering, drift_of, radius_bound
from spdebayes.analysis.theory.drift import ORDERS
from spdebayes.analysis.theory.risk import known_rate
from spdebayes.models.constants import bounds_settings, constants_of
from spdebayes.models.problem import Problem

_UNKNOWN = (None,) * len(ORDERS)


@dataclass(frozen=True)
class Theory:
    exact: float | None = None
    exact_moments: tuple[float | None, ...] = _UNKNOWN
    bound: float | None = None
    moment_bounds: tuple[float | None, ...] = _UNKNOWN
    no_bound: str | None = None
    """Why the theorems give none."""
    rate: float | None = None
    rate_in: str | None = None


def theory_of(point: Point, problem: Problem, norm: Norm) -> Theory:
    found = Theory(rate=norm.rate, rate_in=None if norm.rate is None else "n")
    if not isinstance(norm, Sobolev):
        return found
    if problem.exact() is not None and (
        family := GaussianFamily.of(problem, problem.redraw(np.random.default_rng(0)), norm)
    ):
        found = replace(found, exact=family.radius(point.delta), exact_moments=family.moments(ORDERS))
    if norm.order:
        return found
    if rate := known_rate(problem):
        found = replace(found, rate=rate.exponent, rate_in=rate.base)
    constants = constants_of(problem, bounds_settings(point.spec.bounds, point.delta))
    bound, reason = radius_bound(constants, point.delta)
    if not isinstance(drift := drift_of(constants), str):
        found = replace(found, moment_bounds=tuple(covering(drift.moment(p), constants) for p in ORDERS))
    return replace(found, bound=bound, no_bound=reason)
