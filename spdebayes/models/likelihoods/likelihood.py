"""What a likelihood says of how data depend on a function f. It knows nothing of bases or samplers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError
from spdebayes.core.extremes import Magnitude, of_column
from spdebayes.engine.declaration import Declaration
from spdebayes.engine.hyper import Hyperparameter, Values, split
from spdebayes.models.function_data import Data
from spdebayes.models.function_settings import FunctionSettings, Typical
from spdebayes.models.priors.truth import TrueSum
from spdebayes.models.problem import Link


class RowData(NamedTuple):
    """The data as a likelihood's `LAW` takes them."""

    observed: Sequence[Array]
    guess: Array
    """For each row, a value of f that suits it alone."""
    constant: float
    """The part of the log-likelihood that the law leaves out."""
    offsets: Sequence[Array | float] = (0.0,)
    """What each predictor gains from exposures and weights."""
    law: Callable[..., None] | None = None
    """If they are for another kernel than the likelihood's own."""


class Likelihood(ABC):
    SETTINGS: ClassVar[type[FunctionSettings]]
    TEMPLATE: ClassVar[str] = ""
    """A commented [model] table for `init`, if this is the default likelihood of its kind."""
    CURVE: ClassVar[str]
    """What `response` is called."""
    LINK: ClassVar[Link] = "log"
    """The inverse of `response`."""
    HYPERPARAMETERS: ClassVar[tuple[str, ...]] = ()
    """The keys of its settings that may be integrated over."""
    LAW: ClassVar[Callable[..., None]]
    """For formulas: a kernel of the signature `kernels.latent.rows.LAW`. Its first predictor is f."""
    SHAPES: ClassVar[tuple[str, ...]] = ()
    """The hyperparameters whose logarithms are its further predictors. The first may vary from row to row."""
    IS_FOR_SERIES: ClassVar[bool] = True
    """Whether it also works without a formula."""
    MARGIN: ClassVar[float] = 0.0
    """By default the window reaches this share of the data's range beyond each end."""
    IS_DISCRETE: ClassVar[bool] = True
    """Whether the data count events, or else measure something."""
    IS_MAP: ClassVar[bool] = False
    """Whether x is a place: its axes share a unit, and empty parts of the window are data too."""
    IS_NORMALISED: ClassVar[bool] = False
    """Whether the response is divided by its integral over the window, so that a constant in f cancels."""

    def __init__(self, settings: Any) -> None:
        self.settings = settings

    def hyperparameters(self) -> tuple[dict[str, float], tuple[Hyperparameter, ...]]:
        return split({key: getattr(self.settings, key) for key in self.HYPERPARAMETERS})

    def median(self, key: str) -> float | None:
        """A hyperparameter's value or its prior's median, if the settings give either."""
        return self.hyperparameters()[0].get(key)

    def require_scatter(self, data: Data, key: str) -> None:
        """Refuse to estimate the scatter of a constant."""
        if np.ptp(data.response) == 0 and not isinstance(getattr(self.settings, key), float):
            raise InputError(
                f"the column {self.settings.y!r} is constant, so it has no {key}; give model.{key}"
            )

    @abstractmethod
    def typical(self, data: Data | None, window: Array) -> Typical:
        """What the data suggest of f; without data, what a simulation's defaults assume."""

    def defaults(self, typical: Typical) -> dict[str, Any]:
        """For its own keys."""
        return {}

    def check(self, data: Data) -> None:  # noqa: B027
        """Refuse observations that it could not have produced."""

    def row_data(self, data: Data) -> RowData:
        raise NotImplementedError

    def response(self, f: Array) -> Array:
        """What is plotted: the mean of y for each unit of exposure, or the intensity of points."""
        return np.exp(f)

    def residuals(self, data: Data, response: Array, values: Values) -> tuple[Array, Array]:
        """Each row's deviation from the fit, and its variance if the model holds. By default, a count's.

        Measurements give quantile residuals, which are then independent and standard normal.
        """
        mean = response if data.exposure is None else response * data.exposure
        return data.weigh(data.response - mean), data.weigh(mean)

    def cdf(self, data: Data, counts: Array, response: Array, values: Values) -> Array:
        """For discrete data: each row's probability of at most so many events. Weights do not enter."""
        raise NotImplementedError

    def can_overdisperse(self, data: Data) -> bool:
        """Whether the rows could vary more than it allows, and it has no hyperparameter to say so."""
        return self.IS_DISCRETE and data.y is not None

    @abstractmethod
    def simulate(self, truth: TrueSum, values: Values, rng: np.random.Generator) -> Data: ...

    def rows(self, data: Data, mean: Array, values: Arrays, rng: np.random.Generator) -> tuple[Array, Array]:
        """`Problem.rows`, from the `response` (draws, rows) and the hyperparameters (draws, 1)."""
        raise NotImplementedError

    def magnitudes(self, data: Data, usual: dict[str, float]) -> Iterator[Magnitude]:
        """The sizes of its columns, for `core.extremes`. It adds to `usual` what they make usual of a key.

        Counts and the powers of a likelihood have no unit.
        """
        for key, values in (("y", data.y), ("trials", data.exposure), ("weights", data.weights)):
            if (name := getattr(self.settings, key, None)) is None or values is None:
                continue
            if key == "y" and not self.IS_DISCRETE:
                yield from of_column(f"column {name!r}", values, centred=False)
            else:
                remedy = "bring it nearer to 1" if key == "weights" else "correct it, or remove its row"
                yield Magnitude(f"the largest value of column {name!r}", values.max(), 1.0, remedy)


class ExponentialLikelihood(Likelihood):
    """The log-likelihood is base + sum(events f - masses A(f)) over the rows, with A convex.

    If the data are points, the second term is instead the integral S of A(f) over the window, or n ln S if
    that is normalised. Sums and integrals are reduced to a few nodes, whose cost does not grow with the data.
    """

    CUMULANT: ClassVar[Callable[..., None]]
    """A kernel for A and its slope, of the signature `kernels.nodes.CUMULANT`."""

    @property
    def multiplicity(self) -> float:
        """What a pattern's log-likelihood is divided by, since its points come in clumps."""
        return getattr(self.settings, "multiplicity", None) or 1.0

    def curvature(self, f: Array) -> Array:
        """The second derivative of A."""
        return np.exp(np.minimum(f, 600))

    def events(self, data: Data) -> Array:
        return data.weigh(data.y) / self.multiplicity

    def masses(self, data: Data) -> Array:
        """None may be negative."""
        return data.weigh(data.exposure)

    def base(self, data: Data) -> float:
        return 0.0

    def dispersed(self, declared: Declaration, data: Data, medians: Values) -> Declaration:
        """With the likelihood's own hyperparameters, if it has any."""
        return declared


def log_factorials(counts: Array) -> Array:
    from scipy.special import gammaln

    return gammaln(counts + 1)
