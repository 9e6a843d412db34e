"""Several vectors in the flat `data` and `layout` of a potential.

The layout opens with where each vector starts: first those of whole numbers, which follow in the layout
itself, then those of floats, which are in the data.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from spdebayes.core.arrays import Array
from spdebayes.kernels.compile import inline


def joined(wholes: Sequence[ArrayLike], floats: Sequence[ArrayLike]) -> tuple[Array, Array]:
    """(data, layout)."""
    whole_parts, float_parts = [np.ravel(part) for part in wholes], [np.ravel(part) for part in floats]
    head = len(wholes) + len(floats) + 3
    starts = np.cumsum([head, *map(len, whole_parts)]), np.cumsum([0, *map(len, float_parts)])
    layout = np.concatenate([[len(wholes)], *starts, *whole_parts], dtype=np.int64, casting="unsafe")
    return np.concatenate(float_parts, dtype=float), layout


@inline
def wholes(layout: Array, number: int) -> Array:
    return layout[layout[1 + number] : layout[2 + number]]


@inline
def floats(data: Array, layout: Array, number: int) -> Array:
    return data[layout[layout[0] + 2 + number] : layout[layout[0] + 3 + number]]
