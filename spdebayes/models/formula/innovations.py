"""Gaussian noise that is both uneven and correlated, as independent rows.

With errors e = y - f and rho = exp(-1 / memory), the innovation e[i] - rho e[i - 1] has the variance
noise[i]**2 (1 - rho**2). A row's predictors are f[i] - usual f[i - 1], ln noise, ln memory and f[i - 1]. With
`usual` close to rho the last hardly matters, so the first holds all that the data say of f.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.latent.design import Run
from spdebayes.kernels import vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.compile import kernel
from spdebayes.models.likelihoods.likelihood import RowData

SHAPES = ("noise", "memory")


@kernel
def law(predictors: Array, observed: Array, terms: Array, _flags: int) -> None:
    wide_vectors()
    f, log_sd, log_memory, f_before = predictors[0], predictors[1], predictors[2], predictors[3]
    y, y_before, usual = observed[0], observed[1], observed[2]
    for i in range(len(terms)):
        rate = vmath.exp(-log_memory[i])
        rho = vmath.exp(-rate) if usual[i] > 0 else 0.0
        innovation, left = y[i] - rho * y_before[i] - f[i] - (usual[i] - rho) * f_before[i], 1 - rho * rho
        pull = innovation * vmath.exp(-2 * log_sd[i]) / left
        terms[i] = log_sd[i] + (vmath.log(left) + pull * innovation) / 2
        log_memory[i] = (
            rho * rate * (pull * (f_before[i] - y_before[i]) + (pull * innovation - 1) * rho / left)
        )
        f[i], log_sd[i], f_before[i] = -pull, 1 - pull * innovation, (rho - usual[i]) * pull


@dataclass(frozen=True, eq=False)
class Innovations:
    weights: Array
    usual_memory: float

    @property
    def _usual(self) -> float:
        return max(math.exp(-1 / self.usual_memory), 1e-9)

    @property
    def _carried(self) -> Array:
        """The factor on the row before, which allows for the weights. The first row has none."""
        return np.append(0.0, np.sqrt(self.weights[:-1] / self.weights[1:]))

    def predictors(self, f: Array) -> tuple[Array, Array]:
        """The first and the last."""
        before = self._carried * np.roll(f, 1)
        return f - self._usual * before, before

    def runs(self, runs: Sequence[Run]) -> list[Run]:
        """The same as a design, from that of f."""
        before = [run.lagged().times(self._carried) for run in runs]
        less = [run.times(np.full(len(self.weights), -self._usual)) for run in before]
        return [*runs, *less, *(replace(run, predictor=3) for run in before)]

    def row_data(self, rows: RowData) -> RowData:
        """From those of independent noise."""
        guess, before = self.predictors(rows.observed[0])
        observed = [rows.observed[0], before, self._usual * (self._carried > 0)]
        return RowData(observed, guess, rows.constant, [*rows.offsets, 0.0, 0.0], law)
