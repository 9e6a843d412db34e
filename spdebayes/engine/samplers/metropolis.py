"""Exact samplers: pCN, infinite-dimensional MALA, split HMC, and `auto`, which picks one."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError
from spdebayes.engine import effort
from spdebayes.engine.approximation.gaussian import Gaussian, fingerprint, require_same
from spdebayes.engine.approximation.optimise import find_map
from spdebayes.engine.diagnostics import tails
from spdebayes.engine.diagnostics.mixing import GROUPS, RunningSums
from spdebayes.engine.diagnostics.verdict import Standard, Verdict, judge
from spdebayes.engine.ensemble import Ensemble, Rule
from spdebayes.engine.sampler import ExactChains, Hint, Job, Summary, scalar_names
from spdebayes.engine.samplers.guard import Guard
from spdebayes.engine.samplers.reference import (
    first_reference,
    outlying_mass,
    place_below_walls,
    prior_starts,
)
from spdebayes.engine.samplers.warmup import QUARTER, Progress, Warmup
from spdebayes.engine.streams import child
from spdebayes.engine.threads import single_blas
from spdebayes.kernels import sums

_PATIENCE = 20_000
"""With no `max_time`, chains that still have not met after this many iterations are given up."""


_STATISTICS = tuple(f"sample_stats/{name}" for name in ("lp", "energy", "acceptance_rate", "diverging"))
"""The rows of a move's statistics (see `kernels.metropolis.move`), under the names that ArviZ knows."""


