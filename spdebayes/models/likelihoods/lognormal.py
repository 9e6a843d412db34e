"""Long-tailed positive data with the mean exp(f(x)): ln y is normal, of variance dispersion / weight."""

import math
from typing import Any

import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.engine.hyper import Values
from spdebayes.kernels import vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import kernel
from spdebayes.models.function_data import Data
from spdebayes.models.likelihoods.gamma import Gamma
from spdebayes.models.likelihoods.likelihood import RowData
from spdebayes.models.likelihoods.normal import gaussian_rows


@kernel
def _law(predictors: Array, observed: Array, terms: Array, _flags: int) -> None:
    wide_vectors()
    f, log_variance, log_y = predictors[0], predictors[1], observed[0]
    for i in range(len(terms)):
        variance = vmath.exp(log_variance[i])
        error = log_y[i] - f[i] + variance / 2
        pull = error / variance
        terms[i], f[i], log_variance[i] = (
            (log_variance[i] + pull * error) / 2,
            -pull,
            (1 + error - pull * error) / 2,
        )


def _of_logs(data: Data, mean: Array, values: Any) -> tuple[Array, Array]:
    """The mean and the sd of ln y."""
    variance = values["dispersion"] / data.weigh()
    return np.log(mean) - variance / 2, np.sqrt(variance)


class Lognormal(Gamma):
    LAW, IS_FOR_SERIES = _law, False

    def row_data(self, data: Data) -> RowData:
        gamma = super().row_data(data)
        return gamma._replace(constant=gamma.constant - len(data.x) * math.log(2 * math.pi) / 2)

    def residuals(self, data: Data, response: Array, values: Values) -> tuple[Array, Array]:
        centre, sd = _of_logs(data, response, values)
        return (np.log(data.response) - centre) / sd, np.ones_like(response)

    def rows(self, data: Data, mean: Array, values: Arrays, rng: np.random.Generator) -> tuple[Array, Array]:
        logs = np.log(data.response)
        log_likelihood, replicate = gaussian_rows(logs, *_of_logs(data, mean, values), rng)
        return log_likelihood - logs, np.exp(replicate)
