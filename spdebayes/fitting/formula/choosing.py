"""From a formula and its data to the model that is sampled."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from spdebayes.core.arrays import Array
from spdebayes.engine.threads import single_blas
from spdebayes.fitting import windows
from spdebayes.fitting.findings import repeated_values
from spdebayes.fitting.formula import dependence, explanations, notes
from spdebayes.fitting.formula.candidate import Candidate
from spdebayes.fitting.formula.explanations import Kind, Latitude
from spdebayes.fitting.formula.meshes import for_prediction, resolved
from spdebayes.fitting.rounding import rounding
from spdebayes.models.formula.formula_problem import FormulaProblem
from spdebayes.models.formula.observations import least_noise
from spdebayes.models.formula.settings import FormulaSettings
from spdebayes.models.function_data import Data
from spdebayes.models.function_settings import listed
from spdebayes.models.likelihoods import likelihood_of

_MOST_ROUNDS = 12
_GAIN = 0.5
"""In nats. Less than this may be the error of the approximation."""
_MARGIN = 3.0
"""In nats: a model that stays this far below the best is not worth fitting to the end."""


@dataclass(frozen=True, eq=False)
class Choice:
    problem: FormulaProblem
    notes: tuple[str, ...] = ()


def _improved(best: Candidate, latitude: Latitude, kinds: Sequence[Kind]) -> Candidate:
    """Take the best step that these kinds of explanation offer, for as long as one raises the merit."""
    for _ in range(_MOST_ROUNDS):
        leader, top = best, latitude.merit(best) + _GAIN
        for explanation in (each for kind in kinds for each in kind(best, latitude)):
            other = explanation(top - _MARGIN)
            if TRACE:
                print(
                    "   ",
                    other.settings.family,
                    other.settings.drift,
                    [t.mesh for t in other.smooths],
                    round(other.evidence - best.evidence, 1),
                    round(latitude.merit(other) - top, 1),
                    {k: float(f"{v:.2g}") for k, v in other.values.items()},
                    "%.3f" % __import__("time").process_time(),
                )
            if latitude.merit(other) > top and explanations.keeps_the_mean(other):
                leader, top = other, latitude.merit(other)
        if leader is best or latitude.merit(leader := _resolved(leader, latitude)) <= latitude.merit(best):
            break
        best = leader
    return best


TRACE = False


def _resolved(candidate: Candidate, latitude: Latitude) -> Candidate:
    return resolved(candidate) if latitude.chooses_meshes else candidate


def _exact_noise(candidate: Candidate) -> float | None:
    """If the curve passes through the data, to within what can be computed: the noise to take."""
    problem = candidate.problem
    if not problem.is_gaussian or isinstance(problem.unknowns["noise"], float):
        return None
    least = problem.unit * least_noise(problem.sites[1].observed[0], problem.data.weigh())
    return float(f"{2 * least:.2g}") if candidate.values["noise"] < 2 * least else None


def _with_window(settings: FormulaSettings, data: Data) -> FormulaSettings:
    """A pattern's window and rounding, unless they are given."""
    if data.y is not None:
        return settings
    window = settings.window or listed(windows.default_window(likelihood_of(settings), data.x))
    return replace(settings, window=window, rounding=settings.rounding or rounding(data.x).tolist())


@single_blas()
def choose(given: FormulaSettings, data: Data, at: Array | None = None, independent: bool = False) -> Choice:
    """`at` (points, columns) must be within its reach. `independent` rules out dependence between rows."""
    settings = _with_window(given, data)
    if repeated_values(plain := FormulaProblem(settings, data)):
        return Choice(plain)  # the run only has to carry this verdict
    latitude, ordered = dependence.arranged(settings, data, independent)
    best = Candidate.of(settings, ordered)
    # The curve comes first, so that no other explanation wins against a curve that was only too coarse.
    best = _resolved(_improved(best, latitude, [explanations.other_axes]), latitude)
    best = _improved(best, latitude, [explanations.finer_detail])
    if _exact_noise(best) is None:
        best = _improved(best, latitude, explanations.ALL)
    remarks: tuple[str, ...] = ()
    if noise := _exact_noise(best):
        best, remarks = (
            best.changed(noise=noise),
            (f"the data are almost exact; their noise is taken to be {noise:g}",),
        )
    elif not independent:
        best, remarks = dependence.along_the_table(best, latitude, data)
    starts = [{}, explanations.slow_curve(best), {"memory": 0.5}] if best.settings.memory else [{}]
    best = best.with_meshes(for_prediction(best, at), starts)
    return Choice(best.problem, (*notes.on_choice(best, given), *remarks))
