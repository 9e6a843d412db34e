"""Exact draws from a Gaussian posterior whose hyperparameters are integrated over on a lattice.

Each node's evidence has a closed form. The trapezoid rule converges geometrically for a smooth density,
so nodes 1.5 standard deviations apart give moments to a fraction of a percent.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from msgspec.structs import replace

from spdebayes.core.arrays import Array, Arrays, Stored
from spdebayes.core.extremes import RangeError
from spdebayes.core.limits import require_memory
from spdebayes.engine.approximation.peak import Peak, climb
from spdebayes.engine.effort import INDEPENDENT_DRAWS
from spdebayes.engine.hyper import REACH, Values, out_of_reach, scores_of, values_at
from spdebayes.engine.posterior import Posterior
from spdebayes.engine.sampler import Job, Sampler, Summary, scalar_names
from spdebayes.engine.streams import child
from spdebayes.engine.target import Target
from spdebayes.engine.threads import each, single_blas

SPACING = 1.5
_DEPTH = 6.0
"""Nodes within this many nats of the highest get neighbours."""
_BLUR = 0.42
"""In cells: just enough that stored hyperparameters do not show the lattice."""
_MOST_NODES = 6000
_BATCH = 4096
"""Draws made together, so that each node's matrix is factorised once for all of them."""


@dataclass(frozen=True, eq=False)
class Nodes(Stored):
    scores: Array
    """(nodes, scores)."""
    weights: Array
    cell: Array
    """Its columns are the steps between neighbours."""
    log_evidence: float
    imbalance: float
    """How far the odd and the even nodes disagree on the evidence, beyond what they would for a Gaussian."""

    KEYS: ClassVar = {
        "scores": "lattice_scores",
        "weights": "lattice_weights",
        "cell": "lattice_cell",
        "log_evidence": "lattice_log_evidence",
        "imbalance": "lattice_imbalance",
    }

    @property
    def mean(self) -> Array:
        return self.weights @ self.scores

    @property
    def covariance(self) -> Array:
        return (self.scores - self.mean).T * self.weights @ (self.scores - self.mean)

    @property
    def is_sound(self) -> bool:
        return self.imbalance < 0.12

    def spread(self, nodes: Array, rng: np.random.Generator) -> Array:
        """(draws, scores): each draw blurred about its node, keeping the mean and the covariance."""
        blur, covariance = _BLUR * self.cell, self.covariance + 1e-6 * self.cell @ self.cell.T
        moved = self.scores[nodes] - self.mean + rng.standard_normal((len(nodes), len(blur))) @ blur.T
        wider = np.linalg.cholesky(covariance + blur @ blur.T)
        return self.mean + np.linalg.solve(wider, moved.T).T @ np.linalg.cholesky(covariance).T


def _flood(log_evidence: Callable[[Array], float], peaks: Sequence[Peak], cell: Array, threads: int) -> Nodes:
    origin, count = peaks[0].scores, len(cell)
    heights: dict[tuple[int, ...], float] = {}
    front = sorted({tuple(np.round(np.linalg.solve(cell, p.scores - origin)).astype(int)) for p in peaks})
    steps = np.vstack([np.eye(count, dtype=int), -np.eye(count, dtype=int)])
    while front and len(heights) < _MOST_NODES:
        found = np.full(len(front), -math.inf)

        def measure(index: int, front: list[tuple[int, ...]] = front, found: Array = found) -> None:
            scores = origin + cell @ front[index]
            if np.abs(scores).max() < REACH:
                found[index] = np.fmax(log_evidence(scores) - scores @ scores / 2, -math.inf)

        each(measure, len(front), threads)
        heights.update(zip(front, found, strict=True))
        high = np.array(front)[found > max(heights.values()) - _DEPTH]
        front = sorted(set(map(tuple, (high[:, None] + steps).reshape(-1, count).tolist())) - set(heights))
    indices, top = np.array(list(heights)), max(heights.values())
    if not math.isfinite(top):
        raise RangeError("the evidence is not finite at any hyperparameters tried; check the data and priors")
    weights = np.exp(np.array(list(heights.values())) - top)
    total = weights.sum()
    gaussian = (2 * math.exp(-((math.pi / SPACING) ** 2) / 2)) ** count
    imbalance = math.inf if front else abs(weights @ (-1.0) ** indices.sum(1)) / total - gaussian
    evidence = top + math.log(total * abs(np.linalg.det(cell))) - count * math.log(2 * math.pi) / 2
    return Nodes(origin + indices @ cell.T, weights / total, cell, evidence, imbalance)


def lay_nodes(log_evidence: Callable[[Array], float], peaks: Sequence[Peak], threads: int = 1) -> Nodes:
    """A lattice that covers every peak that matters, made finer until its two halves agree."""
    peaks = sorted(peaks, key=lambda peak: -peak.log_evidence)
    peaks = [peak for peak in peaks if peak.log_evidence >= peaks[0].log_evidence - _DEPTH]
    for spacing in SPACING * (2 / 3) ** np.arange(4):
        nodes = _flood(log_evidence, peaks, spacing * peaks[0].root, threads)
        if nodes.is_sound or math.isinf(nodes.imbalance):
            break
    return nodes


