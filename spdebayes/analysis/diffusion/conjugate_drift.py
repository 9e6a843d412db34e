"""The conjugate sampler of Papaspiliopoulos, Pokern, Roberts and Stuart (Biometrika 99, 2012), for sigma = 1.

Given the whole path, a Gaussian prior on the drift is conjugate; given the drift, the path between two
observations is a reweighted Brownian bridge. No transition density is used, so this checks the spectral
likelihood independently.
"""

import math
import time
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from spdebayes.analysis.diffusion import arguments
from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, UnreliableError
from spdebayes.core.limits import MAX_DRAWS, require_memory
from spdebayes.core.results import PRIVATE, Result
from spdebayes.engine.diagnostics.mixing import RunningSums
from spdebayes.engine.loop import DEFAULT_MAX_TIME
from spdebayes.engine.sampler import next_block
from spdebayes.engine.streams import aligned, new_streams
from spdebayes.engine.threads import each, thread_count
from spdebayes.kernels import bridges
from spdebayes.kernels.noise import LANES
from spdebayes.models.diffusion.piecewise import Interval
from spdebayes.models.priors.bases import Series, make_basis, unit_values

MAX_SINES = 256
MAX_LAG = 4.0
"""In squared widths of the interval. By then an observation has long forgotten the last."""
_CHAINS, _FIRST_SWEEPS, _MOST_SWEEPS = 4, 32, 1 << 18
_FEWEST_SUBSTEPS, _MOST_SUBSTEPS = 8, 4096
_BIAS = 0.02
_FEWEST_RENEWALS = 10
_MIXED = 150  # the effective sample size of chains that never move is 64, the number of batches


@dataclass(frozen=True, repr=False, eq=False)
class ConjugateDraws(Result):
    """Draws are there whatever the verdict; the summaries raise UnreliableError unless it converged."""

    converged: bool
    reasons: tuple[str, ...]
    ess: float
    """The least, over the coefficients and their squared deviations."""
    rhat: float
    acceptance: float
    """Of the bridges."""
    substeps: int
    bias: float
    """How far the finite substeps shift the posterior, in its standard deviations."""
    theta: Array = field(metadata=PRIVATE)
    """(chain, draw, mode)."""
    basis: Series = field(metadata=PRIVATE)

    @property
    def _pooled(self) -> Array:
        if not self.converged:
            raise UnreliableError(f"the chains have not converged: {'. '.join(self.reasons)}")
        return self.theta.reshape(-1, self.theta.shape[2])

    @property
    def mean(self) -> Array:
        return self._pooled.mean(0)

    @property
    def sd(self) -> Array:
        return self._pooled.std(0, ddof=1)

    def drift(self, x: ArrayLike) -> Array:
        """(draws, points)."""
        return self.basis.synthesise(
            self._pooled, arguments.inside("x", x, tuple(self.basis.domain[0])).ravel()
        )


def _tiles(values: Array) -> Array:
    """(..., interval) as (tile, ..., lane). The last interval fills the spare lanes."""
    padding = [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % LANES)]
    split = np.pad(values, padding, mode="edge").reshape(*values.shape[:-1], -1, LANES)
    return np.ascontiguousarray(np.moveaxis(split, -2, 0))


