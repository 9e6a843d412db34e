"""The families whose log-likelihood is theta . statistic less a sum, or an integral, of A(f)."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.target import Target
from spdebayes.kernels.calls import VALUE
from spdebayes.models.functions.data import Data
from spdebayes.models.functions.kernels import EXPONENTIAL
from spdebayes.models.functions.likelihood import Likelihood
from spdebayes.models.functions.problem import FunctionProblem
from spdebayes.models.functions.rules import Rule, integrate_window, reduce_data
from spdebayes.models.functions.settings import is_stationary
from spdebayes.models.priors import with_law


class ExponentialProblem(FunctionProblem):
    """Its potential runs on a small rule, whose `level` of refinement the sampler may raise."""

    LINK: ClassVar[int] = EXPONENTIAL
    NORMALISED: ClassVar[bool] = False
    """Whether the potential holds n ln S in place of the sum S."""

    level: int
    _likelihood: Likelihood | None
    _constant: float

    @abstractmethod
    def base_measure(self) -> float:
        """The part of the log-likelihood that does not depend on f."""

    def take(self, data: Data) -> None:
        super().take(data)
        # Errors grow with the information in each mode, and with the size of the last modes.
        density = (
            data.weigh(data.exposure if data.y is None else np.maximum(data.y, 1)).sum() / self.basis.modes
        )
        self.refine(int(density > 100) + int(density > 3000) + is_stationary(self.settings))

    def refine(self, level: int) -> None:
        self.level, self._likelihood = level, None

    def _rule(self, level: int) -> Rule:
        data = self.data
        if data.y is None:
            return integrate_window(self.basis, self.window, level)
        return reduce_data(self.basis, data.x, data.weigh(data.exposure), level)

    @property
    def likelihood(self) -> Likelihood:
        if self._likelihood is None:
            events, mean = self.data.weigh(self.data.y), self.settings.mean
            statistic, rows = self.basis.project(self.x, events), len(self.x) * self.NORMALISED
            self._likelihood = Likelihood(
                self.basis, self._rule(self.level), self.LINK, mean, statistic, rows, self.level
            )
            self._constant = self.base_measure() + mean * events.sum()
        return self._likelihood

    def full_potential(self, theta: Array) -> Array:
        """(points,): the potential at theta (modes, points) over every row, or on a much finer quadrature."""
        data = self.data
        rule = self._rule(self.level + 2) if data.y is None else Rule(data.x, data.weigh(data.exposure))
        return replace(self.likelihood, rule=rule).sum_at(theta)

    def reduction_error(self, theta: Array) -> float:
        """The sd of the log-likelihood's error over draws (modes, points).

        Over posterior draws, it bounds the error of any posterior mean, in posterior standard deviations.
        """
        theta = np.ascontiguousarray(theta)
        return float(np.std(self.likelihood.potential(theta, VALUE)[0] - self.full_potential(theta), ddof=1))

    def target_at(self, values: Mapping[str, float]) -> Target:
        likelihood, variance = self.likelihood, self.variance_at(values)
        target = Target(
            np.zeros_like(variance),
            variance,
            likelihood.potential,
            mobility=variance / self.n,
            log_scale=self._constant,
            hessian=likelihood.hessian,
            fold=likelihood.fold if likelihood.is_dense else None,
        )
        return with_law(target, self.settings.law)

    def fisher(self) -> Array | None:
        return None if self.truth is None else self.likelihood.hessian(self.truth)


def log_factorials(counts: Array) -> Array:
    from scipy.special import gammaln

    return gammaln(counts + 1)
