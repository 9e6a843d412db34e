"""The log-likelihood of a set of transitions at a given resolution, as a compiled potential."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.target import Potential
from spdebayes.kernels.diffusion import potential as kernels
from spdebayes.kernels.diffusion.parts import bundle
from spdebayes.kernels.packs import WIDTH
from spdebayes.models.diffusion.fields import Fields
from spdebayes.models.diffusion.pairs import Pairs, on_grid, on_ladder
from spdebayes.models.diffusion.piecewise import Piecewise
from spdebayes.models.diffusion.process import Process
from spdebayes.models.diffusion.terms import WIDEST_RATIO, Term, Terms

FLOOR = 1e-8
"""Added to the transition density, as a share of its typical peak: a jump of 6 sd or more is an outlier."""
_DISTINCT_LAGS = 24  # more than these are interpolated
_SINGLY = 50_000  # pairs at short and distinct lags that are cheaper one by one


@dataclass(frozen=True)
class Resolution:
    cells: int
    """Of the splines, at the typical lag. Shorter lags have more and longer ones fewer."""
    grid: int
    """Cells of the grid that the pairs are moved to, at the typical lag; 0 leaves the pairs as they are."""
    short_lag: float = 0.0
    """Lags below this use the expansion for short lags."""
    rungs: int = 4
    """Lags for each doubling, between which uneven ones are interpolated."""


@dataclass(frozen=True, eq=False)
class TransitionLikelihood:
    """The density of each transition's end given its start, in the data's units."""

    pairs: Pairs
    pilot: Process
    """A rough fit. Its mesh makes steps about equally long everywhere."""
    lag: float
    """The typical one."""

    @property
    def floor(self) -> float:
        return FLOOR * self.pilot.steps(self.lag) / math.sqrt(2 * math.pi)

    @cached_property
    def meshed(self) -> Pairs:
        """The pairs, upward, in the coordinate of the mesh."""
        start, end = _at_both_ends(self.pilot.mesh, self.pairs)
        start, end = (s.clip(0, 1) % 1 if self.pilot.periodic else s.clip(0, 1) for s in (start, end))
        return Pairs(start, end, self.pairs.lag, self.pairs.weight).forward(self.pilot.periodic)

    @cached_property
    def _jacobian(self) -> float:
        start, end = _at_both_ends(self.pilot.mesh.derivative(), self.pairs)
        return float((np.log(start) + np.log(end)).sum() / 2)

    def without(self, outliers: Array) -> "TransitionLikelihood":
        if not len(outliers):
            return self
        kept = np.ones(len(self.pairs), bool)
        kept[outliers] = False
        return TransitionLikelihood(self.pairs[kept], self.pilot, self.lag)

    def _scaled(self, cells: int, lag: float) -> int:
        """Long lags still have to resolve the invariant density."""
        return math.ceil(max(cells * math.sqrt(self.lag / lag), min(cells, 24 + cells / 4)))

    def _reduced(self, pairs: Pairs, resolution: Resolution, short: bool) -> list[Pairs]:
        """Sets of pairs in order of lag."""
        if not len(pairs):
            return []
        if np.ptp(pairs.lag) and len(np.unique(pairs.lag)) > _DISTINCT_LAGS:
            if short and (len(pairs) < _SINGLY or not resolution.grid):
                return [pairs]
            pairs = on_ladder(pairs, resolution.rungs)
        if not resolution.grid:
            return pairs.by_lag()
        return [
            on_grid(part, self._scaled(resolution.grid, part.lag[0]), self.pilot.periodic)
            for part in pairs.by_lag()
        ]

    def _terms(self, fields: Fields, resolution: Resolution, pairs: Pairs) -> list[Term]:
        terms, made = Terms(fields, self.pilot.mesh, self.floor), []
        short = pairs.lag < resolution.short_lag
        if short.any():
            reduced = Pairs.joined(self._reduced(pairs if short.all() else pairs[short], resolution, True))
            made.append(terms.short(reduced, max(48, 2 * fields.finest)))
        parts = self._reduced(pairs[~short] if short.any() else pairs, resolution, False)
        while parts:
            lag = parts[0].lag[0]
            together = sum(part.lag[0] <= WIDEST_RATIO * lag for part in parts)
            made.append(terms.spectral(Pairs.joined(parts[:together]), self._scaled(resolution.cells, lag)))
            parts = parts[together:]
        return made

    def potential(self, fields: Fields, resolution: Resolution) -> Potential:
        """Minus the log-likelihood of theta. ln p = ln K + (H(end) - H(start)) / 2, which telescopes."""
        start, end = self.pairs.start, self.pairs.end
        broken = start[1:] != end[:-1]
        linear = np.zeros(fields.dimension)
        for sign, x in ((-0.5, start[np.r_[True, broken]]), (0.5, end[np.r_[broken, True]])):
            for block in np.array_split(x, 1 + len(x) // 20_000):
                linear[fields.split :] += sign * fields.density.values(fields.unit(block)).sum(0)
        terms = self._terms(fields, resolution, self.meshed)
        data, layout = bundle(
            [np.r_[linear, self._jacobian], *(t.data for t in terms)], [t.layout for t in terms]
        )
        return Potential(data, np.r_[Potential.of(kernels.potential).layout, layout])

    def log_kernel(self, fields: Fields, resolution: Resolution, theta: Array, which: Array) -> Array:
        """ln(K + floor) of the pairs with these indices, each at about its own lag."""
        pairs, terms = self.meshed[which], Terms(fields, self.pilot.mesh, self.floor)
        tile, logs = np.repeat(theta[:, None], WIDTH, 1), np.empty(len(pairs))
        rung = np.rint(8 * np.log2(pairs.lag / self.lag))
        group = np.where(pairs.lag < resolution.short_lag, -np.inf, rung // 16)
        for label in np.unique(group):
            chosen = np.flatnonzero(group == label)
            part = pairs[chosen]
            if np.isinf(label):
                term = terms.short(part, max(48, 2 * fields.finest))
            else:
                part = Pairs(part.start, part.end, self.lag * 2 ** (rung[chosen] / 8), part.weight)
                term = terms.spectral(part, self._scaled(resolution.cells, part.lag.min()))
            logs[chosen[term.order]] = kernels.pair_logs(tile, term.data, term.layout)
        return logs


def _at_both_ends(function: Piecewise, pairs: Pairs) -> tuple[Array, Array]:
    """Along a path each end is the next start, and is evaluated once."""
    start = function(pairs.start)
    end, fresh = np.roll(start, -1), pairs.end != np.roll(pairs.start, -1)
    end[fresh] = function(pairs.end[fresh])
    return start, end