class _Chains:
    """Chains on [0, 1], for the coefficients of sin(j pi x)."""

    def __init__(self, path: Array, lag: float, variance: Array, seed: np.random.SeedSequence) -> None:
        self.n, self.lag = len(path) - 1, lag
        reach, modes = math.ceil(4.5 * math.sqrt(lag)), len(variance)
        size = 8.0 * self.n * (_CHAINS * (2 * modes + 2) + 16 * reach + 8)
        require_memory(size, "the bridges", "give a shorter path or fewer modes")
        shifts = 2.0 * np.arange(-reach, reach + 1)[:, None]
        ends = np.vstack([shifts + path[1:], shifts - path[1:]])
        squares = (ends - path[:-1]) ** 2
        weights = np.exp((squares.min(0) - squares) / (2 * lag))
        shares = (np.cumsum(weights, 0) - weights) / weights.sum(0)
        self.data = _tiles(path[:-1]), _tiles(ends), _tiles(shares)
        self.frequencies = np.pi * np.arange(1, 2 * modes + 1)
        own = self.frequencies[:modes]
        self.precision, self.boundary = 1 / variance, (np.cos(own * path[0]) - np.cos(own * path[-1])) / own
        self.streams, self.theta = new_streams(seed, _CHAINS), np.zeros((_CHAINS, modes))
        self.moments = aligned((_CHAINS, len(self.data[0]), 2 * modes + 1, LANES))
        self.accepted = np.zeros((_CHAINS, len(self.data[0]), LANES))
        self.draws = np.empty((_CHAINS, 0, modes))
        self.block, self.substeps = 1, self._stable_substeps(own**2 / 2)

    def _stable_substeps(self, rates: Array) -> int:
        """Steps h take n lag (rate h)**2 / 24 from a coefficient's precision, and chains run away if that is
        all of it. These take 2% of what the prior and a Brownian path give."""
        precision = self.precision + self.n / (rates + 2 / self.lag)
        needed = rates * self.lag * np.sqrt(self.n * self.lag / (24 * 0.02 * precision))
        return int(np.clip(math.ceil(needed.max()), _FEWEST_SUBSTEPS, _MOST_SUBSTEPS))

    def _sweep(self, out: Array, threads: int) -> None:
        fixed = (*self.data, self.n, self.lag, self.substeps, self.precision, self.boundary)
        states = (self.streams, self.theta, self.moments, self.accepted, out)
        each(lambda chain: bridges.sweep(*fixed, *(state[chain] for state in states)), _CHAINS, threads)

    def forget(self) -> None:
        self.accepted[:], self.draws = 0, self.draws[:, :0]

    def advance(self, sweeps: int, threads: int, deadline: float) -> None:
        """Go on until there are this many draws, or until the deadline."""
        parts, done = [self.draws], self.draws.shape[1]
        while done < sweeps and (done < 2 or time.perf_counter() < deadline):
            began, count = time.perf_counter(), min(self.block, sweeps - done)
            parts.append(np.empty((_CHAINS, count, self.theta.shape[1])))
            self._sweep(parts[-1], threads)
            self.block, done = next_block(count, time.perf_counter() - began), done + count
        self.draws = np.concatenate(parts, axis=1)

    def bias(self, draws: Array) -> float:
        """The trapezoid rule with steps h adds h**2 / 24 int V'**2 dt to the log likelihood, to leading
        order. The posterior sd of that term is the shift that it causes, in posterior sd."""
        some = draws[:, :: max(1, draws.shape[1] // 64)].reshape(-1, draws.shape[2])
        x = (np.arange(8 * len(self.frequencies)) + 0.5) / (8 * len(self.frequencies))
        totals = self.moments.sum((0, 1, 3))
        time_at = (totals[0] + 2 * np.cos(np.outer(x, self.frequencies)) @ totals[1:]) / (_CHAINS * len(x))
        series = np.array([bridges.path_potential(theta)[1:] for theta in some]) * self.frequencies
        squares = (series @ unit_values("sine", x, len(self.frequencies)).T) ** 2 / 2
        return float((self.lag / self.substeps) ** 2 / 24 * (squares @ time_at).std())

    def refine(self, bias: float) -> None:
        growth = min(4.0, math.sqrt(2 * bias / _BIAS))
        self.substeps = min(_MOST_SUBSTEPS, math.ceil(self.substeps * growth))
        if bias > 1:  # the chains may have run away; with no drift every bridge is renewed
            self.theta[:] = 0
        self.forget()

    def judge(self, ess: float, basis: Series, scale: float) -> ConjugateDraws:
        draws = self.draws
        sums, origin, sweeps = RunningSums(1, _CHAINS, _CHAINS, draws.shape[2]), draws[0, 0], draws.shape[1]
        sums.add(0, 0, origin, np.ascontiguousarray(draws.transpose(1, 2, 0)))
        mixing, bias = sums.mixing(sweeps, origin), self.bias(draws)
        renewals, reasons = self.accepted.sum(0).ravel()[: self.n], []
        found = min(float(mixing.ess.min()), _CHAINS * sweeps)
        if not found >= ess:
            reasons.append(f"the effective sample size is {found:.0f}, below {ess:.0f}; raise max_time")
        if renewals.min() < _FEWEST_RENEWALS:
            reasons.append(
                f"the bridge after observation {renewals.argmin()} hardly moves: the drift is too strong "
                "for Brownian proposals at this lag"
            )
        if not bias <= _BIAS:
            reasons.append(f"{self.substeps} substeps shift the posterior by {bias:.2g} sd; give fewer modes")
        acceptance, rhat = float(renewals.mean()) / (_CHAINS * sweeps), float(mixing.rhat.max())
        return ConjugateDraws(
            not reasons, tuple(reasons), found, rhat, acceptance, self.substeps, bias, draws / scale, basis
        )


def conjugate_sample(
    path: ArrayLike,
    lag: float,
    prior: ArrayLike,
    *,
    interval: Interval = (0.0, 1.0),
    ess: float = 2000,
    max_time: float = DEFAULT_MAX_TIME,
    seed: int = 0,
    threads: int | None = None,
) -> ConjugateDraws:
    """The posterior of the drift of dX = b dt + dW, reflected at the ends of the interval, given X(0).

    b = sum_k theta_k sqrt(2) sin(k pi u), with u the interval mapped to [0, 1], and the theta_k are
    independent centred normals with the variances `prior`. Warm-up lasts until the chains have mixed with
    substeps so short that they shift the posterior by at most 0.02 of its standard deviation.
    """
    interval = arguments.ends("interval", interval)
    unit, width = arguments.unit_path(path, interval), interval[1] - interval[0]
    variance, unit_lag = arguments.numbers("prior", prior), arguments.positive("lag", lag) / width**2
    if variance.ndim != 1 or not 0 < len(variance) <= MAX_SINES or variance.min() <= 0:
        raise InputError(f"prior must list from 1 to {MAX_SINES} positive variances, one for each sine")
    if unit_lag > MAX_LAG:
        raise InputError(
            f"lag is {lag:g}, past the limit of {MAX_LAG * width**2:g} on this interval; shorten it"
        )
    ess, workers = max(arguments.whole("ess", ess, 1, MAX_DRAWS), 400), thread_count(threads)
    basis, scale = make_basis("sine", len(variance), list(interval)), math.sqrt(2) * width
    root = np.random.SeedSequence(arguments.whole("seed", seed, 0, 2**53))
    chains = _Chains(unit, unit_lag, variance * scale**2, root)
    deadline = time.perf_counter() + arguments.positive("max_time", max_time)
    sweeps, warm = _FIRST_SWEEPS, False
    while True:
        chains.advance(sweeps, workers, deadline)
        result = chains.judge(ess, basis, scale)
        hopeless = sweeps >= _MOST_SWEEPS or (result.bias > _BIAS and chains.substeps == _MOST_SUBSTEPS)
        if (result.converged and warm) or hopeless or time.perf_counter() > deadline:
            return result
        if result.bias > _BIAS:
            chains.refine(result.bias)
            warm = False
            continue
        if not warm:
            chains.forget()
        growth = np.clip(1.2 * (ess if result.ess >= _MIXED else 2 * _MIXED) / result.ess, 1.3, 8)
        sweeps, warm = min(_MOST_SWEEPS, math.ceil(sweeps * growth)), warm or result.ess >= _MIXED
