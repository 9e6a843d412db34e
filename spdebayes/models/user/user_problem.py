"""The family "python": a user's `Model` as a problem."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError
from spdebayes.core.extremes import Magnitude
from spdebayes.core.formula import Values, sequence
from spdebayes.core.settings import Modes, Positive, Settings
from spdebayes.engine.declaration import Declaration
from spdebayes.engine.hyper import Scale
from spdebayes.engine.target import LANES, Potential
from spdebayes.io.watch import Watch
from spdebayes.models.likelihoods.normal import gaussian_rows, noise_prior
from spdebayes.models.priors.bases import Eigenbasis
from spdebayes.models.problem import Curve, Problem, Source
from spdebayes.models.user.assembly import declaration
from spdebayes.models.user.compiled import compiled, is_threaded
from spdebayes.models.user.factory import Factory
from spdebayes.models.user.first_calls import first_calls
from spdebayes.models.user.interpreted import NARROW_LANES, Caller, interpreted, widest_tile
from spdebayes.models.user.model import Model
from spdebayes.models.user.stored import absent, from_arrays, to_arrays
from spdebayes.models.user.unknowns import Unknowns

_EXAMPLE = f"{Path(__file__).with_name('example.py')}:make"


class UserSettings(Settings, frozen=True, kw_only=True):
    kind: str
    factory: str | None = None
    params: dict[str, Any] | None = None
    n: Positive | None = None
    modes: Modes | None = None
    prior: Values | None = None
    truth: Values | None = None
    amplitude: Scale = None
    noise: Scale = None


def _with_spec(model: Model, settings: UserSettings) -> Model:
    """The model, with what the spec says of n, the priors and the truth."""
    if settings.modes not in (None, model.modes):
        raise InputError(
            f"model.modes is {settings.modes} and the Model has {model.modes}; "
            "leave it out, or pass it to the factory in model.params"
        )
    n = model.n or settings.n
    changes: dict[str, Any] = {"n": n} if n != model.n else {}
    if model.field and settings.prior is not None:
        raise InputError("model.prior cannot replace a Field; pass its keys to the factory in model.params")
    for key in ("prior", "truth", "amplitude", "noise"):
        if (given := getattr(settings, key)) is not None:
            is_sequence = key in ("prior", "truth") and not model.field
            changes[key] = sequence(f"model.{key}", given, model.modes, n or np.nan) if is_sequence else given
    return replace(model, **changes) if changes else model


def _with_data(model: Model, rng: np.random.Generator) -> Model:
    """A forward model with its noise and its data, which are simulated if it has none."""
    if model.data is None and model.truth is None:
        raise InputError("Model: forward needs data, or a truth to simulate them from")
    unknowns, caller = Unknowns(model), Caller(model)

    def predicted(theta: Array) -> Array:
        return caller.predictions(unknowns.followed(theta[None], {}))[0]

    is_simulated = model.data is None
    if is_simulated and not np.isfinite(signal := predicted(model.truth)).all():
        raise InputError("forward is not finite at truth, so no data can be simulated; correct either")
    model = replace(model, data=signal) if is_simulated else model
    if model.noise is None:
        centre = model.field.values(model.prior_mean[None])[0] if model.field else model.prior_mean
        away = model.data - np.nan_to_num(predicted(centre), posinf=0, neginf=0)
        model = replace(model, noise=noise_prior(float(np.sqrt(np.mean(away**2)))))
    if is_simulated:
        data = gaussian_rows(model.data.ravel(), model.data.ravel(), Unknowns(model).noise_sd({}), rng)[1]
        model = replace(model, data=data.reshape(model.data.shape))
    return model if model.n else replace(model, n=model.data.size)


def _outline(model: Model) -> tuple[str, ...]:
    """What decides the sampler and the shape of its state. A checkpoint can tell any other difference."""
    names = ", ".join(h.name for h in (*Unknowns(model).named, *Unknowns(model).free))
    return f"{model.modes} modes", f"a {model.prior_law} prior", f"{names or 'no scalar'} unknown"


def _remade(make: Callable[[], Model] | Model, data: Array | None, noise: Any) -> Model:
    """In a worker: the model, with the data and the noise that this process has settled on."""
    return replace(make if isinstance(make, Model) else make(), data=data, noise=noise)


class UserProblem(Problem):
    SETTINGS = UserSettings
    TEMPLATE = f"""\
