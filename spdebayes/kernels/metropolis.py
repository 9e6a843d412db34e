"""The one Metropolis move behind pCN, infinite-dimensional MALA and split HMC.

A chain is u, with reference law N(0, I). The potential sees y = shift + scale u, and the target is
exp(-J) with J = potential(y) + sum(slope u + curvature u**2 / 2). The rows of `affine` (mode, 4) are
(shift, scale, slope, curvature). The remainder P = J - |u|**2 / 2 is what the reference leaves out.

A step of angle h kicks the momentum p by -tan(h/2) grad P, rotates (u, p) by h, and kicks again; it is
exact if P is linear. pCN is one step without kicks and MALA one step with them. Arrays are (mode, lane).
Energies are (1, lane), or (mode, lane) for a separable potential, whose modes are accepted one by one.
"""

import math

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.kernels import vmath
from spdebayes.kernels.bits import wide_vectors
from spdebayes.kernels.calls import GRADIENT, VALUE, evaluate
from spdebayes.kernels.compile import kernel
from spdebayes.kernels.noise import LANES, fill_normal, fill_uniform, scratch, scratch_tile

DIVERGENT = 1000.0
"""A finite energy error above this is a divergence."""
ACCEPTANCE, DIVERGED, NON_FINITE = range(3)
"""Rows of the tallies: the sum of acceptance probabilities, and two counts."""
_HUGE = 1e150


@kernel
def _place(u: Array, affine: Array, y: Array) -> None:
    wide_vectors()
    for k in range(len(u)):
        shift, scale = affine[k, 0], affine[k, 1]
        for i in range(u.shape[1]):
            y[k, i] = shift + scale * u[k, i]


@kernel
def measure(
    u: Array, force: Array, energy: Array, affine: Array, data: Array, layout: Array, flags: int
) -> None:
    """energy = J(u) if flags has VALUE; force = grad P(u) if it has GRADIENT."""
    wide_vectors()
    modes, lanes = u.shape
    y = scratch_tile(modes, lanes)
    _place(u, affine, y)
    evaluate(y, force, energy, data, layout, flags)
    for k in range(modes):
        scale, slope, curvature = affine[k, 1], affine[k, 2], affine[k, 3]
        if flags & GRADIENT:
            for i in range(lanes):
                force[k, i] = scale * force[k, i] + slope + (curvature - 1) * u[k, i]
        if flags & VALUE:
            total = energy[k if len(energy) > 1 else 0]
            for i in range(lanes):
                total[i] += u[k, i] * (slope + 0.5 * curvature * u[k, i])


@kernel
def _kick(p: Array, force: Array, size: Array, weight: float, fault: Array) -> None:
    """p -= weight size force. A wild force is skipped, so that no potential sees NaN, and spoils `fault`."""
    wide_vectors()
    for k in range(len(p)):
        spoiled = fault[k if len(fault) > 1 else 0]
        for i in range(p.shape[1]):
            tame = abs(force[k, i]) < _HUGE
            p[k, i] -= weight * size[i] * (force[k, i] if tame else 0.0)
            spoiled[i] += 0.0 if tame else abs(force[k, i])


@kernel
def _rotate(u: Array, p: Array, cos: Array, sin: Array, out: Array) -> None:
    wide_vectors()
    for k in range(len(u)):
        for i in range(u.shape[1]):
            position, momentum = u[k, i], p[k, i]
            out[k, i] = cos[i] * position + sin[i] * momentum
            p[k, i] = cos[i] * momentum - sin[i] * position


@kernel
def _add_kinetic(p: Array, sign: float, error: Array) -> None:
    wide_vectors()
    for k in range(len(p)):
        total = error[k if len(error) > 1 else 0]
        for i in range(p.shape[1]):
            total[i] += sign * 0.5 * p[k, i] * p[k, i]


