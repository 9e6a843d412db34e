"""Other explanations of the data that change the noise: its law, its size in each row, or its correlation."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from spdebayes.core.arrays import Array
from spdebayes.engine.hyper import HyperPrior
from spdebayes.fitting.formula import hints, meshes
from spdebayes.fitting.formula.candidate import Candidate, Start
from spdebayes.fitting.formula.latitude import Explanation, Latitude
from spdebayes.models.formula.assembly import DRIFT_CELLS, DRIFT_LABEL
from spdebayes.models.formula.checking import SHAPE_KEYS
from spdebayes.models.formula.settings import AxisSettings, FormulaSettings, Mesh
from spdebayes.models.likelihoods import LIKELIHOODS, likelihood_class

MEMORY = HyperPrior(median=3.0, spread=1.25)
"""In rows."""
BRIEF_MEMORY = 0.6
"""In rows: a correlation of 0.19 between neighbours. Noise with less is close to independent."""
_SKEWED, _ATOM = 0.5, 0.25
"""A skewness that matters, and the share of the rows at one value of y that is no accident of rounding."""
_ROWS_IN_A_PATCH = 6
_ONE_SIDED = 2.6
"""Standard errors. One in a hundred symmetric data sets goes beyond."""


def _has_usual_priors(given: FormulaSettings) -> bool:
    """Any likelihood but the plain Gaussian needs log-normal priors for its own hyperparameters."""
    return not any(getattr(getattr(given, key), "distribution", None) for key in SHAPE_KEYS)


def _is_hinted(candidate: Candidate, *signs: Callable[[Candidate], float]) -> bool:
    return hints.is_cheap(candidate) or any(sign(candidate) > hints.faint(candidate) for sign in signs)


def _has_atom(candidate: Candidate) -> bool:
    """Measurements that often take one exact value. A law that could shrink onto it would, without end."""
    if candidate.problem.likelihood.IS_DISCRETE:
        return False
    ranked = np.sort(candidate.problem.y[:: 1 + len(candidate.problem.y) // 5000])
    span = max(int(_ATOM * len(ranked)), 1)
    return bool(np.any(ranked[span:] == ranked[:-span]))


def _is_on_offer(name: str | None, candidate: Candidate, given: FormulaSettings) -> bool:
    problem, likelihood = candidate.problem, likelihood_class(given.kind, name)
    if any(getattr(given, key) and key not in likelihood.HYPERPARAMETERS for key in SHAPE_KEYS):
        return False
    if name == "student" and _has_atom(candidate):
        return False
    if given.kind == "regression" and likelihood.LINK == "log":
        # Coefficients, offsets and amplitudes keep the units of y, as the user expects of them.
        has_units = problem.formula.linear or problem.formula.offsets or given.amplitude or given.priors
        return not has_units and bool(problem.y.min() > 0)
    if likelihood.SHAPES:
        return given.kind != "binary" or (
            problem.data.exposure is not None and problem.data.exposure.max() > 1
        )
    return not candidate.settings.uneven


def other_families(candidate: Candidate, latitude: Latitude) -> Iterator[Explanation]:
    given = latitude.given
    names = [None, *[name for kind, name in LIKELIHOODS if kind == given.kind][1:]]
    if given.family or not _has_usual_priors(given) or candidate.problem.data.y is None:
        return
    # A positive law may also show as noise that grows with the mean.
    for name in (
        names
        if _is_hinted(candidate, hints.other_law, hints.uneven_noise) or candidate.settings.family
        else ()
    ):
        if name != candidate.settings.family and _is_on_offer(name, candidate, given):
            yield partial(candidate.changed, [{}], family=name, memory=given.memory)


def uneven(candidate: Candidate, latitude: Latitude) -> Iterator[Explanation]:
    """Noise, or a dispersion, that is a second function of the columns."""
    given, problem, settings = latitude.given, candidate.problem, candidate.settings
    formula, shapes = problem.formula, problem.likelihood.SHAPES
    if not (shapes and (formula.smooths or formula.linear) and _has_usual_priors(given)):
        return
    if settings.uneven is not None or isinstance(getattr(given, shapes[0]), float):
        return
    if settings.memory and settings.order is None and len({*np.sign(np.diff(problem.x[:, 0]))} - {0}) > 1:
        return  # correlated noise must be about as large in a row as in the one before
    if _is_hinted(candidate, hints.uneven_noise) and not _has_atom(candidate):
        yield partial(_with_uneven_noise, candidate)


def _with_uneven_noise(candidate: Candidate, bar: float) -> Candidate:
    """A flexible noise would rise under each value in the long tail of a skew, and so shift the mean."""
    usual = candidate.values.get("memory")
    flexible = candidate.changed([{}], bar, uneven=True, usual_memory=usual and float(f"{usual:.2g}"))
    is_skewed = flexible.problem.likelihood.LINK == "identity" and hints.skew(flexible).exceeds(_SKEWED)
    return flexible.changed([{}], bar, uneven="linear") if is_skewed else flexible


def _slow_curve(candidate: Candidate) -> Start:
    """The reading in which all that is fast is noise."""
    problem = candidate.problem
    start = {h.name: h.median for h in problem.free if h.name.startswith(("length", "amplitude"))}
    return start | {"noise": 2 * problem.medians.get("noise", 1.0), "memory": 3 * (MEMORY.median or 1.0)}


def _even_meshes(candidate: Candidate, most_cells: float = math.inf) -> dict[str, Mesh]:
    """With no smooth that adapts, since that could follow any noise."""
    even = dict(candidate.settings.meshes or {})
    for term in candidate.smooths:
        cells = [int(min(axis.cells, most_cells)) for axis in term.axes]
        even[term.label] = replace(meshes.with_cells(term.mesh, cells), patches=0)
    return even


def _with_memory(candidate: Candidate, latitude: Latitude, bar: float) -> Candidate:
    """Its curve may follow the fast variation too, so it is searched from both readings."""
    given, starts = latitude.given, [{"memory": BRIEF_MEMORY}, _slow_curve(candidate)]
    keys: dict[str, Any] = {"family": given.family, "uneven": given.uneven, "drift": given.drift}
    even = candidate.changed(starts, bar, memory=MEMORY, meshes=_even_meshes(candidate), **keys)
    further = uneven(even, latitude) if even.values["memory"] > BRIEF_MEMORY else ()
    return max([even, *(explanation(bar) for explanation in further)], key=latitude.merit)


def correlated(candidate: Candidate, latitude: Latitude) -> Iterator[Explanation]:
    """Noise that carries over from row to row; or a drift, with independent noise on top of it."""
    problem, settings, given = candidate.problem, candidate.settings, latitude.given
    cells = max((term.axes[0].cells for term in candidate.smooths), default=0)
    # A curve with many cells may have followed the noise, and left no sign of it.
    if latitude.time is None or not (
        cells > meshes.MOST_BESIDE_A_DRIFT or _is_hinted(candidate, hints.correlation)
    ):
        return
    if given.kind == "regression" and given.family in (None, "gaussian") and not settings.memory:
        yield partial(_with_memory, candidate, latitude)
    # A drift is smooth within its own cells, so it could pass for a wave that is about as fast as they are.
    is_fast_wave = cells > DRIFT_CELLS and any(term.mesh.smoothness for term in candidate.smooths)
    if problem.likelihood.LINK != "logit" and settings.drift is None and not is_fast_wave:
        drift = {DRIFT_LABEL: Mesh(axes=[AxisSettings(cells=min(len(problem.x) - 1, DRIFT_CELLS))])}
        coarse = _even_meshes(candidate, meshes.MOST_BESIDE_A_DRIFT if latitude.chooses_meshes else math.inf)
        yield partial(
            candidate.changed, [_slow_curve(candidate)], drift=True, memory=None, meshes=coarse | drift
        )


def confuses_peaks_with_outliers(candidate: Candidate) -> bool:
    """With a row or two in each patch, heavy tails and an adaptive smooth explain the same rows."""
    patches = max((term.mesh.patches for term in candidate.smooths), default=0)
    return candidate.settings.family == "student" and len(candidate.problem.x) < _ROWS_IN_A_PATCH * patches


def _is_one_sided(values: Array) -> bool:
    """Whether their sum is beyond chance, were their signs a toss of a coin."""
    return bool(abs(values.sum()) > _ONE_SIDED * math.sqrt(values @ values))


def keeps_the_mean(candidate: Candidate) -> bool:
    """Whether the curve is still the mean of y, where the model gives large residuals less weight.

    Student's law would discount a skew, uneven noise a peak of the curve, and a log-normal law a tail unlike
    its own. So the plain residuals are set against the law's scores, which add up to zero: Hausman's test.
    """
    problem, settings = candidate.problem, candidate.settings
    is_uneven = settings.uneven and problem.likelihood.LINK == "identity" and not settings.memory
    if settings.family not in ("student", "lognormal") and not is_uneven:
        return True
    residuals, scores = candidate.residuals, candidate.row_scores
    errors = problem.data.weigh(problem.y - residuals.fitted)
    if settings.family == "lognormal":
        errors /= residuals.fitted
    if settings.family == "student":
        largest = np.argsort(-np.abs(residuals.deviation))[: 2 * math.isqrt(len(errors))]
        if _is_one_sided(np.sign(errors[largest])):
            return False
    return not _is_one_sided(errors - scores * (errors @ scores) / (scores @ scores))
