"""A sparse design matrix, whose rows each touch a few runs of neighbouring coefficients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels.latent.rows import Design as Packed


@dataclass(frozen=True, eq=False)
class Run:
    """Row i adds values[i] @ theta[starts[i] : starts[i] + width] to a predictor."""

    starts: Array
    values: Array
    """(rows, width)."""
    predictor: int = 0

    def moved(self, coefficients: Array | int) -> "Run":
        return replace(self, starts=self.starts + coefficients)

    def times(self, factors: Array) -> "Run":
        """With a factor for each row."""
        return replace(self, values=self.values * factors[:, None])

    def lagged(self) -> "Run":
        """Each row becomes the one before it. The first stays."""
        before = np.maximum(np.arange(len(self.starts)) - 1, 0)
        return replace(self, starts=self.starts[before], values=self.values[before])


@dataclass(frozen=True, eq=False)
class Design:
    runs: Sequence[Run]

    @property
    def rows(self) -> int:
        return len(self.runs[0].starts)

    @cached_property
    def packed(self) -> Packed:
        """As the kernels take it."""
        places = np.cumsum([0, *(run.values.size for run in self.runs)])
        lines = [(run.predictor, run.values.shape[1], at) for run, at in zip(self.runs, places, strict=False)]
        starts = np.concatenate([run.starts for run in self.runs], dtype=np.int64)
        return np.array(lines, np.int64), starts, np.concatenate([run.values.ravel() for run in self.runs])

    def matrix(self, size: int) -> Any:
        """(rows, size), as a sparse array of SciPy's. The predictors are not told apart."""
        from scipy import sparse

        columns = np.hstack([run.starts[:, None] + np.arange(run.values.shape[1]) for run in self.runs])
        values, ends = (
            np.hstack([run.values for run in self.runs]),
            columns.shape[1] * np.arange(self.rows + 1),
        )
        return sparse.csr_array((values.ravel(), columns.ravel(), ends), (self.rows, size))

    def values(self, theta: Array) -> Array:
        """(..., rows): the sum of all runs, for coefficients (..., size)."""
        if theta.ndim == 1:  # not worth a matrix
            return np.sum(
                [
                    run.values[:, k] * theta[run.starts + k]
                    for run in self.runs
                    for k in range(run.values.shape[1])
                ],
                axis=0,
            )
        return (self.matrix(theta.shape[-1]) @ theta.T).T
