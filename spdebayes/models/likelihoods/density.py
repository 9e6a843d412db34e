"""Density estimation: the rows are independent, with a density proportional to exp(f(x)) on the window."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.hyper import Values
from spdebayes.kernels import nodes
from spdebayes.models.density_weights import Weighting
from spdebayes.models.function_data import Data
from spdebayes.models.function_settings import Column, PatternSettings, Typical
from spdebayes.models.likelihoods.likelihood import ExponentialLikelihood
from spdebayes.models.priors.truth import TrueSum


class DensitySettings(PatternSettings, frozen=True, kw_only=True):
    weights: Column | None = None
    weighting: Weighting | None = None
    """How the weights are read. By default `density_weights` decides."""


class Density(ExponentialLikelihood):
    SETTINGS = DensitySettings
    CURVE = "density"
    CUMULANT = nodes.exponential
    IS_NORMALISED = True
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

    def typical(self, data: Data | None, window: Array) -> Typical:
        return Typical(0.0, 2.0, self.settings.n)

    def simulate(self, truth: TrueSum, values: Values, rng: np.random.Generator) -> Data:
        return Data(truth.scatter(rng, int(self.settings.n)))
