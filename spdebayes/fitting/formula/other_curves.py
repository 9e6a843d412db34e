"""Other explanations of the data that change a smooth: its length scale, its roughness, or its axis."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np
from msgspec.structs import replace

from spdebayes.engine.latent.prior import hidden_names
from spdebayes.fitting.formula import hints, meshes
from spdebayes.fitting.formula.candidate import Candidate, Start
from spdebayes.fitting.formula.latitude import Explanation, Latitude
from spdebayes.models.formula.matern import patch_mixing
from spdebayes.models.formula.smooths import FEWEST_CELLS, SmoothTerm

_FINE = {1: 2048, 2: 20}
"""By dimension: the most cells on which fine detail is looked for."""
_FINE_ADAPTIVE, _FINE_WARPED = 384, 256
_MANY_CELLS = 192
_PATCHES, _PATCH_CELLS = 48, 3
"""The most patches of an adaptive smooth, and the fewest cells in each."""
_SHORT = 4.0
"""In cells: the length from which a search for fine detail starts."""
_VERY_SMOOTH = 3.5
_UNBOUNDED_SD, _UNBOUNDED_SHARE = 1.75, 0.05
"""f counts as unbounded if it is this uncertain in this share of the rows."""
_STANDS_OUT = 3.5
"""Standard errors of a run of residuals that make it worth a search of its own."""
_HIGHEST_START = 14.0
"""In the logarithm of a patch's variance."""


def _short(term: SmoothTerm, cells: int) -> Start:
    """Much variation over a few of so many cells."""
    length = _SHORT * term.cell_widths[0] * term.axes[0].cells / cells
    return {term.names["length"]: length, term.names["amplitude"]: term.context.spread / term.factor_size / 2}


def _for_two_rows(term: SmoothTerm) -> int:
    """The cells along each axis that leave about two rows to a cell."""
    return meshes.on_ladder((len(term.context.x) / len(term.levels or [0])) ** (1 / len(term.axes)) / 2)


def finer(candidate: Candidate, latitude: Latitude) -> Iterator[Explanation]:
    """A peak of the evidence at a short length scale, which a search from a long one would not find."""
    for term in candidate.smooths if latitude.chooses_meshes else ():
        most = meshes.most_cells(candidate.problem, term, term.mesh.patches > 0)
        cells = [min(_for_two_rows(term), _FINE[len(most)], limit) for limit in most]
        is_finer = any(count > axis.cells for count, axis in zip(cells, term.axes, strict=True))
        if is_finer and hints.fine_detail(candidate, term, cells[0]) > hints.faint(candidate):
            mesh = meshes.with_cells(term.mesh, cells)
            yield partial(candidate.with_meshes, {term.label: mesh}, [_short(term, cells[0])])


def smoother(candidate: Candidate, latitude: Latitude) -> Iterator[Explanation]:
    """Waves, and other curves with no fine detail at all. It tells them from noise, which is rough."""
    for term in () if latitude.given.smoothness or latitude.given.meshes else candidate.smooths:
        if len(term.axes) == 1 and not term.mesh.smoothness:
            mesh = replace(term.mesh, smoothness=_VERY_SMOOTH, patches=0)
            yield partial(candidate.with_meshes, {term.label: mesh}, [{}])


def _at_worst_run(candidate: Candidate, term: SmoothTerm, cells: int, patches: int) -> list[Start]:
    """Hidden scores that make the smooth rough where a run of residuals stands out most, if any does."""
    score, middle, width = hints.worst_run(candidate, term, cells)
    if score < _STANDS_OUT:
        return []
    # The variance of the white noise goes with amplitude**2 / length**3.
    short, values = _short(term, int(cells * _SHORT / max(width, 2))), candidate.values
    amplitude, length = (
        math.log(short[term.names[key]] / values[term.names[key]]) for key in ("amplitude", "length")
    )
    row, names = patch_mixing(patches)[int(middle * patches / cells)], hidden_names(term.label, patches - 1)
    scores = np.array([candidate.fit.scores.get(name, 0.0) for name in names])
    rise = max(np.clip(2 * amplitude - 3 * length, 0, _HIGHEST_START) - row @ scores, 0)
    return [dict(zip(names, scores + rise * row / (row @ row), strict=True))]


def _is_unbounded(candidate: Candidate) -> bool:
    """Where there are no events at all, or only one outcome, the data bound f from one side only.

    Nothing then bounds the roughness at the edge of such a stretch. Nor is it needed: the link flattens f.
    """
    is_discrete = candidate.problem.likelihood.IS_DISCRETE
    return is_discrete and bool(np.mean(candidate.variances > _UNBOUNDED_SD**2) > _UNBOUNDED_SHARE)


def adaptive(candidate: Candidate, latitude: Latitude) -> Iterator[Explanation]:
    """Peaks, jumps and bursts: a smooth that is rougher in some places than in others."""
    given = latitude.given
    if given.adaptive is False or given.length or given.meshes or _is_unbounded(candidate):
        return
    for term in (term for term in candidate.smooths if term.can_adapt):
        cells = term.axes[0].cells
        if latitude.chooses_meshes:
            cells = max(cells, min(_for_two_rows(term), _FINE_ADAPTIVE), 2 * FEWEST_CELLS[1])
            cells = min(cells, *meshes.most_cells(candidate.problem, term, True))
        patches = min(_PATCHES, max(2, cells // _PATCH_CELLS))
        mesh = replace(meshes.with_cells(term.mesh, [cells]), patches=patches, smoothness=None)
        starts = _at_worst_run(candidate, term, cells, patches)
        # A curve that has followed a peak leaves no run of residuals, but it needs many cells.
        if not term.mesh.patches and (
            starts or hints.is_cheap(candidate) or term.axes[0].cells >= _MANY_CELLS
        ):
            starts.append({})
        if starts:
            yield partial(candidate.with_meshes, {term.label: mesh}, starts)


def other_axes(candidate: Candidate, latitude: Latitude) -> Iterator[Explanation]:
    """A skewed x, which may need short steps at one end and long ones at the other."""
    given = latitude.given
    is_fixed = given.warped is False or given.meshes or given.length or given.aspect
    for term in () if is_fixed else (term for term in candidate.smooths if not term.smooth.period):
        for number, axis in enumerate(term.mesh.axes):
            cells = min(max(axis.cells, 2 * FEWEST_CELLS[len(term.axes)]), _FINE_WARPED)
            for warp in (warp for warp in (None, *meshes.warps(term, number)) if warp != axis.warp):
                axes = [*term.mesh.axes]
                axes[number] = replace(axis, warp=warp, cells=axis.cells if given.modes else cells)
                yield partial(candidate.with_meshes, {term.label: replace(term.mesh, axes=axes)}, [{}])