class Metropolis(ExactChains):
    def __init__(self, job: Job, guard: Guard | None = None) -> None:
        self.guard = guard
        self._aim(job)

    def _aim(self, job: Job) -> None:
        """Begin afresh on this job."""
        target, given = job.target, job.settings
        has_gradient = target.potential is None or target.potential.has_gradient
        kind = given.kind if given.kind != "auto" else "hmc" if has_gradient else "pcn"
        if kind != "pcn" and not has_gradient:
            raise InputError(f"sampler.kind = {kind!r} needs a gradient, and this model has none; use 'pcn'")
        if given.scheme is not None:
            raise InputError("sampler.scheme applies only to sampler.kind = 'spde'")
        if (given.step or 0) > QUARTER:
            raise InputError(
                f"sampler.step is an angle for {given.kind!r}, at most pi/2; it is {given.step:g}"
            )
        self.job, self.dimension, self.iterations = job, len(target.theta(target.mean)), 0
        self.chains = given.chains or effort.default_chains(target, given)
        self.settings = replace(given, chains=self.chains)
        # A Gaussian target is its own reference, and a quarter turn draws from it exactly.
        self.exact = target.potential is None and given.kind == "auto" and given.step is None
        self.ensemble = Ensemble(job, self.chains, kicks=kind != "pcn" and not self.exact)
        self.warmup = Warmup(self.ensemble, kind, replace(given, warmup=0) if self.exact else given, job.hint)
        self.scalars = (*scalar_names(target.named), *_STATISTICS[: 1 if self.exact else None])
        outputs = self.dimension + len(target.named) + 2
        self.sums = RunningSums(self.ensemble.tiles, self.ensemble.lanes, self.chains, outputs)
        self._started, self._goal = False, 0
        self._fixed: dict[str, Array] = {}
        self._verdict: Verdict | None = None
        self._watch(tails.NO_TAILS)

    @property
    def gaussian(self) -> Gaussian:
        return self.ensemble.gaussian

    @property
    def rule(self) -> Rule:
        return Rule(QUARTER, 0.0, 1, False) if self.exact else self.warmup.rule

    @property
    def _is_unknown(self) -> bool:
        """Whether nothing vouches for the target's shape, and it has a gradient to explore it with."""
        job, potential = self.job, self.job.target.potential
        vouched = job.target.one_mode or job.hint or job.gaussian
        return not vouched and potential is not None and potential.has_gradient and not potential.separable

    @property
    def _stops_by_default(self) -> bool:
        return self.settings.ess is None and self.settings.draws is None

    def _watch(self, found: Array) -> None:
        self._tails, self._visited = found, np.zeros((self.ensemble.tiles, len(found), self.ensemble.lanes))

    def points(self) -> Array:
        return self.ensemble.points()[:, : self.chains]

    @single_blas()
    def _start(self) -> None:
        job, target, ensemble = self.job, self.job.target, self.ensemble
        rng, groups = np.random.default_rng(child(job.seed, 1)), min(self.chains, GROUPS)
        fitted, rivals = job.gaussian, np.empty((target.dimension, 0)) if job.rivals is None else job.rivals
        if fitted is None:
            guessed = target if job.start is None else target.guessing(job.start)
            fitted, rivals = first_reference(guessed, rng, explore=job.hint is None)
        self._started, self.warmup.progress.rivals = True, rivals.shape[1]
        if self._is_unknown:
            outlying = outlying_mass(target, fitted, rng)
            rivals, self.warmup.progress.outlying = np.hstack([rivals, outlying]), bool(outlying.size)
        group = np.arange(ensemble.tiles * ensemble.lanes) % groups
        if job.start is not None or self.settings.start == "map":
            x = np.repeat((find_map(target) if job.start is None else job.start)[:, None], groups, 1)
            with np.errstate(over="ignore"):
                is_finite = np.isfinite(fingerprint(target, x[:, :1])).all()
            if not is_finite:
                raise InputError("the log-likelihood is not finite at sampler.start; choose another start")
            if self.exact:  # independent draws keep nothing of a start but its rounding error
                x[:] = target.mean[:, None]
        elif self.settings.start == "prior" or not ensemble.potential.has_gradient:
            x = prior_starts(target, groups, rng)
        else:
            ensemble.refer_to(fitted)
            place_below_walls(ensemble, rng.standard_normal((target.dimension, groups))[:, group])
            if not np.isfinite(ensemble.total_energy()).all():
                # About a mode on the edge of the domain, only points that are inside shrink to points inside.
                x = prior_starts(target, groups, rng)[:, group]
                place_below_walls(ensemble, fitted.standardise(x))
                ensemble.place(
                    np.where(
                        np.isfinite(ensemble.total_energy()),
                        ensemble.columns(ensemble.u),
                        fitted.standardise(x),
                    )
                )
            if not rivals.size and self.settings.reference != "prior":
                return
            x = ensemble.points()[:, :groups]
        if rivals.size:  # whatever the start: chains in one mode agree however many others there are
            x[:, 1::3] = rivals[:, np.arange(x[:, 1::3].shape[1]) % rivals.shape[1]]
        ensemble.refer_to(Gaussian.of(target) if self.settings.reference == "prior" else fitted)
        ensemble.place(self.gaussian.standardise(x)[:, group])

    def warm_up(self) -> Iterator[None]:
        while not (self._started and self._goal):
            if not self._started:
                self._start()
            with single_blas():
                yield from self.warmup.run()
                if self.guard is not None and self.guard.refines(self.job.target, self.points()):
                    self._refined()
                else:
                    self._begin()

    def _refined(self) -> None:
        """Take up the target at the quadrature's new level."""
        assert self.guard is not None
        self._aim(dataclasses.replace(self.job, target=self.guard.target(), gaussian=None))

    def _begin(self) -> None:
        """Fix what the draws are measured from, and how many to make before the first review."""
        ensemble, progress, mean = self.ensemble, self.warmup.progress, self.warmup.mean_outputs
        if (
            ensemble.potential.separable
            and self.job.target.transform is None
            and self.settings.reference != "prior"
        ):
            mean = self.gaussian.location
        theta, energy = mean[: self.dimension], ensemble.total_energy()
        centre = theta if self.job.centre is None else self.job.centre
        origin = np.append(mean, [np.linalg.norm(theta - centre), energy.mean()])
        self._fixed = {"centre": np.array(centre, dtype=float), "origin": origin, "first_energy": energy}
        if self._is_unknown and self._stops_by_default and not progress.easy:
            self._watch(tails.long_tails(self.job.target, self.gaussian))
        ensemble.tallies[:] = self.sums.sums[:] = 0
        self.iterations, self._verdict = 0, None
        hint = Hint(progress.step, progress.length, bool(progress.easy or ensemble.potential.separable))
        self.hint = None if progress.is_scattered else hint  # a hinted sampler would not look for other modes
        efficiency = 0.5 if self.exact else 0.45 if progress.easy else 0.3 if self.rule.steps > 1 else 0.08
        least = effort.least_iterations(self.job.target, self.settings)
        self._goal = max(least, math.ceil(self._needed() / (efficiency * self.chains)))

    def _needed(self) -> float:
        return effort.needed_ess(self.job.target, self.settings, max(16, self.sums.groups))

    def wanted(self) -> int:
        thin = self.settings.thin or 1
        return thin * (self.settings.draws or -(-self._goal // thin))

    def advance(self, iterations: int, thin: int, out: Arrays) -> None:
        named, modes = self.job.target.named, self.dimension
        theta_out = out["posterior/theta"].transpose(1, 0, 2)
        rooms = [out[name].T if name in out else None for name in self.scalars]
        centre, origin, lanes = self._fixed["centre"], self._fixed["origin"], self.ensemble.lanes

        def record(tile: int, moves: int, outputs: Array, statistics: Array) -> None:
            done, chain, distance = self.iterations + moves, tile * lanes, np.empty_like(statistics[:, 0])
            sums.distances(outputs, centre, distance)
            self.sums.add(tile, done, origin, outputs, distance[:, None], statistics[:, :1].copy())
            if len(centre) > modes:  # the sums of a joint chain of format 1 measure its scores too
                sums.distances(
                    outputs, centre[:modes] if self.job.centre is None else self.job.centre, distance
                )
            if len(self._tails):
                self._visited[tile, tails.visits(self._tails, outputs)] = 1
            first, draw = thin - 1 - done % thin, done // thin - self.iterations // thin
            if theta_out.size:
                sums.store(outputs, first, thin, theta_out[draw:], chain)
            # Until the end, a hyperparameter's room holds its scores.
            scalars = (
                distance,
                *outputs[:, modes:].swapaxes(0, 1),
                -statistics[:, 0],
                *statistics.swapaxes(0, 1)[1:],
            )
            for scalar, room in zip(scalars, rooms, strict=False):
                if room is not None:
                    kept = scalar[first::thin, : self.chains - chain]
                    room[draw : draw + len(kept), chain : chain + lanes] = kept

        self.ensemble.move(self.rule, iterations, record)
        for h in named:
            out[f"posterior/{h.name}"][:] = h.value(out[f"posterior/{h.name}"])
        self.iterations, self._verdict = self.iterations + iterations, None

    def _allowed_sd_error(self, sd: Array) -> Array | float:
        return effort.SD_ERROR

    def _judge(self) -> Verdict:
        if self.iterations * self.sums.groups < 2:
            reason = "there are too few draws to judge; run longer"
            return Verdict(Summary.failed(self.dimension, reason), False, 2.0)
        if self._verdict is None:
            mixing = self.sums.mixing(self.iterations, self._fixed["origin"])
            standard = Standard(
                self._needed(),
                self._allowed_sd_error(mixing.sd[: self.dimension]) if self._stops_by_default else math.inf,
                None if self.exact else self._fixed["first_energy"],
                self.warmup.progress.rivals > 0,
                tails.unvisited(self._tails, np.concatenate(list(self._visited), axis=1)[:, : self.chains]),
            )
            self._verdict = judge(self.ensemble, mixing, self.iterations, standard)
        return self._verdict

    def summary(self) -> Summary:
        summary = self._judge().summary
        if self.guard is None or not (reasons := self.guard.reasons):
            return summary
        return dataclasses.replace(summary, converged=False, reasons=(*summary.reasons, *reasons))

    def _patience(self) -> float:
        return _PATIENCE

    def hurry(self) -> None:
        self.warmup.hurried = True

    def review(self) -> bool:
        verdict = self._judge()
        if verdict.summary.converged or self.settings.draws is not None:
            return False
        if verdict.faulty and self.warmup.retry():
            self._goal = self.iterations = 0
            return True
        apart = (verdict.summary.ess or 0) < 4 * max(16, self.sums.groups)
        if verdict.shortfall <= 1 or (
            apart and self.iterations >= self._patience() and self.settings.max_time is None
        ):
            return False
        self._goal = math.ceil(self.iterations * min(4.0, max(1.3, 1.2 * verdict.shortfall)))
        return True

    def tuning(self) -> Arrays:
        if "probe" not in self._fixed:
            probe = self.points()[:, :4].copy()
            self._fixed |= {"probe": probe, "fingerprint": fingerprint(self.job.target, probe)}
        counts = {"goal": np.asarray(self._goal), "tails": self._tails}
        checked = {} if self.guard is None else self.guard.to_arrays()
        return self.gaussian.to_arrays() | self.warmup.progress.to_arrays() | self._fixed | counts | checked

    def state(self) -> Arrays:
        own = {"sums": self.sums.sums, "visited": self._visited, "iterations": np.asarray(self.iterations)}
        return self.ensemble.arrays() | own

    def _restore_target(self, tuning: Arrays) -> None:
        if self.guard is not None and self.guard.restore(tuning):
            self._refined()

    @single_blas()
    def restore(self, tuning: Arrays, state: Arrays) -> None:
        self._restore_target(tuning)
        require_same(self.job.target, tuning["probe"], tuning["fingerprint"])
        self.ensemble.refer_to(Gaussian.from_arrays(tuning))
        self.warmup.progress, self.warmup.hinted = Progress.from_arrays(tuning), False
        self._watch(np.array(tuning["tails"]))
        for name, array in self.state().items():
            array[...] = state[name]
        self._goal = int(tuning["goal"])
        names = ["probe", "fingerprint", *(("centre", "origin", "first_energy") if self._goal else ())]
        self._fixed = {name: np.array(tuning[name]) for name in names}
        self.iterations, self._started, self._verdict = int(state["iterations"]), True, None
