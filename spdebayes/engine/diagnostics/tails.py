"""Long, low tails that chains enter too seldom for any diagnostic to miss them.

R-hat and the ESS see only where the chains have been. So each well-informed mode is held far out while the
others are optimised. If the density is still high there, the run goes on until chains have been that way.
"""

import math

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.approximation.gaussian import Gaussian
from spdebayes.engine.approximation.objective import Objective
from spdebayes.engine.approximation.optimise import descend
from spdebayes.engine.target import Target

PROBE, EDGE = 12.0, 8.0
"""In sd: where a mode is held, and beyond which a chain counts as having visited its tail."""
_EXCESS = math.log(PROBE**3 / 0.1)
"""A plateau this far below the peak, and as wide as it is far, would add 4% to the variance."""
_MOST_MODES = 256
NO_TAILS = np.empty((0, 3))


class _Held(Objective):
    """J, with a spring on one coordinate of each column."""

    def __init__(self, target: Target, where: tuple[Array, Array], rest: Array, stiffness: Array) -> None:
        super().__init__(target)
        self.where, self.rest, self.stiffness = where, rest, stiffness

    def __call__(self, w: Array) -> tuple[Array, Array]:
        (value, slope), stretch = super().__call__(w), w[self.where] - self.rest
        slope[self.where] += self.stiffness * stretch
        return value + self.stiffness * stretch**2 / 2, slope


def long_tails(target: Target, gaussian: Gaussian) -> Array:
    """Rows (mode, side, edge): the tail is where side * (x[mode] - edge) > 0."""
    if target.dimension > _MOST_MODES or target.transform is not None:
        return NO_TAILS
    sd = np.linalg.norm(gaussian.rotate(np.diag(gaussian.sd)), axis=1)
    informed = np.flatnonzero(PROBE * sd < 4)  # for the others, the prior alone rules the probe out
    if not len(informed):
        return NO_TAILS
    modes, sides = np.tile(informed, 2), np.repeat([1.0, -1.0], len(informed))
    centre, where = gaussian.rotate(gaussian.centre), (modes, np.arange(len(modes)))
    starts = np.repeat(centre[:, None], len(modes), axis=1)
    starts[where] += sides * PROBE * sd[modes]
    metric = gaussian.covariance_times
    peak = descend(Objective(target), centre[:, None], 100, metric)[1]
    excess = descend(_Held(target, where, starts[where], 10 / sd[modes] ** 2), starts, 100, metric)[1] - peak
    edges = gaussian.location[modes] + sides * EDGE * (gaussian.scale * sd)[modes]
    return np.column_stack([modes, sides, edges])[excess < _EXCESS]


def visits(tails: Array, theta: Array) -> Array:
    """Whether each lane of a path (move, mode, lane) has been in each tail: (tail, lane)."""
    return (tails[:, 1:2] * (theta[:, tails[:, 0].astype(int)] - tails[:, 2:]) > 0).any(0)


def unvisited(tails: Array, visited: Array) -> tuple[int, ...]:
    """The modes, counted from 1, with a tail that fewer than one chain in eight has been in."""
    return tuple(int(mode) + 1 for mode in np.unique(tails[8 * visited.sum(1) < visited.shape[1], 0]))