@kernel
def _add_gain(p: Array, before: Array, after: Array, error: Array) -> None:
    """Complete the energy error, which holds minus the first kinetic energy."""
    _add_kinetic(p, 1.0, error)
    for b in range(len(error)):
        for i in range(error.shape[1]):
            error[b, i] += after[b, i] - before[b, i]


@kernel
def propose(
    state: tuple[Array, Array, Array],
    new: tuple[Array, Array, Array],
    p: Array,
    angle: Array,
    steps: int,
    kicks: bool,
    model: tuple[Array, Array, Array],
    error: Array,
) -> None:
    """Integrate from `state` (u, force, energy) to `new`; p is updated and `error` is the gain in energy.

    `angle` is each lane's step, and `model` is (affine, data, layout).
    """
    modes, lanes = p.shape
    size, cos, sin = np.empty(lanes), np.empty(lanes), np.empty(lanes)
    for i in range(lanes):
        t = size[i] = math.tan(angle[i] / 2)
        cos[i], sin[i] = (1 - t * t) / (1 + t * t), 2 * t / (1 + t * t)
    error[:] = 0.0
    _add_kinetic(p, -1.0, error)
    if kicks:
        _kick(p, state[1], size, 1.0, error)
    # Reading and writing one array would fail LLVM's overlap check and lose the vector loop.
    u, spare = state[0], scratch_tile(modes if steps > 1 else 0, lanes)
    for left in range(steps - 1, -1, -1):
        moved = spare if left % 2 else new[0]
        _rotate(u, p, cos, sin, moved)
        u = moved
        measure(
            u,
            new[1],
            new[2],
            model[0],
            model[1],
            model[2],
            (0 if left else VALUE) | (GRADIENT if kicks else 0),
        )
        if kicks:
            _kick(p, new[1], size, 2.0 if left else 1.0, error)
    _add_gain(p, state[2], new[2], error)


@kernel
def leap(
    state: tuple[Array, Array, Array],
    new: tuple[Array, Array, Array],
    p: Array,
    uniform: Array,
    kicks: bool,
    model: tuple[Array, Array, Array],
    error: Array,
) -> None:
    """Like `propose`, a pCN step of pi/4 about a reference 1.5/uniform times as wide, but within the prior.

    Steps about a narrow reference cannot climb out along a heavy tail or cross to another mode; these can.
    """
    error[:] = 0.0
    _add_kinetic(p, -1.0, error)
    for k in range(len(p)):
        prior = max(1.0, model[0][k, 3] ** -0.5)
        for i in range(p.shape[1]):
            width = min(1.5 / uniform[i], prior)
            new[0][k, i] = (state[0][k, i] + width * p[k, i]) * 0.5**0.5
            p[k, i] = (p[k, i] - state[0][k, i] / width) * 0.5**0.5
    measure(new[0], new[1], new[2], model[0], model[1], model[2], VALUE | (GRADIENT if kicks else 0))
    if kicks:
        _kick(p, new[1], uniform, 0.0, error)
    _add_gain(p, state[2], new[2], error)


@kernel
def accept(error: Array, uniform: Array, tallies: Array, record: Array) -> None:
    """The accept rule: turn `uniform` into 1 with probability min(1, exp(-error)), else 0. NaN is refused.

    The last three rows of `record` gain the error if it is accepted, the chance, and any divergence.
    """
    wide_vectors()
    hamiltonian, chances, divergences = record[1], record[2], record[3]
    for b in range(len(error)):
        accepted, diverged, invalid = tallies[ACCEPTANCE, b], tallies[DIVERGED, b], tallies[NON_FINITE, b]
        for i in range(error.shape[1]):
            gain = error[b, i]
            finite = abs(gain) < np.inf
            chance = vmath.exp(-gain if gain > 0 else 0.0) if finite else 0.0
            uniform[b, i] = 1.0 if uniform[b, i] <= chance else 0.0
            accepted[i] += chance
            diverged[i] += 1.0 if finite & (gain > DIVERGENT) else 0.0
            invalid[i] += 0.0 if finite else 1.0
            hamiltonian[i] += gain if uniform[b, i] > 0 else 0.0
            chances[i] += chance
            divergences[i] += 1.0 if finite & (gain > DIVERGENT) else 0.0


