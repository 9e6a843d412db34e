"""Classification: P(y = 1 | x) = 1 / (1 + exp(-f(x))), or that many successes in some trials."""

import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.engine.hyper import Values
from spdebayes.kernels import nodes
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.calls import VALUE
from spdebayes.kernels.compile import kernel
from spdebayes.kernels.logistic import logistic
from spdebayes.models.function_data import Data, require
from spdebayes.models.function_settings import Column, ResponseSettings, Typical
from spdebayes.models.likelihoods.likelihood import ExponentialLikelihood, RowData, log_factorials
from spdebayes.models.priors.truth import TrueSum


@kernel
def _law(predictors: Array, observed: Array, terms: Array, flags: int) -> None:
    wide_vectors()
    f, successes, trials = predictors[0], observed[0], observed[1]
    chances = f.copy()
    logistic(chances, terms, 0.0, flags & VALUE > 0)
    for i in range(len(f)):
        terms[i], f[i] = trials[i] * terms[i] - successes[i] * f[i], trials[i] * chances[i] - successes[i]


class BinarySettings(ResponseSettings, frozen=True, kw_only=True):
    trials: Column | None = None


class Binomial(ExponentialLikelihood):
    SETTINGS = BinarySettings
    CURVE = "probability"
    LINK = "logit"
    CUMULANT = nodes.softplus
    LAW = _law
    TEMPLATE = """\
[model]
kind = "binary"        # P(y = 1 | x) = 1 / (1 + exp(-f(x)))
n = 2000
truth = "2*sin(2*pi*x) + cos(5*pi*x)"   # or data = "table.csv", x = "dose", y = "died"
basis = "cosine"
domain = [0, 1]
modes = 128
prior = "4*k**-3"      # or "matern", whose amplitude and length are integrated over
"""

    def typical(self, data: Data | None, window: Array) -> Typical:
        if data is None:
            return Typical(0.0, 1.0, self.settings.n / 4)
        trials = data.weigh(data.exposure).sum()
        share = (data.weigh(data.y).sum() + 0.5) / (trials + 1)
        return Typical(float(np.log(share / (1 - share))), 1.5, trials * share * (1 - share))

    def check(self, data: Data) -> None:
        assert data.y is not None
        if data.exposure is None:
            require((data.y == 0) | (data.y == 1), data.y, "y", self.settings, "0 or 1")
            return
        require(
            (data.exposure >= 0) & (data.exposure % 1 == 0), data.exposure, "trials", self.settings, "counts"
        )
        require(np.full(len(data.y), data.exposure.any()), data.exposure, "trials", self.settings, "positive")
        good = (data.y >= 0) & (data.y <= data.exposure) & (data.y % 1 == 0)
        require(good, data.y, "y", self.settings, "counts from 0 to the trials")

    def row_data(self, data: Data) -> RowData:
        y, trials = data.response, np.ones(len(data.x)) if data.exposure is None else data.exposure
        return RowData(
            [self.events(data), self.masses(data)], np.log((y + 0.5) / (trials - y + 0.5)), self.base(data)
        )

    def response(self, f: Array) -> Array:
        return 1 / (1 + np.exp(-np.maximum(f, -700)))

    def residuals(self, data: Data, response: Array, values: Values) -> tuple[Array, Array]:
        deviation, mean = super().residuals(data, response, values)
        return deviation, mean * (1 - response)

    def cdf(self, data: Data, counts: Array, response: Array, values: Values) -> Array:
        from scipy.special import betainc

        failures = (1 if data.exposure is None else data.exposure) - counts
        return np.where(failures > 0, betainc(np.maximum(failures, 1), counts + 1, 1 - response), 1.0)

    def can_overdisperse(self, data: Data) -> bool:
        return data.exposure is not None

    def curvature(self, f: Array) -> Array:
        small = np.exp(-np.abs(f))
        return small / (1 + small) ** 2

    def simulate(self, truth: TrueSum, values: Values, rng: np.random.Generator) -> Data:
        x = truth.design(rng)
        return Data(x, 1.0 * (rng.random(len(x)) < self.response(truth(x))))

    def rows(self, data: Data, mean: Array, values: Arrays, rng: np.random.Generator) -> tuple[Array, Array]:
        from scipy.stats import binom

        trials = 1 if data.exposure is None else data.exposure.astype(int)
        return data.weigh(binom.logpmf(data.y, trials, mean)), rng.binomial(trials, mean)

    def base(self, data: Data) -> float:
        trials, y = data.exposure, data.y
        if trials is None or y is None:
            return 0.0
        return data.weigh(log_factorials(trials) - log_factorials(y) - log_factorials(trials - y)).sum()
