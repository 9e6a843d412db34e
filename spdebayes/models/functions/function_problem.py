"""What the function models share: data or a truth, a basis, a prior, and curves."""

import copy
import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from msgspec.structs import replace

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError
from spdebayes.core.extremes import Magnitude, of_keys
from spdebayes.core.formula import evaluate
from spdebayes.core.limits import require_memory
from spdebayes.engine.hyper import Hyperparameter
from spdebayes.engine.target import Target
from spdebayes.models.forward.rules import product
from spdebayes.models.functions.data import Data, read_data, recorded, require
from spdebayes.models.functions.magnitudes import magnitudes
from spdebayes.models.functions.settings import (
    DATA_RANGE,
    PADDING,
    Typical,
    box,
    hyperparameters,
    is_stationary,
    listed,
    widened,
    with_prior,
)
from spdebayes.models.functions.truth import Truth
from spdebayes.models.infinite_sums import beyond
from spdebayes.models.priors import smooth
from spdebayes.models.priors.bases import Basis, Eigenbasis
from spdebayes.models.problem import Curve, Problem, Source


class FunctionProblem(Problem):
    """f(x) = mean + sum_k theta_k phi_k(x), observed in some way."""

    CURVE: ClassVar[str]
    """What `response` is called."""
    MARGIN: ClassVar[float] = 0.0
    """By default the window reaches this share of the data's range beyond each end."""

    n: float
    basis: Basis
    window: Array
    """(dimension, 2): where data could have been seen, and where curves are drawn."""
    data: Data
    medians: dict[str, float]
    """Each hyperparameter's fixed value, or its prior's median."""
    free: tuple[Hyperparameter, ...]
    function: Truth | None

    @abstractmethod
    def typical(self, data: Data | None) -> Typical:
        """What the data suggest of f; without data, what a simulation's defaults assume."""

    @abstractmethod
    def simulate(self, function: Truth, rng: np.random.Generator) -> Data: ...

    @abstractmethod
    def target_at(self, values: Mapping[str, float]) -> Target:
        """The posterior, and the evidence, at these values of the free hyperparameters."""

    def response(self, f: Array) -> Array:
        """What is plotted, from the values of f."""
        return f

    def check(self, data: Data) -> None:
        """Refuse observations that the family could not have produced."""

    def defaults(self, typical: Typical) -> dict[str, Any]:
        """Defaults for the family's own keys."""
        return {}

    def take(self, data: Data) -> None:
        """Hold these data, and forget whatever was derived from others."""
        self.data = data

    def __init__(self, settings: Any, source: Source) -> None:
        self.simulated = settings.data is None
        data = Data.from_arrays(source.stored) if source.stored else None
        if self.simulated:
            _check_simulation(settings)
        elif data is None:
            data, settings, self.notes = read_data(settings, source.folder)
        observed = None if self.simulated else data
        if observed is not None and not source.stored and settings.n not in (None, len(observed.x)):
            raise InputError(f"model.n is {settings.n} but the data have {len(observed.x)} rows; remove n")
        self.n = settings.n if observed is None else len(observed.x)
        self.settings = settings = replace(settings, n=self.n)
        domain, self.window = _region(settings, observed, self.MARGIN)
        if observed is not None:
            if observed.weights is not None:
                require(observed.weights > 0, observed.weights, "weights", settings, "positive")
            self.check(observed)

        typical = self.typical(observed)
        if settings.mean is None and (settings.truth is not None or not is_stationary(settings)):
            # A formula describes f as it stands, so the data must not shift it.
            settings = replace(settings, mean=self.typical(None).level)
        own = {key: value for key, value in self.defaults(typical).items() if getattr(settings, key) is None}
        settings = with_prior(replace(settings, **own), typical, self.window)
        self.basis, notes = smooth.choose_basis(settings, source, observed, domain, typical.information)
        self.notes += notes
        self.settings = replace(
            settings,
            domain=listed(domain),
            window=listed(self.window),
            modes=self.basis.modes,
            **{key: recorded(getattr(settings, key)) for key in ("data", "covariance", "sites")},
        )
        self.medians, self.free = hyperparameters(settings)
        self.prior_variance = self.pinned(smooth.checked_variances(settings, self.basis))
        self.function = (
            None if settings.truth is None else Truth(settings.truth, self.basis, self.window, self.n)
        )
        self.truth = None if self.function is None else self.pinned(self.function.coefficients.copy())
        self._omitted: dict[float, float] = {}
        if data is None:
            assert self.function
            require_memory(100.0 * self.n, "the simulated data set", "lower model.n")
            data = self.simulate(self.function, source.rng)
        self.take(data)

    @classmethod
    def build(cls, settings: Any, source: Source) -> Self:
        return cls(settings, source)

    @classmethod
    def magnitudes(cls, settings: Any, source: Source) -> Iterator[Magnitude]:
        if settings.data is None:
            return of_keys(settings, "model")
        if source.stored:
            return magnitudes(settings, Data.from_arrays(source.stored))
        data, settings, _ = read_data(settings, source.folder)
        return magnitudes(settings, data)

    def pinned(self, terms: Array) -> Array:
        """Variances or coefficients, with those of modes that the family cannot identify made negligible."""
        return terms

    @property
    def x(self) -> Array:
        return self.data.x

    @property
    def y(self) -> Array:
        assert self.data.y is not None
        return self.data.y

    def uniform(self, rng: np.random.Generator) -> Array:
        """(n, dimension): a random design."""
        return self.window[:, 0] + np.diff(self.window).T * rng.random((int(self.n), len(self.window)))

    def variance_at(self, values: Mapping[str, float]) -> Array:
        if not values.keys() & {"amplitude", "length"}:
            return self.prior_variance
        return self.pinned(smooth.variances(self.settings, self.basis, {**self.medians, **values}))

    def target(self) -> Target:
        """The posterior with any free hyperparameter held at its prior's median."""
        return self.target_at({})

    def observed(self) -> Arrays:
        return {**self.data.to_arrays(), **smooth.basis_arrays(self.basis)}

    def redraw(self, rng: np.random.Generator) -> Self:
        if not self.simulated:
            raise InputError("model.data fixes the data; leave it out to simulate data from model.truth")
        assert self.function
        other = copy.copy(self)
        other.take(self.simulate(self.function, rng))
        return other

    def omitted(self, sobolev: float = 0.0) -> float:
        """The data say next to nothing of the omitted modes, so each adds its prior variance and theta*^2."""
        if sobolev not in self._omitted:
            total = self._prior_beyond(sobolev)
            # A prior that is not summable makes the model finite-dimensional.
            finite = total is None or math.isinf(total) and math.isinf(self._prior_beyond(0.0) or 0.0)  # noqa: RUF021
            bias = self.function.beyond(sobolev) if self.function and not finite else 0.0
            self._omitted[sobolev] = 0.0 if finite or total is None else total + bias
        return self._omitted[sobolev]

    def _prior_beyond(self, sobolev: float) -> float | None:
        settings, modes = self.settings, self.basis.modes
        if isinstance(self.basis, Eigenbasis) or isinstance(settings.prior, list):
            return None
        if is_stationary(settings):
            more = smooth.series(settings, max(16 * modes, 4096), self.basis.domain)
            terms = smooth.variances(settings, more, self.medians)
            return float(np.arange(modes + 1.0, more.modes + 1) ** (2 * sobolev) @ terms[modes:])
        rule = beyond(modes)
        terms = np.nan_to_num(evaluate("model.prior", settings.prior, finite=False, k=rule.k, n=self.n))
        with np.errstate(all="ignore"):
            weighted = np.where(terms > 0, terms * rule.k ** (2 * sobolev), 0.0)
            return rule.total(weighted) * self.medians.get("amplitude", 1.0) ** 2

    def grid(self) -> Array:
        """The default points of a curve: (points,) or (points, 2)."""
        if len(self.window) == 1:
            return np.linspace(
                self.window[0, 0], self.window[0, 1], int(np.clip(2 * self.basis.modes, 256, 2048)) + 1
            )
        sides = np.diff(self.window)[:, 0]
        counts = np.sqrt(np.clip(3 * self.basis.modes, 3600, 16000) * sides / sides[::-1]).clip(16, 256)
        return product([np.linspace(a, b, round(c)) for (a, b), c in zip(self.window, counts, strict=True)])

    def points(self, x: Array) -> Array:
        """(points, dimension): a user's x, which must lie in the domain."""
        x, dimension = np.asarray(x, dtype=float), len(self.window)
        if x.ndim > 2 or (x.shape[-1:] != (dimension,) and (dimension == 2 or x.ndim == 2)):
            raise InputError(f"x has shape {x.shape}; give a row of {dimension} number(s) for each point")
        x = x.reshape(-1, dimension)
        _require_inside(x, self.basis.domain, "domain")
        return x

    def latent(self, theta: Array, x: Array) -> Array:
        """(draws, points): f for draws (draws, mode), which may stop short of the last modes."""
        missing = self.basis.modes - theta.shape[-1]
        theta = np.pad(theta, [(0, 0)] * (theta.ndim - 1) + [(0, missing)]) if missing else np.asarray(theta)
        return self.settings.mean + self.basis.synthesise(theta, self.points(x))

    def curves(self, theta: Array, x: Array | None = None) -> list[Curve]:
        x = self.grid() if x is None else np.asarray(x, dtype=float)
        values = self.response(self.latent(theta, x))
        truth = None if self.function is None else self.settings.mean + self.function(self.points(x))
        return [Curve(self.CURVE, x, values, None if truth is None else self.response(truth))]


def _check_simulation(settings: Any) -> None:
    if settings.truth is None:
        raise InputError("model has neither data nor truth; give a table as data, or a truth to simulate")
    if settings.n is None:
        raise InputError("model.n is missing; give the size of the data set to simulate")
    for key in ("x", "y", "weights", "exposure", "trials", "missing"):
        if getattr(settings, key, None) is not None:
            raise InputError(
                f"model.{key} refers to a table, but model.data is missing; give it or remove {key}"
            )


def _require_inside(x: Array, ends: Array, key: str) -> None:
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
    _require_inside(window.T, domain, "domain")
    if data is not None:
        _require_inside(data.x, window, "domain" if settings.window is None else "window")
    return domain, window
