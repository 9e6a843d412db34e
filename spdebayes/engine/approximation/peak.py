"""The most probable scores of some hyperparameters, and the Gaussian that fits their posterior there."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.hyper import REACH


@dataclass(frozen=True, eq=False)
class Peak:
    """A Gaussian approximation to the posterior of the scores: scores + root @ N(0, I)."""

    scores: Array
    root: Array
    """Lower triangular."""
    height: float
    """ln(evidence at the peak) - |scores|**2 / 2."""

    @property
    def log_evidence(self) -> float:
        """With the hyperparameters integrated out."""
        return self.height + float(np.log(np.diag(self.root)).sum())


def climb(log_evidence: Callable[[Array], float], start: Array, iterations: int = 40) -> Peak:
    """Maximise evidence times prior over the scores, by Newton's method on finite differences."""

    def height(scores: Array) -> float:
        value = log_evidence(scores) - scores @ scores / 2 if np.all(np.abs(scores) < REACH) else -math.inf
        return value if math.isfinite(value) else -math.inf

    scores, top = start, height(start)
    steps, covariance = np.full(len(start), 0.02), np.eye(len(start))
    for _ in range(iterations if len(start) else 0):
        moves = np.diag(steps)
        ahead, behind = (np.array([height(scores + sign * move) for move in moves]) for sign in (1, -1))
        if not np.isfinite(ahead + behind).all():
            break
        bend = np.diag(2 * top - ahead - behind)
        for i, j in combinations(range(len(scores)), 2):
            both = height(scores + moves[i] + moves[j]) + height(scores - moves[i] - moves[j])
            bend[i, j] = bend[j, i] = (2 * top - both - bend[i, i] - bend[j, j]) / 2
        if not np.isfinite(bend).all():
            break
        curvatures, axes = np.linalg.eigh(bend / np.outer(steps, steps))
        covariance = axes / np.maximum(np.abs(curvatures), 0.5) @ axes.T
        slope = (ahead - behind) / (2 * steps)
        step = covariance @ slope
        steps = np.clip(0.3 * steps / np.sqrt(np.abs(np.diag(bend)) + 1e-12), 1e-5, 0.02)
        if slope @ step < 0.02:
            break
        step /= max(1.0, np.abs(step).max())
        for _ in range(12):
            if (trial := height(scores + step)) > top:
                break
            step /= 3
        else:
            break
        # Far from the peak the evidence is exponential in a score, and Newton's steps are too short.
        while trial - top > 3 and np.abs(step).max() < 1 and (further := height(scores + 2 * step)) > trial:
            step, trial = 2 * step, further
        scores, top = scores + step, trial
    return Peak(scores, np.linalg.cholesky(covariance), top)
