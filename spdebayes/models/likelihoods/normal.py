"""Gaussian noise: y = f(x) + noise * N(0, 1) / sqrt(weight)."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.extremes import Magnitude, RangeError, of_column, spread
from spdebayes.engine.declaration import Declaration
from spdebayes.engine.hyper import HyperPrior, Scale, Values
from spdebayes.kernels import vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import kernel
from spdebayes.models.function_data import Data
from spdebayes.models.function_settings import ResponseSettings, Typical
from spdebayes.models.likelihoods.likelihood import Likelihood, RowData
from spdebayes.models.priors.truth import TrueSum

UNEVEN_WEIGHTS = "some weights are so large that the other rows are lost to rounding; lower them"
_ROUNDING_SHARE = 0.01
"""Of the information in the other rows, that the rounding error of the heaviest may reach."""
_FEW_ROWS = 10
"""A curve can pass through so many rows, whatever their weight."""


def with_free_noise(declared: Declaration, median: float, rows: int, constant: float) -> Declaration:
    """A hyperparameter "noise" for any forward map, from a declaration of it at a noise of 1.

    The declaration holds only the sum of squares. Added to the log-likelihood's `constant`, such as
    -rows ln(2 pi) / 2, that sum would be lost to rounding for data in small units.
    """
    return declared.dispersed("noise", median, -2, lambda noise: rows * np.log(noise) - constant)


def noise_prior(size: float) -> HyperPrior:
    """The default for a forward map whose data lie this far from the prior mean's predictions, in rms."""
    return HyperPrior(median=0.1 * (size or 1.0), spread=2.0)


def gaussian_rows(y: Array, predictions: Array, sd: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """`Problem.rows` for independent Gaussian noise."""
    log_likelihood = -(((y - predictions) / sd) ** 2) / 2 - np.log(math.sqrt(2 * math.pi) * sd)
    return log_likelihood, predictions + sd * rng.standard_normal(predictions.shape)


def correlation(values: Values) -> float:
    """Of the noise of neighbouring rows."""
    return min(math.exp(-1 / values["memory"]), 1 - 1e-12) if "memory" in values else 0.0


def innovations(rows: Array, correlation: float) -> Array:
    """What is independent, with unit variance, in an AR(1) series of unit variance."""
    if not correlation:
        return rows
    return np.concatenate([rows[:1], (rows[1:] - correlation * rows[:-1]) / np.sqrt(1 - correlation**2)])


def _series(rows: int, correlation: float, rng: np.random.Generator) -> Array:
    """Noise of unit variance."""
    noise = rng.standard_normal(rows)
    if not correlation:
        return noise
    from scipy.signal import lfilter

    noise[1:] *= math.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], noise)


