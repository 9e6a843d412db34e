"""The keys of [model] that the function models share, and their defaults."""

from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias

import numpy as np
from msgspec import Meta

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.core.formula import Values
from spdebayes.core.limits import MAX_ROWS
from spdebayes.core.settings import Positive, Settings
from spdebayes.engine.hyper import Scale
from spdebayes.engine.laws import Law

MAX_FUNCTION_MODES = 1 << 14
MAX_TERMS = 16
PADDING = 0.25
"""A stationary prior's default domain reaches this share of the data's range beyond each end."""
DATA_RANGE = "data's range"
"""Stands for the key of a box that the data set."""
_LARGEST_X = 1e150
"""So that an area is still a float."""

Column: TypeAlias = str | int
Box: TypeAlias = list[float | list[float]]
"""[a, b], or [[a, b], [c, d]]."""


class SmoothSettings(Settings, frozen=True, kw_only=True):
    """The keys of one smooth term."""

    x: Column | list[Column] | None = None
    truth: Values | None = None
    domain: Box | None = None
    window: Box | None = None
    basis: str | None = None
    modes: Annotated[int, Meta(ge=1, le=MAX_FUNCTION_MODES)] | None = None
    prior: Values | None = None
    smoothness: Annotated[float, Meta(gt=0, le=100)] | None = None
    amplitude: Scale = None
    length: Scale = None
    aspect: Positive | None = None
    """The length scale along the second axis, over that along the first."""


class FunctionSettings(SmoothSettings, frozen=True, kw_only=True):
    kind: str
    family: str | None = None
    n: Annotated[int, Meta(ge=1, le=MAX_ROWS)] | None = None
    data: Any = None
    missing: str | float | list[str | float] | None = None
    dates: bool | None = None
    """Whether x counts days since 1970."""
    law: Law = "gaussian"
    covariance: Any = None
    sites: Any = None
    mean: float | None = None
    mean_sd: Annotated[float, Meta(ge=0)] | None = None


class PatternSettings(FunctionSettings, frozen=True, kw_only=True):
    rounding: list[Annotated[float, Meta(ge=0)]] | None = None
    """For each axis, the step that x was rounded to."""
    polygon: Any = None
    """The corners of a window in the plane: a table, or a list of pairs."""
    multiplicity: Annotated[float, Meta(ge=1)] | None = None
    """The mean size of the clump that a point is in. It divides the log-likelihood."""


class ResponseSettings(FunctionSettings, frozen=True, kw_only=True):
    y: Column | None = None
    weights: Column | None = None
    terms: Annotated[list[SmoothSettings], Meta(min_length=1, max_length=MAX_TERMS)] | None = None
    """Smooths that f is the sum of. What one leaves out is taken from the keys beside `terms`."""


@dataclass(frozen=True)
class Typical:
    """What the data suggest of f, for the defaults."""

    level: float
    spread: float
    information: float
    """The data's total precision on a constant f."""
    noise: float = 1.0
    """The scale of the likelihood's own scatter, if it has one, in a row of weight 1."""


def box(key: str, given: Box, dimension: int | None = None) -> Array:
    """(dimension, 2)."""
    rows: Any = given if all(isinstance(row, list) for row in given) else [given]
    if len(rows) not in (1, 2, dimension) or any(len(row) != 2 or list in map(type, row) for row in rows):
        raise InputError(f"model.{key} must be [a, b], or [[a, b], [c, d]] for a rectangle")
    ends = np.array(rows, dtype=float)
    if not (reach := np.abs(ends).max()) < _LARGEST_X:
        name = "x" if key == DATA_RANGE else f"model.{key}"
        raise InputError(f"{name} reaches {reach:.3g} and must be below 1e150; correct it, or rescale x")
    if not np.all(ends[:, 0] < ends[:, 1]):
        raise InputError(f"model.{key} is {given}; each lower end must come first")
    if dimension not in (None, len(ends)):
        raise InputError(f"model.{key} has {len(ends)} dimension(s) and x has {dimension}; make them agree")
    return ends


def listed(ends: Array) -> Box:
    return ends[0].tolist() if len(ends) == 1 else ends.tolist()


def widened(ends: Array, share: float) -> Array:
    return ends + share * np.diff(ends) * [-1, 1]
