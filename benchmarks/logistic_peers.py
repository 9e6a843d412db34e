"""The logistic workload, and other packages' samplers for it, each set up as an expert would.

A peer is built for one size, which compiles it, and then maps (design, y, seed) to draws
(chain, draw, mode) of the whitened coefficients. Building the design matrix is not timed; the MAP fit is.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import expit

from spdebayes.core.arrays import Array

TRUTH, PRIOR = "2*sin(2*pi*x) + cos(5*pi*x)", "4*k**-3"

Fit = Callable[[Array, Array, int], Array]


def simulate(n: int, seed: int) -> tuple[Array, Array]:
    rng = np.random.default_rng([seed, n])
    x = rng.random(n)
    return x, 1.0 * (rng.random(n) < expit(2 * np.sin(2 * np.pi * x) + np.cos(5 * np.pi * x)))


def prior_sd(modes: int) -> Array:
    return np.sqrt(4 / np.arange(1.0, modes + 1) ** 3)


def whitened_design(x: Array, modes: int) -> Array:
    k = np.arange(modes)
    return np.cos(np.pi * k * x[:, None]) * np.where(k, np.sqrt(2), 1) * prior_sd(modes)


def least_bulk_ess(draws: Array) -> float:
    """Over every coefficient of draws (chain, draw, mode), and its squared deviation."""
    from arviz_stats.base import array_stats

    def least(mode: int) -> float:
        values = np.ascontiguousarray(draws[..., mode])
        return min(array_stats.ess(v, method="bulk") for v in (values, (values - values.mean()) ** 2))

    return float(min(map(least, range(draws.shape[2]))))


def _laplace(design: Array, y: Array) -> tuple[Array, Array]:
    """The MAP, and a square root of the covariance there."""
    mode, weighted = np.zeros(design.shape[1]), np.empty_like(design)
    while True:
        chance = expit(design @ mode)
        np.multiply(np.sqrt(chance - chance**2)[:, None], design, out=weighted)
        precision, slope = np.eye(len(mode)) + weighted.T @ weighted, design.T @ (y - chance) - mode
        step = np.linalg.solve(precision, slope)
        mode = mode + step
        if slope @ step < 0.01:
            values, vectors = np.linalg.eigh(precision)
            return mode, vectors / np.sqrt(values)


def blackjax(split: bool, n: int, modes: int, devices: int, chains: int, warmup: int, draws: int) -> Fit:
    """In Laplace coordinates: independent proposals, or split HMC of one step; `chains` a device."""
    import jax

    jax.config.update("jax_num_cpu_devices", devices)
    jax.config.update("jax_enable_x64", True)
    # Importing BlackJAX starts the backend, which fixes the settings above.
    import blackjax
    import jax.numpy as jnp
    from blackjax.mcmc.integrators import IntegratorState

    def sample(seed: Any, design: Any, y: Any, mode: Any, root: Any) -> Any:
        matrix = design @ root
        pull, variances = mode @ root, jnp.sum(root**2, axis=0)

        def remainder(u: Any) -> Any:
            """The log density relative to N(0, I), and its gradient, from one exponential a datum."""
            f = matrix @ (u + pull / variances)
            small = jnp.exp(-jnp.abs(f))
            value = (y @ matrix) @ u - jnp.sum(jnp.maximum(f, 0) + jnp.log(1 + small))
            slope = (y - jnp.where(f > 0, 1, small) / (1 + small)) @ matrix
            return value - u @ (pull + (variances - 1) * u / 2), slope - pull - (variances - 1) * u

        def integrator(_density: Any, _kinetic: Any) -> Any:
            def quarter_turn(state: Any, size: float) -> Any:
                u = state.momentum + size / 2 * (state.logdensity_grad + state.position)
                value, slope = remainder(u)
                return IntegratorState(u, size / 2 * slope - state.position, value - u @ u / 2, slope - u)

            return quarter_turn

        def proposal(key: Any) -> Any:
            return jax.random.normal(key, (modes,))

        if split:
            kernel = blackjax.hmc(
                lambda u: remainder(u)[0] - u @ u / 2, np.pi / 2, jnp.ones(modes), 1, integrator=integrator
            )
        else:
            kernel = blackjax.irmh(lambda u: remainder(u)[0], proposal)

        def chain(key: Any) -> Any:
            def advance(state: Any, key: Any) -> Any:
                state = kernel.step(key, state)[0]
                return state, state.position

            keys = jax.random.split(key, 1 + warmup + draws)
            return mode + jax.lax.scan(advance, kernel.init(proposal(keys[0])), keys[1:])[1][warmup:] @ root.T

        return jax.vmap(chain)(jax.random.split(jax.random.key(seed[0]), chains))

    mesh, each = jax.sharding.Mesh(jax.devices(), ("device",)), jax.P("device")
    specs = (each, *[jax.P()] * 4)
    compiled = jax.jit(jax.shard_map(sample, mesh=mesh, in_specs=specs, out_specs=each, check_vma=False))

    def on_devices(seed: int, *arrays: Array) -> Array:
        return np.asarray(compiled(seed * devices + np.arange(devices), *arrays))

    on_devices(0, np.zeros((n, modes)), np.zeros(n), np.zeros(modes), np.eye(modes))
    return lambda design, y, seed: on_devices(seed, design, y, *_laplace(design, y))


def nutpie(n: int, modes: int, chains: int, warmup: int, draws: int) -> Fit:
    """PyMC's model under nutpie's NUTS, one chain a core."""
    import nutpie
    import pymc
    import pytensor.tensor
    from threadpoolctl import threadpool_limits

    with pymc.Model() as model:
        design, y = pymc.Data("design", np.zeros((n, modes))), pymc.Data("y", np.zeros(n))
        f = design @ pymc.Normal("z", shape=modes)
        pymc.Potential("likelihood", y @ f - pytensor.tensor.softplus(f).sum())
    compiled = nutpie.compile_pymc_model(model, backend="numba")
    nutpie.sample(compiled, draws=2, tune=10, chains=1, progress_bar=False)
    threadpool_limits(1)

    def fit(design: Array, y: Array, seed: int) -> Array:
        sizes = {"draws": draws, "tune": warmup, "chains": chains, "cores": chains}
        trace = nutpie.sample(
            compiled.with_data(design=design, y=y), seed=seed + 1, progress_bar=False, **sizes
        )
        return trace.posterior["z"].values

    return fit
