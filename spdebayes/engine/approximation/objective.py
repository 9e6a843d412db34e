"""A target in whitened coordinates w, where J(w) = potential(mean + scale * w) + |w|**2 / 2."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.approximation.gaussian import Gaussian
from spdebayes.engine.target import Target

DENSE_LIMIT = 1500
"""Up to this dimension a Hessian is differenced in full; beyond it, only its leading directions."""
_MAX_RANK = 1024
_NEGLIGIBLE = 0.02
"""A curvature this far below the prior's moves no variance by more than 2%."""

Spectrum = tuple[Array, Array]
"""Eigenvalues and eigenvectors (dimension, rank) of a low-rank Hessian."""


class Objective:
    """J and its derivatives. Points are columns."""

    def __init__(self, target: Target) -> None:
        assert target.potential is not None
        self.target, self.potential, self.prior = target, target.potential, Gaussian.of(target)
        self.mean, self.scale = self.prior.mean[:, None], self.prior.scale[:, None]

    def __call__(self, w: Array) -> tuple[Array, Array]:
        """J and its gradient. Where either is not finite, J is infinite and the gradient zero."""
        value, slope = self.potential.in_tiles(self.mean + self.scale * w, self.target.lanes)
        with np.errstate(all="ignore"):
            value, slope = value + np.sum(w * w, 0) / 2, self.scale * slope + w
            finite = np.isfinite(value + np.sum(slope * slope, 0))
        return np.where(finite, value, np.inf), np.where(finite, slope, 0.0)

    def _times(self, w: Array, directions: Array) -> Array:
        """The potential's Hessian times each direction, by differences of gradients."""
        step = 2 * self.potential.epsilon ** (1 / 3) / np.abs(directions).max(0)
        x, moves = (self.mean + self.scale * w[:, None])[:, 0], step * self.scale * directions
        return self.scale * self.potential.hessian_times(x, moves, self.target.lanes) / step

    def whiten(self, hessian: Array) -> Array:
        """A Hessian in x, or its diagonal, in the coordinates w."""
        scale = self.prior.scale
        hessian = hessian * (scale**2 if hessian.ndim == 1 else np.outer(scale, scale))
        return np.where(np.isfinite(hessian), hessian, 0.0)

    def curvature(self, w: Array) -> Array | Spectrum:
        """The potential's Hessian at the vector w: its diagonal, the matrix, or its leading eigenpairs."""
        if self.target.hessian is not None:
            return self.whiten(self.target.hessian(self.prior.point(w)))
        size, rng = len(w), np.random.default_rng(0)
        if self.potential.separable:
            return self._times(w, np.ones((size, 1)))[:, 0]
        if size > 64:
            probes = rng.choice([-1.0, 1.0], (size, 1)) * rng.uniform(0.5, 1.5, (size, 2))
            first, second = (self._times(w, probes) / probes).T
            if np.linalg.norm((first - second) / (1 + np.abs(first))) < 1e-4:
                return first
        if size <= DENSE_LIMIT:
            matrix = self._times(w, np.eye(size))
            return (matrix + matrix.T) / 2
        return self._leading(w, rng)

    def _leading(self, w: Array, rng: np.random.Generator) -> Spectrum:
        """Randomised range finding, a block at a time, until the newest directions hardly matter."""
        basis = images = np.empty((len(w), 0))
        while True:
            block = self._times(w, rng.standard_normal((len(w), max(32, basis.shape[1] // 2))))
            for _ in range(2):
                block = np.linalg.qr(block - basis @ (basis.T @ block))[0]
            basis, images = np.hstack([basis, block]), np.hstack([images, self._times(w, block)])
            small = basis.T @ images
            values, vectors = np.linalg.eigh((small + small.T) / 2)
            if np.sum(np.abs(values) < _NEGLIGIBLE) >= 10 or len(values) >= _MAX_RANK:
                kept = np.abs(values) > 1e-4
                return values[kept], basis @ vectors[:, kept]
