"""Tiles of Metropolis chains about one reference Gaussian."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.limits import require_memory
from spdebayes.engine.approximation.gaussian import Gaussian
from spdebayes.engine.sampler import Job
from spdebayes.engine.streams import aligned, child, new_streams
from spdebayes.engine.target import Potential
from spdebayes.engine.threads import each
from spdebayes.kernels import metropolis
from spdebayes.kernels.calls import GRADIENT, VALUE

_PATH_VALUES = 1 << 16
"""A tile's path is handed on in pieces of this size, while they are still in cache."""

Visitor = Callable[[int, int, Array, Array], None]
"""visit(tile, moves made before, outputs (move, output, lane), statistics (move, 4, lane))."""


class Rule(NamedTuple):
    """The `rule` of `kernels.metropolis.move`."""

    step: float
    jitter: float
    steps: int
    kicks: bool
    flips: bool = False
    leaps: bool = False


class Ensemble:
    """Chain c is lane c % lanes of tile c // lanes. The last tile is filled with chains that are not kept."""

    gaussian: Gaussian

    def __init__(self, job: Job, chains: int, kicks: bool) -> None:
        self.target, self.threads, self.chains, self.kicks = job.target, job.usable_threads, chains, kicks
        self.potential = job.target.potential or Potential.of(metropolis.no_potential)
        self.tiles = -(-chains // job.target.lanes)
        self.lanes = -(-chains // self.tiles)
        size = job.target.dimension
        require_memory(130.0 * size * chains, f"{chains} chains of {size} modes", "use fewer chains or modes")
        self.streams = new_streams(child(job.seed, 0), self.tiles)
        self.u, self.force = (aligned((self.tiles, size, self.lanes)) for _ in range(2))
        parts = size if self.potential.separable else 1
        self.energy = aligned((self.tiles, parts, self.lanes))
        self.tallies = aligned((self.tiles, 3, parts, self.lanes))

    def refer_to(self, gaussian: Gaussian) -> None:
        """Take this reference, leaving the chains' arrays as they are."""
        self.gaussian = gaussian
        self._framed, affine = gaussian.framed(self.target, self.potential)
        if self._framed.rough is not None:
            # A move is exact with any force. This one errs by a small part of the narrowest axis.
            self._framed = self._framed.rough(0.03 * gaussian.sd.min() / (1 + np.abs(gaussian.centre).max()))
        self._model = affine, self._framed.data, self._framed.layout

    def place(self, u: Array) -> None:
        """Put the chains, the spare ones too, at the columns of u."""
        self.u[:] = u.reshape(len(u), self.tiles, self.lanes).transpose(1, 0, 2)
        flags = VALUE | GRADIENT * self.kicks

        def measure(tile: int) -> None:
            metropolis.measure(self.u[tile], self.force[tile], self.energy[tile], *self._model, flags)

        each(measure, self.tiles, self.threads)

    def columns(self, tiled: Array) -> Array:
        """An array (tile, row, lane) as (row, chain), with the spare chains."""
        return tiled.transpose(1, 0, 2).reshape(tiled.shape[1], -1)

    def points(self) -> Array:
        """x (dimension, chain), with the spare chains."""
        return self.gaussian.point(self.columns(self.u))

    def total_energy(self) -> Array:
        """J of each chain, up to a constant that depends on the reference."""
        return self.energy.sum(1).ravel()

    def move(self, rule: Rule, moves: int, visit: Visitor | None = None) -> None:
        """Make `moves` moves of every chain, adding to the tallies."""
        size = self.target.dimension
        piece = max(1, min(moves, _PATH_VALUES // (size * self.lanes)))

        def work(tile: int) -> None:
            state = self.u[tile], self.force[tile], self.energy[tile]
            room, records = metropolis.path_room(piece, size, self.lanes)
            for done in range(0, moves, piece):
                path, statistics = room[: moves - done], records[: moves - done]
                metropolis.move(
                    self.streams[tile], state, self._model, rule[:], self.tallies[tile], path, statistics
                )
                if visit is not None:
                    outputs = self.target.outputs(self.gaussian.unframe(path))
                    visit(tile, done, np.ascontiguousarray(outputs), statistics)

        each(work, self.tiles, self.threads)

    def arrays(self) -> dict[str, Array]:
        if not self.kicks:
            self.force[:] = 0.0  # it is only the potential's scratch then, and no file should depend on it
        return {
            "streams": self.streams,
            "u": self.u,
            "force": self.force,
            "energy": self.energy,
            "tallies": self.tallies,
        }
