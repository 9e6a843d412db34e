"""Chains of SPDE (5), in its own time, by the exponential or the Euler scheme."""

import math
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from msgspec import structs

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError
from spdebayes.core.limits import require_memory
from spdebayes.engine.approximation.gaussian import Gaussian, fingerprint, require_same
from spdebayes.engine.approximation.optimise import find_map
from spdebayes.engine.diagnostics.mixing import GROUPS, has_drifted
from spdebayes.engine.effort import SPDE_ESS
from spdebayes.engine.sampler import Job, Sampler, SamplerSettings, Summary, next_block
from spdebayes.engine.samplers.relaxation import Relaxation, coefficients, surrogate
from spdebayes.engine.streams import aligned, child, new_streams
from spdebayes.engine.target import Potential
from spdebayes.engine.threads import each, single_blas
from spdebayes.kernels import langevin, noise
from spdebayes.kernels.calls import VALUE
from spdebayes.kernels.noise import LANES

DEFAULT_CHAINS, DEFAULT_DRAWS = 1024, 100
_MOST_WORK = 1e12
"""Mode-steps that a run may plan for itself. A user's own step and length are not limited."""


def schedule(given: SamplerSettings, relaxation: Relaxation) -> SamplerSettings:
    """Fill in the step and the length, so that the chains settle and the step's bias is below the noise."""
    settling, slowest = relaxation.settling_time(), float(relaxation.rate.min())
    # Draws 1/slowest apart are worth tanh(1/2) each, and half of all draws may precede stationarity.
    each_chain = (given.ess or max(SPDE_ESS, given.least_ess or 0)) / relaxation.chains
    duration = max(settling, 3 * each_chain / slowest * (each_chain > 1))
    enough = math.ceil(3 * each_chain * (1 + settling / duration))
    warmup, draws, step = given.warmup or 0, given.draws or max(DEFAULT_DRAWS, enough), given.step
    if step is None:
        limit = float(f"{(settling + duration) / (draws * (given.thin or 1)):.2g}")
        step = relaxation.largest_step(
            lambda step: relaxation.bias(step, draws, 1.5 * duration)[0] < 0.8, limit
        )
    if not relaxation.stable(step):
        raise InputError(
            f"sampler.step = {step:g} is unstable for the {relaxation.scheme} scheme on this model; "
            f"it must be at most {relaxation.largest_step(relaxation.stable, step):g}"
            + ", or leave it out"
            * (given.step is not None)
        )
    steps = min(max(relaxation.settling_time(step) / step - warmup, 0) + duration / step, 1e300)
    thin = given.thin or (1 if given.step and given.draws else max(1, round(steps / draws)))
    draws = given.draws or (draws if not given.thin and steps >= draws / 2 else math.ceil(steps / thin))
    if (
        not (given.step and given.draws)
        and float(draws) * thin * relaxation.chains * len(relaxation.rate) > _MOST_WORK
    ):
        raise InputError(
            f"the SPDE would need {draws * thin:.2g} steps of {step:g} to reach this posterior; "
            "use sampler.kind = 'auto', or set sampler.step and sampler.draws"
        )
    return structs.replace(given, step=step, warmup=warmup, draws=draws, thin=thin)


