"""A run, in memory or in a file: its draws, its verdict, and the problem and chains behind them."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from spdebayes.analysis.datatree import to_datatree
from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, UnreliableError
from spdebayes.core.results import PRIVATE, Result
from spdebayes.engine.loop import MORE_TIME, THETA
from spdebayes.engine.sampler import Sampler, Summary
from spdebayes.engine.select import select
from spdebayes.engine.threads import thread_count
from spdebayes.io.record import UNFINISHED, Record
from spdebayes.io.spec import Spec
from spdebayes.models import family, from_spec
from spdebayes.models.problem import Problem


def _is_cut_short(record: Record) -> bool:
    """Whether the run holds fewer draws than its spec fixes."""
    settings, layout = record.header.spec.sampler, record.layout
    return not layout.draws or layout.draws < (settings.draws or 0) * (settings.thin or 1) // layout.thin


def _with_resume(record: Record, text: str) -> str:
    """A message about a run that stopped early offers `resume` too, if this run can be resumed."""
    if record.path is None or "`resume`" in text or not text.endswith((MORE_TIME, UNFINISHED)):
        return text
    options = family(record.header.spec.model["kind"]).resume_options_for(record.header.observed)
    return text if options is None else f"{text}, or go on with `resume{options}`"


@dataclass(frozen=True, repr=False, eq=False)
class Run(Result):
    """Draws are there whatever the verdict; posterior summaries raise UnreliableError unless it converged."""

    path: Path | None
    model: str
    kind: str
    chains: int
    draws: int
    thin: int
    """Iterations from one stored draw to the next."""
    modes: int
    stored_modes: int
    converged: bool
    reasons: tuple[str, ...]
    findings: tuple[str, ...]
    notes: tuple[str, ...]
    diagnostics: Summary
    record: Record = field(metadata=PRIVATE)
    live: Problem | None = field(default=None, metadata=PRIVATE)
    """The problem itself, if this process made the run."""

    @classmethod
    def of(cls, record: Record, problem: Problem | None = None) -> "Run":
        spec, layout, summary = record.header.spec, record.layout, record.summary
        notes = record.header.notes
        if record.finished and _is_cut_short(record):
            notes += (
                _with_resume(
                    record, f"the time limit ended the run before all its draws were made; {MORE_TIME}"
                ),
            )
        return cls(
            path=record.path,
            model=spec.model["kind"],
            kind=spec.sampler.kind,
            chains=layout.chains,
            draws=record.arrays[THETA].shape[1],
            thin=layout.thin,
            modes=len(summary.mean),
            stored_modes=layout.modes,
            converged=summary.converged,
            reasons=tuple(_with_resume(record, reason) for reason in summary.reasons),
            findings=summary.findings,
            notes=notes,
            diagnostics=summary,
            record=record,
            live=problem,
        )

    @property
    def reliable(self) -> bool:
        """The trajectories of the SPDE are its answer, whether or not they reach the posterior."""
        if self.kind == "spde":
            return self.record.finished and not _is_cut_short(self.record)
        return self.summary.reliable

    @property
    def summary(self) -> Summary:
        return self.diagnostics

    @property
    def spec(self) -> Spec:
        """As resolved."""
        return self.record.header.spec

    @property
    def theta(self) -> Any:
        """(chain, draw, mode)."""
        return self.record.arrays[THETA]

    @property
    def distance(self) -> Any:
        """(chain, draw): the norm of theta less `centre`, over the simulated modes."""
        return self.posterior["distance"]

    def _group(self, name: str) -> dict[str, Any]:
        arrays = self.record.arrays.items()
        return {key.removeprefix(f"{name}/"): array for key, array in arrays if key.startswith(f"{name}/")}

    @property
    def posterior(self) -> dict[str, Any]:
        return self._group("posterior")

    @property
    def hyperparameter_names(self) -> list[str]:
        return [name for name in self.posterior if name not in ("theta", "distance", "time")]

    @property
    def stats(self) -> dict[str, Any]:
        return self._group("sample_stats")

    @cached_property
    def time(self) -> Array | None:
        """The time of each draw in SPDE (5)."""
        return self.record.time()

    @cached_property
    def tuning(self) -> dict[str, Array]:
        return dict(self.record.tuning())

    @property
    def start(self) -> Array | None:
        """Where the chains of the SPDE began, unless at draws from the prior."""
        return self.tuning.get("start")

    @property
    def centre(self) -> Array | None:
        """What distances are from: the truth, or without one the posterior mean."""
        return self.tuning.get("centre")

    @property
    def first_stationary_draw(self) -> int:
        return self.summary.first_stationary_draw(self.thin)

    def require_converged(self) -> None:
        if not self.converged:
            raise UnreliableError(f"the run has not converged: {'. '.join(self.reasons)}")

    @property
    def mean(self) -> Array:
        """The posterior mean of every mode."""
        self.require_converged()
        return self.summary.mean

    @property
    def sd(self) -> Array:
        """The posterior standard deviation of every mode."""
        self.require_converged()
        return self.summary.sd

    def subsample(self, name: str = "theta", most: int = 4000) -> Array:
        """About `most` stationary draws of a posterior variable, spread evenly: (draws, ...).

        Every variable gives the same draws. This asks for no verdict.
        """
        first, chains = self.first_stationary_draw, min(self.chains, most)
        stride = max(1, (self.draws - first) * chains // most)
        values = np.asarray(self.posterior[name][:chains, first + stride - 1 :: stride])
        return values.reshape(values.shape[0] * values.shape[1], *values.shape[2:])

    def problem(self, model: Any = None, processes: int = 1) -> Problem:
        """The problem, from the stored spec and data. A user's `model` has to be given to evaluate it."""
        if self.live is not None and model is None:
            return self.live
        return from_spec(self.spec, self.record.header.observed, model, processes)

    def to_datatree(self, model: Any = None, draws: int | None = None) -> Any:
        """An `xarray.DataTree` for ArviZ, whose groups hold the same draws: at most `draws` in all.

        A model with rows adds `log_likelihood` and `posterior_predictive`. If it is a user's, and is not at
        hand or given as `model`, the draws are those whose predictions the run kept.
        """
        if not self.draws:
            raise InputError(f"the run has no draws: {'. '.join(self.reasons)}")
        if model is not None:
            self.sampler(model)  # which refuses a model that did not make the run
        return to_datatree(self.record, self.problem(model), draws)

    def sampler(self, model: Any = None, threads: int | None = None) -> Sampler:
        """A copy of the chains as the run left them."""
        sampler = select(
            self.problem(model), self.record.header.requested, self.spec.sampler_seed, thread_count(threads)
        )
        sampler.restore(self.record.tuning(), self.record.state())
        return sampler
