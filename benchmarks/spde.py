"""Euler steps of the linear model: 256 modes, 4096 chains, fresh noise at each, the distance every tenth."""

import os
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np

from benchmarks.harness import CORES, compare, fastest, isolated

N, STEP, THIN, MODES, CHAINS = 1000, 0.05, 10, 256, 4096
LINEAR = {"kind": "linear", "n": N, "prior": "k**-2", "noise": "k**-2", "truth": "k**-2"}
LOGCOSH = {"kind": "logcosh", "n": N, "prior": "k**-2", "b": "k**(-2/3)", "truth": "k**-2"}


def spec(
    modes: int, chains: int, steps: int, model: dict[str, Any] = LINEAR, stored: int = 0
) -> dict[str, Any]:
    sampler = {
        "kind": "spde",
        "scheme": "euler",
        "chains": chains,
        "step": STEP,
        "thin": THIN,
        "draws": steps // THIN,
    }
    return {"model": model | {"modes": modes}, "sampler": sampler, "output": {"modes": stored}}


def ours(
    modes: int = MODES, chains: int = CHAINS, steps: int = 1000, model: Any = LINEAR, threads: int = CORES
) -> float:
    """Nanoseconds per mode-step of the whole of `spdebayes.run`."""
    import spdebayes

    job = spec(modes, chains, steps, model)
    return 1e9 * fastest(lambda: spdebayes.run(job, threads=threads), 4)[1] / (modes * chains * steps)


def coefficients() -> tuple[Any, ...]:
    """x <- decay x + shift + scale N(0, 1), with q lambda = 1, and the truth."""
    prior = truth = np.arange(1.0, MODES + 1) ** -2
    xbar = truth + np.sqrt(prior / N) * np.random.default_rng(0).standard_normal(MODES)
    return np.full(MODES, 1 - STEP * (1 + 1 / N)), STEP * xbar, np.sqrt(2 * STEP * prior / N), truth


def numba_peer(steps: int) -> Callable[[], Any]:
    """Compiled loops with NumPy's fastest generator, one on each thread; a chain stays in the L1 cache."""
    import numba

    @numba.njit(parallel=True, fastmath=True)
    def work(generators: Any, rows: Any, squares: Any) -> Any:
        decay, shift, scale, truth = rows[0], rows[1], rows[2], rows[3]
        for part in numba.prange(len(squares)):
            rng = generators[np.int64(part)]
            for chain in squares[part]:
                x = truth.copy()
                for draw in range(len(chain)):
                    for _ in range(THIN):
                        for k in range(len(x)):
                            xi = rng.standard_normal()
                            x[k] = decay[k] * x[k] + shift[k] + scale[k] * xi
                    total = 0.0
                    for k in range(len(x)):
                        total += (x[k] - truth[k]) ** 2
                    chain[draw] = total
        return squares.reshape(CHAINS, -1)

    generators = numba.typed.List(np.random.Generator(np.random.SFC64(0)).spawn(CORES))
    return lambda: work(
        generators, np.array(coefficients()), np.empty((CORES, CHAINS // CORES, steps // THIN))
    )


def numpy_peer(steps: int) -> Callable[[], Any]:
    """In place, on groups of chains that fit the L2 cache."""
    decay, shift, scale, truth = coefficients()

    def work(rng: np.random.Generator) -> Any:
        squares, noise = np.empty((CHAINS // CORES, steps // THIN)), np.empty((128, MODES))
        for group in squares.reshape(-1, 128, steps // THIN):
            x = np.tile(truth, (128, 1))
            for step in range(steps):
                np.add(np.multiply(rng.standard_normal(out=noise), scale, out=noise), shift, out=noise)
                np.add(np.multiply(x, decay, out=x), noise, out=x)
                if step % THIN == THIN - 1:
                    group[:, step // THIN] = np.vecdot(np.subtract(x, truth, out=noise), noise)
        return squares

    pool, generators = ThreadPoolExecutor(CORES), np.random.Generator(np.random.SFC64(0)).spawn(CORES)
    return lambda: np.concatenate(list(pool.map(work, generators)))


def jax_peer(steps: int) -> Callable[[], Any]:
    """Scans over groups of 64 chains, on one host device a core."""
    import jax

    jax.config.update("jax_num_cpu_devices", CORES)
    jax.config.update("jax_enable_x64", True)
    decay, shift, scale, truth = coefficients()

    def draw(x: Any, keys: Any) -> Any:
        x = jax.lax.scan(
            lambda x, key: (decay * x + shift + scale * jax.random.normal(key, x.shape), None), x, keys
        )[0]
        return x, ((x - truth) ** 2).sum(1)

    def group(key: Any) -> Any:
        return jax.lax.scan(draw, np.tile(truth, (64, 1)), jax.random.split(key, (steps // THIN, THIN)))[1].T

    run = jax.pmap(lambda keys: jax.lax.map(group, keys))
    keys = jax.random.split(jax.random.key(0), (CORES, CHAINS // 64 // CORES))
    return lambda: np.asarray(run(keys)).reshape(CHAINS, -1)


def peer(build: Callable[[int], Callable[[], Any]], steps: int) -> float:
    """Nanoseconds per mode-step, of a peer whose last distances follow the exact law."""
    squares, seconds = fastest(build(steps))
    decay, shift, scale, truth = coefficients()
    exact = np.sum((shift / (1 - decay) - truth) ** 2 * (1 - decay**steps) ** 2 + scale**2 / (1 - decay**2))
    assert abs(squares[:, -1].mean() - exact) < 5 * squares[:, -1].std() / np.sqrt(CHAINS)
    return 1e9 * seconds / (MODES * CHAINS * steps)


def on_one_core(core: int, start: float) -> float:
    os.sched_setaffinity(0, {core})
    ours(steps=10, threads=1)
    time.sleep(max(0, start - time.time()))
    return ours(chains=CHAINS // CORES, threads=1)


def main() -> None:
    peers = {"Numba, SFC64": (numba_peer, 1000), "NumPy": (numpy_peer, 200), "JAX": (jax_peer, 200)}
    linear = isolated(ours)
    others = {name: isolated(peer, *how) for name, how in peers.items()}
    compare("ns per mode-step", linear, others, higher_is_better=False)
    print(f"logcosh over linear: {isolated(ours, MODES, CHAINS, 1000, LOGCOSH) / linear:.2f}")
    with ProcessPoolExecutor(CORES, get_context("spawn")) as pool:
        apart = max(pool.map(on_one_core, os.sched_getaffinity(0), [time.time() + 2] * CORES)) / CORES
    print(f"threads over separate processes: {linear / apart:.2f}")
    os.environ |= {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma,+bmi2"}
    try:
        narrow = isolated(ours)
    finally:
        del os.environ["NUMBA_CPU_NAME"], os.environ["NUMBA_CPU_FEATURES"]
    compare("ns per mode-step, with ours alone held to AVX2", narrow, others, higher_is_better=False)
