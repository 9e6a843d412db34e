"""The families whose log-likelihood is theta . statistic less a sum, or an integral, of A(f)."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.engine.laws import with_law
from spdebayes.engine.loop import create
from spdebayes.engine.sampler import Hint, Sampler, SamplerSettings
from spdebayes.engine.samplers.centring import Centre
from spdebayes.engine.target import Target
from spdebayes.engine.threads import single_blas
from spdebayes.kernels.calls import VALUE
from spdebayes.kernels.nodes import EXPONENTIAL
from spdebayes.models.forward.point_values import PointValues
from spdebayes.models.forward.rules import Quadrature, integrate_window, product, reduce_data
from spdebayes.models.functions.data import Data
from spdebayes.models.functions.function_problem import FunctionProblem
from spdebayes.models.functions.guard import DRAWS, GuardedJoint, GuardedMetropolis, tolerance
from spdebayes.models.functions.settings import is_stationary, require_gaussian

_MOST_NODES = 1 << 18
"""A window's quadrature is not refined beyond this."""


class ExponentialProblem(FunctionProblem):
    """Its potential runs on a small rule, whose `level` of refinement the sampler may raise."""

    LINK: ClassVar[int] = EXPONENTIAL
    NORMALISED: ClassVar[bool] = False
    """Whether the potential holds n ln S in place of the sum S."""

    centre: Centre | None = None
    """Where the hyperparameters' posterior lies, if the caller has already looked."""
    level: int
    _likelihood: PointValues | None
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

    def _rule(self, level: int) -> Quadrature:
        data = self.data
        if data.y is None:
            return integrate_window(self.basis, self.window, level)
        return reduce_data(self.basis, data.x, data.weigh(data.exposure), level)

    def _statistic(self, events: Array) -> Array:
        """The sum of the basis over the events, each averaged over the cell that it was rounded to.

        Taken as exact, a few repeated values would reward spikes of any height.
        """
        if not any(steps := getattr(self.settings, "rounding", None) or ()):
            return self.basis.project(self.x, events)
        if len(steps) != len(self.window):
            raise InputError(f"model.rounding has {len(steps)} step(s); give one for each axis of x")
        nodes, weights = np.polynomial.legendre.leggauss(3)
        shifts = product([nodes * step / 2 for step in steps])
        shares = product([weights / 2] * len(steps)).prod(1)
        parts = [self.basis.project(np.clip(self.x + shift, *self.window.T), events) for shift in shifts]
        return shares @ np.array(parts)

    @property
    def likelihood(self) -> PointValues:
        if self._likelihood is None:
            events, mean = self.data.weigh(self.data.y), self.settings.mean
            statistic, rows = self._statistic(events), len(self.x) * self.NORMALISED
            self._likelihood = PointValues(
                self.basis, self._rule(self.level), self.LINK, mean, statistic, rows, self.level
            )
            self._constant = self.base_measure() + mean * events.sum()
        return self._likelihood

    def full_potential(self, theta: Array) -> Array:
        """(points,): the potential at theta (modes, points) over every row, or on a much finer quadrature."""
        data = self.data
        rule = self._rule(self.level + 2) if data.y is None else Quadrature(data.x, data.weigh(data.exposure))
        finer = replace(self.likelihood, rule=rule)
        return finer.potential(theta, VALUE)[0] if finer.is_tensor else finer.sum_at(theta)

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

    def can_refine(self) -> bool:
        return len(self.likelihood.rule.nodes) < _MOST_NODES or self.data.y is not None

    def sampler(
        self,
        settings: SamplerSettings,
        seed: np.random.SeedSequence,
        threads: int = 1,
        hint: Hint | None = None,
    ) -> Sampler:
        require_gaussian(self.settings.law, self.free)

        def arguments(given: SamplerSettings = settings) -> tuple:
            job = self._job(given, seed, threads, hint)
            return (job, self.free, self.variance_at, self.centre) if self.free else (job,)

        guarded = GuardedJoint if self.free else GuardedMetropolis
        is_spde = settings.kind == "spde" and not self.free
        if is_spde or settings.warmup is not None or (settings.chains or DRAWS) < DRAWS:
            # These chains give too few posterior draws before they count, so others do the checking.
            allowed = tolerance(settings, settings.chains or 1024)
            pilot = guarded(self, lambda: arguments(SamplerSettings(chains=32)), allowed)
            with single_blas():
                for _ in pilot.warm_up():
                    pass
            if is_spde:
                return create(*arguments())
            return guarded(self, arguments, allowed, pilot.error)
        return guarded(self, arguments)

    def fisher(self) -> Array | None:
        return None if self.truth is None else self.likelihood.hessian(self.truth)


def log_factorials(counts: Array) -> Array:
    from scipy.special import gammaln

    return gammaln(counts + 1)