def usual_weights(data: Data) -> Array:
    """The weights, with those of the few heaviest rows cut down to the next."""
    weights = data.weigh()
    rank = len(weights) - 1 - min(_FEW_ROWS, len(weights) // _FEW_ROWS)
    return np.minimum(weights, np.partition(weights, rank)[rank])


def require_even_weights(data: Data, modes: int) -> None:
    if np.finfo(float).eps * modes * data.weigh().max() > _ROUNDING_SHARE * usual_weights(data).sum():
        raise RangeError(UNEVEN_WEIGHTS)


@kernel
def _law(predictors: Array, observed: Array, terms: Array, _flags: int) -> None:
    wide_vectors()
    f, log_sd, y = predictors[0], predictors[1], observed[0]
    for i in range(len(terms)):
        inverse = vmath.exp(-log_sd[i])
        z = (y[i] - f[i]) * inverse
        terms[i], f[i], log_sd[i] = log_sd[i] + z * z / 2, -z * inverse, 1 - z * z


class RegressionSettings(ResponseSettings, frozen=True, kw_only=True):
    noise: Scale = None
    memory: Scale = None
    """In rows: the noise of rows i and j has correlation exp(-|i - j| / memory). Without it, none."""


class Normal(Likelihood):
    SETTINGS, CURVE, LINK = RegressionSettings, "mean", "identity"
    HYPERPARAMETERS, IS_DISCRETE = ("noise", "memory"), False
    LAW = _law
    SHAPES: ClassVar[tuple[str, ...]] = ("noise",)
    TEMPLATE = """\
[model]
kind = "regression"    # y = f(x) + noise * N(0, 1)
n = 500
truth = "sin(2*pi*x)"  # or, in place of n and truth: data = "table.csv", x = "time", y = "speed"
noise = 0.5            # leave it out, and it is integrated over
basis = "cosine"
domain = [0, 1]
modes = 64
prior = "4*k**-3"      # or "matern", whose amplitude and length are integrated over
"""

    def typical(self, data: Data | None, window: Array) -> Typical:
        noise = self.median("noise")
        if data is None:
            return Typical(0.0, 1.0, self.settings.n / (noise or 1.0) ** 2, noise or 1.0)
        y = data.response
        size = float(y.std() or np.abs(y[0]) or 1.0)
        # `noise` is that of a row of weight 1, so it grows with the unit of the weights.
        weights = usual_weights(data)
        away = y - np.average(y, weights=weights)
        noise = noise or (math.sqrt(np.mean(weights * away**2)) or size) / 3
        return Typical(float(y.mean()), size, data.weigh().sum() / noise**2, noise)

    def check(self, data: Data) -> None:
        if not np.abs(data.response).max() < 1e100:
            raise RangeError(f"the column {self.settings.y!r} exceeds 1e100; rescale it")
        self.require_scatter(data, "noise")

    def defaults(self, typical: Typical) -> dict[str, Any]:
        return {"noise": HyperPrior(median=typical.noise, spread=1.5)}

    def row_data(self, data: Data) -> RowData:
        y = data.response
        return RowData([y], y, -len(y) * math.log(2 * math.pi) / 2, [0.0, -np.log(data.weigh()) / 2])

    def response(self, f: Array) -> Array:
        return f

    def residuals(self, data: Data, response: Array, values: Values) -> tuple[Array, Array]:
        scaled = np.sqrt(data.weigh()) * (data.response - response) / values["noise"]
        return innovations(scaled, correlation(values)), np.ones_like(response)

    def simulate(self, truth: TrueSum, values: Values, rng: np.random.Generator) -> Data:
        x, rho = truth.design(rng), correlation(values)
        x = x[np.argsort(x[:, 0])] if rho else x
        signal = truth(x)
        if values["noise"] < np.spacing(np.abs(signal).max()):
            raise RangeError("model.noise is below the rounding error of the simulated y; raise it")
        return Data(x, signal + values["noise"] * _series(len(x), rho, rng))

    def rows(self, data: Data, mean: Array, values: Arrays, rng: np.random.Generator) -> tuple[Array, Array]:
        """Where the noise is correlated, a row's likelihood is that given its neighbours, as `loo` needs."""
        y, sd = data.response, values["noise"] / np.sqrt(data.weigh())
        if "memory" not in values:
            return gaussian_rows(y, mean, sd, rng)
        rho = np.array([[correlation({"memory": memory})] for memory in values["memory"].ravel()])
        errors, share = np.pad((y - mean) / sd, [(0, 0), (1, 1)]), 1 + rho**2 * np.pad(np.ones(len(y) - 2), 1)
        expected = mean + sd * rho * (errors[:, :-2] + errors[:, 2:]) / share
        log_likelihood = gaussian_rows(y, expected, sd * np.sqrt((1 - rho**2) / share), rng)[0]
        return log_likelihood, mean + sd * [_series(len(y), each, rng) for each in rho.ravel()]

    def magnitudes(self, data: Data, usual: dict[str, float]) -> Iterator[Magnitude]:
        y, size, weights = data.response, spread(data.response), data.weigh()
        yield from of_column(f"column {self.settings.y!r}", y)
        usual |= {"amplitude": size, "mean_sd": size, "prior": size * size, "covariance": size * size}
        usual |= {"mean": float(np.abs(y).max()), "noise": size * math.sqrt(abs(np.median(weights)))}
        if self.settings.weights is not None:
            yield from of_column(f"column {self.settings.weights!r}", weights, centred=False)
