"""The other explanations that are set against a model, and what each has to gain to replace it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec.structs import replace

from spdebayes.core.arrays import Array
from spdebayes.engine.hyper import HyperPrior
from spdebayes.fitting.formula import meshes
from spdebayes.fitting.formula.candidate import Candidate, Start
from spdebayes.models.formula.checking import SHAPE_KEYS
from spdebayes.models.formula.settings import AxisSettings, FormulaSettings, Mesh
from spdebayes.models.formula.smooths import FEWEST_CELLS, SmoothTerm
from spdebayes.models.likelihoods import LIKELIHOODS, likelihood_class

MEMORY = HyperPrior(median=3.0, spread=1.25)
"""In rows."""
_FURTHER_PART = 2.0
"""In nats: the prior odds against each part that the plainest model lacks."""
_IRREGULAR_SERIES = 4.0
"""The further odds against noise that is correlated from row to row, where the rows are not evenly spaced."""
_FINE = {1: 2048, 2: 20}
_FINE_ADAPTIVE, _PATCHES, _PATCH_CELLS, _MOST_DRIFT_CELLS = 384, 48, 3, 512
_SHORT = 4.0
"""In cells: the length from which a search for fine detail starts."""
_ONE_SIDED = 2.6
"""Standard errors. One in a hundred symmetric data sets goes beyond."""


@dataclass(frozen=True)
class Latitude:
    """What may be chosen."""

    given: FormulaSettings
    time: str | None = None
    """The column that the rows are in order of, if their noise could be correlated along it."""
    is_regular: bool = False
    """Whether that is evenly spaced."""

    @property
    def chooses_meshes(self) -> bool:
        return not (self.given.modes or self.given.meshes)

    def merit(self, candidate: Candidate) -> float:
        """The logarithm of its evidence times its prior odds."""
        return float(np.nan_to_num(candidate.evidence, nan=-np.inf)) - self._handicap(candidate)

    def _handicap(self, candidate: Candidate) -> float:
        """Minus the logarithm of the prior odds of a model, against the plainest."""
        chosen, given = candidate.settings, self.given
        parts = sum(getattr(chosen, key) != getattr(given, key) for key in ("family", "uneven"))
        for term in candidate.smooths:
            parts += bool(term.mesh.patches) + sum(axis.warp is not None for axis in term.axes)
        dependence = sum(getattr(chosen, key) != getattr(given, key) for key in ("memory", "drift"))
        return _FURTHER_PART * parts + dependence * (
            _FURTHER_PART / 2 if self.is_regular else _FURTHER_PART + _IRREGULAR_SERIES
        )


Explanation = Callable[[float], Candidate]
"""It makes its candidate, given the evidence below which that may be left rough."""
Kind = Callable[[Candidate, Latitude], Iterator[Explanation]]


def _short(term: SmoothTerm, cells: int) -> Start:
    """Much variation over a few cells."""
    length = _SHORT * term.cell_widths[0] * term.axes[0].cells / cells
    return {term.names["length"]: length, term.names["amplitude"]: term.context.spread / term.factor_size / 2}


def _distinct(term: SmoothTerm) -> float:
    """About how many values x has along each axis, for each copy of the smooth."""
    return (len(term.context.x) / len(term.levels or [0])) ** (1 / len(term.axes))


def finer_detail(candidate: Candidate, latitude: Latitude) -> Iterator[Explanation]:
    """A peak of the evidence at a short length scale, which a search from a long one would not find."""
    for term in candidate.smooths if latitude.chooses_meshes else ():
        most = meshes.most_cells(candidate.problem, term, term.mesh.patches > 0)
        cells = [min(meshes.on_ladder(_distinct(term) / 2), _FINE[len(most)], limit) for limit in most]
        if any(count > axis.cells for count, axis in zip(cells, term.axes, strict=True)):
            yield partial(
                candidate.with_meshes,
                {term.label: meshes.with_cells(term.mesh, cells)},
                [_short(term, cells[0])],
            )


def local_detail(candidate: Candidate, latitude: Latitude) -> Iterator[Explanation]:
    """Peaks, jumps and bursts: a smooth that is rougher in some places than in others."""
    given = latitude.given
    for term in () if given.adaptive is False or given.length or given.meshes else candidate.smooths:
        if term.can_adapt and not term.mesh.patches:
            most, now = meshes.most_cells(candidate.problem, term, True)[0], term.axes[0].cells
            cells = min(
                max(now, min(meshes.on_ladder(_distinct(term) / 2), _FINE_ADAPTIVE), 2 * FEWEST_CELLS[1]),
                most,
            )
            cells = now if given.modes else cells
            mesh = replace(
                meshes.with_cells(term.mesh, [cells]), patches=min(_PATCHES, max(2, cells // _PATCH_CELLS))
            )
            yield partial(candidate.with_meshes, {term.label: mesh}, [{}, _short(term, cells // 2)])


def other_axes(candidate: Candidate, latitude: Latitude) -> Iterator[Explanation]:
    """A skewed x, which may need short steps at one end and long ones at the other."""
    given = latitude.given
    for term in (
        () if given.warped is False or given.meshes or given.length or given.aspect else candidate.smooths
    ):
        for number, axis in enumerate(() if term.smooth.period else term.mesh.axes):
            for warp in (None, *meshes.warps(term, number)):
                if warp != axis.warp:
                    cells = (
                        axis.cells
                        if given.modes
                        else min(max(axis.cells, 2 * FEWEST_CELLS[len(term.axes)]), 256)
                    )
                    axes = [*term.mesh.axes]
                    axes[number] = replace(axis, warp=warp, cells=cells)
                    yield partial(candidate.with_meshes, {term.label: replace(term.mesh, axes=axes)}, [{}])


def families(given: FormulaSettings, candidate: Candidate) -> list[str]:
    """Those that the data and the user's other keys allow, but for the first, which is the default."""
    data, found = candidate.problem.data, []
    for name in [name for kind, name in LIKELIHOODS if kind == given.kind][1:]:
        likelihood = likelihood_class(given.kind, name)
        has_keys = all(key in likelihood.HYPERPARAMETERS for key in SHAPE_KEYS if getattr(given, key))
        if likelihood.LINK != "identity" and given.kind == "regression":
            # A value of these keys is in the units of y, and an offset adds to y.
            has_keys &= not (given.amplitude or given.priors or candidate.problem.formula.offsets) and bool(
                data.response.min() > 0
            )
        if has_keys and (given.kind != "binary" or (data.exposure is not None and data.exposure.max() > 1)):
            found.append(name)
    return found


