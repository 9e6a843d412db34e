"""A Gaussian approximation to a latent model's posterior, and with it the model's evidence.

Given the scores, it is the Gaussian nearest to the posterior in the variational sense: each row is replaced
by a parabola with the row's mean slope and curvature. Unlike a fit at the mode, that stays sound where the
data say little, and for a noise level. The scores are then integrated out by Laplace's method.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from spdebayes.core.arrays import Array
from spdebayes.engine.approximation.peak import Peak
from spdebayes.engine.latent.model import LatentModel, Rows
from spdebayes.engine.latent.scores import ascend, measured
from spdebayes.engine.target import Potential
from spdebayes.kernels.calls import VALUE, address_of
from spdebayes.kernels.latent import rows as row_kernels
from spdebayes.kernels.latent import whitened
from spdebayes.kernels.packs import WIDTH

Moments = tuple[Array, Array]
"""The mean and the variance of each predictor (predictor, row), without its offset."""
_MOST_ROUNDS, _SETTLED = 60, 0.03
"""Rounds end when one gains less than so many nats."""
_LEAST_SHARE = 0.01
"""Of a step, which is cut back until it gains."""
_MOST_RETREATS, _OVERSHOT = 8, 1.0
"""A first step that loses so many nats for each row and coefficient is retried with stiffer parabolas."""
_LEAST_SD, _NUDGE = 1e-6, 1e-9
_LONGEST_STEP = 1.5
"""In the logarithm of a shape."""
_HOPE = 4
"""A fit is given up when so many more gains like its last would not reach the bar."""


def _rule(predictors: int) -> Array:
    """Eight nodes for each predictor, then their weights. The first predictor gets the most accuracy."""
    nodes, weights = hermegauss(8 if predictors == 1 else 4)
    if predictors == 1:
        return np.array([nodes, weights / weights.sum()])
    nodes, signs = np.tile(nodes, 2), np.repeat([-1.0, 1.0], 4)
    patterns = [
        nodes,
        signs,
        signs * np.sign(nodes),
        (nodes**2 - 1) / math.sqrt(2),
    ]  # none is correlated with another
    return np.array([*patterns[:predictors], np.tile(weights / weights.sum() / 2, 2)])


_RULES = {count: _rule(count) for count in (1, 2, 3, 4)}


def _parabolas(rows: Rows, means: Array, variances: Array) -> tuple[float, Array]:
    """The mean of minus the log-likelihood, and each row's parabola: (curvature or pull, predictor, row)."""
    slopes, bends, sds = np.empty_like(means), np.empty_like(means), np.sqrt(variances + _LEAST_SD**2)
    law, rule = address_of(rows.law, row_kernels.LAW), _RULES[len(means)]
    misfit = row_kernels.expectations(law, rows.offsets + means, sds, rows.observed, rule, slopes, bends)
    # An outlier bends the other way. It counts as flat, and the other rows for less, which keeps the total.
    kept = np.maximum(bends, 0)
    total = np.maximum(bends.sum(1, keepdims=True), 0.3 * kept.sum(1, keepdims=True))
    total[1:] = np.maximum(total[1:], np.abs(slopes[1:].sum(1, keepdims=True)) / _LONGEST_STEP)
    # One row says next to nothing of the curvature in a shape, so half of it is shared.
    kept[1:] += kept[1:].mean(1, keepdims=True) + 1e-12
    kept *= total / (kept.sum(1, keepdims=True) + 1e-300)
    return rows.power * misfit, rows.power * np.array([kept, kept * means - slopes])


