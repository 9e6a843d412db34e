"""The family "python": a user's `Model` as a problem."""

import copy
import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NoReturn, Self

import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError
from spdebayes.core.extremes import Magnitude
from spdebayes.core.formula import Values, sequence
from spdebayes.core.settings import Modes, Positive, Settings
from spdebayes.engine.declaration import Declaration
from spdebayes.engine.laws import Law
from spdebayes.engine.target import LANES, Target
from spdebayes.io.watch import Watch
from spdebayes.models.priors.bases import Eigenbasis
from spdebayes.models.priors.covariance import correlated, square_root
from spdebayes.models.problem import Curve, Problem, Source
from spdebayes.models.user.compiled import compiled, is_stateless
from spdebayes.models.user.factory import Factory
from spdebayes.models.user.first_calls import check_gradient, first_finite, rounding_unit
from spdebayes.models.user.interpreted import Caller, interpreted
from spdebayes.models.user.model import Model
from spdebayes.models.user.workers import Workers

_KEPT = ("prior", "prior_mean", "truth", "fisher", "basis", "grid")
"""The arrays of a model that a run file keeps, which are enough to analyse it."""
_LAWS: tuple[Law, ...] = ("gaussian", "uniform", "laplace", "besov")
_EXAMPLE = f"{Path(__file__).with_name('example.py')}:make"
_THREADED_LANES = 16
"""Narrow, so that the default chains make tiles for several threads."""


class UserSettings(Settings, frozen=True, kw_only=True):
    kind: str
    factory: str | None = None
    params: dict[str, Any] | None = None
    n: Positive | None = None
    modes: Modes | None = None
    prior: Values | None = None
    truth: Values | None = None


def _absent(_theta: Array) -> NoReturn:
    raise InputError(
        "a run file never runs code, and this needs the likelihood; "
        "name its factory with --model file.py:make, or pass model= in Python"
    )


def _from_file(stored: Arrays) -> Model:
    arrays: dict[str, Any] = {key: stored[key] for key in _KEPT if key in stored}
    n = float(stored["n"][0]) if "n" in stored else None
    return Model(log_likelihood=_absent, n=n, prior_law=_LAWS[int(stored["prior_law"][0])], **arrays)


