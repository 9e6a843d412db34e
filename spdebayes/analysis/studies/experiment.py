"""One point of a study: its model, its pilot, and the figures of each simulated data set."""

import math
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeGuard

import numpy as np

from spdebayes.analysis.studies.chains import Chains, Sample, Tuning
from spdebayes.analysis.studies.norms import OnCurves, Sobolev, make_norm, sobolev_order
from spdebayes.analysis.studies.plan import Point
from spdebayes.analysis.studies.records import ClosedForm, empty_records, from_draws
from spdebayes.analysis.studies.theory import Theory, theory_of
from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError
from spdebayes.io.spec import load_spec
from spdebayes.models import from_spec
from spdebayes.models.infinite_sums import beyond, enough_modes
from spdebayes.models.problem import Problem
from spdebayes.models.sequence.sequence_problem import SequenceProblem

_PILOTS = 3
_KL_DRAWS = 4096
_PILOT, _REPLICATE = range(2)
_DATA, _CHAINS, _KL = range(3)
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
    enough_modes: bool
    """Whether the model chose its own truncation, so that what it omits hardly varies."""
    pinned: bool
    """Whether the model has no further modes, and the data determine even its last."""
    notes: tuple[str, ...]


def _build(point: Point, stored: Arrays | None) -> Problem:
    """Unless the user fixes the modes, there are enough for the roughest of the norms."""
    problem, order = from_spec(point.spec, stored), max(sobolev_order(name) or 0.0 for name in point.norms)
    if order > 0 and _follows_n(problem, point) and math.isfinite(problem.omitted(order)):
        series = beyond(0, problem.EXACT_TERMS)
        risk = problem.risk(problem.terms(series.k))
        with np.errstate(all="ignore"):
            modes = enough_modes(series, series.weighted(risk, order))
        if modes > problem.settings.modes:
            return from_spec(load_spec(point.spec, {"model.modes": modes}))
    return problem


def _follows_n(problem: Problem, point: Point) -> TypeGuard[SequenceProblem]:
    return (
        isinstance(problem, SequenceProblem) and not problem.finite and point.spec.model.get("modes") is None
    )


class Experiment:
    def __init__(self, point: Point, stored: Arrays | None = None) -> None:
        """With `stored`, a user's model is rebuilt without running its code, which is enough for theory."""
        self.point, self.is_users = point, point.spec.model.get("kind") == "python"
        with self._lock(self.is_users):
            self.problem = problem = _build(point, stored)
            potential = problem.target().potential if stored is None else None
        self.chains = Chains(point.spec.sampler, point.delta, partial(self._simulate, _PILOT))
        self.thread_safe = potential is None or potential.thread_safe
        self.norms = [make_norm(name, problem, point.window) for name in point.norms]
        if point.kl and problem.free:
            raise InputError(
                "study.kl needs one Laplace Gaussian; fix the model's hyperparameters, or drop it"
            )
        # A user who names a sampler wants to see that sampler.
        law = problem.exact() if point.spec.sampler.kind == "auto" else None
        self.closed = [
            ClosedForm(norm, law, point.delta) if law and isinstance(norm, Sobolev) else None
            for norm in self.norms
        ]

    @staticmethod
    def _lock(needed: bool) -> AbstractContextManager[Any]:
        return _USERS_CODE if needed else nullcontext()

    def _simulate(self, *key: int) -> Problem:
        with self._lock(self.is_users or not self.thread_safe):
            return self.problem.redraw(np.random.default_rng(self.point.seed(*key, _DATA)))

    def theory(self) -> tuple[Theory, ...]:
        return tuple(theory_of(self.point, self.problem, norm) for norm in self.norms)

    def pilot(self, go_on: Callable[[], None]) -> Pilot:
        problem, theory = self.problem, self.theory()
        if all(self.closed) and (law := problem.exact()):
            tuning = Tuning()
            sd = np.sqrt(law.covariance if law.covariance.ndim == 1 else np.diag(law.covariance))
        else:
            for pilot in range(_PILOTS):
                go_on()
                with self._lock(not self.thread_safe):
                    tuning, summary = self.chains.tune(pilot, self.point.seed(_PILOT, pilot, _CHAINS))
                if summary.converged:
                    break
            sd = summary.sd
        is_narrow = not problem.omitted() and bool(sd.min() ** 2 < problem.prior_variance.min() / 2)
        return Pilot(
            modes=len(sd),
            closed=tuple(map(bool, self.closed)),
            theory=theory,
            tuning=tuning,
            enough_modes=_follows_n(problem, self.point),
            pinned=is_narrow and problem.declare().variance_at is None,  # or a scale may have shrunk them
            notes=problem.notes,
        )

    def measure(
        self, replicates: range, tuning: Tuning, go_on: Callable[[], None]
    ) -> tuple[Array, str | None]:
        """The records of these data sets, and why the first that did not converge failed."""
        records = empty_records(
            len(replicates), len(self.norms), 0 if all(self.closed) else self.chains.count
        )
        failure = tuning.failure
        for record, replicate in zip(records, () if failure else replicates, strict=False):
            go_on()
            with self._lock(not self.thread_safe):
                self.chains.prepare(tuning)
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
        for norm, closed, figures in zip(self.norms, self.closed, record["norms"], strict=True):
            if closed:
                assert law is not None and problem.truth is not None
                closed.fill(law, problem.truth, figures)
            else:
                assert posterior is not None
                from_draws(norm, norm.residuals(problem, theta), len(posterior.theta), figures)
                if (
                    isinstance(norm, OnCurves)
                    and problem.truth is not None
                    and (omitted := problem.omitted())
                ):
                    # Curves stop at the simulated modes, so the truncation is judged in the norm of H.
                    square = np.sum((posterior.theta - problem.truth) ** 2) / len(posterior.theta)
                    figures["omitted_share"] = omitted / (omitted + square)
            figures["rival_error"] = norm.rival_error(problem)
        if self.point.measures_kl(replicate):
            record["kl"] = self._divergence(problem, posterior, replicate)
        return None

    def _divergence(self, problem: Problem, posterior: Sample | None, replicate: int) -> float:
        """KL(posterior | Laplace); infinite where the two overlap too little for an estimate."""
        from spdebayes.analysis.laplace_error.error import laplace_error

        seed = self.point.seed(_REPLICATE, replicate, _KL)
        found = laplace_error(problem, posterior.sampler if posterior else None, draws=_KL_DRAWS, seed=seed)
        return found.kl.estimate if found.reliable else math.inf