@kernel
def _add_rows(rows: Array, total: Array) -> None:
    wide_vectors()
    for b in range(len(rows)):
        for i in range(len(total)):
            total[i] += rows[b, i]


@kernel
def _select(chosen: Array, new: Array, old: Array) -> None:
    wide_vectors()
    for k in range(len(old)):
        row = chosen[k if len(chosen) > 1 else 0]
        for i in range(old.shape[1]):
            proposed, kept = new[k, i], old[k, i]
            old[k, i] = proposed if row[i] > 0 else kept


@kernel
def move(
    streams: Array,
    state: tuple[Array, Array, Array],
    model: tuple[Array, Array, Array],
    rule: tuple[float, float, int, bool, bool, bool],
    tallies: Array,
    path: Array,
    statistics: Array,
) -> None:
    """Make one move for each entry of `path` (move, mode, lane), which receives y.

    `statistics` (move, 4, lane) receive J, the Hamiltonian, the chance of acceptance (for a separable
    potential, its mean over the modes), and 1 if the move diverged.

    `rule` is (step, jitter, steps, kicks, flips, leaps). A chain's angle is step * U(1 - jitter, 1 + jitter).
    With leaps, a `leap` follows, which is not tallied. With flips, for a target that is even in every
    coordinate, signs are then drawn afresh.
    """
    wide_vectors()
    u, force, energy = state
    step, jitter, steps, kicks, flips, leaps = rule
    (modes, lanes), parts = u.shape, len(energy)
    new = scratch_tile(modes, lanes), scratch_tile(modes, lanes), scratch_tile(parts, lanes)
    noise, uniform, error = scratch(u.size), scratch(energy.size + lanes), scratch_tile(parts, lanes)
    uniform = uniform[: -(-(energy.size + lanes) // LANES) * LANES]
    p = noise[: u.size].reshape(modes, lanes)
    chosen, angle = uniform[: energy.size].reshape(parts, lanes), uniform[energy.size : energy.size + lanes]
    uncounted = np.zeros((3, parts if leaps else 0, lanes))
    spare = np.zeros((4, lanes))
    for j in range(len(path)):
        record = statistics[j]
        record[:] = 0.0
        for leaping in range(2 if leaps else 1):
            fill_normal(streams, noise)
            fill_uniform(streams, uniform)
            if leaping:
                leap(state, new, p, angle, kicks, model, error)
            else:
                for i in range(lanes):
                    angle[i] = step * (1 + jitter * (2 * angle[i] - 1))
                _add_kinetic(p, 1.0, record[1:2])
                _add_rows(energy, record[1])
                propose(state, new, p, angle, steps, kicks, model, error)
            accept(error, chosen, uncounted if leaping else tallies, spare if leaping else record)
            _select(chosen, new[0], u)
            _select(chosen, new[2], energy)
            if kicks:
                _select(chosen, new[1], force)
        if flips:
            fill_uniform(streams, noise)
            for k in range(modes):
                for i in range(lanes):
                    sign = 1.0 if p[k, i] > 0.5 else -1.0
                    u[k, i] *= sign
                    force[k, i] *= sign
        _place(u, model[0], path[j])
        _add_rows(energy, record[0])
        for i in range(lanes):
            record[2, i] /= parts
            record[3, i] = 1.0 if kicks and record[3, i] > 0 else 0.0


@kernel
def no_potential(_x: Array, gradient: Array, value: Array, _data: Array, _layout: Array, _flags: int) -> None:
    gradient[:] = 0.0
    value[:] = 0.0


@kernel
def path_room(moves: int, modes: int, lanes: int) -> tuple[Array, Array]:
    """Room for the `path` and `statistics` of `move`."""
    return scratch_tile(moves * modes, lanes).reshape(moves, modes, lanes), np.empty((moves, 4, lanes))
