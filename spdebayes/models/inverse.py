"""A linear inverse problem: y = G theta + noise * Gamma**(1/2) N(0, I) / sqrt(n), for a user's G."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from msgspec import structs

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError
from spdebayes.core.extremes import Magnitude, of_keys
from spdebayes.core.settings import Modes, Positive, Settings
from spdebayes.engine.approximation.quadratic import Quadratic
from spdebayes.engine.declaration import Declaration
from spdebayes.engine.hyper import Scale, Values, split
from spdebayes.engine.laws import Law
from spdebayes.engine.target import Target
from spdebayes.models.constants import Constants, gaussian_norm_bound, prior_constants
from spdebayes.models.forward.linear_maps import quadratic_target
from spdebayes.models.forward.operators import Inputs, prior_root, whitener
from spdebayes.models.function_settings import Box, Column, box
from spdebayes.models.likelihoods.normal import gaussian_rows, noise_prior, with_free_noise
from spdebayes.models.priors.bases import make_basis
from spdebayes.models.priors.covariance import correlated
from spdebayes.models.problem import Curve, Problem, Source
from spdebayes.models.user.interpreted import interpreted


class InverseSettings(Settings, frozen=True, kw_only=True):
    kind: str
    forward: Any
    data: Any = None
    y: Column | None = None
    n: Positive = 1.0
    modes: Modes | None = None
    noise: Scale = None
    noise_covariance: Any = None
    prior: Any = None
    covariance: Any = None
    precision: Any = None
    prior_mean: Any = None
    amplitude: Scale = None
    law: Law = "gaussian"
    truth: Any = None
    basis: str | None = None
    domain: Box | None = None


class Inverse(Problem):
    SETTINGS = InverseSettings
    TEMPLATE = """\
