"""How fine each smooth has to be, so that its basis does not shape the answer.

Every rule is free of units. Sizes move in coarse steps, so that rounding in the data cannot tip them.
"""

import math
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.fitting.formula.candidate import Candidate
from spdebayes.models.formula.axis import warped
from spdebayes.models.formula.formula_problem import FormulaProblem
from spdebayes.models.formula.settings import Mesh, Warp
from spdebayes.models.formula.smooths import FEWEST_CELLS, SmoothTerm

_FINEST_WAVE = {1: 0.8, 2: 1.3}
"""By dimension, in radians for each cell: the highest frequency that the data inform. The variance that a
spline cannot hold is then about 1% of the posterior's, or 5% for a surface."""
_MOST_CELLS = {1: 4096, 2: 40}
_MOST_BESIDE_OTHERS = {1: 256, 2: 16}
_MOST_ADAPTIVE, _MOST_FOR_NOISE, MOST_BESIDE_A_DRIFT = 1024, 32, 48
_SPLINE_SQUARE, _BENDING = 0.479, 2.43
"""The integral of a cubic B-spline's square; and c, where c**k is about the diagonal of the k-th power of
the second difference."""
_LADDER = np.array([base << k for k in range(13) for base in (4, 6)])
_SAMPLED = 20_000
_EVENER = 0.1
"""A warp is tried if it brings x this much closer to an even spread, in Kolmogorov's distance."""
_FURTHEST = 10


def on_ladder(cells: float) -> int:
    return int(_LADDER[min(int(np.searchsorted(_LADDER, cells * (1 - 1e-6))), len(_LADDER) - 1)])


def with_cells(mesh: Mesh, cells: list[int]) -> Mesh:
    return replace(
        mesh, axes=[replace(axis, cells=count) for axis, count in zip(mesh.axes, cells, strict=True)]
    )


