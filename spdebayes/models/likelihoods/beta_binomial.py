"""Trials that vary more than a binomial's: each row has a chance of its own, from a beta law.

That law has the mean p = 1 / (1 + exp(-f(x))), and its two parameters add up to 1 / dispersion.
"""

from typing import Any

import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError
from spdebayes.engine.hyper import HyperPrior, Values
from spdebayes.kernels import vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import inline, kernel
from spdebayes.kernels.gammas import log_gamma
from spdebayes.models.function_data import Data
from spdebayes.models.function_settings import Typical
from spdebayes.models.likelihoods.binomial import Binomial
from spdebayes.models.likelihoods.likelihood import RowData

_LONGEST_SUM = 200
"""Of probabilities, for one row's distribution function."""


@inline
def _rising(start: float, count: float) -> tuple[float, float]:
    """The logarithm of start (start + 1) ... (start + count - 1), and its derivative in ln start."""
    (lower, lower_slope), (upper, upper_slope) = log_gamma(start), log_gamma(start + count)
    return upper - lower, start * (upper_slope - lower_slope)


@kernel
def _law(predictors: Array, observed: Array, terms: Array, flags: int) -> None:
    wide_vectors()
    f, log_dispersion, y, trials, power = predictors[0], predictors[1], observed[0], observed[1], observed[2]
    for i in range(len(terms)):
        size, odds = vmath.exp(-log_dispersion[i]), vmath.exp(f[i])
        no = 1 / (1 + odds)
        successes, failures = _rising(size * odds * no, y[i]), _rising(size * no, trials[i] - y[i])
        both = _rising(size, trials[i])
        terms[i] = power[i] * (both[0] - successes[0] - failures[0])
        f[i] = power[i] * no * (odds * failures[1] - successes[1])
        log_dispersion[i] = power[i] * (successes[1] + failures[1] - both[1])


def _trials(data: Data) -> Array:
    return np.ones(len(data.x)) if data.exposure is None else data.exposure


class BetaBinomial(Binomial):
    HYPERPARAMETERS = SHAPES = ("dispersion",)
    LAW, IS_FOR_SERIES, TEMPLATE = _law, False, ""

    def defaults(self, typical: Typical) -> dict[str, Any]:
        return {"dispersion": HyperPrior(median=0.05, spread=1.5)}

    def check(self, data: Data) -> None:
        if data.exposure is None:
            raise InputError(
                "the family beta-binomial is for several trials in a row; name their column as trials"
            )
        super().check(data)

    def row_data(self, data: Data) -> RowData:
        observed = [data.response, _trials(data), data.weigh()]
        return super().row_data(data)._replace(observed=observed, offsets=[0.0, 0.0])

    def residuals(self, data: Data, response: Array, values: Values) -> tuple[Array, Array]:
        deviation, variance = super().residuals(data, response, values)
        inflation = 1 + np.maximum(_trials(data) - 1, 0) / (1 + 1 / values["dispersion"])
        return deviation / inflation, variance / inflation

    def cdf(self, data: Data, counts: Array, response: Array, values: Values) -> Array:
        from scipy.special import betainc
        from scipy.stats import betabinom

        trials, size = _trials(data), 1 / values["dispersion"]
        yes, no = (np.maximum(share, 1e-16) * size for share in (response, 1 - response))
        # Far from both ends, a beta law with the same mean and variance stands in for the sum.
        kept = np.maximum(trials - 1, 1) / (trials + size)
        shares = betainc(kept * yes, kept * no, np.minimum((counts + 0.5) / np.maximum(trials, 1), 1))
        low = counts <= np.minimum(_LONGEST_SUM, trials / 2)
        high = ~low & (trials - counts <= _LONGEST_SUM)
        shares[low] = betabinom.cdf(counts[low], trials[low], yes[low], no[low])
        shares[high] = 1 - betabinom.cdf((trials - counts - 1)[high], trials[high], no[high], yes[high])
        return np.where(trials > 0, shares, 1.0)

    def can_overdisperse(self, data: Data) -> bool:
        return False

    def rows(self, data: Data, mean: Array, values: Arrays, rng: np.random.Generator) -> tuple[Array, Array]:
        from scipy.stats import betabinom

        trials = _trials(data).astype(int)
        shapes = [np.maximum(share, 1e-16) / values["dispersion"] for share in (mean, 1 - mean)]
        return data.weigh(betabinom.logpmf(data.y, trials, *shapes)), rng.binomial(
            trials, rng.beta(shapes[0], shapes[1])
        )
