"""Ways in which data can contradict a function model. Each must be both large and beyond chance."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.fitting.misfit import BEYOND_CHANCE, VARIANCE_RATIO, noise_findings
from spdebayes.fitting.quick_fit import most_modes, omitted_share
from spdebayes.fitting.residuals import Residuals
from spdebayes.fitting.resolution import fitted_resolution
from spdebayes.models.formula.formula_problem import FormulaProblem
from spdebayes.models.functions.function_problem import FunctionProblem
from spdebayes.models.priors.bases import Series
from spdebayes.models.priors.smooth import is_stationary

_CORRELATION, _STRONG_CORRELATION = 0.25, 0.5
"""Of each row with the next. It matters less where neighbouring rows are far apart in x."""
_DRAWS = 64


def function_findings(problem: FunctionProblem, theta: Array, scalars: Arrays) -> tuple[str, ...]:
    """Judged on posterior draws theta (draws, mode) and their hyperparameters."""
    if len(problem.x) < 3:
        return ()
    if repeated := repeated_values(problem):
        return repeated
    values = {name: float(np.median(scalars.get(name, value))) for name, value in problem.medians.items()}
    residuals = Residuals.of(problem, theta[:: max(1, len(theta) // _DRAWS)], values)
    return (
        *_truncation(problem, theta, values),
        *_scatter(problem, residuals),
        *_dependence(problem, residuals),
    )


def _sentinel(values: Array, is_design: bool) -> tuple[float, int] | None:
    """A value that stands apart from the rest and repeats, or is written as such markers are."""
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 6:
        return None
    for index in dict.fromkeys([0, len(distinct) - 1, int(counts.argmax())]):
        value, count, others = distinct[index], int(counts[index]), np.delete(distinct, index)
        gap = np.abs(others - value).min() / np.ptp(others)
        if re.fullmatch(r"-9+(\.9+)?|9{3,}(\.9+)?|99\.9+|-?1e\+[2-9]\d|-3276[78]", f"{value:.7g}"):
            near = np.delete(counts[max(index - 3, 0) : index + 4], min(index, 3)).max()
            if gap > (0.2 if count > 1 else 1) or count >= max(5, 4 * near):
                return value, count
        elif gap > 0.75 and count >= 3 and not is_design:
            return value, count
    return None


def _outlier(values: Array) -> float | None:
    """One value that lies far from all the rest, and does so on a logarithmic axis too."""
    if len(values) < 20 or (values.min() > 0 and _lone_end(np.log(values)) is None):
        return None
    return _lone_end(values)


def _lone_end(values: Array) -> float | None:
    low, second, last, high = np.partition(values, [0, 1, -2, -1])[[0, 1, -2, -1]]
    if last > second and max(high - last, second - low) > 10 * (last - second):
        return high if high - last > second - low else low
    return None


def _atom(values: Array) -> tuple[float, int] | None:
    """A value with a share of its own, which no density gives."""
    distinct, counts = np.unique(values, return_counts=True)
    index = int(counts.argmax())
    near = np.delete(counts[max(index - 10, 0) : index + 11], min(index, 10)).max(initial=0)
    is_atom = counts[index] >= max(10, 0.02 * len(values), 8 * near)
    return (distinct[index], int(counts[index])) if is_atom else None


def repeated_values(problem: FunctionProblem | FormulaProblem) -> tuple[str, ...]:
    """Markers of missing values that were read as data. These need no fit."""
    settings, data, link, found = problem.settings, problem.data, problem.likelihood.LINK, []
    columns = list(zip(settings.x if isinstance(settings.x, list) else [settings.x], data.x.T, strict=True))
    if data.y is not None and link != "logit":  # a share has been checked to lie in its range
        columns.append((settings.y, data.y))
    can_warp = isinstance(problem, FormulaProblem)
    for index, (name, values) in enumerate(columns):
        if marker := _sentinel(values, is_design=data.y is not None and index < data.x.shape[1]):
            found.append(
                f"column {name!r} has {marker[0]:.7g} in {marker[1]} row(s), unlike its other values; "
                f"if that marks a missing value, add --missing={marker[0]:.15g}"
            )
        elif ((data.y is None and not can_warp) or (index == data.x.shape[1] and link == "identity")) and (
            far := _outlier(values)
        ) is not None:
            found.append(
                f"column {name!r} has the value {far:.7g}, so far from the others that it rules the fit; "
                f"correct it, or leave it out with --missing={far:.15g}, or fit a logarithm"
            )
        elif data.y is None and (marker := _atom(values)):
            found.append(
                f"column {name!r} is exactly {marker[0]:.7g} in {marker[1]} rows, which no smooth "
                f"{problem.likelihood.CURVE} gives; fit the other rows with --missing={marker[0]:.15g}"
            )
    if data.y is None or problem.likelihood.IS_DISCRETE or len(data.y) < 20:
        return tuple(found)
    # Replicates share their x, but not every measurement of a continuous y.
    counts = np.unique(data.y, return_counts=True)[1]
    if (
        counts.min() > 1
        and len(counts) >= 10
        and len(np.unique(np.column_stack([data.x, data.y]), axis=0)) == len(counts)
    ):
        found.append(f"every row is in the table {counts.min()} times or more; remove the duplicates")
    return tuple(found)


def _truncation(problem: FunctionProblem, theta: Array, values: Mapping[str, float]) -> Iterator[str]:
    for number, term in enumerate(problem.terms, 1):
        is_usual = is_stationary(term.settings) and term.basis.name == "cosine"
        if is_usual and omitted_share(problem, term, theta, values) >= 0.6:
            place = f"in term {number}, " if len(problem.terms) > 1 else ""
            yield from (place + text for text in _too_few_modes(problem, term.series, values))


def _too_few_modes(problem: FunctionProblem, basis: Series, values: Mapping[str, float]) -> Iterator[str]:
    # Detail finer than a pattern's points can show is left out on purpose.
    steps = fitted_resolution(problem, values)
    if np.max((np.array(basis.shape) + 2) * steps / basis.sides) < 0.7:
        remedy = "fit a shorter range of x, or its logarithm if it is very skewed, or fix a longer --length"
        yield (
            f"{basis.modes} modes do not resolve the data's finest detail, so the band is too narrow; "
            + ("raise model.modes" if basis.modes < most_modes(problem) else remedy)
        )


def _scatter(problem: FunctionProblem, residuals: Residuals) -> Iterator[str]:
    likelihood, excess = problem.likelihood, residuals.dispersion
    if likelihood.can_overdisperse(problem.data) and excess.exceeds(VARIANCE_RATIO):
        yield (
            f"the counts are overdispersed: they vary {excess.size:.2g} times as much as the model allows; "
            "`fit` or model.formula chooses a family that allows for that"
        )
    if likelihood.IS_DISCRETE:
        return
    key = likelihood.HYPERPARAMETERS[0]
    if any(free.name == key for free in problem.free):
        yield from noise_findings(residuals.deviation, f"raise the median of model.{key}, or widen the prior")
    else:
        yield from noise_findings(residuals.deviation, f"leave {key} free")
    sizes = np.abs(residuals.deviation)
    for axis in residuals.unit.T if len(sizes) >= 30 else ():
        groups = np.array_split(sizes[np.argsort(axis, kind="stable")], min(len(sizes) // 15, 8))
        means = np.array([group.mean() for group in groups]) + 1e-300
        # On the log scale the error is the same in each group, and does not assume Gaussian noise.
        error = np.mean([group.std() for group in groups] / means) / np.sqrt(len(groups[0]) / 2)
        if means.max() > 2.5 * means.min() and np.ptp(np.log(means)) > (BEYOND_CHANCE + 1) * error:
            yield (
                f"the noise is not constant: it is {means.max() / means.min():.2g} times as large in one "
                "part of x as in another; if x or y is very skewed, fit its logarithm, or give weights"
            )
            return


def row_correlation(problem: FunctionProblem, residuals: Residuals) -> float:
    """Of each row's residual with the next's, or 0 if it is slight or could be chance."""
    if problem.data.y is None:
        return 0.0
    # In a table sorted by y, neighbours are alike whether or not the rows are independent.
    steps = np.diff(problem.data.y)
    if min(np.sum(steps < 0), np.sum(steps > 0)) <= 0.002 * len(steps):
        return 0.0
    return serial.size if (serial := residuals.serial()).exceeds(_CORRELATION) else 0.0


def _dependence(problem: FunctionProblem, residuals: Residuals) -> Iterator[str]:
    correlation = row_correlation(problem, residuals)
    is_series = np.median(np.abs(np.diff(residuals.unit, axis=0)).max(1)) < 0.1 * residuals.unit.std(0).max()
    if correlation > (0 if is_series else _STRONG_CORRELATION):
        is_plain = "memory" in problem.likelihood.HYPERPARAMETERS and "memory" not in problem.medians
        remedy = "model that with --correlated (model.memory)" if is_plain else "pool neighbouring rows"
        yield (
            f"the residuals are autocorrelated ({correlation:.2f} from one row to the next), so the band "
            f"is too narrow; {remedy}, or add --independent if the table was only sorted that way"
        )
        return
    for excess in residuals.clustering:
        if excess.exceeds(VARIANCE_RATIO):
            if getattr(problem.settings, "rounding", None):
                yield (
                    "neighbouring values of x differ too much in frequency for a smooth curve, as when some "
                    "are favoured in rounding; round all to the coarser step, or `fit counts` of each value"
                )
                return
            yield (
                f"the data are correlated over about 1/{excess.cells} of the range of x, where they vary "
                f"{excess.size:.2g} times as much as the model allows, so the band is too narrow; "
                "fit a shorter range, or pool the rows that belong together, or raise model.modes"
            )
            return
