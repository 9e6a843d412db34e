"""The inverse of the generator L f = (a f')' / mu, a = sigma**2 mu / 2, on functions of mean zero.

With F the distribution function of mu, and between reflecting walls,

    (L^-1 f)(x) = int K(x, z) f(z) mu(z) dz,
    K(x, z) = -int (1[x <= t] - F(t)) (1[z <= t] - F(t)) / a(t) dt.

On a circle a constant flux is added, so that L^-1 f is periodic. No eigenvalue problem is solved here.
"""

import numpy as np
from numpy.typing import ArrayLike

from spdebayes.analysis.diffusion.arguments import function, inside
from spdebayes.core.arrays import Array
from spdebayes.core.limits import require_memory
from spdebayes.models.diffusion.piecewise import Function, Piecewise
from spdebayes.models.diffusion.process import Process


def _below(process: Process, integrand: Function) -> Piecewise:
    """The integral from the lower end to x."""
    return Piecewise.of(integrand, process.interval).integral()


def _above(process: Process, integrand: Function) -> Function:
    """The integral from x to the upper end. The whole less `_below` would lose it where mu is tiny."""
    mirror = sum(process.interval)
    mirrored = _below(process, lambda t: integrand(mirror - t))
    return lambda x: mirrored(mirror - x)


def _resistance(process: Process) -> Function:
    """1 / a."""
    return lambda t: 2 / (process.sigma(t) ** 2 * process.density(t))


def inverse_generator_kernel(process: Process, x: ArrayLike, z: ArrayLike) -> Array:
    """K for every x (rows) and every z (columns). It equals -sum_(j >= 1) u_j(x) u_j(z) / k_j."""
    x, z = inside("x", x, process.interval).ravel(), inside("z", z, process.interval).ravel()
    require_memory(32.0 * len(x) * len(z), "the kernel", "give fewer points")
    resistance = _resistance(process)
    left, right = _below(process, process.density), _above(process, process.density)
    before = _below(process, lambda t: left(t) ** 2 * resistance(t))
    between = _below(process, lambda t: left(t) * right(t) * resistance(t))
    after = _above(process, lambda t: right(t) ** 2 * resistance(t))
    as_lower, as_upper = (lambda t: -between(t) - before(t)), (lambda t: between(t) - after(t))
    kernel = np.where(x[:, None] <= z, as_lower(x)[:, None] + as_upper(z), as_upper(x)[:, None] + as_lower(z))
    if process.periodic:
        rising = _above(process, lambda t: right(t) * resistance(t))
        falling = _below(process, lambda t: left(t) * resistance(t))
        kernel += np.outer(rising(x) - falling(x), rising(z) - falling(z)) / _below(process, resistance).end
    return kernel


def inverse_generator(process: Process, f: Function | str, x: ArrayLike) -> Array:
    """At x, the solution v of L v = f - mu(f) with mu(v) = 0. `f` is a function on arrays or a formula."""
    given, resistance = function("f", f), _resistance(process)
    mean = _below(process, lambda t: given(t) * process.density(t)).end

    def source(t: Array) -> Array:
        return (given(t) - mean) * process.density(t)

    share, left, right = _below(process, process.density), _below(process, source), _above(process, source)

    def slope(t: Array) -> Array:
        return np.where(share(t) < 0.5, left(t), -right(t)) * resistance(t)

    flux = _below(process, slope).end / _below(process, resistance).end if process.periodic else 0.0
    solution = _below(process, lambda t: slope(t) - flux * resistance(t))
    centre = _below(process, lambda t: solution(t) * process.density(t)).end
    return solution(inside("x", x, process.interval)) - centre
