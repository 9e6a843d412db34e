"""How far a posterior is from a Gaussian, and its evidence, from fresh draws of warm chains.

With l = ln(prior times likelihood / Gaussian) and u the Gaussian's standard coordinates, KL and the evidence
come from `engine.approximation.bridge`, and the log-Sobolev bound is KL <= E |dl/du|**2 / 2. A separable
target is a sum of one such problem a mode, which is far less noisy.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.limits import require_memory
from spdebayes.engine.approximation.bridge import Bridge, bridge, variance_of_sum
from spdebayes.engine.approximation.gaussian import Gaussian
from spdebayes.engine.approximation.refit import recentre
from spdebayes.engine.loop import THETA, draw_more
from spdebayes.engine.sampler import ExactChains
from spdebayes.engine.streams import child
from spdebayes.engine.target import Target
from spdebayes.engine.threads import each, single_blas
from spdebayes.kernels.calls import VALUE

_FAR = 0.5
"""Beyond this KL a re-centred Gaussian may give the better bridge."""
_TRIAL_DRAWS = 1024
_BLOCK, _PIECE = 1 << 21, 1 << 17
"""Values drawn at once, and values in one thread's task."""


@dataclass(frozen=True, eq=False)
class Divergence:
    """Each figure with its standard error. Those are zero where there is a closed form."""

    kl: float
    kl_se: float
    log_sobolev: float | None
    """None for a model with no gradient."""
    log_sobolev_se: float | None
    log_evidence: float
    log_evidence_se: float
    laplace_log_evidence: float
    """What the Gaussian alone would say."""
    overlap: float | None
    """The least over the modes of a separable target; see `Bridge`."""
    distances: Array
    """Of the draws from the sampler's centre."""


