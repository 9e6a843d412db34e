"""Simulation-based calibration of each likelihood and each kind of term that a formula can have.

    python -m validation.formula_calibration [REPLICATES [PART OF A NAME]]

It works as `validation.calibration` does. The runs are short, and are ranked whatever their verdict.
"""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.io.spec import load_spec
from spdebayes.workflows.execute import execute
from validation.calibration import DRAWS, check_all, departure, last_ranks
from validation.formula_cases import CASES, HeldProblem, State, held

_SAMPLER = {"chains": DRAWS, "warmup": 30, "draws": 10}
_PLACES = 5


def _quantities(problem: HeldProblem, theta: Array) -> Array:
    """(draws, quantity): the curve at a few places, its fit to the data, and the size of the coefficients."""
    if problem.data.y is None:
        curve = np.log(problem.curves(theta, np.linspace(0, 1, _PLACES))[0].values)
        return np.column_stack([curve, np.log(problem.curves(theta, problem.x)[0].values).sum(1)])
    fitted = problem.fitted_response(theta)
    mean = fitted if problem.data.exposure is None else fitted * problem.data.exposure
    curve = fitted[:, np.linspace(0, problem.n - 1, _PLACES).astype(int)]
    return np.column_stack([curve, np.abs(mean - problem.y).sum(1), theta[:, -1], (theta**2).sum(1)])


def replicate(source: HeldProblem, fitted: HeldProblem, seed: np.random.SeedSequence) -> Array:
    rng = np.random.default_rng(seed)
    truth = State.drawn(source, rng)
    if not len((data := truth.simulated(rng)).x):
        # Choosing among data sets by their data leaves the ranks uniform.
        return replicate(source, fitted, seed.spawn(1)[0])
    problem = fitted.given(data)
    spec = load_spec({"seed": int(rng.integers(1 << 31)), "model": {}, "sampler": _SAMPLER})
    run = execute(spec, problem, threads=1)
    theta = np.vstack([run.theta[:, -1], truth.theta[: run.theta.shape[-1]]])
    return last_ranks(run, _quantities(problem, theta), truth.values)


def worst_score(case: dict, replicates: int, seed: int = 0, misfit: dict | None = None) -> float:
    """`misfit` changes keys of the fitted model only, which ought to be noticed."""
    source, fitted = held(case), held(case | (misfit or {}))
    return departure(lambda child: replicate(source, fitted, child), replicates, seed)


if __name__ == "__main__":
    check_all(CASES, worst_score, 100)
