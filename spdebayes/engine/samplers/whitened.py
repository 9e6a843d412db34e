"""Chains over the coefficients and all hyperparameters of a latent Gaussian model."""

import math
from dataclasses import replace

import numpy as np
from msgspec import structs

from spdebayes.core.arrays import Array, Arrays
from spdebayes.engine.approximation.gaussian import Gaussian
from spdebayes.engine.posterior import LatentPosterior
from spdebayes.engine.sampler import Job
from spdebayes.engine.samplers.metropolis import Metropolis
from spdebayes.engine.threads import single_blas

_BLOCKS, _ONE_MODE = "latent_blocks", "latent_one_mode"
_CHAINS = 32
"""They start close to the posterior, and each needs a warm-up of its own."""


class Whitened(Metropolis):
    """Metropolis chains in the coordinates of `kernels.latent.whitened`."""

    blocks: Array

    def __init__(self, job: Job, posterior: LatentPosterior) -> None:
        self.posterior = posterior
        super().__init__(replace(job, settings=structs.replace(job.settings, chains=job.settings.chains or _CHAINS)))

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

    def _allowed_sd_error(self, sd: Array) -> float:
        """Any. A coefficient means nothing alone, and an uncertain amplitude gives it tails that no run resolves."""
        return math.inf

    def tuning(self) -> Arrays:
        return {**super().tuning(), _BLOCKS: self.blocks, _ONE_MODE: np.asarray(self.job.target.one_mode)}

    def _restore_target(self, tuning: Arrays) -> None:
        self._use(np.array(tuning[_BLOCKS]), bool(tuning[_ONE_MODE]))
        self.job = replace(self.job, gaussian=Gaussian.from_arrays(tuning))
