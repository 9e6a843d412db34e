"""Least effective samples a second on the pines posterior: 900 log intensities, far from Gaussian.

PINES_COUNTS may name a file of the real 30 x 30 counts; without it, counts are simulated from the prior.
Runs make about 30,000 effective samples (nutpie: a tenth of that, with a short warm-up).
Times include factorising the prior, any Laplace fit and warm-up, but not compiling. The figure is ArviZ's
least bulk ESS over the log intensities and their squared deviations. All contestants return float64 draws.
"""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.harness import CORES, compare, fastest, isolated
from benchmarks.logistic_peers import least_bulk_ess
from examples import pines
from spdebayes.core.arrays import Array

Fit = Callable[[], Array]
"""Gives draws (chain, draw, cell)."""
CELLS, JITTER = pines.SIDE**2, 0.3
os.environ.update(JAX_NUM_CPU_DEVICES=str(CORES), JAX_ENABLE_X64="1")


def ours(counts: Array, ess: float = 21_000) -> Fit:
    import spdebayes

    spdebayes.sample(pines.model_of(counts), warmup=0, draws=2)
    return lambda: spdebayes.sample(pines.model_of(counts), seed=1, ess=ess).theta


def nutpie_nuts(counts: Array, draws: int = 3000) -> Fit:
    """Centred, which takes one product with the precision a gradient where whitening takes two."""
    import nutpie
    import pymc as pm
    import pytensor.tensor as pt
    from pytensor.gradient import disconnected_grad
    from threadpoolctl import threadpool_limits

    with pm.Model() as model:
        x = pm.Flat("x", shape=CELLS, initval=np.full(CELLS, pines.MEAN))
        # With the product held constant, twice the quadratic has the right gradient at half the cost.
        pull = disconnected_grad(pm.Data("precision", np.eye(CELLS)) @ (x - pines.MEAN))
        square = (x - pines.MEAN) @ pull
        pm.Potential(
            "fit", counts @ x - pines.AREA * pt.exp(x).sum() - square + disconnected_grad(square) / 2
        )
    compiled = nutpie.compile_pymc_model(model, backend="numba")
    sample = partial(nutpie.sample, chains=CORES, cores=CORES, seed=1, progress_bar=False)
    sample(compiled, draws=2, tune=20, maxdepth=1)

    def fit() -> Array:
        ready = compiled.with_data(precision=np.linalg.inv(pines.covariance()))
        with threadpool_limits(1):
            return sample(ready, draws=draws, tune=200).posterior.x.values

    return fit


def _on_each_core(run: Callable[..., Any], *like: Array) -> Callable[..., Array]:
    """Compile run(key, *arrays) -> (draw, chain, cell), to be run once on each core."""
    import jax

    keys = jax.random.split(jax.random.key(1), CORES)
    compiled = jax.pmap(run, in_axes=(0, *[None] * len(like))).lower(keys, *like).compile()
    return lambda *arrays: np.asarray(compiled(keys, *arrays))


def _chains(kernel: Callable[..., Any], key: Any, states: Any, moves: int, step: float) -> tuple[Any, Any]:
    """The last states and every position of vmapped chains, each move with its step drawn afresh."""
    import jax

    def move(states: Any, key: Any) -> tuple[Any, Any]:
        keys = jax.random.split(key, len(states.position) + 1)
        steps = step * jax.random.uniform(keys[0], (len(keys) - 1,), minval=1 - JITTER, maxval=1 + JITTER)
        states = jax.vmap(kernel)(keys[1:], states, steps)[0]
        return states, states.position

    return jax.lax.scan(move, states, jax.random.split(key, moves))


def blackjax_centred(
    counts: Array, chains: int = 64, draws: int = 520, steps: int = 8, length: float = 1.85
) -> Fit:
    """HMC on the log intensities with a diagonal mass from the MAP: one product a gradient."""
    import blackjax
    import jax
    import jax.numpy as jnp

    def run(key: Any, precision: Any, mode: Any, mass: Any) -> Any:
        def both(x: Any) -> tuple[Any, Any]:
            pull, expected = (x - pines.MEAN) @ precision, pines.AREA * jnp.exp(x)
            return counts @ x - expected.sum() - pull @ (x - pines.MEAN) / 2, counts - expected - pull

        density = jax.custom_vjp(lambda x: both(x)[0])
        density.defvjp(both, lambda gradient, weight: (weight * gradient,))
        hmc = blackjax.hmc.build_kernel()
        first, second = jax.random.split(key)
        starts = mode + mass**-0.5 * jax.random.normal(first, (chains, CELLS))
        states = jax.vmap(lambda x: blackjax.hmc.init(x, density))(starts)

        def kernel(key: Any, state: Any, step: Any) -> Any:
            return hmc(key, state, density, step, 1 / mass, steps)

        return _chains(kernel, second, states, 20 + draws, length / steps)[1][20:]

    sample = _on_each_core(run, np.eye(CELLS), counts, counts)

    def fit() -> Array:
        precision = np.linalg.inv(pines.covariance())
        mode = _mode(counts, precision)
        return _by_chain(sample(precision, mode, np.diag(precision) + pines.AREA * np.exp(mode)))

    return fit


