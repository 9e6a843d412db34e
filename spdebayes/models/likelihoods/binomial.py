"""Classification: P(y = 1 | x) = 1 / (1 + exp(-f(x))), or that many successes in some trials."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels.nodes import LOGISTIC
from spdebayes.models.functions.data import Data, require
from spdebayes.models.functions.exponential import ExponentialProblem, log_factorials
from spdebayes.models.functions.settings import Column, ResponseSettings, Typical
from spdebayes.models.functions.truth import Truth


class BinarySettings(ResponseSettings, frozen=True, kw_only=True):
    trials: Column | None = None


class Binary(ExponentialProblem):
    SETTINGS = BinarySettings
    CURVE = "probability"
    LINK = LOGISTIC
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

    def typical(self, data: Data | None) -> Typical:
        if data is None:
            return Typical(0.0, 1.0, self.n / 4)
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

    def response(self, f: Array) -> Array:
        return 1 / (1 + np.exp(-np.maximum(f, -700)))

    def simulate(self, function: Truth, rng: np.random.Generator) -> Data:
        x = self.uniform(rng)
        return Data(x, 1.0 * (rng.random(len(x)) < self.response(self.settings.mean + function(x))))

    def base_measure(self) -> float:
        trials, y = self.data.exposure, self.y
        if trials is None:
            return 0.0
        return self.data.weigh(log_factorials(trials) - log_factorials(y) - log_factorials(trials - y)).sum()
