"""What `fit` does for points and densities in the plane alone: their window's shape, and their clumps."""

import os
from typing import Any

import numpy as np
from msgspec import structs

from spdebayes.core.errors import InputError
from spdebayes.fitting.clumps import multiplicity
from spdebayes.fitting.empty_parts import empty_share
from spdebayes.io.tables import names_file
from spdebayes.models import family
from spdebayes.models.function_data import Data
from spdebayes.models.function_settings import PatternSettings
from spdebayes.models.likelihoods import likelihood_of


def names_polygon(kind: str, window: Any) -> bool:
    """Whether the option `window` is a table of corners, and not the ends of one or two axes."""
    if isinstance(window, str | os.PathLike):
        is_table = not isinstance(window, str) or names_file(window)
    else:
        shape = np.array(window, object).shape
        is_table = (
            hasattr(window, "columns") or isinstance(window, dict) or (len(shape) == 2 and shape[0] > 2)
        )
    if is_table and not issubclass(family(kind).SETTINGS, PatternSettings):
        raise InputError(
            f"a polygon is a window for points or density; for {kind}, give the ends of each axis"
        )
    return is_table


def plane_pattern(settings: Any, data: Data) -> tuple[Any, tuple[str, ...]]:
    """The settings with the points' multiplicity, and notes on that and on what the points leave empty."""
    notes = []
    if settings.multiplicity is None and (size := multiplicity(data)):
        settings = structs.replace(settings, multiplicity=size)
        notes.append(
            f"some points coincide, or nearly so: on average a point is one of {size:.3g} at its place. "
            "All are counted, and the band is widened for it; if they are copies by mistake, remove them"
        )
    if not (settings.window or settings.domain) and (share := empty_share(data.x)):
        notes.append(
            f"about {share:.0%} of the rectangle round the points holds none, which is read as low "
            f"{likelihood_of(settings).CURVE}; if no point could have been seen there, give the region's "
            "corners with --window FILE"
        )
    return settings, tuple(notes)
