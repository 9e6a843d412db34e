"""What a contraction study of a diffusion measures: sigma**2 and the drift in L2[alpha, beta].

For a smoothness s >= 2 the posterior contracts like n**(-s / (2s + 3)) and n**(-(s - 1) / (2s + 3)), up to
powers of ln n (Nickl and Soehl, Ann. Statist. 45, 2017).
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spdebayes.analysis.diffusion import arguments
from spdebayes.analysis.diffusion.spectral_estimator import WINDOW, CosineMoments, most_terms
from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, UnreliableError
from spdebayes.models.diffusion.diffusion_problem import Diffusion
from spdebayes.models.diffusion.piecewise import Interval, quadrature
from spdebayes.models.problem import Problem

SIGMA, DRIFT = "sigma^2", "drift"
RIVAL = "Gobet-Hoffmann-Reiss"


@dataclass(frozen=True, eq=False)
class _Window:
    """One simulated data set, and a quadrature rule on [alpha, beta]."""

    problem: Diffusion
    x: Array
    root_weights: Array

    @cached_property
    def truth(self) -> dict[str, Array]:
        process = self.problem.true_process
        assert process is not None
        return {SIGMA: process.sigma(self.x) ** 2, DRIFT: process.drift(self.x)}

    def residuals(self, name: str, values: Array) -> Array:
        return (values - self.truth[name]) * self.root_weights

    @cached_property
    def rival_errors(self) -> dict[str, float]:
        """Each at the J that is best in hindsight, which no user could choose."""
        problem, errors = self.problem, dict.fromkeys(self.truth, math.inf)
        interval = problem.domain.interval
        path = arguments.unit_path(problem.series.x[:: problem.settings.lag], interval)
        moments = CosineMoments.of(path, problem.lag, interval, most_terms(len(path)))
        for terms in range(2, len(moments.gram) + 1):
            with suppress(UnreliableError):
                found = moments.estimate(terms, self.x)
                for name, values in ((SIGMA, found.sigma_squared), (DRIFT, found.drift)):
                    errors[name] = min(errors[name], float(np.linalg.norm(self.residuals(name, values))))
        return errors


@dataclass(frozen=True, eq=False)
class CurveNorm:
    name: str
    exponent: float | None
    """Of n in the theorem's rate, where the theorem applies."""
    rival: str | None
    """The estimator to compare with. It needs walls."""
    window: _Window

    def residuals(self, theta: Array) -> Array:
        """(draws, points): the Euclidean norm of a row is that draw's distance from the truth."""
        curves = {curve.name: curve.values for curve in self.window.problem.curves(theta, self.window.x)}
        return self.window.residuals(
            self.name, curves["sigma"] ** 2 if self.name == SIGMA else curves["drift"]
        )

    def rival_error(self) -> float:
        """Infinite if the estimator gives no answer on these data."""
        return self.window.rival_errors[self.name] if self.rival else math.nan


def norms(problem: Problem, window: Interval = WINDOW) -> list[CurveNorm]:
    """The norms of sigma**2, unless it is known, and of the drift. `window` is in shares of the interval."""
    if not isinstance(problem, Diffusion) or not problem.simulated:
        raise InputError("these norms need a simulated diffusion; give model.sigma and model.drift")
    shares = arguments.ends("study.window", window)
    if shares[0] < 0 or shares[1] > 1:
        raise InputError(f"study.window is {list(shares)}; give shares of the interval, from 0 to 1")
    alpha, beta = np.interp(shares, (0, 1), problem.domain.interval)
    x, weights = quadrature(max(32, problem.fields.finest), 4, (alpha, beta))
    measured, rival = _Window(problem, x, np.sqrt(weights)), None if problem.domain.periodic else RIVAL
    if problem.settings.known_sigma is not None:
        return [CurveNorm(DRIFT, None, rival, measured)]
    s = problem.settings.smoothness
    return [
        CurveNorm(name, -order / (2 * s + 3) if s >= 2 else None, rival, measured)
        for name, order in ((SIGMA, s), (DRIFT, s - 1))
    ]
