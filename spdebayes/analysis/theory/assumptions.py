"""Which of the paper's assumptions hold for a set of constants."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from spdebayes.analysis.theory.profiles import psi_fault, w3_fault, w4_limit, zeta_fault
from spdebayes.core.results import Result, cell
from spdebayes.models.constants import Constants


@dataclass(frozen=True, repr=False)
class Assumption(Result):
    name: str
    holds: bool | None
    """None if it is not known."""
    meaning: str
    constants: dict[str, float | str | None]
    remark: str | None = None

    def shown(self) -> dict[str, str]:
        known = {name: value for name, value in self.constants.items() if value is not None}
        values = [f"{name} = {'inf' if value == math.inf else cell(value)}" for name, value in known.items()]
        detail = "; ".join(filter(None, [", ".join(values), self.remark]))
        holds = "not known" if self.holds is None else cell(self.holds)
        return {"name": self.name, "meaning": self.meaning, "holds": holds, "constants": detail}


def _finite(*values: float | None) -> bool | None:
    if math.inf in values:
        return False
    return None if None in values else True


def _positive(value: float | None) -> bool | None:
    return None if value is None else value > 0


def assumptions(constants: Constants) -> tuple[Assumption, ...]:
    """(A), (B), (C), (W), (L) if the model is linear, (F-H) and (BvM)."""
    of = constants

    def finite(name: str, meaning: str, **values: float | None) -> Assumption:
        remark = "given" if set(values) & set(of.given) else None
        return Assumption(name, _finite(*values.values()), meaning, dict(values), remark)

    rows = [
        finite("(A)", "Lipschitz gradients", L1=of.L1, L2=of.L2),
        Assumption("(B)", of.monotone, "monotone drift", {}),
        Assumption("(C.1)", _positive(of.mu), "strong concavity", {"mu": of.mu}, _given(of, "mu")),
        finite("(C.2)", "gradient error", eps1=None if of.eps2 is None else of.eps1, eps2=of.eps2),
        finite("(C.3)", "one-sided prior control", B=of.B),
        *_weak(of),
    ]
    if of.noise_trace is not None:
        coercive = _positive(of.mu) and _finite(of.L1)
        rows += [
            finite("(L.0)", "Q G*/Gamma is bounded", norm=of.data_gain),
            Assumption("(L.1)", coercive, "QA is coercive and bounded", {"c": of.mu, "norm": of.L1}),
            finite("(L.2)", "QAQ has finite trace", trace=of.noise_trace),
        ]
    return (
        *rows,
        finite("(F-H.1)", "q lambda is square-summable", sum=of.squared_information),
        finite("(F-H.2)", "q lambda is bounded", sup=of.most_information),
        finite("(BvM.1)", "smooth Hessian", A=of.A),
        finite("(BvM.2)", "Hessian error", e1=of.e1, e2=of.e2),
    )


def _given(of: Constants, key: str) -> str | None:
    return "given" if key in of.given else None


def _weak(of: Constants) -> Iterator[Assumption]:
    psi, zeta = of.psi, of.zeta
    if psi is None:
        if of.mu:
            yield Assumption("(W.1)", True, "weak concavity", {"psi": f"{of.mu:g}*r**2"}, "from (C.1)")
        else:
            yield Assumption("(W.1)", False if of.no_psi else None, "weak concavity", {}, of.no_psi)
        return
    fault = psi_fault(psi)
    yield Assumption("(W.1)", not fault, "weak concavity", {"psi": psi.text}, fault or _given(of, "psi"))
    fault = zeta_fault(zeta)
    holds = False if fault else _finite(of.eps)
    yield Assumption(
        "(W.2)", holds, "gradient error", {"zeta": zeta.text, "eps": of.eps}, fault or _given(of, "eps")
    )
    fault = w3_fault(psi, zeta)
    yield Assumption("(W.3)", not fault, "moment control", {}, fault or "checked on a grid")
    limit = w4_limit(psi, zeta)
    holds = None if of.eps is None else of.eps < limit
    yield Assumption("(W.4)", holds, "eps is below lim psi/(z zeta)", {"limit": limit})
