"""Warm-up: the step, the length of a move and the reference, tuned on statistics pooled over chains.

Warm-up is a row of windows. The step adapts at every iteration. Between windows, stragglers are moved
and the reference is refitted; windows double while the target stays hard. A last window settles the step.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from spdebayes.core.arrays import Array, Stored
from spdebayes.engine.approximation import refit
from spdebayes.engine.diagnostics.mixing import has_drifted
from spdebayes.engine.ensemble import Ensemble, Rule
from spdebayes.engine.sampler import Hint, SamplerSettings
from spdebayes.kernels.metropolis import ACCEPTANCE, NON_FINITE

QUARTER = math.pi / 2
LARGEST_STEP = math.pi / 4
"""One longer step is close to an independent proposal, which misses tails even if it is often accepted."""
_MOST_STEPS = 128
_GOALS = {"hmc": (0.85, 0.95, 0.98), "mala": (0.7, 0.85, 0.95), "pcn": (0.3, 0.45, 0.6)}
"""The acceptance rate aimed at, on the first attempt and on each retry."""
_HINTED_MOVES = 6
_MOST_LEAPING_AXES = 16
_WALLED_SHARE = 0.25
"""If so many moves leave the likelihood's domain, its walls shape the posterior."""


@dataclass
class Progress(Stored):
    """All that warm-up has to save."""

    step: float = LARGEST_STEP
    length: float = QUARTER
    attempt: int = 0
    rivals: int = 0
    """Other modes that the search before warm-up found."""
    outlying: bool = False
    """It found mass far beyond the reference."""
    window: int = 0
    clock: int = 0
    settling: bool = False
    done: bool = False
    easy: bool = False
    acceptance: float = 0.0
    log_steps: float = 0.0
    """Summed over the second half of the window."""
    cost: float = math.inf
    """Steps per independent draw, as the last window had it."""
    sums: Array = field(default_factory=lambda: np.empty(0))
    """Over the window, of u, g = dJ/du, their squares, and u times the u before it."""
    theta_sum: Array = field(default_factory=lambda: np.empty(0))
    products: Array = field(default_factory=lambda: np.empty(0))
    """Of u and of g with themselves, on the leading axes."""
    first_energy: Array = field(default_factory=lambda: np.empty(0))

    KEYS: ClassVar = {
        "step": "warmup_step",
        "length": "warmup_length",
        "attempt": "warmup_attempt",
        "rivals": "warmup_rivals",
        "outlying": "warmup_outlying",
        "window": "warmup_window",
        "clock": "warmup_clock",
        "settling": "warmup_settling",
        "done": "warmup_done",
        "easy": "warmup_easy",
        "acceptance": "warmup_acceptance",
        "log_steps": "warmup_log_steps",
        "cost": "warmup_cost",
        "sums": "warmup_sums",
        "theta_sum": "warmup_theta_sum",
        "products": "warmup_products",
        "first_energy": "warmup_first_energy",
    }

    @property
    def is_scattered(self) -> bool:
        return self.rivals > 0 or self.outlying


