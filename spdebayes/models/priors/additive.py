"""The basis of a sum of functions, each of some of the columns of x."""

from collections.abc import Sequence

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.models.priors.bases import Basis


class Additive(Basis):
    """The modes of each part in turn. Unlike its parts, it is not orthonormal."""

    name = "additive"

    def __init__(self, parts: Sequence[Basis], columns: Sequence[list[int]]) -> None:
        self.parts, self.columns, self.modes = parts, columns, sum(part.modes for part in parts)
        self.domain = shared_box([part.domain for part in parts], columns)

    def values(self, x: Array) -> Array:
        x = np.reshape(x, (-1, len(self.domain)))
        return np.hstack([part.values(x[:, own]) for part, own in zip(self.parts, self.columns, strict=True)])


def shared_box(boxes: Sequence[Array], columns: Sequence[list[int]]) -> Array:
    """(dimension, 2): for each column of x, the range that all the boxes with that column have in common."""
    ends = np.tile([-np.inf, np.inf], (1 + max(map(max, columns)), 1))
    for box, own in zip(boxes, columns, strict=True):
        ends[own] = np.column_stack(
            [np.maximum(ends[own, 0], box[:, 0]), np.minimum(ends[own, 1], box[:, 1])]
        )
    return ends
