"""Noise with heavy tails: y = f(x) + scale * t(df) / sqrt(weight), where scale = noise * df / (df + 1).

So defined, the data inform `noise` and `df` independently, and `noise` tends to the sd as `df` grows.
"""

import math
from typing import Any

import numpy as np
from scipy import special

from spdebayes.core.arrays import Array, Arrays
from spdebayes.engine.hyper import HyperPrior, Values
from spdebayes.kernels import vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import kernel
from spdebayes.kernels.gammas import log_gamma
from spdebayes.kernels.packs import WIDTH, get, put
from spdebayes.models.function_data import Data
from spdebayes.models.function_settings import Typical
from spdebayes.models.likelihoods.likelihood import RowData
from spdebayes.models.likelihoods.normal import Normal


@kernel
def _law(predictors: Array, observed: Array, terms: Array, _flags: int) -> None:
    wide_vectors()
    f, log_noise, log_df, y = predictors[0], predictors[1], predictors[2], observed[0]
    dfs = np.empty_like(terms)
    for i in range(WIDTH):  # df is the same in every row
        df = dfs[i] = vmath.exp(log_df[i])
        (lower, lower_slope), (upper, upper_slope) = log_gamma(df / 2), log_gamma((df + 1) / 2)
        terms[i] = lower - upper + 1.5 * log_df[i] - vmath.log(df + 1)
        log_df[i] = df * (lower_slope - upper_slope) / 2 + 1.5 - df / (df + 1)
    for row in range(1, len(terms) // WIDTH):
        put(dfs, row, get(dfs, 0))
        put(terms, row, get(terms, 0))
        put(log_df, row, get(log_df, 0))
    for i in range(len(terms)):
        df, error = dfs[i], y[i] - f[i]
        precision = vmath.exp(-2 * log_noise[i]) * (df + 1) * (df + 1) / (df * df * df)
        ratio = 1 + precision * error * error
        log, share = vmath.log(ratio), precision * error / ratio
        terms[i] += log_noise[i] + (df + 1) / 2 * log
        f[i], log_noise[i] = -(df + 1) * share, 1 - (df + 1) * share * error
        log_df[i] += (df * log - (df + 3) * share * error) / 2


def _scale(data: Data, values: Any) -> Array:
    return values["noise"] * values["df"] / (values["df"] + 1) / np.sqrt(data.weigh())


class Student(Normal):
    HYPERPARAMETERS = SHAPES = ("noise", "df")
    LAW, IS_FOR_SERIES, TEMPLATE = _law, False, ""

    def defaults(self, typical: Typical) -> dict[str, Any]:
        return super().defaults(typical) | {"df": HyperPrior(median=5.0, spread=0.7)}

    def row_data(self, data: Data) -> RowData:
        normal = super().row_data(data)
        return normal._replace(constant=-len(data.x) * math.log(math.pi) / 2, offsets=[*normal.offsets, 0.0])

    def residuals(self, data: Data, response: Array, values: Values) -> tuple[Array, Array]:
        t = (data.response - response) / _scale(data, values)
        return -np.sign(t) * special.ndtri(special.stdtr(values["df"], -np.abs(t))), np.ones_like(response)

    def rows(self, data: Data, mean: Array, values: Arrays, rng: np.random.Generator) -> tuple[Array, Array]:
        from scipy.stats import t

        scale, df = _scale(data, values), values["df"]
        return t.logpdf(data.y, df, mean, scale), mean + scale * rng.standard_t(df, mean.shape)
