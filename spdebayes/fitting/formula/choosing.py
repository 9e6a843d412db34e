"""From a formula and its data to the model that `fit` samples."""

from collections.abc import Callable

import numpy as np
from msgspec.structs import replace

from spdebayes.core.arrays import Array
from spdebayes.engine.threads import single_blas
from spdebayes.fitting.formula import dependence
from spdebayes.fitting.formula.candidate import Candidate
from spdebayes.fitting.formula.explanations import EXPLANATIONS, Latitude, keeps_the_mean, other_axes, slow_curve
from spdebayes.fitting.formula.meshes import for_prediction, resolved
from spdebayes.models.formula.formula_problem import FormulaProblem
from spdebayes.models.formula.settings import FormulaSettings
from spdebayes.models.function_data import Data

_MOST_ROUNDS = 12
_GAIN = 0.5
"""In nats. Less than this may be the error of the approximation."""
_MARGIN = 3.0
"""In nats: a model that stays this far below the best is not worth fitting to the end."""


def _merit(candidate: Candidate, latitude: Latitude) -> float:
    return np.nan_to_num(candidate.evidence, nan=-np.inf) - latitude.handicap(candidate)


def _challenged(best: Candidate, latitude: Latitude, kinds: tuple = EXPLANATIONS) -> Candidate:
    """The best of this model and of those one step from it."""
    leader, top = best, _merit(best, latitude) + _GAIN
    for kind in kinds:
        for explanation in kind(best, latitude):
            other = explanation(top - _MARGIN)
            if TRACE: print("   ", kind.__name__, other.settings.family, other.settings.drift, [t.mesh for t in other.smooths], round(other.evidence - best.evidence,1), round(_merit(other, latitude)-top,1), {k: float(f"{v:.2g}") for k,v in other.values.items()}, __import__("time").process_time())
            if _merit(other, latitude) > top and keeps_the_mean(other):
                leader, top = other, _merit(other, latitude)
    return leader

TRACE = False

@single_blas()
def choose(settings: FormulaSettings, data: Data, at: Array | None, independent: bool, started: Callable[[], None]) -> Candidate:
    started()
    latitude, ordered = dependence.arranged(settings, data, independent)
    best = Candidate.of(settings, ordered)
    best = resolved(_challenged(best, latitude, (other_axes,)))
    for _ in range(_MOST_ROUNDS):
        if (better := _challenged(best, latitude)) is best:
            break
        if _merit(better := resolved(better), latitude) <= _merit(best, latitude):
            break
        best = better
    starts = [{}, slow_curve(best), {"memory": 0.5}] if best.settings.memory else [{}]
    return best.with_meshes(for_prediction(best, at), starts)
