"""Prior terms: one smooth with its region and its truth, and the sum of several."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace as with_fields
from typing import Any

import numpy as np
from msgspec.structs import asdict, fields, replace

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.core.formula import evaluate
from spdebayes.engine.hyper import Values
from spdebayes.models.function_data import Data, recorded, term_columns
from spdebayes.models.function_settings import (
    DATA_RANGE,
    PADDING,
    SmoothSettings,
    Typical,
    box,
    listed,
    widened,
)
from spdebayes.models.infinite_sums import beyond
from spdebayes.models.priors import smooth
from spdebayes.models.priors.bases import Basis, Eigenbasis, Series
from spdebayes.models.priors.smooth import hyperparameters, is_stationary, with_prior
from spdebayes.models.priors.truth import Truth
from spdebayes.models.problem import Source


class Smooth:
    """A series in some columns of x. Its hyperparameters are "length" and "amplitude", plus `suffix`."""

    def __init__(
        self, settings: Any, data: Data | None, margin: float, columns: list[int], suffix: str
    ) -> None:
        """Find the region. `settle` then does the rest, which depends on what is typical in that region."""
        self.settings, self.suffix = settings, suffix
        self.data = data if data is None or not columns else Data(data.x[:, columns])
        self.domain, self.window = _region(settings, self.data, margin)
        self.columns = columns or list(range(len(self.window)))
        if len(self.columns) != len(self.window):
            raise InputError(f"x has {len(columns)} column(s) and the domain has {len(self.window)} axes")

    def settle(self, settings: Any, typical: Typical, source: Source) -> tuple[str, ...]:
        """Fill in the defaults, and choose the basis. Returns notes."""
        settings = with_prior(settings, typical, self.window)
        self.basis, notes = smooth.choose_basis(settings, source, self.data, self.domain, typical.information)
        resolved = {"domain": listed(self.domain), "window": listed(self.window), "modes": self.basis.modes}
        resolved |= {key: recorded(getattr(settings, key)) for key in ("data", "covariance", "sites")}
        self.settings, self.variance = (
            replace(settings, **resolved),
            smooth.checked_variances(settings, self.basis),
        )
        self._medians, free = hyperparameters(settings)
        self.medians = {name + self.suffix: value for name, value in self._medians.items()}
        self.free = tuple(with_fields(h, name=h.name + self.suffix) for h in free)
        self.truth = None if settings.truth is None else Truth(settings.truth, self.basis, settings.n)
        return notes

    @property
    def series(self) -> Series:
        """The basis, where it is known not to come from a covariance matrix."""
        assert isinstance(self.basis, Series)
        return self.basis

    def variance_at(self, values: Values, basis: Basis | None = None) -> Array:
        """On its own basis, or on a longer one."""
        own = {name: values.get(name + self.suffix, median) for name, median in self._medians.items()}
        if basis is None and own == self._medians:
            return self.variance
        return smooth.variances(self.settings, basis or self.basis, own)

    def omitted(self, sobolev: float) -> tuple[float, float]:
        """The prior variance and the truth's square beyond the last mode, with weights k**(2 sobolev)."""
        total = self._prior_beyond(sobolev)
        # A prior that is not summable makes the model finite-dimensional.
        if total is None or (math.isinf(total) and math.isinf(self._prior_beyond(0.0) or 0.0)):
            return 0.0, 0.0
        return total, self.truth.beyond(sobolev) if self.truth else 0.0

    def _prior_beyond(self, sobolev: float) -> float | None:
        settings, modes = self.settings, self.basis.modes
        if isinstance(self.basis, Eigenbasis) or isinstance(settings.prior, list):
            return None
        if is_stationary(settings):
            more = smooth.series(settings, max(16 * modes, 4096), self.basis.domain)
            terms = smooth.variances(settings, more, self._medians)
            return float(np.arange(modes + 1.0, more.modes + 1) ** (2 * sobolev) @ terms[modes:])
        rule = beyond(modes)
        terms = np.nan_to_num(evaluate("model.prior", settings.prior, finite=False, k=rule.k, n=settings.n))
        return rule.total(rule.weighted(terms, sobolev)) * self._medians.get("amplitude", 1.0) ** 2


