"""Coordinates in which coefficients and hyperparameters together are nearly standard normal.

Directions that the data fix must not move with the hyperparameters, and directions that they leave free
must scale with them. A Gaussian approximation to the likelihood tells which is which (`kernels.joint`).
It only sets the coordinates: the target is exact in any of them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from spdebayes.core.arrays import Array, Arrays
from spdebayes.engine.hyper import Hyperparameter, Peak, climb, values_at
from spdebayes.engine.target import Target
from spdebayes.engine.threads import single_blas
from spdebayes.kernels import joint
from spdebayes.kernels.calls import GRADIENT, VALUE

DENSE = 1024
"""The Hessian is a matrix on this many leading modes, and diagonal beyond."""
_ROTATED = ((0.02, 128), (0.3, DENSE))
"""Modes are rotated if their curvature is above this share of the prior's, and they are among so many."""
_FEW, _UPDATED = 56, 512
"""If the data fix at most so many directions, they are followed exactly, within so many leading modes."""
_TABLE_REACH, _TABLE_STEP = 7.0, 0.1
"""The table spans this many prior sds each way, in steps of this much in the logarithm of a value."""

Variances = Callable[[dict[str, float]], Array]
"""Each hyperparameter contributes a factor. The first mode may also have a fixed part added."""


@dataclass(frozen=True, eq=False)
class Quadratic:
    """A potential near a point, as constant - pull . d + d . H d / 2 in d = theta - prior mean."""

    block: Array
    tail: Array
    """H is `block` on the leading modes, and this diagonal beyond."""
    pull: Array
    constant: float

    def moved_to(self, target: Target, offset: Array) -> Self:
        """With the same Hessian, and the potential's value and gradient at this offset."""
        assert target.potential is not None
        value, slope = target.potential(target.mean + offset)
        rank = len(self.block)
        bent = np.concatenate([self.block @ offset[:rank], self.tail * offset[rank:]])
        return replace(self, pull=bent - slope, constant=float(value - slope @ offset + bent @ offset / 2))

    @classmethod
    def of(cls, target: Target, offset: Array, step: float) -> Self:
        assert target.potential is not None
        potential, theta, modes = target.potential, target.mean + offset, len(offset)
        rank, slope = min(modes, DENSE), potential(theta)[1]

        def times(directions: Array) -> Array:
            moved = potential.in_tiles(theta[:, None] + step * directions, target.lanes, GRADIENT)[1]
            return np.nan_to_num((moved - slope[:, None]) / step, posinf=0, neginf=0)

        if rank == modes and target.hessian is not None and (block := target.hessian(theta)).ndim == 2:
            tail = np.empty(0)
        else:
            block = times(np.eye(modes, rank))[:rank]
            signs = np.random.default_rng(0).choice([-1.0, 1.0], (modes, 64 if rank < modes else 1))
            signs[:rank] = 0
            tail = np.maximum(np.mean(signs * times(signs), axis=1)[rank:], 0)
        block = (block + block.T) / 2
        try:
            np.linalg.cholesky(block + 1e-13 * np.trace(block) * np.eye(rank))
        except np.linalg.LinAlgError:
            curvatures, axes = np.linalg.eigh(block)
            block = axes * np.maximum(curvatures, 0) @ axes.T
        return cls(block, tail, slope, 0.0).moved_to(target, offset)

    def factor(self, variance: Array) -> tuple[Array, Array]:
        """Square roots of the prior-whitened posterior precision, on the block and beyond it."""
        rank = len(self.block)
        scale = np.sqrt(variance[:rank])
        matrix = self.block * scale * scale[:, None]
        matrix.flat[:: rank + 1] += 1
        return np.linalg.cholesky(matrix), np.sqrt(1 + self.tail * variance[rank:])

    def log_evidence(self, variance: Array) -> float:
        try:
            lower, beyond = self.factor(variance)
        except np.linalg.LinAlgError:
            return -math.inf
        pull, rank = np.sqrt(variance) * self.pull, len(lower)
        head = solve_triangular(lower, pull[:rank], lower=True, check_finite=False)
        fit = head @ head + np.sum((pull[rank:] / beyond) ** 2)
        return float(fit / 2 - np.log(np.diag(lower)).sum() - np.log(beyond).sum() - self.constant)


@dataclass(frozen=True, eq=False)
class Centre:
    """The most probable hyperparameters, and the Laplace approximation to theta's posterior there."""

    peak: Peak
    variance: Array
    theta: Array
    quadratic: Quadratic

    def draws(self, rng: np.random.Generator, count: int) -> Array:
        """(modes, count)."""
        lower, beyond = self.quadratic.factor(self.variance)
        z = rng.standard_normal((len(self.theta), count))
        z[: len(lower)] = solve_triangular(lower, z[: len(lower)], lower=True, trans="T")
        z[len(lower) :] /= beyond[:, None]
        return self.theta[:, None] + np.sqrt(self.variance)[:, None] * z


