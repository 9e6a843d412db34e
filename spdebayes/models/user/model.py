"""What a user describes a model with, checked as it is made."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, get_args

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, unknown
from spdebayes.core.limits import MAX_MODES
from spdebayes.engine.laws import Law
from spdebayes.models.priors.bases import make_basis

_GRID = 201


def _numbers(key: str, values: Any) -> Array:
    """A private, finite float64 copy."""
    try:
        array = np.asarray(values).astype(float, order="C", casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(f"Model: {key} must hold real numbers; give an array or a list") from None
    if not np.isfinite(array).all():
        raise InputError(f"Model: {key} holds {array[~np.isfinite(array)][0]}; every value must be finite")
    return array


def _vector(key: str, values: Any, modes: int) -> Array:
    array = _numbers(key, values)
    if array.shape not in ((), (modes,)):
        raise InputError(
            f"Model: {key} has shape {array.shape} and the prior has {modes} modes; give one value a mode"
        )
    return np.full(modes, array)


def _operator(key: str, values: Any, modes: int | None = None) -> Array:
    """A symmetric matrix, or its diagonal."""
    array = np.atleast_1d(_numbers(key, values))
    modes = modes or len(array)
    if not 0 < modes <= MAX_MODES:
        raise InputError(f"Model: {key} has {modes} modes; it must have between 1 and {MAX_MODES}")
    if array.shape not in ((modes,), (modes, modes)):
        raise InputError(
            f"Model: {key} has shape {array.shape}; give {modes} values or a {modes} by {modes} matrix"
        )
    if np.abs(array - array.T).max() > 1e-6 * np.abs(array).max():
        raise InputError(f"Model: {key} is not symmetric; give the whole matrix, not a factor or a triangle")
    return array


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A prior and a log-likelihood.

    `log_likelihood(theta, *args)` returns `(value, gradient)`, or the value alone. The value is the total
    over the data, n F_n, and is -inf or NaN outside the model's domain. A function under `numba.njit` runs
    on all threads; any other is called from one thread, and may hold state.
    """

    prior: Any
    """The variance of each coefficient, or a covariance matrix."""
    log_likelihood: Callable[..., Any]
    prior_mean: Any = 0.0
    _: KW_ONLY
    n: float | None = None
    """The sample size, which sets the time of the SPDE."""
    truth: Any = None
    """theta*, from which distances are measured."""
    args: tuple[Any, ...] = ()
    """Passed after theta. Data given here, unlike a closure's, cost a jitted function no recompiling."""
    batched: bool = False
    """The function takes (chains, modes), and returns values (chains,) and gradients (chains, modes)."""
    lanes: int | None = None
    """Chains in a tile, which is one thread's task and a batched function's batch: 16 if jitted, else 64."""
    prior_law: Law = "gaussian"
    """Or independent "uniform" or "laplace" ("besov") coefficients, with the same means and variances."""
    guess: Any = None
    """Where the search for the MAP starts, if not at the prior mean."""
    fisher: Any = None
    """n H*, the expected information at the truth, as a matrix or its diagonal."""
    basis: Any = None
    """For plots: a basis's name, a formula in k and x, or (points, modes) values, or a function of `grid`."""
    grid: Any = None
    """Where `basis` is taken: (points,) or (points, 2). By default, evenly spaced on [0, 1]."""
    check_gradient: bool = True
    """False accepts a gradient that is only approximate. Metropolis samplers stay exact with one."""

    def __post_init__(self) -> None:
        if not callable(self.log_likelihood):
            raise InputError("Model: log_likelihood must be a function of theta; pass it without calling it")
        prior = _operator("prior", self.prior)
        variances, modes = prior if prior.ndim == 1 else np.diag(prior), len(prior)
        if (variances <= 0).any():
            at = int(np.argmin(variances))
            raise InputError(
                f"Model: the prior variance at index {at} is {variances[at]:g}; it must be positive"
            )
        if self.prior_law not in get_args(Law):
            raise unknown("prior_law", str(self.prior_law), get_args(Law))
        if prior.ndim == 2 and self.prior_law != "gaussian":
            raise InputError(f"Model: a {self.prior_law} prior is independent; give variances, not a matrix")
        n: Any = self.n
        if n is not None and not (isinstance(n, Real) and 0 < float(n) < np.inf):
            raise InputError(f"Model: n is {n!r}; it must be a positive number")
        if self.lanes is not None and not (isinstance(self.lanes, Integral) and self.lanes > 0):
            raise InputError(f"Model: lanes is {self.lanes!r}; it must be a positive whole number")
        if not isinstance(self.args, tuple):
            raise InputError("Model: args must be a tuple; write args=(data,) for one argument")
        checked = {"prior": prior, "prior_mean": _vector("prior_mean", self.prior_mean, modes)}
        for key, check in (("truth", _vector), ("guess", _vector), ("fisher", _operator)):
            if getattr(self, key) is not None:
                checked[key] = check(key, getattr(self, key), modes)
        if self.basis is not None:
            checked["grid"], checked["basis"] = self._tabulate(modes)
        for key, value in checked.items():
            object.__setattr__(self, key, value)

    def _tabulate(self, modes: int) -> tuple[Array, Array]:
        """The grid and the basis on it, which a run file can keep although it keeps no code."""
        is_table = not (callable(self.basis) or isinstance(self.basis, str))
        points = len(np.atleast_1d(self.basis)) if is_table else _GRID
        grid = np.linspace(0, 1, points) if self.grid is None else _numbers("grid", self.grid)
        if grid.size < 2 or grid.shape[1:] not in ((), (2,)):
            raise InputError(f"Model: grid has shape {grid.shape}; give (points,) or (points, 2)")
        if isinstance(self.basis, str):
            values = make_basis(self.basis, modes, np.array([grid.min(0), grid.max(0)]).T).values(grid)
        else:
            values = self.basis if is_table else self.basis(grid)
        values = _numbers("basis", values)
        if values.shape != (len(grid), modes):
            raise InputError(
                f"Model: basis has shape {values.shape}; give (points, modes) = ({len(grid)}, {modes})"
            )
        return grid, values

    @property
    def modes(self) -> int:
        return len(self.prior)

    def __repr__(self) -> str:
        name = getattr(self.log_likelihood, "__name__", type(self.log_likelihood).__name__)
        return f"Model({self.modes} modes, {self.prior_law} prior, log_likelihood={name})"
