"""Names for the array types in annotations, and objects that a file keeps as named arrays."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Arrays: TypeAlias = Mapping[str, Array]
"""Named arrays on their way to or from a file."""


class Stored:
    """A dataclass that run files keep. Its fields may be renamed; its keys never."""

    KEYS: ClassVar[Mapping[str, str]]
    """The key in the file of each field."""

    def to_arrays(self) -> dict[str, Array]:
        return {key: np.asarray(getattr(self, name)) for name, key in self.KEYS.items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        stored = {name: np.array(arrays[key], order="C") for name, key in cls.KEYS.items()}
        return cls(**{name: value if value.ndim else value.item() for name, value in stored.items()})
