"""A log-Gaussian Cox process: the points are a Poisson process of intensity exp(f(x)) on the window."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.extremes import RangeError
from spdebayes.core.limits import MAX_ROWS
from spdebayes.engine.hyper import Values
from spdebayes.kernels import nodes
from spdebayes.models.function_data import Data
from spdebayes.models.function_settings import PatternSettings, Typical
from spdebayes.models.likelihoods.likelihood import ExponentialLikelihood
from spdebayes.models.polygon_data import polygon_of
from spdebayes.models.priors.truth import TrueSum


class PointProcess(ExponentialLikelihood):
    SETTINGS = PatternSettings
    CURVE = "intensity"
    IS_MAP = True
    CUMULANT = nodes.exponential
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

    def typical(self, data: Data | None, window: Array) -> Typical:
        polygon = polygon_of(self.settings)
        area = np.diff(window).prod() * (polygon.share if polygon else 1)
        return Typical(float(np.log(self.settings.n / area)), 1.0, self.settings.n)

    def simulate(self, truth: TrueSum, values: Values, rng: np.random.Generator) -> Data:
        log_count = truth.log_integral()
        if log_count > np.log(MAX_ROWS):
            raise RangeError(f"model.truth and n give more than the limit of {MAX_ROWS} points; lower them")
        return Data(truth.scatter(rng, rng.poisson(np.exp(log_count))))
