"""Weights for rows that scatter more, or less evenly, than their likelihood says.

The weights are estimated from a pilot fit and then held fixed. A row's likelihood is raised to the power
of its weight, which for counts is the quasi-likelihood.
"""

from dataclasses import dataclass

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.hyper import HyperPrior
from spdebayes.fitting.quick_fit import QuickFit
from spdebayes.fitting.residuals import neighbour_order
from spdebayes.models.function_data import Data
from spdebayes.models.functions.exponential import ExponentialProblem
from spdebayes.models.likelihoods.poisson import CountsSettings
from spdebayes.models.problem import Source

_EVIDENCE = 3.0
"""The least gain in log evidence for which the noise is taken to vary."""
_UNEVEN = 1.25
"""The least ratio between noise levels, or of variances to the model's, that is worth modelling."""


@dataclass(frozen=True, eq=False)
class Scatter:
    variance: Array
    """(rows,): relative to what the likelihood says. Its inverse multiplies the weights."""
    note: str


def noise_profile(pilot: QuickFit, current: Array) -> Scatter | None:
    """The variance of a regression's noise as a smooth function of x, if it is not constant.

    Squared Gaussian residuals have the likelihood of one count, of weight 1/2, whose exposure is the square
    and whose rate is the precision. So the profile is itself a fit of counts.
    """
    unit, freedom = pilot.residuals.unit, 1 - pilot.leverage
    # A fit that passes through the rows leaves residuals that say nothing of their noise.
    if freedom.mean() < 0.25 or freedom.sum() < (100 if "memory" in pilot.problem.medians else 15):
        return None
    squares = pilot.residuals.deviation**2 * current / freedom
    squares = squares / squares.mean() + 1e-8
    dimension = unit.shape[1]
    side = 512 if dimension == 1 else 32
    cells, cell = np.unique(np.round(unit * side + 1e-6) @ [side + 1, 1][-dimension:], return_inverse=True)
    x, total = np.column_stack(np.divmod(cells, side + 1)[-dimension:]) / side, np.bincount(cell, freedom)
    settings = CountsSettings(
        kind="counts",
        data="residuals",
        domain=[[-0.25, 1.25]] * dimension,
        modes=40 if dimension == 1 else 100,
        length=HyperPrior(median=0.3, spread=0.7),
    )
    spread = 2.0
    for _ in range(3):
        data = Data(x, np.ones(len(x)), np.bincount(cell, freedom * squares) / total, total / spread)
        profile = QuickFit.of(
            ExponentialProblem(settings, Source(np.random.default_rng(0), stored=data.to_arrays())), {}
        )
        variance = np.exp(-profile.problem.latent(profile.mode, x))[cell]
        # With heavy tails, each square says less about the variance.
        found = float(np.var(squares / variance))
        if found < 1.3 * spread:
            break
        spread = found
    weights, exposure = data.weigh(), data.weigh(data.exposure)
    constant = weights @ np.log(exposure / weights * weights.sum() / exposure.sum()) - weights.sum()
    constant -= np.log1p(profile.problem.settings.mean_sd**2 * weights.sum()) / 2
    if profile.peak.log_evidence - constant < _EVIDENCE or variance.max() < _UNEVEN**2 * variance.min():
        return None
    ratio = np.sqrt(variance.max() / variance.min())
    note = (
        f"the noise varies with x, by a factor of {ratio:.2g}; the rows are weighted by its estimated profile"
    )
    return Scatter(variance / variance.mean(), note)


def _overdispersed(variance: Array, typical: float) -> Scatter:
    return Scatter(
        variance,
        f"the counts vary {typical:.2g} times as much as the model says; the rows are weighted for it",
    )


def first_dispersion(data: Data, is_binomial: bool) -> Scatter | None:
    """From differences between neighbours, since a fit could mistake the scatter for signal."""
    assert data.y is not None
    size = np.ones(len(data.y)) if data.exposure is None else data.exposure
    order = neighbour_order(data.x)
    order = order[size[order] > 0]
    y, size = data.y[order], size[order]
    both = size[1:] + size[:-1]
    rate = (y[1:] + y[:-1]) / both
    variance = rate * (1 - rate * is_binomial) * size[1:] * size[:-1] / both
    ratio = np.sum((y[1:] - rate * size[1:]) ** 2 / (variance + 1)) / (
        np.sum(variance / (variance + 1)) + 1e-9
    )
    return _overdispersed(np.full(len(data.y), ratio), ratio) if ratio > 1.5 else None


def dispersion(pilot: QuickFit, current: Array) -> Scatter | None:
    """Variances 1 + a * size times the model's, where size is 1, the mean count, or the trials less one."""
    data, residuals, freedom = pilot.problem.data, pilot.residuals, 1 - pilot.leverage
    variance = residuals.variance * current
    squares = (residuals.deviation * current) ** 2 / freedom
    is_binomial = pilot.problem.likelihood.LINK == "logit"
    trials = np.ones_like(variance) if data.exposure is None else data.exposure
    sizes = [np.maximum(trials - 1, 0)] if is_binomial else [residuals.fitted, np.ones_like(variance)]
    share = freedom * variance / (variance + 0.2)
    ratios = squares / (variance + 1e-300)

    def fitted(size: Array) -> tuple[float, Array]:
        factors = np.ones(len(squares))
        for _ in range(8):
            weights = share * size / factors**2
            factors = 1 + size * max(weights @ (ratios - 1) / (weights @ size + 1e-300), 0)
        return float(share @ (ratios - np.log(factors) - ratios / factors)) / 2, factors

    gain, factors = max(map(fitted, sizes), key=lambda pair: pair[0])
    typical = float(np.average(factors, weights=residuals.variance + 1e-300))
    return _overdispersed(factors, typical) if gain > _EVIDENCE and typical > _UNEVEN**0.5 else None
