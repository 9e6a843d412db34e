"""One point of a study: its model, its pilot, and the figures of each simulated data set."""

import math
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spdebayes.analysis.drift import ORDERS
from spdebayes.analysis.exact import DistanceLaw
from spdebayes.analysis.studies.chains import Chains, Posterior, Tuning
from spdebayes.analysis.studies.norms import Norm, Sobolev, make_norm
from spdebayes.analysis.studies.plan import Point
from spdebayes.analysis.studies.theory import Theory, theory_of
from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError
from spdebayes.core.limits import require_memory
from spdebayes.engine.sampler import Summary
from spdebayes.models import from_spec
from spdebayes.models.problem import GaussianLaw, Problem

_PILOTS = 3
_KL_DRAWS = 4096
_PILOT, _REPLICATE = range(2)
_DATA, _CHAINS, _KL = range(3)
_POWERS = np.array(ORDERS)[:, None] / 2
_USERS_CODE = threading.RLock()
"""A user's Python may hold state, so it is never run from two threads at once."""


@dataclass(frozen=True)
class Pilot:
    """What the data sets of one point share. It depends on the spec alone."""

    modes: int
    closed: tuple[bool, ...]
    """For each norm, whether a data set's radius has a closed form."""
    theory: tuple[Theory, ...]
    tuning: Tuning
    omitted_share: float
    pinned: bool
    """Whether the model has no further modes, and the data determine even its last."""
    notes: tuple[str, ...]


def record_type(norms: int, draws: int) -> np.dtype:
    """What is kept of one data set. A figure that does not apply is NaN."""
    of_norm = [
        ("radius", float),  # where it has a closed form
        ("distances", float, (draws,)),  # where it has none
        ("moments", float, (len(ORDERS),)),
        ("map_error", float),
        ("mean_error", float),
        ("rival_error", float),
        ("mass", float),  # of the ball about the mean that reaches the truth; with a closed form, 0 or 1
    ]
    return np.dtype([("ess", float), ("kl", float), ("norms", of_norm, (norms,))])


