"""Overdispersed counts: the mean is exposure * exp(f(x)), and the variance mean + dispersion * mean**2."""

from typing import Any

import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.engine.hyper import HyperPrior, Values
from spdebayes.kernels import vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import kernel
from spdebayes.kernels.gammas import log_gamma
from spdebayes.models.function_data import Data
from spdebayes.models.function_settings import Typical
from spdebayes.models.likelihoods.likelihood import RowData, log_factorials
from spdebayes.models.likelihoods.poisson import Poisson

_NO_EXPOSURE = 1e-200
"""Stands for 0 under a logarithm. Such a row has no events, and says nothing."""


@kernel
def _law(predictors: Array, observed: Array, terms: Array, _flags: int) -> None:
    wide_vectors()
    f, log_dispersion, y, power = predictors[0], predictors[1], observed[0], observed[1]
    for i in range(len(terms)):
        size, odds = vmath.exp(-log_dispersion[i]), f[i] + log_dispersion[i]
        (lower, lower_slope), (upper, upper_slope) = log_gamma(size), log_gamma(y[i] + size)
        soft, chance = vmath.softplus(odds)
        pull = (y[i] + size) * chance - y[i]
        terms[i] = power[i] * (lower - upper + (y[i] + size) * soft - y[i] * odds)
        f[i], log_dispersion[i] = (
            power[i] * pull,
            power[i] * (pull - size * (lower_slope - upper_slope + soft)),
        )


class NegativeBinomial(Poisson):
    HYPERPARAMETERS = SHAPES = ("dispersion",)
    LAW, IS_FOR_SERIES, TEMPLATE = _law, False, ""

    def defaults(self, typical: Typical) -> dict[str, Any]:
        return {"dispersion": HyperPrior(median=0.2, spread=1.5)}

    def row_data(self, data: Data) -> RowData:
        y, logs = data.response, 0.0 if data.exposure is None else np.log(data.exposure + _NO_EXPOSURE)
        constant = -data.weigh(log_factorials(y)).sum()
        return RowData([y, data.weigh()], super().row_data(data).guess, constant, [logs, 0.0])

    def residuals(self, data: Data, response: Array, values: Values) -> tuple[Array, Array]:
        deviation, variance = super().residuals(data, response, values)
        inflation = 1 + values["dispersion"] * variance / data.weigh()
        return deviation / inflation, variance / inflation

    def cdf(self, data: Data, counts: Array, response: Array, values: Values) -> Array:
        from scipy.special import betainc

        size, mean = 1 / values["dispersion"], response if data.exposure is None else response * data.exposure
        return betainc(size, counts + 1, size / (size + mean))

    def can_overdisperse(self, data: Data) -> bool:
        return False

    def rows(self, data: Data, mean: Array, values: Arrays, rng: np.random.Generator) -> tuple[Array, Array]:
        from scipy.stats import nbinom

        size = 1 / values["dispersion"]
        chance = size / (size + (mean if data.exposure is None else mean * data.exposure))
        return data.weigh(nbinom.logpmf(data.y, size, chance)), rng.negative_binomial(size, chance)
