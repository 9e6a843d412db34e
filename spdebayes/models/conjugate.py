"""A Gaussian prior with a quadratic log-likelihood: the posterior and its evidence in closed form."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.engine.laws import Law, with_law
from spdebayes.engine.loop import create
from spdebayes.engine.sampler import Hint, Job, Sampler, SamplerSettings
from spdebayes.engine.samplers.lattice import Lattice
from spdebayes.engine.target import Potential, Target
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.calls import VALUE
from spdebayes.kernels.compile import kernel
from spdebayes.models.functions.settings import require_gaussian
from spdebayes.models.priors.covariance import correlated
from spdebayes.models.problem import GaussianLaw


@kernel
def _quadratic(x: Array, gradient: Array, value: Array, data: Array, _layout: Array, flags: int) -> None:
    """x . (information x / 2 - score). data: score, information."""
    wide_vectors()
    modes, lanes = x.shape
    np.dot(data[modes : modes + modes * modes].reshape(modes, modes), x, gradient)
    value[0] = 0.0
    for k in range(modes):
        score = data[k]
        for lane in range(lanes if flags & VALUE else 0):
            value[0, lane] += x[k, lane] * (gradient[k, lane] / 2 - score)
        for lane in range(lanes):
            gradient[k, lane] -= score


@dataclass(frozen=True, eq=False)
class Conjugate:
    """theta = mean + root w with w ~ N(0, I), under the log-likelihood

    constant + h . score - h . information h / 2,    h = theta - mean.
    """

    root: Array
    """A square root of Q: a matrix, or its diagonal."""
    information: Array
    score: Array
    constant: float
    mean: Array | float = 0.0

    def _scaled(self, w: Array) -> Array:
        return self.root[:, None] * w if self.root.ndim == 1 else self.root @ w

    @cached_property
    def _whitened(self) -> tuple[Array, Array]:
        """The information and the score in w."""
        if self.root.ndim == 1:
            return self.information * np.outer(self.root, self.root), self.root * self.score
        return self.root.T @ self.information @ self.root, self.score @ self.root

    def _shifted(self, h: Array) -> Array:
        return h + np.reshape(self.mean, (-1, 1))

    def target(self, n: float, law: Law = "gaussian") -> Target:
        return self.standard() if law == "gaussian" else with_law(self.unreduced(n), law)

    def standard(self) -> Target:
        """The posterior as N(0, I) and a triangular map, for the cost of one Cholesky factor."""
        from scipy.linalg import cholesky, solve_triangular

        information, score = self._whitened
        # Rounding must not make the matrix indefinite when the data are almost exact.
        precision = information + np.diag(1 + 4e-16 * len(score) * np.diag(information))
        factor = cholesky(precision.T, overwrite_a=True, check_finite=False)
        along = solve_triangular(factor, score, trans="T", check_finite=False)

        def transform(z: Array) -> Array:
            columns = np.moveaxis(z + along[:, None], -2, 0)
            w = solve_triangular(factor, columns.reshape(len(along), -1), check_finite=False)
            return np.moveaxis(self._shifted(self._scaled(w)).reshape(columns.shape), 0, -2)

        log_scale = self.constant + float(along @ along / 2 - np.log(np.diag(factor)).sum())
        return Target(np.zeros_like(along), np.ones_like(along), log_scale=log_scale, transform=transform)

    def unreduced(self, n: float | None = None) -> Target:
        """The prior alone as the Gaussian, for the SPDE or for a change of its law."""
        mean = np.zeros_like(self.score) + self.mean
        score = self.score + self.information @ mean
        target = Target(
            mean,
            self.root**2,
            Potential.of(_quadratic, [score, self.information]),
            mobility=None if n is None else self.root**2 / n,
            log_scale=self.constant - float(mean @ (score + self.score)) / 2,
            hessian=lambda _x: self.information,
        )
        if self.root.ndim == 1:
            return target
        return replace(correlated(target, self.root, n), hessian=lambda _w: self._whitened[0])

    def law(self) -> GaussianLaw:
        target = self.standard()
        mean = target.theta(target.mean)
        spread = target.theta(np.eye(len(mean))) - mean[:, None]
        return GaussianLaw(mean, spread @ spread.T)


def conjugate_sampler(
    problem: Any, settings: SamplerSettings, seed: np.random.SeedSequence, threads: int, hint: Hint | None
) -> Sampler:
    """Exact draws for a problem with `conjugate(values)` and `free`, unless the settings ask for chains."""
    law, medians = problem.settings.law, problem.conjugate({})
    if problem.free:
        require_gaussian(law, problem.free)
        job = Job(medians.standard(), settings, seed, threads, problem.truth)
        return Lattice(job, problem.free, lambda values: problem.conjugate(values).standard())
    if settings.kind == "auto" and settings.start is None and settings.reference is None:
        target = medians.target(problem.n, law)
    elif medians.root.ndim == 2 and (settings.kind == "spde" or settings.start not in (None, "map", "prior")):
        key = "kind = 'spde'" if settings.kind == "spde" else "start"
        raise InputError(f"sampler.{key} needs a diagonal prior; write forward in the prior's eigenvectors")
    else:
        target = with_law(medians.unreduced(problem.n), law)
    return create(Job(target, settings, seed, threads, problem.truth, problem._start(settings, target), hint))
