"""A function model: a sum of smooth terms, observed through a likelihood."""

import copy
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError
from spdebayes.core.extremes import Magnitude, of_keys
from spdebayes.core.limits import require_memory
from spdebayes.engine.declaration import Declaration
from spdebayes.engine.hyper import Values
from spdebayes.engine.target import Target
from spdebayes.models.function_data import Data, read_data, require
from spdebayes.models.functions.magnitudes import magnitudes
from spdebayes.models.likelihoods import likelihood_of
from spdebayes.models.likelihoods.likelihood import Likelihood
from spdebayes.models.polygon import Polygon
from spdebayes.models.polygon_data import polygon_of, with_polygon
from spdebayes.models.priors import smooth
from spdebayes.models.priors.additive import Additive, shared_box
from spdebayes.models.priors.bases import Basis
from spdebayes.models.priors.quadrature import product
from spdebayes.models.priors.smooth import is_stationary
from spdebayes.models.priors.terms import (
    make_terms,
    naming_term,
    require_inside,
    resolved_settings,
    term_settings,
)
from spdebayes.models.priors.truth import TrueSum
from spdebayes.models.problem import Curve, Problem, Source

_PINNED = 1e-16
"""The factor on the variance and the truth of a mode that the data cannot identify."""


class FunctionProblem(Problem):
    """f(x) = mean + sum_k theta_k phi_k(x). A subclass is one way from theta to the likelihood."""

    n: float
    likelihood: Likelihood
    basis: Basis
    window: Array
    """(dimension, 2): where data could have been seen, and where curves are drawn."""
    polygon: Polygon | None
    """The part of that rectangle which counts, if not all."""
    data: Data
    medians: dict[str, float]
    """Each hyperparameter's fixed value, or its prior's median."""
    function: TrueSum | None = None

    def __init__(self, settings: Any, source: Source) -> None:
        self.simulated = settings.data is None
        data = Data.from_arrays(source.stored) if source.stored else None
        if self.simulated:
            _check_simulation(settings)
            settings, self.notes = with_polygon(settings, source.folder, None)
        elif data is None:
            data, settings, self.notes = read_data(settings, source.folder)
        observed = None if self.simulated else data
        if observed is not None and not source.stored and settings.n not in (None, len(observed.x)):
            raise InputError(f"model.n is {settings.n} but the data have {len(observed.x)} rows; remove n")
        self.n = settings.n if observed is None else len(observed.x)
        self._settle(replace(settings, n=self.n), observed, source)
        self._omitted: dict[float, Array] = {}
        truths = [term.truth for term in self.terms if term.truth]
        if len(truths) == len(self.terms):
            columns = [term.columns for term in self.terms]
            self.function = TrueSum(truths, columns, self.settings.mean, self.window, self.n, self.polygon)
            whole = np.concatenate([truth.coefficients for truth in truths])
            whole[0] += whole[self._constants[1:]].sum()
            self.truth = self.pinned(whole)
        if data is None:
            assert self.function
            require_memory(100.0 * self.n * len(self.window), "the simulated data set", "lower model.n")
            data = self.likelihood.simulate(self.function, self.medians, source.rng)
        self.take(data)

    def _settle(self, settings: Any, data: Data | None, source: Source) -> None:
        """Choose all that the settings leave open, from the observed data if there are any."""
        likelihood, self.polygon = likelihood_of(settings), polygon_of(settings)
        self.terms = terms = make_terms(settings, data, likelihood.MARGIN)
        columns, given = [term.columns for term in terms], [term.settings for term in terms]
        self.window = shared_box([term.window for term in terms], columns)
        if (np.diff(self.window) <= 0).any():
            raise InputError("terms of the same column have windows that do not overlap; widen them")
        if data is not None:
            if data.weights is not None:
                require(data.weights > 0, data.weights, "weights", settings, "positive")
            likelihood.check(data)
        typical = likelihood.typical(data, self.window)
        if settings.mean is None and any(t.truth is not None or not is_stationary(t) for t in given):
            # A formula describes f as it stands, so the data must not shift it.
            settings = replace(settings, mean=likelihood.typical(None, self.window).level)
        own = {
            key: value
            for key, value in likelihood.defaults(typical).items()
            if getattr(settings, key) is None
        }
        settings = replace(settings, **own)
        for index, term in enumerate(terms):
            with naming_term(settings, index):
                self.notes += term.settle(term_settings(settings, index), typical, source)
        self.settings = resolved_settings(settings, terms)
        self.likelihood = likelihood_of(self.settings)
        self.basis = terms[0].basis if len(terms) == 1 else Additive([t.basis for t in terms], columns)
        medians, free = self.likelihood.hyperparameters()
        self.medians = {name: value for term in terms for name, value in term.medians.items()} | medians
        self.free = (*(h for term in terms for h in term.free), *free)
        firsts = np.cumsum([0, *(term.basis.modes for term in terms)])
        has_constant = [smooth.starts_constant(term.basis) for term in terms]
        self._constants = firsts[:-1][has_constant] if has_constant[0] else firsts[:0]
        self.prior_variance = self.variance_at({})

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

    def take(self, data: Data) -> None:
        """Hold these data, and forget whatever was derived from others."""
        self.data, self.row_count = data, 0 if data.y is None else len(data.y)

    def pinned(self, terms: Array) -> Array:
        """Variances or coefficients, with those of modes that the data cannot identify made negligible.

        A sum needs only one constant, and a density none. Left free, the others would never contract.
        """
        terms[self._constants[0 if self.likelihood.IS_NORMALISED else 1 :]] *= _PINNED
        return terms

    @property
    def x(self) -> Array:
        return self.data.x

    @property
    def y(self) -> Array:
        return self.data.response

    def variance_at(self, values: Values) -> Array:
        return self.pinned(np.concatenate([term.variance_at(values) for term in self.terms]))

    def _declared(self, target: Target) -> Declaration:
        """With the prior's part filled in."""
        varies = any(term.free for term in self.terms)
        return Declaration(target, self.free, self.variance_at if varies else None, law=self.settings.law)

    def observed(self) -> Arrays:
        return {**self.data.to_arrays(), **smooth.basis_arrays(self.basis)}

    def predictions(self, theta: Array, values: Arrays) -> Array:
        return self.likelihood.response(self.latent(theta, self.x))

    def rows(self, predictions: Array, values: Arrays, rng: np.random.Generator) -> tuple[Array, Array]:
        """In the table's own order, as `observed` has them."""
        known = {name: np.full(len(predictions), median) for name, median in self.medians.items()}
        columns = {name: values.get(name, known[name])[:, None] for name in known}
        log_likelihood, replicate = self.likelihood.rows(self.data, predictions, columns, rng)
        order = slice(None) if self.data.order is None else np.argsort(self.data.order)
        return log_likelihood[:, order], replicate[:, order]

    def redraw(self, rng: np.random.Generator) -> Self:
        if not self.simulated:
            raise InputError("model.data fixes the data; leave it out to simulate data from model.truth")
        assert self.function
        other = copy.copy(self)
        other.take(self.likelihood.simulate(self.function, self.medians, rng))
        return other

    def _beyond(self, sobolev: float) -> Array:
        """The data say next to nothing of the omitted modes, so each adds its prior variance and theta*^2."""
        if sobolev not in self._omitted:
            self._omitted[sobolev] = np.sum([term.omitted(sobolev) for term in self.terms], axis=0)
        return self._omitted[sobolev]

    def omitted(self, sobolev: float = 0.0) -> float:
        return float(self._beyond(sobolev).sum())

    def omitted_spread(self, sobolev: float) -> float:
        return float(self._beyond(sobolev)[0])

    def grid(self) -> Array:
        """The default points of a curve: (points,) or (points, dimension)."""
        if self.polygon is None:
            return _grid(self.window, self.basis.modes)
        x = _grid(self.window, self.basis.modes, self.polygon.share)
        return x[self.inside(x)]

    def inside(self, x: Array) -> Array:
        """(points,): whether each of x (points, dimension) lies where data could have been seen."""
        if self.polygon is not None:
            return self.polygon.contains(x)
        return np.all(np.abs(x - self.window.mean(1)) <= np.diff(self.window).T * (0.5 + 1e-9), 1)

    def points(self, x: Array) -> Array:
        """(points, dimension): a user's x, which must lie in the domain."""
        x, dimension = np.asarray(x, dtype=float), len(self.window)
        if x.ndim > 2 or (x.shape[-1:] != (dimension,) and (dimension > 1 or x.ndim == 2)):
            raise InputError(f"x has shape {x.shape}; give a row of {dimension} number(s) for each point")
        x = x.reshape(-1, dimension)
        require_inside(x, self.basis.domain, "domain")
        return x

    def latent(self, theta: Array, x: Array) -> Array:
        """(draws, points): f for draws (draws, mode), which may stop short of the last modes."""
        missing = self.basis.modes - theta.shape[-1]
        theta = np.pad(theta, [(0, 0)] * (theta.ndim - 1) + [(0, missing)]) if missing else np.asarray(theta)
        return self.settings.mean + self.basis.synthesise(theta, self.points(x))

    def curves(self, theta: Array, x: Array | None = None) -> list[Curve]:
        x, response = self.grid() if x is None else np.asarray(x, dtype=float), self.likelihood.response
        truth = None if self.function is None else response(self.function(self.points(x)))
        return [Curve(self.likelihood.CURVE, x, response(self.latent(theta, x)), truth, self.likelihood.LINK)]

    def term_curves(self, theta: Array) -> list[Curve]:
        """Each is less its mean over its grid, since only their sum has a level."""
        curves, first = [], 0
        for number, term in enumerate(self.terms if len(self.terms) > 1 else (), 1):
            x, own = _grid(term.window, term.basis.modes), theta[:, first : first + term.basis.modes]
            values = term.basis.synthesise(own, x)
            truth = None if term.truth is None else term.truth(x.reshape(len(x), -1))
            centred = None if truth is None else truth - truth.mean()
            curves.append(Curve(f"f{number}", x, values - values.mean(1, keepdims=True), centred))
            first += term.basis.modes
        return curves


