"""Regression: y = f(x) + noise * N(0, 1) / sqrt(weight). Given the hyperparameters it has a closed form."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.core.extremes import RangeError
from spdebayes.core.limits import require_memory
from spdebayes.engine.hyper import Peak, climb, scores_of, values_at
from spdebayes.engine.sampler import Hint, Job, Sampler, SamplerSettings
from spdebayes.engine.samplers.lattice import Lattice
from spdebayes.engine.target import Target
from spdebayes.models.conjugate import Conjugate, conjugate_sampler
from spdebayes.models.forward.normal_equations import Sums
from spdebayes.models.functions.data import Data
from spdebayes.models.functions.function_problem import FunctionProblem
from spdebayes.models.functions.settings import LogNormal, ResponseSettings, Scale, Typical
from spdebayes.models.functions.truth import Truth
from spdebayes.models.problem import GaussianLaw

UNEVEN_WEIGHTS = "some weights are so large that the other rows are lost to rounding; lower them"
_FEW_ROWS = 10
"""A curve can pass through so many rows, whatever their weight."""
_ROUNDING_SHARE = 0.01
"""Of the information in the other rows, that the rounding error of the heaviest may reach."""


def usual_weights(data: Data) -> Array:
    """The weights, with those of the few heaviest rows cut down to the next."""
    weights = data.weigh()
    rank = len(weights) - 1 - min(_FEW_ROWS, len(weights) // _FEW_ROWS)
    return np.minimum(weights, np.partition(weights, rank)[rank])


class RegressionSettings(ResponseSettings, frozen=True, kw_only=True):
    noise: Scale = None
    memory: Scale = None
    """In rows: the noise of rows i and j has correlation exp(-|i - j| / memory). Without it, none."""


class Regression(FunctionProblem):
    SETTINGS = RegressionSettings
    CURVE = "mean"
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

    peaks: Sequence[Peak]
    """Maxima of the hyperparameters' posterior that are known already."""

    def typical(self, data: Data | None) -> Typical:
        noise = getattr(self.settings.noise, "median", self.settings.noise)
        if data is None or data.y is None:
            return Typical(0.0, 1.0, self.n / (noise or 1.0) ** 2, noise or 1.0)
        spread = float(data.y.std() or np.abs(data.y[0]) or 1.0)
        # `noise` is that of a row of weight 1, so it grows with the unit of the weights.
        weights = usual_weights(data)
        away = data.y - np.average(data.y, weights=weights)
        noise = noise or (math.sqrt(np.mean(weights * away**2)) or spread) / 3
        return Typical(float(data.y.mean()), spread, data.weigh().sum() / noise**2, noise)

    def check(self, data: Data) -> None:
        assert data.y is not None
        if not np.abs(data.y).max() < 1e100:
            raise RangeError(f"the column {self.settings.y!r} exceeds 1e100; rescale it")
        if np.ptp(data.y) == 0 and not isinstance(self.settings.noise, float):
            raise InputError(
                f"the column {self.settings.y!r} is constant, so it has no noise; give model.noise"
            )

    def defaults(self, typical: Typical) -> dict[str, Any]:
        return {"noise": LogNormal(median=typical.noise, spread=1.5)}

    def correlation(self, values: Mapping[str, float]) -> float:
        """Of the noise of neighbouring rows."""
        memory = values.get("memory", self.medians.get("memory"))
        return 0.0 if memory is None else min(math.exp(-1 / memory), 1 - 1e-12)

    def simulate(self, function: Truth, rng: np.random.Generator) -> Data:
        x, rho = self.uniform(rng), self.correlation({})
        noise = rng.standard_normal(len(x))
        if rho:
            from scipy.signal import lfilter

            noise[1:] *= math.sqrt(1 - rho**2)
            x, noise = x[np.argsort(x[:, 0])], lfilter([1], [1, -rho], noise)
        signal = self.settings.mean + function(x)
        if self.medians["noise"] < np.spacing(np.abs(signal).max()):
            raise RangeError("model.noise is below the rounding error of the simulated y; raise it")
        return Data(x, signal + self.medians["noise"] * noise)

    def take(self, data: Data) -> None:
        super().take(data)
        require_memory(64.0 * self.basis.modes**2, "the posterior covariance", "use fewer modes")
        rounding = np.finfo(float).eps * self.basis.modes * data.weigh().max()
        if rounding > _ROUNDING_SHARE * usual_weights(data).sum():
            raise RangeError(UNEVEN_WEIGHTS)
        self.sums, self.peaks = Sums(self.basis, data.x, self.y - self.settings.mean, data.weigh()), ()

    def conjugate(self, values: Mapping[str, float]) -> Conjugate:
        noise = values.get("noise", self.medians["noise"])
        return self.sums.conjugate(self.variance_at(values), noise, self.correlation(values))

    def target_at(self, values: Mapping[str, float]) -> Target:
        if self.free and self.settings.law == "gaussian" and max(self.n, 128) < 0.8 * self.basis.modes:
            values = {**self.medians, **values}
            shape, key = self.variance_at({**values, "amplitude": 1.0}), values.get("length", 0.0)
            return self.sums.by_rows(
                self.variance_at(values), key, shape, values["noise"], self.correlation(values)
            )
        return self.conjugate(values).target(self.n, self.settings.law)

    def climb(self, start: Mapping[str, float]) -> Peak:
        """The nearest maximum of the free hyperparameters' posterior."""
        free = self.free
        return climb(lambda scores: self.target_at(values_at(free, scores)).log_scale, scores_of(free, start))

    def sampler(
        self,
        settings: SamplerSettings,
        seed: np.random.SeedSequence,
        threads: int = 1,
        hint: Hint | None = None,
    ) -> Sampler:
        if not self.free or self.settings.law != "gaussian":
            return conjugate_sampler(self, settings, seed, threads, hint)
        job = Job(self.target_at({}), settings, seed, threads, self.truth)
        return Lattice(job, self.free, self.target_at, self._find_peaks)

    def _find_peaks(self) -> Sequence[Peak]:
        """Fast variation can be read as noise or as signal, and each reading has its own peak."""
        starts: list[dict[str, float]] = [] if self.peaks else [{}]
        if "length" in self.medians and (starts or self.basis.modes <= 256):
            starts.append({"length": self.medians["length"] / 10, "noise": self.medians["noise"] / 3})
        return [*self.peaks, *map(self.climb, starts)]

    def exact(self) -> GaussianLaw | None:
        return None if self.free or self.settings.law != "gaussian" else self.conjugate({}).law()

    def fisher(self) -> Array | None:
        return self.conjugate({}).information