def default_draws(sampler: ExactChains) -> int:
    """Enough for KL to a few per cent, but for an interpreted likelihood no more than the run itself made."""
    potential = sampler.job.target.potential
    if potential is None or potential.separable:
        return min(max((1 << 22) // sampler.dimension, 2048), 65536)
    return 16384 if potential.thread_safe else min(max(sampler.iterations * sampler.chains, 2048), 16384)


def between_gaussians(target: Target, gaussian: Gaussian, distances: Array) -> Divergence:
    """The closed forms for a target with no potential, and a Gaussian of the same mean."""
    log_sd = np.log(gaussian.sd)
    kl, bound = np.sum(np.expm1(-2 * log_sd) / 2 + log_sd), 2 * np.sum(np.sinh(log_sd) ** 2)
    evidence = target.log_scale
    return Divergence(max(kl, 0.0), 0.0, bound, 0.0, evidence, 0.0, evidence + log_sd.sum(), None, distances)


def _ratios(target: Target, gaussian: Gaussian, u: Array, by_mode: bool, slopes: bool) -> tuple[Array, Array]:
    """l less `target.log_scale`, as (part, point), and |dl/du|**2 if `slopes`. A part is a mode, or all."""
    assert target.potential is not None
    x, sd = gaussian.point(u), gaussian.sd[:, None]
    z = gaussian.centre[:, None] + sd * u
    own = np.log(sd) + (u - z) * (u + z) / 2
    if by_mode:
        value, slope = target.potential.terms(x)
    else:
        value, slope = target.potential.in_tiles(x, target.lanes, *() if slopes else (VALUE,))
        own = own.sum(0, keepdims=True)
    if not slopes:
        return own - value, np.zeros(u.shape[1])
    slope = u - sd * (gaussian.rotate(gaussian.scale[:, None] * slope, inverse=True) + z)
    return own - value, np.einsum("kp,kp->p", slope, slope)


def _log_density(gaussian: Gaussian, u: Array, by_mode: bool) -> Array:
    """Up to a constant that all Gaussians of one target share."""
    terms = -np.log(gaussian.sd)[:, None] - u * u / 2
    return terms if by_mode else terms.sum(0, keepdims=True)


def _fresh(sampler: ExactChains, iterations: int) -> Iterator[tuple[Array, Array]]:
    """Blocks of x (dimension, iteration * chain), with their distances. A file may lack most of x."""
    target = sampler.job.target
    block = max(1, _BLOCK // (target.dimension * sampler.chains))
    for done in range(0, iterations, block):
        count = min(block, iterations - done)
        if target.transform is None and not target.named:
            made = draw_more(sampler, count)
            yield made[THETA].transpose(2, 1, 0).reshape(target.dimension, -1), made["posterior/distance"].T
        else:
            moves = [(draw_more(sampler, 1, modes=0), sampler.points()) for _ in range(count)]
            yield np.hstack([x for _, x in moves]), np.hstack([d["posterior/distance"] for d, _ in moves]).T


def _closest(sampler: ExactChains, gaussian: Gaussian, draws: int) -> Gaussian:
    """The sampler's reference or, if trial draws favour it, the given Gaussian re-centred on them.

    A sampler may leave out a rotation that does not speed it up, but that a bridge needs.
    """
    target = sampler.job.target
    assert target.potential is not None
    if not (gaussian.rotated and target.potential.has_gradient) or draws < 4 * _TRIAL_DRAWS:
        return sampler.gaussian
    x = np.hstack([x for x, _ in _fresh(sampler, math.ceil(_TRIAL_DRAWS / sampler.chains))])
    u = gaussian.standardise(x)
    with_slopes = np.array([u, u - gaussian.log_ratio(target, u)[1]])
    moved = recentre(gaussian, with_slopes.mean(2), with_slopes.var(2))
    return max(sampler.gaussian, moved, key=lambda g: _log_density(g, g.standardise(x), False).mean())


class _Samples:
    """Log ratios (part, draw) to the Gaussian and to a re-centred one, on the posterior's draws."""

    def __init__(self, sampler: ExactChains, gaussian: Gaussian, draws: int) -> None:
        self.job, self.target = sampler.job, sampler.job.target
        self.gaussians = gaussian, _closest(sampler, gaussian, draws)
        assert self.target.potential is not None
        self.by_mode = self.target.potential.separable and not any(g.rotated for g in self.gaussians)
        self.slopes = self.target.potential.has_gradient
        self.shape = (max(2, math.ceil(draws / sampler.chains)), sampler.chains)
        self.parts, count = self.target.dimension if self.by_mode else 1, math.prod(self.shape)
        require_memory(8.0 * count * (3 * self.parts + 12), f"{count} draws", "ask for fewer draws")
        self.piece = self.target.lanes * min(
            max(1, _PIECE // (self.target.dimension * self.target.lanes)), 32
        )
        self.ratios, self.squares = np.empty((2, self.parts, count)), np.empty(count)
        distances, done = [], 0
        for x, distance in _fresh(sampler, self.shape[0]):
            self._add(x, done)
            distances.append(distance.ravel())
            done += x.shape[1]
        self.distances = np.concatenate(distances)

    def _add(self, x: Array, first: int) -> None:
        def task(index: int) -> None:
            start = index * self.piece
            points = np.ascontiguousarray(x[:, start : start + self.piece])
            place = slice(first + start, first + start + points.shape[1])
            u = [gaussian.standardise(points) for gaussian in self.gaussians]
            ratio, self.squares[place] = _ratios(
                self.target, self.gaussians[0], u[0], self.by_mode, self.slopes
            )
            own, other = (_log_density(*pair, self.by_mode) for pair in zip(self.gaussians, u, strict=True))
            self.ratios[:, :, place] = ratio, ratio + own - other

        each(task, math.ceil(x.shape[1] / self.piece), self.job.usable_threads)

    def bridges(self, which: int) -> list[Bridge]:
        """For each part, KL from the first Gaussian and the evidence, bridging to Gaussian `which`."""
        count = len(self.squares) // (1 + which)
        drawn = np.empty((self.parts, count))

        def task(index: int) -> None:
            room = drawn[:, index * self.piece : (index + 1) * self.piece]
            rng = np.random.default_rng(child(self.job.seed, 1 << 20, which, index))
            u = rng.standard_normal((self.target.dimension, room.shape[1]))
            with np.errstate(all="ignore"):
                room[:] = _ratios(self.target, self.gaussians[which], u, self.by_mode, False)[0]

        each(task, math.ceil(count / self.piece), self.job.usable_threads)
        ratios = self.ratios.reshape(2, self.parts, *self.shape)
        return [
            bridge(ratios[which, k], drawn[k], ratios[0, k] if which else None) for k in range(self.parts)
        ]


@single_blas()
def measure(sampler: ExactChains, gaussian: Gaussian, draws: int | None = None) -> Divergence:
    """Move converged chains on for about this many draws, and compare their law with the Gaussian."""
    target = sampler.job.target
    samples = _Samples(sampler, gaussian, draws or default_draws(sampler))
    parts = samples.bridges(0)
    if any(part.kl > _FAR or not part.reliable for part in parts):
        parts = [
            second if first.kl > _FAR and second.overlap > first.overlap else first
            for first, second in zip(parts, samples.bridges(1), strict=True)
        ]
    halves = samples.squares.reshape(samples.shape) / 2
    at_map = _ratios(target, gaussian, np.zeros((target.dimension, 1)), False, False)[0]
    return Divergence(
        kl=sum(part.kl for part in parts),
        kl_se=math.hypot(*(part.kl_se for part in parts)),
        log_sobolev=float(halves.mean()) if samples.slopes else None,
        log_sobolev_se=math.sqrt(variance_of_sum(halves)) / halves.size if samples.slopes else None,
        log_evidence=target.log_scale + sum(part.log_evidence for part in parts),
        log_evidence_se=math.hypot(*(part.log_evidence_se for part in parts)),
        laplace_log_evidence=target.log_scale + at_map.item(),
        overlap=min(part.overlap for part in parts),
        distances=samples.distances,
    )