def _grid(window: Array, modes: int, share: float = 1.0) -> Array:
    """Finer if only a share of it is to be kept."""
    if len(window) == 1:
        return np.linspace(window[0, 0], window[0, 1], int(np.clip(2 * modes, 256, 2048)) + 1)
    sides, points = np.diff(window)[:, 0], np.clip(3 * modes, 3600, 16000)
    if len(window) > 2:  # too many axes for a fine grid, so the points are spread evenly instead
        from scipy.stats.qmc import Halton

        return window[:, 0] + sides * Halton(len(window), scramble=False).random(int(points))
    counts = np.sqrt(points / share * sides / sides[::-1]).clip(16, 256)
    return product([np.linspace(a, b, round(c)) for (a, b), c in zip(window, counts, strict=True)])


def _check_simulation(settings: Any) -> None:
    for index, own in enumerate(getattr(settings, "terms", None) or [settings]):
        if own.truth is None:
            name = "model" if own is settings else f"term {index + 1} of model.terms"
            raise InputError(
                f"{name} has neither data nor truth; give a table as data, or a truth to simulate"
            )
    if settings.n is None:
        raise InputError("model.n is missing; give the size of the data set to simulate")
    for key in ("x", "y", "weights", "weighting", "exposure", "trials", "missing"):
        if getattr(settings, key, None) is not None:
            raise InputError(
                f"model.{key} refers to a table, but model.data is missing; give it or remove {key}"
            )
