"""A window in the plane that is no rectangle: which points and how much of each cell it holds."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from spdebayes.core.arrays import Array

SLACK = 1e-9
"""A point this near the outline, in shares of the box's sides, lies on it."""


@dataclass(frozen=True)
class Polygon:
    """Equal polygons hash alike, so that what is derived from one can be cached."""

    corners: tuple[tuple[float, ...], ...]
    """Anticlockwise, each once, of an outline that does not meet itself."""

    @classmethod
    def of(cls, corners: Any) -> Self:
        return cls(tuple(map(tuple, corners)))

    @cached_property
    def box(self) -> Array:
        """(2, 2): the least rectangle that holds it."""
        return np.column_stack([np.min(self.corners, axis=0), np.max(self.corners, axis=0)])

    def _unit(self, x: Any) -> Array:
        return (x - self.box[:, 0]) / np.diff(self.box).T

    @cached_property
    def ring(self) -> Array:
        """(corners + 1, 2): the closed outline, with the box mapped to the unit square."""
        return self._unit(np.array([*self.corners, self.corners[0]]))

    @cached_property
    def share(self) -> float:
        """Its area over the box's. Negative if the corners run clockwise."""
        u, v = self.ring.T
        return float((u[1:] + u[:-1]) @ np.diff(v)) / 2

    def contains(self, x: Array) -> Array:
        """(points,): whether each of x (points, 2) lies inside or on the outline."""
        from matplotlib.path import Path  # it takes a while to load

        return Path(self.ring, closed=True).contains_points(self._unit(x), radius=2 * SLACK)

    def crossing(self) -> int | None:
        """The first corner whose edge meets a later edge other than its neighbours."""
        from matplotlib.path import Path

        ring = self.ring
        for index in range(len(ring) - 3):
            others = Path(ring[index + 2 : None if index else -1])
            if Path(ring[index : index + 2]).intersects_path(others, filled=False):
                return index
        return None

    def pieces(self, counts: tuple[int, ...]) -> tuple[Array, Array]:
        """The outline cut at the lines of a grid of equal cells over the box, in units of those cells.

        Returns each piece's middle and its step from start to end, both (pieces, 2).
        """
        ring = self.ring * counts
        cuts = [np.arange(len(ring), dtype=float)]
        for axis in ring.T:
            for edge in np.flatnonzero(np.diff(np.floor(axis))):
                low, high = np.sort(axis[edge : edge + 2])
                cuts.append(
                    edge + (np.arange(np.ceil(low), high) - axis[edge]) / (axis[edge + 1] - axis[edge])
                )
        places = np.unique(np.concatenate(cuts))
        points = np.column_stack([np.interp(places, cuts[0], axis) for axis in ring.T])
        return (points[1:] + points[:-1]) / 2, np.diff(points, axis=0)

    def covered(self, counts: tuple[int, ...]) -> Array:
        """(counts[0], counts[1]): the exact share of each of those cells that lies inside.

        By Green's theorem a piece adds the area to its left: a part of its own cell, and a strip of the rest.
        """
        middles, steps = self.pieces(counts)
        cells = np.minimum(middles.astype(int), np.array(counts) - 1)
        own, strips = np.zeros((2, *counts))
        np.add.at(own, tuple(cells.T), (middles[:, 0] - cells[:, 0] - 1) * steps[:, 1])
        np.add.at(strips, tuple(cells.T), steps[:, 1])
        return (own + np.cumsum(strips[::-1], axis=0)[::-1]).round(10).clip(0, 1)
