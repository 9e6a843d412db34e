"""Regression: y = f(x) + noise * N(0, 1) / sqrt(weight). Given the hyperparameters it has a closed form."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.core.limits import require_memory
from spdebayes.engine.sampler import Hint, Sampler, SamplerSettings
from spdebayes.engine.target import Target
from spdebayes.models.conjugate import Conjugate, conjugate_sampler
from spdebayes.models.functions.data import Data
from spdebayes.models.functions.problem import FunctionProblem
from spdebayes.models.functions.settings import LogNormal, ResponseSettings, Scale, Typical
from spdebayes.models.functions.truth import Truth
from spdebayes.models.problem import GaussianLaw


class RegressionSettings(ResponseSettings, frozen=True, kw_only=True):
    noise: Scale = None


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

    def typical(self, data: Data | None) -> Typical:
        noise = getattr(self.settings.noise, "median", self.settings.noise)
        if data is None or data.y is None:
            return Typical(0.0, 1.0, self.n / (noise or 1.0) ** 2)
        spread = float(data.y.std() or np.abs(data.y[0]) or 1.0)
        return Typical(float(data.y.mean()), spread, data.weigh().sum() / (noise or spread / 3) ** 2)

    def check(self, data: Data) -> None:
        assert data.y is not None
        if not np.abs(data.y).max() < 1e100:
            raise InputError(f"the column {self.settings.y!r} exceeds 1e100; rescale it")
        if np.ptp(data.y) == 0 and not isinstance(self.settings.noise, float):
            raise InputError(
                f"the column {self.settings.y!r} is constant, so it has no noise; give model.noise"
            )

    def defaults(self, typical: Typical) -> dict[str, Any]:
        return {"noise": LogNormal(median=float(np.sqrt(self.n / typical.information)), spread=1.5)}

    def simulate(self, function: Truth, rng: np.random.Generator) -> Data:
        x = self.uniform(rng)
        return Data(x, self.settings.mean + function(x) + self.medians["noise"] * rng.standard_normal(len(x)))

    def take(self, data: Data) -> None:
        super().take(data)
        require_memory(48.0 * self.basis.modes**2, "the posterior covariance", "use fewer modes")
        weights, centred = data.weigh(), self.y - self.settings.mean
        self.gram, self.score = (
            self.basis.gram(data.x, weights),
            self.basis.project(data.x, weights * centred),
        )
        self.squares, self.log_weights = float(weights @ centred**2), float(np.log(weights).sum())

    def conjugate(self, values: Mapping[str, float]) -> Conjugate:
        precision = values.get("noise", self.medians["noise"]) ** -2
        constant = (
            self.n * np.log(precision / (2 * np.pi)) + self.log_weights - precision * self.squares
        ) / 2
        return Conjugate(
            np.sqrt(self.variance_at(values)), precision * self.gram, precision * self.score, constant
        )

    def target_at(self, values: Mapping[str, float]) -> Target:
        return self.conjugate(values).target(self.n, self.settings.law)

    def sampler(
        self,
        settings: SamplerSettings,
        seed: np.random.SeedSequence,
        threads: int = 1,
        hint: Hint | None = None,
    ) -> Sampler:
        return conjugate_sampler(self, settings, seed, threads, hint)

    def exact(self) -> GaussianLaw | None:
        return None if self.free or self.settings.law != "gaussian" else self.conjugate({}).law()

    def fisher(self) -> Array | None:
        return self.gram / self.medians["noise"] ** 2
