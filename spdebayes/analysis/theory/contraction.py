"""Theorems 3.1 and 3.2 for a set of constants: in explicit form, as printed, or the reason why not."""

import math

from spdebayes.analysis.theory.drift import Drift, StrongDrift, WeakDrift, last_root
from spdebayes.analysis.theory.profiles import w4_limit
from spdebayes.models.constants import Constants, Profile


def _pull(constants: Constants) -> tuple[float, float] | str:
    """n and B + |theta*|, which both theorems need."""
    if constants.truth_norm is None:
        return "the bounds are on the distance from the truth; give model.truth"
    if constants.n is None:
        return "the bounds need the sample size; give n"
    if constants.B is None:
        return "no constant is known for (C.3); give bounds.B"
    if math.isinf(constants.B):
        return "(C.3) fails: V has a power above 3, and the truth is not zero"
    return constants.n, constants.B + constants.truth_norm


def strong_drift(constants: Constants) -> StrongDrift | str:
    """(D) under (C), with m = mu - eps1 + 1/n and beta = eps2 + (B + |theta*|)/n; or why it fails."""
    if isinstance(shared := _pull(constants), str):
        return shared
    n, pull = shared
    if constants.mu is None:
        return "no constant is known for (C.1); give mu and eps2, or psi and eps, in [bounds]"
    if constants.mu == 0:
        weak = f"; so does (W.1), as {constants.no_psi}" if constants.no_psi else ""
        return f"(C.1) fails, as the curvature of F is not bounded away from zero{weak}"
    if constants.eps2 is None:
        return "no constant is known for (C.2); give bounds.eps2"
    if math.isinf(constants.eps2):
        return "(C.2) fails: the gradient's noise has infinite norm"
    if (m := constants.mu - constants.eps1 + 1 / n) <= 0:
        return f"eps1 = {constants.eps1:g} outweighs mu = {constants.mu:g}; it needs a larger n"
    return StrongDrift(n=n, trace=constants.trace, norm=constants.norm, m=m, beta=constants.eps2 + pull / n)


def weak_drift(constants: Constants) -> WeakDrift | str:
    """(D) under (W.1), (W.2) and (W.4); or why it fails."""
    if isinstance(shared := _pull(constants), str):
        return shared
    n, pull = shared
    psi, zeta, eps = constants.psi, constants.zeta, constants.eps
    if psi is None:
        return "no psi is known for (W.1); give bounds.psi"
    if eps is None:
        return "no constant is known for (W.2); give bounds.eps"
    if math.isinf(eps):
        return "(W.2) fails: the gradient's noise has no finite bound"
    if eps >= (limit := w4_limit(psi, zeta)):
        return f"(W.4) fails: eps = {eps:g} is not below {limit:g}, the limit of psi(z)/(z zeta(z))"
    return WeakDrift(n=n, trace=constants.trace, norm=constants.norm, psi=psi, zeta=zeta, eps=eps, pull=pull)


def drift_of(constants: Constants) -> Drift | str:
    """The drift that a user's psi gives, or else the strong one if it holds, or else the weak one."""
    strong = strong_drift(constants)
    if "psi" in constants.given or (isinstance(strong, str) and constants.psi is not None):
        return weak_drift(constants)
    return strong


def covering(bound: float | None, constants: Constants) -> float | None:
    """A bound, with the modes added that the constants do not cover."""
    return None if bound is None else math.sqrt(bound**2 + constants.uncovered)


def radius_bound(constants: Constants, delta: float) -> tuple[float | None, str | None]:
    """(R1), or None and the reason."""
    if isinstance(drift := drift_of(constants), str):
        return None, drift
    if (radius := drift.radial(delta)) is None:
        return None, "(R1) needs n Phi(r) - tr Q to increase beyond its last zero, and it does not"
    return covering(radius, constants), None


def printed_strong(constants: Constants, delta: float, c: float) -> float | None:
    """(6) as printed, for the user's c, if eps1 <= mu/6. It guarantees nothing."""
    n, mu, eps2, pull = constants.n, constants.mu, constants.eps2, constants.B
    if not n or not mu or eps2 is None or pull is None or constants.eps1 > mu / 6:
        return None
    spread = math.sqrt(constants.trace) + math.sqrt(-constants.norm * math.log(delta))
    return c * spread / math.sqrt(n * mu) + pull / (n * mu) + eps2 / mu


def printed_weak(constants: Constants, level: float) -> float | None:
    """The root of psi(z) = eps z zeta(z) + (B z + T + level q)/n: (7) for ln(1/delta), and (40) for p."""
    n, psi, zeta, eps, pull = constants.n, constants.psi, constants.zeta, constants.eps, constants.B
    if not n or psi is None or eps is None or pull is None:
        return None
    floor = constants.trace + level * constants.norm
    return last_root(Profile("", lambda z: psi(z) - eps * z * zeta(z) - (pull * z + floor) / n))
