"""A series' values on a regular grid, computed one axis at a time."""

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.target import Potential
from spdebayes.kernels import calls
from spdebayes.kernels.compile import kernel
from spdebayes.models.priors.bases import Series


@kernel
def _product(x: Array, tables: Array, layout: Array, is_transposed: bool) -> Array:
    """The basis on the grid times x (modes, lanes), or its transpose times x (points, lanes).

    `tables` holds each axis's functions at its points. `layout` is the number of axes, the points along each,
    the functions along each, and then every mode's place among all the products of those functions.
    """
    axes, lanes = layout[0], x.shape[1]
    points, functions, places = layout[1 : axes + 1], layout[axes + 1 : 2 * axes + 1], layout[2 * axes + 1 :]
    values, before, start = x, 1, 0
    if not is_transposed:
        values = np.zeros((functions.prod(), lanes))
        for k in range(len(places)):
            for lane in range(lanes):
                values[places[k], lane] = x[k, lane]
    for rows, columns in zip(points, functions):  # noqa: B905
        table = tables[start : start + rows * columns].reshape(rows, columns)
        source = values.reshape(before, rows if is_transposed else columns, -1)
        out = np.empty((before, columns if is_transposed else rows, source.shape[2]))
        for i in range(before):
            if is_transposed:
                np.dot(table.T, source[i], out[i])
            else:
                np.dot(table, source[i], out[i])
        values, before, start = out.reshape(-1, lanes), before * out.shape[1], start + table.size
    return values[places] if is_transposed else values


@kernel
def _on_grid(x: Array, gradient: Array, value: Array, data: Array, layout: Array, flags: int) -> None:
    """The wrapped potential of the values, and of the rows that follow the modes. data: the mean, tables."""
    own, sizes, inner_data, inner_layout = calls.unwrap(data, layout)
    modes = len(sizes) - 2 * sizes[0] - 1
    values = _product(x[:modes], own[1:], sizes, False) + own[0]
    whole = np.concatenate((values, x[modes:]))
    slope = np.empty_like(whole)
    calls.evaluate(whole, slope, value, inner_data, inner_layout, flags)
    if flags & calls.GRADIENT:
        pulled = _product(slope[: len(values)], own[1:], sizes, True)
        for k in range(len(x)):
            for lane in range(x.shape[1]):
                gradient[k, lane] = pulled[k, lane] if k < modes else slope[len(values) + k - modes, lane]


class GridValues:
    """mean + sum_k theta_k phi_k on the product of `axes`, the last running fastest."""

    def __init__(self, basis: Series, axes: list[Array], mean: float) -> None:
        units = [(x - low) / (high - low) for x, (low, high) in zip(axes, basis.domain, strict=True)]
        self.basis, self.mean, self.tables = basis, mean, list(map(basis.axis, units, basis.shape))
        places = np.ravel_multi_index(tuple(basis.indices), basis.shape)
        self._layout = np.array([len(axes), *map(len, axes), *basis.shape, *places], np.int64)
        self._flat = np.concatenate([table.ravel() for table in self.tables])

    def __call__(self, theta: Array) -> Array:
        """(draws, points) from (draws, modes)."""
        return self.mean + _product(np.array(theta.T, float, order="C"), self._flat, self._layout, False).T

    def wrap(self, potential: Potential) -> Potential:
        """From a potential of the values to one of theta."""
        return potential.wrap(_on_grid, [self.mean, self._flat], self._layout.tolist())

    def coefficients(self, values: Array, variance: Array) -> Array:
        """The theta that fits these values. Where several do, the most probable under these variances."""
        gram, sd = np.outer(variance, variance) ** 0.5, np.sqrt(variance)
        for table, index in zip(self.tables, self.basis.indices, strict=True):
            gram *= (table.T @ table)[np.ix_(index, index)]
        pull = _product((values - self.mean).reshape(-1, 1), self._flat, self._layout, True)[:, 0]
        return sd * np.linalg.solve(gram + 1e-13 * np.trace(gram) * np.eye(len(sd)), sd * pull)
