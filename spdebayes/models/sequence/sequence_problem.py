"""What the sequence models share: one datum a mode, spectra given as formulas, and an infinite tail."""

import copy
import math
import re
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from msgspec import structs

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError
from spdebayes.core.extremes import RangeError
from spdebayes.core.formula import Values, evaluate, sequence
from spdebayes.core.limits import MAX_MODES
from spdebayes.core.settings import Modes, Positive, Settings
from spdebayes.engine.declaration import Declaration
from spdebayes.engine.target import Target
from spdebayes.models.constants import Constants, gaussian_norm_bound
from spdebayes.models.infinite_sums import (
    TINY,
    Extent,
    SumRule,
    beyond,
    continued,
    enough_modes,
    past_underflow,
)
from spdebayes.models.priors.bases import make_basis
from spdebayes.models.problem import Curve, Problem, Source
from spdebayes.models.sequence.gibbs import Gibbs

Terms: TypeAlias = dict[str, Array]
"""A model's sequences at some k, under their keys in the spec, and "k" itself."""


class SequenceSettings(Settings, frozen=True, kw_only=True):
    kind: str
    n: Positive
    modes: Modes | None = None
    prior: Values
    truth: Values | None = None
    xbar: Values | None = None
    potential: Gibbs | None = None
    basis: str | None = None


