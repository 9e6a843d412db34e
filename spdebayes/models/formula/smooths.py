"""Smooth terms: a spline in one or two variables, under a Matérn prior."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec import structs

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.engine.hyper import HyperPrior
from spdebayes.engine.latent.design import Run
from spdebayes.engine.latent.prior import Prior
from spdebayes.models.formula import matern
from spdebayes.models.formula.axis import BEYOND, Axis
from spdebayes.models.formula.settings import AxisSettings, FormulaSettings, Mesh, Warp
from spdebayes.models.formula.syntax import Smooth, Variable
from spdebayes.models.formula.terms import Context, Term, by_level
from spdebayes.models.function_settings import DATA_RANGE, box

FEWEST_CELLS = {1: 16, 2: 6}
"""By dimension."""
_SMOOTHNESS = {1: matern.ADAPTIVE_SMOOTHNESS, 2: 2.0}
_ASPECT = HyperPrior(median=1.0, spread=0.75)
"""Of the two lengths, each as a share of its own axis."""
_SLOPE_SD = 2.0
"""Of the linear part, in a term's usual sizes for each sd of x."""


def _window(context: Context, variable: Variable, period: float | None) -> Array:
    values = context.columns.numbers(variable, context.x)
    if np.ptp(values) == 0:
        raise InputError(f"{str(variable)!r} takes only one value; a smooth needs an x that varies")
    ends = box(DATA_RANGE, [float(values.min()), float(values.max())])[0]
    return ends if period is None else np.array([ends[0], ends[0] + period])


@dataclass(frozen=True)
class Style:
    """The defaults of one sort of smooth. Medians are shares of a term's usual size and of the window."""

    amplitude: HyperPrior = field(default_factory=lambda: HyperPrior(median=0.3, spread=1.75))
    """It is wide, so that a straight line stays straight."""
    length: HyperPrior = field(default_factory=lambda: HyperPrior(median=0.3, spread=1.25))
    smoothness: float | None = None
    beyond: float = BEYOND
    trend: int = 1
    """The degree of the polynomial that the prior does not shrink."""
    warp: Warp | None = None
    """The axis that it has, whatever its mesh says."""


def _scaled(prior: HyperPrior, factor: float) -> HyperPrior:
    return HyperPrior(
        median=(prior.median or 1.0) * factor, spread=prior.spread, most=prior.most and prior.most * factor
    )


def _mesh(settings: FormulaSettings, label: str, dimension: int) -> Mesh:
    cells = max(round(settings.modes ** (1 / dimension)), 4) if settings.modes else FEWEST_CELLS[dimension]
    mesh = (settings.meshes or {}).get(label, Mesh(axes=[AxisSettings(cells=cells)] * dimension))
    if len(mesh.axes) != dimension:
        raise InputError(f"model.meshes gives {label} {len(mesh.axes)} axes; it has {dimension}")
    return mesh


