"""Everything that theory says of one problem, without sampling."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from spdebayes.analysis.theory.assumptions import Assumption, assumptions
from spdebayes.analysis.theory.contraction import (
    covering,
    drift_of,
    printed_strong,
    printed_weak,
    radius_bound,
)
from spdebayes.analysis.theory.drift import ORDERS, Drift, StrongDrift, WeakDrift
from spdebayes.analysis.theory.exact import posterior_distance
from spdebayes.analysis.theory.risk import Rate, Risk, exact_risk, known_rate
from spdebayes.core.results import HIDDEN, Result, cell
from spdebayes.models.constants import BoundsSettings, Constants, constants_of
from spdebayes.models.problem import Problem


@dataclass(frozen=True, repr=False)
class Bound(Result):
    name: str
    bound: float | None
    """Holds with probability 1 - delta over data sets."""
    this_data: float | None
    """Holds for the spec's own data set."""
    exact: float | None = None
    """For that data set."""


@dataclass(frozen=True, repr=False)
class Printed(Result):
    """A formula as the paper prints it. It guarantees nothing."""

    name: str
    value: float | None
    reason: str | None = None


@dataclass(frozen=True, repr=False, eq=False)
class Bounds(Result):
    model: str
    n: float | None
    modes: int
    finite_dimensional: bool
    delta: float
    theorem: str | None
    radius: Bound
    """(R1): its `bound` is a radius of Definition 2.1."""
    reason: str | None
    """Why there is no such radius."""
    other_radii: tuple[Bound, ...]
    moments: tuple[Bound, ...]
    """(M1), as (E r**p)**(1/p)."""
    map_error: Bound | None
    printed: tuple[Printed, ...]
    risk: Risk | None
    rate: Rate | None
    assumptions: tuple[Assumption, ...]
    constants: dict[str, float] = field(metadata=HIDDEN)
    notes: tuple[str, ...] = ()

    def shown(self) -> dict[str, Any]:
        size = "" if self.n is None else f", n = {cell(self.n)}"
        tail = "" if self.finite_dimensional else " and an infinite tail"
        rows = (self.radius, *self.other_radii, *self.moments, *filter(None, [self.map_error]))
        known = [row for row in rows if row.bound or row.this_data or row.exact]
        rate = self.rate and f"{self.rate.base}**{self.rate.exponent:g}, {self.rate.regime}".replace(
            "ln n", "(ln n)"
        )
        return {
            "model": f"{self.model}{size}, {self.modes} modes{tail}",
            "theorem": self.theorem,
            "no bound": self.reason,
            "constants": self.constants,
            "rate": rate,
            "note": self.notes,
            f"bounds, delta = {self.delta:g}": known or None,
            "as printed, with no guarantee": self.printed or None,
            "exact risk, averaged over data sets": self.risk,
            "assumptions": self.assumptions,
        }


def _figures(constants: Constants, delta: float) -> dict[str, float | None]:
    """Every explicit bound that these constants give, by name."""
    if isinstance(drift := drift_of(constants), str):
        return {}
    markov = drift.markov(delta)
    figures = {"radius (R1)": drift.radial(delta), "radius (Markov)": markov and markov[0]}
    if isinstance(drift, StrongDrift):
        figures |= {"radius (R2)": drift.closed_form(delta), "MAP error": drift.beta / drift.m}
    figures |= {f"moment {p} (M1)": drift.moment(p) for p in ORDERS}
    return {name: covering(value, constants) for name, value in figures.items()}


def _printed(constants: Constants, settings: BoundsSettings) -> Iterator[Printed]:
    if settings.c is not None:
        # Corollary 5.1 takes B = 1 where there is no V.
        paper = constants if constants.B or "B" in constants.given else replace(constants, B=1.0)
        value = printed_strong(paper, settings.delta, settings.c)
        reason = "it needs (C), with eps1 at most mu/6" if value is None else None
        yield Printed(f"(6), c = {settings.c:g}", value, reason)
    if constants.psi is not None:
        levels = {"root of (7)": -math.log(settings.delta)} | {f"root of (40), p = {p}": p for p in ORDERS}
        for name, level in levels.items():
            root = printed_weak(constants, level)
            yield Printed(name, root, "it needs (W.2) and (W.4)" if root is None else None)


def _notes(problem: Problem, constants: Constants) -> Iterator[str]:
    yield from problem.notes
    if constants.given:
        yield f"the given {', '.join(constants.given)} are taken on trust, not checked against the model"


def _named(constants: Constants, drift: Drift | str) -> dict[str, float]:
    named = {"tr Q": constants.trace, "|Q|": constants.norm, "|theta*|": constants.truth_norm}
    if isinstance(drift, StrongDrift):
        named |= {"m": drift.m, "beta": drift.beta}
    return {name: value for name, value in named.items() if value is not None}


def theory(problem: Problem, settings: BoundsSettings) -> Bounds:
    delta, law = settings.delta, posterior_distance(problem)
    constants, realised = constants_of(problem, settings), constants_of(problem, settings, realised=True)
    typical, own, drift = _figures(constants, delta), _figures(realised, delta), drift_of(constants)

    def row(name: str, exact: float | None = None) -> Bound:
        return Bound(name, typical.get(name), own.get(name), exact)

    theorems: dict[type, str] = {StrongDrift: "3.1, strong concavity", WeakDrift: "3.2, weak concavity"}
    return Bounds(
        model=problem.settings.kind,
        n=problem.n,
        modes=len(problem.prior_variance),
        finite_dimensional=problem.finite,
        delta=delta,
        theorem=theorems.get(type(drift)),
        radius=row("radius (R1)", law.radius(delta) if law else None),
        reason=radius_bound(constants, delta)[1],
        other_radii=tuple(row(name) for name in ("radius (R2)", "radius (Markov)") if name in typical | own),
        moments=tuple(row(f"moment {p} (M1)", law.moment(p) if law else None) for p in ORDERS),
        map_error=row("MAP error") if "MAP error" in typical | own else None,
        printed=tuple(_printed(constants, settings)),
        risk=exact_risk(problem),
        rate=known_rate(problem),
        assumptions=assumptions(constants),
        constants=_named(constants, drift),
        notes=tuple(_notes(problem, constants)),
    )