class SequenceProblem(Problem):
    """A likelihood that is a product over the eigenvectors of Q, with data `xbar`."""

    EXPECTS_BOUND = True
    is_checked = False

    SEQUENCES: ClassVar[tuple[str, ...]]
    """The family's own keys that are sequences in k."""
    POSITIVE: ClassVar[tuple[str, ...]] = ()
    """Those of them that must be positive."""
    EXACT_TERMS: ClassVar[int] = 2048
    """How many terms of an infinite sum are added one by one."""

    n: float
    head: Terms
    """The sequences on the simulated modes."""
    xbar: Array

    @abstractmethod
    def simulate(self, rng: np.random.Generator) -> Array:
        """A draw of `xbar` under the truth."""

    @abstractmethod
    def likelihood(self) -> Target:
        """The posterior without V."""

    @abstractmethod
    def information(self, terms: Terms) -> Array:
        """q_k lambda_k, the information in one observation in units of the prior precision."""

    @abstractmethod
    def errors(self, terms: Terms, xbar: Array) -> Array:
        """Each mode's part of the gradient error Q grad(F_n - F), for these data."""

    def __init__(self, settings: SequenceSettings) -> None:
        self.settings, self.n = settings, settings.n
        self.ridge = settings.potential.ridge if settings.potential else 0.0
        # What does not depend on the data, shared with every redraw.
        self._tail: Terms = {}
        self._omitted: dict[float, float] = {}

    @classmethod
    def build(cls, settings: SequenceSettings, source: Source) -> Self:
        if settings.truth is None and settings.xbar is None:
            raise InputError(
                "model has neither xbar nor truth; give the observed xbar, or a truth to simulate"
            )
        self = cls(settings)
        xbar, self.notes = _read(settings.xbar, source)
        modes = self._truncate(xbar)
        self.settings = structs.replace(self.settings, modes=modes)
        self.head = {"k": np.arange(1.0, modes + 1)} | {
            key: sequence(f"model.{key}", values, modes, self.n) for key, values in self._given().items()
        }
        self._check(self.head)
        self.prior_variance, self.truth = self.head["prior"], self.head.get("truth")
        self.simulated = settings.xbar is None
        if xbar is None:
            xbar = self.simulate(source.rng) if self.simulated else self.head["xbar"]
        elif len(xbar) != modes:
            raise InputError(f"model.xbar has {len(xbar)} values for {modes} modes; give one value a mode")
        self.xbar = np.array(xbar, dtype=float)
        if settings.basis is not None:
            make_basis(settings.basis, modes)
        return self

    def _given(self) -> dict[str, Values]:
        """The sequences that the spec gives. Data are among them only as a formula."""
        given = {key: getattr(self.settings, key) for key in ("prior", "truth", *self.SEQUENCES, "xbar")}
        if isinstance(given["xbar"], list) or _is_path(given["xbar"]):
            del given["xbar"]
        return {key: values for key, values in given.items() if values is not None}

    def _check(self, terms: Terms) -> None:
        for key in ("prior", *self.POSITIVE):
            if (bad := terms[key] < TINY).any():
                k, value = int(terms["k"][bad][0]), terms[key][bad][0]
                remedy = f", or set modes below {k}" if k > 1 and value >= 0 else ""
                raise InputError(f"model.{key} is {value:g} at k = {k}; it must be positive{remedy}")
        with np.errstate(all="ignore"):
            finite = np.isfinite(self.n * self.information(terms))
        if not finite.all():
            k = int(terms["k"][~finite][0])
            raise RangeError(f"the data's precision overflows at k = {k}; rescale the model or lower modes")

    def _truncate(self, xbar: Array | None) -> int:
        """The number of modes. Decides too whether more lie beyond them."""
        given = self._given()
        lists = {key: len(values) for key, values in given.items() if isinstance(values, list)}
        lengths = [*lists.values(), *([] if xbar is None else [len(xbar)])]
        if not all(0 < length <= MAX_MODES for length in lengths):
            raise InputError(f"a list in [model] must hold between 1 and {MAX_MODES} values, one a mode")
        modes = self.settings.modes or next(iter(lengths), None)
        self.finite = bool(lists.keys() - {"truth"})
        if self.finite:
            assert modes
            return modes
        series = beyond(0, self.EXACT_TERMS)
        terms = self.terms(series.k)
        cause = self._no_limit(series, terms)
        # A truth that is a list does not fix the truncation, if the model can go on beyond it.
        if modes and (self.settings.modes or xbar is not None or cause):
            self.finite = cause is not None
            self.notes += (f"{cause}, so the model is finite-dimensional, with {modes} modes",) * self.finite
            return modes
        # A fault in the first terms, such as a negative variance, is the more useful one to name.
        for key in (key for key in given if key not in lists):
            sequence(f"model.{key}", given[key], 64 if cause else 4, self.n)
        self._check({key: values[:4] for key, values in terms.items()})
        if cause:
            raise InputError(
                f"{cause}; let it decay faster, or set model.modes for a finite-dimensional model"
            )
        usable = self._lowest(terms) >= TINY
        last = MAX_MODES if usable.all() else int(series.k[~usable][0]) - 1
        modes = max(min(enough_modes(series, self.risk(terms)), last), modes or 1)
        if lists:
            padded = self.settings.truth + [0.0] * (modes - lists["truth"])
            self.settings = structs.replace(self.settings, truth=padded)
        return modes

    def _lowest(self, terms: Terms) -> Array:
        """The least of the sequences that must be positive."""
        return np.min([terms[key] for key in ("prior", *self.POSITIVE)], axis=0)

    def _no_limit(self, series: SumRule, terms: Terms) -> str | None:
        """Why the formulas define no model with infinitely many modes."""
        for key in ("prior", *self.POSITIVE):
            if (terms[key] < 0).any():
                return f"model.{key} turns negative at k = {terms['k'][terms[key] < 0][0]:g}"
        if math.isinf(series.total(terms["prior"])):
            return "model.prior is not summable"
        if "truth" in terms:
            with np.errstate(over="ignore"):
                if math.isinf(series.total(terms["truth"] ** 2)):
                    return "model.truth is not square-summable"
        if "xbar" in terms and math.isinf(series.total(self.risk(terms))):
            return "the posterior mean that model.xbar gives is not square-summable"
        return None

    def terms(self, k: Array) -> Terms:
        """The sequences at any whole k. A truth that is a list continues with zeros."""
        terms = {"k": k}
        for key, values in self._given().items():
            if isinstance(values, list):
                terms[key] = np.append(values, 0.0)[np.minimum(k - 1, len(values)).astype(int)]
            else:
                terms[key] = continued(evaluate(f"model.{key}", values, finite=False, k=k, n=self.n))
        return terms

    def tail(self) -> tuple[SumRule, Terms]:
        """The rule for sums over the omitted modes, and the sequences at its nodes."""
        series = beyond(len(self.xbar), self.EXACT_TERMS)
        if not self._tail:
            self._tail.update(self.terms(series.k))
        return series, self._tail

    def far_information(self, terms: Terms) -> Array:
        """`information` out to any k: where it becomes 0/0 it keeps its last value."""
        with np.errstate(all="ignore"):
            return np.minimum(continued(self.information(terms)), 1e300 / max(self.n, 1.0))

    def risk_terms(self, terms: Terms) -> tuple[Array, Array, Array]:
        """Each mode's posterior variance, squared bias and sampling variance, if the model is Gaussian.

        With g = n q lambda and u = 1 + g, plus 2 c q for a quadratic V, they are
        q/u, ((u - g) theta*/u)**2 and q g/u**2.
        """
        prior, gain = terms["prior"], self.n * self.far_information(terms)
        pull = 1 + self.ridge * prior
        spread, share = prior / (pull + gain), gain / (pull + gain)
        return spread, (terms.get("truth", 0.0) * pull / (pull + gain)) ** 2, spread * share

    def risk(self, terms: Terms) -> Array:
        """What each mode adds to the squared distance, on average over the posterior and unseen data."""
        spread, bias, noise = self.risk_terms(terms)
        if "truth" not in terms:
            return spread
        if "xbar" not in terms:
            return spread + bias + noise
        # Data given as a formula are known on the omitted modes too.
        with np.errstate(all="ignore"):
            pull = 1 + self.ridge * terms["prior"]
            force = self.n * np.nan_to_num(self.errors(terms, terms["xbar"])) - pull * terms["truth"]
            return spread + (force / (pull + self.n * self.far_information(terms))) ** 2

    def omitted(self, sobolev: float = 0.0) -> float:
        if self.finite:
            return 0.0
        if sobolev not in self._omitted:
            series, terms = self.tail()
            self._omitted[sobolev] = series.total(series.weighted(self.risk(terms), sobolev))
        return self._omitted[sobolev]

    def omitted_spread(self, sobolev: float) -> float:
        series, terms = self.tail()
        spread = np.minimum(self.risk_terms(terms)[0], self.risk(terms))
        return series.total(series.weighted(spread, sobolev))

    def declare(self) -> Declaration:
        """Each is log-concave, or has modes that differ only in the signs which `symmetric` declares."""
        prior = self.prior_variance
        target = replace(self.likelihood(), mobility=prior / self.n, prior_variance=prior, one_mode=True)
        return Declaration(self.settings.potential.apply(target) if self.settings.potential else target)

    def observed(self) -> Arrays:
        return {"xbar": self.xbar}

    def redraw(self, rng: np.random.Generator) -> Self:
        if not self.simulated:
            raise InputError("model.xbar fixes the data; leave it out to simulate data from model.truth")
        other = copy.copy(self)
        other.xbar = self.simulate(rng)
        return other

    def fisher(self) -> Array | None:
        return self.n * self.information(self.head) / self.prior_variance

    def curves(self, theta: Array, x: Array | None = None) -> list[Curve]:
        if self.settings.basis is None:
            return []
        x = np.linspace(0, 1, 257) if x is None else np.asarray(x, dtype=float)
        values = make_basis(self.settings.basis, theta.shape[-1]).synthesise(theta, x)
        whole = make_basis(self.settings.basis, len(self.xbar))
        return [Curve("f", x, values, None if self.truth is None else whole.synthesise(self.truth, x))]

    def over_modes(self, term: Callable[[Terms], Array]) -> Extent:
        """The sum and the extremes of a non-negative sequence over all modes, omitted ones too."""
        with np.errstate(all="ignore"):
            head = term(self.head)
            if self.finite:
                return Extent(float(head.sum()), float(head.min()), float(head.max()))
            series, terms = self.tail()
            values = np.append(head, continued(term(terms)))
            lowest = np.append(self._lowest(self.head), self._lowest(terms))
            return series.extent(past_underflow(values, lowest))

    def prior_constants(self) -> Constants:
        """The constants that follow from the prior, V and the information alone."""
        prior = self.over_modes(lambda terms: terms["prior"])
        information = self.over_modes(self.far_information)
        size = None if self.truth is None else math.sqrt(self.over_modes(lambda t: t["truth"] ** 2).total)
        constants = Constants(
            n=self.n,
            trace=prior.total,
            norm=prior.largest,
            truth_norm=size,
            monotone=True,
            kappa=information.least,
            most_information=information.largest,
            squared_information=self.over_modes(lambda terms: self.far_information(terms) ** 2).total,
        )
        gibbs = self.settings.potential
        return gibbs.constants(constants, prior.least) if gibbs else constants

    def error_variance(self, terms: Terms) -> Array:
        """n times the variance of `errors`. For a true likelihood it is q**2 lambda."""
        return terms["prior"] * self.far_information(terms)

    def gradient_error(self, delta: float | None, variance: Callable[[Terms], Array]) -> float | None:
        """A bound, of probability 1 - delta, on the norm of `errors`: sub-Gaussian, with `variance`/n.

        With None it is the norm for this data set, where a mode whose datum is unseen adds its mean square.
        """
        if delta is not None:
            noise = self.over_modes(variance)
            return gaussian_norm_bound(noise.total, noise.largest, delta) / math.sqrt(self.n)
        if self.truth is None:
            return None

        def squares(terms: Terms) -> Array:
            xbar = self.xbar if terms is self.head else terms.get("xbar")
            return self.error_variance(terms) / self.n if xbar is None else self.errors(terms, xbar) ** 2

        return math.sqrt(self.over_modes(squares).total)


def _is_path(xbar: Values | None) -> bool:
    """A file's name ends in an extension, and perhaps :NAME. No formula does, but for one like 1.e3."""
    return isinstance(xbar, str) and bool(re.search(r"\.(?![eE]\d)[A-Za-z]\w*(:.+)?$", xbar))


def _read(xbar: Any, source: Source) -> tuple[Array | None, tuple[str, ...]]:
    """The data, if they are stored, a list or a file, and any notes on how the file was read."""
    if source.stored:
        return source.stored["xbar"], ()
    if _is_path(xbar):
        from spdebayes.io.tables import read_table, read_vector

        table = read_table(source.folder / Path(xbar).expanduser())
        values = read_vector(table, "xbar" if "xbar" in table.names else None)
        if "k" in table.names and (np.diff(read_vector(table, "k")) != 1).any():
            raise InputError(
                f"{table.name}: column k does not count up in ones; give a row for each mode, in order"
            )
        return values, tuple(table.notes)
    return np.array(xbar, dtype=float) if isinstance(xbar, list) else None, ()