def blackjax_split(
    counts: Array, chains: int = 64, draws: int = 600, steps: int = 3, length: float = np.pi / 2
) -> Fit:
    """HMC that rotates the Laplace approximation exactly, re-centred by the mean gradient in warm-up."""
    import blackjax
    import jax
    import jax.numpy as jnp
    from blackjax.mcmc.integrators import IntegratorState

    def rotation(density: Any, _kinetic: Any) -> Any:
        def one_step(state: Any, angle: Any) -> Any:
            kick, cos, sin = jnp.tan(angle / 2), jnp.cos(angle), jnp.sin(angle)
            momentum = state.momentum + kick * (state.logdensity_grad + state.position)
            u = cos * state.position + sin * momentum
            value, gradient = jax.value_and_grad(density)(u)
            return IntegratorState(
                u, cos * momentum - sin * state.position + kick * (gradient + u), value, gradient
            )

        return one_step

    def run(key: Any, factor: Any, centre: Any, sd: Any) -> Any:
        """x = MEAN + factor @ z, where z = centre + sd * u is N(0, I) under the prior."""
        hmc = blackjax.hmc.build_kernel(integrator=rotation)

        def phase(key: Any, u: Any, centre: Any, moves: int) -> tuple[Any, Any]:
            def density(u: Any) -> Any:
                z = centre + sd * u
                x = pines.MEAN + factor @ z
                return counts @ x - pines.AREA * jnp.exp(x).sum() - z @ z / 2

            def kernel(key: Any, state: Any, step: Any) -> Any:
                return hmc(key, state, density, step, jnp.ones(CELLS), steps)

            states = jax.vmap(lambda u: blackjax.hmc.init(u, density))(u)
            return _chains(kernel, key, states, moves, length / steps)

        keys = jax.random.split(key, 3)
        last, path = phase(keys[0], 0.7 * jax.random.normal(keys[1], (chains, CELLS)), centre, 20)
        z = centre + sd * path[8:]
        gradient = sd * ((counts - pines.AREA * jnp.exp(pines.MEAN + z @ factor.T)) @ factor - z)
        shift = (path[8:] + gradient).mean((0, 1))
        centre = centre + sd * shift
        return pines.MEAN + (centre + sd * phase(keys[2], last.position - shift, centre, draws)[1]) @ factor.T

    sample = _on_each_core(run, np.eye(CELLS), counts, counts)

    def fit() -> Array:
        root = np.linalg.cholesky(covariance := pines.covariance())
        mode = _mode(counts, np.linalg.inv(covariance))
        curvature, axes = np.linalg.eigh(root.T * (pines.AREA * np.exp(mode)) @ root)
        centre = (counts - pines.AREA * np.exp(mode)) @ root @ axes
        return _by_chain(sample(root @ axes, centre, (1 + curvature) ** -0.5))

    return fit


def _mode(counts: Array, precision: Array) -> Array:
    from scipy.optimize import minimize

    def energy(x: Array) -> tuple[float, Array]:
        pull, expected = precision @ (x - pines.MEAN), pines.AREA * np.exp(x)
        return expected.sum() - counts @ x + pull @ (x - pines.MEAN) / 2, expected - counts + pull

    return minimize(energy, np.full(CELLS, pines.MEAN), jac=True, method="L-BFGS-B", tol=1e-6).x


def _by_chain(draws: Array) -> Array:
    return draws.transpose(0, 2, 1, 3).reshape(-1, draws.shape[1], CELLS)


def _slowest(draws: Array) -> Array:
    """The cells whose values or squared deviations are most autocorrelated: ArviZ is slow on all 900."""
    found, centred = [], (draws - draws.mean((0, 1))).astype(np.float32)
    for series in (centred, centred**2):
        series -= series.mean((0, 1))
        lagged = np.einsum("cdk,cdk->k", series[:, 1:], series[:, :-1])
        found.append(np.argsort(lagged / np.einsum("cdk,cdk->k", series, series))[-25:])
    return np.union1d(*found)


def score(contestant: Callable[[Array], Fit]) -> tuple[float, Array, Array]:
    """Least ESS a second, and each cell's mean and standard error."""
    path = os.environ.get("PINES_COUNTS")
    fit = contestant(pines.read_counts(path) if path else pines.simulate(np.random.default_rng(1)))
    draws, seconds = fastest(fit, 1 if contestant is nutpie_nuts else 2)
    ess = least_bulk_ess(draws[..., _slowest(draws)])
    return ess / seconds, draws.mean((0, 1)), draws.std((0, 1)) / np.sqrt(ess)


def main() -> None:
    rate, mean, error = isolated(score, ours)
    peers = {"blackjax HMC": blackjax_centred, "blackjax split HMC": blackjax_split, "nutpie": nutpie_nuts}
    scores = {name: isolated(score, peer) for name, peer in peers.items()}
    rates = {name: figures[0] for name, figures in scores.items()}
    compare("pines, 900 modes: ESS per second", rate, rates, higher_is_better=True)
    gap = max(np.max(np.abs(mean - other) / np.hypot(error, se)) for _, other, se in scores.values())
    print(f"  the 900 posterior means agree within {gap:.1f} standard errors")