def _has_usual_priors(given: FormulaSettings) -> bool:
    """A law's shapes have log-normal priors, unless the likelihood is a plain Gaussian."""
    return not any(getattr(getattr(given, key), "distribution", None) for key in SHAPE_KEYS)


def other_families(candidate: Candidate, latitude: Latitude) -> Iterator[Explanation]:
    """With linear terms the link stays, so that coefficients keep the meaning that the user expects."""
    given, problem = latitude.given, candidate.problem
    if given.family or not _has_usual_priors(given):
        return
    for name in (None, *families(given, candidate)):
        likelihood = likelihood_class(given.kind, name)
        if name != candidate.settings.family and (
            likelihood.LINK == problem.likelihood.LINK or not problem.formula.linear
        ):
            if likelihood.SHAPES or not candidate.settings.uneven:
                yield partial(
                    candidate.changed,
                    [{}],
                    family=name,
                    memory=given.memory,
                    order=candidate.settings.order if candidate.settings.drift else given.order,
                )


def uneven_noise(candidate: Candidate, latitude: Latitude) -> Iterator[Explanation]:
    """Noise, or a dispersion, that is a second function of the columns."""
    given, problem, shapes = latitude.given, candidate.problem, candidate.problem.likelihood.SHAPES
    is_open = (
        given.uneven is None
        and not candidate.settings.uneven
        and not given.memory
        and _has_usual_priors(given)
    )
    if is_open and shapes and not isinstance(getattr(given, shapes[0]), float):
        own = {}
        for term in candidate.smooths:
            for variable, axis in zip(term.smooth.variables, term.axes, strict=True):
                own[f"{shapes[0]}_s({variable})"] = Mesh(
                    axes=[AxisSettings(cells=FEWEST_CELLS[1], warp=axis.warp)]
                )
        if problem.formula.smooths or problem.formula.linear:
            yield partial(
                candidate.changed,
                [{}],
                uneven=True,
                memory=None,
                order=candidate.settings.order if candidate.settings.drift else given.order,
                meshes=own | (candidate.settings.meshes or {}),
            )


