"""A random function on a regular grid, as the prior of a user's model."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, unknown
from spdebayes.core.limits import MAX_MODES
from spdebayes.core.settings import convert, plain
from spdebayes.engine.hyper import Values
from spdebayes.models.forward.grid_values import GridValues
from spdebayes.models.function_data import Data
from spdebayes.models.function_settings import MAX_FUNCTION_MODES, FunctionSettings, Typical, box
from spdebayes.models.priors import smooth
from spdebayes.models.priors.quadrature import product
from spdebayes.models.priors.terms import Smooth, require_inside
from spdebayes.models.problem import Curve, Source

_BASIS_KEYS = ("basis", "modes", "domain", "aspect")
KEYS = (*_BASIS_KEYS, "prior", "smoothness", "amplitude", "length", "mean", "mean_sd", "law")
_MOST_MODES, _LEFT_OUT = 1024, 0.05
"""By default. A note says so if the limit leaves out more than this share of the prior variance."""


class Field:
    """A function of one to three variables, which a `Model` receives as its values on a grid.

    The grid has `shape` points and spans `window`, ends included: by default [0, 1] along each axis. The
    keywords are the basis and prior keys of the function models, with the same defaults.
    """

    def __init__(self, shape: Any, window: Any = None, **keys: Any) -> None:
        sizes = np.atleast_1d(shape)
        if sizes.dtype.kind not in "iu" or sizes.shape not in ((1,), (2,), (3,)) or sizes.min() < 2:
            raise InputError(f"Field: shape is {shape!r}; give one to three whole numbers, each at least 2")
        if sizes.prod(dtype=float) > 16 * MAX_MODES:
            raise InputError(f"Field: shape is {shape!r}, and the limit is {16 * MAX_MODES} points")
        if stray := sorted(keys.keys() - KEYS):
            raise unknown("key of Field", stray[0], KEYS)
        self.shape, self.keys = tuple(sizes.tolist()), plain({"window": window, **keys}, "Field")
        settings = convert({"kind": "python", **self.keys}, FunctionSettings, "Field")
        self.window = box("window", settings.window or settings.domain or [[0, 1]] * len(sizes), len(sizes))
        settings = replace(settings, window=self.window.tolist())
        self.term = term = Smooth(settings, Data(self.window.T), 0.0, [], "")
        resolved = int(np.prod(np.round((sizes - 1) * (np.diff(term.domain) / np.diff(self.window)).T) + 1))
        is_open = settings.modes is None and not isinstance(settings.prior, list)
        settings = replace(settings, modes=min(resolved, _MOST_MODES)) if is_open else settings
        term.settle(settings, Typical(0.0, 1.0, 0.0), Source(np.random.default_rng(0)))
        self.notes = self._truncation(resolved) if is_open and resolved > _MOST_MODES else ()
        self.axes = [np.linspace(a, b, size) for (a, b), size in zip(self.window, sizes, strict=True)]
        basis = smooth.series(term.settings, term.basis.modes, term.domain)
        self.values = GridValues(basis, self.axes, term.settings.mean)

    def __repr__(self) -> str:
        return f"Field({self.shape}, {self.term.basis.modes} {self.term.basis.name} modes)"

    def _truncation(self, resolved: int) -> tuple[str, ...]:
        settings = replace(self.term.settings, mean_sd=0.0)
        basis = smooth.series(settings, min(resolved, MAX_FUNCTION_MODES), self.term.domain)
        variance = smooth.variances(settings, basis, self.term.medians)
        share = variance[_MOST_MODES:].sum() / variance.sum()
        note = f"the modes beyond {_MOST_MODES} are left out, with {share:.0%} of the prior variance"
        return (f"{note}; give Field more modes",) if share > _LEFT_OUT else ()

    def variance(self, values: Values) -> Array:
        return smooth.variances(self.term.settings, self.term.basis, {**self.term.medians, **values})

    @property
    def points(self) -> Array:
        """The grid: (points,) or (points, dimension), in the order of the flattened values."""
        return product(self.axes) if len(self.axes) > 1 else self.axes[0]

    @property
    def slices(self) -> Array:
        """The points; of three variables, those on the planes through the middle."""
        middle = [axis[len(axis) // 2] for axis in self.axes]
        return self.points[(self.points == middle).any(1)] if len(self.axes) == 3 else self.points

    def curve(self, theta: Array, x: Array | None, truth: Array | None, true_theta: Array | None) -> Curve:
        """The draws at x, or on the grid. `truth` is on the grid, and `true_theta` is its series."""
        from scipy.interpolate import interpn

        theta, basis = np.pad(theta, [(0, 0), (0, self.term.basis.modes - theta.shape[1])]), self.values.basis
        if x is None:
            return Curve("f", self.points, self.values(theta), None if truth is None else truth.ravel())
        points = x.reshape(len(x), -1)
        require_inside(points, self.window, "window")
        if truth is not None and true_theta is not None:
            # Only what the series misses is interpolated linearly, which is little for a smooth truth.
            missed = truth - self.values(true_theta[None]).reshape(self.shape)
            truth = interpn(self.axes, missed, np.clip(points, *self.window.T))
            truth += self.values.mean + basis.synthesise(true_theta, x)
        return Curve("f", x, self.values.mean + basis.synthesise(theta, x), truth)