class Experiment:
    def __init__(self, point: Point, stored: Arrays | None = None) -> None:
        """With `stored`, a user's model is rebuilt without running its code, which is enough for theory."""
        self.point, self.is_users = point, point.spec.model.get("kind") == "python"
        with self._lock(self.is_users):
            self.problem = problem = from_spec(point.spec, stored)
            potential = problem.target().potential if stored is None else None
        self.chains = Chains(problem, point.spec.sampler, point.delta)
        self.thread_safe = potential is None or potential.thread_safe
        self.norms = [make_norm(name, problem, point.window) for name in point.norms]
        if point.kl and getattr(problem, "free", None):
            raise InputError(
                "study.kl needs one Laplace Gaussian; fix the model's hyperparameters, or drop it"
            )
        # A user who names a sampler wants to see that sampler.
        law = problem.exact() if point.spec.sampler.kind == "auto" else None
        self.closed = tuple(law is not None and isinstance(norm, Sobolev) for norm in self.norms)
        self._balls: dict[int, tuple[Array, float]] = {}

    @staticmethod
    def _lock(needed: bool) -> AbstractContextManager[Any]:
        return _USERS_CODE if needed else nullcontext()

    def _simulate(self, *key: int) -> Problem:
        with self._lock(self.is_users or not self.thread_safe):
            return self.problem.redraw(np.random.default_rng(self.point.seed(*key, _DATA)))

    def theory(self) -> tuple[Theory, ...]:
        return tuple(theory_of(self.point, self.problem, norm) for norm in self.norms)

    def pilot(self, go_on: Callable[[], None]) -> Pilot:
        theory, tuning = self.theory(), Tuning()
        for attempt in range(_PILOTS):
            go_on()
            problem = self._simulate(_PILOT, attempt)
            if all(self.closed):
                law = problem.exact()
                assert law is not None
                variance = law.covariance if law.covariance.ndim == 1 else np.diag(law.covariance)
                summary = Summary(True, (), law.mean, np.sqrt(variance))
                break
            with self._lock(not self.thread_safe):
                tuning, summary = self.chains.tune(problem, self.point.seed(_PILOT, attempt, _CHAINS))
            if summary.converged:
                # Where one data set was too hard, none may skip its own warm-up and search for rival modes.
                tuning = Tuning(thin=tuning.thin) if attempt else tuning
                break
        share, pinned = self._truncation(problem, summary)
        return Pilot(len(summary.mean), self.closed, theory, tuning, share, pinned, problem.notes)

    def _truncation(self, problem: Problem, summary: Summary) -> tuple[float, bool]:
        """The omitted modes' share of the mean squared distance in H, and whether every mode is pinned."""
        if problem.truth is None or not summary.converged or len(problem.prior_variance) != len(summary.sd):
            return 0.0, False
        omitted = problem.omitted()
        share = omitted / (omitted + np.sum(summary.sd**2 + (summary.mean - problem.truth) ** 2))
        pinned = not omitted and summary.sd.min() ** 2 < problem.prior_variance.min() / 2
        return float(share), bool(pinned)

    def measure(
        self, replicates: range, tuning: Tuning, go_on: Callable[[], None]
    ) -> tuple[Array, str | None]:
        """The records of these data sets, and why the first that did not converge failed."""
        kind = record_type(len(self.norms), 0 if all(self.closed) else self.chains.count)
        require_memory(
            len(replicates) * kind.itemsize, "a part's distances", "raise delta or lower sampler.ess"
        )
        records = np.full((len(replicates), kind.itemsize // 8), np.nan).view(kind)[:, 0]
        failure = tuning.failure
        for record, replicate in zip(records, () if failure else replicates, strict=False):
            go_on()
            with self._lock(not self.thread_safe):
                failure = self._measure(replicate, tuning, record) or failure
        return records, failure

    def _measure(self, replicate: int, tuning: Tuning, record: Any) -> str | None:
        problem, posterior = self._simulate(_REPLICATE, replicate), None
        if not all(self.closed):
            posterior = self.chains.sample(problem, self.point.seed(_REPLICATE, replicate, _CHAINS), tuning)
            if not posterior.summary.converged:
                return posterior.summary.reasons[0]
            best = posterior.most_probable()
            theta = posterior.theta if best is None else np.vstack([posterior.theta, best])
        record["ess"] = math.inf if posterior is None else posterior.summary.ess or len(posterior.theta)
        law = problem.exact() if any(self.closed) else None
        for index, (norm, figures) in enumerate(zip(self.norms, record["norms"], strict=True)):
            if self.closed[index]:
                assert law is not None and isinstance(norm, Sobolev)
                self._in_closed_form(index, norm, problem, law, figures)
            else:
                assert posterior is not None
                _from_draws(norm, norm.residuals(problem, theta), len(posterior.theta), figures)
            figures["rival_error"] = norm.rival_error(problem)
        if self.point.measures_kl(replicate):
            record["kl"] = self._divergence(problem, posterior, replicate)
        return None

    def _in_closed_form(
        self, index: int, norm: Sobolev, problem: Problem, law: GaussianLaw, figures: Any
    ) -> None:
        distance = DistanceLaw.of(law, problem.truth, norm.omitted, norm.order)
        ball = self._balls.get(index)
        if ball is None or not np.array_equal(ball[0], distance.variance):
            centred = replace(distance, offset=np.zeros_like(distance.offset), omitted=norm.omitted_spread)
            ball = self._balls[index] = distance.variance, centred.radius(self.point.delta)
        error = math.sqrt(distance.offset @ distance.offset + norm.omitted_error)
        figures["radius"], figures["mass"] = distance.radius(self.point.delta), error > ball[1]
        figures["moments"] = [distance.moment(p) for p in ORDERS]
        figures["map_error"] = figures["mean_error"] = error

    def _divergence(self, problem: Problem, posterior: Posterior | None, replicate: int) -> float:
        """KL(posterior | Laplace); infinite where the two overlap too little for an estimate."""
        from spdebayes.analysis.laplace import laplace_error

        seed = self.point.seed(_REPLICATE, replicate, _KL)
        found = laplace_error(problem, posterior.sampler if posterior else None, draws=_KL_DRAWS, seed=seed)
        return found.kl.estimate if found.reliable else math.inf


def _from_draws(norm: Norm, residuals: Array, count: int, figures: Any) -> None:
    """`residuals` has a row for each of `count` draws, then one for the MAP if there is one."""
    squares = norm.squares(residuals)
    if len(residuals) > count:
        figures["map_error"] = math.sqrt(squares[count] + norm.omitted_error)
    squares, mean = squares[:count] + norm.omitted, residuals[:count].mean(0)
    figures["distances"][:count] = np.sqrt(squares)
    unit = squares.max() or 1.0
    figures["moments"] = math.sqrt(unit) * ((squares / unit) ** _POWERS).mean(1) ** (0.5 / _POWERS[:, 0])
    spread, error = norm.squares(residuals[:count] - mean), float(norm.squares(mean))
    if norm.is_euclidean and count > 1:
        # The draws' mean is closer to them, and further from the truth, than the posterior's own.
        spread *= count / (count - 1)
        error = max(error - spread.mean() / count, 0.0)
    figures["mean_error"] = math.sqrt(error + norm.omitted_error)
    figures["mass"] = np.count_nonzero(spread + norm.omitted_spread < error + norm.omitted_error) / count
