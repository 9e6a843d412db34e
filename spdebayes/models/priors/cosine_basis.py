"""The cosine basis, whose sums cost less than a general basis's."""

from functools import cached_property

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels.compile import kernel
from spdebayes.kernels.cosines import cosine_series, cosine_sums, cosine_table
from spdebayes.models.priors.bases import Series

_FEW = 16
"""Up to this many draws, summing each series costs less than tabulating the basis."""


@kernel
def _products(moments: Array, first: Array, second: Array, norms: Array) -> Array:
    """(modes, modes) from moments[p, q], the sums of cos(p pi u) cos(q pi v)."""
    gram = np.empty((len(norms), len(norms)))
    for k in range(len(norms)):
        for j in range(len(norms)):
            p, q = first[k] + first[j], second[k] + second[j]
            r, s = abs(first[k] - first[j]), abs(second[k] - second[j])
            total = moments[p, q] + moments[p, s] + moments[r, q] + moments[r, s]
            gram[k, j] = norms[k] * norms[j] * total / 4
    return gram


class Cosines(Series):
    def axis(self, u: Array, modes: int) -> Array:
        return cosine_table(np.cos(np.pi * u), modes).T

    def moments(self, x: Array, weights: Array, shape: tuple[int, ...]) -> Array:
        if len(shape) == 2:
            return super().moments(x, weights, shape)
        z = np.cos(np.pi * self.unit(x)[:, 0])
        return cosine_sums(z, np.require(weights, float, ["C", "W"]), shape[0])[:, None]

    def synthesise(self, theta: Array, x: Array) -> Array:
        if len(self.domain) > 1 or theta.size > _FEW * self.modes:
            return super().synthesise(theta, x)
        rows = np.require(theta.reshape(-1, self.modes), float, ["C", "W"])
        return cosine_series(rows, np.cos(np.pi * self.unit(x)[:, 0])).reshape(*theta.shape[:-1], len(x))

    @cached_property
    def norms(self) -> Array:
        """(modes,): the factor in front of each product of cosines."""
        return np.sqrt(2.0) ** np.count_nonzero(self.indices, axis=0)

    def gram(self, x: Array, weights: Array) -> Array:
        """Products of cosines are sums of cosines, so the matrix is Toeplitz plus Hankel in the moments."""
        moments = self.moments(x, weights, tuple(2 * top - 1 for top in self.shape))
        moments[1:] /= np.sqrt(2)
        moments[:, 1:] /= np.sqrt(2)
        second = self.indices[1] if len(self.domain) == 2 else np.zeros_like(self.indices[0])
        return _products(moments, self.indices[0].copy(), second.copy(), self.norms)
