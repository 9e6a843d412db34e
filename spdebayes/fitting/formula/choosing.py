"""From a formula and its data to the model that is sampled."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from spdebayes.core.arrays import Array
from spdebayes.core.extremes import RangeError
from spdebayes.engine.threads import single_blas
from spdebayes.fitting import windows
from spdebayes.fitting.findings import repeated_values
from spdebayes.fitting.formula import dependence, notes, other_curves, other_noise
from spdebayes.fitting.formula.candidate import Candidate
from spdebayes.fitting.formula.latitude import Kind, Latitude
from spdebayes.fitting.formula.meshes import for_prediction, resolved
from spdebayes.fitting.rounding import heaping
from spdebayes.models.formula.formula_problem import FormulaProblem
from spdebayes.models.formula.observations import least_noise
from spdebayes.models.formula.settings import FormulaSettings
from spdebayes.models.function_data import Data
from spdebayes.models.function_settings import listed
from spdebayes.models.likelihoods import likelihood_of
from spdebayes.models.likelihoods.normal import UNEVEN_WEIGHTS

_MOST_ROUNDS = 12
_GAIN = 0.5
"""In nats. Less than this may be the error of the approximation."""
_MARGIN = 3.0
"""In nats: a model that stays this far below the best is not worth fitting to the end."""
_EXACT, _ALMOST_EXACT = 2.0, 10.0
"""In multiples of the least noise that can be computed with. Below the first, the noise is fixed.
Below the second, the residuals are the spline's own errors, and say nothing of a law or a correlation."""
_NO_RESIDUALS, _MOST_LEVERAGE = 0.02, 0.8
"""Data are exact too if residuals are this share of the noise, and no row simply sets its own fit."""
_OF_THE_CURVE = (other_curves.other_axes, other_curves.finer, other_curves.smoother, other_curves.adaptive)
_OF_THE_NOISE = (other_noise.other_families, other_noise.uneven, other_noise.correlated)


@dataclass(frozen=True, eq=False)
class Choice:
    problem: FormulaProblem
    notes: tuple[str, ...] = ()


def _challenged_by(kind: Kind, candidate: Candidate, latitude: Latitude) -> bool:
    bar = latitude.merit(candidate)
    return any(latitude.merit(explanation(bar)) > bar for explanation in kind(candidate, latitude))


def _challenged(best: Candidate, latitude: Latitude, kinds: Sequence[Kind]) -> Candidate:
    """The best of this model and of those that are one step from it."""
    leader, top, skewed = best, latitude.merit(best) + _GAIN, None
    for kind in kinds:
        for explanation in kind(best, latitude):
            other = explanation(top - _MARGIN)
            if (merit := latitude.merit(other)) <= top or other_noise.confuses_peaks_with_outliers(other):
                continue
            if not other_noise.keeps_the_mean(other):
                skewed = other if other.settings.family == "student" else skewed
            # A few large residuals can mimic uneven noise. It is real if a heavy-tailed law needs it too.
            elif kind is not other_noise.uneven or not skewed or _challenged_by(kind, skewed, latitude):
                leader, top = other, merit
    return leader


def _improved(best: Candidate, latitude: Latitude, kinds: Sequence[Kind]) -> Candidate:
    """Take the best step that these kinds of explanation offer, for as long as one raises the merit."""
    for _ in range(_MOST_ROUNDS):
        is_exact = _noise_over_least(best) < _ALMOST_EXACT
        leader = _challenged(
            best, latitude, [kind for kind in kinds if kind in _OF_THE_CURVE or not is_exact]
        )
        if leader is best or latitude.merit(leader := _resolved(leader, latitude)) <= latitude.merit(best):
            break
        best = leader
    return best


def _resolved(candidate: Candidate, latitude: Latitude) -> Candidate:
    return resolved(candidate) if latitude.chooses_meshes else candidate


def _noise_over_least(candidate: Candidate) -> float:
    """A free Gaussian noise, over the least that can be computed with."""
    problem = candidate.problem
    if not problem.is_gaussian or isinstance(problem.unknowns["noise"], float):
        return math.inf
    noise, weights = candidate.values["noise"] / problem.unit, problem.data.weigh()
    least, if_even = (
        least_noise(each, bool(problem.smooths))
        for each in (weights, np.full(len(weights), np.median(weights)))
    )
    if _ALMOST_EXACT * if_even < noise < _EXACT**2 * least:
        raise RangeError(UNEVEN_WEIGHTS)  # the noise is real, and only heavy rows have raised the floor to it
    # A few rows cannot pull the noise far from its prior, even if a line passes through them all.
    if (
        candidate.residuals.deviation.std() < _NO_RESIDUALS
        and np.mean(weights * candidate.variances) < _MOST_LEVERAGE * noise**2
    ):
        return 0.0
    return noise / least


def _held(problem: FormulaProblem, settings: FormulaSettings) -> FormulaProblem:
    """With every hyperparameter at its median."""
    own = {h.name: h.median for h in problem.free if h.name in (problem.settings.priors or {})}
    return FormulaProblem(
        replace(settings, priors={**(settings.priors or {}), **own}, **problem.medians), problem.data
    )


def _with_window(settings: FormulaSettings, data: Data) -> FormulaSettings:
    """A pattern's window and rounding, unless they are given."""
    if data.y is not None:
        return settings
    window = settings.window or listed(windows.default_window(likelihood_of(settings), data.x))
    return replace(settings, window=window, rounding=settings.rounding or [heaping(data.x[:, 0])])


@single_blas()
def choose(given: FormulaSettings, data: Data, at: Array | None = None, independent: bool = False) -> Choice:
    """`at` (points, columns) must be within its reach. `independent` rules out dependence between rows."""
    settings = _with_window(given, data)
    if repeated_values(plain := FormulaProblem(settings, data)):
        # The run only has to carry this verdict, and such data can make free hyperparameters very slow.
        return Choice(_held(plain, settings))
    latitude, ordered = dependence.arranged(settings, data, independent)
    best = Candidate.of(replace(settings, order=settings.order or latitude.time), ordered)
    # The curve comes first, so that no other explanation wins against a curve that was only too coarse.
    best = _resolved(_improved(best, latitude, [other_curves.other_axes]), latitude)
    best = _improved(best, latitude, [other_curves.finer])
    best = _improved(best, latitude, [other_curves.smoother])
    best = _improved(best, latitude, _OF_THE_CURVE + _OF_THE_NOISE)
    remarks: tuple[str, ...] = ()
    if (ratio := _noise_over_least(best)) < _EXACT:
        least = best.problem.unit * least_noise(data.weigh(), bool(best.problem.smooths))
        best = best.changed(noise=(noise := float(f"{_EXACT * least:.2g}")))
        remarks = (f"the data are almost exact; their noise is taken to be {noise:g}",)
    elif not independent and ratio >= _ALMOST_EXACT:
        best, remarks = dependence.along_the_table(best, latitude, data)
    best = best.with_meshes(for_prediction(best, at))
    return Choice(best.problem, (*notes.on_choice(best, given), *remarks))
