"""The norms of a study: on the coefficients, or on the functions that they stand for."""

import math
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.core.formula import evaluate
from spdebayes.models.problem import Problem

if TYPE_CHECKING:
    from spdebayes.analysis.diffusion.curve_norms import CurveNorm

_SOBOLEV = re.compile(r"H(?:\^?(-?\d*\.?\d+))?")
_ON_CURVES = re.compile(r"(sup|L2)(?:\((.+)\))?", re.DOTALL)
_MOST_POINTS = 4097
_OF_DIFFUSION = ("sigma^2", "drift")
_latest = threading.local()


class Norm(ABC):
    omitted = 0.0
    """What the modes left out add, on average, to the squared distance."""
    omitted_spread = 0.0
    omitted_error = 0.0
    """Its two parts, about the posterior mean and from there to the truth, if the model separates them."""
    is_euclidean = True
    """Whether the norm is that of the residuals' squares; if not, it is their largest size."""
    rate: float | None = None
    """The exponent of n that theory gives in this norm."""

    @abstractmethod
    def residuals(self, problem: Problem, theta: Array) -> Array:
        """(draws, terms): the weighted differences of draws (draws, mode) from the truth."""

    def squares(self, residuals: Array) -> Array:
        if self.is_euclidean:
            return np.einsum("...k,...k->...", residuals, residuals)
        return np.abs(residuals).max(-1) ** 2

    def rival_error(self, problem: Problem) -> float:
        """That of a classical estimator on the same data, where the family has one."""
        return math.nan


class Sobolev(Norm):
    """The root of the sum of k**(2 order) (theta_k - theta*_k)**2. Order 0 is the norm of H."""

    def __init__(self, name: str, order: float, problem: Problem) -> None:
        if problem.truth is None:
            raise InputError(
                "a study measures distances from the truth; give model.truth, or Model its truth="
            )
        self.order, self.omitted = order, problem.omitted(order)
        with np.errstate(over="ignore"):
            self.weights = np.arange(1.0, len(problem.truth) + 1) ** order
        if not (math.isfinite(self.omitted) and 1e-100 < self.weights[-1] < 1e100):
            raise InputError(f"study.norm = {name!r} is infinite for this prior or truth; lower its order")
        if self.omitted and (spread := problem.omitted_spread(order)) is not None:
            self.omitted_spread, self.omitted_error = spread, max(self.omitted - spread, 0.0)

    def residuals(self, problem: Problem, theta: Array) -> Array:
        differences = theta - problem.truth
        return differences * self.weights if self.order else differences


class OnCurves(Norm):
    """The supremum, or the L2 norm, of a formula in a problem's curves less its true value."""

    def __init__(self, kind: str, formula: str | None, problem: Problem, window: tuple[float, float]) -> None:
        modes = len(problem.prior_variance if problem.truth is None else problem.truth)
        curves = [curve for curve in problem.curves(np.zeros((1, modes))) if curve.truth is not None]
        if not curves:
            raise InputError(f"the {kind} norm needs a function and its truth; give model.basis, or use 'H'")
        self.formula, self.is_euclidean, x = formula or curves[0].name, kind == "L2", curves[0].x
        low, high = (x.min(0) + share * np.ptp(x, axis=0) for share in window)
        if x.ndim == 1:
            self.x = np.linspace(low, high, min(max(len(x), 4 * modes + 1), _MOST_POINTS))
        else:
            axes = np.linspace(low, high, max(2, int(len(x) ** (1 / x.shape[1]) + 1e-9))).T
            self.x = np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, x.shape[1])
        # The trapezoid rule, along each axis.
        on_edge = (self.x == low) | (self.x == high)
        shares = 0.5 ** on_edge.reshape(len(self.x), -1).sum(1)
        self.weights = np.sqrt(shares / shares.sum() * np.prod(high - low)) if self.is_euclidean else 1.0
        self.residuals(problem, np.zeros((0, modes)) if problem.truth is None else problem.truth[None])

    def residuals(self, problem: Problem, theta: Array) -> Array:
        curves = [curve for curve in problem.curves(theta, self.x) if curve.truth is not None]
        drawn: dict[str, Any] = {curve.name: curve.values for curve in curves}
        true: dict[str, Any] = {curve.name: curve.truth for curve in curves}
        values, truth = (evaluate("study.norm", self.formula, **names) for names in (drawn, true))
        return (values - truth) * self.weights


class OfDiffusion(Norm):
    """sigma**2 or the drift in L2, beside the theorem's rate and the spectral estimator."""

    def __init__(self, name: str, problem: Problem, window: tuple[float, float] | None) -> None:
        self.name, self.window = name, window
        self.rate = self._of(problem).exponent

    def _of(self, problem: Problem) -> "CurveNorm":
        """Each thread keeps those of its latest data set, which share one run of the spectral estimator."""
        from spdebayes.analysis.diffusion.curve_norms import norms

        if getattr(_latest, "key", None) != (key := (problem, self.window)):
            made = norms(problem, self.window) if self.window else norms(problem)
            _latest.norms, _latest.key = {norm.name: norm for norm in made}, key
        if self.name not in _latest.norms:
            raise InputError(f"study.norm = {self.name!r} is of a curve that the model fixes; use 'drift'")
        return _latest.norms[self.name]

    def residuals(self, problem: Problem, theta: Array) -> Array:
        return self._of(problem).residuals(theta)

    def rival_error(self, problem: Problem) -> float:
        return self._of(problem).rival_error()


def sobolev_order(name: str) -> float | None:
    found = _SOBOLEV.fullmatch(name)
    return float(found[1] or 0) if found else None


def default_norms(model: Mapping[str, Any]) -> tuple[str, ...]:
    if model.get("kind") != "diffusion":
        return ("H",)
    return _OF_DIFFUSION if model.get("known_sigma") is None else _OF_DIFFUSION[1:]


def make_norm(name: str, problem: Problem, window: tuple[float, float] | None) -> Norm:
    if problem.IS_TIME_SERIES and name in _OF_DIFFUSION:
        return OfDiffusion(name, problem, window)
    if name == "H" and problem.is_padded:
        mean_square = OnCurves("L2", None, problem, (0.0, 1.0))
        mean_square.weights /= np.linalg.norm(mean_square.weights)
        return mean_square
    if (order := sobolev_order(name)) is not None:
        return Sobolev(name, order, problem)
    if on_curves := _ON_CURVES.fullmatch(name):
        return OnCurves(on_curves[1], on_curves[2], problem, window or (0.0, 1.0))
    raise InputError(
        f"unknown study.norm {name[:80]!r}; use 'H', a Sobolev norm such as 'H^0.5', 'sup', 'L2', "
        "or one on a named curve such as 'sup(f)'"
    )
