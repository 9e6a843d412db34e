"""A function model with Gaussian noise, which given the hyperparameters has a closed form."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.limits import require_memory
from spdebayes.engine.approximation.quadratic import Quadratic
from spdebayes.engine.declaration import Declaration
from spdebayes.engine.hyper import Values
from spdebayes.engine.target import Target
from spdebayes.models.forward.linear_maps import quadratic_target
from spdebayes.models.forward.normal_equations import Sums
from spdebayes.models.function_data import Data
from spdebayes.models.functions.function_problem import FunctionProblem
from spdebayes.models.likelihoods.normal import correlation, require_even_weights, with_free_noise


class Regression(FunctionProblem):
    def take(self, data: Data) -> None:
        super().take(data)
        require_memory(64.0 * self.basis.modes**2, "the posterior covariance", "use fewer modes")
        require_even_weights(data, self.basis.modes)
        self.sums, self.peaks = Sums(self.basis, data.x, data.response - self.settings.mean, data.weigh()), ()

    def _misfit(self, values: Values) -> Quadratic:
        values = {**self.medians, **values}
        return self.sums.misfit(values["noise"], correlation(values))

    @property
    def has_closed_form(self) -> bool:
        return self.settings.law == "gaussian"

    def closed_form(self, values: Values) -> Target:
        variance = self.variance_at(values)
        if self.free and len(self.terms) == 1 and max(self.n, 128) < 0.8 * self.basis.modes:
            values = {**self.medians, **values}
            shape, key = self.variance_at({**values, "amplitude": 1.0}), values.get("length", 0.0)
            return self.sums.by_rows(variance, key, shape, values["noise"], correlation(values))
        return self._misfit(values).posterior(variance)

    def other_starts(self) -> Sequence[Values]:
        """Fast variation can be read as noise or as signal, and each reading has its own peak."""
        if "length" not in self.medians or (self.peaks and self.basis.modes > 256):
            return ()
        return [{"length": self.medians["length"] / 10, "noise": self.medians["noise"] / 3}]

    def declare(self) -> Declaration:
        free, variance, noise = {h.name for h in self.free}, self.prior_variance, self.medians["noise"]
        is_scaled = "noise" in free and "memory" not in free
        rho = correlation(self.medians)
        misfit = self.sums.squares(1.0, rho) if is_scaled else self._misfit({})
        declared = self._declared(quadratic_target(misfit, np.zeros_like(variance), variance, self.n))
        if is_scaled:
            return with_free_noise(declared, noise, len(self.x), self.sums.normaliser(rho))
        if "memory" not in free:
            return declared
        varying = self.sums.varying(noise, self.medians["memory"])
        target = replace(declared.target, potential=varying.held({}), log_scale=0.0)
        return replace(declared, target=target, varying=varying)

    def fisher(self) -> Array | None:
        return self._misfit({}).block