@dataclass(frozen=True, eq=False)
class Approximation:
    model: LatentModel
    blocks: Array
    """The skylines that stand for the likelihood."""
    peak: Peak
    """Of the scores. Its height includes all that the blocks leave out."""
    mean: Array
    """Of the coefficients, at the peak."""
    covariance: Array
    """The same, as a skyline with its diagonal halved."""
    weights: Array
    rivals: tuple[Peak, ...] = ()
    """Lower peaks of the scores."""

    @classmethod
    def _at(cls, model: LatentModel, blocks: Array, potential: Potential, peak: Peak) -> Self:
        scores = np.ascontiguousarray(peak.scores)
        return cls(model, blocks, peak, *whitened.gaussian(scores, potential.data, potential.layout[1:]))

    @classmethod
    @np.errstate(all="ignore")
    def of(
        cls,
        model: LatentModel,
        start: Mapping[str, float],
        near: Moments | None = None,
        bar: float = -math.inf,
    ) -> Self:
        """From scores by name, which are 0 where left out, and perhaps the predictors of a similar fit.

        A fit whose height will stay below `bar` stops early.
        """
        scores = np.array([start.get(name, 0.0) for name in model.prior.names])
        if model.rows is None:
            potential = model.potential(blocks := model.exact_blocks())
            return cls._at(model, blocks, potential, ascend(potential, scores))
        best, settled, step = cls._first_round(model, scores, near)
        share = 1.0
        for _ in range(_MOST_ROUNDS):
            fit, further = cls._round(model, settled + share * step, best.peak.scores, best.peak.root)
            if not (gain := fit.peak.height - best.peak.height) > 0:
                if share < _LEAST_SHARE or gain > -_SETTLED:
                    break
                share /= 3
                continue
            best, settled, step = fit, settled + share * step, further
            if gain < _SETTLED * share or fit.peak.height + _HOPE * gain / share < bar:
                break
            share = min(1.0, 1.5 * share)
        return replace(best, peak=measured(model.potential(best.blocks, False), best.peak))

    @classmethod
    def _first_round(
        cls, model: LatentModel, scores: Array, near: Moments | None
    ) -> tuple[Self, Array, Array]:
        """A fit that has not overshot, its parabolas, and the step from them."""
        rows = model.rows
        assert rows is not None
        means, variances = near or np.zeros((2, *rows.offsets.shape))
        misfit, parabolas = _parabolas(rows, means, variances)
        least = -misfit - model.normaliser.constant - _OVERSHOT * (means.shape[1] + model.size)
        tried = parabolas
        if near is None:
            tried = _parabolas(rows, np.vstack([rows.guess, means[1:]]), variances)[1]
            tried[0, 1:], tried[1, 1:] = 1.0, 0.0  # rows that are fitted exactly say nothing of the shapes
        for retreat in range(_MOST_RETREATS):
            fit, step = cls._round(model, tried, scores, None)
            if fit.peak.height > least:
                break
            stiffening = 4.0**retreat * (parabolas[0] + parabolas[0].mean(1, keepdims=True))
            tried = parabolas + np.array([stiffening, stiffening * means])
        return fit, tried, step

    @classmethod
    def _round(
        cls, model: LatentModel, parabolas: Array, scores: Array, root: Array | None
    ) -> tuple[Self, Array]:
        """The fit with these parabolas, and the step towards those that it calls for."""
        assert model.rows is not None
        blocks = model.products(model.rows.design, *parabolas)[None]
        potential = model.potential(blocks, False)
        fit = cls._at(model, blocks, potential, ascend(potential, scores, root))
        means, variances = fit.moments()
        misfit, wanted = _parabolas(model.rows, means, variances)
        assumed = np.vdot(parabolas[0], means**2 + variances) / 2 - np.vdot(parabolas[1], means)
        height = fit.peak.height + assumed - misfit
        fit = replace(fit, peak=replace(fit.peak, height=height if math.isfinite(height) else -math.inf))
        step = wanted - parabolas
        # A wide Gaussian can call for any curvature at all. No row more than halves its variance in one step.
        return fit, step / np.maximum(1.0, step[0] * variances)

    def moments(self) -> Moments:
        rows = self.model.rows
        design = rows.design if rows else next(iter(self.model.squares)).design
        means, variances = np.empty((2, len(rows.offsets) if rows else 1, design.rows))
        row_kernels.moments(design.packed, self.mean, self.covariance, self.model.base, means, variances)
        return means, np.maximum(variances, 0)

    def rounding_error(self) -> float:
        """In the log evidence near the peak, as points show that are too close to differ by anything else."""
        nudged = self.peak.scores[:, None] + _NUDGE * np.arange(WIDTH)
        return float(self.model.potential(self.blocks, False)(nudged, VALUE)[0].std())

    def covariance_times(self, vector: Array) -> Array:
        """For the coefficients, at the peak: the mean that this right-hand side would give."""
        blocks = self.blocks.copy()
        blocks[:, -len(vector) - 1 :] = 0.0
        blocks[0, -len(vector) - 1 : -1] = vector / self.weights[-len(blocks)]
        return self._at(self.model, blocks, self.model.potential(blocks, False), self.peak).mean

    def slopes(self) -> Array:
        """Each row's mean derivative of the log-likelihood in its first predictor."""
        assert self.model.rows is not None
        means, variances = self.moments()
        curvatures, pulls = _parabolas(self.model.rows, means, variances)[1]
        return pulls[0] - curvatures[0] * means[0]

    @property
    def log_evidence(self) -> float:
        return float(np.logaddexp.reduce([peak.log_evidence for peak in (self.peak, *self.rivals)]))

    @property
    def scores(self) -> dict[str, float]:
        """By name, with those of the scalars among the coefficients."""
        scalars = self.model.rows.scalars if self.model.rows else ()
        latent = {h.name: self.mean[index - len(scalars)] for index, h in enumerate(scalars)}
        return dict(zip(self.model.prior.names, self.peak.scores, strict=True)) | latent

    def values(self) -> dict[str, float]:
        """Of the hyperparameters, at the peak."""
        scores = self.scores
        return {h.name: float(h.value(scores[h.name])) for h in self.model.named}

    def diagonals(self) -> tuple[Array, Array]:
        """Of the prior's precision and of the likelihood's, at the peak."""
        model = self.model
        weights, below, beside, values = model.entries
        prior = np.bincount(below, self.weights[weights] * values * (below == beside), model.size)
        places = (model.base + np.arange(model.size + 1))[:-1]
        return prior, self.weights[-len(self.blocks) :] @ self.blocks[:, places]
