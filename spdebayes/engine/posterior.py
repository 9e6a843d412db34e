"""What a model says of its posterior. `engine.select` turns that into a sampler."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, Protocol

from spdebayes.core.arrays import Array
from spdebayes.engine.approximation.centre import Centre
from spdebayes.engine.approximation.peak import Peak
from spdebayes.engine.declaration import Declaration
from spdebayes.engine.hyper import Hyperparameter, Values
from spdebayes.engine.target import Target

if TYPE_CHECKING:  # they load kernels that most commands do not need
    from spdebayes.engine.latent.approximation import Approximation
    from spdebayes.engine.latent.model import LatentModel


class Refinable(Protocol):
    """A likelihood that is computed by a quadrature, whose error falls as its `level` rises."""

    level: int

    def refine(self, level: int) -> None: ...
    def can_refine(self) -> bool: ...
    def reduction_error(self, theta: Array, values: Values) -> float:
        """The sd of the log-likelihood's error over draws (mode, draw), at these hyperparameters."""


class Posterior(ABC):
    """A model with its data, as the engine sees it. Only `declare` is required: the rest makes it faster."""

    free: tuple[Hyperparameter, ...] = ()
    """The hyperparameters that are integrated over."""
    n: float | None = None
    """The sample size."""
    truth: Array | None = None
    """theta* on the simulated modes. Without it, distances are from the posterior mean."""
    peaks: Sequence[Peak] = ()
    """With a closed form: maxima of the hyperparameters' posterior that are known already."""
    centre: Centre | None = None
    """Without one: where the posterior lies, if the caller has already looked."""

    @abstractmethod
    def declare(self) -> Declaration: ...

    @property
    def has_closed_form(self) -> bool:
        """Whether the posterior is Gaussian once the hyperparameters are given."""
        return False

    def closed_form(self, values: Values) -> Target:
        """That Gaussian, as a target with no potential, whose `log_scale` is the evidence."""
        raise NotImplementedError

    def given(self, values: Values) -> Target:
        """The posterior at these values of the free hyperparameters. Those left out are at their medians."""
        return self.closed_form(values) if self.has_closed_form else self.declare().given(values)

    def target(self) -> Target:
        return self.given({})

    def other_starts(self) -> Sequence[Values]:
        """With a closed form: hyperparameters from which a search may find a further peak."""
        return ()

    def quadrature(self) -> Refinable | None:
        """What samplers have to check on posterior draws, and refine until it does not matter."""
        return None


class LatentPosterior(Posterior):
    """One whose prior is a sparse precision, with any number of hyperparameters. See `engine.latent`."""

    @property
    @abstractmethod
    def model(self) -> "LatentModel": ...

    @abstractmethod
    def approximation(self) -> "Approximation":
        """It sets the chains' coordinates and where they start, and never what they converge to."""

    def declare(self) -> Declaration:
        """The hyperparameters are coordinates of this target."""
        return Declaration(self.model.target(self.approximation().blocks))

    def given(self, values: Values) -> Target:
        from spdebayes.engine.latent.held import held_target

        return held_target(self.model, self.approximation().blocks, values)
