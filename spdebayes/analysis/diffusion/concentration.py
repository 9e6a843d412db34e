"""Nickl and Soehl's Bernstein inequalities for S(f) = sum_(i < n) (f(X_i) - mu(f)), checked by simulation.

For one function, with |f|_2 the norm in L2(mu), some kappa gives

    P(|S| > x) <= kappa exp(-min(x**2 / (n |f|_2**2), x / (ln n |f|_inf)) / kappa).

For a class of dimension d, with V**2 = kappa n sup |f|_2**2 and U = kappa ln n sup |f|_inf,

    P(sup |S| > 18 (V sqrt(d + x) + U (d + x))) <= 2 kappa exp(-x).
"""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from spdebayes.analysis.diffusion import arguments
from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.core.limits import MAX_CHAINS, MAX_ROWS
from spdebayes.core.results import PRIVATE, Result
from spdebayes.core.roots import crossing
from spdebayes.engine.streams import child
from spdebayes.engine.threads import each, thread_count
from spdebayes.models.diffusion.piecewise import Function, quadrature
from spdebayes.models.diffusion.process import Process
from spdebayes.models.diffusion.simulate import Simulator

MAX_TOTAL_STEPS = 10**10
CHAINING_CONSTANT = 18.0
_BLOCK = 1 << 17
_SHOWN_TAILS = (0.5, 0.1, 0.01, 0.001)


@dataclass(frozen=True, repr=False)
class Tail(Result):
    probability: float
    level: float
    """What the simulated sums exceed with that probability."""
    bound: float
    """What the inequality allows them to."""


@dataclass(frozen=True, repr=False, eq=False)
class Bernstein(Result):
    kappa: float
    """The least for which the inequality holds at every x, on the simulated sums."""
    kappa_se: float
    variance: float
    """Of S, divided by n."""
    variance_se: float
    exact_variance: float
    """The same from the spectrum, for paths begun in equilibrium."""
    limit_variance: float
    """As n grows: sum_j <f, u_j>**2 (1 + e_j) / (1 - e_j), with e_j = exp(-k_j lag)."""
    tails: tuple[Tail, ...]
    sums: Array = field(metadata=PRIVATE)


@dataclass(frozen=True, repr=False, eq=False)
class Supremum(Result):
    dimension: int
    kappa: float
    v: float
    u: float
    least_constant: float
    """The least that could stand in place of 18, on the simulated suprema."""
    holds: bool
    tails: tuple[Tail, ...]
    suprema: Array = field(metadata=PRIVATE)


@dataclass(frozen=True, eq=False)
class _Sample:
    """Some functions on a fine rule for mu, and their sums over simulated paths."""

    n: int
    nodes: Array
    mass: Array
    values: Array
    """(node, function)."""
    sums: Array
    """(path, function)."""

    def least_kappa(self, direction: Array) -> tuple[float, float]:
        """For one combination of the functions, with the standard error of the tail that decides it."""
        f, x = self.values @ direction, np.sort(np.abs(self.sums @ direction))[::-1]
        exponent = np.minimum(x**2 / (self.n * self.mass @ f**2), x / (math.log(self.n) * np.abs(f).max()))
        tail = np.arange(1, len(x) + 1) / len(x)

        def slack(log_kappa: Array) -> Array:
            return log_kappa[:, None] - np.exp(-log_kappa)[:, None] * exponent - np.log(tail)

        log_kappa = crossing(lambda trial: slack(trial).min(1), -1.0, math.log(3 * (exponent[0] + 1)))
        kappa, tight = math.exp(log_kappa), slack(np.array([log_kappa])).argmin()
        return kappa, math.sqrt((1 - tail[tight]) / (tight + 1)) * kappa / (1 + exponent[tight] / kappa)


