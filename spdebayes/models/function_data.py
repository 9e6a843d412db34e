"""A function model's observations, from a table or from a run file."""

import os
from dataclasses import dataclass
from dataclasses import replace as replace_fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from msgspec.structs import replace

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError
from spdebayes.models.density_weights import density_weights, weighted_rows
from spdebayes.models.polygon_data import with_polygon

if TYPE_CHECKING:
    from spdebayes.io.tables import Column, Table

IN_MEMORY = "(given in Python)"
"""What a stored spec says in place of an array or a data frame."""
_KEYS = {"x": "x", "y": "y", "exposure": "exposure", "weights": "weights"}
_ORDER = "fitted_order"
"""The keys in a run file of the fields of `Data`."""


@dataclass(frozen=True, eq=False)
class Data:
    x: Array
    """(rows, dimension)."""
    y: Array | None = None
    exposure: Array | None = None
    """A count's exposure, or a binomial's trials."""
    weights: Array | None = None
    """A measurement's relative precision; for counts and points, the power of each row's likelihood."""
    order: Array | None = None
    """Where each row stood in the table, if `fit` has reordered them."""

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        parts = {name: np.asarray(arrays[key], dtype=float) for name, key in _KEYS.items() if key in arrays}
        data = cls(**parts | {"x": parts["x"][:, None] if parts["x"].ndim == 1 else parts["x"]})
        return data.reordered(np.asarray(arrays[_ORDER], int)) if _ORDER in arrays else data

    def to_arrays(self) -> dict[str, Array]:
        """In the table's own order."""
        if self.order is not None:
            return replace_fields(self.reordered(np.argsort(self.order)), order=None).to_arrays() | {
                _ORDER: self.order
            }
        parts = {key: getattr(self, name) for name, key in _KEYS.items() if getattr(self, name) is not None}
        return parts | {"x": self.x[:, 0] if self.x.shape[1] == 1 else self.x}

    def reordered(self, order: Array) -> Self:
        columns = {name: getattr(self, name)[order] for name in _KEYS if getattr(self, name) is not None}
        return type(self)(**columns, order=order if self.order is None else self.order[order])

    @property
    def response(self) -> Array:
        """y, where the likelihood is sure to have one."""
        assert self.y is not None
        return self.y

    def weigh(self, values: Array | None = None) -> Array:
        """One value a row, or else ones, times the weights."""
        values = np.ones(len(self.x)) if values is None else values
        return values if self.weights is None else self.weights * values

    @property
    def extent(self) -> Array:
        """(dimension, 2)."""
        return np.array([[axis.min(), axis.max()] for axis in self.x.T])


def located(given: Any, folder: Path) -> Any:
    """A path from the spec's folder; anything else as it is."""
    if isinstance(given, str) and given == IN_MEMORY:
        raise InputError("this spec's arrays were given in Python and are not in it; give them again")
    return folder / given if isinstance(given, str | os.PathLike) else given


def recorded(given: Any) -> str | None:
    """What a stored spec keeps of a path or of bulk data."""
    return None if given is None else os.fspath(given) if isinstance(given, str | os.PathLike) else IN_MEMORY


def listed_columns(x: Any) -> list[Any]:
    return x if isinstance(x, list) else [x]


def term_columns(settings: Any) -> tuple[list[Any], list[list[int]]]:
    """The columns that `terms` name, each once, and the positions among them of each term's own.

    In a simulation a term needs no names: it has new columns, as many as its domain has axes.
    """
    named = []
    for number, term in enumerate(settings.terms, 1):
        if term.x is None and settings.data is not None:
            raise InputError(f"term {number} of model.terms has no x; name its column")
        region = term.window or term.domain or settings.window or settings.domain or [0, 1]
        made_up = [f"x{number}", f"y{number}"][: len(region) if isinstance(region[0], list) else 1]
        named.append(made_up if term.x is None else listed_columns(term.x))
        if len(named[-1]) not in (1, 2) or len(set(named[-1])) < len(named[-1]):
            raise InputError(f"term {number} of model.terms has x = {term.x}; name one column, or two")
    keys = list(dict.fromkeys(key for own in named for key in own))
    if settings.x is not None and listed_columns(settings.x) != keys:
        raise InputError("model.x does not go with model.terms; name each column in a term")
    return keys, [[keys.index(key) for key in own] for own in named]


def _response(table: "Table", settings: Any) -> tuple["Column", tuple[str, ...]]:
    """The column y. A binary one may hold any two labels."""
    if settings.kind == "binary" and settings.trials is None:
        coded = table.categories(settings.y)
        if len(coded.labels) == 2 and coded.labels != ("0", "1"):
            return coded, (f"the probability is that of {coded.name!r} = {coded.labels[1]!r}",)
    return table.column(settings.y, compact_dates=False), ()


def complete_rows(table: "Table", settings: Any, axes: list["Column"]) -> tuple[Data, tuple[str, ...]]:
    """The rows that have these columns of x and all others that the settings name, and notes."""
    from spdebayes.io.tables import complete

    others, notes = {}, tuple[str, ...]()
    if getattr(settings, "y", None) is not None:
        others["y"], notes = _response(table, settings)
    for key, field in [("exposure", "exposure"), ("trials", "exposure"), ("weights", "weights")]:
        if getattr(settings, key, None) is not None:
            others[field] = table.column(getattr(settings, key), compact_dates=False)
    columns, dropped = complete([*axes, *others.values()])
    values = [column.values for column in columns]
    data = Data(np.column_stack(values[: len(axes)]), **dict(zip(others, values[len(axes) :], strict=True)))
    if settings.kind == "density" and data.weights is not None:
        read = density_weights(data.x, data.weights, others["weights"].name, settings.weighting)
        x, weights = weighted_rows(data.x, read)
        data, notes = Data(x, weights=weights), (read.note,)
    elif getattr(settings, "weighting", None):
        raise InputError("model.weighting says how to read weights, but there are none; give model.weights")
    return data, (*table.notes, *notes, *dropped)


def read_data(settings: Any, folder: Path) -> tuple[Data, Any, tuple[str, ...]]:
    """The complete rows of the table, the settings with the columns' names, and notes."""
    from spdebayes.io.tables import read_table  # most commands read no table

    table = read_table(located(settings.data, folder), settings.missing)
    has_response = hasattr(settings, "y")
    only = 1 if len(table.names) == 1 else "x"
    terms = getattr(settings, "terms", None)
    settings = replace(
        settings, x=term_columns(settings)[0] if terms else only if settings.x is None else settings.x
    )
    keys = listed_columns(settings.x)
    if len(keys) not in (1, 2) and not terms:
        raise InputError(f"model.x names {len(keys)} columns; a function has one or two arguments")
    axes = [table.column(key) for key in keys]
    if has_response and settings.y is None:
        settings = replace(settings, y="y")
    data, notes = complete_rows(table, settings, axes)
    settings, outline = with_polygon(
        replace(settings, dates=axes[0].is_date or settings.dates), folder, data.x
    )
    return data, settings, (*notes, *outline)


def require(good: Array, values: Array, key: str, settings: Any, wanted: str) -> None:
    """Refuse a column in which some value is not as `wanted`."""
    if not good.all():
        raise InputError(
            f"the column {getattr(settings, key) or key!r} has {np.sum(~good)} value(s), such as "
            f"{values[~good][0]:g}, that are not {wanted}; correct them, or name a marker with missing"
        )
