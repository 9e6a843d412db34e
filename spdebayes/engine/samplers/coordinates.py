"""Coordinates in which coefficients and hyperparameters together are nearly standard normal.

Directions that the data fix must not move with the prior's hyperparameters, and must narrow as the noise
falls. Directions that the data leave free must scale with the prior. A Gaussian approximation to the
likelihood tells which is which (`kernels.joint`). It only sets the coordinates: the target is exact in any.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from spdebayes.core.arrays import Array, Stored
from spdebayes.engine.approximation.centre import Centre
from spdebayes.engine.approximation.quadratic import DENSE
from spdebayes.engine.declaration import Declaration
from spdebayes.engine.hyper import values_at
from spdebayes.engine.laws import CODES
from spdebayes.engine.target import Potential
from spdebayes.engine.threads import single_blas
from spdebayes.kernels import joint

_ROTATED = ((0.02, 128), (0.3, DENSE))
"""Modes are rotated if their curvature is above this share of the prior's, and they are among so many."""
_FEW, _UPDATED = 56, 512
"""If the data fix at most so many directions, they are followed exactly, within so many leading modes."""
_TABLE_REACH, _TABLE_STEP = 7.0, 0.1
"""The table spans this many prior sds each way, in steps of this much in the logarithm of a value."""


@dataclass(frozen=True, eq=False)
class Coordinates(Stored):
    """The arrays of `kernels.joint`, but for the table, which the declaration gives again."""

    centre: Array
    root: Array
    axes: Array
    curvature: Array
    pull: Array
    directions: Array
    observed: Array

    KEYS: ClassVar = {
        "centre": "joint_centre",
        "root": "joint_root",
        "axes": "joint_axes",
        "curvature": "joint_curvature",
        "pull": "joint_pull",
        "directions": "joint_directions",
        "observed": "joint_observed",
    }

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

    def _log_precisions(self, declared: Declaration, shifts: Array, fixed: Array | float = 0.0) -> Array:
        """(shift, mode): g of `kernels.joint`, for the variances less their `fixed` part."""
        variances = [declared.variance(values_at(declared.free, self.centre + s)) for s in (0, *shifts)]
        logs = np.log(np.maximum(np.array(variances) - fixed, 1e-300))
        return logs[0] - logs[1:]

    def log_variance_spread(self, declared: Declaration, root: Array) -> Array:
        """About the sd of each mode's log variance, the prior's or the noise's, at scores root @ N(0, I)."""
        shifts = 2 * np.vstack([root.T, -root.T])
        of_prior = np.abs(self._log_precisions(declared, shifts))
        of_noise = np.abs(self._likelihood_columns(declared, shifts, False)[:, :1])
        steeper_side = np.maximum(of_prior, of_noise).reshape(2, len(root), -1).max(0)
        return np.linalg.norm(steeper_side / 2, axis=0)

    def _likelihood_columns(self, declared: Declaration, shifts: Array, is_first: bool) -> Array:
        """ln c and the logarithms. The tables are summed, so only the first holds those at the centre."""
        if (likelihood := declared.varying) is None:
            return np.zeros((len(shifts), 1))
        here, *others = (values_at(declared.free, self.centre + shift) for shift in (0, *shifts))
        origin = 0.0 if is_first else likelihood.logs(here)
        return np.array([[np.log(likelihood.gain(v, here)), *likelihood.logs(v) - origin] for v in others])

    def _table(self, declared: Declaration, index: int, fixed: Array) -> Array:
        """The rows of the table along one score. Four knots serve where all is linear in it."""

        def columns(knots: int) -> tuple[Array, Array, Array]:
            shifts = np.outer(
                np.linspace(-_TABLE_REACH, _TABLE_REACH, knots), np.eye(len(self.centre))[index]
            )
            rotated = (
                self._log_precisions(declared, shifts)[:, : len(self.axes)]
                if self.axes.size
                else shifts[:, :0]
            )
            own = self._likelihood_columns(declared, shifts, not index)
            return self._log_precisions(declared, shifts, fixed), rotated, own

        g, rotated, own = columns(4)
        if np.abs(np.diff(np.hstack([g, own]), 2, axis=0)).max() < 1e-7:
            return np.hstack([g, rotated @ self.axes**2, own])
        free = declared.free[index]
        # Any law but the log-normal bends within a unit of its score, however narrow it is.
        spread = free.spread if free.is_log_normal else max(free.spread, 2.0)
        g, rotated, own = columns(4 + int(2 * _TABLE_REACH * spread / _TABLE_STEP))
        # The mean of the precisions, not of their logarithms, keeps every axis's curvature near 1.
        return np.hstack([g, np.log(np.exp(rotated) @ self.axes**2), own])

    def _drifts(self, declared: Declaration) -> Array:
        """(score, mode): how the mean along each axis moves, for the prior is not diagonal on the axes."""
        rank, count = len(self.axes), len(self.centre)
        w, drifts = (self.pull / (1 + self.curvature))[:rank], np.zeros((count, len(self.pull)))
        slopes = self._log_precisions(declared, 1e-4 * np.eye(count))[:, :rank] / 1e-4
        drifts[:, :rank] = (slopes @ self.axes**2) * w - (slopes * (self.axes @ w)) @ self.axes
        return drifts

    def _fixed_variance(self, declared: Declaration, central: Array) -> Array:
        """The part of each mode's variance that no hyperparameter scales."""
        fixed, count = np.zeros_like(central), len(self.centre)
        least = declared.variance({h.name: 1e-20 * h.median for h in declared.free})[0]
        fixed[0] = least if count > 1 and least < (1 - 1e-9) * central[0] else 0.0
        each, together = (
            self._log_precisions(declared, s, fixed) for s in (np.eye(count), np.ones((1, count)))
        )
        if np.abs(each.sum(0) - together[0])[central > 1e-12 * central.max()].max() > 1e-4:
            raise ValueError("each hyperparameter must multiply the variances by a factor of its own")
        return fixed

    @single_blas()
    def wrap(self, declared: Declaration, ways: Array) -> tuple[Potential, Callable[[Array], Array]]:
        """The joint potential, and the map from its points to those of the declared target and the scores.

        `ways` says how each mode is given a law that is not Gaussian (see `kernels.laws.shape`).
        """
        target, likelihood, count = declared.target, declared.varying, len(declared.free)
        central = declared.variance(values_at(declared.free, self.centre))
        fixed = self._fixed_variance(declared, central)
        tables = [self._table(declared, index, fixed) for index in range(count)]
        steps = np.array([2 * _TABLE_REACH / (len(table) - 1) for table in tables])
        parts = [target.mean, np.sqrt(central), self.curvature, self.pull, ways, self._drifts(declared)]
        parts += [self.centre, self.centre - _TABLE_REACH, steps, np.full(count, fixed[0] / central[0])]
        parts += [self.root, self.axes, *tables]
        first, second = np.tril_indices(self.directions.shape[1])
        parts += [self.directions, self.observed, self.directions.T[first] * self.directions.T[second]]
        layout = [target.dimension, len(self.axes), count, len(likelihood.medians) if likelihood else 0]
        layout += [CODES[declared.law], *self.directions.shape, *np.cumsum([0, *map(len, tables)])]
        inner = likelihood.potential if likelihood else target.potential
        assert inner is not None
        potential = inner.wrap(joint.joint_potential, parts, layout, separable=False)
        data, sizes = potential.data[: potential.layout[1]], np.array(layout, np.int64)

        def unfold(x: Array) -> Array:
            tiles = np.ascontiguousarray(x).reshape(-1, *x.shape[-2:])
            out = np.empty_like(tiles)
            for tile, room in zip(tiles, out, strict=True):
                joint.unfold(tile, data, sizes, room)
            return out.reshape(x.shape)

        return potential, unfold
