"""When floating point fails, name the input whose size is to blame.

No value is refused for its size alone. Only once a computation overflows, or loses all its digits, are the
inputs compared with their usual sizes, and the one that lies furthest from its own is named.
"""

import math
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import msgspec
import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.core.settings import Settings

_ORDINARY = 6
"""An input within this many powers of ten of its usual size is not blamed: its square leaves digits over."""
_PLAUSIBLE = 2
"""The same once a factorisation has failed, as it can from several inputs together."""
_LARGE_SAMPLE = 1e12
"""Any n from 1 to this is usual."""
_ANY_UNIT = 1e50
"""Data whose size lies between this and its inverse are ordinary data in some unit."""
_NUMBER = re.compile(r"(?<![\w.])\d[\d.]*(?:[eE][-+]?\d+)?")
_NOT_SIZES = (
    "kind",
    "missing",
    "x",
    "y",
    "time",
    "group",
    "weights",
    "exposure",
    "trials",
    "max_time",
    "ess",
    "formula",
    "order",
    "columns",
    "meshes",
    "priors",
)
"""Keys that name something, or only say when to stop."""


class RangeError(InputError, ArithmeticError):
    """A refusal whose real cause may be an extreme value elsewhere. If there is one, that is named."""


@dataclass(frozen=True)
class Magnitude:
    """The size of one input, beside a size at which it gives no trouble."""

    name: str
    value: float
    usual: float
    remedy: str

    @property
    def orders(self) -> float:
        if not (0 < self.value < math.inf and 0 < self.usual < math.inf):
            return 0.0
        return abs(math.log10(self.value) - math.log10(self.usual))

    def blame(self, error: Exception) -> str:
        side = "large" if self.value > self.usual else "small"
        effect = f" ({str(error).partition(';')[0]})" if isinstance(error, RangeError) else ""
        return f"{self.name} is too {side} to compute with, at {self.value:.3g}{effect}; {self.remedy}"

    @property
    def doubt(self) -> str:
        """For a result that could be computed, but is not reliable."""
        return f"{self.name} is extreme, at {self.value:.3g}; if that is not meant, {self.remedy}"


def _sizes(value: Any) -> list[float]:
    """The numbers in a formula, or the largest of an array."""
    if isinstance(value, int):  # it counts something, and has limits of its own
        return []
    if isinstance(value, str):
        return [float(number) for number in _NUMBER.findall(value) if number.count(".") < 2]
    try:
        return [float(np.abs(np.asarray(value, dtype=float)).max())]
    except (TypeError, ValueError):
        return []


def of_keys(table: Any, name: str, usual: Mapping[str, float] | None = None) -> Iterator[Magnitude]:
    """Every number of a table of settings. Its usual size is 1, unless `usual` has one for its key."""
    keys = msgspec.structs.asdict(table) if isinstance(table, Settings) else table
    for key, value in keys.items():
        if value is None or key in _NOT_SIZES or (key == "data" and not isinstance(value, np.ndarray | list)):
            continue
        size = min(max(value, 1.0), _LARGE_SAMPLE) if key == "n" else (usual or {}).get(key, 1.0)
        if isinstance(value, Settings):
            yield from of_keys(value, f"{name}.{key}", {"median": size})
        else:
            remedy = f"bring it nearer to {size:.2g}"
            yield from (Magnitude(f"{name}.{key}", found, size, remedy) for found in _sizes(value))


def spread(values: Array) -> float:
    """The median distance from the median, among the values that have any: a size that no outlier sets."""
    away = np.abs(values - np.nanmedian(values))
    return float(np.median(away[away > 0])) if (away > 0).any() else float(np.nanmax(np.abs(values)))


def of_unit(name: str, size: float) -> Magnitude:
    """A quantity whose unit is the user's choice."""
    return Magnitude(
        name, size, min(max(size, 1 / _ANY_UNIT), _ANY_UNIT), "give it in a unit that brings it nearer to 1"
    )


def of_column(name: str, values: Array, centred: bool = True) -> Iterator[Magnitude]:
    """A column's unit, and its furthest value beside the others. Weights and the like are not centred."""
    centre, size = (np.nanmedian(values), spread(values)) if centred else (0.0, float(np.median(values)))
    yield of_unit(name, size)
    remedy = f"most are within {2 * size:.2g} of {centre:.6g}" if centred else f"most are near {size:.2g}"
    furthest = float(np.nanmax(np.abs(values - centre)))
    yield Magnitude(f"a value of {name}", furthest, size, f"correct it or remove its row, as {remedy}")


def suspect(magnitudes: Iterable[Magnitude], orders: float = _ORDINARY) -> Magnitude | None:
    """The most extreme input, unless all are ordinary."""
    with np.errstate(all="ignore"):
        return max((m for m in magnitudes if m.orders > orders), key=lambda m: m.orders, default=None)


def require_finite(*values: Any) -> None:
    """Compiled code and BLAS overflow without a word."""
    if not all(np.isfinite(value).all() for value in values):
        raise FloatingPointError("a result is not finite")


@contextmanager
def blaming(magnitudes: Callable[[], Iterable[Magnitude]]) -> Iterator[None]:
    """Turn a failure of floating point into the InputError that names the most extreme input.

    If no input is extreme, the fault is not the user's, and warnings and errors pass as they are.
    """
    culprit = cache(lambda: suspect(magnitudes()))

    def trouble(kind: str, _flag: int) -> None:
        if culprit():
            raise FloatingPointError(kind)
        warnings.warn(f"{kind} encountered", RuntimeWarning, stacklevel=2)

    loud: dict[str, Any] = {
        kind: "call" for kind, action in np.geterr().items() if action in ("warn", "call")
    }
    try:
        with np.errstate(call=trouble, **loud):
            yield
    except (ArithmeticError, np.linalg.LinAlgError) as error:
        found = culprit() if isinstance(error, ArithmeticError) else suspect(magnitudes(), _PLAUSIBLE)
        if found is None:
            raise
        raise InputError(found.blame(error)) from error
