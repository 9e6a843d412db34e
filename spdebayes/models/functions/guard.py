"""Samplers that check a problem's quadrature on posterior draws, and refine it until it does not matter."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.engine.sampler import SamplerSettings, Summary
from spdebayes.engine.samplers.joint import Joint
from spdebayes.engine.samplers.metropolis import DEFAULT_ESS, Metropolis

if TYPE_CHECKING:
    _Base = Metropolis
else:
    _Base = object

DRAWS = 16
_SHARE = 0.2
"""Of a standard error: the most that the quadrature may move a posterior mean."""
_LAST_LEVEL = 9


class Refinable(Protocol):
    level: int

    def refine(self, level: int) -> None: ...

    def reduction_error(self, theta: Array) -> float: ...

    def can_refine(self) -> bool: ...


def tolerance(settings: SamplerSettings, chains: int) -> float:
    """For the sd of the log-likelihood's error, which bounds every mean's error in posterior sd."""
    draws = max(settings.ess or 0, chains * (settings.draws or 0)) or DEFAULT_ESS
    return _SHARE / math.sqrt(max(draws, 400))


class _Guard(_Base):
    """Mixed into a sampler. `arguments` gives that sampler's, for the problem's present level.

    `error` is not a number until the check has been made.
    """

    def __init__(
        self,
        problem: Refinable,
        arguments: Callable[[], tuple],
        allowed: float = 0.0,
        error: float = math.nan,
    ) -> None:
        self.problem, self.arguments, self.error = problem, arguments, error
        self._renew()
        self.allowed = allowed or tolerance(self.job.settings, self.chains)

    def _theta(self) -> Array:
        return self.theta_points() if isinstance(self, Joint) else self.job.target.theta(self.points())

    def _renew(self) -> None:
        super().__init__(*self.arguments())

    def warm_up(self) -> Iterator[None]:
        yield from super().warm_up()
        while math.isnan(self.error):
            points, problem = self._theta(), self.problem
            with np.errstate(all="ignore"):
                error = problem.reduction_error(points[:, :: max(1, points.shape[1] // DRAWS)][:, :DRAWS])
            if error <= self.allowed or problem.level >= _LAST_LEVEL or not problem.can_refine():
                self.error = math.inf if math.isnan(error) else error
                return
            problem.refine(problem.level + 1 + (not error < 30 * self.allowed))
            self._renew()
            yield from super().warm_up()

    def summary(self) -> Summary:
        summary = super().summary()
        if not self.error > self.allowed:
            return summary
        reason = (
            f"the finest quadrature still errs by {self.error:.2g} in the log-likelihood; "
            "use a smoother basis or prior, or fewer modes"
        )
        return replace(summary, converged=False, reasons=(*summary.reasons, reason))

    def tuning(self) -> Arrays:
        own = {"quadrature_level": np.asarray(self.problem.level), "quadrature_error": np.asarray(self.error)}
        return {**super().tuning(), **own}

    def restore(self, tuning: Arrays, state: Arrays) -> None:
        self.error = float(tuning["quadrature_error"])
        if (level := int(tuning["quadrature_level"])) != self.problem.level:
            self.problem.refine(level)
            self._renew()
        super().restore(tuning, state)


class GuardedMetropolis(_Guard, Metropolis):
    pass


class GuardedJoint(_Guard, Joint):
    pass
