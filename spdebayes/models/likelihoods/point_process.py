"""A log-Gaussian Cox process: the points are a Poisson process of intensity exp(f(x)) on the window."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.extremes import RangeError
from spdebayes.core.limits import MAX_ROWS
from spdebayes.models.functions.data import Data
from spdebayes.models.functions.exponential import ExponentialProblem
from spdebayes.models.functions.settings import PatternSettings, Typical
from spdebayes.models.functions.truth import Truth


class Points(ExponentialProblem):
    SETTINGS = PatternSettings
    CURVE = "intensity"
    TEMPLATE = """\
[model]
kind = "points"        # a Poisson process; its intensity is exp(f(x)) times n over the window's size
n = 500
truth = "sin(2*pi*x)"  # or, in place of n and truth: data = "table.csv", x = ["east", "north"]
basis = "cosine"
domain = [0, 1]        # the region that was searched; [[0, 1], [0, 1]] for a rectangle
modes = 64
prior = "4*k**-3"      # or "matern", whose amplitude and length are integrated over
"""

    def typical(self, data: Data | None) -> Typical:
        return Typical(float(np.log(self.n / np.diff(self.window).prod())), 1.0, self.n)

    def response(self, f: Array) -> Array:
        return np.exp(f)

    def simulate(self, function: Truth, rng: np.random.Generator) -> Data:
        log_count = self.settings.mean + function.log_mean_exp + np.log(np.diff(self.window).prod())
        if log_count > np.log(MAX_ROWS):
            raise RangeError(f"model.truth and n give more than the limit of {MAX_ROWS} points; lower them")
        return Data(function.scatter(rng, rng.poisson(np.exp(log_count))))

    def base_measure(self) -> float:
        return 0.0
