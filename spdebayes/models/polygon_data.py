"""`model.polygon`: the corners of a window, read from a table and checked."""

import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.models.function_settings import box, listed
from spdebayes.models.polygon import SLACK, Polygon

MAX_CORNERS = 10_000
"""Every pair of edges is checked for a crossing."""


def polygon_of(settings: Any) -> Polygon | None:
    """From settings that `with_polygon` has resolved."""
    corners = getattr(settings, "polygon", None)
    return None if corners is None else Polygon.of(corners)


def with_polygon(settings: Any, folder: Path, x: Array | None) -> tuple[Any, tuple[str, ...]]:
    """The settings with any polygon as a list of corners and its box as the window, and notes.

    The points x (rows, dimension) must lie in it.
    """
    if (given := getattr(settings, "polygon", None)) is None:
        return settings, ()
    if x is not None and x.shape[1] != 2:
        raise InputError("a polygon is a window in the plane, but x is one column; give --window A,B")
    is_file = isinstance(given, str | os.PathLike)
    name = f"the polygon {os.fspath(given)}" if is_file else "the polygon"
    corners, notes = _read(folder / given if is_file else given, name, settings)
    polygon = _checked(Polygon.of(corners.tolist()), name)
    window = box("polygon", listed(polygon.box))
    if settings.window is not None and not np.array_equal(box("window", settings.window), window):
        raise InputError(
            "model.polygon and model.window both say where data could have been seen; remove one"
        )
    if x is not None and (outside := ~polygon.contains(x)).any():
        is_swapped = polygon.contains(x[:, ::-1]).all()
        remedy = "its two columns seem to be swapped" if is_swapped else "widen it, or remove those rows"
        raise InputError(
            f"{outside.sum()} of {len(x)} points, such as {_shown(x[outside][0])}, lie outside {name}; "
            + remedy
        )
    return replace(settings, polygon=list(map(list, polygon.corners)), window=listed(window)), notes


def _shown(point: Any) -> str:
    return f"({point[0]:.15g}, {point[1]:.15g})"


def _read(source: Any, name: str, settings: Any) -> tuple[Array, tuple[str, ...]]:
    """The columns that have the names of x, or else are called x and y, or else are the only two."""
    from spdebayes.io.tables import read_matrix, read_table  # most commands read no table

    table = read_table(source, name="the polygon")
    names = {title.casefold() for title in table.names}
    for keys in (settings.x, ["x", "y"]):
        if isinstance(keys, list) and all(
            str(key).casefold() in names and isinstance(key, str) for key in keys
        ):
            table = table.only(keys)
            break
    corners = read_matrix(table)
    if corners.shape[1] != 2:
        raise InputError(
            f"{name} has {corners.shape[1]} column(s); give one row for each corner, in two columns or in "
            "columns named as the data's"
        )
    return corners, tuple(table.notes)


@lru_cache(maxsize=4)
def _checked(given: Polygon, name: str) -> Polygon:
    """Anticlockwise, and without the corners that repeat the one before, as that which closes a ring does."""
    corners = np.array(given.corners)
    is_new = (np.abs(np.diff(corners, axis=0, append=corners[:1])) > SLACK * np.ptp(corners, axis=0)).any(1)
    corners = corners[is_new]
    if len(corners) < 3:
        raise InputError(
            f"{name} has {max(len(corners), 1)} different corner(s) and needs at least three; "
            "for a rectangle, list all four or give --window A,B,C,D"
        )
    if len(corners) > MAX_CORNERS:
        raise InputError(f"{name} has {len(corners):,} corners; simplify it to at most {MAX_CORNERS:,}")
    polygon = Polygon.of(corners.tolist())
    if np.ptp(corners, axis=0).min() == 0 or np.linalg.matrix_rank(polygon.ring - polygon.ring[0], SLACK) < 2:
        raise InputError(f"the corners of {name} lie on one line, so it has no area; correct them")
    if (index := polygon.crossing()) is not None:
        raise InputError(
            f"{name} crosses or touches itself, on the edge from {_shown(corners[index])} to "
            f"{_shown(corners[index + 1])}; list the corners of one outline, in their order along it"
        )
    return polygon if polygon.share > 0 else Polygon(polygon.corners[::-1])
