"""Chains over the coefficients and all hyperparameters of a latent Gaussian model."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from spdebayes.core.arrays import Array, Arrays
from spdebayes.engine import effort
from spdebayes.engine.approximation.gaussian import Gaussian
from spdebayes.engine.diagnostics.mixing import BoundedSums
from spdebayes.engine.posterior import LatentPosterior
from spdebayes.engine.sampler import Job
from spdebayes.engine.samplers.metropolis import Metropolis
from spdebayes.engine.threads import single_blas

_BLOCKS, _ONE_MODE, _SCALES = "latent_blocks", "latent_one_mode", "latent_scales"
_LAST_WINDOW = 3
"""The first reference is close, so longer windows of warm-up would cost more than they save."""
_FEWEST_TRIES, _PATIENT_WORK = 500, 2e10
"""Chains that have not met after so many iterations, and so many operations in all, are given up."""
_SCALE_MOVES = 4
_QUARTILES_APART = 1.349
"""In sds of a normal law."""


class Whitened(Metropolis):
    """Metropolis chains in the coordinates of `kernels.latent.whitened`."""

    blocks: Array

    def __init__(self, job: Job, posterior: LatentPosterior) -> None:
        self.posterior = posterior
        chains = job.settings.chains or effort.latent_chains(posterior.model.operations)
        super().__init__(replace(job, settings=structs.replace(job.settings, chains=chains)))

    def _aim(self, job: Job) -> None:
        super()._aim(job)
        self.warmup.most_dense = len(self.posterior.model.prior.names)  # u is close to independent already
        self.warmup.last_window = _LAST_WINDOW
        outputs = self.dimension + len(job.target.named) + 2
        self.sums = self.bounded = BoundedSums(self.ensemble.tiles, self.ensemble.lanes, self.chains, outputs)

    def _begin(self) -> None:
        """Take each output's scale from a few more moves, which are not kept."""
        super()._begin()
        seen: dict[tuple[int, int], Array] = {}
        self.ensemble.move(
            self.rule, _SCALE_MOVES, lambda tile, done, outputs, _: seen.update({(tile, done): outputs})
        )
        outputs = np.concatenate([np.hstack(list(seen[key])) for key in sorted(seen)], axis=1)
        distances = np.linalg.norm(outputs[: self.dimension].T - self._fixed["centre"], axis=1)
        quartiles = [
            np.quantile(values, [0.25, 0.5, 0.75], axis=-1)
            for values in (outputs, distances, self.ensemble.total_energy())
        ]
        lower, self._fixed["origin"], upper = np.column_stack(quartiles)
        self.bounded.scales = (upper - lower) / _QUARTILES_APART + np.finfo(float).tiny
        self.ensemble.tallies[:] = 0

    @property
    def _work(self) -> float:
        """The operations of one move."""
        return self.posterior.model.operations * self.rule.steps

    def _needed(self) -> float:
        if not self._stops_by_default:
            return super()._needed()
        return max(effort.latent_ess(self._work), self.settings.least_ess or 0)

    def _patience(self) -> float:
        return min(super()._patience(), max(_FEWEST_TRIES, _PATIENT_WORK / (self._work * self.chains)))

    def _use(self, blocks: Array, one_mode: bool) -> None:
        self.blocks = blocks
        self._aim(replace(self.job, target=replace(self.posterior.model.target(blocks), one_mode=one_mode)))

    @single_blas()
    def _start(self) -> None:
        fit = self.posterior.approximation()
        self._use(fit.blocks, not fit.rivals)
        count, size = len(fit.peak.scores), self.job.target.dimension
        variances, axes = np.linalg.eigh(fit.peak.root @ fit.peak.root.T)
        centre, sd, rivals = np.zeros(size), np.ones(size), np.zeros((size, len(fit.rivals)))
        centre[:count], sd[:count] = fit.peak.scores @ axes, np.sqrt(variances)
        for index, rival in enumerate(fit.rivals):
            rivals[:count, index] = rival.scores
        reference = Gaussian(np.zeros(size), np.ones(size), centre, sd, np.ascontiguousarray(axes))
        self.job = replace(self.job, gaussian=reference, rivals=rivals)
        super()._start()

    def tuning(self) -> Arrays:
        own = {
            _BLOCKS: self.blocks,
            _ONE_MODE: np.asarray(self.job.target.one_mode),
            _SCALES: self.bounded.scales,
        }
        return {**super().tuning(), **own}

    def _restore_target(self, tuning: Arrays) -> None:
        self._use(np.array(tuning[_BLOCKS]), bool(tuning[_ONE_MODE]))
        self.job, self.bounded.scales = (
            replace(self.job, gaussian=Gaussian.from_arrays(tuning)),
            np.array(tuning[_SCALES]),
        )
