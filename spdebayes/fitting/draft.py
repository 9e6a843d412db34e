"""The settings that `fit` fills in for a series model, and its first guess at them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from msgspec import structs

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.fitting.plane import plane_pattern
from spdebayes.fitting.quick_fit import QuickFit
from spdebayes.fitting.resolution import resolution
from spdebayes.fitting.rounding import rounding
from spdebayes.fitting.windows import default_window
from spdebayes.models import family
from spdebayes.models.function_data import Data
from spdebayes.models.function_settings import DATA_RANGE, box, listed
from spdebayes.models.functions.function_problem import FunctionProblem
from spdebayes.models.likelihoods import likelihood_of
from spdebayes.models.problem import Source

_FURTHEST = 10


@dataclass(frozen=True, eq=False)
class Draft:
    """`settings` hold what the user gave; the other fields fill in what they left open."""

    settings: Any
    data: Data
    window: Array
    reach: Array
    """(dimension, 2): the window, and the points at which predictions are wanted."""
    finest: Array
    """(dimension,): the highest angular frequency that the rounding and the spacing of x leave visible."""
    modes: int
    padding: Array
    """(dimension,), as shares of the window's sides."""
    aspect: float = 1.0
    start: Mapping[str, float] = field(default_factory=dict)
    near: QuickFit | None = None
    notes: tuple[str, ...] = ()

    def problem(self) -> FunctionProblem:
        domain = self.reach + self.padding[:, None] * np.diff(self.window) * [-1, 1]
        chosen = {"domain": listed(domain), "window": listed(self.window), "modes": self.modes}
        chosen |= {"aspect": self.aspect if len(domain) == 2 else None}
        open_keys = {key: v for key, v in chosen.items() if v and getattr(self.settings, key) is None}
        source = Source(np.random.default_rng(0), stored=self.data.to_arrays())
        problem = family(self.settings.kind, self.settings.family).build(
            structs.replace(self.settings, **open_keys), source
        )
        assert isinstance(problem, FunctionProblem)
        return problem


def _is_coarse(steps: Array, rows: int) -> bool:
    """Whether rounding, in shares of the window's sides, leaves few cells or many rows in each."""
    return bool(steps.max() > 0.02 or rows * steps.prod() > 10)


def first_draft(settings: Any, data: Data, at: Array | None = None) -> Draft:
    if getattr(settings, "terms", None):
        raise InputError(
            "`fit` takes several smooths as a --formula; for model.terms, write a spec and use `run`"
        )
    dimension, is_pattern, likelihood = data.x.shape[1], data.y is None, likelihood_of(settings)
    given = settings.window or settings.domain
    if given is None:
        window = box(DATA_RANGE, listed(default_window(likelihood, data.x)))
    else:
        window = box("window", given, dimension)
    reach = window
    if at is not None and not (likelihood.IS_NORMALISED and settings.polygon):
        reach = np.column_stack([np.minimum(reach[:, 0], at.min(0)), np.maximum(reach[:, 1], at.max(0))])
        if likelihood.IS_NORMALISED and (reach != window).any():
            raise InputError(f"the density is fitted on {listed(window)}; for points outside, give --window")
        if (np.diff(reach) > _FURTHEST * np.diff(window)).any():
            raise InputError(
                f"at lies too far beyond the data, which span {listed(window)}; "
                f"together they may span {_FURTHEST} times that"
            )
    steps = rounding(data.x) if is_pattern else np.zeros(dimension)
    settings, notes = plane_pattern(settings, data) if is_pattern and dimension == 2 else (settings, ())
    with np.errstate(divide="ignore"):
        finest = np.pi / (resolution(settings, data.x) if is_pattern else steps)
    sides = np.diff(window)[:, 0]
    if is_pattern and settings.rounding is None and _is_coarse(steps / sides, len(data.x)):
        settings = structs.replace(settings, rounding=steps.tolist())
    # The two axes of a point pattern are in the same units; others need not be.
    aspect = settings.aspect or (1.0 if likelihood.IS_MAP else float(sides[-1] / sides[0]))
    modes = max(4, int(min(96 if dimension == 1 else 256, np.prod(finest * sides * 1.5 / 4))))
    modes = min(round(modes * np.prod(np.diff(reach) / np.diff(window))), 2048)
    padding = np.full(dimension, 0.5 / dimension)
    return Draft(settings, data, window, reach, finest, modes, padding, aspect, notes=notes)
