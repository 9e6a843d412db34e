"""A quick fit at the most probable hyperparameters, to choose a model's size and form by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.engine.approximation.centre import find_centre
from spdebayes.engine.approximation.peak import Peak, climb
from spdebayes.engine.hyper import scores_of, values_at
from spdebayes.fitting.residuals import Residuals
from spdebayes.models.functions.function_problem import FunctionProblem
from spdebayes.models.priors.bases import Series
from spdebayes.models.priors.quadrature import product
from spdebayes.models.priors.terms import Smooth

_DRAWS, _POINTS = 256, 400
TOO_SKEWED = "one length scale cannot describe that: fit the logarithm or arcsinh of x, or a shorter range"


def most_modes(problem: FunctionProblem) -> int:
    """The most that `fit` chooses."""
    return 8192 if len(problem.window) == 2 and not problem.has_closed_form else 2048


def _is_plane_pattern(problem: FunctionProblem) -> bool:
    """Whether the quadrature is a grid, whose size sets the cost."""
    return len(problem.window) == 2 and problem.data.y is None


def longer_basis(term: Smooth) -> Series:
    """The term's basis, continued until what is still left out does not matter."""
    return replace(term.series, modes=min(max(8 * term.basis.modes, 1024), 1 << 15))


def omitted_variance(term: Smooth, values: Sequence[Mapping[str, float]]) -> Array:
    """Element k is the prior variance beyond the term's first k modes, averaged over these values."""
    basis = longer_basis(term)
    return np.cumsum(np.mean([term.variance_at(each, basis) for each in values], axis=0)[::-1])[::-1]


def posterior_variance(problem: FunctionProblem, theta: Array) -> float:
    """Of f where the data are, and where they say more than usual: its lower quartile over the rows."""
    rows = np.random.default_rng(0).permutation(len(problem.x))[:_POINTS]
    f = problem.latent(theta, problem.x[rows])
    if problem.likelihood.IS_NORMALISED:
        f -= f.mean(1, keepdims=True)
    return float(np.quantile(f.var(0), 0.25))


def omitted_share(problem: FunctionProblem, term: Smooth, theta: Array, values: Mapping[str, float]) -> float:
    """The variance of the omitted modes, relative to the posterior's."""
    return omitted_variance(term, [values])[term.basis.modes] / posterior_variance(problem, theta)


@dataclass(frozen=True, eq=False)
class QuickFit:
    problem: FunctionProblem
    peak: Peak
    mode: Array
    draws: Array
    """(draws, mode), from the Gaussian approximation at the peak."""

    @classmethod
    def of(
        cls, problem: FunctionProblem, start: Mapping[str, float], near: "QuickFit | None" = None
    ) -> "QuickFit":
        """The problem keeps the peak, so that its sampler need not look for it again."""
        rng = np.random.default_rng(0)
        scores, free = scores_of(problem.free, start), problem.free
        if problem.has_closed_form:
            problem.peaks = [
                peak := climb(lambda s: problem.closed_form(values_at(free, s)).log_scale, scores)
            ]
            target = problem.closed_form(values_at(free, peak.scores))
            normals = rng.standard_normal((target.dimension, _DRAWS))
            return cls(problem, peak, target.theta(target.mean), target.theta(normals).T)
        if _is_plane_pattern(problem) and (quadrature := problem.quadrature()):
            quadrature.refine(0)
        centre = find_centre(problem.declare(), scores, None if near is None else near.carried_to(problem))
        if not (np.isfinite(centre.peak.height) and np.isfinite(centre.quadratic.block).all()):
            raise InputError(f"the data are too concentrated in part of the range of x; {TOO_SKEWED}")
        problem.centre = centre
        return cls(problem, centre.peak, centre.theta, centre.draws(rng, _DRAWS).T)

    def carried_to(self, other: FunctionProblem) -> Array:
        """The mode's coefficients in another problem's basis."""
        basis = other.terms[0].series
        middles = [(np.arange(count) + 0.5) / count for count in basis.shape]
        x = basis.domain[:, 0] + product(middles) * basis.sides
        f = self.problem.basis.synthesise(self.mode, x) + self.problem.settings.mean - other.settings.mean
        return other.pinned(basis.project(x, f / len(x)))

    def trim_quadrature(self) -> None:
        """Start the sampler on the coarsest rule that is accurate on these draws. It checks again."""
        if (quadrature := self.problem.quadrature()) is None or not _is_plane_pattern(self.problem):
            return
        while quadrature.level < 3 and quadrature.reduction_error(self.draws[:16].T, self.values()) > 0.006:
            quadrature.refine(quadrature.level + 1)

    def values(self, shift: Array | float = 0.0) -> dict[str, float]:
        return self.problem.medians | values_at(self.problem.free, self.peak.scores + shift)

    @property
    def plausible(self) -> list[dict[str, float]]:
        """Hyperparameters that span their posterior."""
        return [self.values(sign * 1.5 * axis) for axis in self.peak.root.T for sign in (1, -1)] or [
            self.values()
        ]

    @cached_property
    def residuals(self) -> Residuals:
        return Residuals.of(self.problem, self.mode[None], self.values())
