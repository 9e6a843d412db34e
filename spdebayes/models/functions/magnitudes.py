"""The sizes of a function model's inputs, each beside what its data make usual."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import structs

from spdebayes.core.extremes import Magnitude, of_column, of_keys, spread
from spdebayes.models.functions.data import Data


def magnitudes(settings: Any, data: Data) -> Iterator[Magnitude]:
    keys, widths = structs.asdict(settings), [spread(axis) for axis in data.x.T]
    for name, axis in zip(np.atleast_1d(settings.x).tolist(), data.x.T, strict=True):
        yield from of_column(f"column {name!r}", axis)
    usual = {"length": widths[0], "aspect": widths[-1] / (widths[0] or 1.0), "rounding": max(widths)}
    usual |= dict.fromkeys(("window", "domain", "sites"), float(np.abs(data.x).max()))
    if keys.get("exposure") is not None and data.exposure is not None:
        yield from of_column(f"column {settings.exposure!r}", data.exposure, centred=False)
    if settings.kind == "regression" and data.y is not None:
        yield from of_column(f"column {settings.y!r}", data.y)
        size, weights = spread(data.y), data.weigh()
        usual |= {"amplitude": size, "mean_sd": size, "prior": size * size, "covariance": size * size}
        usual |= {"mean": float(np.abs(data.y).max()), "noise": size * math.sqrt(abs(np.median(weights)))}
        if settings.weights is not None:
            yield from of_column(f"column {settings.weights!r}", weights, centred=False)
    else:
        # These count events, or multiply a likelihood, so they have no unit.
        for key, values in (("y", data.y), ("trials", data.exposure), ("weights", data.weights)):
            if keys.get(key) is not None and values is not None:
                remedy = "correct it, or remove its row" if key != "weights" else "bring it nearer to 1"
                yield Magnitude(f"the largest value of column {keys[key]!r}", values.max(), 1.0, remedy)
    yield from of_keys(keys, "model", usual)
