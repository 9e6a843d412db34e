"""A data frame, a dict of columns or an array as a table."""

from typing import Any

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.io.tables.columns import Table


def from_python(data: Any, name: str) -> Table:
    if hasattr(data, "columns") or hasattr(data, "keys") and not hasattr(data, "dtype"):  # noqa: RUF021
        keys = list(data.keys() if hasattr(data, "keys") else getattr(data, "column_names", data.columns))
        # By position where possible, since a data frame may repeat a name.
        parts = [data.iloc[:, i] if hasattr(data, "iloc") else data[key] for i, key in enumerate(keys)]
        columns = [_array(part, name) for part in parts]
        names = ["" if isinstance(key, int) else str(key) for key in keys]
        if len(columns) == 1 and (columns[0].ndim == 2 or columns[0].dtype.names):
            return from_python(columns[0], name)
        if len({column.shape for column in columns}) != 1 or columns[0].ndim != 1:
            shapes = ", ".join(f"{key} {c.shape}" for key, c in zip(keys[:12], columns, strict=False))
            raise InputError(f"{name} is no table: its columns must be vectors of one length, not {shapes}")
        return Table(name, names, len(columns[0]), columns.__getitem__)
    array = _array(data, name)
    if array.dtype.names:
        return from_python({key: array[key] for key in array.dtype.names}, name)
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(
            f"{name} has shape {array.shape}; a table is a path, a data frame, a dict or a matrix"
        )
    matrix = array[:, None] if array.ndim == 1 else array
    title = getattr(data, "name", None)
    names = [title] if isinstance(title, str) and array.ndim == 1 else [""] * matrix.shape[1]
    return Table(name, names, len(matrix), lambda index: matrix[:, index])


def _array(data: Any, name: str) -> Array:
    if np.ma.isMaskedArray(data) and data.dtype.kind in "biuf":
        return np.ma.filled(data.astype(float), np.nan)
    try:
        return np.asarray(data)
    except ValueError:
        raise InputError(f"the rows of {name} differ in length") from None
