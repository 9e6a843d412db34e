"""Skewed targets whose laws are known by quadrature."""

from dataclasses import dataclass

import numpy as np

from spdebayes.engine import loop
from spdebayes.engine.posterior import Posterior
from spdebayes.engine.sampler import Job, SamplerSettings
from spdebayes.engine.samplers.langevin import Langevin
from spdebayes.engine.samplers.metropolis import Metropolis
from spdebayes.engine.target import Potential, Target
from spdebayes.kernels import calls, vmath
from spdebayes.kernels.compile import kernel


@kernel
def poisson(x, gradient, value, data, layout, flags):
    """sum of exposure exp(x) - count x; NaN below the wall. Data: wall, exposures, counts."""
    value[:] = 0.0
    for k in range(len(x)):
        row = value[k if len(value) > 1 else 0]
        exposure, count = data[1 + k], data[1 + len(x) + k]
        for i in range(x.shape[1]):
            rate = exposure * vmath.exp(x[k, i]) if x[k, i] > data[0] else np.nan
            row[i] += rate - count * x[k, i]
            gradient[k, i] = rate - count


@kernel
def mixed(x, gradient, value, data, layout, flags):
    """The wrapped potential of A x."""
    own, shape, inner_data, inner_layout = calls.unwrap(data, layout)
    matrix = own.reshape(shape[0], len(x))
    slope = np.empty((shape[0], x.shape[1]))
    calls.evaluate(matrix @ x, slope, value, inner_data, inner_layout, flags)
    gradient[:] = matrix.T @ slope


@dataclass
class Levels:
    """Independent Poisson levels `axes @ x`, under a prior N(mean, variance) for every x."""

    counts: tuple
    exposure: float = 1.0
    mean: float = 0.7
    variance: float = 4.0
    wall: float = -np.inf
    axes: np.ndarray | None = None

    def target(self, **traits):
        size = len(self.counts)
        potential = Potential.of(poisson, [self.wall, np.full(size, self.exposure), self.counts], **traits)
        if self.axes is not None:
            potential, size = potential.wrap(mixed, [self.axes], [size]), self.axes.shape[1]
        return Target(np.full(size, self.mean), np.full(size, self.variance), potential, np.full(size, 0.1))

    def laws(self):
        """A grid, and each level's probabilities on it."""
        grid = np.linspace(max(self.wall, -40), 12, 200_001)
        means = np.full(len(self.counts), self.mean) if self.axes is None else self.mean * self.axes.sum(1)
        log = np.outer(self.counts, grid) - self.exposure * np.exp(grid)
        log -= (grid - means[:, None]) ** 2 / (2 * self.variance)
        weights = np.exp(log - log.max(1, keepdims=True))
        return grid, weights / weights.sum(1, keepdims=True)

    def levels(self, theta):
        return theta if self.axes is None else theta @ self.axes.T

    def worst_error(self, theta):
        """Of the levels' first three moments in draws (chain, draw, mode), in standard errors."""
        grid, weights = self.laws()
        levels = self.levels(theta)
        return max(np.abs(z_score(levels**p, weights @ grid**p)).max() for p in (1, 2, 3))


def z_score(values, exact):
    """Of the mean of values (chain, draw, ...), with its error from the spread of the chains."""
    means = values.mean(1)
    return (means.mean(0) - exact) / means.std(0, ddof=1) * np.sqrt(len(means))


class Declared(Posterior):
    def __init__(self, declaration, closed=None):
        self.declaration, self.free, self.closed = declaration, declaration.free, closed

    def declare(self):
        return self.declaration

    @property
    def has_closed_form(self):
        return self.closed is not None

    def closed_form(self, values):
        return self.closed({h.name: h.median for h in self.free} | values)


def orthonormal(rows, columns):
    return np.linalg.qr(np.random.default_rng(0).standard_normal((columns, rows)))[0].T


def sampler(target, seed=0, threads=1, at=None, **settings):
    job = Job(target, SamplerSettings(**settings), np.random.SeedSequence(seed), threads, start=at)
    return Langevin(job) if job.settings.kind == "spde" else Metropolis(job)


def draws(target, **options):
    result = loop.draw(sampler(target, **options))
    return result.arrays[loop.THETA], result.summary