def _with_spec(model: Model, settings: UserSettings) -> Model:
    """The model, with what the spec says of n, the prior and the truth."""
    if settings.modes not in (None, model.modes):
        raise InputError(
            f"model.modes is {settings.modes} and the Model has {model.modes}; "
            "leave it out, or pass it to the factory in model.params"
        )
    n = model.n or settings.n
    changes: dict[str, Any] = {"n": n} if n != model.n else {}
    for key in ("prior", "truth"):
        if (values := getattr(settings, key)) is not None:
            changes[key] = sequence(f"model.{key}", values, model.modes, n or np.nan)
    return replace(model, **changes) if changes else model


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

    def __init__(self, settings: UserSettings, origin: Model | Factory, seed: Array, processes: int) -> None:
        self.settings, self.origin, self.seed, self.processes = settings, origin, seed, processes
        self.model = _with_spec(origin() if isinstance(origin, Factory) else origin, settings)
        self.n, self.truth, self.prior_mean = self.model.n, self.model.truth, self.model.prior_mean
        self.simulated = self.truth is not None

    @classmethod
    def build(cls, settings: UserSettings, source: Source) -> Self:
        stored, origin = source.stored, source.model
        # Kept with the run, so that the factory simulates the same data for every worker and on resuming.
        seed = _fresh_seed(source.rng) if stored is None else np.array(stored["factory_seed"])
        named = partial(Factory.named, n=settings.n, params=settings.params or {}, seed=seed)
        if isinstance(origin, str):
            origin = named(origin, Path())
        elif origin is None and stored is not None:
            origin = _from_file(stored)
        elif origin is None and settings.factory is not None:
            origin = named(settings.factory, source.folder)
        elif origin is None:
            raise InputError(
                'model.factory is missing; name the function that makes the Model, as "model.py:make"'
            )
        elif not isinstance(origin, Model):
            raise InputError(f'model is a {type(origin).__name__}; give a spdebayes.Model, or "file.py:make"')
        self = cls(settings, origin, seed, source.processes)
        if stored is not None and self.model.modes != len(stored["prior"]):
            raise InputError(
                f"the model has {self.model.modes} modes and the run has {len(stored['prior'])}; "
                "give the model that made the run"
            )
        return self

    @cached_property
    def prior_variance(self) -> Array:  # type: ignore[override]
        prior = self.model.prior
        return prior if prior.ndim == 1 else np.maximum(np.linalg.eigvalsh(prior)[::-1], 0)

    @cached_property
    def _factor(self) -> Array | None:
        return square_root(self.model.prior) if self.model.prior.ndim == 2 else None

    def _prior(self, target: Target) -> Target:
        """A target in theta, with the model's prior in place of independent Gaussians."""
        return target if self._factor is None else correlated(target, self._factor, self.n)

    @cached_property
    def _target(self) -> Target:
        model, here = self.model, Caller(self.model)
        mean, variance = (
            model.prior_mean,
            model.prior if model.prior.ndim == 1 else np.diag(model.prior).copy(),
        )
        sd = np.sqrt(variance)
        # Within 1.5 sd, which every prior law supports.
        tries = mean + sd * np.random.default_rng(0).uniform(-1.5, 1.5, (16, model.modes))
        given = [point for point in (model.guess, mean, model.truth) if point is not None]
        with (self.origin.watch if isinstance(self.origin, Factory) else Watch()).call():
            start, has_gradient = first_finite(here, np.array([*given, *tries]))
        if has_gradient and model.check_gradient:
            room = np.sqrt(3) * sd - np.abs(start - mean) if model.prior_law == "uniform" else sd
            check_gradient(here, start, np.clip(room, 1e-3 * sd, sd))
        potential = compiled(model, has_gradient)
        if potential is None and self.processes > 1:
            make = self.origin if isinstance(self.origin, Factory) else partial(copy.copy, model)
            potential = interpreted(Workers(make, self.processes), has_gradient)
        elif potential is None:
            potential = interpreted(here, has_gradient, is_stateless(model.log_likelihood))
        potential = replace(potential, epsilon=rounding_unit(here, start, sd))
        # Products with a covariance's factor need wide tiles to run at speed.
        is_narrow = is_stateless(model.log_likelihood) and self._factor is None
        lanes = model.lanes or (_THREADED_LANES if is_narrow else LANES)
        mobility = None if self.n is None else variance / self.n
        guess = None if np.array_equal(start, mean) else start
        return self._prior(Target(mean, variance, potential, mobility, guess=guess, lanes=lanes))

    def declare(self) -> Declaration:
        return Declaration(self._target, law=self.model.prior_law)

    def observed(self) -> Arrays:
        arrays = {key: getattr(self.model, key) for key in _KEPT}
        arrays |= {"factory_seed": self.seed, "prior_law": np.array([_LAWS.index(self.model.prior_law)])}
        arrays["n"] = None if self.n is None else np.array([float(self.n)])
        return {key: values for key, values in arrays.items() if values is not None}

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
    def is_checked(self) -> bool:
        return False

    @property
    def can_sample(self) -> bool:
        return self.model.log_likelihood is not _absent

    def redraw(self, rng: np.random.Generator) -> Self:
        if not isinstance(self.origin, Factory):
            raise InputError('fresh data need a factory; set model.factory = "file.py:make"')
        seed = _fresh_seed(rng)
        return type(self)(self.settings, replace(self.origin, seed=seed), seed, self.processes)

    def fisher(self) -> Array | None:
        return self.model.fisher

    def curves(self, theta: Array, x: Array | None = None) -> list[Curve]:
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