[model]
kind = "inverse"     # y = G theta + noise * N(0, I) / sqrt(n)
forward = [          # G; or a file, as "G.npy" or "G.csv"
    [0.6, 0.3, 0.1, 0.0],
    [0.2, 0.5, 0.2, 0.1],
    [0.1, 0.2, 0.5, 0.2],
    [0.0, 0.1, 0.3, 0.6],
]
n = 100
noise = 0.1          # leave it out, and it is integrated over
prior = "k**-2"      # variances; or covariance = "Q.npy", or precision = "P.npy"
truth = "1/k"        # or the observed y, as data = "y.csv"
"""

    n: float

    def __init__(self, settings: InverseSettings, source: Source) -> None:
        if settings.data is None and settings.truth is None:
            raise InputError("model has neither data nor truth; give the observed y, or a truth to simulate")
        self.n, self.simulated, self.inputs = settings.n, settings.data is None, Inputs(settings, source)
        self.forward = self.inputs.forward()
        rows, modes = self.forward.shape
        if settings.modes not in (None, modes):
            raise InputError(f"model.modes is {settings.modes} but forward has {modes} columns; remove modes")
        self.root, self.eigenvalues = prior_root(self.inputs, modes)
        self.whiten, self.colour, self.log_determinant = whitener(self.inputs, rows)
        self.truth = None if settings.truth is None else self.inputs.vector("truth", modes)
        self.prior_mean = (
            np.zeros(modes) if settings.prior_mean is None else self.inputs.vector("prior_mean", modes)
        )
        y = None if self.simulated and not source.stored else self.inputs.observations(rows)
        self._is_restored = bool(source.stored)
        self.notes = tuple(self.inputs.notes)
        if settings.noise is None:
            settings = structs.replace(settings, noise=self._default_noise(settings, y))
        self.settings = structs.replace(settings, modes=modes, **self.inputs.recorded())
        self.medians, self.free = split({"amplitude": settings.amplitude, "noise": settings.noise})
        self.prior_variance = self.eigenvalues * self.medians.get("amplitude", 1.0) ** 2
        if settings.law != "gaussian" and self.root.ndim == 2:
            raise InputError(f"a {settings.law} prior is independent; give model.prior, not a matrix")
        if not self.is_dense and self.root.ndim == 2:
            raise InputError(f"with an operator of {modes} columns, give model.prior and not a matrix")
        if self.is_dense:
            whitened = self.whiten(self.forward)
            self.gram = whitened.T @ whitened
        if self.root.ndim == 2:
            self.whitened_gram = self.root.T @ self.gram @ self.root
        self.y = self._simulate(source.rng) if y is None else y
        self.row_count = rows
        self.curves(np.zeros((1, 1)))

    @classmethod
    def build(cls, settings: InverseSettings, source: Source) -> Self:
        return cls(settings, source)

    @property
    def is_dense(self) -> bool:
        """False for an operator too large to tabulate."""
        return isinstance(self.forward, np.ndarray)

    def _default_noise(self, settings: InverseSettings, y: Array | None) -> Scale:
        if settings.noise_covariance is not None:
            return 1.0
        # A simulation's noise must not grow with n, or a study would see no contraction.
        signal, n = (self.forward @ self.truth, 1.0) if y is None else (y, self.n)
        return noise_prior(float(np.sqrt(n * np.mean((signal - self.forward @ self.prior_mean) ** 2))))

    def _simulate(self, rng: np.random.Generator) -> Array:
        error = self.colour(rng.standard_normal(self.forward.shape[0]))
        return self.forward @ self.truth + self.medians["noise"] / np.sqrt(self.n) * error

    def _adjoint(self, residuals: Array) -> Array:
        """G' Gamma**-1 r, for a vector r or for columns."""
        return self.forward.T @ self.whiten(self.whiten(residuals))

    def _normaliser(self, noise: float) -> float:
        return (len(self.y) * np.log(self.n / noise**2 / (2 * np.pi)) - self.log_determinant) / 2

    def _squares(self, noise: float) -> Quadratic:
        """Minus the log-likelihood, without its normaliser."""
        precision, residual = self.n / noise**2, self.y - self.forward @ self.prior_mean
        constant = precision * np.sum(self.whiten(residual) ** 2) / 2
        return Quadratic(precision * self.gram, precision * self._adjoint(residual), constant)

    @property
    def has_closed_form(self) -> bool:
        return self.is_dense and self.settings.law == "gaussian"

    def closed_form(self, values: Values) -> Target:
        values = {"amplitude": 1.0, **self.medians, **values}
        squares, square = self._squares(values["noise"]), values["amplitude"] ** 2
        misfit = replace(squares, constant=squares.constant - self._normaliser(values["noise"]))
        if self.root.ndim == 1:
            return misfit.posterior(square * self.eigenvalues, self.prior_mean)
        block = self.n / values["noise"] ** 2 * self.whitened_gram
        whitened = Quadratic(block, misfit.pull @ self.root, misfit.constant).posterior(
            np.full(len(block), square)
        )
        return replace(whitened, transform=lambda z: self.prior_mean[:, None] + self.root @ whitened.theta(z))

    def _applied(self, noise: float) -> Target:
        """The same as a target, for an operator that is too large to tabulate."""
        precision, variance = self.n / noise**2, self.prior_variance

        def log_likelihood(theta: Array, _with_gradient: bool) -> tuple[Array, Array]:
            residuals = self.y[:, None] - self.forward @ theta.T
            value = -precision * np.sum(self.whiten(residuals) ** 2, axis=0) / 2
            return value, precision * self._adjoint(residuals).T

        potential = interpreted(log_likelihood, has_gradient=True)
        return Target(self.prior_mean, variance, potential, variance / self.n, one_mode=True)

    def declare(self) -> Declaration:
        free, amplitude = {h.name for h in self.free}, self.medians.get("amplitude", 1.0)
        noise = 1.0 if "noise" in free else self.medians["noise"]
        if self.is_dense:
            target = quadratic_target(self._squares(noise), self.prior_mean, self.prior_variance, self.n)
        else:
            target = self._applied(noise)
        if self.root.ndim == 2:
            hessian = self.n * (amplitude / noise) ** 2 * self.whitened_gram
            target = replace(correlated(target, amplitude * self.root, self.n), hessian=lambda _w: hessian)
        declared = Declaration(target, self.free, law=self.settings.law)
        if "amplitude" in free:
            declared = declared.amplified("amplitude", amplitude)
        if "noise" in free:
            return with_free_noise(declared, self.medians["noise"], len(self.y), self._normaliser(1.0))
        return replace(declared, target=replace(target, log_scale=target.log_scale + self._normaliser(noise)))

    def observed(self) -> Arrays:
        return {**self.inputs.arrays, "y": self.y}

    def predictions(self, theta: Array, values: Arrays) -> Array:
        return (self.forward @ theta.T).T

    def rows(self, predictions: Array, values: Arrays, rng: np.random.Generator) -> tuple[Array, Array]:
        """Where the noise is correlated, a row's likelihood is that given the others, as `loo` needs."""
        noise = np.reshape(values.get("noise", self.medians["noise"]), (-1, 1)) / np.sqrt(self.n)
        is_dense = np.squeeze(self.inputs.arrays.get("noise_covariance", 1.0)).ndim == 2
        unit = np.eye(self.row_count) if is_dense else np.ones((self.row_count, 1))
        precision = np.sum(self.whiten(unit) ** 2, axis=1)
        expected = self.y - self.whiten(self.whiten((self.y - predictions).T)).T / precision
        replicate = predictions + noise * self.colour(rng.standard_normal(predictions.shape).T).T
        return gaussian_rows(self.y, expected, noise / np.sqrt(precision), rng)[0], replicate

    @classmethod
    def magnitudes(cls, settings: InverseSettings, source: Source) -> Iterator[Magnitude]:
        arrays = {"data" if key == "y" else key: values for key, values in (source.stored or {}).items()}
        if settings.data is None:
            arrays.pop("data", None)
        data = arrays.get("data", settings.data)
        size = float(np.abs(data).max()) if isinstance(data, np.ndarray) else 1.0
        return of_keys(structs.asdict(settings) | arrays, "model", {"noise": size or 1.0})

    @classmethod
    def resume_options_for(cls, observed: Arrays) -> str | None:
        return "" if "forward" in observed else None

    @property
    def can_sample(self) -> bool:
        return self.is_dense or not self._is_restored

    def redraw(self, rng: np.random.Generator) -> Self:
        if not self.simulated:
            raise InputError("model.data fixes the data; leave it out to simulate data from model.truth")
        other = copy.copy(self)
        other.y = self._simulate(rng)
        return other

    def fisher(self) -> Array | None:
        return self.n * self.gram / self.medians["noise"] ** 2 if self.is_dense else None

    @cached_property
    def _drift(self) -> tuple[Constants, Array, Array]:
        """The constants that do not depend on the data; Q G' / Gamma; and the eigenvalues of QAQ.

        Q and the information A need not commute, so -<Q grad F, h> = <QAh, h> is bounded by the symmetric
        part of QA, which can be indefinite although every eigenvalue of QA is positive.
        """
        root = self.root * self.medians.get("amplitude", 1.0)
        root = np.diag(root) if root.ndim == 1 else root
        prior, information = root @ root.T, self.gram / self.medians["noise"] ** 2
        drift = prior @ information
        gain = prior @ self._adjoint(np.eye(len(self.y))) / self.medians["noise"] ** 2
        largest, least = float(np.linalg.norm(drift, 2)), np.linalg.eigvalsh(drift + drift.T)[0] / 2
        gains = np.linalg.eigvalsh(root.T @ information @ root)
        rounding, spread = 1e-15 * len(drift) * largest, np.linalg.eigvalsh(drift @ prior)
        constants = replace(
            prior_constants(self),
            L1=largest,
            monotone=bool(least >= -rounding),
            mu=float(least * (least > rounding)) + 0.0,
            kappa=float(gains[0] * (gains[0] > rounding)) + 0.0,
            most_information=float(gains[-1]),
            squared_information=float(gains @ gains),
            data_gain=float(np.linalg.norm(gain, 2)),
            noise_trace=float(spread.sum()),
            A=0.0,
            e1=0.0,
            e2=0.0,
        )
        return constants, gain, spread

    def constants(self, delta: float | None) -> Constants:
        """Q grad(F_n - F) = Q G' (y - G theta*) / Gamma is Gaussian, with covariance QAQ / n."""
        if self.free or not self.has_closed_form:
            return prior_constants(self)
        constants, gain, spread = self._drift
        if delta is not None:
            return replace(constants, eps2=gaussian_norm_bound(spread.sum(), spread[-1], delta) / self.n**0.5)
        if self.truth is None:
            return constants
        return replace(constants, eps2=float(np.linalg.norm(gain @ (self.y - self.forward @ self.truth))))

    def curves(self, theta: Array, x: Array | None = None) -> list[Curve]:
        """The series in `basis`; without one, theta itself, on evenly spaced points of `domain`."""
        given, modes, count = self.settings, len(self.prior_mean), theta.shape[1]
        default = [0.0, 1.0] if given.basis else [1.0, float(max(modes, 2))]
        domain = box("domain", given.domain or [*default], 1)[0]
        sites = np.linspace(domain[0], domain[1], 257 if given.basis else modes)
        x = (sites if given.basis else sites[:count]) if x is None else np.asarray(x, dtype=float)
        both = np.vstack([theta, np.zeros(count) if self.truth is None else self.truth[:count]])
        if given.basis:
            values = make_basis(given.basis, count, domain).synthesise(both, x)
        else:
            values = np.array([np.interp(x, sites[:count], row) for row in both])
        return [
            Curve("f" if given.basis else "theta", x, values[:-1], None if self.truth is None else values[-1])
        ]
