"""The predictions that a run keeps of a model whose file cannot make them again."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.engine.loop import Layout, draw_more
from spdebayes.engine.sampler import Sampler, Summary
from spdebayes.io.skeleton import predicted_draws
from spdebayes.models.problem import Problem

_VALUES_AT_ONCE = 1 << 21


def pooled(arrays: Mapping[str, Any], chains: int, draws: slice) -> tuple[Array, Arrays]:
    """theta (draws, mode) and the posterior's scalars (draws,) by name, one chain after another."""
    names = [name for name in arrays if name.startswith("posterior/")]
    found = {name.removeprefix("posterior/"): np.concatenate(arrays[name][:chains, draws]) for name in names}
    return found.pop("theta"), found


def kept_predictions(
    problem: Problem, sampler: Sampler, layout: Layout | None, arrays: Mapping[str, Any], summary: Summary
) -> Arrays:
    """The group `fitted_values` of a run file, from evenly spread draws.

    If the stored draws leave modes out, or too few are stationary, the chains move on to make fresh ones.
    """
    if not (problem.keeps_predictions and layout and layout.draws):
        return {}
    chains, each, kept = predicted_draws(layout, problem.row_count)
    stride = (layout.draws - summary.first_stationary_draw(layout.thin)) // each
    if stride > 0 and layout.modes == sampler.dimension:
        chosen = slice(layout.draws - 1 - (each - 1) * stride, layout.draws, stride)
        draws = np.arange(layout.draws)[chosen]
    else:
        arrays, chosen, draws = draw_more(sampler, each, layout.thin), slice(None), np.full(each, -1)
    theta, scalars = pooled(arrays, chains, chosen)
    values, sums, step = [], np.zeros((2, problem.row_count)), max(1, _VALUES_AT_ONCE // problem.row_count)
    for start in range(0, len(theta), step):
        part = slice(start, start + step)
        made = problem.predictions(theta[part], {name: array[part] for name, array in scalars.items()})
        values += [made[: kept - start]] if start < kept else []
        away = made - values[0][0]  # so that a small sd keeps its digits
        sums += away.sum(0), np.square(away).sum(0)
    shift, square = sums / len(theta)
    places = {"chain": np.repeat(np.arange(chains), each)[:kept], "draw": np.tile(draws, chains)[:kept]}
    moments = {"mean": values[0][0] + shift, "sd": np.sqrt(np.maximum(square - shift**2, 0))}
    return {"values": np.concatenate(values)} | places | moments
