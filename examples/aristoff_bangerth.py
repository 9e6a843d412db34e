"""The elliptic inverse problem of Aristoff and Bangerth (SIAM Review 65, 2023) as a user's model.

Solve -div(a grad u) = 10 on the unit square, with u = 0 on its edge, by bilinear elements on a 32 x 32 mesh.
The coefficient a is constant on each of 8 x 8 cells (x runs fastest), and u is observed at 13 x 13 points
(y runs fastest) with noise of sd 0.05. The unknowns here are ln a, whose prior is N(4, 2**2).

    spdebayes run examples/aristoff_bangerth.toml -o pde.h5

Two things make it fast. A cell's nine inner nodes are eliminated once and for all, since a only scales its
matrix; that leaves 385 unknowns. And the function is batched: one sparse Cholesky factorisation runs on a
whole tile of chains, which lie along the last axis and fill the processor's vectors.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numba import njit

import spdebayes

CELLS, FINE, SENSORS, NOISE = 8, 4, 13, 0.05
SIDE = CELLS * FINE
jit = njit(cache=True, nogil=True, fastmath={"contract"}, error_model="numpy")


class Mesh(NamedTuple):
    """Index tables. The factor is stored column by column, each with its diagonal first."""

    starts: np.ndarray  # where each column starts
    rows: np.ndarray  # the row of each entry
    updates: np.ndarray  # (entry, four pairs of entries): subtract the four products from the entry
    due: np.ndarray  # where the updates start that each finished column allows
    stiffness: np.ndarray  # (entry, cell, row, column), each with one of stiffness_weights
    stiffness_weights: np.ndarray
    load: np.ndarray
    sensors: np.ndarray  # (sensor, node), each with one of sensor_weights
    sensor_weights: np.ndarray
    homes: np.ndarray  # the cell of each sensor
    bubbles: np.ndarray  # what the load inside that cell adds to the sensor when a = 1


def condensed_cell() -> tuple[np.ndarray, ...]:
    """A cell with a = 1: its rim nodes, their matrix and load, and u = extension @ u[rim] + bubble."""
    difference = np.diff(np.eye(FINE + 1), axis=0)
    stiffness = difference.T @ difference
    mass = np.abs(difference.T) @ np.abs(difference) / 4 + stiffness / 12
    matrix = np.kron(stiffness, mass) + np.kron(mass, stiffness)
    load = 10 / SIDE**2 * np.kron(mass, mass).sum(1)
    nodes = np.array(list(np.ndindex(FINE + 1, FINE + 1)))
    inner = (nodes % FINE > 0).all(1)
    inverse = np.linalg.inv(matrix[inner][:, inner])
    extension, bubble = np.eye(len(nodes))[:, ~inner], np.zeros(len(nodes))
    extension[inner], bubble[inner] = -inverse @ matrix[inner][:, ~inner], inverse @ load[inner]
    return nodes[~inner], extension.T @ matrix @ extension, load @ extension, extension, bubble


def dissect(nodes: np.ndarray) -> np.ndarray:
    """Nested dissection, for a sparse factor: each half of the nodes, then the line between them."""
    if not len(nodes):
        return nodes
    along = nodes[:, np.ptp(nodes, axis=0).argmax()]
    side = np.sign(2 * along - along.min() - along.max())
    if np.ptp(nodes, axis=0).min() == 0:
        return nodes
    return np.concatenate([dissect(nodes[side < 0]), dissect(nodes[side > 0]), nodes[side == 0]])


def plan_factor(pattern: np.ndarray) -> tuple[np.ndarray, ...]:
    """Where the Cholesky factor of a matrix with this pattern is not zero, and the updates that make it."""
    for j in range(len(pattern)):
        below = j + np.flatnonzero(pattern[j:, j])
        pattern[np.ix_(below, below)] = True
    columns, rows = np.nonzero(np.triu(pattern))
    entry = np.full((len(pattern), len(pattern) + 1), len(rows))  # the entry past the last one stays zero
    entry[rows, columns] = np.arange(len(rows))
    groups = []
    for i, j in zip(rows, columns, strict=True):
        shared = np.flatnonzero(pattern[i, :j] & pattern[j, :j]).tolist()
        shared = [-1] * (-len(shared) % 4) + shared
        groups += [(i, j, *shared[k : k + 4]) for k in range(0, len(shared), 4)]
    i, j, k = np.split(np.array(sorted(groups, key=lambda group: group[-1])), [1, 2], axis=1)
    edges = np.arange(len(pattern) + 1)
    updates = np.hstack([entry[i, j], entry[i, k], entry[j, k]])
    return entry, np.searchsorted(columns, edges), rows, updates, np.searchsorted(k[:, -1], edges)


@cache
def mesh() -> Mesh:
    rim, matrix, cell_load, extension, bubble = condensed_cell()
    nodes = np.array(list(np.ndindex(SIDE - 1, SIDE - 1))) + 1
    nodes = dissect(nodes[(nodes % FINE == 0).any(1)])
    number = np.full((SIDE + 1, SIDE + 1), -1)  # -1 on the square's edge
    number[*nodes.T] = np.arange(len(nodes))
    corners = FINE * np.array(list(np.ndindex(CELLS, CELLS)))[:, ::-1]
    owned = number[*(corners[:, None] + rim).transpose(2, 0, 1)]
    load = np.bincount(owned[owned >= 0], np.broadcast_to(cell_load, owned.shape)[owned >= 0])

    cell, first, second = np.nonzero((owned[:, :, None] >= owned[:, None]) & (owned[:, None] >= 0))
    row, column = owned[cell, first], owned[cell, second]
    pattern = np.zeros((len(nodes), len(nodes)), bool)
    pattern[row, column] = True
    entry, *factor = plan_factor(pattern)
    stiffness = np.column_stack([entry[row, column], cell, row, column])

    places = (np.array(list(np.ndindex(SENSORS, SENSORS))) + 1) * SIDE / (SENSORS + 1)
    homes = (places // FINE).astype(int) @ [1, CELLS]
    hats = np.maximum(0, 1 - np.abs(places[..., None] % FINE - np.arange(FINE + 1)))
    hats = (hats[:, 0, :, None] * hats[:, 1, None]).reshape(len(places), -1)
    weights = hats @ extension
    sensor, node = np.nonzero((weights != 0) & (owned[homes] >= 0))
    sensors = np.column_stack([sensor, owned[homes[sensor], node]])
    # Unsigned indices spare Numba a test for negative ones at every use.
    *factor, stiffness, sensors = (np.array(t, np.uint32, order="C") for t in (*factor, stiffness, sensors))
    observation = sensors, weights[sensor, node], homes, hats @ bubble
    return Mesh(*factor, stiffness, matrix[first, second], load, *observation)


@jit
def factorise(a: np.ndarray, mesh: Mesh) -> np.ndarray:
    """The Cholesky factor (entry, chain) for coefficients (cell, chain), with its diagonal inverted."""
    chains, updates, stiffness = a.shape[1], mesh.updates, mesh.stiffness
    factor, total = np.zeros((len(mesh.rows) + 1, chains)), np.empty(chains)
    for t, weight in enumerate(mesh.stiffness_weights):
        entry, cell = stiffness[t, 0], stiffness[t, 1]
        for c in range(chains):
            factor[entry, c] += weight * a[cell, c]
    for j in range(len(mesh.load)):
        for c in range(chains):
            total[c] = factor[mesh.starts[j], c] ** -0.5
            factor[mesh.starts[j], c] = 1.0
        for entry in range(mesh.starts[j], mesh.starts[j + 1]):
            for c in range(chains):
                factor[entry, c] *= total[c]
        for t in range(mesh.due[j], mesh.due[j + 1]):
            entry, p0, p1, p2, p3 = updates[t, 0], updates[t, 1], updates[t, 2], updates[t, 3], updates[t, 4]
            q0, q1, q2, q3 = updates[t, 5], updates[t, 6], updates[t, 7], updates[t, 8]
            for c in range(chains):
                first = factor[p0, c] * factor[q0, c] + factor[p1, c] * factor[q1, c]
                factor[entry, c] -= first + factor[p2, c] * factor[q2, c] + factor[p3, c] * factor[q3, c]
    return factor


@jit
def solve(factor: np.ndarray, u: np.ndarray, mesh: Mesh) -> None:
    """Overwrite right-hand sides (node, chain) with the solutions."""
    nodes, chains = u.shape
    total = np.empty(chains)
    for j in range(nodes):
        for c in range(chains):
            total[c] = u[j, c] = u[j, c] * factor[mesh.starts[j], c]
        for entry in range(mesh.starts[j] + 1, mesh.starts[j + 1]):
            row = mesh.rows[entry]
            for c in range(chains):
                u[row, c] -= factor[entry, c] * total[c]
    for j in range(nodes - 1, -1, -1):
        for c in range(chains):
            total[c] = u[j, c]
        for entry in range(mesh.starts[j] + 1, mesh.starts[j + 1]):
            row = mesh.rows[entry]
            for c in range(chains):
                total[c] -= factor[entry, c] * u[row, c]
        for c in range(chains):
            u[j, c] = total[c] * factor[mesh.starts[j], c]


@jit
def forward(a: np.ndarray, mesh: Mesh) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The observations (sensor, chain), with the solution and the factor that gave them."""
    chains = a.shape[1]
    factor, u = factorise(a, mesh), np.empty((len(mesh.load), chains))
    for j, load in enumerate(mesh.load):
        u[j] = load
    solve(factor, u, mesh)
    z = np.empty((len(mesh.homes), chains))
    for sensor, cell in enumerate(mesh.homes):
        for c in range(chains):
            z[sensor, c] = mesh.bubbles[sensor] / a[cell, c]
    for t, weight in enumerate(mesh.sensor_weights):
        sensor, node = mesh.sensors[t, 0], mesh.sensors[t, 1]
        for c in range(chains):
            z[sensor, c] += weight * u[node, c]
    return z, u, factor


