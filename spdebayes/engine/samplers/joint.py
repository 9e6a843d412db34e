"""One set of chains over a series' coefficients and the hyperparameters of their prior variances."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from msgspec import structs

from spdebayes.core.arrays import Array, Arrays
from spdebayes.engine.approximation.gaussian import Gaussian
from spdebayes.engine.hyper import Hyperparameter, check_job, scalar_names, store_draws
from spdebayes.engine.loop import THETA, Layout
from spdebayes.engine.sampler import Job, Sampler, Summary
from spdebayes.engine.samplers.centring import DENSE, Centre, Coordinates, Variances, find_centre
from spdebayes.engine.samplers.metropolis import DEFAULT_ESS, Metropolis

_WARMUP = 60
_ROOM = 1 << 22
"""Numbers held at once on their way from the chains to the output."""


class Joint(Sampler):
    """`job.target` gives the prior mean and a potential in theta, and `variance_at` the prior variances.

    The chains run on `inner.job.target`, whose points are described in `engine.samplers.centring`.
    """

    def __init__(
        self, job: Job, free: Sequence[Hyperparameter], variance_at: Variances, centre: Centre | None = None
    ) -> None:
        check_job(job, free)
        self.job, self.free, self.variance_at, self.dimension = job, free, variance_at, job.target.dimension
        self.scalars = (*scalar_names(free), "sample_stats/lp")
        self._use(Coordinates.around(centre or find_centre(free, variance_at, job.target), job.target.mean))

    def _use(self, coordinates: Coordinates) -> None:
        self.coordinates = coordinates
        target = coordinates.target(self.free, self.variance_at, self.job.target)
        job = replace(self.job, target=target, centre=None, hint=None, gaussian=Gaussian.of(target))
        if self.dimension > DENSE and job.settings.warmup is None:
            # Thousands of axes cannot be refitted from a few chains, so a longer warm-up would not pay.
            job = replace(job, settings=structs.replace(job.settings, warmup=_WARMUP))
        if job.settings.ess is None and job.settings.draws is None:
            # A coefficient whose variance is uncertain has heavy tails. They are no sign of poor mixing.
            ess = DEFAULT_ESS if self.dimension <= DENSE else DEFAULT_ESS / 2
            job = replace(job, settings=structs.replace(job.settings, ess=ess))
        self.inner = Metropolis(job)
        self.settings, self.chains, self.iterations = self.inner.settings, self.inner.chains, 0

    def theta_points(self) -> Array:
        """(mode, chain): where the chains are."""
        return self.inner.job.target.theta(self.inner.points())[: self.dimension]

    def warm_up(self) -> Iterator[None]:
        return self.inner.warm_up()

    def wanted(self) -> int:
        return self.inner.wanted()

    def advance(self, iterations: int, thin: int, out: Arrays) -> None:
        inner, modes, end, first = self.inner, self.dimension, self.iterations + iterations, 0
        centre = inner.tuning()["centre"][:modes] if self.job.centre is None else self.job.centre
        layout = Layout(self.chains, 0, thin, inner.dimension, inner.scalars)
        while self.iterations < end:
            stop = min(end, self.iterations + thin * max(1, _ROOM // (self.chains * modes)))
            room = layout.allocate(count := stop // thin - self.iterations // thin)
            inner.advance(stop - self.iterations, thin, room)
            store_draws(out, first, self.free, room[THETA][..., :modes], room[THETA][..., modes:], centre)
            out["sample_stats/lp"][:, first : first + count] = room["sample_stats/lp"]
            self.iterations, first = stop, first + count

    def hurry(self) -> None:
        self.inner.hurry()

    def review(self) -> bool:
        going_on = self.inner.review()
        self.iterations = self.inner.iterations
        return going_on

    def summary(self) -> Summary:
        summary, modes = self.inner.summary(), self.dimension
        names = {f"mode {modes + 1 + index}": h.name for index, h in enumerate(self.free)}
        reasons = tuple(
            re.sub(r"mode \d+", lambda m: names.get(m[0], m[0]), text) for text in summary.reasons
        )
        return replace(summary, reasons=reasons, mean=summary.mean[:modes], sd=summary.sd[:modes])

    def tuning(self) -> Arrays:
        return {**self.inner.tuning(), **self.coordinates.to_arrays()}

    def state(self) -> Arrays:
        return self.inner.state()

    def restore(self, tuning: Arrays, state: Arrays) -> None:
        self._use(Coordinates.from_arrays(tuning))
        self.inner.restore(tuning, state)
        self.iterations = self.inner.iterations
