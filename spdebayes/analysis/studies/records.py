"""What is kept of one data set in each norm, from draws or from a Gaussian posterior's closed form."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from spdebayes.analysis.studies.closed_form import same_covariance
from spdebayes.analysis.studies.norms import Norm, Sobolev
from spdebayes.analysis.theory.drift import ORDERS
from spdebayes.analysis.theory.exact import DistanceLaw, principal
from spdebayes.core.arrays import Array
from spdebayes.core.limits import require_memory
from spdebayes.models.problem import GaussianLaw

_POWERS = np.array(ORDERS) / 2


def empty_records(count: int, norms: int, draws: int) -> Array:
    """A structured array with an entry for each data set. A figure that does not apply stays NaN."""
    of_norm = [
        ("radius", float),  # where it has a closed form
        ("distances", float, (draws,)),  # where it has none
        ("moments", float, (len(ORDERS),)),
        ("map_error", float),
        ("mean_error", float),
        ("rival_error", float),
        ("mass", float),  # of the ball about the mean that reaches the truth; with a closed form, 0 or 1
        ("omitted_share", float),
    ]
    kind = np.dtype([("ess", float), ("kl", float), ("norms", of_norm, (norms,))])
    require_memory(count * kind.itemsize, "a part's distances", "raise delta or lower sampler.ess")
    return np.full((count, kind.itemsize // 8), np.nan).view(kind)[:, 0]


def from_draws(norm: Norm, residuals: Array, count: int, figures: Any) -> None:
    """`residuals` has a row for each of `count` draws, then one for the MAP if there is one."""
    squares = norm.squares(residuals)
    if len(residuals) > count:
        figures["map_error"] = math.sqrt(squares[count] + norm.omitted_error)
    squares, mean = squares[:count] + norm.omitted, residuals[:count].sum(0) / count
    figures["distances"][:count] = np.sqrt(squares)
    unit = squares.sum() / count or 1.0
    figures["moments"] = math.sqrt(unit) * (((squares / unit) ** _POWERS[:, None]).sum(1) / count) ** (
        0.5 / _POWERS
    )
    figures["omitted_share"] = norm.omitted / unit
    spread, error = norm.squares(residuals[:count] - mean), float(norm.squares(mean))
    if norm.is_euclidean and count > 1:
        # The draws' mean is closer to them, and further from the truth, than the posterior's own.
        spread *= count / (count - 1)
        error = max(error - spread.sum() / count**2, 0.0)
    figures["mean_error"] = math.sqrt(error + norm.omitted_error)
    figures["mass"] = np.count_nonzero(spread < error + norm.omitted_error - norm.omitted_spread) / count


class ClosedForm:
    """The figures of Gaussian posteriors. Those of one covariance share its axes and its credible ball."""

    def __init__(self, norm: Sobolev, law: GaussianLaw, delta: float) -> None:
        self.norm, self.law, self.delta = norm, law, delta
        self.centred, self.axes = principal(np.zeros_like(law.mean), law.covariance, norm.weights)
        self.ball = replace(self.centred, omitted=norm.omitted_spread).radius(delta)

    def fill(self, law: GaussianLaw, truth: Array, figures: Any) -> None:
        norm = self.norm
        own = self if same_covariance(law, self.law) else ClosedForm(norm, law, self.delta)
        offset = norm.weights * (law.mean - truth)
        error = math.sqrt(offset @ offset + norm.omitted_error)
        distance = DistanceLaw(
            offset if own.axes is None else offset @ own.axes, own.centred.variance, norm.omitted
        )
        figures["radius"], figures["mass"] = distance.radius(self.delta), error > own.ball
        figures["moments"] = moments = distance.moments(ORDERS)
        figures["map_error"] = figures["mean_error"] = error
        figures["omitted_share"] = norm.omitted / moments[0] ** 2
