"""A run as an `xarray.DataTree`, with the groups and dimensions that ArviZ knows."""

from numbers import Integral
from typing import Any

import numpy as np

from spdebayes.analysis.predictions import pooled
from spdebayes.core.errors import InputError
from spdebayes.engine.loop import THETA
from spdebayes.io.record import Record
from spdebayes.models.problem import Problem

_MOST_VALUES = 1 << 24
"""By default, in theta and the log-likelihood together."""
_FEWEST_EACH = 16
"""Thinning drops whole chains rather than leave each with fewer draws."""


def _thinned(record: Record, most: int) -> tuple[int, slice]:
    """The number of leading chains, and evenly spread draws of each. An SPDE's way there is left out."""
    layout, made = record.layout, record.arrays[THETA].shape[1]
    first = record.summary.first_stationary_draw(layout.thin) if record.summary.converged else 0
    chains = min(layout.chains, max(1, most // min(_FEWEST_EACH, made - first)))
    stride = -(-(made - first) // (most // chains))
    return chains, slice(first + stride - 1, made, stride)


def to_datatree(record: Record, problem: Problem, most: int | None) -> Any:
    """See `Run.to_datatree`."""
    try:
        import xarray
    except ImportError:
        raise InputError("to_datatree needs xarray; run pip install xarray") from None
    if most is not None and not (isinstance(most, Integral) and most > 0):
        raise InputError(f"draws is {most!r}; it must be a positive whole number")
    layout, kept, predictions = record.layout, record.predictions(), None
    chains, draws = _thinned(record, most or max(1, _MOST_VALUES // (1 + layout.modes + problem.row_count)))
    if problem.row_count and problem.can_sample and layout.modes == len(record.summary.mean):
        predictions = problem.predictions(*pooled(record.arrays, chains, draws))
    elif kept and kept["draw"][0] >= 0:
        each = np.unique(kept["draw"][:most])
        chains = len(kept["draw"][:most]) // len(each)
        draws = slice(each[0], each[-1] + 1, int(np.diff(each).max(initial=1)))
        predictions = kept["values"][: chains * len(each)]
    groups: dict[str, dict[str, Any]] = {}
    for path in layout.variables:
        (group, name), values = path.split("/"), np.array(record.arrays[path][:chains, draws])
        dims = ("chain", "draw", "mode")[: values.ndim]
        groups.setdefault(group, {})[name] = dims, values.astype(bool) if name == "diverging" else values
    if predictions is not None:
        scalars = {name: values.ravel() for name, (_, values) in groups["posterior"].items()}
        rows = problem.rows(predictions, scalars, np.random.default_rng(record.header.spec.seed))
        for group, values in zip(("log_likelihood", "posterior_predictive"), rows, strict=True):
            groups[group] = {"y": (("chain", "draw", "row"), values.reshape(chains, -1, problem.row_count))}
    coords = {"chain": np.arange(chains), "draw": np.arange(layout.draws)[draws]}
    tree = {group: xarray.Dataset(variables, coords) for group, variables in groups.items()}
    tree["posterior"].coords["mode"] = np.arange(1, layout.modes + 1)
    if (time := record.time()) is not None:
        tree["posterior"].coords["time"] = "draw", time[draws]
    observed = {key: values for key, values in record.header.observed.items() if key in problem.OBSERVED}
    observed |= {"y": observed["y"].ravel()} if "y" in observed else {}
    tree["observed_data"] = xarray.Dataset({k: (("row", "axis")[: v.ndim], v) for k, v in observed.items()})
    return xarray.DataTree.from_dict(tree)
