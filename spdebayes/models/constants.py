"""How a problem states the constants of the theorems, and how a user supplies their own.

Fields bear the symbols of docs/mathematics.md. None means not known; infinity means that no finite constant
exists, so that the assumption fails. With h = theta - theta* and r = |h|:

    (C.1)  -<Q grad F, h> >= mu r**2      (C.2)  |Q grad(F_n - F)| <= eps1 r + eps2
    (W.1)  -<Q grad F, h> >= psi(r)       (W.2)  |Q grad(F_n - F)| <= eps zeta(r)
    (C.3)  -<Q grad V, h> <= B r
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol, runtime_checkable

import msgspec
import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.core.formula import evaluate
from spdebayes.core.settings import Positive, Probability, Settings, convert
from spdebayes.models.problem import Problem

DEFAULT_DELTA = 0.05


@dataclass(frozen=True)
class Profile:
    """psi or zeta: a function of r, and how to print it."""

    text: str
    function: Callable[[Array], Array]

    def __call__(self, r: Array) -> Array:
        with np.errstate(all="ignore"):
            return self.function(r)


ONE = Profile("1", np.ones_like)


@dataclass(frozen=True, kw_only=True)
class Constants:
    n: float | None
    trace: float
    """T = tr Q."""
    norm: float
    """q, the largest eigenvalue of Q."""
    truth_norm: float | None = None
    """|theta* - prior mean|."""
    uncovered: float = 0.0
    """The squared distance in modes that these constants say nothing of. It is added to every bound."""

    L1: float | None = None
    L2: float | None = 0.0
    """(A): the Lipschitz constants of Q grad F_n and Q grad V."""
    monotone: bool | None = None
    """(B)."""
    mu: float | None = None
    eps1: float = 0.0
    eps2: float | None = None
    B: float | None = 0.0
    psi: Profile | None = None
    no_psi: str | None = None
    """Why (W.1) fails, if it is known to."""
    zeta: Profile = ONE
    eps: float | None = None

    kappa: float | None = None
    most_information: float | None = None
    squared_information: float | None = None
    """Of q_k lambda_k: the infimum, the supremum and the sum of squares."""
    data_gain: float | None = None
    noise_trace: float | None = None
    """(L.0) and (L.2), for a linear model: the norm of Q G* / Gamma, and tr QAQ."""

    A: float | None = None
    e1: float | None = None
    e2: float | None = None
    """(BvM.1) and (BvM.2)."""
    L_V: float | None = 0.0
    """The Lipschitz constant of Q**(1/2) grad V."""

    given: tuple[str, ...] = ()
    """Which of these came from the user's [bounds]."""


@runtime_checkable
class StatesConstants(Protocol):
    """A problem that knows its own constants."""

    def constants(self, delta: float | None) -> Constants:
        """The errors (eps1, eps2, eps, e1, e2) hold with probability 1 - delta over data sets.

        With None they are those of this data set, and bounds that use them are certain.
        """


class BoundsSettings(Settings, frozen=True, kw_only=True):
    """The [bounds] table. A constant is a number or a formula in n and delta; psi and zeta also know r."""

    delta: Probability = DEFAULT_DELTA
    mu: str | float | None = None
    eps1: str | float | None = None
    eps2: str | float | None = None
    B: str | float | None = None
    psi: str | None = None
    zeta: str | float | None = None
    eps: str | float | None = None
    L1: str | float | None = None
    L2: str | float | None = None
    A: str | float | None = None
    e1: str | float | None = None
    e2: str | float | None = None
    L_V: str | float | None = None
    # The unspecified constants of the printed theorems. Giving them asks for the printed forms.
    c: Positive | None = None
    c1: Positive | None = None
    c2: Positive | None = None
    alpha: Positive | None = None
    sigma: Positive | None = None


_NUMBERS = ("mu", "eps1", "eps2", "B", "eps", "L1", "L2", "A", "e1", "e2", "L_V")


def bounds_settings(
    table: Mapping[str, Any] | BoundsSettings | None, delta: float | None = None
) -> BoundsSettings:
    """The checked [bounds] table. `delta`, from a command's option, takes the place of its own."""
    settings = convert(table or {}, BoundsSettings, "bounds")
    if delta is None:
        return settings
    if not 1e-300 <= delta < 1:
        raise InputError(f"delta is {delta}; it must lie strictly between 0 and 1")
    return msgspec.structs.replace(settings, delta=float(delta))


def prior_constants(problem: Problem) -> Constants:
    """What the prior alone tells, on the simulated modes. A problem's `constants` can start from this."""
    truth = None if problem.truth is None else problem.truth - problem.prior_mean
    return Constants(
        n=problem.n,
        trace=float(problem.prior_variance.sum()),
        norm=float(problem.prior_variance.max()),
        truth_norm=None if truth is None else float(np.linalg.norm(truth)),
        uncovered=problem.omitted(),
    )


def constants_of(problem: Problem, settings: BoundsSettings, *, realised: bool = False) -> Constants:
    """A problem's constants at `settings.delta`, or for its own data set, under those that the user gives."""
    if isinstance(problem, StatesConstants):
        own = problem.constants(None if realised else settings.delta)
    else:
        own = prior_constants(problem)
    known: dict[str, Any] = {"delta": settings.delta} | ({} if problem.n is None else {"n": problem.n})
    given: dict[str, Any] = {}
    for key in _NUMBERS:
        if (formula := getattr(settings, key)) is not None:
            given[key] = float(evaluate(f"bounds.{key}", formula, **known))
            if given[key] < 0:
                raise InputError(f"bounds.{key} is {given[key]:g}; it must not be negative")
    for key in ("psi", "zeta"):
        if (formula := getattr(settings, key)) is not None:
            given[key] = _profile(f"bounds.{key}", formula, known)
    if "zeta" in given:
        own = replace(own, eps=None)
    elif "psi" in given and own.eps is None and not given.get("eps1", own.eps1):
        # (C.2) with eps1 = 0 is (W.2) with zeta = 1.
        own = replace(own, eps=given.get("eps2", own.eps2))
    return replace(own, **given, given=tuple(given))


def _profile(key: str, formula: str | float, known: Mapping[str, Any]) -> Profile:
    if (evaluate(key, formula, r=np.array([0.1, 1.0]), **known) < 0).any():
        raise InputError(f"{key} = {formula!r} is negative; it must not be, for any r > 0")
    return Profile(str(formula), lambda r: evaluate(key, formula, finite=False, r=r, **known))


def gaussian_norm_bound(total: float, largest: float, delta: float) -> float:
    """sqrt(sum v) + sqrt(2 ln(1/delta) max v) bounds the norm of a sub-Gaussian vector with variances v."""
    return float(np.sqrt(total) + np.sqrt(-2 * np.log(delta) * largest))