[model]
kind = "python"      # your own prior and log-likelihood
# make(n, rng, **params) returns a spdebayes.Model. Copy this file beside the spec, and edit it.
factory = {json.dumps(_EXAMPLE, ensure_ascii=False)}
n = 200              # passed to the factory; a study varies it
params.modes = 16    # further keywords of the factory
"""

    def __init__(
        self, settings: UserSettings, origin: Model | Factory, seed: Array, processes: int, seen: Any = None
    ) -> None:
        """If the factory repeats the data `seen` at an earlier call, fresh ones are simulated."""
        self.settings, self.origin, self.seed, self.processes = settings, origin, seed, processes
        model = origin() if isinstance(origin, Factory) else origin
        model = model if model.function is absent else _with_spec(model, settings)
        self._given = model.data
        if seen is not None and np.array_equal(seen, model.data):
            model = replace(model, data=None)
        self.simulated = model.truth is not None if model.forward is None else model.data is None
        if model.forward is not None:
            with self._watching():
                model = _with_data(model, np.random.default_rng([*seed.tolist(), 1]))
            self.row_count, self.keeps_predictions = model.data.size, True
        self.model, self.unknowns = model, Unknowns(model)
        self.n, self.truth = model.n, self._series(model.truth)
        self.free, self.parameters = self.unknowns.free, self.unknowns.named
        self.prior_mean, self.notes = model.prior_mean, model.field.notes if model.field else ()
        self.is_padded = bool(model.field and (model.field.term.domain != model.field.window).any())
        if self.row_count and self.simulated:
            self.notes += ("the Model has no data, so they are simulated from its truth",)

    def _watching(self) -> AbstractContextManager[Any]:
        return (self.origin.watch if isinstance(self.origin, Factory) else Watch()).call()

    def _series(self, given: Array | None) -> Array | None:
        """The theta of a truth or a guess, which for a Field are values on its grid."""
        field = self.model.field
        return given if given is None or not field else field.values.coefficients(given, self.prior_variance)

    @classmethod
    def build(cls, settings: UserSettings, source: Source) -> Self:
        stored, origin = source.stored, source.model
        # Kept with the run, so that the factory simulates the same data for every worker and on resuming.
        seed = _fresh_seed(source.rng) if stored is None else np.array(stored["factory_seed"])
        named = partial(Factory.named, n=settings.n, params=settings.params or {}, seed=seed)
        if isinstance(origin, str):
            origin = named(origin, Path())
        elif origin is None and stored is not None:
            origin = from_arrays(stored)
        elif origin is None and settings.factory is not None:
            origin = named(settings.factory, source.folder)
        elif origin is None:
            raise InputError(
                'model.factory is missing; name the function that makes the Model, as "model.py:make"'
            )
        elif not isinstance(origin, Model):
            raise InputError(f'model is a {type(origin).__name__}; give a spdebayes.Model, or "file.py:make"')
        self = cls(settings, origin, seed, source.processes)
        if stored is not None and self.can_sample:
            for own, kept in zip(_outline(self.model), _outline(from_arrays(stored)), strict=True):
                if own != kept:
                    raise InputError(
                        f"the model has {own} and the run has {kept}; give the model that made the run"
                    )
        return self

    @cached_property
    def prior_variance(self) -> Array:  # type: ignore[override]
        if np.ndim(self.model.prior) < 2:
            return self.unknowns.variance({})[: self.model.modes]
        return np.maximum(np.linalg.eigvalsh(self.model.prior)[::-1], 0) * self.unknowns.amplitude({}) ** 2

    @cached_property
    def _caller(self) -> Caller:
        return Caller(self.model)

    def _potential(self, has_gradient: bool) -> Potential:
        """Of the function's own inputs, once it has been called."""
        model = self.model
        if (potential := compiled(model, has_gradient)) is not None:
            return potential
        if self.processes == 1:
            return interpreted(self._caller, has_gradient, is_threaded(model))
        from spdebayes.models.user.workers import Workers

        make = partial(_remade, self.origin, model.data, model.noise)
        return interpreted(Workers(make, self.processes, model.key), has_gradient)

    @cached_property
    def _declared(self) -> Declaration:
        model, given = self.model, (self._series(self.model.guess), self.prior_mean, self.truth)
        with self._watching():
            start, has_gradient, epsilon = first_calls(self._caller, self.unknowns, given)
        # Narrow tiles serve several threads, but products with a covariance's factor need wide ones.
        is_narrow = model.derivatives or (is_threaded(model) and np.ndim(model.prior) < 2)
        lanes = model.lanes or min(NARROW_LANES if is_narrow else LANES, widest_tile(model))
        potential = replace(self._potential(has_gradient), epsilon=epsilon)
        return declaration(self.unknowns, self._caller, potential, start, lanes)

    def declare(self) -> Declaration:
        return self._declared

    def observed(self) -> Arrays:
        return {**to_arrays(self.model), "factory_seed": self.seed}

    def predictions(self, theta: Array, values: Arrays) -> Array:
        return self._caller.predictions(self.unknowns.inputs(theta, values)).reshape(len(theta), -1)

    def rows(self, predictions: Array, values: Arrays, rng: np.random.Generator) -> tuple[Array, Array]:
        return gaussian_rows(self.model.data.ravel(), predictions, self.unknowns.noise_sd(values), rng)

    def residuals(self, predictions: Array, scalars: Arrays) -> Array:
        """The data less predictions (rows,), over the noise's sd at the median of these draws."""
        medians = {name: np.median(values) for name, values in scalars.items()}
        return (self.model.data.ravel() - predictions) / self.unknowns.noise_sd(medians)

    @property
    def is_checked(self) -> bool:
        return self.model.forward is not None and not self.simulated

    @classmethod
    def magnitudes(cls, settings: UserSettings, source: Source) -> Iterator[Magnitude]:
        """None: a failure of floating point is likely in the user's code, and keeps its traceback."""
        return iter(())

    def blaming(self, **tables: Settings) -> AbstractContextManager[None]:
        return nullcontext()

    @classmethod
    def resume_options_for(cls, observed: Arrays) -> str | None:
        return " --model FILE.py:MAKE"

    @property
    def can_sample(self) -> bool:
        return self.model.function is not absent

    def redraw(self, rng: np.random.Generator) -> Self:
        if not isinstance(self.origin, Factory):
            raise InputError('fresh data need a factory; set model.factory = "file.py:make"')
        seed = _fresh_seed(rng)
        return type(self)(self.settings, replace(self.origin, seed=seed), seed, self.processes, self._given)

    def fisher(self) -> Array | None:
        return self.model.fisher

    def grid(self) -> Array | None:
        return self.model.field.slices if self.model.field else None

    def curves(self, theta: Array, x: Array | None = None) -> list[Curve]:
        if self.model.field:
            return [self.model.field.curve(theta, x, self.model.truth, self.truth)]
        grid, basis = self.model.grid, self.model.basis
        if basis is None:
            return []
        basis = basis[:, : theta.shape[1]]
        if x is not None and not np.array_equal(x, grid):
            domain = np.array([grid.min(0), grid.max(0)]).T.reshape(-1, 2)
            grid, basis = x, Eigenbasis(basis, np.ones(theta.shape[1]), grid, domain).values(x)
        truth = None if self.truth is None else basis @ self.truth[: theta.shape[1]]
        return [Curve("f", grid, theta @ basis.T, truth)]


def _fresh_seed(rng: np.random.Generator) -> Array:
    return rng.integers(1 << 32, size=4)
