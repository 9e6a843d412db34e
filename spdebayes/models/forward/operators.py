"""The vectors, matrices and operators of an inverse problem, from files, from Python or from a run file."""

import re
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.core.formula import sequence
from spdebayes.core.limits import require_memory
from spdebayes.io.inputs import note_input
from spdebayes.io.tables import read_matrix, read_table, read_vector
from spdebayes.models.function_data import IN_MEMORY, located, recorded
from spdebayes.models.priors.bases import spectrum
from spdebayes.models.problem import Source

DENSE_COLUMNS = 4096
"""An operator with more columns than this is applied as it stands, not tabulated."""
_BULK = ("forward", "data", "noise_covariance", "prior", "covariance", "precision", "prior_mean", "truth")
_FILE = re.compile(r"\.[A-Za-z]\w*(:.*)?$")


def _is_formula(given: Any) -> bool:
    if isinstance(given, str):
        return given != IN_MEMORY and not _FILE.search(given)
    return isinstance(given, int | float)


def _is_sparse_file(given: Any) -> bool:
    if not (isinstance(given, Path) and given.suffix == ".npz" and zipfile.is_zipfile(given)):
        return False
    with zipfile.ZipFile(given) as archive:
        return {"format.npy", "shape.npy", "data.npy"} <= set(archive.namelist())


def _absent(_vector: Array) -> NoReturn:
    raise InputError("a run file does not keep an operator this large, and this needs it; run the spec again")


class Inputs:
    """Reads each key once, and keeps in `arrays` what a run file needs to do without the originals."""

    def __init__(self, settings: Any, source: Source) -> None:
        self.settings, self.folder = settings, source.folder
        self.arrays: dict[str, Array] = dict(source.stored or {})
        self.notes: list[str] = []

    def recorded(self) -> dict[str, Any]:
        given = {key: getattr(self.settings, key) for key in _BULK}
        return {key: value if _is_formula(value) else recorded(value) for key, value in given.items()}

    def _read(self, key: str, reader: Callable[[Any], Array], values: Array | None = None) -> Array:
        """`values` stand in for what the settings give."""
        if key not in self.arrays:
            given = located(getattr(self.settings, key), self.folder) if values is None else values
            try:
                table = read_table(given.toarray() if hasattr(given, "toarray") else given)
                self.arrays[key] = reader(table)
            except InputError as error:
                raise InputError(f"model.{key}: {error}") from None
            self.notes += table.notes
        return self.arrays[key]

    def matrix(self, key: str) -> Array:
        return self._read(key, read_matrix)

    def vector(self, key: str, size: int) -> Array:
        """A formula in k, a number, a list, an array or a file."""
        if _is_formula(given := getattr(self.settings, key)):
            return sequence(f"model.{key}", given, size, self.settings.n)
        if len(values := self._read(key, read_vector)) != size:
            raise InputError(f"model.{key} has {len(values)} values and forward has {size} columns")
        return values

    def observations(self, rows: int) -> Array:
        if "y" not in self.arrays:
            self._read("data", lambda given: read_vector(given, self.settings.y))
            self.arrays["y"] = self.arrays.pop("data")
        if len(y := self.arrays["y"]) != rows:
            raise InputError(f"model.data has {len(y)} values and forward has {rows} rows; give one a row")
        return y

    def forward(self) -> Any:
        """G as an array, or as a LinearOperator if it is not one and is large."""
        if "forward" in self.arrays:
            return self.arrays["forward"]
        stored = self.arrays.get("forward_shape")
        given = None if stored is not None else located(self.settings.forward, self.folder)
        if not (
            stored is not None or _is_sparse_file(given) or hasattr(given, "matvec") or hasattr(given, "nnz")
        ):
            require_memory(48.0 * self.matrix("forward").shape[1] ** 2, "the posterior", "use fewer unknowns")
            return self.matrix("forward")
        from scipy import sparse

        if stored is not None:
            return sparse.linalg.LinearOperator(tuple(stored), _absent, _absent, dtype=float)
        operator = sparse.linalg.aslinearoperator(
            sparse.load_npz(note_input(given)) if isinstance(given, Path) else given
        )
        rows, columns = operator.shape
        if np.dtype(operator.dtype).kind == "c":
            raise InputError("model.forward is complex; stack its real and imaginary parts as rows")
        if columns > DENSE_COLUMNS:
            _check_adjoint(operator)
            self.arrays["forward_shape"] = np.array(operator.shape)
            return operator
        require_memory(24.0 * rows * columns, "the matrix of model.forward", "use fewer rows")
        # Column by column, because a matvec written for vectors may mistreat a block.
        table = np.array([operator.matvec(column) for column in np.eye(columns)]).T
        return self._read("forward", read_matrix, table)


def _check_adjoint(operator: Any) -> None:
    rng = np.random.default_rng(0)
    left, right = (rng.standard_normal((size, 2)) for size in operator.shape)
    try:
        one, other = left.T @ (operator @ right), (operator.T @ left).T @ right
    except (NotImplementedError, TypeError):
        raise InputError(f"model.forward has over {DENSE_COLUMNS} columns, so it needs rmatvec") from None
    if not np.abs(one - other).max() <= 1e-4 * np.abs(one).max():
        raise InputError("the rmatvec of model.forward is not the transpose of its matvec; correct it")


def _square(inputs: Inputs, key: str, size: int, side: str) -> tuple[Array, Array]:
    matrix = inputs.matrix(key)
    if matrix.shape != (size, size):
        raise InputError(f"model.{key} has shape {matrix.shape} and forward has {size} {side}")
    values, vectors = spectrum(f"model.{key}", matrix)
    if len(values) < size and key != "covariance":
        raise InputError(f"model.{key} is singular; add a small multiple of the identity")
    return values, vectors


def prior_root(inputs: Inputs, modes: int) -> tuple[Array, Array]:
    """The symmetric square root of Q, or its diagonal, and the eigenvalues of Q."""
    keys = [key for key in ("prior", "covariance", "precision") if getattr(inputs.settings, key) is not None]
    if len(keys) != 1:
        raise InputError("give exactly one of model.prior (variances), model.covariance and model.precision")
    if keys == ["prior"]:
        variances = inputs.vector("prior", modes)
        if (variances <= 0).any():
            raise InputError(
                f"model.prior is {variances.min():g} at k = {variances.argmin() + 1}; it must be positive"
            )
        return np.sqrt(variances), variances
    values, vectors = _square(inputs, keys[0], modes, "columns")
    values = values if keys == ["covariance"] else 1 / values
    return vectors * np.sqrt(values) @ vectors.T, np.pad(np.sort(values)[::-1], (0, modes - len(values)))


def whitener(inputs: Inputs, rows: int) -> tuple[Callable[[Array], Array], Callable[[Array], Array], float]:
    """The products with Gamma**(-1/2) and with Gamma**(1/2), both symmetric, and ln det Gamma."""
    variances = np.ones(rows)
    if inputs.settings.noise_covariance is not None:
        variances = inputs.matrix("noise_covariance").squeeze()
        if variances.ndim == 2:
            values, vectors = _square(inputs, "noise_covariance", rows, "rows")
            inverse, root = (vectors * values**power @ vectors.T for power in (-0.5, 0.5))
            return inverse.__matmul__, root.__matmul__, float(np.log(values).sum())
        if variances.size != rows or (variances <= 0).any():
            raise InputError(f"model.noise_covariance must be a matrix, or {rows} positive variances")
    sd = np.sqrt(variances)
    return lambda r: (r.T / sd).T, lambda r: (r.T * sd).T, float(np.log(variances).sum())