def _sampled(term: SmoothTerm) -> list[Array]:
    x = term.context.x
    return term.arguments(x[:: 1 + len(x) // _SAMPLED])


def visible_cells(problem: FormulaProblem, term: SmoothTerm) -> list[float]:
    """On each axis: how many cells the values of x could tell apart."""
    counts = []
    for axis, values in zip(term.axes, _sampled(term), strict=True):
        places = axis.place(values) / axis.cells
        gaps = np.diff(np.unique(np.round(places % 1 if term.smooth.period else places, 9)))
        if step := (problem.settings.rounding or [0.0])[0]:
            counts.append(float(np.quantile(axis.cell_width(values), 0.1) * axis.cells / step))
        else:
            counts.append(2 / np.quantile(gaps, 0.25) if len(gaps) else 1.0)
    return counts


def most_cells(problem: FormulaProblem, term: SmoothTerm, is_adaptive: bool) -> list[int]:
    """On each axis: as many as the values of x can tell apart, and as the cost allows."""
    dimension = len(term.axes)
    others = sum(other.size for other in problem.mean.terms) - term.size
    most = (_MOST_CELLS if others < 2 * FEWEST_CELLS[1] else _MOST_BESIDE_OTHERS)[dimension]
    most = min(most, _MOST_FOR_NOISE if term.context.prefix else _MOST_ADAPTIVE if is_adaptive else most)
    most = min(most, MOST_BESIDE_A_DRIFT) if problem.drift.terms else most
    most = min(most, on_ladder(len(problem.x) * (1 if is_adaptive else 4)))
    most = max(most / len(term.levels or [0]) ** (1 / dimension), FEWEST_CELLS[dimension])
    least = FEWEST_CELLS[dimension] if problem.nodes is None else 4
    return [int(max(least, min(most, math.ceil(count - 1e-6)))) for count in visible_cells(problem, term)]


def _kappas(candidate: Candidate, term: SmoothTerm) -> Array:
    """For each axis, in radians for each cell."""
    lengths = candidate.values[term.names["length"]] * np.array(
        [1.0, candidate.values.get(term.names.get("aspect", ""), 1.0)]
    )
    return math.sqrt(2 * term.smoothness) * np.array(term.cell_widths) / lengths[: len(term.axes)]


def needed_cells(candidate: Candidate) -> dict[str, Array]:
    """For each smooth and axis, from the frequency at which the prior outweighs the data."""
    problem, needed = candidate.problem, {}
    of_prior, of_data = candidate.fit.diagonals()
    for term, first in (*problem.mean.placed(), *problem.scatter.placed()):
        if isinstance(term, SmoothTerm):
            own, dimension, kappas = slice(first, first + term.size), len(term.axes), _kappas(candidate, term)
            ratios = (of_data[own] / of_prior[own])[of_data[own] > 0] / _SPLINE_SQUARE**dimension
            ratio = np.quantile(ratios, 1.0 if term.mesh.patches else 0.8) if len(ratios) else 0.0
            alpha = term.smoothness + dimension / 2
            waves = kappas * (1 + ratio * (1 + _BENDING * np.sum(kappas**-2.0)) ** alpha) ** (0.5 / alpha)
            needed[term.label] = waves / _FINEST_WAVE[dimension] * [axis.cells for axis in term.axes]
    return needed


def resolved(candidate: Candidate) -> Candidate:
    """The same model on the meshes that its own fit calls for."""
    for attempt in range(6):
        problem, needed, meshes = candidate.problem, needed_cells(candidate), {}
        for term in (term for term in problem.smooths if term.label in needed):
            now = np.array([axis.cells for axis in term.axes])
            # Beside correlated noise, a faster curve than the most probable one is likely too.
            fewest = FEWEST_CELLS[len(now)] * (3 if problem.settings.memory and len(now) == 1 else 1)
            wanted = np.maximum(np.minimum(np.nan_to_num(needed[term.label]), 4 * now), fewest)
            cells = np.minimum(list(map(on_ladder, wanted)), most_cells(problem, term, term.mesh.patches > 0))
            if np.any(cells > now) or (np.any(cells <= now / 2) and attempt < 3 and not candidate.fit.rivals):
                meshes[term.label] = with_cells(term.mesh, cells.tolist())
        if not meshes or not (resized := candidate.with_meshes(meshes)).is_admissible:
            break
        candidate = resized
    return candidate


def _unevenness(warp: Warp | None, ranked: Array) -> float:
    places = warped(warp, ranked)
    shares = (places - places[0]) / (places[-1] - places[0])
    # Tied values count at their middle rank.
    ranks = np.searchsorted(ranked, ranked, "left") + np.searchsorted(ranked, ranked, "right")
    return float(np.abs(shares - ranks / (2 * len(ranked))).max())


def warps(term: SmoothTerm, axis: int) -> Iterator[Warp]:
    """Logarithmic axes on which x is more evenly spread: from zero, its crowded end, or its middle."""
    values = _sampled(term)[axis]
    low, high = (
        term.axes[axis].window if term.context.settings.window is None else (values.min(), values.max())
    )
    ranked = np.sort(np.append(values, [low, high]))
    below, median, above = np.quantile(ranked, [0.25, 0.5, 0.75])
    end = low if median - low < high - median else high
    pairs = [(0.0, ranked[ranked > 0].min())] if low >= 0 else []
    pairs += [(end, abs(median - end) / 2), (median, (above - below) / 2)]
    for origin, scale in pairs:
        if scale > 1e-15 * (high - low):
            warp = Warp(origin=float(origin), scale=float(scale))
            if _unevenness(warp, ranked) < _unevenness(None, ranked) - _EVENER:
                yield warp


def for_prediction(candidate: Candidate, at: Array | None) -> dict[str, Mesh]:
    """Meshes that reach the points `at`, and whose outer cells are narrow enough for the length scale."""
    meshes = {}
    for term in candidate.problem.smooths:
        if term in candidate.problem.drift.terms or term.smooth.period:
            continue
        axes = []
        for number, (axis, kappa) in enumerate(zip(term.axes, _kappas(candidate, term), strict=True)):
            reach = None if at is None else term.arguments(at)[number]
            if reach is not None and np.ptp(np.append(reach, axis.window)) > _FURTHEST * np.ptp(axis.window):
                raise InputError(
                    f"at lies too far beyond the data, where {axis.name} spans {axis.window.tolist()}; "
                    f"together they may span {_FURTHEST} times that"
                )
            widest = 2 ** max(0, math.floor(math.log2(len(term.axes) / kappa)))
            ends = None if reach is None else [float(reach.min()), float(reach.max())]
            axes.append(replace(axis.settings, widest=widest, reach=ends or axis.settings.reach))
        meshes[term.label] = replace(term.mesh, axes=axes)
    return meshes