class SmoothTerm(Term):
    def __init__(
        self,
        context: Context,
        smooth: Smooth,
        style: Style,
        is_alone: bool = True,
        window: Array | None = None,
    ) -> None:
        """Unless it `is_alone`, its hyperparameters bear its columns' names. `window` is their range."""
        self.context, self.smooth, self.label = context, smooth, f"{context.prefix}{smooth}"
        columns, dimension = context.columns, len(smooth.variables)
        self.columns = [columns.index(variable, False) for variable in smooth.variables]
        self.columns += [columns.index(smooth.by)] if smooth.by else []
        self.mesh = _mesh(context.settings, self.label, dimension)
        if style.warp:
            self.mesh = Mesh(axes=[structs.replace(self.mesh.axes[0], warp=style.warp)])
        if window is None:
            window = np.array([_window(context, variable, smooth.period) for variable in smooth.variables])
        self.axes = [
            Axis(str(variable), own, ends, smooth.period is not None, style.beyond)
            for variable, own, ends in zip(smooth.variables, self.mesh.axes, window, strict=True)
        ]
        self.levels = columns.levels(smooth.by) if smooth.by else None
        self.each = math.prod(axis.size for axis in self.axes)
        self.size = self.each * len(self.levels or [0])
        self._plain_smoothness = style.smoothness or context.settings.smoothness or _SMOOTHNESS[dimension]
        self.smoothness = self.mesh.smoothness or self._plain_smoothness
        self.factor_size = 1.0
        """The size of the number that multiplies it, if any does."""
        if smooth.by and self.levels is None:
            self.factor_size = float(np.sqrt(np.mean(columns.numbers(smooth.by, context.x) ** 2))) or 1.0
        self.cell_widths = [
            float(axis.cell_width(np.median(values, keepdims=True) if axis.warp else values[:1])[0])
            for axis, values in zip(self.axes, self.arguments(context.x), strict=True)
        ]
        """In the units of x. On a warped axis, at the median of x."""
        defaults = self._default_priors(style)
        words = [*smooth.variables, *["periodic"] * bool(smooth.period), *["by", smooth.by] * bool(smooth.by)]
        self.names = {key: context.name(key, *() if is_alone else words) for key in defaults}
        self.unknowns = {key: context.unknown(self.names[key], prior, key) for key, prior in defaults.items()}

    def _default_priors(self, style: Style) -> dict[str, HyperPrior]:
        sides = [axis.cells * width for axis, width in zip(self.axes, self.cell_widths, strict=True)]
        longest = matern.longest_length(self.smoothness, len(sides))
        priors = {
            "length": structs.replace(_scaled(style.length, sides[0]), most=longest * self.cell_widths[0]),
            "amplitude": _scaled(style.amplitude, self.context.spread / self.factor_size),
        }
        return priors | ({"aspect": _scaled(_ASPECT, sides[1] / sides[0])} if len(sides) == 2 else {})

    @property
    def can_adapt(self) -> bool:
        is_usual = self._plain_smoothness == matern.ADAPTIVE_SMOOTHNESS
        return len(self.axes) == 1 and not self.smooth.period and is_usual

    def arguments(self, x: Array) -> list[Array]:
        return [self.context.columns.numbers(variable, x) for variable in self.smooth.variables]

    def apply_by(self, run: Run, x: Array, size: int) -> Run:
        """A copy of `size` coefficients for each level of `by`, or else the run times its number."""
        by, columns = self.smooth.by, self.context.columns
        if by is None:
            return run
        if self.levels is None:
            return run.times(columns.numbers(by, x) / self.factor_size)
        return by_level(run, columns.codes((by,), x), size)

    def runs(self, x: Array) -> list[Run]:
        *outer, inner = (axis.runs(values) for axis, values in zip(self.axes, self.arguments(x), strict=True))
        if outer:
            across, size = outer[0][0], self.axes[1].size
            inner = [inner[0].moved(size * (across.starts + k)).times(across.values[:, k]) for k in range(4)]
        return [self.apply_by(run, x, self.each) for run in inner]

    def add_prior(self, prior: Prior, first: int) -> None:
        dimension, firsts = len(self.axes), first + np.arange(0, self.size, self.each)
        amplitude = prior.log(self.unknowns["amplitude"]) + math.log(self.factor_size / self.context.unit)
        kappas = [
            matern.log_kappa(prior, self.smoothness, dimension, self.unknowns["length"], self.cell_widths[0])
        ]
        if dimension == 2:
            ratio = math.log(self.cell_widths[1] / self.cell_widths[0])
            kappas.append(kappas[0] - prior.log(self.unknowns["aspect"]) + ratio)
        elements, patches = [axis.elements for axis in self.axes], self.mesh.patches
        if patches < 2 or not self.can_adapt or self.mesh.smoothness:
            matern.add_matern(prior, firsts, elements, self.smoothness, amplitude, kappas)
            return
        cells = self.axes[0].cells
        patch_of = np.clip(
            elements[0].nodes * min(patches, cells) // cells, 0, min(patches, cells) - 1
        ).astype(int)
        matern.add_adaptive_matern(prior, self.label, firsts, elements[0], amplitude, kappas[0], patch_of)


class Trend(Term):
    """The part of a smooth that is hardly shrunk: a straight line along each axis, or a polynomial."""

    def __init__(self, term: SmoothTerm, powers: Sequence[tuple[int, int]]) -> None:
        """`powers` are pairs of an axis and a power. The power 0 gives each copy a level of its own."""
        self.term, self.label, self.columns, self.powers = term, term.label, term.columns, powers
        self.size = len(powers) * len(term.levels or [0])
        self._standardised: list[Callable[[Array], Array]] = [
            _standardiser(axis, values)
            for axis, values in zip(term.axes, term.arguments(term.context.x), strict=True)
        ]

    def runs(self, x: Array) -> list[Run]:
        arguments = self.term.arguments(x)
        values = np.column_stack(
            [self._standardised[axis](arguments[axis]) ** power for axis, power in self.powers]
        )
        return [self.term.apply_by(Run(np.zeros(len(x), int), values), x, len(self.powers))]

    def add_prior(self, prior: Prior, first: int) -> None:
        context = self.term.context
        sds = [_SLOPE_SD * context.spread / context.unit / max(power, 1) ** 2 for _, power in self.powers]
        prior.add_independent(first, np.resize(sds, self.size))


def _standardiser(axis: Axis, values: Array) -> Callable[[Array], Array]:
    places = axis.place(values)
    mean, sd = places.mean(), places.std()
    return lambda x: (axis.place(x) - mean) / sd
