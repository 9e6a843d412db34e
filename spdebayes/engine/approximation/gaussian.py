"""Gaussians that are diagonal in a rotation of a target's whitened coordinates."""

from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from spdebayes.core.arrays import Array, Stored
from spdebayes.core.errors import InputError
from spdebayes.engine.target import Potential, Target
from spdebayes.kernels import calls, frames


def _nothing() -> Array:
    return np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class Gaussian(Stored):
    """The law of x = mean + scale * (R z), with z = centre + sd * u and u ~ N(0, I).

    `mean` and `scale` are those of the target's own Gaussian, which is N(0, I) in z. `left` and `right`
    give the rotation R (see `kernels.frames`). Arrays of points are (dimension, points), or one vector.
    """

    mean: Array
    scale: Array
    centre: Array
    sd: Array
    left: Array = field(default_factory=_nothing)
    right: Array = field(default_factory=_nothing)

    KEYS: ClassVar = {
        "mean": "gaussian_mean",
        "scale": "gaussian_scale",
        "centre": "gaussian_centre",
        "sd": "gaussian_sd",
        "left": "gaussian_left",
        "right": "gaussian_right",
    }

    @classmethod
    def of(cls, target: Target) -> Self:
        """The target's own Gaussian."""
        mean = np.array(target.mean, dtype=float)
        return cls(mean, np.sqrt(target.variance, dtype=float), np.zeros_like(mean), np.ones_like(mean))

    @property
    def rotated(self) -> bool:
        return self.left.size > 0

    def rotate(self, z: Array, inverse: bool = False) -> Array:
        """R z, or its inverse."""
        if not self.rotated:
            return z
        tile = np.ascontiguousarray(z.reshape(len(z), -1))
        out = np.empty_like(tile)
        frames.rotate(self.left, self.right, tile, out, inverse)
        return out.reshape(z.shape)

    def along_axes(self, diagonal: Array) -> Array:
        """The diagonal of R' D R, for a diagonal D."""
        left, right, rank = self.left, self.right, len(self.left)
        if not right.size:
            return np.concatenate([diagonal[:rank] @ left**2, diagonal[rank:]])
        return diagonal * (1 - 2 * np.sum(left * right, 1)) + np.sum(
            right @ (left.T * diagonal @ left) * right, 1
        )

    def covariance_times(self, w: Array) -> Array:
        """For columns in the target's whitened coordinates."""
        return self.rotate(self.sd[:, None] ** 2 * self.rotate(w, inverse=True))

    def point(self, u: Array) -> Array:
        """x at u."""
        return (self.mean + self.scale * self.rotate((self.centre + self.sd * u.T).T).T).T

    def standardise(self, x: Array) -> Array:
        """u at x."""
        whitened = (x.T - self.mean) / np.where(self.scale > 0, self.scale, 1.0)
        return ((self.rotate(whitened.T, inverse=True).T - self.centre) / self.sd).T

    @property
    def location(self) -> Array:
        """The mean of x."""
        return self.point(np.zeros_like(self.mean))

    def log_ratio(self, target: Target, u: Array) -> tuple[Array, Array]:
        """l = ln(prior times likelihood / this density), and its gradient in u. The evidence is E exp(l)."""
        z = self.centre + self.sd * u.T
        value, slope = np.zeros(u.shape[1:]), np.zeros_like(u)
        if target.potential is not None:
            value, slope = target.potential.in_tiles(self.point(u), target.lanes)
        slope = self.rotate((self.scale * slope.T).T, inverse=True).T
        constant = target.log_scale + np.log(self.sd).sum()
        return constant - value + np.sum(u.T**2 - z**2, -1) / 2, u - (self.sd * (slope + z)).T

    def framed(self, target: Target, potential: Potential) -> tuple[Potential, Array]:
        """The potential of y and the rows `affine` of `kernels.metropolis`. y is z if rotated, else x."""
        slope, curvature = self.centre * self.sd, self.sd**2
        if not self.rotated:
            return potential, np.column_stack([self.location, self.scale * self.sd, slope, curvature])
        if target.fold is not None:
            potential = target.fold(self.mean, self.scale[:, None] * self.rotate(np.eye(len(self.mean))))
        else:
            parts = [self.mean, self.scale, self.left, self.right]
            potential = potential.wrap(frames.rotated_potential, parts, self.left.shape, separable=False)
        return potential, np.column_stack([self.centre, self.sd, slope, curvature])

    def unframe(self, path: Array) -> Array:
        """x along a path (state, dimension, lanes) of y."""
        if not self.rotated:
            return path
        x = np.empty_like(path)
        frames.unwhiten(self.mean, self.scale, self.left, self.right, path, x)
        return x


def fingerprint(target: Target, points: Array) -> Array:
    """The target's negative log density at some points, to know it again by."""
    value = np.sum(Gaussian.of(target).standardise(points) ** 2, 0) / 2
    return value if target.potential is None else value + target.potential(points, calls.VALUE)[0]


def require_same(target: Target, points: Array, values: Array) -> None:
    """Refuse to go on with another model than the one that gave this fingerprint."""
    same = len(points) == target.dimension
    rtol = max(1e-9, 16 * target.potential.epsilon if target.potential else 0.0)
    if not (same and np.allclose(fingerprint(target, points), values, rtol, atol=1e-6, equal_nan=True)):
        raise InputError(
            "the model's likelihood or prior differs at the checkpoint from the one that made this run; "
            "give the original model, or start a new run"
        )
