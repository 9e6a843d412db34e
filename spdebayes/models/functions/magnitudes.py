"""The sizes of a function model's inputs, each beside what its data make usual."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import structs

from spdebayes.core.extremes import Magnitude, of_column, of_keys, spread
from spdebayes.models.function_data import Data
from spdebayes.models.likelihoods import likelihood_of


def magnitudes(settings: Any, data: Data) -> Iterator[Magnitude]:
    keys, widths = structs.asdict(settings), [spread(axis) for axis in data.x.T]
    for name, axis in zip(np.atleast_1d(settings.x).tolist(), data.x.T, strict=True):
        yield from of_column(f"column {name!r}", axis)
    usual = {"length": widths[0], "aspect": widths[-1] / (widths[0] or 1.0), "rounding": max(widths)}
    usual |= dict.fromkeys(("window", "domain", "sites", "polygon"), float(np.abs(data.x).max()))
    if keys.get("exposure") is not None and data.exposure is not None:
        yield from of_column(f"column {settings.exposure!r}", data.exposure, centred=False)
    yield from likelihood_of(settings).magnitudes(data, usual)
    yield from of_keys(keys, "model", usual)
