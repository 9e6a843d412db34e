"""A user's model: the time of a whole run, over the time of its own function calls and nothing else.

The model is logistic regression on a cosine basis. The run includes the gradient check, the MAP and warm-up.
The bare calls are a loop of the same length on the same threads, compiled if the function is.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numba import njit

import spdebayes
from benchmarks.harness import CORES, fastest
from spdebayes.core.arrays import Array
from spdebayes.engine.threads import each
from spdebayes.models.user import example

CASES = (200, 16, 20_000), (2000, 64, 5000), (20_000, 64, 1000)
"""Observations, modes and effective samples."""


def _repeat(function: Callable[..., Any], points: Array, calls: int, design: Array, y: Array) -> float:
    total = 0.0
    for call in range(calls):
        total += function(points[call % len(points)], design, y)[0]
    return total


def _calls(model: spdebayes.Model, settings: dict[str, Any]) -> int:
    """Counted on a run that takes the same steps, through a wrapper."""
    count = 0

    def counted(*arguments: Array) -> Any:
        nonlocal count
        count += 1
        return model.log_likelihood(*arguments)

    spdebayes.sample(replace(model, log_likelihood=counted), **settings)
    return count


def report(name: str, model: spdebayes.Model, ess: int, threads: int, loop: Callable[..., float]) -> None:
    model = replace(model, lanes=spdebayes.sample(model, draws=2, warmup=0).problem().target().lanes)
    run, seconds = fastest(lambda: spdebayes.sample(model, ess=ess), 2)
    calls, points = _calls(model, {"ess": ess}), run.subsample(most=64).copy()

    def share(_thread: int) -> None:
        loop(model.log_likelihood, points, calls // threads, *model.args)

    bare = fastest(lambda: each(share, threads, threads), 2)[1]
    cost = 1e6 * bare * threads / calls
    print(f"  {name:<32}{calls:>9}{cost:>10.1f}{seconds:>9.2f}{seconds / bare:>8.2f}x", flush=True)


def main() -> None:
    print(f"  {'':<32}{'calls':>9}{'us each':>10}{'run, s':>9}{'ratio':>9}")
    compiled = njit(_repeat, nogil=True)
    for n, modes, ess in CASES:
        report(
            f"jitted, n = {n}, {modes} modes",
            example.make(n, np.random.default_rng(0), modes),
            ess,
            CORES,
            compiled,
        )
    n, modes, ess = CASES[0]
    plain = replace(
        example.make(n, np.random.default_rng(0), modes),
        log_likelihood=vars(example.log_likelihood)["py_func"],
    )
    report(f"NumPy, n = {n}, {modes} modes", plain, ess, 1, _repeat)
