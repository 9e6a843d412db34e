"""What a family of models provides: one posterior, given its settings and its data."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError
from spdebayes.core.extremes import Magnitude, blaming, of_keys
from spdebayes.core.settings import Settings
from spdebayes.engine.posterior import Posterior
from spdebayes.engine.target import Target


@dataclass(frozen=True)
class Source:
    """Where a problem's data come from."""

    rng: np.random.Generator
    """Simulates the data when the settings give none."""
    folder: Path = field(default_factory=Path)
    """Relative paths in the settings start here."""
    stored: Arrays | None = None
    """`Problem.observed` of an earlier build. With it, `build` reads no file and simulates nothing."""
    model: Any = None
    """A user's `Model`, or "file.py:make". Code named in a stored spec is never run."""
    processes: int = 1


@dataclass(frozen=True, eq=False)
class GaussianLaw:
    mean: Array
    covariance: Array
    """A matrix, or its diagonal."""

    @classmethod
    def of(cls, target: Target) -> Self:
        """Of a closed form: N(0, I) and an affine map."""
        mean = target.theta(target.mean)
        spread = target.theta(np.eye(target.dimension)) - mean[:, None]
        return cls(mean, spread @ spread.T)


@dataclass(frozen=True, eq=False)
class Curve:
    """A named function of x that theta determines, for plots, tables and norms."""

    name: str
    x: Array
    """(points,) or (points, 2), in the data's units."""
    values: Array
    """(draws, points)."""
    truth: Array | None = None


class Problem(Posterior):
    """A prior, a likelihood and one data set."""

    SETTINGS: ClassVar[type[Settings]]
    """The keys of [model], `kind` among them."""
    TEMPLATE: ClassVar[str]
    """A commented [model] table that runs, for `init`."""
    OBSERVED: ClassVar[tuple[str, ...]] = ("x", "y", "exposure", "weights", "xbar", "time", "trajectory")
    """The keys of `observed` that are observations. A run file keeps the others as constants."""

    settings: Any
    """As resolved: building from them and `observed` gives this problem again."""
    prior_variance: Array
    """The eigenvalues of Q on the simulated modes."""
    simulated: bool
    """Whether the data were drawn from the truth."""
    notes: tuple[str, ...] = ()
    """What the user should hear of how the problem was set up, such as dropped rows."""
    row_count: int = 0
    """The size of the observed "y", if the model has `predictions` and `rows`."""
    keeps_predictions: bool = False
    """Whether a run keeps some predictions, since its file cannot make them again."""

    @classmethod
    @abstractmethod
    def build(cls, settings: Any, source: Source) -> Self: ...

    @abstractmethod
    def observed(self) -> Arrays:
        """The numeric data that a run file keeps."""

    def predictions(self, theta: Array, values: Arrays) -> Array:
        """(draws, rows): the data without noise, for draws (draws, mode) and their scalars by name."""
        raise NotImplementedError

    def rows(self, predictions: Array, values: Arrays, rng: np.random.Generator) -> tuple[Array, Array]:
        """Each row's log-likelihood and a replicate of it, both (draws, rows)."""
        raise NotImplementedError

    @classmethod
    def magnitudes(cls, settings: Any, source: Source) -> Iterator[Magnitude]:
        """The sizes of the inputs, for `core.extremes`. A family whose data have units compares with them."""
        return of_keys(settings, "model")

    def own_magnitudes(self) -> Iterator[Magnitude]:
        return self.magnitudes(self.settings, Source(np.random.default_rng(0), stored=self.observed()))

    def blaming(self, **tables: Settings) -> AbstractContextManager[None]:
        """Within it, a failure of floating point names the most extreme input, here or in other tables."""
        others = (of_keys(table, name) for name, table in tables.items())
        return blaming(lambda: chain(self.own_magnitudes(), *others))

    @classmethod
    def resume_options_for(cls, observed: Arrays) -> str | None:
        """`resume_options`, from what a run file keeps, without building the problem."""
        return ""

    @property
    def resume_options(self) -> str | None:
        """What has to follow `spdebayes resume FILE`, with its leading space: usually nothing.

        None if a run file does not keep enough of this problem to be resumed.
        """
        return self.resume_options_for(self.observed())

    @property
    def can_sample(self) -> bool:
        """False if it was built from a run file that lacks a part of the likelihood."""
        return True

    def findings(self, theta: Array, scalars: Arrays) -> tuple[str, ...]:
        """Ways in which the data contradict the model, each with its remedy. Any makes the exit status 3.

        Judged once, on a few hundred posterior draws theta (draws, mode) and their scalars, by name.
        """
        return ()

    def redraw(self, rng: np.random.Generator) -> Self:
        """The same model with a fresh simulated data set. A study calls this once for each replicate."""
        raise InputError(f"a {self.settings.kind} model cannot simulate data")

    def exact(self) -> GaussianLaw | None:
        """The posterior of the simulated modes, where it is Gaussian."""
        return GaussianLaw.of(self.target()) if self.has_closed_form and not self.free else None

    def omitted(self, sobolev: float = 0.0) -> float:
        """What the modes left out add, on average, to the squared distance with weights k**(2 sobolev)."""
        return 0.0

    def omitted_parts(self, sobolev: float = 0.0) -> tuple[float, float]:
        """The same in two parts: about the posterior mean, and from there to the truth."""
        return 0.0, 0.0

    def fisher(self) -> Array | None:
        """n H*, the data's expected information at the truth: a matrix or its diagonal."""
        return None

    def curves(self, theta: Array, x: Array | None = None) -> list[Curve]:
        """The functions that draws (draws, mode) stand for, at x or on a default grid."""
        return []