def _descend(
    target: Target, quadratic: Quadratic, variance: Array, offset: Array, enough: float
) -> tuple[Array, float]:
    """A few steps towards the MAP with the Hessian held. Returns the new offset and the height gained."""
    assert target.potential is not None
    lower, beyond = quadratic.factor(variance)
    scale, rank, gained = np.sqrt(variance), len(lower), 0.0
    lengths = np.append(0.0, 2.0 * 0.5 ** np.arange(15))
    for _ in range(6):
        slope = scale * target.potential(target.mean + offset)[1] + offset / scale
        solved = cho_solve((lower, True), slope[:rank], check_finite=False)
        trials = offset[:, None] - np.outer(scale * np.append(solved, slope[rank:] / beyond**2), lengths)
        values = target.potential(target.mean[:, None] + trials, VALUE)[0] + (1 / variance) @ trials**2 / 2
        best = np.argmin(np.where(np.isfinite(values), values, np.inf))
        offset, gained = trials[:, best], gained + values[0] - values[best]
        if values[0] - values[best] < enough:
            break
    return offset, gained


def _log_evidence(
    quadratic: Quadratic, free: Sequence[Hyperparameter], variance_at: Variances, scores: Array
) -> float:
    return quadratic.log_evidence(variance_at(values_at(free, scores)))


