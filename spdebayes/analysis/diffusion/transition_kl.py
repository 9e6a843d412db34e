"""The Kullback-Leibler divergence between two diffusions seen at a lag, and the norms that bound it.

Everything is a double Gauss quadrature of s(x, y) = sqrt(mu(x) mu(y)) q(x, y), the symmetric form of the
transition density. Its spectral sum has only absolute accuracy, and a logarithm needs relative accuracy
where one diffusion often makes jumps that the other seldom does. So s is also built from shorter steps,
by the Chapman-Kolmogorov equation: products of positive matrices reach far into the tails.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from spdebayes.analysis.diffusion import arguments
from spdebayes.analysis.diffusion.generator import inverse_generator_kernel
from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError, UnreliableError
from spdebayes.core.results import Result
from spdebayes.models.diffusion.piecewise import quadrature
from spdebayes.models.diffusion.process import Process

MAX_STEPS = 256
"""The longest interval, in standard deviations of the shortest step."""
_ORDER, _LEAST_STEPS, _BALANCING_PASSES = 6, 16, 12
_NOISE = 1e-11  # of the spectral sum, against its largest value
_RELATIVE, _ABSOLUTE = 1e-4, 1e-10


@dataclass(frozen=True, repr=False)
class Divergence(Result):
    """Moments of log ratios, under the first diffusion in equilibrium."""

    kl: float
    """E ln(p0 / p)(X(0), X(lag)): the divergence of one transition."""
    variance: float
    invariant_kl: float
    """E ln(mu0 / mu)(X(0))."""
    invariant_variance: float

    @property
    def radius(self) -> float:
        """The least epsilon with kl <= epsilon**2 and variance <= 2 epsilon**2."""
        return math.sqrt(max(self.kl, self.variance / 2))


@dataclass(frozen=True, repr=False)
class DivergenceBounds(Result):
    """Up to a constant, each of these is at most the next. Operator norms are Hilbert-Schmidt in L2(mu0)."""

    kl: float
    transition_densities: float
    """|p - p0|**2 in L2(dx dy)."""
    transition_operators: float
    """|P - P0|**2."""
    inverse_generators: float
    """|L^-1 - L0^-1|**2."""
    ratios: tuple[float, ...]
    """Of each to the next."""


def moments(weights: Array, values: Array) -> tuple[float, float]:
    mean = float(np.vdot(weights, values))
    return max(mean, 0.0), float(np.vdot(weights, (values - mean) ** 2))


def _balance(symmetric: Array, weights: Array, root: Array) -> None:
    """Scale s until each row of p sums to 1 on this rule. The rule's error at a kink in a coefficient then
    enters the divergence only at second order. Rows that are lost in rounding stay as they are."""
    scale = np.ones(len(root))
    kept = np.abs(symmetric @ (weights * root) - root) < 0.1 * root
    for _ in range(_BALANCING_PASSES):
        scale[kept] = np.sqrt((scale * root)[kept] / (symmetric @ (scale * weights * root))[kept])
    symmetric *= np.outer(scale, scale)


@dataclass(frozen=True, eq=False)
class Transitions:
    """One diffusion on the nodes of a quadrature rule."""

    nodes: Array
    weights: Array
    density: Array
    symmetric: Array
    """s, or 0 where it is lost in rounding."""
    log_symmetric: Array
    """ln s, or where s is lost the least that is not."""

    @classmethod
    def of(
        cls, process: Process, lag: float, steps: int, level: int = 0, cells: int | None = None
    ) -> "Transitions":
        """From 4**level steps. The interval is at most `steps` standard deviations of the whole lag long."""
        steps, lag = steps << level, lag / 4**level
        nodes, weights = quadrature(steps, _ORDER, process.interval)
        density = process.density(nodes)
        density /= weights @ density
        symmetric = process.spectrum(lag, cells or 3 * steps).ratio_matrix(lag, nodes, nodes)
        symmetric *= np.outer(np.sqrt(density), np.sqrt(density))
        symmetric[symmetric < _NOISE * symmetric.max()] = 0.0
        _balance(symmetric, weights, np.sqrt(density))
        for _ in range(2 * level):
            half = symmetric * np.sqrt(weights)
            symmetric = half @ half.T
        least = symmetric.min(where=symmetric > 0, initial=np.inf)
        return cls(nodes, weights, density, symmetric, np.log(np.maximum(symmetric, least)))

    @cached_property
    def pairs(self) -> Array:
        """The probability of each pair of nodes in equilibrium."""
        root = self.weights * np.sqrt(self.density)
        return self.symmetric * np.outer(root, root)

    def divergence(self, other: "Transitions") -> Divergence:
        invariant = np.log(self.density / other.density)
        transition = self.log_symmetric - other.log_symmetric + (invariant - invariant[:, None]) / 2
        return Divergence(*moments(self.pairs, transition), *moments(self.weights * self.density, invariant))


def steps_across(process: Process, lag: float) -> int:
    """The length of the interval in standard deviations of a step where sigma is least."""
    lower, upper = process.interval
    least = process.sigma(np.linspace(lower, upper, 257)).min()
    steps = max(_LEAST_STEPS, math.ceil((upper - lower) / (least * math.sqrt(lag))))
    if 2 * steps > MAX_STEPS:
        raise InputError(
            f"the interval is {steps} standard deviations of a step long, past the limit of "
            f"{MAX_STEPS // 2}; use a longer lag"
        )
    return steps


def _resolve(truth: Process, other: Process, lag: float) -> tuple[Transitions, Transitions, Divergence]:
    """Shorten the steps and refine the rule until the divergence settles."""
    if tuple(truth.interval) != tuple(other.interval) or truth.periodic != other.periodic:
        raise InputError("the two diffusions must have the same interval, and both or neither be periodic")
    lag = arguments.positive("lag", lag)
    steps = max(steps_across(truth, lag), steps_across(other, lag))
    before = math.inf
    for level in range((MAX_STEPS // steps).bit_length()):
        first, second = (Transitions.of(process, lag, steps, level) for process in (truth, other))
        found = first.divergence(second)
        tolerance = _RELATIVE * found.kl + _ABSOLUTE
        if (
            abs(found.kl - before) <= tolerance
            and first.pairs[second.symmetric == 0].sum() <= tolerance / 100
        ):
            return first, second, found
        before = found.kl
    raise UnreliableError(
        f"the divergence, about {before:.3g}, does not settle: the first diffusion makes jumps that the "
        "second almost never does, or a coefficient is too rough; use a longer lag or nearer diffusions"
    )


def kl_divergence(truth: Process, other: Process, lag: float) -> Divergence:
    """KL(truth, other) of one transition and of the invariant laws, with the log ratios' variances."""
    return _resolve(truth, other, lag)[2]


def kl_bounds(truth: Process, other: Process, lag: float) -> DivergenceBounds:
    """The divergence, and the chain of squared distances that bounds it."""
    first, second, found = _resolve(truth, other, lag)
    weights, root, tilt = first.weights, np.sqrt(first.density), np.sqrt(second.density / first.density)
    # (p - p0) sqrt(mu0(x) / mu0(y)), the kernel of P - P0 once L2(mu0) is mapped onto L2(dx).
    operator = second.symmetric * np.outer(1 / tilt, tilt) - first.symmetric
    own, others = (inverse_generator_kernel(process, first.nodes, first.nodes) for process in (truth, other))
    kernels = (operator * np.outer(1 / root, root), operator, (others * tilt**2 - own) * np.outer(root, root))
    chain = [found.kl, *(float(weights @ kernel**2 @ weights) for kernel in kernels)]
    ratios = tuple(low / high if high else math.nan for low, high in pairwise(chain))
    return DivergenceBounds(chain[0], chain[1], chain[2], chain[3], ratios)
