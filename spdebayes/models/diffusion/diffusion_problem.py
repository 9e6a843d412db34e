"""The `diffusion` model: drift and sigma from a time series, read from tables or simulated."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Self

import msgspec
import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.digits import apart
from spdebayes.core.errors import InputError
from spdebayes.core.extremes import Magnitude, of_keys, of_unit, spread
from spdebayes.core.formula import evaluate
from spdebayes.engine.declaration import Declaration
from spdebayes.models.diffusion.calibration import Calibration, calibrate, restore
from spdebayes.models.diffusion.diffusion_settings import TEMPLATE, DiffusionSettings, check
from spdebayes.models.diffusion.domain import Domain, settle
from spdebayes.models.diffusion.observables import LINKS, curves_of
from spdebayes.models.diffusion.pairs import Pairs
from spdebayes.models.diffusion.prior import given_modes, make_prior
from spdebayes.models.diffusion.process import Process
from spdebayes.models.diffusion.screening import require_enough
from spdebayes.models.diffusion.simulate import Simulator
from spdebayes.models.diffusion.trajectories import Trajectories, read_series, sources, typical
from spdebayes.models.function_data import IN_MEMORY, recorded
from spdebayes.models.problem import Curve, Problem, Source

_POINTS = 201
_LISTED = 5


def _stored_series(stored: Arrays) -> Trajectories:
    return Trajectories(stored["x"], stored["time"], stored["trajectory"])


class Diffusion(Problem):
    SETTINGS, TEMPLATE = DiffusionSettings, TEMPLATE
    IS_TIME_SERIES = True
    is_checked = True  # simulated paths too, as the resolution of the likelihood is among the checks

    settings: DiffusionSettings
    series: Trajectories
    inner_series: Trajectories
    """The same, in the coordinate that is fitted."""
    domain: Domain
    posterior: Calibration
    true_process: Process | None = None

    def __init__(self, settings: DiffusionSettings, source: Source) -> None:
        check(settings)
        self.settings, self.simulated, stored = settings, settings.data is None, source.stored
        self._coefficients: Array | None = None
        place = None
        if self.simulated:
            lower, upper = settings.walls or (0.0, settings.period or 1.0)
            self.domain = Domain((lower, upper), settings.period is not None, (lower, upper))
            self.true_process = self._true_process(source)
        if stored:
            self.series = _stored_series(stored)
            self.domain, self.time_is_date = Domain.from_arrays(stored), bool(stored["dates"][0])
        elif self.simulated:
            self.series = self._simulate(source.rng)
        else:
            reading = read_series(settings, source.folder)
            self.series, self.domain, notes = settle(reading, settings)
            self.notes, place = reading.notes + notes, reading.place
            self.time_is_date = reading.time is not None and reading.time.is_date
            paths = [recorded(given) for given in sources(settings.data)]
            data = IN_MEMORY if IN_MEMORY in paths else paths[0] if len(paths) == 1 else paths
            self.settings = msgspec.structs.replace(settings, data=data)
        self._fit(stored, place)

    @classmethod
    def build(cls, settings: DiffusionSettings, source: Source) -> Self:
        return cls(settings, source)

    @classmethod
    def magnitudes(cls, settings: DiffusionSettings, source: Source) -> Iterator[Magnitude]:
        if settings.data is None:
            yield from of_keys(settings, "model")
            return
        series = (
            _stored_series(source.stored) if source.stored else read_series(settings, source.folder).series
        )
        pairs = series.transitions()[0]
        if not len(pairs):
            return
        step, lag, reach = spread(pairs.jumps(None)), typical(pairs.lag), float(np.abs(pairs.start).max())
        yield of_unit("the usual step of the series", step)
        yield of_unit("the time between observations", lag)
        usual = {"dt": lag, "known_sigma": step / lag**0.5, "walls": reach, "period": reach}
        yield from of_keys(msgspec.structs.replace(settings, data=None), "model", usual)

    def _true_process(self, source: Source) -> Process:
        settings, domain = self.settings, self.domain
        if settings.truth is None:
            sigma = settings.known_sigma if settings.sigma is None else settings.sigma
            assert sigma is not None and settings.drift is not None
            drift = settings.drift
            return Process.from_coefficients(
                lambda x: evaluate("model.sigma", sigma, x=x),
                lambda x: evaluate("model.drift", drift, x=x),
                domain.interval,
                domain.periodic,
            )
        prior = make_prior(settings, domain, given_modes(settings) or 0, 0.0)
        if source.stored:
            self._coefficients = source.stored["truth"]
        elif isinstance(settings.truth, str):
            self._coefficients = prior.draw(source.rng, {})
            self._coefficients[: prior.has_level] = 0.0
        else:
            self._coefficients = np.array(settings.truth)
        if len(self._coefficients) != len(prior.mean):
            raise InputError(
                f"model.truth lists {len(self._coefficients)} coefficients; give {prior.fields.split} "
                f"for ln sigma**-2 and then {len(prior.fields.density.sd)} for ln density"
            )
        return prior.fields.process(self._coefficients)

    @cached_property
    def _simulator(self) -> Simulator:
        assert self.true_process is not None and self.settings.dt is not None
        return Simulator(self.true_process, self.settings.dt)

    def _simulate(self, rng: np.random.Generator) -> Trajectories:
        path = self._simulator.path(self.settings.n or 0, rng, self.settings.start)
        return Trajectories(path, self._simulator.lag * np.arange(len(path)), np.zeros(len(path), int))

    def _fit(self, stored: Arrays | None, place: Callable[[int], str] | None) -> None:
        self.inner_series = replace(self.series, x=self.domain.inner(self.series.x))
        pairs = self.inner_series.transitions(self.settings.lag)[0]
        require_enough(pairs, "the series")
        self.posterior = (
            restore(self.settings, pairs, self.domain, stored)
            if stored
            else calibrate(self.settings, pairs, self.domain)
        )
        self.n, self.fields = len(pairs), self.posterior.prior.fields
        self.prior_variance = self.posterior.target().variance
        self.truth = self._coefficients
        if self.true_process is not None and self.truth is None:
            self.truth = self.fields.project(self.true_process)
        self.notes += self._outlier_notes(place or (lambda row: f"time {self.series.time[row]:g}"))

    def outliers(self) -> tuple[Pairs, Array]:
        """The jumps that were left out, and the rows of `series` at which they end."""
        pairs, rows = self.series.transitions(self.settings.lag)
        return pairs[self.posterior.outliers], rows[self.posterior.outliers]

    def _outlier_notes(self, place: Callable[[int], str]) -> tuple[str, ...]:
        if not (count := len(self.posterior.outliers)):
            return ()
        jumps, rows = self.outliers()
        listed = [
            f"{' to '.join(apart(jumps.start[i], jumps.end[i]))} at {place(rows[i])}"
            for i in range(min(count, _LISTED))
        ]
        return (f"{count} outlying jump(s) were left out: {'; '.join(listed + ['...'] * (count > _LISTED))}",)

    @property
    def lag(self) -> float:
        """The typical time between the observations that are fitted."""
        return self.posterior.whole.lag

    def process(self, theta: Array) -> Process:
        """In the data's units. For draws (draws, mode), its two fields give (draws, points)."""
        domain = self.domain
        inner = self.fields.process(theta)
        return Process(
            lambda x: inner.log_precision(domain.inner(x)) + 2 * domain.log_slope(x),
            lambda x: inner.log_density(domain.inner(x)) + domain.log_slope(x),
            domain.limits,
            domain.periodic,
        )

    def declare(self) -> Declaration:
        ends = self.posterior.likelihood.pairs.end
        target = replace(self.posterior.target(), log_scale=float(-self.domain.side * ends.sum()))
        return Declaration(target, law="uniform" if self.posterior.prior.uniform else "gaussian")

    def observed(self) -> Arrays:
        arrays = vars(self.series) | {**self.domain.to_arrays(), "dates": np.array([self.time_is_date])}
        truth = {} if self._coefficients is None else {"truth": self._coefficients}
        return arrays | truth | self.posterior.to_arrays()

    def redraw(self, rng: np.random.Generator) -> Self:
        if not self.simulated:
            raise InputError(
                "model.data fixes the data; leave it out to simulate from model.sigma and model.drift"
            )
        series, other = self._simulate(rng), copy.copy(self)
        other.series, other.notes = series, ()
        other._fit(None, None)
        return other

    def curves(self, theta: Array, x: Array | None = None) -> list[Curve]:
        x = np.linspace(*self.domain.shown, _POINTS) if x is None else np.ravel(x).astype(float)
        inside = self.process(theta).inside(x).clip(*self.domain.limits)
        found = curves_of(self.fields.process(theta), self.domain, inside)
        truth = {} if self.true_process is None else curves_of(self.true_process, self.domain, inside)
        # Where the data only bound sigma from below, a few draws would set the mean.
        return [Curve(name, x, found[name], truth.get(name), link, "median") for name, link in LINKS.items()]


def diffusion_of(problem: Problem) -> Diffusion:
    """A problem that declares `IS_TIME_SERIES`, with its own type."""
    assert isinstance(problem, Diffusion)
    return problem
