"""One set of transitions with its prior, at a resolution that is chosen, and checked, near the posterior."""

import copy
import math
from collections.abc import Iterator
from dataclasses import astuple, dataclass, replace
from functools import cached_property, partial

import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.extremes import RangeError
from spdebayes.engine.approximation.centre import Centre
from spdebayes.engine.approximation.gaussian import fingerprint
from spdebayes.engine.approximation.peak import Peak
from spdebayes.engine.target import Potential, Target
from spdebayes.engine.threads import single_blas
from spdebayes.kernels.calls import VALUE
from spdebayes.kernels.diffusion.potential import STEEPEST
from spdebayes.kernels.packs import WIDTH
from spdebayes.models.diffusion.adapt import adapt, centre_of
from spdebayes.models.diffusion.diffusion_settings import MAX_MODES, MAX_SPLINES, DiffusionSettings
from spdebayes.models.diffusion.domain import Domain
from spdebayes.models.diffusion.observables import relaxation_times
from spdebayes.models.diffusion.pairs import Pairs
from spdebayes.models.diffusion.prior import Prior, given_modes, make_prior
from spdebayes.models.diffusion.rough_fit import rough_fit
from spdebayes.models.diffusion.screening import distinct_values
from spdebayes.models.diffusion.step_residuals import StepResiduals, check_residuals
from spdebayes.models.diffusion.trajectories import typical
from spdebayes.models.diffusion.transition_likelihood import Resolution, TransitionLikelihood

TOLERANCE = 0.1
"""For the sd, over the posterior, of the error in the log-likelihood. That is the shift of the posterior
in its own standard deviations."""
MOST_TIES = 0.1
"""With a greater share of steps exactly zero, the values are rounded or held."""
_ROUGH = 0.5
_FINER = 1.4
_SHORT_STEPS = 100  # the expansion for short lags is tried from this R on
_SUSPECTS = 4000
_ROUNDS = 16
_RESTRAINTS = ("known_sigma", "splines", "walls", "period")


