"""One set of chains over the coefficients and the hyperparameters, of the prior and of the likelihood."""

from dataclasses import replace

import numpy as np
from msgspec import structs

from spdebayes.core.arrays import Array, Arrays
from spdebayes.engine import effort
from spdebayes.engine.approximation.centre import find_centre
from spdebayes.engine.approximation.gaussian import Gaussian
from spdebayes.engine.approximation.quadratic import DENSE
from spdebayes.engine.hyper import values_at
from spdebayes.engine.posterior import Posterior
from spdebayes.engine.sampler import Job
from spdebayes.engine.samplers.centring import among_modes, under_law
from spdebayes.engine.samplers.coordinates import Coordinates
from spdebayes.engine.samplers.guard import Guard
from spdebayes.engine.samplers.metropolis import Metropolis
from spdebayes.engine.streams import child
from spdebayes.engine.target import Target
from spdebayes.engine.threads import single_blas

_WAYS = "joint_ways"
_FREE_SHARE = 0.25
"""The data leave a mode free if it keeps this share of its prior variance."""
_WARMUP_OF_MANY = 60
"""Thousands of axes cannot be refitted from a few chains, so a longer warm-up would not pay."""


class Joint(Metropolis):
    """Metropolis chains on a target in the coordinates of `engine.samplers.coordinates`."""

    coordinates: Coordinates

    def __init__(self, job: Job, posterior: Posterior, guard: Guard | None = None) -> None:
        self.posterior = posterior
        self._declare()
        inner, count = self.declared.target, len(self.declared.free)
        if inner.dimension > DENSE and job.settings.warmup is None:
            job = replace(job, settings=structs.replace(job.settings, warmup=_WARMUP_OF_MANY))
        # Until warm-up has found the coordinates, only the sizes and the traits of the target are known.
        outline = Target(
            np.zeros(inner.dimension + count),
            np.ones(inner.dimension + count),
            inner.potential,
            lanes=min(inner.lanes, 32 if inner.dimension <= DENSE else 16),
            named=(*inner.named, *self.declared.free),
        )
        super().__init__(replace(job, target=outline, hint=None), guard)

    def _declare(self) -> None:
        declared = self.posterior.declare()
        self.declared = declared.with_law_mapped() if declared.variance_at is None else declared
        self.ways = np.zeros(declared.target.dimension)

    def _use(self, coordinates: Coordinates, rivals: Array | None = None) -> None:
        """Aim the chains at the joint target. `rivals` are other modes of the declared one."""
        inner, self.coordinates = self.declared.target, coordinates
        (potential, unfold), size = coordinates.wrap(self.declared, self.ways), inner.dimension

        def transform(x: Array) -> Array:
            points = unfold(x)
            if inner.transform is not None:
                points[..., :size, :] = inner.transform(points[..., :size, :])
            return points

        log_scale = inner.log_scale + float(np.log(np.diag(coordinates.root)).sum())
        target = replace(self.job.target, potential=potential, transform=transform, log_scale=log_scale)
        if rivals is not None and rivals.size:  # at the central scores, the map from u is close to affine
            steps = np.eye(target.dimension, size + 1, size - target.dimension)
            images = unfold(steps)[:size]
            rivals = steps[:, :-1] @ np.linalg.solve(images[:, :-1] - images[:, -1:], rivals - images[:, -1:])
        else:
            rivals = None
        self._aim(replace(self.job, target=target, gaussian=Gaussian.of(target), rivals=rivals))

    @single_blas()
    def _start(self) -> None:
        declared, rivals = self.declared, None
        centre = self.posterior.centre or find_centre(declared)
        if not declared.target.one_mode and self.ensemble.potential.has_gradient:
            centre, rivals = among_modes(declared, centre, np.random.default_rng(child(self.job.seed, 2)))
        if declared.law != "gaussian":
            centre, self.ways = under_law(declared, centre)
        self._use(Coordinates.around(centre, declared.target.mean), rivals)
        super()._start()

    def _allowed_sd_error(self, sd: Array) -> Array:
        """More for a mode that the hyperparameters scale, by the tails that this alone gives it.

        A Gaussian whose log variance has the sd tau has the kurtosis 3 exp(tau**2), and the error of an sd
        goes with the root of the kurtosis less 1. A mode that the data leave free takes its sd from the far
        tails of the hyperparameters, which may be as long as their prior's.
        """
        declared, coordinates, modes = self.declared, self.coordinates, slice(self.dimension)
        variance = declared.variance(values_at(declared.free, coordinates.centre))[modes]
        is_free = (sd**2 > _FREE_SHARE * variance) & (declared.target.transform is None)
        of_prior, of_posterior = (
            coordinates.log_variance_spread(declared, root)[modes]
            for root in (np.eye(len(declared.free)), coordinates.root)
        )
        tau = np.minimum(np.where(is_free, of_prior, of_posterior), 10)
        return effort.SD_ERROR * np.sqrt((3 * np.exp(tau**2) - 1) / 2)

    def _refined(self) -> None:
        self._declare()
        self._started = False

    def tuning(self) -> Arrays:
        ways = {} if self.declared.law == "gaussian" else {_WAYS: self.ways}
        return {**super().tuning(), **self.coordinates.to_arrays(), **ways}

    def _restore_target(self, tuning: Arrays) -> None:
        super()._restore_target(tuning)
        if self.declared.law != "gaussian":
            self.ways = np.array(tuning[_WAYS])
        self._use(Coordinates.from_arrays(tuning))
