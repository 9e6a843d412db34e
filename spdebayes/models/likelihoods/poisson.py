"""Counts: y is Poisson with mean exposure * exp(f(x))."""

import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.extremes import RangeError
from spdebayes.engine.hyper import Values
from spdebayes.kernels import nodes, vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import kernel
from spdebayes.models.function_data import Data, require
from spdebayes.models.function_settings import Column, ResponseSettings, Typical
from spdebayes.models.likelihoods.likelihood import ExponentialLikelihood, RowData, log_factorials
from spdebayes.models.priors.truth import TrueSum


@kernel
def poisson_law(predictors: Array, observed: Array, terms: Array, _flags: int) -> None:
    wide_vectors()
    f, events, masses = predictors[0], observed[0], observed[1]
    for i in range(len(f)):
        mean = masses[i] * vmath.exp(f[i])
        terms[i], f[i] = mean - events[i] * f[i], mean - events[i]


class CountsSettings(ResponseSettings, frozen=True, kw_only=True):
    exposure: Column | None = None


class Poisson(ExponentialLikelihood):
    SETTINGS = CountsSettings
    CURVE = "rate"
    CUMULANT = nodes.exponential
    LAW = poisson_law
    TEMPLATE = """\
[model]
kind = "counts"        # y is Poisson with mean exposure * exp(f(x))
n = 500
truth = "1 + sin(2*pi*x)"   # or data = "table.csv", x = "age", y = "cases", exposure = "years"
basis = "cosine"
domain = [0, 1]
modes = 64
prior = "4*k**-3"      # or "matern", whose amplitude and length are integrated over
"""

    def typical(self, data: Data | None, window: Array) -> Typical:
        if data is None:
            return Typical(0.0, 1.0, self.settings.n)
        events = data.weigh(data.y).sum() + 0.5
        return Typical(float(np.log(events / data.weigh(data.exposure).sum())), 1.0, events)

    def check(self, data: Data) -> None:
        assert data.y is not None
        require((data.y >= 0) & (data.y % 1 == 0), data.y, "y", self.settings, "whole numbers from 0 up")
        if data.exposure is not None:
            good = (data.exposure > 0) | ((data.exposure == 0) & (data.y == 0) & (data.exposure.max() > 0))
            require(good, data.exposure, "exposure", self.settings, "positive")

    def row_data(self, data: Data) -> RowData:
        events, masses = self.events(data), self.masses(data)
        # Half an event more, with the exposure that goes with it.
        guess = np.log((events + 0.5) / (masses + 0.5 * masses.sum() / (events.sum() + 0.5)))
        return RowData([events, masses], guess, self.base(data))

    def cdf(self, data: Data, counts: Array, response: Array, values: Values) -> Array:
        from scipy.special import pdtr

        return pdtr(counts, response if data.exposure is None else response * data.exposure)

    def simulate(self, truth: TrueSum, values: Values, rng: np.random.Generator) -> Data:
        x = truth.design(rng)
        f = truth(x)
        if f.max() > 30:
            raise RangeError(
                f"model.truth reaches {f.max():.3g}; it is the logarithm of the rate, so lower it"
            )
        return Data(x, rng.poisson(np.exp(f)).astype(float))

    def rows(self, data: Data, mean: Array, values: Arrays, rng: np.random.Generator) -> tuple[Array, Array]:
        from scipy.stats import poisson

        mean = mean if data.exposure is None else mean * data.exposure
        return data.weigh(poisson.logpmf(data.y, mean)), rng.poisson(mean)

    def base(self, data: Data) -> float:
        exposure, y = data.exposure, data.y
        assert y is not None
        offset = 0.0 if exposure is None else y * np.log(np.where(y > 0, exposure, 1.0))
        return data.weigh(offset - log_factorials(y)).sum()
