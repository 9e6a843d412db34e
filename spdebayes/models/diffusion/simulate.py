"""Paths of a diffusion at equally spaced times, without the bias of an Euler scheme."""

import math

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.core.limits import MAX_ROWS, require_memory
from spdebayes.kernels.compile import inline, kernel
from spdebayes.models.diffusion.process import Process

_MOST_STEPS = 100  # beyond this R a table of transitions would need too many cells
_CELLS_PER_STEP = 40  # a step's variance is then too large by 1 / (4 * 40**2) of itself
_DRIFT_CELLS = 1 << 14
_BLOCK = 1 << 20


@kernel
def _jump(table: Array, uniform: Array, path: Array) -> None:
    """Fill paths (path, time) in [0, 1] from their first column. Row i of the table is the distribution
    function of a step from node i; a step starts from one of the two nearest nodes, at random."""
    cells = len(table) - 1
    for p in range(path.shape[0]):
        for i in range(path.shape[1] - 1):
            row, level = table[min(int(path[p, i] * cells + uniform[p, i, 0]), cells)], uniform[p, i, 1]
            low, high = 0, cells
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (middle, high) if row[middle] <= level else (low, middle)
            path[p, i + 1] = (low + (level - row[low]) / (row[high] - row[low])) / cells


@inline
def _fold(z: float, periodic: bool) -> float:
    if 0 <= z <= 1:
        return z
    return z % 1.0 if periodic else abs((z + 1) % 2.0 - 1)


@inline
def _lookup(table: Array, z: float) -> float:
    position = z * (len(table) - 1)
    cell = min(int(position), len(table) - 2)
    return table[cell] + (position - cell) * (table[cell + 1] - table[cell])


@kernel
def _integrate(drift: Array, noise: Array, periodic: bool, path: Array) -> None:
    """Fill paths (path, time) in [0, 1] by Heun's scheme for additive noise (path, time, substep),
    which has weak order 2. `drift` is tabulated, times the length of a substep."""
    for p in range(path.shape[0]):
        z = path[p, 0]
        for i in range(path.shape[1] - 1):
            for kick in noise[p, i]:
                before = _lookup(drift, z)
                after = _lookup(drift, _fold(z + before + kick, periodic))
                z = _fold(z + (before + after) / 2 + kick, periodic)
            path[p, i + 1] = z


class Simulator:
    """Draws from the tabulated transition law; or, at a short lag, small steps of second order."""

    def __init__(self, process: Process, lag: float) -> None:
        self.process, self.lag = process, lag
        self._tabulated = process.steps(lag) <= _MOST_STEPS
        self._coordinate = process.mesh if self._tabulated else process.lamperti / process.lamperti.end
        cells = max(1024, int(_CELLS_PER_STEP * process.steps(lag))) if self._tabulated else _DRIFT_CELLS
        self._grid = np.linspace(0, 1, cells + 1)
        edges = self._coordinate.inverse(self._grid)
        centres = (edges[1:] + edges[:-1]) / 2
        mass = process.density(centres) * np.diff(edges)
        self._edges, self._invariant = edges, np.r_[0, np.cumsum(mass)] / mass.sum()
        if self._tabulated:
            self._table = np.zeros((cells + 1, cells + 1))
            ratio = process.spectrum(lag).ratio_matrix(lag, edges, centres)
            np.cumsum(np.maximum(ratio, 0, out=ratio) * mass, 1, out=self._table[:, 1:])
            self._table /= self._table[:, -1:].copy()
        else:
            drift = process.lamperti_drift(edges) * lag / process.lamperti.end
            stiffness = np.abs(np.diff(drift) * cells)[mass > 1e-12 * mass.max()].max()
            self._substeps = int(np.clip(math.ceil(stiffness / 0.01), 4, 1000))
            self._table = drift / self._substeps

    def paths(self, count: int, n: int, rng: np.random.Generator, start: float | None = None) -> Array:
        """(count, n + 1): independent paths of n steps, in equilibrium unless `start` is given."""
        if not (count >= 1 and n >= 0 and count % 1 == n % 1 == 0):
            raise InputError(f"cannot simulate {count} path(s) of {n} step(s); give positive whole numbers")
        count, n = int(count), int(n)
        if count * n > MAX_ROWS:
            raise InputError(f"{count * n} steps are past the limit of {MAX_ROWS}; simulate fewer")
        require_memory(48.0 * count * n, "the simulated series", "simulate fewer steps")
        path = np.empty((count, n + 1))
        equilibrium = np.interp(rng.random(count), self._invariant, self._grid)
        path[:, 0] = equilibrium if start is None else self._coordinate(self.process.inside(start))
        block = max(1, _BLOCK // (count * (2 if self._tabulated else self._substeps)))
        for first in range(0, n, block):
            part = path[:, first : first + block + 1]
            shape = (count, part.shape[1] - 1)
            if self._tabulated:
                _jump(self._table, rng.random((*shape, 2)), part)
            else:
                sd = 1 / (self.process.steps(self.lag) * math.sqrt(self._substeps))
                noise = rng.normal(0, sd, (*shape, self._substeps))
                _integrate(self._table, noise, self.process.periodic, part)
        return np.interp(path, self._grid, self._edges)

    def path(self, n: int, rng: np.random.Generator, start: float | None = None) -> Array:
        """(n + 1,): X(0), X(lag), ..., X(n lag)."""
        return self.paths(1, n, rng, start)[0]
