"""How well one run predicts each of its rows from all the others."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from spdebayes.analysis import pareto
from spdebayes.analysis.credible import Credible
from spdebayes.analysis.run import Run
from spdebayes.analysis.subject import FunctionModel
from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError
from spdebayes.core.limits import require_memory
from spdebayes.engine.threads import single_blas
from spdebayes.models.problem import Problem

_VALUES, _FEWEST_DRAWS = 50_000_000, 500
"""A long table gets fewer draws, so that they have about so many likelihoods. Each row then matters less."""
_BLOCK = 1 << 21
"""Likelihoods that are computed at once."""
_LEAST_DRAWS = 100
_LEAST_LOG = -1e100
"""It stands for a likelihood that was rounded to zero."""


def sum_error(values: Array) -> float:
    """The standard error of a sum over the rows."""
    return float(np.sqrt(len(values) * values.var()))


@dataclass(frozen=True, eq=False)
class LeaveOneOut:
    """Its arrays have one value for each row, in the table's own order."""

    pointwise: Array
    """The log density of the row, given all the others."""
    pareto_k: Array
    penalties: Array
    """By how much less that is than its log density given all the rows."""
    draws: int

    @property
    def elpd(self) -> float:
        return float(self.pointwise.sum())

    @property
    def se(self) -> float:
        return sum_error(self.pointwise)

    @property
    def is_doubtful(self) -> Array:
        """Whether the row sways the fit too much for importance sampling."""
        return self.pareto_k > pareto.highest_k(self.draws)

    @property
    def doubt(self) -> float:
        """By about how much `elpd` may be too high: the doubtful rows' penalties may be as large again."""
        return float(self.penalties[self.is_doubtful].sum())


def is_density(problem: Problem) -> bool:
    return isinstance(problem, FunctionModel) and problem.likelihood.IS_NORMALISED


def observations(problem: Problem) -> Array:
    """What is left out, row by row: y, or a density's x. A model that has no such rows is refused."""
    observed = problem.observed()
    if is_density(problem) and "weights" not in observed:
        return observed["x"]
    if not problem.row_count:
        raise InputError(
            "leaving one out needs rows that each have a likelihood: use the kinds regression, binary, "
            "counts or inverse, a density without weights, or a Model with a forward map"
        )
    if not problem.can_sample:
        raise InputError(
            "the file of a Model cannot make predictions; compare the runs that `sample` returns, in Python"
        )
    return np.ravel(observed["y"])


def _log_likelihoods(problem: Problem, theta: Array, scalars: Arrays, rows: Array) -> Iterator[Array]:
    """(draws, rows), for a few draws at a time."""
    step, rng = max(1, _BLOCK // len(rows)), np.random.default_rng(0)
    for part in (slice(start, start + step) for start in range(0, len(theta), step)):
        if is_density(problem):
            logs = np.log(problem.curves(theta[part], rows)[0].values)
        else:
            values = {name: draws[part] for name, draws in scalars.items()} | {"theta": theta[part]}
            logs = problem.rows(problem.predictions(theta[part], values), values, rng)[0]
        yield np.maximum(logs, _LEAST_LOG)


@single_blas()
def leave_one_out(run: Run) -> LeaveOneOut:
    """This asks for no verdict."""
    problem, credible = run.problem(), Credible(run)
    rows, made = observations(problem), len(credible.theta)
    draws = min(made, max(_VALUES // len(rows), _FEWEST_DRAWS))
    if draws < _LEAST_DRAWS:
        raise InputError(
            f"the run has {draws} draws, and leaving one out needs {_LEAST_DRAWS}; run it longer"
        )
    require_memory(8.0 * len(rows) * pareto.tail_length(draws), "leaving one out", "fit fewer rows")
    chosen = np.arange(draws) * made // draws
    scalars = {name: values[chosen] for name, values in credible.scalars.items()}
    blocks = _log_likelihoods(problem, credible.theta[chosen], scalars, rows)
    found = pareto.pointwise(blocks, draws, len(rows))
    return LeaveOneOut(found.elpd, found.pareto_k, found.fitted - found.elpd, draws)
