"""How `fit` sizes a cosine series: padding and modes that do not shape the answer.

Every rule is free of units. Sizes move in coarse steps, so that rounding in the data cannot tip them.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.core.extremes import RangeError
from spdebayes.engine.threads import single_blas
from spdebayes.fitting.draft import Draft
from spdebayes.fitting.findings import repeated_values
from spdebayes.fitting.quick_fit import (
    TOO_SKEWED,
    QuickFit,
    longer_basis,
    most_modes,
    omitted_share,
    omitted_variance,
    posterior_variance,
)
from spdebayes.fitting.resolution import fitted_resolution
from spdebayes.fitting.windows import RANGE_AS_REGION
from spdebayes.models.functions.function_problem import FunctionProblem
from spdebayes.models.likelihoods.normal import UNEVEN_WEIGHTS
from spdebayes.models.priors.smooth import is_stationary

_LEFT_OUT = {1: 0.02, 2: 0.1}
"""By dimension: the omitted modes' share of the posterior variance. Bands narrow by half of it."""
_FEWEST_MODES = {1: 48, 2: 128}
_PADDING = {1: (1.5, 1.0), 2: (1.25, 0.5)}
"""In length scales, and at most this share of the window's side."""
_SUSPECT = 4.0
"""Standard errors of structure in the residuals that make another form of model worth a try."""
_NARROWEST = 1 / 200
_EXACT = 2e-5
"""Data whose noise is below this share of their spread count as exact."""
_UNEVEN = 10
"""A noise this many times above the floor of a typical row is real: only heavy rows have raised the floor."""


def _step(value: float, per_doubling: int) -> float:
    """The next value up on a geometric ladder."""
    return 2 ** (math.ceil(per_doubling * math.log2(value) - 1e-6) / per_doubling)


@dataclass(frozen=True, eq=False)
class Trial:
    draft: Draft
    pilot: QuickFit

    @classmethod
    def of(cls, draft: Draft) -> "Trial":
        pilot = QuickFit.of(draft.problem(), draft.start, draft.near)
        if any(h.name == "noise" for h in pilot.problem.free):
            # Below this, rounding swamps the evidence, and exact data would drive the noise to zero.
            rows, weights = len(draft.data.x), draft.data.weigh()
            # Rounding comes from the heaviest rows, while a typical row shows whether the data are exact.
            heavy, usual = np.sqrt([weights.mean(), np.median(weights)]) * pilot.problem.y.std()
            rounding = 3e-7 * math.sqrt(rows)
            least = float(max(rounding * heavy, _EXACT * min(usual, heavy)))
            if (noise := pilot.values()["noise"]) < least:
                if noise > _UNEVEN * max(rounding, _EXACT) * usual:
                    raise RangeError(UNEVEN_WEIGHTS)
                note = f"the data are almost exact; their noise is taken to be {10 * least:.2g}"
                settings = structs.replace(draft.settings, noise=10 * least)
                return cls.of(replace(draft, settings=settings, notes=(*draft.notes, note)))
        return cls(replace(draft, start=pilot.values(), near=pilot), pilot)

    @property
    def evidence(self) -> float:
        return self.pilot.peak.log_evidence

    def limit(self, steps: Array | float = 0.0) -> int:
        """The most modes, with none whose half wavelength is below `steps`."""
        problem = self.pilot.problem
        basis = longer_basis(problem.terms[0])
        steps = np.maximum(steps, np.pi / self.draft.finest)
        hidden = (steps * basis.indices.T / basis.sides > 1 + 1e-6).any(1)
        most = min(most_modes(problem), max(int(hidden.argmax()), 4) if hidden.any() else math.inf)
        if "memory" in problem.medians:  # whose sums cost rows * modes**2
            most = min(most, max(128, math.sqrt(4e10 / len(problem.x))))
        return int(most)

    def resized(self) -> Draft | None:
        """The draft with the padding and the modes that this fit calls for, unless it has them."""
        draft, pilot, problem = self.draft, self.pilot, self.pilot.problem
        dimension, sides, modes = len(draft.window), np.diff(draft.window)[:, 0], problem.basis.modes
        lengths, widest = _PADDING[dimension]
        length = max(values["length"] for values in pilot.plausible) * draft.aspect ** np.arange(dimension)
        padding = np.clip(lengths * length / sides, 1 / 32, widest)
        is_padded = np.all((padding <= 1.2 * draft.padding) & (draft.padding <= 2.5 * padding))
        padding = draft.padding if is_padded else np.array([_step(share, 2) for share in padding])
        allowed = _LEFT_OUT[dimension] * posterior_variance(problem, pilot.draws)
        omitted = omitted_variance(problem.terms[0], pilot.plausible)
        # A few more modes cost nothing while there are few.
        needed: float = max(int(np.sum(omitted > allowed)), min(int(np.sum(omitted > allowed / 4)), 256))
        growth = float(np.prod(1 + 2 * (padding - draft.padding) * sides / problem.basis.sides))
        limit = self.limit(fitted_resolution(problem, pilot.values()))
        limit = limit if limit == most_modes(problem) else min(int(limit * growth), most_modes(problem))
        needed = min(max(min(needed, 4 * modes) * growth, _FEWEST_MODES[dimension]), limit)
        if (is_padded or draft.settings.domain) and (
            draft.settings.modes or needed <= modes <= min(2 * needed, limit)
        ):
            return None
        return replace(draft, padding=padding, modes=min(round(_step(1.1 * needed, 4)), limit))


