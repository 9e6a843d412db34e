"""Positive data: y has a gamma law with mean exp(f(x)) and variance dispersion * mean**2 / weight."""

from typing import Any

import numpy as np
from scipy import special

from spdebayes.core.arrays import Array, Arrays
from spdebayes.engine.declaration import Declaration
from spdebayes.engine.hyper import HyperPrior, Scale, Values
from spdebayes.kernels import vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import kernel
from spdebayes.kernels.gammas import log_gamma
from spdebayes.models.function_data import Data, require
from spdebayes.models.function_settings import ResponseSettings, Typical
from spdebayes.models.likelihoods.likelihood import ExponentialLikelihood, RowData
from spdebayes.models.priors.quadrature import condensed
from spdebayes.models.priors.truth import TrueSum


@kernel
def _decay(f: Array, terms: Array, mean: float, _flags: int) -> None:
    for i in range(len(f)):
        terms[i] = vmath.exp(-mean - f[i])
        f[i] = -terms[i]


@kernel
def _law(predictors: Array, observed: Array, terms: Array, _flags: int) -> None:
    wide_vectors()
    f, log_dispersion, log_y = predictors[0], predictors[1], observed[0]
    for i in range(len(terms)):
        shape, ratio = vmath.exp(-log_dispersion[i]), vmath.exp(log_y[i] - f[i])
        (value, slope), misfit = log_gamma(shape), ratio - (log_y[i] - f[i]) + log_dispersion[i]
        terms[i], f[i], log_dispersion[i] = (
            value + shape * misfit,
            shape * (1 - ratio),
            shape * (1 - slope - misfit),
        )


class GammaSettings(ResponseSettings, frozen=True, kw_only=True):
    dispersion: Scale = None


class Gamma(ExponentialLikelihood):
    """At a dispersion of 1, a row's log-likelihood is -f - y exp(-f)."""

    SETTINGS, CURVE, CUMULANT = GammaSettings, "mean", _decay
    HYPERPARAMETERS, IS_DISCRETE = ("dispersion",), False
    LAW, SHAPES = _law, ("dispersion",)

    def typical(self, data: Data | None, window: Array) -> Typical:
        level, spread = (
            (0.0, 1.0) if data is None else (np.log(data.response.mean()), np.log(data.response).std())
        )
        dispersion = self.median("dispersion") or float(min(spread, 2.0) / 2) ** 2
        return Typical(float(level), float(min(spread, 3.0) or 1.0), self.settings.n / dispersion, dispersion)

    def defaults(self, typical: Typical) -> dict[str, Any]:
        return {"dispersion": HyperPrior(median=typical.noise, spread=3.0)}

    def check(self, data: Data) -> None:
        require(data.response > 0, data.response, "y", self.settings, "positive")
        self.require_scatter(data, "dispersion")

    def row_data(self, data: Data) -> RowData:
        logs = np.log(data.response)
        return RowData([logs], logs, -logs.sum(), [0.0, -np.log(data.weigh())])

    def residuals(self, data: Data, response: Array, values: Values) -> tuple[Array, Array]:
        shape = data.weigh() / values["dispersion"]
        below = special.gammainc(shape, shape * data.response / response)
        return special.ndtri(np.clip(below, 1e-16, 1 - 1e-16)), np.ones_like(response)

    def simulate(self, truth: TrueSum, values: Values, rng: np.random.Generator) -> Data:
        x, dispersion = truth.design(rng), values["dispersion"]
        return Data(x, np.maximum(rng.gamma(1 / dispersion, dispersion * np.exp(truth(x))), 1e-300))

    def rows(self, data: Data, mean: Array, values: Arrays, rng: np.random.Generator) -> tuple[Array, Array]:
        from scipy.stats import gamma

        shape = data.weigh() / values["dispersion"]
        return gamma.logpdf(data.y, shape, scale=mean / shape), rng.gamma(shape, mean / shape)

    def curvature(self, f: Array) -> Array:
        return super().curvature(-f)

    def events(self, data: Data) -> Array:
        return -data.weigh()

    def masses(self, data: Data) -> Array:
        return data.weigh(data.y)

    def base(self, data: Data) -> float:
        """It makes the log-likelihood minus half the deviance, which is what the dispersion divides."""
        return data.weigh(1 + np.log(data.response)).sum()

    def dispersed(self, declared: Declaration, data: Data, medians: Values) -> Declaration:
        (log_weights, counts), logs = condensed(np.log(data.weigh())), np.log(data.response).sum()

        def normaliser(dispersion: Array) -> Array:
            shape = np.exp(log_weights) / dispersion[:, None]
            exact = special.gammaln(shape) - shape * np.log(shape) + shape
            stirling = (np.log(2 * np.pi / shape) + 1 / (6 * shape)) / 2  # where `exact` loses its digits
            return logs + np.where(shape < 1e3, exact, stirling) @ counts

        return declared.dispersed("dispersion", medians["dispersion"], -1, normaliser)
