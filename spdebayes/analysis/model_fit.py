"""What `predict` returns for a user's model: its field or its basis's curve, or else its predictions."""

from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, Self

import numpy as np

from spdebayes.analysis.bands import Band, band
from spdebayes.analysis.credible import Credible
from spdebayes.analysis.fitted import Fit
from spdebayes.analysis.run import Run
from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.fitting.points import Points, Question, read_points
from spdebayes.io.skeleton import PREDICTED_DRAWS
from spdebayes.models.priors.terms import require_inside
from spdebayes.models.problem import Curve


def _all_points(run: Run) -> tuple[Array, bool]:
    """The curve's grid, or else the indices of the rows; and whether there is a curve."""
    if curves := run.problem().curves(np.zeros((1, run.modes))):
        return curves[0].x, True
    if not run.problem().row_count:
        raise InputError("`predict` needs a Model with a Field, a basis or a forward map; try `report`")
    return np.arange(run.problem().row_count), False


def _of_rows(credible: Credible, rows: Array) -> Band:
    """From the kept predictions. If those are too few for the level, it is Gaussian."""
    if not (kept := credible.run.record.predictions()):
        raise InputError(f"the run holds no predictions: {'. '.join(credible.run.reasons)}")
    if credible.needed > PREDICTED_DRAWS:
        raise InputError(f"a run keeps too few predictions for level {credible.level}; use 0.005 to 0.99")
    if len(kept["values"]) >= credible.needed:
        return band(Curve("prediction", rows, kept["values"][:, rows]), credible.level)
    mean, sd, tail = kept["mean"][rows], kept["sd"][rows], (1 - credible.level) / 2
    each, every = (sd * -NormalDist().inv_cdf(share) for share in (tail, tail / len(rows)))
    limits = mean - each, mean + each, mean - every, mean + every
    return Band("prediction", rows, mean, mean, sd, *limits, credible.level)


@dataclass(frozen=True, repr=False, eq=False)
class ModelFit(Fit):
    @classmethod
    def points(cls, run: Run, at: Any) -> Points:
        x, is_curve = _all_points(run)
        grid = x.reshape(len(x), -1)
        points = read_points(at, list("xyz"[: grid.shape[1]]), grid.shape[1])
        if points.x is not None and is_curve:
            require_inside(
                points.x.reshape(len(points.x), -1), np.array([grid.min(0), grid.max(0)]).T, "window"
            )
        elif points.x is not None and not np.isin(points.x, x).all():
            raise InputError(f"this model has no curve, so at must hold rows of its data, from 0 to {x[-1]}")
        return points

    @classmethod
    def of(cls, credible: Credible, points: Points, unchecked: bool = False) -> Self:
        fit = super().of(credible, points, unchecked)
        if "prediction" not in fit.shown_bands:
            return fit
        count = len(credible.run.record.predictions()["draw"])
        note = f"the run kept only {count} predictions, so the band is Gaussian, from their mean and sd"
        return replace(fit, notes=(*fit.notes, note)) if count < credible.needed else fit

    @classmethod
    def _default_points(cls, run: Run, question: Question, count: int | None) -> Points:
        grid = _all_points(run)[0]
        return Points(grid[np.unique(np.linspace(0, len(grid) - 1, count or len(grid)).round().astype(int))])

    @classmethod
    def _band(cls, credible: Credible, points: Points) -> Band:
        x, is_curve = points.x, _all_points(credible.run)[1]
        assert x is not None
        return credible.bands(x)[0] if is_curve else _of_rows(credible, x.astype(int))
