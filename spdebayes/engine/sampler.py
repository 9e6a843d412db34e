"""What the run loop asks of a sampler, and what it gets back."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Literal

import numpy as np
from msgspec import Meta

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.limits import MAX_CHAINS, MAX_DRAWS
from spdebayes.core.results import HIDDEN, PRIVATE, Result
from spdebayes.core.settings import Positive, Settings
from spdebayes.engine.approximation.gaussian import Gaussian
from spdebayes.engine.hyper import Hyperparameter
from spdebayes.engine.target import Target


class SamplerSettings(Settings, frozen=True, kw_only=True):
    """The [sampler] table. What is left out is chosen so that the answer is right."""

    kind: Literal["auto", "spde", "pcn", "mala", "hmc"] = "auto"
    scheme: Literal["exponential", "euler"] | None = None
    reference: Literal["fitted", "prior"] | None = None
    chains: Annotated[int, Meta(ge=1, le=MAX_CHAINS)] | None = None
    step: Positive | None = None
    warmup: Annotated[int, Meta(ge=0, le=MAX_DRAWS)] | None = None
    draws: Annotated[int, Meta(ge=1, le=MAX_DRAWS)] | None = None
    thin: Annotated[int, Meta(ge=1, le=MAX_DRAWS)] | None = None
    start: str | float | list[float] | None = None
    ess: Annotated[float, Meta(gt=0, le=MAX_DRAWS)] | None = None
    least_ess: Annotated[float, Meta(gt=0, le=MAX_DRAWS)] | None = None
    """Raises the default ESS. Unlike `ess`, it leaves every other check of a default run in force."""
    max_time: Positive | None = None


@dataclass(frozen=True, repr=False)
class Summary(Result):
    """A sampler's verdict, and the moments of every mode of theta over every draw."""

    converged: bool = field(metadata=HIDDEN)
    reasons: tuple[str, ...] = field(metadata=HIDDEN)
    """Why it has not converged, each with its remedy."""
    mean: Array = field(metadata=PRIVATE)
    sd: Array = field(metadata=PRIVATE)
    ess: float | None = None
    """The least effective sample size, over all outputs and their squared deviations."""
    rhat: float | None = None
    nested_rhat: float | None = None
    acceptance: float | None = None
    divergences: int | None = None
    stuck_chains: int | None = None
    non_finite: int | None = None
    """Proposals refused because the density or its gradient was not finite."""
    stationary_from: int = field(default=0, metadata=HIDDEN)
    """The first iteration, counted after warm-up, whose state stands for the posterior."""
    findings: tuple[str, ...] = field(default=(), metadata=HIDDEN)
    """Ways in which the data contradict the model, each with its remedy."""

    @property
    def reliable(self) -> bool:
        return self.converged and not self.findings

    def first_stationary_draw(self, thin: int) -> int:
        """Its index among draws that are `thin` iterations apart."""
        return max(0, -(-self.stationary_from // thin) - 1)

    @classmethod
    def failed(cls, dimension: int, *reasons: str) -> "Summary":
        """The summary of chains that have no draw of the posterior."""
        return cls(False, reasons, np.full(dimension, np.nan), np.full(dimension, np.nan))


@dataclass(frozen=True)
class Hint:
    """The tuning of a similar target. It shortens warm-up; the verdict is as strict as ever."""

    step: float
    length: float
    easy: bool
    """The first reference needed no adjusting."""


@dataclass(frozen=True, eq=False)
class Job:
    """What a sampler is made from."""

    target: Target
    settings: SamplerSettings
    seed: np.random.SeedSequence
    threads: int = 1
    centre: Array | None = None
    """The theta that distances are from: by default the posterior mean, as warm-up estimates it."""
    start: Array | None = None
    """The x that all chains start at, unless `settings.start` is "map" or "prior"."""
    hint: Hint | None = None
    gaussian: Gaussian | None = None
    """A first reference, which spares the search for the MAP."""
    rivals: Array | None = None
    """With it, any other modes that matter: x (dimension, rivals)."""

    @property
    def usable_threads(self) -> int:
        return self.threads if self.target.potential is None or self.target.potential.thread_safe else 1


class Sampler(ABC):
    """Chains that can be advanced, saved and restored. Their bits never depend on threads or block sizes.

    The run loop exhausts `warm_up`, then calls `advance` until `iterations` reaches `wanted()`, and asks
    `review` whether to go on. A sampler is saved as `tuning` and `state`.
    """

    job: Job
    settings: SamplerSettings
    """As resolved, once warm."""
    chains: int
    dimension: int
    """Of theta."""
    iterations: int
    """Made since warm-up ended."""
    scalars: tuple[str, ...]
    """What each draw holds beside theta, as "group/name", such as "posterior/distance"."""

    hint: Hint | None = None
    """Once warm, what a sampler of a similar target can start from."""

    @property
    def length_is_open(self) -> bool:
        """Whether the sampler, not the user, chooses the number of draws."""
        return self.settings.draws is None

    @abstractmethod
    def warm_up(self) -> Iterator[None]:
        """Do what is left of warm-up. At each yield the sampler can be saved."""

    @abstractmethod
    def wanted(self) -> int:
        """The number of iterations at which the next `review` is due."""

    @abstractmethod
    def advance(self, iterations: int, thin: int, out: Arrays) -> None:
        """Move every chain on. Each iteration whose count is a multiple of `thin` gives a draw.

        `out` has "posterior/theta" (chain, draw, leading modes) and `scalars` (chain, draw), with room for
        just these draws. They are views whose memory runs in the order (draw, chain, mode). An older file
        has no room for the scalars that were added since.
        """

    @abstractmethod
    def review(self) -> bool:
        """Whether to go on, with a later `wanted()` or, after resetting `iterations`, a new warm-up."""

    def hurry(self) -> None:  # noqa: B027
        """Time is short: keep the draws rather than warm up again, and end a repeated warm-up now."""

    @abstractmethod
    def summary(self) -> Summary: ...

    def times(self, iterations: Array) -> Array | None:
        """The time of SPDE (5) after these numbers of iterations, if the chains follow it."""
        return None

    def log_evidence(self) -> tuple[float, float] | None:
        """With its error, if the sampler comes by it on the way."""
        return None

    @abstractmethod
    def tuning(self) -> Arrays:
        """What stays fixed between one warm-up or review and the next."""

    @abstractmethod
    def state(self) -> Arrays:
        """What `advance` changes, in arrays whose shapes it does not change."""

    @abstractmethod
    def restore(self, tuning: Arrays, state: Arrays) -> None:
        """Become the sampler that was saved."""


class ExactChains(Sampler):
    """Metropolis-corrected chains on `job.target`, about a reference Gaussian."""

    @property
    @abstractmethod
    def gaussian(self) -> Gaussian:
        """The reference, as warm-up has fitted it."""

    @abstractmethod
    def points(self) -> Array:
        """Where the chains are: x (dimension, chain)."""


def scalar_names(named: Sequence[Hyperparameter]) -> tuple[str, ...]:
    return ("posterior/distance", *(f"posterior/{h.name}" for h in named))


def next_block(iterations: int, seconds: float) -> int:
    """The next block's size, from the last: long enough to hide the overhead, short enough to stop soon."""
    return max(1, min(32 * iterations, int(0.25 * iterations / max(seconds, 1e-9))))