def make_terms(settings: Any, data: Data | None, margin: float) -> list[Smooth]:
    """The smooths of a function model, not yet settled."""
    if getattr(settings, "terms", None) is None:
        return [Smooth(settings, data, margin, [], "")]
    for key in ("truth", "covariance", "sites"):
        if getattr(settings, key) is not None:
            remedy = "give each term its own" if key == "truth" else "remove one of the two"
            raise InputError(f"model.{key} does not go with model.terms; {remedy}")
    terms = []
    for index, own in enumerate(term_columns(settings)[1]):
        with naming_term(settings, index):
            terms.append(Smooth(term_settings(settings, index), data, margin, own, f"_{index + 1}"))
    return terms


@contextmanager
def naming_term(settings: Any, index: int) -> Iterator[None]:
    """Within it, an error says which of several terms it is about."""
    try:
        yield
    except InputError as error:
        if getattr(settings, "terms", None):
            error.args = (f"in term {index + 1} of model.terms, {error}",)
        raise


def term_settings(settings: Any, index: int) -> Any:
    """Those of a model with this one term. The first has the prior of the mean.

    A key beside `terms` that only some of them can use goes to those alone.
    """
    if getattr(settings, "terms", None) is None:
        return settings
    own = {key: value for key, value in asdict(settings.terms[index]).items() if value is not None}
    whole = replace(settings, **{"x": None, "terms": None} | own | ({"mean_sd": 0.0} if index else {}))
    unused = [
        set(smooth.unused_keys(replace(settings, prior=term.prior or settings.prior), len(columns)))
        for term, columns in zip(settings.terms, term_columns(settings)[1], strict=True)
    ]
    for_others = unused[index] - set.intersection(*unused) - own.keys()
    return replace(whole, **dict.fromkeys(for_others))


def resolved_settings(settings: Any, terms: Sequence[Smooth]) -> Any:
    """Of the whole model, once its terms are settled."""
    first, keys = terms[0].settings, [field.name for field in fields(SmoothSettings)]
    if getattr(settings, "terms", None) is None:
        return first
    own = [SmoothSettings(**{key: getattr(term.settings, key) for key in keys}) for term in terms]
    return replace(first, **dict.fromkeys(keys) | {"x": settings.x, "terms": own})


def require_inside(x: Array, ends: Array, key: str) -> None:
    slack = widened(ends, 1e-9)
    if (outside := ~((x >= slack[:, 0]) & (x <= slack[:, 1])).all(1)).any():
        first = ", ".join(f"{value:.15g}" for value in x[outside][0])
        raise InputError(
            f"{outside.sum()} point(s), such as {first}, lie outside model.{key} = {listed(ends)}; widen it"
        )


def _region(settings: Any, data: Data | None, margin: float) -> tuple[Array, Array]:
    """The domain of the basis, and the window inside it."""
    dimension = None if data is None else data.x.shape[1]
    domain = None if settings.domain is None else box("domain", settings.domain, dimension)
    if settings.window is not None:
        window = box("window", settings.window, dimension if domain is None else len(domain))
    elif domain is not None:
        window = domain
    elif data is None:
        domain = window = np.array([[0.0, 1.0]])
    elif (np.diff(data.extent) == 0).any():
        raise InputError("x takes only one value, so there is no function to fit; choose another column")
    else:
        window = box(DATA_RANGE, listed(widened(data.extent, margin)))
    if domain is None:
        domain = widened(window, PADDING * is_stationary(settings))
    require_inside(window.T, domain, "domain")
    if data is not None:
        require_inside(data.x, window, "domain" if settings.window is None else "window")
    return domain, window
