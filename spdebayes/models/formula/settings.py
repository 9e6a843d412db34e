"""The keys of [model] for a formula. `fit` and `run` choose those left out, and a run keeps them all."""

from typing import Annotated, Any, Literal

from msgspec import Meta

from spdebayes.core.settings import Positive, Settings
from spdebayes.engine.hyper import HyperPrior, Scale
from spdebayes.models.density_weights import Weighting
from spdebayes.models.function_settings import Box, Column

MOST_CELLS = 1 << 14
Cells = Annotated[int, Meta(ge=1, le=MOST_CELLS)]


class ColumnSettings(Settings, frozen=True, kw_only=True):
    """How a column of the table was read."""

    name: str
    levels: list[str] | None = None
    """Of a factor."""
    dates: bool = False


class Warp(Settings, frozen=True, kw_only=True):
    """The axis asinh((x - origin) / scale): even within `scale` of the origin, and logarithmic beyond."""

    origin: float
    scale: Positive


class AxisSettings(Settings, frozen=True, kw_only=True):
    cells: Cells
    """Equal pieces of the spline, across the data."""
    warp: Warp | None = None
    widest: Annotated[int, Meta(ge=1)] | None = None
    """Beyond the data each piece is twice as wide as the last, up to so many cells."""
    reach: Annotated[list[float], Meta(min_length=2, max_length=2)] | None = None
    """Values that the spline must cover, if they lie further out than it does by default."""


class Mesh(Settings, frozen=True, kw_only=True):
    """The basis of one smooth."""

    axes: Annotated[list[AxisSettings], Meta(min_length=1, max_length=2)]
    patches: Annotated[int, Meta(ge=0, le=256)] = 0
    """Stretches that each have a roughness of their own."""
    smoothness: Annotated[float, Meta(gt=0, le=100)] | None = None


class FormulaSettings(Settings, frozen=True, kw_only=True):
    kind: str
    formula: str | None = None
    family: str | None = None
    data: Any = None
    missing: str | float | list[str | float] | None = None
    weights: Column | None = None
    weighting: Weighting | None = None
    exposure: Column | None = None
    trials: Column | None = None
    window: Box | None = None
    rounding: list[Annotated[float, Meta(ge=0)]] | None = None

    smoothness: Annotated[float, Meta(gt=0, le=100)] | None = None
    modes: Annotated[int, Meta(ge=1, le=MOST_CELLS)] | None = None
    """The cells of every smooth."""
    amplitude: Scale = None
    length: Scale = None
    aspect: Scale = None
    noise: Scale = None
    memory: Scale = None
    dispersion: Scale = None
    df: Scale = None
    priors: dict[str, float | HyperPrior] | None = None
    """Hyperparameters by their full names. These come before the keys above."""

    uneven: bool | Literal["linear"] | None = None
    """Whether the noise, or the dispersion, is a function of the columns too, or a log-linear one."""
    adaptive: bool | None = None
    """Whether a smooth may be rougher in some places than in others."""
    warped: bool | None = None
    """Whether a smooth may have a logarithmic axis."""
    drift: bool | None = None
    """Whether neighbouring rows share a slow disturbance, which is no part of the curve."""
    usual_memory: Positive | None = None
    """About what the data show. With uneven noise it sets the chains' coordinates, and never their target."""
    order: str | None = None
    """The column along which `memory` and `drift` run. Without it, they run along the table."""
    power: Annotated[float, Meta(gt=0, le=1)] | None = None
    """The likelihood is raised to it, to widen the band for rows that depend on each other."""
    meshes: dict[str, Mesh] | None = None
    """By the label of each smooth."""

    shorthand: bool | None = None
    """Whether x and y stood for the formula. Results then call their points x."""
    x: Column | list[Column] | None = None
    y: Column | None = None
    n: int | None = None
    dates: bool | None = None
    columns: list[ColumnSettings] | None = None
