"""Exact samplers: pCN, infinite-dimensional MALA, split HMC, and `auto`, which picks one."""

import math
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError
from spdebayes.engine.diagnostics import GROUPS, RunningSums, has_drifted, stuck_chains
from spdebayes.engine.ensemble import Ensemble, Rule
from spdebayes.engine.gaussian import Gaussian, fingerprint, require_same
from spdebayes.engine.optimise import find_map
from spdebayes.engine.reference import first_reference, fitted_starts, prior_starts
from spdebayes.engine.sampler import Hint, Job, Sampler, Summary
from spdebayes.engine.streams import child
from spdebayes.engine.target import LANES
from spdebayes.engine.threads import single_blas
from spdebayes.engine.warmup import QUARTER, Progress, Warmup
from spdebayes.kernels import sums
from spdebayes.kernels.metropolis import ACCEPTANCE, DIVERGED, NON_FINITE

DEFAULT_ESS = 2000
_DIVERGENT_SHARE = 0.005
_PATIENCE = 20_000
"""With no `max_time`, chains that still have not met after this many iterations are given up."""


def _default_chains(job: Job) -> int:
    """Two tiles, or more if chains would be long. Never by the thread count, which would change the bits."""
    if job.target.lanes < LANES:
        return max(32, 2 * job.target.lanes)
    return 2 * LANES * min(32, max(1, int((job.settings.ess or 0) // 40_000)))


class Metropolis(Sampler):
    scalars = ("posterior/distance", "sample_stats/lp")

    def __init__(self, job: Job) -> None:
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
        self.chains = given.chains or _default_chains(job)
        self.settings = replace(given, chains=self.chains)
        # A Gaussian target is its own reference, and a quarter turn draws from it exactly.
        self.exact = target.potential is None and given.kind == "auto" and given.step is None
        self.ensemble = Ensemble(job, self.chains, kicks=kind != "pcn" and not self.exact)
        self.warmup = Warmup(self.ensemble, kind, replace(given, warmup=0) if self.exact else given, job.hint)
        self.sums = RunningSums(self.ensemble.tiles, self.ensemble.lanes, self.chains, self.dimension + 2)
        self._started, self._goal, self._rivals = False, 0, 0
        self._fixed: dict[str, Array] = {}
        self._summary: tuple[int, Summary, bool] | None = None

    @property
    def gaussian(self) -> Gaussian:
        """The reference, as warm-up has fitted it."""
        return self.ensemble.gaussian

    @property
    def rule(self) -> Rule:
        return Rule(QUARTER, 0.0, 1, False, False) if self.exact else self.warmup.rule

    def points(self) -> Array:
        """Where the chains are: x (dimension, chain)."""
        return self.ensemble.points()[:, : self.chains]

    @single_blas()
    def _start(self) -> None:
        job, target, ensemble = self.job, self.job.target, self.ensemble
        rng, groups = np.random.default_rng(child(job.seed, 1)), min(self.chains, GROUPS)
        guessed = target if job.start is None else target.guessing(job.start)
        fitted, rivals = job.gaussian, np.empty((target.dimension, 0))
        if fitted is None:
            fitted, rivals = first_reference(guessed, rng, explore=job.hint is None)
        if job.start is not None or self.settings.start == "map":
            x = (find_map(target) if job.start is None else job.start)[:, None]
            if not np.isfinite(fingerprint(target, x)).all():
                raise InputError("the log-likelihood is not finite at sampler.start; choose another start")
        elif self.settings.start == "prior" or not ensemble.potential.has_gradient:
            x = prior_starts(target, groups, rng)
        else:
            x = fitted_starts(target, fitted, groups, rng)
            self._rivals = rivals.shape[1]
            if self._rivals:
                x[:, 1::3] = rivals[:, np.arange(x[:, 1::3].shape[1]) % self._rivals]
        ensemble.refer_to(Gaussian.of(target) if self.settings.reference == "prior" else fitted)
        u = self.gaussian.standardise(x)
        ensemble.place(u[:, np.arange(ensemble.tiles * ensemble.lanes) % u.shape[1]])
        self._started = True

    def warm_up(self) -> Iterator[None]:
        if not self._started:
            self._start()
        if self._goal:
            return
        with single_blas():
            yield from self.warmup.run()
        self._begin()

    def _begin(self) -> None:
        """Fix what the draws are measured from, and how many to make before the first review."""
        ensemble, progress, mean = self.ensemble, self.warmup.progress, self.warmup.mean_theta
        if (
            ensemble.potential.separable
            and self.job.target.transform is None
            and self.settings.reference != "prior"
        ):
            mean = self.gaussian.location
        centre, energy = mean if self.job.centre is None else self.job.centre, ensemble.total_energy()
        origin = np.append(mean, [np.linalg.norm(mean - centre), energy.mean()])
        self._fixed = {"centre": np.array(centre, dtype=float), "origin": origin, "first_energy": energy}
        ensemble.tallies[:] = self.sums.sums[:] = 0
        self.iterations, self._summary = 0, None
        self.hint = Hint(progress.step, progress.length, bool(progress.easy or ensemble.potential.separable))
        efficiency = 0.5 if self.exact else 0.45 if progress.easy else 0.3 if self.rule.steps > 1 else 0.08
        least = 100 if self.settings.ess is None and self.job.target.lanes == LANES else 10
        self._goal = max(least, math.ceil(self._needed() / (efficiency * self.chains)))

    def _needed(self) -> float:
        """The ESS that counts as converged: 25 for each group of chains is an R-hat of 1.02."""
        groups = max(16, self.sums.groups)
        if self.settings.ess is not None:
            return max(self.settings.ess, 10 * groups)
        wide = self.settings.draws is None and self.job.target.lanes == LANES
        return max(25 * groups, DEFAULT_ESS if wide else 0)

    def wanted(self) -> int:
        thin = self.settings.thin or 1
        return thin * (self.settings.draws or -(-self._goal // thin))

    def advance(self, iterations: int, thin: int, out: Arrays) -> None:
        theta_out = out["posterior/theta"].transpose(1, 0, 2)
        distance_out, lp_out = (out[name].T for name in self.scalars[:2])
        centre, origin, lanes = self._fixed["centre"], self._fixed["origin"], self.ensemble.lanes

        def record(tile: int, moves: int, theta: Array, energy: Array) -> None:
            done, chain, distance = self.iterations + moves, tile * lanes, np.empty_like(energy)
            sums.distances(theta, centre, distance)
            self.sums.add(tile, done, origin, theta, distance[:, None], energy[:, None])
            first, draw = thin - 1 - done % thin, done // thin - self.iterations // thin
            if theta_out.size:
                sums.store(theta, first, thin, theta_out[draw:], chain)
            for scalar, room in ((distance, distance_out), (-energy, lp_out)):
                kept = scalar[first::thin, : self.chains - chain]
                room[draw : draw + len(kept), chain : chain + lanes] = kept

        self.ensemble.move(self.rule, iterations, record)
        self.iterations += iterations

    def _judge(self) -> tuple[Summary, bool]:
        """The summary, and whether it shows a fault that more of the same draws would not cure."""
        if self._summary is not None and self._summary[0] == self.iterations:
            return self._summary[1:]
        ensemble, moves = self.ensemble, self.iterations * self.chains
        if self.iterations * self.sums.groups < 2:
            return Summary.failed(self.dimension, "there are no draws yet; `resume` the run"), False
        mixing = self.sums.mixing(self.iterations, self._fixed["origin"])
        tallies = ensemble.tallies.transpose(1, 2, 0, 3).reshape(3, ensemble.energy.shape[1], -1)[
            ..., : self.chains
        ]
        totals, stuck = tallies.sum(2), stuck_chains(tallies[ACCEPTANCE], self.iterations)
        acceptance, diverged = totals[ACCEPTANCE].min() / moves, totals[DIVERGED].max() / moves
        faults = []
        if acceptance < 1e-3:
            faults.append("almost no move was accepted; use a smaller sampler.step, or check the model")
        if stuck:
            faults.append(f"{stuck} of {self.chains} chains are stuck; use a smaller sampler.step")
        if diverged > _DIVERGENT_SHARE:
            faults.append(
                f"{diverged:.1%} of moves diverged, so part of the posterior may be out of reach; "
                "use a smaller sampler.step, or reparametrise the model"
            )
        if not self.exact and has_drifted(self._fixed["first_energy"], ensemble.total_energy(), 6):
            faults.append("the chains were still drifting when warm-up ended; raise sampler.warmup")
        worst, reasons = int(np.argmin(mixing.ess)), []
        ess = min(float(mixing.ess[worst]), moves) if acceptance >= 1e-3 else 0.0
        if self.exact:
            ess = float(moves)
        if not ess >= self._needed():
            output = [*(f"mode {worst + 1}",) * self.dimension, "the distance", "the log density"][worst]
            cause = (
                "the posterior has several modes, and chains seldom cross" if self._rivals else "run longer"
            )
            reasons.append(
                f"the effective sample size of {output} is {ess:.0f}, below the {self._needed():.0f} needed "
                f"(R-hat {mixing.nested_rhat[worst]:.3g}); {cause}"
            )
        summary = Summary(
            converged=not (faults or reasons),
            reasons=(*faults, *reasons),
            mean=mixing.mean[: self.dimension],
            sd=mixing.sd[: self.dimension],
            ess=ess,
            rhat=float(mixing.rhat.max()) if self.iterations > 1 else None,
            nested_rhat=float(mixing.nested_rhat.max()) if self.chains > GROUPS else None,
            acceptance=float(acceptance),
            divergences=int(totals[DIVERGED].sum()),
            stuck_chains=stuck,
            non_finite=int(totals[NON_FINITE].sum()),
        )
        self._summary = self.iterations, summary, bool(faults)
        return summary, bool(faults)

    def summary(self) -> Summary:
        return self._judge()[0]

    def review(self) -> bool:
        summary, faulty = self._judge()
        if summary.converged or self.settings.draws is not None:
            return False
        if faulty and self.warmup.retry():
            self._goal = self.iterations = 0
            return True
        ess = summary.ess or 0.0
        hopeless = self.iterations >= _PATIENCE and ess < 4 * max(16, self.sums.groups)
        if ess >= self._needed() or (hopeless and self.settings.max_time is None):
            return False
        self._goal = math.ceil(self.iterations * min(4.0, max(1.3, 1.2 * self._needed() / max(ess, 1))))
        return True

    def tuning(self) -> Arrays:
        if "probe" not in self._fixed:
            probe = self.points()[:, :4].copy()
            self._fixed |= {"probe": probe, "fingerprint": fingerprint(self.job.target, probe)}
        counts = {"goal": np.asarray(self._goal), "rivals": np.asarray(self._rivals)}
        return self.gaussian.to_arrays() | self.warmup.progress.to_arrays() | self._fixed | counts

    def state(self) -> Arrays:
        return self.ensemble.arrays() | {"sums": self.sums.sums, "iterations": np.asarray(self.iterations)}

    @single_blas()
    def restore(self, tuning: Arrays, state: Arrays) -> None:
        require_same(self.job.target, tuning["probe"], tuning["fingerprint"])
        self.ensemble.refer_to(Gaussian.from_arrays(tuning))
        self.warmup.progress, self.warmup.hinted = Progress.from_arrays(tuning), False
        for name, array in self.state().items():
            array[...] = state[name]
        names = ("centre", "origin", "first_energy", "probe", "fingerprint")
        self._fixed = {name: np.array(tuning[name]) for name in names if name in tuning}
        self._goal, self._rivals = int(tuning["goal"]), int(tuning["rivals"])
        self.iterations, self._started, self._summary = int(state["iterations"]), True, None
