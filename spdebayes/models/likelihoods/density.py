"""Density estimation: the rows are independent, with a density proportional to exp(f(x)) on the window."""

from dataclasses import replace

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.target import LANES
from spdebayes.kernels.calls import VALUE
from spdebayes.models.forward.point_values import PointValues
from spdebayes.models.forward.rules import integrate_window
from spdebayes.models.functions.data import Data
from spdebayes.models.functions.exponential import ExponentialProblem
from spdebayes.models.functions.settings import PatternSettings, Typical
from spdebayes.models.functions.truth import Truth
from spdebayes.models.priors.smooth import starts_constant
from spdebayes.models.problem import Curve


class Density(ExponentialProblem):
    SETTINGS = PatternSettings
    CURVE = "density"
    NORMALISED = True
    MARGIN = 0.1
    TEMPLATE = """\
[model]
kind = "density"       # the density is proportional to exp(f(x))
n = 1000
truth = "cos(2*pi*x)"  # or, in place of n and truth: data = "table.csv", x = "waiting"
basis = "cosine"
domain = [0, 1]
modes = 64
prior = "4*k**-3"      # or "matern", whose amplitude and length are integrated over
"""

    def typical(self, data: Data | None) -> Typical:
        return Typical(0.0, 2.0, self.n)

    def pinned(self, terms: Array) -> Array:
        """A constant cancels from the density; left free, it would never contract."""
        if starts_constant(self.basis):
            terms[0] *= 1e-16
        return terms

    def simulate(self, function: Truth, rng: np.random.Generator) -> Data:
        return Data(function.scatter(rng, int(self.n)))

    def base_measure(self) -> float:
        return 0.0

    def log_integral(self, theta: Array) -> Array:
        """Of e**f over the window, for draws (..., mode), on a rule finer than the sampler's."""
        rule = integrate_window(self.basis, self.window, self.level + (4 if len(self.window) == 1 else 1))
        columns = np.zeros((self.basis.modes, theta[..., 0].size))
        columns[: theta.shape[-1]] = theta.reshape(-1, theta.shape[-1]).T
        nothing = np.zeros(self.basis.modes)
        potential = PointValues(self.basis, rule, self.LINK, self.settings.mean, nothing, 1.0, 2).potential
        return potential.in_tiles(columns, LANES, VALUE)[0].reshape(theta.shape[:-1])

    def curves(self, theta: Array, x: Array | None = None) -> list[Curve]:
        (curve,) = super().curves(theta, x)
        mean, log_total = self.settings.mean, self.log_integral(theta)[..., None]
        inside = np.all(
            np.abs(self.points(curve.x) - self.window.mean(1)) <= np.diff(self.window).T * (0.5 + 1e-9), 1
        )
        truth = None
        if self.function and curve.truth is not None:
            truth = (
                inside * np.exp(curve.truth - mean - self.function.log_mean_exp) / np.diff(self.window).prod()
            )
        return [replace(curve, values=inside * np.exp(curve.values - log_total), truth=truth)]