@jit
def log_likelihood(log_a: np.ndarray, data: np.ndarray, *tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values (chain,) and gradients (chain, cell). With K u = f and K v = dvalue/du, dvalue = -v' dK u."""
    mesh, a = Mesh(*tables), np.exp(log_a.T.copy())
    chains = a.shape[1]
    z, u, factor = forward(a, mesh)
    value, slope, v = np.zeros(chains), np.zeros_like(a), np.zeros_like(u)
    for sensor, cell in enumerate(mesh.homes):
        for c in range(chains):
            misfit = data[sensor] - z[sensor, c]
            value[c] -= misfit**2 / (2 * NOISE**2)
            z[sensor, c] = misfit / NOISE**2
            slope[cell, c] -= z[sensor, c] * mesh.bubbles[sensor] / a[cell, c] ** 2
    for t, weight in enumerate(mesh.sensor_weights):
        sensor, node = mesh.sensors[t, 0], mesh.sensors[t, 1]
        for c in range(chains):
            v[node, c] += weight * z[sensor, c]
    solve(factor, v, mesh)
    for t, weight in enumerate(mesh.stiffness_weights):
        cell, i, j = mesh.stiffness[t, 1], mesh.stiffness[t, 2], mesh.stiffness[t, 3]
        share = weight / 2 if i == j else weight
        for c in range(chains):
            slope[cell, c] -= share * (v[i, c] * u[j, c] + v[j, c] * u[i, c])
    return value, (slope * a).T


def observe(a: np.ndarray) -> np.ndarray:
    """The 169 observations for 64 coefficients."""
    return forward(a.reshape(-1, 1).copy(), mesh())[0][:, 0]


def make(n: None = None, rng: np.random.Generator | None = None, data: str | None = None) -> spdebayes.Model:
    """The model for a file of 169 observations, or else for the benchmark's own coefficient on this mesh."""
    truth = np.ones(CELLS**2)
    truth[[9, 10, 17, 18]], truth[[45, 46, 53, 54]] = 0.1, 10.0
    observed = observe(truth) if data is None else np.loadtxt(data).reshape(SENSORS**2)
    return spdebayes.Model(
        prior=np.full(CELLS**2, 4.0),
        prior_mean=4.0,
        log_likelihood=log_likelihood,
        args=(observed, *mesh()),
        batched=True,
        lanes=32,
        truth=np.log(truth),
        guess=0.0,
    )
