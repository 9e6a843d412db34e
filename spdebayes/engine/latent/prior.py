"""A Gaussian prior whose precision is a weighted sum of fixed sparse matrices.

    Q = sum of weight * matrix

Hyperparameters enter through the weights alone. A term of a model also states its part of ln det Q, which it
knows in closed form, so that the prior is never factorised.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from spdebayes.core.arrays import Array
from spdebayes.engine.hyper import Hyperparameter
from spdebayes.kernels.latent.weights import TABLE_KNOTS, TABLE_REACH, Sparse

Unknown: TypeAlias = float | Hyperparameter
"""A hyperparameter, or the number that it is fixed at."""
TABLE = np.linspace(-TABLE_REACH, TABLE_REACH, TABLE_KNOTS)
"""Where a function of a score is tabulated."""
_LARGEST_LOG = 700.0


@dataclass(frozen=True)
class Log:
    """The logarithm of a weight: a constant plus multiples of some features. Logs add up, and scale."""

    constant: float = 0.0
    slopes: Mapping[int, float] = field(default_factory=dict)

    def __add__(self, other: "Log | float") -> "Log":
        if not isinstance(other, Log):
            return Log(self.constant + other, self.slopes)
        slopes = {**self.slopes, **{k: self.slopes.get(k, 0.0) + v for k, v in other.slopes.items()}}
        return Log(self.constant + other.constant, slopes)

    def __rmul__(self, factor: float) -> "Log":
        return Log(factor * self.constant, {k: factor * v for k, v in self.slopes.items()})

    def __sub__(self, other: "Log") -> "Log":
        return self + -1 * other


def _by_rows(rows: Sequence[tuple[ArrayLike, ArrayLike]]) -> Sparse:
    """From the columns and the values of each row."""
    columns, values = (np.concatenate([np.empty(0), *(row[part] for row in rows)]) for part in (0, 1))
    return np.cumsum([0, *(np.size(row[0]) for row in rows)]), columns, values


def hidden_names(name: str, count: int) -> list[str]:
    return [f"{name} {index}" for index in range(count)]


class Prior:
    """It starts empty, and the terms of a model add to it."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.names: list[str] = []
        """Of the scores, which are all standard normal."""
        self.free: list[Hyperparameter] = []
        """The hyperparameters among them. The other scores are hidden."""
        self.log_det = Log()
        """The part of ln det Q that is not in a spectrum."""
        self._features: list[tuple[ArrayLike, ArrayLike]] = []
        self._tables: list[Array] = []
        self._table_of: list[int] = []
        self._weights: list[Log] = []
        self._entries: list[tuple[Array, ...]] = []
        self._spectra: list[tuple[Array, Array]] = []

    def _feature(self, scores: ArrayLike, factors: ArrayLike, table: int) -> Log:
        self._features.append((scores, factors))
        self._table_of.append(table)
        return Log(0.0, {len(self._features) - 1: 1.0})

    def _table(self, values: Array) -> int:
        self._tables.append(np.clip(values, -_LARGEST_LOG, _LARGEST_LOG))
        return len(self._tables) - 1

    @np.errstate(all="ignore")
    def log(self, unknown: Unknown, function: Callable[[Array], Array] | None = None) -> Log:
        """The logarithm of a hyperparameter. With `function`, that of a weight: function(value)."""
        if not isinstance(unknown, Hyperparameter):
            return Log(float((function or np.log)(np.asarray(unknown))))
        if unknown.name not in self.names:
            self.names.append(unknown.name)
            self.free.append(unknown)
        score = [self.names.index(unknown.name)]
        if function is None and unknown.is_log_normal:
            return self._feature(score, [unknown.spread], -1) + float(np.log(unknown.median))
        return self._feature(score, [1.0], self._table((function or np.log)(unknown.value(TABLE))))

    def hidden(self, name: str, mixing: Array, table: Array) -> list[Log]:
        """Add scores z, one for each column of `mixing`. Returns a function on `TABLE` of mixing @ z."""
        scores, number = len(self.names) + np.arange(mixing.shape[1]), self._table(table)
        self.names += hidden_names(name, len(scores))
        return [self._feature(scores, row, number) for row in mixing]

    def weights(self, logs: Sequence[Log]) -> Array:
        """The numbers by which `add` and `add_spectrum` know these weights."""
        self._weights += logs
        return np.arange(len(self._weights) - len(logs), len(self._weights)) + 1

    def add(self, weights: ArrayLike, rows: ArrayLike, columns: ArrayLike, values: ArrayLike) -> None:
        """Add weight * value to entries of Q on or below its diagonal."""
        self._entries.append(tuple(map(np.ravel, np.broadcast_arrays(weights, rows, columns, values))))

    def add_independent(self, first: int, sds: Array, factor: Log | None = None) -> None:
        """Coefficients from `first` on, with these sds times a common factor."""
        log, places = -2 * (factor or Log()), first + np.arange(len(sds))
        self.add(self.weights([log]), places, places, sds**-2.0)
        self.log_det += len(sds) * log + float(-2 * np.log(sds).sum())

    def add_spectrum(self, weights: Array, factors: Array) -> None:
        """ln det Q gains the sum of ln(factors @ weights), for factors (eigenvalue, weight)."""
        self._spectra.append((np.broadcast_to(weights, factors.shape), factors))

    def entries(self) -> tuple[Array, ...]:
        """All that `add` was given: weights, rows, columns and values."""
        return tuple(np.concatenate(parts) for parts in zip(*self._entries, strict=True))

    def features(self) -> tuple[Sparse, Array, Array]:
        """Their sums of scores, the table of each, and the tables."""
        return _by_rows(self._features), np.array(self._table_of), np.array(self._tables)

    def logs(self, further: Log) -> tuple[Sparse, Array]:
        """Slopes and constants: of the potential's linear term, with `further`, and then of each weight."""
        logs = [further - 0.5 * self.log_det, *self._weights]
        slopes = _by_rows([(list(log.slopes), list(log.slopes.values())) for log in logs])
        return slopes, np.array([log.constant for log in logs])

    def spectrum(self) -> Sparse:
        lengths = [np.full(len(factors), factors.shape[1]) for _, factors in self._spectra]
        weights, factors = ([pair[part].ravel() for pair in self._spectra] for part in (0, 1))
        return np.cumsum(np.concatenate([[0], *lengths])), *map(_joined, (weights, factors))  # type: ignore[return-value]


def _joined(parts: list[Array]) -> Array:
    return np.concatenate([np.empty(0), *parts])
