"""The values of a series at the nodes of a quadrature, under a likelihood in exponential form."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.limits import require_memory
from spdebayes.engine.target import Potential
from spdebayes.kernels import nodes
from spdebayes.kernels.calls import address_of
from spdebayes.kernels.compile import kernel
from spdebayes.kernels.cosines import LEAF, plan
from spdebayes.kernels.mirrored import BLOCK, tables
from spdebayes.kernels.packs import WIDTH
from spdebayes.models.likelihoods.likelihood import ExponentialLikelihood
from spdebayes.models.priors.bases import Basis, Series
from spdebayes.models.priors.cosine_basis import Cosines
from spdebayes.models.priors.quadrature import Quadrature

_ROWS = 1 << 14


@dataclass(frozen=True, eq=False)
class PointValues:
    """The potential that `kernels.nodes` describes."""

    basis: Basis
    rule: Quadrature
    likelihood: ExponentialLikelihood
    mean: float
    statistic: Array
    rows: float = 0.0
    """If positive, the potential holds rows ln S in place of S."""
    level: int = 0
    """Of refinement, which widens the fast transform's splines."""

    @property
    def _cumulant(self) -> int:
        return address_of(type(self.likelihood).CUMULANT, nodes.CUMULANT)

    @cached_property
    def _design(self) -> Array:
        size = 24.0 * len(self.rule.nodes) * self.basis.modes
        require_memory(size, "the design matrix", "use fewer modes, or the cosine basis")
        return self.basis.values(self.rule.nodes)

    @property
    def is_tensor(self) -> bool:
        return bool(self.rule.axes) and isinstance(self.basis, Series)

    @property
    def is_fast(self) -> bool:
        """Whether the fast transform costs less than the product with the design."""
        least = 32 if len(self.basis.domain) == 1 else 200
        is_large = min(self.basis.modes, len(self.rule.nodes) // 2) >= least
        return isinstance(self.basis, Cosines) and is_large and not self.is_tensor

    @property
    def is_dense(self) -> bool:
        return not (self.is_fast or self.is_tensor)

    def fold(self, shift: Array, matrix: Array) -> Potential:
        """The potential of z, where theta = shift + matrix @ z, for a design that is dense anyway."""
        parts = [self._design @ matrix, self._design @ shift, np.array([self.statistic @ shift])]
        return self._potential(nodes.dense, self.statistic @ matrix, self.rule.weights, parts, [])

    def _potential(
        self, route: object, statistic: Array, weights: Array, data: list[Array], layout: list[Array]
    ) -> Potential:
        parts = [np.array([address_of(route), self._cumulant, weights.size]), *map(np.ravel, layout)]
        flat = np.concatenate([[self.mean, self.rows], statistic, *map(np.ravel, [weights, *data])])
        return Potential(flat, np.concatenate(parts, dtype=np.int64))

    @cached_property
    def potential(self) -> Potential:
        basis = self.basis
        if self.is_fast:
            assert isinstance(basis, Cosines)
            return self._potential(nodes.fast, self.statistic, *_transform(basis, self.rule, self.level))
        if self.is_tensor:
            assert isinstance(basis, Series)
            return self._potential(nodes.tensor, self.statistic, *_mirrored(basis, self.rule))
        return self._potential(nodes.dense, self.statistic, self.rule.weights, [self._design], [])

    def sum_at(self, theta: Array) -> Array:
        """(points,): the potential at theta (modes, points) straight from its definition, in blocks."""
        total = np.zeros(theta.shape[1])
        for start in range(0, len(self.rule.nodes), _ROWS):
            part = slice(start, start + _ROWS)
            f = np.ascontiguousarray(self.basis.synthesise(theta.T, self.rule.nodes[part]))
            nodes.add_sums(f, self.rule.weights[part].copy(), total, self.mean, self._cumulant)
        return (self.rows * np.log(total) if self.rows else total) - self.statistic @ theta

    def hessian(self, theta: Array) -> Array:
        x = self.rule.nodes
        f = self.mean + (self._design @ theta if self.is_dense else self.basis.synthesise(theta, x))
        if not self.rows:
            return self.basis.gram(x, self.rule.weights * self.likelihood.curvature(f))
        shares = self.rule.weights * np.exp(f - f.max())
        shares /= shares.sum()
        centre = self.basis.project(x, shares)
        return self.rows * (self.basis.gram(x, shares) - np.outer(centre, centre))


def _mirrored(basis: Series, rule: Quadrature) -> tuple[Array, list[Array], list[Array]]:
    """The weights, data and layout of `nodes.tensor`. A node with no mirror image gets one of no weight."""
    data, seats = list[Array](), []
    for x, (low, high), top in zip(rule.axes, basis.domain, basis.shape, strict=True):
        u, seat = (x - low) / (high - low), 2 * np.arange(len(x))
        if basis.name in ("cosine", "sine") and len(u) % 2 == 0 and np.abs(u + u[::-1] - 1).max() < 1e-11:
            u, seat = u[: len(u) // 2], np.minimum(seat, seat[::-1] + 1)
        data += tables(basis.axis(u, top))
        seats.append(seat)
    rows, columns, p, q = (
        -(-n // BLOCK) * BLOCK for n in [*(seat.max() + 1 for seat in seats), *basis.shape]
    )
    weights, depths = np.zeros((rows, columns)), np.zeros(q, np.int64)
    weights[np.ix_(*seats)] = rule.weights.reshape(len(seats[0]), -1)
    first, second = basis.indices
    np.maximum.at(depths, second, first + 1)
    return weights, data, [np.array([rows, p, q, basis.shape[1]]), depths, (second * p + first) * WIDTH]


@kernel
def _stencils(u: Array, size: int, order: int, places: Array) -> tuple[Array, Array]:
    """(points, order) each: the places of the midpoints near u, and their B-splines of an even order."""
    stencils, splines = np.empty((len(u), order), np.int64), np.zeros((len(u), order))
    for j in range(len(u)):
        cell = np.floor(u[j] * size - 0.5)
        splines[j, 0] = 1.0
        for degree in range(1, order):
            for i in range(degree - 1, -1, -1):
                rising = splines[j, i] * (u[j] * size - 0.5 - cell + degree - 1 - i) / degree
                splines[j, i + 1] += rising
                splines[j, i] -= rising
        for i in range(order):
            # Cosines are even about both ends of the domain.
            point = (int(cell) + i + 1 - order // 2) % (2 * size)
            stencils[j, i] = places[min(point, 2 * size - 1 - point)]
    return stencils, splines


@lru_cache(maxsize=4)
def _grid(basis: Cosines, order: int) -> tuple[list[Array], list[Array], list[Array]]:
    """The data and layout of `nodes.fast` that no node affects, and each axis's places in the grid.

    A spline of order r through N midpoints multiplies mode k by sinc(k / 2N)**r, which the scales undo.
    What is left is aliasing, of relative size (k / (2N - k))**r: least for the modes that matter most.
    """
    sizes = np.array([max(2 * LEAF, 1 << (2 * top - 1).bit_length()) for top in basis.shape])
    steps = np.array([(sizes[-1] + 1) * WIDTH, WIDTH][-len(sizes) :])
    scales = basis.norms / np.prod(np.sinc(basis.indices.T / (2 * sizes)), axis=1) ** order
    rows, used = (sizes[0], basis.shape[0]) if len(sizes) == 2 else (1, 1)
    layout = [np.array([rows, sizes[-1], used, order ** len(sizes)]), steps @ basis.indices]
    places = [step * plan(size)[1] for step, size in zip(steps, sizes, strict=True)]
    return [scales, plan(rows)[0], plan(sizes[-1])[0]], layout, places


def _transform(basis: Cosines, rule: Quadrature, level: int) -> tuple[Array, list[Array], list[Array]]:
    """The weights, data and layout of `nodes.fast`."""
    order = nodes.SPAN + 2 * level
    require_memory(48.0 * len(rule.nodes) * order ** len(basis.shape), "the splines", "use fewer rows")
    data, layout, places = _grid(basis, order)
    axes = zip(basis.unit(rule.nodes).T.copy(), places, strict=True)
    (stencils, splines), *second = (_stencils(u, len(axis), order, axis) for u, axis in axes)
    for across, weights in second:
        stencils, splines = stencils[:, :, None] + across[:, None], splines[:, :, None] * weights[:, None]
    return rule.weights, [*data, splines], [*layout, stencils]
