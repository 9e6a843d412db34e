"""How data can contradict a formula's model, where a fixed value or a limit leaves it no way out."""

from collections.abc import Iterator

import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.fitting.findings import repeated_values
from spdebayes.fitting.formula.residuals import residuals_of
from spdebayes.fitting.misfit import VARIANCE_RATIO, noise_findings
from spdebayes.fitting.residuals import Residuals
from spdebayes.models.formula.formula_problem import FormulaProblem


def formula_findings(problem: FormulaProblem, theta: Array, scalars: Arrays) -> tuple[str, ...]:
    """Judged on posterior draws theta (draws, mode) and their hyperparameters."""
    if (repeated := repeated_values(problem)) or problem.data.y is None:
        return repeated
    values = {name: float(np.median(scalars.get(name, value))) for name, value in problem.medians.items()}
    residuals = residuals_of(problem, theta.mean(0), values)
    return (*_scatter(problem, residuals), *_detail(problem, residuals))


def _scatter(problem: FormulaProblem, residuals: Residuals) -> Iterator[str]:
    likelihood = problem.likelihood
    if likelihood.can_overdisperse(problem.data) and (excess := residuals.dispersion).exceeds(VARIANCE_RATIO):
        yield (
            f"the counts are overdispersed: they vary {excess.size:.2g} times as much as the model allows; "
            "leave out --family, so that one is chosen which allows for that"
        )
    if not likelihood.IS_DISCRETE:
        name = likelihood.SHAPES[0]
        remedy = (
            f"leave {name} free"
            if isinstance(problem.unknowns[name], float)
            else f"widen the prior of {name}"
        )
        yield from noise_findings(residuals.deviation, remedy)


def _detail(problem: FormulaProblem, residuals: Residuals) -> Iterator[str]:
    """Structure that one smooth has left, since its length or its cells were fixed or are at their limit."""
    settings = problem.settings
    if not problem.formula.is_one_smooth or settings.power or settings.memory:
        return
    cells = problem.smooths[0].axes[0].cells
    for excess in residuals.clustering:
        if excess.exceeds(VARIANCE_RATIO) and (
            excess.cells > cells / 2 or isinstance(settings.length, float)
        ):
            yield (
                f"the data have detail over about 1/{excess.cells} of the range of x that the curve misses: "
                f"they vary {excess.size:.2g} times as much as the model allows, so the band is too narrow; "
                "fit a shorter range, or leave the length free, or raise model.modes"
            )
            return
