"""What a user describes a model with, checked as it is made."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, get_args

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, unknown
from spdebayes.core.formula import evaluate
from spdebayes.core.limits import MAX_MODES
from spdebayes.engine.hyper import HyperPrior
from spdebayes.engine.laws import Law
from spdebayes.models.priors.bases import make_basis
from spdebayes.models.user.field import Field
from spdebayes.models.user.scalars import IN_FILE, checked_prior

_GRID = 201


def _numbers(key: str, values: Any) -> Array:
    """A private, finite float64 copy."""
    if hasattr(values, "mask") and np.ma.is_masked(values):  # the first test spares an import
        raise InputError(f"Model: {key} has masked values; leave them out, here and in the function")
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


def _on_grid(key: str, given: Any, field: Field) -> Array:
    if isinstance(given, str):
        axes: dict[str, Any] = dict(zip("xyz", np.ix_(*field.axes), strict=False))
        return evaluate(key, given, **axes)
    if (array := _numbers(key, given)).shape not in ((), field.shape):
        raise InputError(f"Model: {key} has shape {array.shape}; give shape {field.shape}, or a formula")
    return np.full(field.shape, array)


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A prior, and either a forward map with its data or a log-likelihood.

    `forward(theta, *args)` returns the predictions of `data`, or `(predictions, pullback)`, where
    `pullback(v)` is the transposed Jacobian times v. The data are the predictions plus Gaussian noise.

    `log_likelihood(theta, *args)` returns `(value, gradient)`, or the value alone. The value is the total
    over the data, n F_n, and is -inf or NaN outside the model's domain. A function under `numba.njit` runs
    on all threads; any other is called from one thread, and may hold state.
    """

    prior: Any
    """The variance of each coefficient, a covariance matrix, or a `Field`, whose values are then theta."""
    log_likelihood: Any = None
    prior_mean: Any = 0.0
    _: KW_ONLY
    forward: Any = None
    pullback: Any = None
    """`pullback(theta, v, *args)`, for a forward that cannot return a closure, as under `numba.njit`."""
    data: Any = None
    """Without them, they are simulated from `truth`."""
    noise: Any = None
    """Its sd: a number, one for each datum, a prior, or a parameter's name. By default, a wide prior."""
    amplitude: Any = None
    """A factor on the prior's sds: a number, a prior, or a parameter's name."""
    parameters: Any = None
    """{name: prior or number}: passed by keyword after `args`. Their derivatives may follow theta's."""
    derivatives: str | None = None
    """"jax" or "torch": the library that the function is written in, which batches and differentiates it."""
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
        self._check_functions()
        if self.prior_law not in get_args(Law):
            raise unknown("prior_law", str(self.prior_law), get_args(Law))
        n: Any = self.n
        if n is not None and not (isinstance(n, Real) and 0 < float(n) < np.inf):
            raise InputError(f"Model: n is {n!r}; it must be a positive number")
        if self.lanes is not None and not (isinstance(self.lanes, Integral) and self.lanes > 0):
            raise InputError(f"Model: lanes is {self.lanes!r}; it must be a positive whole number")
        if not isinstance(self.args, tuple):
            raise InputError("Model: args must be a tuple; write args=(data,) for one argument")
        checked = self._checked_field(self.field) if self.field else self._checked_coefficients()
        for key, value in (checked | self._checked_scalars() | self._checked_data()).items():
            object.__setattr__(self, key, value)

    def _check_functions(self) -> None:
        if (self.forward is None) == (self.log_likelihood is None):
            raise InputError("Model: give exactly one of forward, with data, and log_likelihood")
        for key in (self.key, *["pullback"] * (self.pullback is not None)):
            if not callable(getattr(self, key)):
                raise InputError(f"Model: {key} must be a function of theta; pass it without calling it")
        for key in ("pullback", "data", "noise"):
            if self.forward is None and getattr(self, key) is not None:
                raise InputError(f"Model: {key} goes with forward; a log_likelihood takes its data in args")
        if self.derivatives not in (None, "jax", "torch"):
            raise unknown("derivatives", str(self.derivatives), ("jax", "torch"))
        if self.derivatives and self.pullback is not None:
            raise InputError("Model: derivatives supplies the pullback; remove one of the two")

    def _checked_coefficients(self) -> dict[str, Any]:
        prior = _operator("prior", self.prior)
        variances, modes = prior if prior.ndim == 1 else np.diag(prior), len(prior)
        if (variances <= 0).any():
            at = int(np.argmin(variances))
            raise InputError(
                f"Model: the prior variance at index {at} is {variances[at]:g}; it must be positive"
            )
        if prior.ndim == 2 and self.prior_law != "gaussian":
            raise InputError(f"Model: a {self.prior_law} prior is independent; give variances, not a matrix")
        checked = {"prior": prior, "prior_mean": _vector("prior_mean", self.prior_mean, modes)}
        for key, check in (("truth", _vector), ("guess", _vector), ("fisher", _operator)):
            if getattr(self, key) is not None:
                checked[key] = check(key, getattr(self, key), modes)
        if self.basis is not None:
            checked["grid"], checked["basis"] = self._tabulate(modes)
        return checked

    def _checked_field(self, field: Field) -> dict[str, Any]:
        if np.any(self.prior_mean) or any(part is not None for part in (self.basis, self.grid, self.fisher)):
            raise InputError("Model: prior_mean, basis, grid and fisher do not go with a Field; remove them")
        if self.amplitude is not None and "amplitude" in field.keys:
            raise InputError("Model: the Field has an amplitude already; remove one of the two")
        if self.prior_law not in ("gaussian", field.keys.get("law", self.prior_law)):
            raise InputError("Model: the Field has a law already; remove prior_law")
        given = {key: getattr(self, key) for key in ("truth", "guess") if getattr(self, key) is not None}
        checked = {"prior_mean": np.zeros(self.modes), "prior_law": field.keys.get("law", self.prior_law)}
        return checked | {key: _on_grid(key, values, field) for key, values in given.items()}

    def _checked_scalars(self) -> dict[str, Any]:
        given = {} if self.parameters is None else self.parameters
        if not isinstance(given, Mapping):
            raise InputError("Model: parameters must be a dict, from each name to its prior")
        scales = {key: getattr(self, key) for key in ("amplitude", "noise")}
        shared = [scale for scale in scales.values() if isinstance(scale, str)]
        in_use = {"length": self.field, "amplitude": self.field or self.amplitude, "noise": self.forward}
        for name in given:
            is_taken = in_use.get(name) is not None and not (name in shared and str(scales.get(name)) == name)
            if not str(name).isidentifier() or name in IN_FILE or is_taken:
                cause = "the run uses that name itself" if str(name).isidentifier() else "it is no identifier"
                raise InputError(f"Model: a parameter cannot be called {name!r}, since {cause}; rename it")
        parameters = {name: checked_prior(name, prior, name in shared) for name, prior in given.items()}
        if self.fisher is not None and any(isinstance(prior, HyperPrior) for prior in parameters.values()):
            raise InputError("Model: fisher is for theta alone; remove it, or give each parameter a number")
        for key, scale in scales.items():
            if isinstance(scale, str) and scale not in parameters:
                raise InputError(f"Model: {key} is {scale!r}, which is no parameter; add it to parameters")
            if isinstance(scale, str):
                scales[key] = scale if isinstance(parameters[scale], HyperPrior) else parameters[scale]
            elif key == "noise" and np.ndim(scale):
                scales[key] = _numbers(key, scale)
            elif scale is not None:
                scales[key] = checked_prior(key, scale, positive=True)
        return scales | {"parameters": parameters}

    def _checked_data(self) -> dict[str, Any]:
        if self.data is None:
            return {}
        data = _numbers("data", self.data)
        if not data.size:
            raise InputError("Model: data is empty; give at least one value")
        if np.ndim(self.noise) and (np.shape(self.noise) != data.shape or np.min(self.noise) <= 0):
            raise InputError(f"Model: noise must hold a positive sd for each datum, in shape {data.shape}")
        return {"data": data}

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
    def field(self) -> Field | None:
        return self.prior if isinstance(self.prior, Field) else None

    @property
    def modes(self) -> int:
        return self.field.term.basis.modes if self.field else len(self.prior)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of the function's first argument."""
        return self.field.shape if self.field else (self.modes,)

    @property
    def key(self) -> str:
        return "log_likelihood" if self.forward is None else "forward"

    @property
    def function(self) -> Any:
        return getattr(self, self.key)

    @property
    def names(self) -> tuple[str, ...]:
        """Of the parameters that are unknown, in the order of their derivatives."""
        return tuple(name for name, prior in self.parameters.items() if isinstance(prior, HyperPrior))

    @property
    def fixed(self) -> dict[str, float]:
        return {name: value for name, value in self.parameters.items() if isinstance(value, float)}

    @property
    def known_noise(self) -> Any:
        """The noise's sd where it is fixed, and else 1."""
        return self.noise if isinstance(self.noise, float | np.ndarray) else 1.0

    def __repr__(self) -> str:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        return f"Model({self.modes} modes, {self.prior_law} prior, {self.key}={name})"
