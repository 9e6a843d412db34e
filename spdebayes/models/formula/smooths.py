"""Smooth terms: a spline in one or two variables, under a Matérn prior."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.engine.hyper import HyperPrior
from spdebayes.engine.latent.design import Run
from spdebayes.engine.latent.prior import Prior
from spdebayes.models.formula import matern
from spdebayes.models.formula.axis import BEYOND, Axis
from spdebayes.models.formula.settings import AxisSettings, Mesh
from spdebayes.models.formula.syntax import Smooth, Variable
from spdebayes.models.formula.terms import Context, Term, by_level
from spdebayes.models.function_settings import DATA_RANGE, box

FEWEST_CELLS = {1: 16, 2: 6}
"""By dimension."""
_SMOOTHNESS = {1: matern.ADAPTIVE_SMOOTHNESS, 2: 2.0}
_AMPLITUDE, _AMPLITUDE_SPREAD = 0.3, 1.75
"""The prior's median, as a share of a term's usual size. It is wide, so that a straight line stays straight."""
_LENGTH = HyperPrior(median=0.3, spread=1.25)
"""As a share of the window."""
_SLOPE_SD = 2.0
"""Of the linear part, in a term's usual sizes for each sd of x."""


def _window(context: Context, variable: Variable, period: float | None) -> Array:
    values = context.columns.numbers(variable, context.x)
    if np.ptp(values) == 0:
        raise InputError(f"{str(variable)!r} takes only one value; a smooth needs an x that varies")
    ends = box(DATA_RANGE, [float(values.min()), float(values.max())])[0]
    return ends if period is None else np.array([ends[0], ends[0] + period])


class SmoothTerm(Term):
    """`suffix` tells its hyperparameters from those of other smooths. `window` (axis, 2) replaces the data's range."""

    def __init__(
        self,
        context: Context,
        smooth: Smooth,
        suffix: Sequence[object] = (),
        window: Array | None = None,
        beyond: float = BEYOND,
        smoothness: float | None = None,
        length: HyperPrior = _LENGTH,
    ) -> None:
        self.context, self.smooth, self.label = context, smooth, f"{context.prefix}{smooth}"
        settings, dimension, columns = context.settings, len(smooth.variables), context.columns
        self.columns = [columns.index(variable, False) for variable in smooth.variables]
        self.columns += [columns.index(smooth.by)] if smooth.by else []
        cells = (
            max(round((settings.modes or 0) ** (1 / dimension)), 4)
            if settings.modes
            else FEWEST_CELLS[dimension]
        )
        self.mesh = (settings.meshes or {}).get(
            self.label, Mesh(axes=[AxisSettings(cells=cells)] * dimension)
        )
        if len(self.mesh.axes) != dimension:
            raise InputError(
                f"model.meshes gives {self.label} {len(self.mesh.axes)} axes; it has {dimension}"
            )
        windows = (
            [_window(context, variable, smooth.period) for variable in smooth.variables]
            if window is None
            else window
        )
        self.axes = [
            Axis(str(variable), own, ends, smooth.period is not None, beyond)
            for variable, own, ends in zip(smooth.variables, self.mesh.axes, windows, strict=True)
        ]
        self.levels = columns.levels(smooth.by) if smooth.by else None
        self.each = math.prod(axis.size for axis in self.axes)
        self.size = self.each * len(self.levels or [0])
        self.smoothness = smoothness or (not context.prefix and settings.smoothness) or _SMOOTHNESS[dimension]
        self.factor_size = 1.0
        """The size of the number that multiplies it, if any does."""
        if smooth.by and self.levels is None:
            self.factor_size = float(np.sqrt(np.mean(columns.numbers(smooth.by, context.x) ** 2))) or 1.0
        self._choose_hyperparameters(suffix, length)

    def _choose_hyperparameters(self, suffix: Sequence[object], length: HyperPrior) -> None:
        context = self.context
        self.cell_widths = [
            float(axis.cell_width(np.median(values, keepdims=True) if axis.warp else values[:1])[0])
            for axis, values in zip(self.axes, self.arguments(context.x), strict=True)
        ]
        """In the units of x. On a warped axis, at the median of x."""
        sides = [axis.cells * width for axis, width in zip(self.axes, self.cell_widths, strict=True)]
        defaults = {
            "length": HyperPrior(median=(length.median or 1.0) * sides[0], spread=length.spread),
            "amplitude": HyperPrior(
                median=_AMPLITUDE * context.spread / self.factor_size, spread=_AMPLITUDE_SPREAD
            ),
        }
        if len(sides) == 2:
            defaults["aspect"] = HyperPrior(median=sides[1] / sides[0], spread=0.75)
        self.names = {key: context.name(key, *suffix) for key in defaults}
        self.unknowns = {key: context.unknown(self.names[key], prior, key) for key, prior in defaults.items()}

    @property
    def can_adapt(self) -> bool:
        return (
            len(self.axes) == 1 and not self.smooth.period and self.smoothness == matern.ADAPTIVE_SMOOTHNESS
        )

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
        if patches < 2 or not self.can_adapt:
            matern.add_matern(prior, firsts, elements, self.smoothness, amplitude, kappas)
            return
        cells = self.axes[0].cells
        patch_of = np.clip(
            elements[0].nodes * min(patches, cells) // cells, 0, min(patches, cells) - 1
        ).astype(int)
        matern.add_adaptive_matern(prior, self.label, firsts, elements[0], amplitude, kappas[0], patch_of)


class Trend(Term):
    """The part of a smooth that its prior does not shrink: a straight line along each axis, or a polynomial."""

    def __init__(self, term: SmoothTerm, powers: Sequence[tuple[int, int]]) -> None:
        """`powers` are pairs of an axis and a power. The power 0 gives each copy of the smooth a level of its own."""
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