class Warmup:
    def __init__(self, ensemble: Ensemble, kind: str, settings: SamplerSettings, hint: Hint | None) -> None:
        self.ensemble, self.kind, self.settings = ensemble, kind, settings
        self.progress = Progress(step=hint.step, length=hint.length) if hint else Progress()
        self.hinted = hint is not None and hint.easy and settings.warmup is None
        self.hurried = False
        self.most_dense = refit.DENSE_LIMIT
        """The leading axes whose correlations may be refitted."""
        self.last_window = 6
        potential = ensemble.potential
        self.refits = settings.reference != "prior" and not potential.separable
        self.blind = not (potential.has_gradient and ensemble.kicks)
        # pCN about a Laplace Gaussian has no gradients to refit with, and moments alone would do worse.
        self.refits &= not (self.blind and potential.has_gradient)

    @property
    def rule(self) -> Rule:
        step, steps, fixed = self.settings.step or self.progress.step, 1, self.settings.step is not None
        if self.kind == "hmc":
            wanted = math.ceil(self.progress.length / step - 0.25)
            steps = min(max(wanted, 1 if fixed else 2), _MOST_STEPS)
            step = step if fixed or wanted > _MOST_STEPS else self.progress.length / steps
        # Wide jitter breaks resonances; near a Gaussian it only correlates the squares of successive draws.
        jitter = 0.25 if self.kind == "hmc" and steps == 2 else 0.5
        if self.progress.length < 0.9 * QUARTER:  # between walls, every chain needs some very short moves
            jitter = 0.95
        leaps = not fixed and (steps != 2 or self.progress.is_scattered) and self._may_leap()
        return Rule(step, jitter, steps, self.ensemble.kicks, self.ensemble.target.symmetric, leaps)

    def _may_leap(self) -> bool:
        """Leaps are wasted on a target with one mode, and never accepted if many axes are informed."""
        ensemble = self.ensemble
        if ensemble.potential.separable or ensemble.target.one_mode:
            return False
        strong, weak = (int(np.count_nonzero(ensemble.gaussian.sd < limit)) for limit in (0.7, 0.95))
        return 0 < strong <= _MOST_LEAPING_AXES and weak <= 8 * _MOST_LEAPING_AXES

    @property
    def mean_outputs(self) -> Array:
        """Over the last window."""
        if not self.progress.clock:
            return self.ensemble.target.outputs(self.ensemble.gaussian.location)
        return self.progress.theta_sum / (self.progress.clock * self.ensemble.tiles * self.ensemble.lanes)

    def retry(self) -> bool:
        """Begin again with a more cautious step and fuller refits, if that has not been tried already."""
        attempt = self.progress.attempt + (not self.hinted)
        if attempt >= len(_GOALS[self.kind]) or self.settings.warmup is not None or self.hurried:
            return False
        self.progress, self.hinted = (
            Progress(
                self.progress.step,
                self.progress.length,
                attempt,
                self.progress.rivals,
                self.progress.outlying,
            ),
            False,
        )
        return True

    def run(self) -> Iterator[None]:
        state = self.progress
        if self.hinted and not state.done:
            self.ensemble.move(self.rule, _HINTED_MOVES)
            state.done, state.easy, state.acceptance = True, True, 0.9
        while not state.done:
            while state.clock < self._window_length():
                self._iterate()
                yield
                if self.hurried and state.attempt:
                    state.done = True
                    return
            self._close_window()

    def _window_length(self) -> int:
        state, total = self.progress, self.settings.warmup
        if total is not None:
            return total - 2 * (total // 4) if state.settling else total // 4
        unit = 10 if self.kind == "hmc" else 25
        return 2 * unit if state.settling else unit << max(0, state.window + state.attempt - 1)

    def _dense_rank(self) -> int:
        state, gaussian = self.progress, self.ensemble.gaussian
        if not self.refits or state.settling or gaussian.right.size:
            return 0
        if self.blind:
            return min(len(gaussian.sd), refit.BLIND_LIMIT)
        return min(len(gaussian.sd), self.most_dense) if state.window + state.attempt >= 2 else 0

    def _iterate(self) -> None:
        state, ensemble = self.progress, self.ensemble
        if not state.clock:
            rank = self._dense_rank()
            state.sums, state.products = np.zeros((5, ensemble.target.dimension)), np.zeros((2, rank, rank))
            state.first_energy, state.log_steps, state.acceptance = ensemble.total_energy(), 0.0, 0.0
            ensemble.tallies[:] = 0
        before, tallies = ensemble.u.copy(), ensemble.tallies.sum((0, 3))
        thetas: dict[int, Array] = {}
        ensemble.move(self.rule, 1, lambda tile, _, outputs, __: thetas.update({tile: outputs[0].sum(1)}))
        total = np.sum([thetas[tile] for tile in range(ensemble.tiles)], axis=0)
        state.theta_sum = state.theta_sum + total if state.clock else total
        # Without kicks the force is only the potential's scratch.
        u, g = ensemble.u, ensemble.u + (ensemble.force if ensemble.kicks else 0.0)
        pairs = (u, u), (g, g), (u, before)
        state.sums += [
            u.sum((0, 2)),
            g.sum((0, 2)),
            *(np.einsum("tkl,tkl->k", *pair) for pair in pairs),
        ]
        if rank := state.products.shape[1]:
            state.products += [
                v @ v.T for v in (ensemble.columns(u[:, :rank]), ensemble.columns(g[:, :rank]))
            ]
        state.clock += 1
        self._adapt_step(ensemble.tallies.sum((0, 3)) - tallies)

    def _adapt_step(self, tallies: Array) -> None:
        state, chains = self.progress, self.ensemble.tiles * self.ensemble.lanes
        gain, inside = 0.7 if state.settling else 1.5, chains - tallies[NON_FINITE]
        # No step is small enough to stay inside a hard wall, so up to half the moves may cross one unblamed.
        rate = float(np.min(tallies[ACCEPTANCE] / np.maximum(inside, chains / 2)))
        if self.kind == "hmc" and self.settings.step is None and len(inside) == 1:
            # If more do, shorter moves are the cure: smaller steps would follow the same path into the wall.
            longest = max(state.length, QUARTER)
            state.length = min(max(state.length * math.exp(gain * (inside[0] / chains - 0.5)), 1e-9), longest)
            rate = float(tallies[ACCEPTANCE, 0] / inside[0]) if inside[0] else _GOALS["hmc"][state.attempt]
        change = math.exp(gain * (rate - _GOALS[self.kind][state.attempt]) * (3 if rate < 0.02 else 1))
        state.step = min(max(state.step * change, 1e-9), LARGEST_STEP)
        if 2 * state.clock > self._window_length():
            state.log_steps += math.log(state.step)
            state.acceptance += rate

    def _close_window(self) -> None:
        state, ensemble = self.progress, self.ensemble
        if late := state.clock - state.clock // 2:
            state.step, state.acceptance = math.exp(state.log_steps / late), state.acceptance / late
        if state.settling or self.settings.warmup == 0:
            state.done = True
            return
        if state.clock:
            draws = state.clock * ensemble.tiles * ensemble.lanes
            means = state.sums[:2] / draws
            variances = state.sums[2:4] / draws - means**2
            lag = float(np.max((state.sums[4] / draws - means[0] ** 2) / np.maximum(variances[0], 1e-300)))
            drifting = has_drifted(state.first_energy, ensemble.total_energy(), 4)
            self._move_on(means, variances, draws)
            self._plan(min(lag, 0.999), drifting)
        state.settling |= self.settings.warmup is not None and state.window == 1
        state.window += 1
        state.clock *= state.done

    def _plan(self, lag: float, drifting: bool) -> None:
        """Decide whether another window would pay."""
        state, steps = self.progress, self.rule.steps
        if not state.window or self.settings.warmup is not None:
            return
        cost, previous = steps * (1 + lag) / (1 - lag), state.cost
        state.cost = cost
        if self.kind == "hmc":
            easy, hard = steps == 2 and lag < 0.3, steps > 4 or lag > 0.5
            if lag > 0.5 and state.window >= 2 and self.settings.step is None:
                state.length = min(1.4 * state.length, 4 * QUARTER)
        else:
            easy, hard = False, state.step < 0.6 * LARGEST_STEP
        improving = self.refits and (state.window < 4 or cost < 0.8 * previous or self.blind)
        if state.window + state.attempt < self.last_window and (drifting or (hard and improving)):
            return
        state.easy = easy and state.window == 1 and not state.attempt
        state.done, state.settling = state.easy, True

    def _move_on(self, means: Array, variances: Array, draws: int) -> None:
        """Refit the reference, and restart each straggler from a sound chain."""
        state, ensemble = self.progress, self.ensemble
        old = new = ensemble.gaussian
        rank = state.products.shape[1]
        covariances = state.products / draws - means[:, :rank, None] * means[:, None, :rank] if rank else None
        if self.refits and self.blind and covariances is not None:
            new = refit.reshape_blind(old, means[0], covariances[0])
        elif self.refits and state.window:
            walled = ensemble.tallies[:, NON_FINITE].sum() > _WALLED_SHARE * draws
            new = refit.recentre(old, means, variances, walled)
            if covariances is not None and np.isfinite(covariances).all() and not walled:
                new = refit.reshape(new, old.sd, covariances, draws)
        energy, accepted = ensemble.total_energy(), ensemble.tallies[:, ACCEPTANCE].mean(1).ravel()
        spread = np.subtract(*np.quantile(energy, [0.75, 0.25]))
        lost = ~(energy < np.median(energy) + 25 + 6 * spread)
        if state.window == 0 and not state.rivals:  # in another mode, a chain may be sound and yet refuse all
            lost |= accepted < 0.02 * accepted.mean()
        if new is not old or (lost.any() and not lost.all()):
            x = ensemble.points()
            if not lost.all():
                x[:, lost] = x[:, np.resize(np.flatnonzero(~lost), lost.sum())]
            ensemble.refer_to(new)
            ensemble.place(new.standardise(x))