@single_blas()
def find_centre(
    free: Sequence[Hyperparameter],
    variance_at: Variances,
    target: Target,
    scores: Array | None = None,
    theta: Array | None = None,
) -> Centre:
    """Alternate between the MAP of theta and the hyperparameters of greatest Laplace evidence.

    `target` gives the prior mean and the potential. The search starts from `scores` and `theta`.
    """
    scores = np.zeros(len(free)) if scores is None else scores
    theta = target.guess if theta is None else theta
    offset = np.zeros_like(target.mean) if theta is None else theta - target.mean
    variance = variance_at(values_at(free, scores))
    step = 1e-6 * math.sqrt(variance.max())
    gained = stale = math.inf
    # Many modes make the Hessian dear, and leave each of them less to do with a change in height.
    slack, spreads = 1 + len(offset) / 200, np.array([h.spread for h in free])
    for remaining in range(40, -1, -1):
        if stale > (50 * slack if len(offset) > 256 else 0):
            quadratic, stale = Quadratic.of(target, offset, step), 0.0
        else:
            quadratic = quadratic.moved_to(target, offset)
        # Far from the MAP the quadratic says nothing about the hyperparameters.
        if gained < 10 * slack or not remaining:
            peak = climb(partial(_log_evidence, quadratic, free, variance_at), scores, 3 if slack < 5 else 1)
            move = peak.scores - scores
            scores, variance = peak.scores, variance_at(values_at(free, peak.scores))
            is_still = np.linalg.norm(np.linalg.solve(peak.root, move)) < 0.3 or all(
                abs(move) * spreads < 0.02
            )
            if is_still and gained < slack:
                break
        offset, gained = _descend(target, quadratic, variance, offset, 0.01 * slack**2)
        stale += gained
    peak = replace(peak, height=peak.height + target.log_scale)
    return Centre(
        peak,
        variance,
        target.mean + _descend(target, quadratic, variance, offset, 0.01 * slack**2)[0],
        quadratic,
    )


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The arrays of `kernels.joint`, but for the table, which the prior gives again."""

    centre: Array
    root: Array
    axes: Array
    curvature: Array
    pull: Array
    directions: Array
    observed: Array

    @classmethod
    @single_blas()
    def around(cls, centre: Centre, mean: Array) -> Self:
        quadratic, scale = centre.quadratic, np.sqrt(centre.variance)
        curvature = np.append(np.diag(quadratic.block), quadratic.tail) * centre.variance
        block = curvature[: len(quadratic.block)]
        rank = max(
            int(np.max(np.flatnonzero(block[:most] > least), initial=0)) + 1 for least, most in _ROTATED
        )
        w, none = (centre.theta - mean) / scale, np.empty((0, 0))

        def spectrum(size: int) -> tuple[Array, Array]:
            values, axes = np.linalg.eigh(quadratic.block[:size, :size] * scale[:size] * scale[:size, None])
            return np.maximum(values[::-1], 0), axes[:, ::-1].copy()

        values, axes = spectrum(rank)
        if np.sum(values > 1) > _FEW or rank > _UPDATED:
            curvature[:rank], w[:rank] = values, w[:rank] @ axes
            return cls(centre.peak.scores, centre.peak.root, axes, curvature, (1 + curvature) * w, none, none)
        values, axes = spectrum(size := min(len(block), _UPDATED))
        few = max(1, min(int(np.sum(values > 0.02)), 32), min(int(np.sum(values > 0.3)), _FEW))
        curvature[:size] = axes[:, few:] ** 2 @ values[few:]
        pull, axes, roots = (1 + curvature) * w, axes[:, :few], np.sqrt(values[:few] + 1e-6)
        along = pull[:size] @ axes
        pull[:size] -= axes @ along
        observed = along / roots + roots * (w[:size] @ axes)
        return cls(centre.peak.scores, centre.peak.root, none, curvature, pull, axes * roots, observed)

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        return cls(*(np.array(arrays[f"joint_{f.name}"]) for f in fields(cls)))

    def to_arrays(self) -> dict[str, Array]:
        return {f"joint_{f.name}": getattr(self, f.name) for f in fields(self)}

    def _table(self, ratios: Callable[..., Array], unit: Array, spread: float) -> Array:
        """(knots, modes + rank): g and h along one score. Four knots serve where g is linear."""
        rank, shifts = len(self.axes), np.outer(np.linspace(-_TABLE_REACH, _TABLE_REACH, 4), unit)
        if np.abs(np.diff(table := ratios(shifts), 2, axis=0)).max() < 1e-7:
            return np.hstack([table, ratios(shifts, whole=True)[:, :rank] @ self.axes**2])
        knots = 4 + int(2 * _TABLE_REACH * spread / _TABLE_STEP)
        shifts = np.outer(np.linspace(-_TABLE_REACH, _TABLE_REACH, knots), unit)
        # The mean of the precisions, not of their logarithms, keeps every axis's curvature near 1.
        rotated = np.log(np.exp(ratios(shifts, whole=True)[:, :rank]) @ self.axes**2)
        return np.hstack([ratios(shifts), rotated])

    @single_blas()
    def target(self, free: Sequence[Hyperparameter], variance_at: Variances, target: Target) -> Target:
        """The joint posterior. Its transform gives theta, and then the scores of the hyperparameters."""
        assert target.potential is not None
        modes, rank, count = target.dimension, len(self.axes), len(free)
        central, fixed = variance_at(values_at(free, self.centre)), np.zeros(modes)
        if count > 1:
            fixed[0] = variance_at({h.name: 1e-20 * h.median for h in free})[0]

        def ratios(shifts: Array, whole: bool = False) -> Array:
            variances = [variance_at(values_at(free, self.centre + shift)) for shift in (0, *shifts)]
            logs = np.log(np.maximum(np.array(variances) - (0 if whole else fixed), 1e-300))
            return logs[0] - logs[1:]

        apart = ratios(np.eye(count)).sum(0) - ratios(np.ones((1, count)))[0]
        if np.abs(apart[central > 1e-12 * central.max()]).max() > 1e-4:
            raise ValueError("each hyperparameter must multiply the variances by a factor of its own")
        tables = [self._table(ratios, unit, h.spread) for h, unit in zip(free, np.eye(count), strict=True)]
        w, slopes = (
            (self.pull / (1 + self.curvature))[:rank],
            ratios(1e-4 * np.eye(count), True)[:, :rank] / 1e-4,
        )
        drifts = np.zeros((count, modes))
        drifts[:, :rank] = (slopes @ self.axes**2) * w - (slopes * (self.axes @ w)) @ self.axes
        steps = np.array([2 * _TABLE_REACH / (len(table) - 1) for table in tables])
        parts = [target.mean, np.sqrt(central), self.curvature, self.pull, drifts]
        parts += [self.centre, self.centre - _TABLE_REACH, steps, np.full(count, fixed[0] / central[0])]
        parts += [self.root, self.axes, *tables]
        first, second = np.tril_indices(self.directions.shape[1])
        parts += [self.directions, self.observed, self.directions.T[first] * self.directions.T[second]]
        layout = [modes, rank, count, *np.cumsum([0, *map(len, tables)]), *self.directions.shape]
        potential = target.potential.wrap(joint.joint_potential, parts, layout, separable=False)
        data, sizes = potential.data[: potential.layout[1]], np.array(layout, np.int64)

        def transform(x: Array) -> Array:
            tiles = np.ascontiguousarray(x).reshape(-1, *x.shape[-2:])
            out = np.empty_like(tiles)
            for tile, room in zip(tiles, out, strict=True):
                joint.unfold(tile, data, sizes, room)
            return out.reshape(x.shape)

        return Target(
            np.zeros(modes + count),
            np.ones(modes + count),
            potential,
            log_scale=target.log_scale + float(np.log(np.diag(self.root)).sum()),
            transform=transform,
            lanes=min(target.lanes, 32 if modes <= DENSE else 16),
        )