def _simulate(
    process: Process,
    lag: float,
    functions: Sequence[Function],
    n: int,
    paths: int,
    start: float | None,
    seed: int,
    threads: int | None,
) -> _Sample:
    n, paths = arguments.whole("n", n, 2, MAX_ROWS), arguments.whole("paths", paths, 10, MAX_CHAINS)
    if n * paths > MAX_TOTAL_STEPS:
        raise InputError(
            f"{n * paths:.3g} steps are past the limit of {MAX_TOTAL_STEPS:.0e}; ask for fewer paths"
        )
    root = np.random.SeedSequence(arguments.whole("seed", seed, 0, 2**53))
    # Many cells of low order, so that the mean of an indicator function is right too.
    nodes, weights = quadrature(1 << 16, 2, process.interval)
    mass, values = weights * process.density(nodes), np.column_stack([f(nodes) for f in functions])
    if not np.ptp(values, axis=0).any():
        raise InputError(
            "f is constant, so its centred sum is 0; give a function that varies on the interval"
        )
    simulator, sums = Simulator(process, arguments.positive("lag", lag)), np.empty((paths, len(functions)))
    count, lock = max(1, _BLOCK // n), threading.Lock()

    def fill(block: int) -> None:
        part = sums[block * count : (block + 1) * count]
        x = simulator.paths(len(part), n - 1, np.random.default_rng(child(root, block)), start)
        with lock:  # a user's function may hold state
            for column, f in zip(part.T, functions, strict=True):
                column[:] = f(x.ravel()).reshape(x.shape).sum(1)

    each(fill, -(-paths // count), thread_count(threads))
    return _Sample(n, nodes, mass, values, sums - n * (mass @ values))


def _tails(sizes: Array, bounds: Array) -> tuple[Tail, ...]:
    """The rows that at least ten paths stand behind."""
    rows = zip(_SHOWN_TAILS, bounds, strict=True)
    return tuple(Tail(p, float(np.quantile(sizes, 1 - p)), float(x)) for p, x in rows if p * len(sizes) >= 10)


def bernstein(
    process: Process,
    lag: float,
    f: Function | str,
    n: int,
    *,
    paths: int = 10_000,
    start: float | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Bernstein:
    """The least kappa for a bounded function, or a formula in x. Paths begin in equilibrium or at `start`."""
    spectrum = process.spectrum(arguments.positive("lag", lag))
    sample = _simulate(process, lag, [arguments.function("f", f)], n, paths, start, seed, threads)
    n, mass, values, sums = sample.n, sample.mass, sample.values[:, 0], sample.sums[:, 0]
    kappa, kappa_se = sample.least_kappa(np.ones(1))
    exponents = kappa * np.log(kappa / np.array(_SHOWN_TAILS))
    gaussian = np.sqrt(exponents * n * (mass @ values**2))
    poisson = exponents * math.log(n) * np.abs(values).max()

    centred, count = values - mass @ values, max(2, spectrum.alive(lag))
    # Eigenfunctions are smooth, so the fine rule is pooled before they are evaluated.
    pooled, centres = (mass * centred).reshape(-1, 16).sum(1), sample.nodes.reshape(-1, 16).mean(1)
    squares = (pooled @ spectrum.eigenfunctions(centres, count))[1:] ** 2
    rates = lag * spectrum.rates[1:count]
    memory = 2 * squares * np.exp(-rates) / -np.expm1(-rates)
    limit, deviations = mass @ centred**2 + memory.sum(), (sums - sums.mean()) ** 2 / n
    return Bernstein(
        kappa=kappa,
        kappa_se=kappa_se,
        variance=float(deviations.sum() / (len(sums) - 1)),
        variance_se=float(deviations.std() / math.sqrt(len(sums))),
        exact_variance=float(limit - memory @ (np.expm1(-n * rates) / np.expm1(-rates)) / n),
        limit_variance=float(limit),
        tails=_tails(np.abs(sums), np.maximum(gaussian, poisson)),
        sums=sums,
    )


def bernstein_supremum(
    process: Process,
    lag: float,
    functions: Sequence[Function | str],
    n: int,
    *,
    kappa: float | None = None,
    paths: int = 10_000,
    start: float | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Supremum:
    """Check the inequality for the class of all combinations f of these functions with |f|_2 <= 1.

    By default kappa is the largest that `bernstein` finds for the functions and for the principal axes
    of their sums.
    """
    if isinstance(functions, str) or callable(functions) or not len(functions):
        raise InputError("functions must be a list of one or more functions, or formulas in x")
    kappa = None if kappa is None else arguments.positive("kappa", kappa)
    checked = [arguments.function(f"functions[{i}]", f) for i, f in enumerate(functions)]
    sample = _simulate(process, lag, checked, n, paths, start, seed, threads)
    gram = sample.values.T @ (sample.mass[:, None] * sample.values)
    scale = np.divide(1, np.sqrt(gram.diagonal()), out=np.zeros(len(gram)), where=gram.diagonal() > 0)
    squares, axes = np.linalg.eigh(gram * np.outer(scale, scale))
    spanned = squares > 1e-12
    whiten, dimension = scale[:, None] * axes[:, spanned] / np.sqrt(squares[spanned]), int(spanned.sum())
    # In an orthonormal basis, a supremum over the unit ball is a Euclidean norm.
    standard = sample.sums @ whiten
    suprema = np.linalg.norm(standard, axis=1)
    if kappa is None:
        directions = [*np.diag(scale)[scale > 0], *(whiten @ np.linalg.eigh(standard.T @ standard)[1]).T]
        kappa = max(sample.least_kappa(direction)[0] for direction in directions)
    v = math.sqrt(kappa * sample.n)
    u = kappa * math.log(sample.n) * float(np.linalg.norm(sample.values @ whiten, axis=1).max())

    def level(probability: Array) -> Array:
        size = dimension + np.maximum(np.log(2 * kappa / probability), 0)
        return v * np.sqrt(size) + u * size

    least = float(np.max(np.sort(suprema)[::-1] / level(np.arange(1, len(suprema) + 1) / len(suprema))))
    tails = _tails(suprema, CHAINING_CONSTANT * level(np.array(_SHOWN_TAILS)))
    return Supremum(dimension, kappa, v, u, least, least <= CHAINING_CONSTANT, tails, suprema)