def _settled(trial: Trial) -> Trial:
    for _ in range(8):
        if (draft := trial.resized()) is None:
            break
        trial = Trial.of(draft)
    return trial


def _resolved(trial: Trial) -> Trial:
    """Settle the size; then, if the residuals hold finer detail, see whether the evidence favours it."""
    trial = _settled(trial)
    for _ in range(2):
        draft, problem = trial.draft, trial.pilot.problem
        excess = max(trial.pilot.residuals.clustering, key=lambda e: e.score, default=None)
        if excess is None or excess.score < _SUSPECT or problem.basis.modes >= trial.limit():
            break
        length = 2 * float(np.diff(draft.window)[0, 0]) / excess.cells
        padding = np.minimum(draft.padding, max(_step(8 / excess.cells, 2), 1 / 32))
        modes = min(round(_step(np.prod(2 * excess.cells * (1 + 2 * padding)), 4)), most_modes(problem))
        if np.isfinite(draft.finest).any():
            modes = min(
                modes, int(np.prod(draft.finest * np.diff(draft.window)[:, 0] * (1 + 2 * padding) / 4))
            )
        finer = Trial.of(
            replace(draft, modes=max(modes, 4), padding=padding, start={**draft.start, "length": length})
        )
        if finer.evidence < trial.evidence + 1:
            break
        trial = _settled(finer)
    return trial


def _with_aspect(trial: Trial) -> Trial:
    """Halve or double the second axis's length scale, relative to the first's, while the evidence rises."""
    first = trial
    for factor in (2.0, 0.5):
        for _ in range(4):
            draft = trial.draft
            start = {**draft.start, "length": draft.start["length"] / math.sqrt(factor)}
            other = Trial.of(replace(draft, aspect=draft.aspect * factor, start=start))
            if other.evidence < trial.evidence + 0.7:
                break
            trial = other
        if trial is not first:
            return _settled(trial)
    return trial


@single_blas()
def choose(draft: Draft, independent: bool = False) -> tuple[FunctionProblem, tuple[str, ...]]:
    """The problem to sample, and notes on what was chosen. `independent` rows lose their order."""
    settings, data = draft.settings, draft.data
    if independent:
        shuffled = np.random.default_rng(0).permutation(len(data.x))
        draft = replace(draft, data=(data := data.reordered(shuffled)))
    problem = draft.problem()
    is_usual = is_stationary(settings) and problem.basis.name == "cosine" and settings.law == "gaussian"
    if repeated_values(problem):
        # The run only has to carry this verdict, and such data can make free hyperparameters very slow.
        return replace(draft, settings=structs.replace(settings, **problem.medians)).problem(), ()
    if not is_usual:
        return problem, ()
    if data.y is None:
        middle = np.ptp(np.quantile(data.x, [0.25, 0.75], axis=0), axis=0) / np.diff(draft.window)[:, 0]
        if len(data.x) >= 20 and 0 < middle.min() < _NARROWEST:
            raise InputError(
                f"half the values of x lie within 1/{1 / middle.min():.0f} of its range; {TOO_SKEWED}"
            )
    trial = _resolved(Trial.of(draft))
    if len(draft.window) == 2 and not problem.likelihood.IS_MAP and settings.aspect is None:
        trial = _with_aspect(trial)
    trial.pilot.trim_quadrature()
    return trial.pilot.problem, _notes(trial)


def _notes(trial: Trial) -> tuple[str, ...]:
    draft, notes, problem = trial.draft, list(trial.draft.notes), trial.pilot.problem
    if problem.likelihood.IS_MAP and not (draft.settings.window or draft.settings.domain):
        notes.append(RANGE_AS_REGION)
    if steps := getattr(draft.settings, "rounding", None):
        sizes = " and ".join(f"{step:.3g}" for step in steps if step)
        notes.append(f"x is rounded to steps of {sizes}, so the curve is smoothed over about one step")
    if problem.basis.modes >= most_modes(problem):
        share = omitted_share(problem, problem.terms[0], trial.pilot.draws, trial.pilot.values())
        if share > _LEFT_OUT[2] / 1.5:
            notes.append(
                f"the data have detail finer than {problem.basis.modes} modes resolve: the band is for the "
                "function without it; model.modes can be raised with --set"
            )
    return tuple(notes)