class Langevin(Sampler):
    scalars = ("posterior/distance",)

    def __init__(self, job: Job) -> None:
        target, given = job.target, job.settings
        if target.mobility is None:
            raise InputError(
                "sampler.kind = 'spde' needs a Gaussian prior and the sample size n; give both, or use 'auto'"
            )
        if target.transform is not None:
            raise InputError(
                "sampler.kind = 'spde' needs a diagonal prior, of independent Gaussian coefficients; "
                "write the model in the prior's eigenvectors, or use 'auto'"
            )
        if target.named:
            raise InputError(
                f"sampler.kind = 'spde' cannot move {target.named[0].name}; fix it, or use 'auto'"
            )
        if not (target.potential is None or target.potential.has_gradient):
            raise InputError("sampler.kind = 'spde' needs a gradient, and this model has none; use 'auto'")
        if given.reference is not None:
            raise InputError("sampler.reference does not apply to sampler.kind = 'spde'")
        self.job, self.dimension, self.chains = job, target.dimension, given.chains or DEFAULT_CHAINS
        self.settings = structs.replace(given, chains=self.chains, scheme=given.scheme or "exponential")
        self.tiles = -(-self.chains // LANES)
        what = f"{self.chains} chains of {self.dimension} modes"
        require_memory(8.5 * self.tiles * LANES * (self.dimension + 5), what, "use fewer chains or modes")
        self.x, self.sums = (
            aligned((self.tiles, self.dimension, LANES)),
            np.zeros((self.tiles, self.dimension, 2)),
        )
        self.streams = new_streams(child(job.seed, 0), self.tiles)
        self._counts = np.zeros(3, dtype=np.int64)  # steps of warm-up, steps since, stationary draws
        self._distances = np.zeros((2, self.chains))  # at the first stationary draw and at the latest
        self._fixed: dict[str, Array] = {}

    @property
    def iterations(self) -> int:  # type: ignore[override]
        return int(self._counts[1])

    @property
    def length_is_open(self) -> bool:
        return self.job.settings.draws is None

    @single_blas()
    def _start(self) -> None:
        job, fitted = self.job, surrogate(self.job)
        gaussian = Gaussian.from_arrays(fitted)
        start = (
            None
            if self.settings.start == "prior"
            else find_map(job.target)
            if job.start is None
            else job.start
        )
        centre = gaussian.location if job.centre is None else job.centre
        probe = gaussian.point(np.resize([0.0, 0.3, -0.7], (self.dimension, 2)))
        self._fixed = {"centre": centre, "probe": probe, "fingerprint": fingerprint(job.target, probe)}
        self._fixed |= fitted | ({} if start is None else {"start": start})
        self._prepare()

        def place(tile: int) -> None:
            if start is not None:
                self.x[tile] = start[:, None]
                return
            normals = noise.scratch(self.x[tile].size)
            noise.fill_normal(self.streams[tile], normals)
            self.x[tile] = job.target.prior_draws(normals[: self.x[tile].size].reshape(-1, LANES))

        each(place, self.tiles, job.threads)

    def _prepare(self) -> None:
        """Derive the schedule and the scheme's coefficients from what is fixed."""
        target, gaussian, scheme = (
            self.job.target,
            Gaussian.from_arrays(self._fixed),
            str(self.settings.scheme),
        )
        assert target.mobility is not None
        self.relaxation = Relaxation.of(target, scheme, self.chains, self._fixed)
        self.settings = schedule(self.settings, self.relaxation)
        self.step, self.warmup = float(self.settings.step or 0), self.settings.warmup or 0
        self._stationary = max(
            0, math.ceil(min(self.relaxation.settling_time(self.step) / self.step, 2**62)) - self.warmup
        )
        live = target.variance > 0
        rate = np.where(live, target.mobility, 1.0) / np.where(live, target.variance, 1.0)
        decay, gain, spread = coefficients(scheme, rate, self.step)
        mobility = target.mobility * live
        rows = np.column_stack(
            [
                decay * live,
                np.where(live, gain * rate, 1) * target.mean,
                gain * mobility,
                np.sqrt(spread * mobility),
            ]
        )
        potential = target.potential or Potential(np.empty(0), np.empty(0, dtype=np.int64))
        self._model = rows, potential.data, potential.layout
        self._centres = np.array([self._fixed["centre"], gaussian.location])

    def warm_up(self) -> Iterator[None]:
        if not self._fixed:
            self._start()
        block = 1
        while steps := min(block, self.warmup - int(self._counts[0])):
            began = time.perf_counter()
            each(
                lambda tile: langevin.integrate(self.streams[tile], self.x[tile], self._model, steps),
                self.tiles,
                self.job.usable_threads,
            )
            self._counts[0] += steps
            block = next_block(steps, time.perf_counter() - began)
            yield

    def wanted(self) -> int:
        return (self.settings.draws or 0) * (self.settings.thin or 0)

    def advance(self, iterations: int, thin: int, out: Arrays) -> None:
        now, end = self.iterations, self.iterations + iterations
        room = out["posterior/theta"].transpose(1, 0, 2), out["posterior/distance"].T
        clock = now, end, thin, self._stationary

        def work(tile: int) -> None:
            state = self.streams[tile], self.x[tile]
            langevin.trace(*state, self._model, clock, self._centres, self.sums[tile], room, tile * LANES)

        each(work, self.tiles, self.job.usable_threads)
        settled = room[1][max(0, -(-self._stationary // thin) - now // thin - 1) :]
        if len(settled):
            self._distances[:] = self._distances[0] if self._counts[2] else settled[0], settled[-1]
        self._counts[1:] += iterations, len(settled)

    def review(self) -> bool:
        return False

    def times(self, iterations: Array) -> Array:
        return (self.warmup + iterations) * self.step

    def _strays(self) -> int:
        """How many chains are where the density is zero. The scheme sees only gradients, not walls."""
        finite, potential = np.empty((self.tiles, LANES), dtype=bool), self.job.target.potential
        assert potential is not None

        def check(tile: int) -> None:
            finite[tile] = np.isfinite(potential(self.x[tile], VALUE)[0])

        each(check, self.tiles, self.job.usable_threads)
        return int(np.sum(~finite.ravel()[: self.chains]))

    def _moments(self, draws: int) -> tuple[Array, Array]:
        """The mean and sd of each mode over the stationary draws."""
        offset, square = self.sums.sum(0).T / (draws * self.chains)
        with np.errstate(all="ignore"):
            return self._centres[1] + offset, np.sqrt(np.maximum(square - offset**2, 0))

    def _mode_at_odds(self, draws: int) -> int:
        """A mode, counted from 1, whose moments contradict the pilot's; or 0.

        Relaxation rates know nothing of barriers. Each chain, here and in the pilot, counts as one draw.
        """
        (mean, sd), (pilot_mean, pilot_sd) = self._moments(draws), self._fixed["pilot"]
        unit = np.maximum(sd, pilot_sd) + 1e-12 * np.abs(mean)
        excess = np.maximum(np.abs(mean - pilot_mean), np.abs(sd - pilot_sd))
        excess -= 4 * math.sqrt(1 / GROUPS + 1 / self.chains) * unit
        if self.job.target.symmetric:  # then the mean is known exactly
            excess = np.maximum(excess, np.abs(mean) - 5 * unit / math.sqrt(self.chains))
        return int(excess.argmax()) + 1 if excess.max() > 0 else 0

    def _raise(self, *keys: str) -> str:
        """The remedy for a run that is too short. The keys that were left out are chosen to be enough."""
        given = " and ".join(f"sampler.{key}" for key in keys if getattr(self.job.settings, key) is not None)
        return f"raise {given}, or leave that out" if given else "run longer"

    def _reasons(self, draws: int) -> Iterator[str]:
        now, settling = (
            (self.warmup + self.iterations) * self.step,
            (self.warmup + self._stationary) * self.step,
        )
        first, last = self._distances
        if not draws:
            yield (
                f"the chains are not yet stationary: the slowest mode relaxes at the rate "
                f"{self.relaxation.rate.min():.3g} and needs a time of {settling:.3g}, "
                f"but the run ends at {now:.3g}; " + self._raise("step", "thin", "draws")
            )
        elif not np.isfinite(self.sums).all():
            yield "some chains blew up; use a smaller sampler.step, or sampler.kind = 'auto'"
        elif self.job.target.potential is not None and (strays := self._strays()):
            yield f"{strays} chains have left the domain of the likelihood; use sampler.kind = 'auto'"
        elif self.job.target.potential is not None and (mode := self._mode_at_odds(draws)):
            yield (
                f"the mean or sd of mode {mode} is far from that of a short exact run, so the chains may be "
                "trapped in one well; use sampler.kind = 'auto'"
            )
        elif self.job.target.potential is not None and has_drifted(first**2, last**2, 5):
            yield f"the distance drifts after time {settling:.3g}; raise sampler.warmup, or start nearer"
        if self._fixed["rivals"].any():
            yield "the posterior has several modes, which the SPDE may never weigh; use sampler.kind = 'auto'"
        duration = max(now - settling, 0)
        worst, relative = self.relaxation.bias(self.step, draws, duration)
        if worst > 1:
            safe = self.relaxation.largest_step(
                lambda step: self.relaxation.bias(step, draws, duration)[0] < 1, self.step
            )
            other = "scheme = 'exponential'" if self.job.target.potential is None else "kind = 'auto'"
            yield (
                f"the step biases variances by up to {100 * relative:.2g}%, more than the Monte Carlo error; "
                f"use a sampler.step of at most {safe:g}, or sampler.{other}"
            )

    def summary(self) -> Summary:
        draws = int(self._counts[2])
        reasons = tuple(self._reasons(draws))
        if not draws:
            return replace(Summary.failed(self.dimension, *reasons), stationary_from=self._stationary)
        # The integrated autocorrelation of a mode that relaxes at the slowest rate.
        spacing = (self.iterations - self._stationary + 1) / draws * self.step
        ess = self.chains * max(1.0, draws * math.tanh(spacing * float(self.relaxation.rate.min()) / 2))
        if ess < (self.settings.ess or 0):
            reasons += (
                f"the effective sample size is {ess:.0f}, below the {self.settings.ess:.0f} asked for; "
                + self._raise("draws", "thin"),
            )
        return Summary(not reasons, reasons, *self._moments(draws), ess, stationary_from=self._stationary)

    def tuning(self) -> Arrays:
        plan = {
            name: np.asarray(getattr(self.settings, name)) for name in ("step", "warmup", "thin", "draws")
        }
        return self._fixed | plan

    def state(self) -> Arrays:
        names = ("streams", "x", "sums", "_counts", "_distances")
        return {name.lstrip("_"): getattr(self, name) for name in names}

    @single_blas()
    def restore(self, tuning: Arrays, state: Arrays) -> None:
        require_same(self.job.target, tuning["probe"], tuning["fingerprint"])
        self._fixed = {name: np.array(array) for name, array in tuning.items() if np.ndim(array)}
        plan = {name: array.item() for name, array in tuning.items() if not np.ndim(array)}
        chosen = {name: getattr(self.settings, name) or value for name, value in plan.items()}
        self.settings = structs.replace(self.settings, **chosen)
        self._prepare()
        for name, array in self.state().items():
            array[...] = state[name]