@dataclass(frozen=True, eq=False)
class Calibration:
    settings: DiffusionSettings
    domain: Domain
    whole: TransitionLikelihood
    """Of every transition, outliers too."""
    modes: int
    resolution: Resolution
    outliers: Array
    """The indices of the transitions that are left out."""
    theta: Array | None = None
    scores: Array | None = None
    """The MAP and the scores of the hyperparameters, or guesses at them."""
    variance: Array | None = None
    """The prior's, once it is settled."""
    tolerance: float = TOLERANCE
    most_modes: int = MAX_MODES

    @cached_property
    def prior(self) -> Prior:
        level = float(self.whole.pilot.log_precision(self.whole.pairs.thinned(1000).start).mean())
        return make_prior(self.settings, self.domain, self.modes, level)

    @cached_property
    def likelihood(self) -> TransitionLikelihood:
        return self.whole.without(self.outliers)

    @cached_property
    def potential(self) -> Potential:
        return self.likelihood.potential(self.prior.fields, self.resolution)

    def _hessian(self, theta: Array) -> Array:
        change = self.potential.hessian_times(theta, 1e-7 * np.eye(len(theta)), len(theta), central=False)
        return (change + change.T) / 2e-7

    def target(self) -> Target:
        """With a Gaussian prior."""
        return self._target(self.centre.variance if self.variance is None else self.variance)

    def _target(self, variance: Array) -> Target:
        mean, mobility = self.prior.mean, variance / len(self.whole.pairs)
        return Target(
            mean, variance, self.potential, mobility, hessian=self._hessian, guess=self.theta, lanes=WIDTH
        )

    @cached_property
    def _adapted(self) -> tuple[Peak, Array]:
        prior = self.prior
        target = self._target(prior.variance_at({})).guessing(self._first_theta())
        return adapt(prior, target, prior.rough_scores() if self.scores is None else self.scores)

    @cached_property
    def centre(self) -> Centre:
        """The MAP and the Laplace approximation."""
        if self.variance is None and self.prior.free:
            peak, theta = self._adapted
            return centre_of(self._target(self.prior.averaged(peak)).guessing(theta))
        variance = self.prior.variance_at({}) if self.variance is None else self.variance
        return centre_of(self._target(variance).guessing(self._first_theta()))

    @cached_property
    def residuals(self) -> StepResiduals:
        return check_residuals(self.prior.fields.process(self.centre.theta), self.likelihood.pairs)

    def relaxation_times(self, theta: Array, count: int) -> Array:
        """(draws, count), of the process held within the range that the series visits. Beyond it the prior
        alone would add slow modes, in wells that hold no data."""
        meshed = self.likelihood.meshed
        visited = (0.0, 1.0) if self.domain.periodic else (meshed.start.min(), meshed.end.max())
        return relaxation_times(self.prior.fields, self.whole.pilot.mesh, visited, theta, count)

    def _first_theta(self) -> Array:
        if self.theta is not None and np.isfinite(self.potential(self.theta, VALUE)[0]):
            return self.theta
        prior = self.prior
        theta = prior.mean if prior.uniform else prior.fields.project(self.whole.pilot)
        # From too large a sigma every jump is possible, and so has a say in where the search goes.
        for excess in (0.8, 0.0):
            start = theta - excess * prior.has_level * (np.arange(len(theta)) == 0)
            if np.isfinite(self.potential(start, VALUE)[0]):
                return start
        raise RangeError(
            "the steps of the series are far from the size that the model allows; " + self._restraints()
        )

    def _restraints(self) -> str:
        """The remedy for steps that the model cannot make, from among the keys that were given."""
        keys = [f"model.{key}" for key in _RESTRAINTS if getattr(self.settings, key) is not None]
        remedies = [f"check {' and '.join(keys)}"] * bool(keys)
        remedies += ["use the cosine prior"] * (self.settings.prior != "cosine")
        return ", or ".join([*remedies, "remove any trend that swamps the noise"])

    def _finer(self) -> Iterator[tuple[str, Resolution, Resolution]]:
        """For each source of error, a resolution that has it and one that has much less of it."""
        now, lags = self.resolution, self.whole.pairs.lag
        more = replace(now, cells=math.ceil(_FINER * now.cells))
        if lags.max() >= now.short_lag:
            yield "cells", now, more
        yield (
            "grid",
            now,
            replace(now, grid=math.ceil(_FINER * now.grid), rungs=math.ceil(_FINER * now.rungs)),
        )
        if lags.min() < now.short_lag:
            longest = lags[lags < now.short_lag].max()
            limit = max(longest / 4, self.whole.lag * (more.cells / MAX_SPLINES) ** 2)
            if limit <= longest:
                yield "short_lag", more, replace(more, short_lag=limit)

    def errors(self, theta: Array) -> dict[str, tuple[float, Resolution]]:
        """How far each finer resolution would shift a posterior with these draws (mode, draw), in its sd."""
        values, found = {self.resolution: self.potential(theta, VALUE)[0]}, {}
        for name, *both in self._finer():
            for resolution in set(both) - set(values):
                values[resolution] = self.likelihood.potential(self.prior.fields, resolution)(theta, VALUE)[0]
            change = values[both[1]] - values[both[0]]
            change = change[np.isfinite(change)]
            found[name] = (float(change.std()) if len(change) > 2 else math.inf, both[1])
        return found

    def rough_draws(self, count: int) -> Array:
        """(mode, draw) from the Laplace approximation, each pulled in until it is plausible."""
        centre = self.centre
        moves = centre.draws(np.random.default_rng(0), count) - centre.theta[:, None]
        energy = partial(fingerprint, self.target())  # the negative log density
        level = energy(centre.theta[:, None])[0] + len(moves) / 2 + 3 * math.sqrt(len(moves)) + 5
        for _ in range(10):
            high = ~(energy(centre.theta[:, None] + moves) < level)
            if not high.any():
                break
            moves[:, high] *= 0.7
        return centre.theta[:, None] + moves

    def _outliers(self, floors: float) -> Array:
        """The transitions with less density than so many floors under the fit, or that fall too steeply."""
        whole, fields, theta = self.whole, self.prior.fields, self.centre.theta
        size = np.abs(whole.meshed.jumps(float(self.domain.periodic))) / np.sqrt(
            np.minimum(whole.pairs.lag, 4 * whole.lag)
        )
        count = min(len(size), _SUSPECTS + 2 * len(self.outliers))
        suspects = np.setdiff1d(np.argpartition(size, -count)[-count:], hopeless := _hopeless(whole))
        pairs = whole.pairs[suspects]
        rise = fields.log_density(theta, pairs.end) - fields.log_density(theta, pairs.start)
        floored = whole.log_kernel(fields, self.resolution, theta, suspects) < math.log(floors * whole.floor)
        return np.union1d(hopeless, suspects[floored | (np.abs(rise) > STEEPEST - 5)])

    def _needs_modes(self) -> bool:
        """Whether the data inform the last quarter of either series, and so would inform further modes."""
        if given_modes(self.settings):
            return False
        upper = self.centre.quadratic.factor(self.centre.variance).upper
        informed = 1 - np.sum(np.linalg.inv(upper) ** 2, 1)
        ends = {self.prior.fields.split, len(informed)} - {0}
        return any(informed[end - self.modes // 4 : end].mean() > 0.04 for end in ends)

    def _improved(self, pardoning: bool) -> "Calibration | None":
        """The next thing to try, or None if nothing is left to improve."""
        centre, now = self.centre, self.resolution
        here = replace(self, theta=centre.theta, scores=self._adapted[0].scores if self.prior.free else None)
        # Much precision for a model that the residuals reject would be dear, and to no purpose.
        rejected = (self.modes >= 64 or now.cells >= 128) and self.residuals.is_far_off
        tolerance = 2 * _ROUGH if rejected else self.tolerance
        most = max(256, 4 * self.whole.pilot.steps(self.whole.lag)) if rejected else MAX_SPLINES
        for name, (error, finer) in self.errors(self.rough_draws(2 * WIDTH)).items():
            if error > tolerance and name == "short_lag":
                now = replace(now, short_lag=finer.short_lag)
            elif error > tolerance and name == "grid" and now.grid <= 2 * most:
                now = replace(now, grid=finer.grid, rungs=finer.rungs)
            elif error > tolerance and name == "cells" and not self.settings.splines and finer.cells <= most:
                now = replace(now, cells=finer.cells)
        # Modes that the splines cannot follow seem well informed, so resolution is settled first.
        if (
            now == self.resolution
            and not rejected
            and 2 * self.modes <= self.most_modes
            and self._needs_modes()
        ):
            more = replace(here, modes=2 * self.modes)
            theta = more.prior.fields.project(self.prior.fields.process(centre.theta))
            cells = now.cells if self.settings.splines else max(now.cells, more.modes)
            return replace(more, theta=theta, resolution=replace(now, cells=cells, grid=max(now.grid, cells)))
        # Heavy tails leave many jumps just above the floor, where they would make the likelihood rough.
        outliers = self._outliers(300 if rejected else 2)
        # A jump that is left out moves the fit, so letting jumps back in for ever could cycle.
        outliers = outliers if pardoning else np.union1d(self.outliers, outliers)
        if len(outliers) > len(self.whole.pairs) / 2:
            raise RangeError(f"most steps of the series are impossible under the fit; {self._restraints()}")
        if now == self.resolution and np.array_equal(outliers, self.outliers):
            return None
        return replace(here, resolution=now, outliers=outliers)

    def to_arrays(self) -> dict[str, Array]:
        assert self.theta is not None and self.variance is not None
        sizes = np.array([self.modes, *astuple(self.resolution)], dtype=float)
        return {
            "resolution": sizes,
            "outliers": self.outliers,
            "map": self.theta,
            "prior_variance": self.variance,
        }

    def _settled(self) -> "Calibration":
        settled = copy.copy(self)  # unlike `replace`, this keeps what has been computed
        centre = settled.centre
        vars(settled).update(theta=centre.theta, variance=centre.variance)
        return settled


def _hopeless(whole: TransitionLikelihood) -> Array:
    """On a fine mesh, jumps too long to be worth the band that would have to reach them."""
    steps = whole.pilot.steps(whole.lag) * np.sqrt(whole.lag / whole.pairs.lag)
    return np.flatnonzero(
        (steps > _SHORT_STEPS) & (np.abs(whole.meshed.jumps(float(whole.pilot.periodic))) * steps > 25)
    )


def _likelihood(pairs: Pairs, domain: Domain) -> TransitionLikelihood:
    lag = typical(pairs.lag)
    return TransitionLikelihood(pairs, rough_fit(pairs, lag, domain), lag)


def _short_from(whole: TransitionLikelihood) -> float:
    """The R from which the expansion for short lags is tried first."""
    pairs = whole.pairs[:50_000]
    if np.mean(pairs.lag < whole.lag) > 0.25:
        return _SHORT_STEPS / 3  # few lags are at the edge of its range, and each finer mesh is dear
    signs = np.sign(pairs.jumps(whole.pilot.periodic * np.ptp(whole.pilot.interval)))
    turns_back = np.mean(signs[1:] * signs[:-1]) < -0.01 - 2.5 / math.sqrt(len(signs))
    # Steps that undo one another show wells too narrow for the expansion, however long the interval.
    return 5 * _SHORT_STEPS if turns_back else _SHORT_STEPS


def _mode_range(pairs: Pairs, domain: Domain) -> tuple[int, int]:
    """How many modes to start with, and how many at most."""
    pairs = pairs.thinned(20_000)
    if np.mean(pairs.start == pairs.end) > MOST_TIES:
        # A series fine enough to tell rounded values apart would drive sigma to zero at each of them.
        return (min(32, max(2, distinct_values(pairs) // 4)),) * 2
    bins = min(128, len(pairs) // 8)
    visited = np.mean(np.histogram(pairs.start, bins, domain.interval)[0] > 0)
    return min(MAX_MODES, 32 << max(0, math.ceil(math.log2(0.4 / visited)))), MAX_MODES


def restore(settings: DiffusionSettings, pairs: Pairs, domain: Domain, stored: Arrays) -> Calibration:
    modes, cells, grid, short_lag, rungs = stored["resolution"]
    resolution = Resolution(int(cells), int(grid), float(short_lag), int(rungs))
    whole, theta, variance = _likelihood(pairs, domain), stored["map"], stored["prior_variance"]
    return Calibration(
        settings, domain, whole, int(modes), resolution, stored["outliers"], theta, None, variance
    )


@single_blas()
def calibrate(
    settings: DiffusionSettings, pairs: Pairs, domain: Domain, most_modes: int | None = None
) -> Calibration:
    """Alternate between the MAP and the choice of modes, resolution and outliers, until they agree.

    With `most_modes` the fit is a rough one, for a check.
    """
    whole, (modes, most) = _likelihood(pairs, domain), _mode_range(pairs, domain)
    modes = given_modes(settings) or min(modes, most_modes or most)
    steps, finest = whole.pilot.steps(whole.lag), make_prior(settings, domain, modes, 0.0).fields.finest
    least = 1.5 * finest if settings.prior == "wavelet" else max(27, 0.8 * finest)
    cells = (
        settings.splines - 5 * (not domain.periodic)
        if settings.splines
        else math.ceil(max(least, 2.5 * steps))
    )
    short_lag = whole.lag * (steps / _short_from(whole)) ** 2
    resolution = Resolution(cells, math.ceil(max(48, 1.5 * least, 3.5 * steps)), short_lag)
    posterior = Calibration(settings, domain, whole, modes, resolution, _hopeless(whole))
    posterior = replace(
        posterior, tolerance=_ROUGH if most_modes else TOLERANCE, most_modes=most_modes or most
    )
    for done in range(_ROUNDS):
        if (better := posterior._improved(pardoning=done < 2)) is None:
            break
        posterior = better
    return posterior._settled()
