"""The draws behind a run's credible intervals: enough for their level, or else a refusal."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from msgspec.structs import replace

from spdebayes.analysis.bands import Band, band, bands, check_level
from spdebayes.analysis.run import Run
from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError
from spdebayes.core.results import Result
from spdebayes.engine.effort import BRIEF_ESS
from spdebayes.engine.loop import DEFAULT_BYTES, draw_more
from spdebayes.engine.sampler import SamplerSettings

TAIL_DRAWS = 10
"""Independent draws beyond each limit. They place a normal law's 0.99 limit to about 5% of the half width,
and more extreme limits better."""
_ORDINARY_DRAWS = 2000
"""What a level of 0.99 needs. Every run can give this many."""
_GROWTH = 50
"""Further draws may take this many times as long as the run did, which brings the least ESS of any default
run to a level of 0.999."""
_USUAL_DRAWS, _USUAL_SCALARS = 4000, 20_000
_MANY_MODES = 2048
"""Beyond these, half the usual draws are read."""


@dataclass(frozen=True, repr=False)
class Estimate(Result):
    name: str
    median: float
    lower: float
    upper: float


def draws_needed(level: float) -> int:
    """The independent draws that leave `TAIL_DRAWS` beyond each limit, and as many between the two."""
    share = max(min(level, (1 - level) / 2), np.finfo(float).eps)
    return math.ceil(float(f"{TAIL_DRAWS / share:.6g}"))  # 1 - 0.99 is not quite 0.01


def _capacity(modes: int) -> float:
    """The draws that may be held at once: as many as a run stores by default."""
    return max(DEFAULT_BYTES / (8 * modes), _ORDINARY_DRAWS)


def _most_extreme(level: float, draws: float) -> str:
    """The level on the same side that so many draws resolve, rounded inwards to two digits of its tail."""
    tail = TAIL_DRAWS / draws * (2 if level > 0.5 else 1)
    decimals = 1 - math.floor(math.log10(tail))
    tail = min(math.ceil(round(tail * 10**decimals, 6)) / 10**decimals, 0.5)
    return f"{1 - tail if level > 0.5 else tail:.12g}"


def _too_extreme(level: float, draws: float, cause: str, remedy: str = "") -> InputError:
    return InputError(
        f"level {level} needs {draws_needed(level):,} independent draws, {cause}; "
        f"the most extreme level that works is {_most_extreme(level, draws)}{remedy}"
    )


def long_enough(settings: SamplerSettings, level: float, modes: int) -> SamplerSettings:
    """The settings of a run that is made for this level. A level that no run resolves is refused."""
    if (needed := draws_needed(level)) > (most := _capacity(modes)):
        raise _too_extreme(level, most, f"which for {modes} modes exceed {DEFAULT_BYTES / 1e9:g} GB")
    if needed <= _GROWTH * (settings.ess or settings.least_ess or BRIEF_ESS) or settings.draws is not None:
        return settings
    return replace(settings, **{"least_ess" if settings.ess is None else "ess": needed / _GROWTH})


@dataclass(frozen=True, eq=False)
class Credible:
    """Bands and intervals of a run at one level. They ask for no verdict.

    If the stored draws are too few, or leave modes out, a copy of the chains makes fresh ones, once.
    """

    run: Run
    level: float = 0.95
    patient: bool = False
    """Whether fresh draws may take any time. A run that was made for this level is not refused for it."""

    def __post_init__(self) -> None:
        check_level(self.level)

    @property
    def needed(self) -> int:
        return draws_needed(self.level)

    @property
    def _stored(self) -> int:
        return self.run.chains * (self.run.draws - self.run.first_stationary_draw)

    @property
    def _ess(self) -> float:
        """Chains that have not converged have no meaningful ESS, so their draws are merely counted."""
        return (self.run.converged and self.run.summary.ess) or self._stored

    def _has_enough(self) -> bool:
        """Whether the stored draws will do. A level that fresh ones cannot resolve either is refused."""
        run, worth = self.run, min(self._ess, self._stored)
        if not run.draws:
            raise InputError(f"the run has no draws: {'. '.join(run.reasons)}")
        capacity = _capacity(run.modes)
        growth = (math.inf if self.patient else _GROWTH) if run.problem().can_sample else 1
        if growth == 1:
            # The verdict, which is on the slowest of all outputs, vouches for the ordinary levels.
            most = worth = max(worth, min(self._stored, _ORDINARY_DRAWS))
        else:
            most = max(growth * self._ess, _ORDINARY_DRAWS)
        if self.needed <= min(most, capacity):
            return self.needed <= worth
        remedy = f", and a longer run reaches at most {_most_extreme(self.level, capacity)}"
        if self.needed <= capacity:
            remedy = f", or run again with --set sampler.ess={math.ceil(self.needed / growth)}"
            remedy += " in place of sampler.draws" * (run.record.header.requested.draws is not None)
        raise _too_extreme(self.level, min(most, capacity), f"and this run has {worth:,.0f}", remedy)

    def require_resolved(self) -> None:
        self._has_enough()

    @cached_property
    def _fresh(self) -> Arrays:
        """As many iterations again as the run made, or more if it was worth fewer draws than are needed."""
        run, sampler = self.run, self.run.sampler()
        count = math.ceil(max(self.needed, _ORDINARY_DRAWS) / sampler.chains)
        spacing = run.thin * max(1, round(run.draws * max(1, self.needed / self._ess) / count))
        made = draw_more(sampler, count, spacing)
        return {name: values.reshape(-1, *values.shape[2:]) for name, values in made.items()}

    def _joint(self, name: str) -> Array:
        """Of one variable. All variables give the same draws."""
        run = self.run
        if not self._has_enough() or run.stored_modes < run.modes:
            return self._fresh[f"posterior/{name}"]
        usual = _USUAL_DRAWS if run.modes <= _MANY_MODES else _USUAL_DRAWS // 2
        return run.subsample(name, max(usual, 2 * self.needed))

    @cached_property
    def scalars(self) -> Arrays:
        """(draws,) by name: the hyperparameters that go with each draw of `theta`."""
        return {name: self._joint(name) for name in self.run.hyperparameter_names}

    @cached_property
    def theta(self) -> Array:
        """(draws, mode), with every mode."""
        run = self.run
        if run.draws and run.stored_modes < run.modes and not run.problem().can_sample:
            raise InputError(
                f"the curve needs all {run.modes} modes, and the file holds {run.stored_modes} and no code; "
                f"run again with output.modes = {run.modes}"
            )
        return self._joint("theta")

    def _scalar(self, name: str) -> Array:
        if not self._has_enough():
            return self._fresh[f"posterior/{name}"]
        return self.run.subsample(name, max(_USUAL_SCALARS, 2 * self.needed))

    def estimate(self, name: str, draws: Array, method: Literal["linear", "nearest"] = "linear") -> Estimate:
        """The median and the central interval of one quantity."""
        shares = [0.5, (1 - self.level) / 2, (1 + self.level) / 2]
        return Estimate(name, *np.quantile(draws, shares, method=method))

    def hyperparameters(self) -> tuple[Estimate, ...]:
        """Those that were integrated over. One that varies from row to row is given at its geometric mean."""
        problem = self.run.problem()

        def draws(name: str) -> Array:
            if name != problem.uneven_name:
                return self._scalar(name)
            return self.scalars[name] * problem.usual_unevenness(self.theta)

        return tuple(self.estimate(name, draws(name)) for name in self.run.hyperparameter_names)

    def bands(self, x: Array | None = None) -> list[Band]:
        """Of each of the model's curves, at x or on its own grid."""
        problem = self.run.problem()
        return bands(problem, self.theta, problem.grid() if x is None else x, self.level)

    def drawn_bands(self) -> list[Band]:
        """Those that plots show: of each term of a sum, or else of the model's curves."""
        return [band(term, self.level) for term in self.run.problem().term_curves(self.theta)] or self.bands()

    def named_bands(self, x: Array | None = None) -> dict[str, Band]:
        return {each.name: each for each in self.bands(x)}