def slow_curve(candidate: Candidate) -> Start:
    """The reading in which all that is fast is noise."""
    start = {h.name: h.median for h in candidate.problem.free if h.name.startswith(("length", "amplitude"))}
    return start | {
        "noise": 2 * candidate.problem.medians.get("noise", 1.0),
        "memory": 3 * (MEMORY.median or 1.0),
    }


def correlated_noise(candidate: Candidate, latitude: Latitude) -> Iterator[Explanation]:
    """Noise that carries over from row to row; or a drift, with independent noise on top of it.

    Each model holds the curve that follows the fast variation too, and is searched from both readings.
    """
    problem, settings = candidate.problem, candidate.settings
    if latitude.time is None or settings.memory or settings.drift:
        return
    even = {term.label: replace(term.mesh, patches=0) for term in candidate.smooths}
    stationary = {**(settings.meshes or {}), **even}
    if (
        problem.likelihood.LINK == "identity"
        and latitude.given.family in (None, "gaussian")
        and not latitude.given.uneven
    ):
        starts = [{"memory": 0.5}, slow_curve(candidate)]
        yield partial(
            candidate.changed,
            starts,
            memory=MEMORY,
            order=latitude.time,
            family=latitude.given.family,
            uneven=latitude.given.uneven,
            meshes=stationary,
        )
    if problem.likelihood.LINK != "logit" and latitude.given.drift is None:
        drift = {"drift_s(row)": Mesh(axes=[AxisSettings(cells=min(len(problem.x) - 1, _MOST_DRIFT_CELLS))])}
        coarse = {
            label: meshes.with_cells(mesh, [min(axis.cells, 64) for axis in mesh.axes])
            for label, mesh in even.items()
        }
        yield partial(
            candidate.changed,
            [slow_curve(candidate)],
            drift=True,
            order=latitude.time,
            meshes=stationary | coarse | drift,
        )


ALL = (other_axes, finer_detail, local_detail, other_families, uneven_noise, correlated_noise)


def _is_one_sided(values: Array) -> bool:
    """Whether their sum is beyond chance, were their signs a toss of a coin."""
    return bool(abs(values.sum()) > _ONE_SIDED * math.sqrt(values @ values))


def keeps_the_mean(candidate: Candidate) -> bool:
    """Whether the curve is still the mean of y, where the model gives large residuals less weight.

    Student's law would discount a skew, uneven noise a peak of the curve, and a log-normal law a tail unlike its
    own. So the plain residuals are set against the law's scores, which add up to zero: Hausman's test.
    """
    problem, family = candidate.problem, candidate.settings.family
    if family not in ("student", "lognormal") and not (
        candidate.settings.uneven and problem.likelihood.LINK == "identity"
    ):
        return True
    errors, scores, weights = (
        problem.y - candidate.residuals.fitted,
        candidate.fit.slopes(),
        problem.data.weigh(),
    )
    errors = weights * (errors / candidate.residuals.fitted if family == "lognormal" else errors)
    if family == "student":
        standard = candidate.residuals.deviation
        if _is_one_sided(np.sign(standard[np.argsort(-np.abs(standard))[: 2 * math.isqrt(len(standard))]])):
            return False
    return not _is_one_sided(errors - scores * (errors @ scores) / (scores @ scores))
