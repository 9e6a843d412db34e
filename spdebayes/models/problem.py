"""What a family of models provides: one posterior, given its settings and its data."""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, TypeAlias

import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError
from spdebayes.core.extremes import Magnitude, blaming, of_keys
from spdebayes.core.settings import Settings
from spdebayes.engine.hyper import Hyperparameter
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


Link: TypeAlias = Literal["identity", "log", "logit"]
"""What maps a curve's range onto the real line: "log" if it is positive, "logit" if it is a probability."""
Average: TypeAlias = Literal["mean", "median"]


@dataclass(frozen=True, eq=False)
class Curve:
    """A named function of x that theta determines, for plots, tables and norms."""

    name: str
    x: Array
    """(points,) or (points, 2), in the data's units."""
    values: Array
    """(draws, points)."""
    truth: Array | None = None
    link: Link = "identity"
    centre: Average = "mean"
    """Which average of the draws stands for the curve in plots."""


class Problem(Posterior):
    """A prior, a likelihood and one data set."""

    SETTINGS: ClassVar[type[Settings]]
    """The keys of [model], `kind` among them."""
    TEMPLATE: ClassVar[str]
    """A commented [model] table that runs, for `init`."""
    OBSERVED: ClassVar[tuple[str, ...]] = ("x", "y", "exposure", "weights", "xbar", "time", "trajectory")
    """The keys of `observed` that are observations. A run file keeps the others as constants."""
    IS_TIME_SERIES: ClassVar[bool] = False
    """Whether the data are paths of a diffusion, which have checks, results and plots of their own."""
    EXPECTS_BOUND: ClassVar[bool] = False
    """Whether the theorems are meant for this family, so that the lack of a bound deserves a note."""

    settings: Any
    """As resolved: building from them and `observed` gives this problem again."""
    prior_variance: Array
    """The eigenvalues of Q on the simulated modes."""
    simulated: bool
    """Whether the data were drawn from the truth."""
    notes: tuple[str, ...] = ()
    """What the user should hear of how the problem was set up, such as dropped rows."""
    parameters: tuple[Hyperparameter, ...] = ()
    """Scalars that are unknown beside those in `free`."""
    row_count: int = 0
    """The size of the observed "y", if the model has `predictions` and `rows`."""
    keeps_predictions: bool = False
    """Whether a run keeps some predictions, since its file cannot make them again."""
    is_padded: bool = False
    """Whether a study takes H over the curve alone, since the coefficients also cover a margin."""
    prior_mean: Any = 0.0
    """A number, or one for each mode."""
    uneven_name: str | None = None
    """A hyperparameter that is multiplied by a function of theta, which differs from row to row."""
    time_is_date: bool = False
    """Whether the times of a series are days since 1970."""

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
        """Each row's log-likelihood and a replicate of it, both (draws, rows). `values` hold "theta" too."""
        raise NotImplementedError

    def usual_unevenness(self, theta: Array) -> Array:
        """(draws,): the geometric mean over the rows of the factor on `uneven_name`."""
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

    @property
    def is_checked(self) -> bool:
        """Whether a run ends with the checks of `fitting.battery`, which take a few hundred further draws."""
        return not self.simulated

    def redraw(self, rng: np.random.Generator) -> Self:
        """The same model with a fresh simulated data set. A study calls this once for each replicate."""
        raise InputError(f"a {self.settings.kind} model cannot simulate data")

    def exact(self) -> GaussianLaw | None:
        """The posterior of the simulated modes, where it is Gaussian."""
        return GaussianLaw.of(self.target()) if self.has_closed_form and not self.free else None

    def omitted(self, sobolev: float = 0.0) -> float:
        """What the modes left out add, on average, to the squared distance with weights k**(2 sobolev)."""
        return 0.0

    def omitted_spread(self, sobolev: float) -> float | None:
        """The part of `omitted` that is spread about the posterior mean, if the model can tell."""
        return None

    @cached_property
    def finite(self) -> bool:
        """Whether the simulated modes are all there are."""
        return not self.omitted()

    def fisher(self) -> Array | None:
        """n H*, the data's expected information at the truth: a matrix or its diagonal."""
        return None

    def grid(self) -> Array | None:
        """The default points of `curves`, if they are so many that bands should take them in blocks."""
        return None

    def curves(self, theta: Array, x: Array | None = None) -> list[Curve]:
        """The functions that draws (draws, mode) stand for, at x or on a default grid."""
        return []

    def term_curves(self, theta: Array) -> list[Curve]:
        """If the function is a sum of several terms: each on a grid of its own. Plots then show these."""
        return []
