"""The check of a likelihood's quadrature on posterior draws, which refines it until it does not matter."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.engine.hyper import values_at
from spdebayes.engine.posterior import Refinable
from spdebayes.engine.target import Target

DRAWS = 16
_SHARE = 0.2
"""Of a standard error: the most that the quadrature may move a posterior mean."""
_LAST_LEVEL = 9


@dataclass
class Guard:
    quadrature: Refinable
    target: Callable[[], Target]
    """The target at the quadrature's present level."""
    draws: float
    """How many independent draws the run may make."""
    error: float = math.nan
    """The sd of the log-likelihood's error, which bounds every mean's error in posterior sd. Not a number
    until the check has been made."""

    @property
    def allowed(self) -> float:
        return _SHARE / math.sqrt(self.draws)

    def refines(self, target: Target, x: Array) -> bool:
        """Check the chains' points (dimension, chain), unless that is done. True if the level was raised."""
        if not math.isnan(self.error):
            return False
        quadrature, outputs = self.quadrature, target.outputs(x[:, :: max(1, x.shape[1] // DRAWS)][:, :DRAWS])
        theta, scores = np.split(outputs, [len(outputs) - len(target.named)])
        with np.errstate(all="ignore"):
            error = quadrature.reduction_error(theta, values_at(target.named, scores.mean(1)))
        if error <= self.allowed or quadrature.level >= _LAST_LEVEL or not quadrature.can_refine():
            self.error = math.inf if math.isnan(error) else error
            return False
        quadrature.refine(quadrature.level + 1 + (not error < 30 * self.allowed))
        return True

    @property
    def reasons(self) -> tuple[str, ...]:
        if not self.error > self.allowed:
            return ()
        return (
            f"the finest quadrature still errs by {self.error:.2g} in the log-likelihood; "
            "use a smoother basis or prior, or fewer modes",
        )

    def to_arrays(self) -> dict[str, Array]:
        return {
            "quadrature_level": np.asarray(self.quadrature.level),
            "quadrature_error": np.asarray(self.error),
        }

    def restore(self, tuning: Arrays) -> bool:
        """True if that changed the level."""
        self.error, level = float(tuning["quadrature_error"]), int(tuning["quadrature_level"])
        if is_other := level != self.quadrature.level:
            self.quadrature.refine(level)
        return is_other