class Lattice(Sampler):
    """Independent draws from a posterior that has a closed form."""

    nodes: Nodes

    def __init__(self, job: Job, posterior: Posterior) -> None:
        self.job, self.posterior, self.free = job, posterior, posterior.free
        self.dimension = len(job.target.theta(job.target.mean))
        self.chains, self.iterations, self.scalars = job.settings.chains or 4, 0, scalar_names(self.free)
        self.settings = replace(job.settings, chains=self.chains)
        self._length = -(-_BATCH // self.chains)
        size = 24.0 * self._length * self.chains * self.dimension
        require_memory(size, f"{self.chains} chains of {self.dimension} modes", "use fewer chains or modes")
        self._sums, self._mean = np.zeros((2, self.dimension)), np.empty(0)
        self._batch: tuple[int, Array, Array] = (-1, np.empty(0), np.empty(0))

    def _at(self, scores: Array) -> Target:
        return self.posterior.closed_form(values_at(self.free, scores))

    def _log_evidence(self, scores: Array) -> float:
        return self._at(scores).log_scale

    def warm_up(self) -> Iterator[None]:
        if not self._mean.size:
            with single_blas():
                known = self.posterior.peaks
                starts: list[Values] = [*([] if known else [{}]), *self.posterior.other_starts()]
                peaks = [*known, *(climb(self._log_evidence, scores_of(self.free, s)) for s in starts)]
                self.nodes = lay_nodes(self._log_evidence, peaks, self.job.threads)
                self._mean = self._draws(0)[0].mean((0, 1))
        yield from ()

    def _draws(self, batch: int) -> tuple[Array, Array]:
        """theta (iteration, chain, mode) and scores (iteration, chain, score) of one batch."""
        if self._batch[0] != batch:
            rng, count = np.random.default_rng(child(self.job.seed, batch)), self._length * self.chains
            chosen = rng.choice(len(self.nodes.weights), count, p=self.nodes.weights)
            used, theta = np.unique(chosen), np.empty((count, self.dimension))

            def fill(index: int) -> None:
                rows, target = np.flatnonzero(chosen == used[index]), self._at(self.nodes.scores[used[index]])
                own = np.random.default_rng(child(self.job.seed, batch, index))
                normals = own.standard_normal((target.dimension, len(rows)))
                theta[rows] = target.theta(
                    target.mean[:, None] + np.sqrt(target.variance)[:, None] * normals
                ).T

            each(fill, len(used), self.job.threads)
            shape = (self._length, self.chains, -1)
            self._batch = batch, theta.reshape(shape), self.nodes.spread(chosen, rng).reshape(shape)
        return self._batch[1:]

    def wanted(self) -> int:
        given = self.settings
        total = given.ess or max(INDEPENDENT_DRAWS, given.least_ess or 0)
        return (given.thin or 1) * (given.draws or math.ceil(total / self.chains))

    def advance(self, iterations: int, thin: int, out: Arrays) -> None:
        centre = self._mean if self.job.centre is None else self.job.centre
        end, first = self.iterations + iterations, 0
        while self.iterations < end:
            batch, start = divmod(self.iterations, self._length)
            theta, scores = (part[start : start + end - self.iterations] for part in self._draws(batch))
            # One iteration at a time, so that the sums do not depend on where blocks end.
            for deviation in theta - self._mean:
                self._sums += deviation.sum(0), (deviation**2).sum(0)
            kept = slice(thin - 1 - self.iterations % thin, None, thin)
            part, room = slice(first, first + len(theta[kept])), out["posterior/theta"]
            room[:, part] = theta[kept, :, : room.shape[2]].swapaxes(0, 1)
            out["posterior/distance"][:, part] = np.linalg.norm(theta[kept] - centre, axis=2).T
            for index, h in enumerate(self.free):
                out[f"posterior/{h.name}"][:, part] = h.value(scores[kept, :, index]).T
            self.iterations, first = self.iterations + len(theta), first + len(theta[kept])

    def review(self) -> bool:
        return False

    def summary(self) -> Summary:
        draws = self.iterations * self.chains
        if draws < 2:
            return Summary.failed(self.dimension, "there are too few draws to judge; run longer")
        shift, square = self._sums / draws
        names = ", ".join(h.name for h in self.free)
        reasons = [] if self.nodes.is_sound else [f"the lattice does not resolve {names}; fix one of them"]
        reasons[:0] = out_of_reach(self.free, self.nodes.mean, np.sqrt(np.diag(self.nodes.covariance)))
        if draws < 160:
            reasons.append(f"{draws} draws are too few; raise sampler.draws")
        sd = np.sqrt(np.maximum(square - shift**2, 0))
        return Summary(not reasons, tuple(reasons), self._mean + shift, sd, ess=float(draws))

    def log_evidence(self) -> tuple[float, float]:
        return self.nodes.log_evidence, abs(self.nodes.imbalance)

    def tuning(self) -> Arrays:
        return self.nodes.to_arrays() | {"centre": self._mean}

    def state(self) -> Arrays:
        return {"sums": self._sums, "iterations": np.asarray(self.iterations)}

    def restore(self, tuning: Arrays, state: Arrays) -> None:
        self.nodes = Nodes.from_arrays(tuning)
        self._mean, self._sums = np.array(tuning["centre"]), np.array(state["sums"])
        self.iterations, self._batch = int(state["iterations"]), (-1, np.empty(0), np.empty(0))
