"""Errors in sigma**2 and the drift of a double well seen at a coarse lag, against two other estimators.

We run with default settings. For each series and each curve, the others get the tuning that is best in
hindsight: kramersmoyal its kernel and bandwidth, and Gobet-Hoffmann-Reiss its number of cosines.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

import spdebayes
from benchmarks.harness import compare
from spdebayes.core.arrays import Array
from spdebayes.diffusion import Process, Simulator, spectral_estimate

STEPS, SERIES = 100_000, 5
LAGS = (0.02, 0.04)
"""About one and two relaxation times within a well."""
X = np.linspace(0.1, 0.9, 161)
WELL = Process.from_coefficients(
    lambda x: 1 + 0.3 * np.sin(2 * np.pi * x), lambda x: -300 * (x - 0.2) * (x - 0.5) * (x - 0.8)
)
Estimates = Iterator[tuple[Array, Array]]
"""sigma**2 and the drift at X, for each tuning."""


def posterior_mean(path: Array, lag: float) -> Estimates:
    run = spdebayes.run({"model": {"kind": "diffusion", "data": path, "dt": lag, "walls": [0, 1]}})
    run.require_converged()
    curves = {curve.name: curve.values for curve in run.problem().curves(run.subsample(), X)}
    yield np.mean(curves["sigma"] ** 2, 0), np.mean(curves["drift"], 0)


def kramers_moyal(path: Array, lag: float) -> Estimates:
    from kramersmoyal import kernels, km

    # Its own Gaussian kernel divides by factorial2(-1), which today's SciPy makes 0.
    gaussian = kernels.kernel(lambda distance, _: np.exp(-(distance**2) / 2))
    for kernel, bandwidth in product((kernels.epanechnikov, gaussian), np.geomspace(0.003, 1, 20)):
        (_, first, half_second), (centres,) = km(path, powers=2, kernel=kernel, bw=bandwidth)
        # The second moment of a step, and its variance, which users take to lessen the bias of a long lag.
        for spread in (2 * half_second, 2 * half_second - first**2):
            yield np.interp(X, centres, spread / lag), np.interp(X, centres, first / lag)


def gobet_hoffmann_reiss(path: Array, lag: float) -> Estimates:
    for terms in range(2, 33):
        found = spectral_estimate(path, lag, terms=terms, x=X)
        yield found.sigma_squared, found.drift


def least_errors(estimates: Estimates) -> Array:
    """In L2[0.1, 0.9], as a percentage of the norm of each true curve."""
    truth = np.array([WELL.sigma(X) ** 2, WELL.drift(X)])
    errors = np.linalg.norm(np.array(list(estimates)) - truth, axis=2)
    return 100 * np.nanmin(errors, 0) / np.linalg.norm(truth, axis=1)


def contest(lag: float) -> None:
    paths = Simulator(WELL, lag).paths(SERIES, STEPS, np.random.default_rng(1))
    ours = np.array([least_errors(posterior_mean(path, lag)) for path in paths])
    print(f"\n{SERIES} series of {STEPS} steps at lag {lag}")
    peers = {
        name: np.array([least_errors(estimator(path, lag)) for path in paths])
        for name, estimator in (
            ("kramersmoyal", kramers_moyal),
            ("Gobet-Hoffmann-Reiss", gobet_hoffmann_reiss),
        )
    }
    for index, curve in enumerate(("sigma**2", "the drift")):
        means = {name: errors[:, index].mean() for name, errors in peers.items()}
        compare(f"mean error in {curve}, %", ours[:, index].mean(), means, higher_is_better=False)
        for name, errors in peers.items():
            ratios = ", ".join(f"{ratio:.2f}x" for ratio in errors[:, index] / ours[:, index])
            print(f"  series by series, {name}: {ratios}")


def main() -> None:
    for lag in LAGS:
        contest(lag)
