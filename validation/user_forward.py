"""A user's linear forward map with free noise, amplitude and length, against quadrature of its evidence.

python -m validation.user_forward      from two rows to a million, and the time of eight schools
"""

import time
from collections.abc import Callable

import numpy as np
from scipy import special, stats

import spdebayes

EFFECTS, ERRORS = np.array([[28.0, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]])
MEDIANS, SPREAD = {"amplitude": 1.0, "length": 0.3, "noise": 0.2}, 0.7
POINTS, MODES = 12, 10


def eight_schools(forward: Callable) -> spdebayes.Model:
    priors = {"amplitude": stats.halfcauchy(scale=5), "parameters": {"mu": stats.norm(0, 5)}}
    return spdebayes.Model(np.ones(8), forward=forward, data=EFFECTS, noise=ERRORS, **priors)


def quadrature(sites: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """The log evidence and the posterior mean of each logarithm, for noisy values of a Matern-3/2 series."""
    frequencies = np.pi * np.arange(MODES)
    basis = np.cos(np.outer(np.linspace(0, 1, POINTS), frequencies)) * np.where(frequencies, 2**0.5, 1)
    gram = basis.T * np.bincount(sites, minlength=POINTS) @ basis
    pull, scores = np.bincount(sites, y, POINTS) @ basis, np.linspace(-7, 7, 71)
    logs = {name: np.log(median) + SPREAD * scores for name, median in MEDIANS.items()}
    if len(y) > 100:  # the data then fix the noise closely
        scatter = y - (np.bincount(sites, y) / np.bincount(sites))[sites]
        logs["noise"] = np.log(scatter.std()) + 1.5 * scores / np.sqrt(2 * len(y))
    heights, square = [], np.exp(2 * logs["noise"])[:, None]
    for length in np.exp(logs["length"]):
        sd = np.sqrt(4 * 3**1.5 / length**3 / (3 / length**2 + frequencies**2) ** 2)
        curvatures, axes = np.linalg.eigh(gram * np.outer(sd, sd))
        ratio = np.exp(2 * logs["amplitude"])[:, None, None] / square
        explained = (ratio * (sd * pull @ axes) ** 2 / (1 + ratio * curvatures)).sum(-1)
        determinant = np.log1p(ratio * curvatures).sum(-1) + len(y) * np.log(2 * np.pi * square.T)
        heights.append(-(determinant + (y @ y - explained) / square.T) / 2)
    grids = dict(zip(logs, np.meshgrid(*logs.values(), indexing="ij"), strict=True))
    total = np.swapaxes(heights, 0, 1)
    for name, grid in grids.items():
        total = (
            total + stats.norm(np.log(MEDIANS[name]), SPREAD).logpdf(grid) + np.log(np.diff(logs[name])[0])
        )
    means = {name: float(np.sum(grid * special.softmax(total))) for name, grid in grids.items()}
    return means | {"evidence": float(special.logsumexp(total))}


def errors(rows: int, has_pullback: bool, seed: int) -> dict[str, float]:
    """Of a run's estimates, in their standard errors."""
    rng = np.random.default_rng(seed)
    sites = rng.integers(POINTS, size=rows)
    y = np.sin(np.linspace(0, 4, POINTS))[sites] + 0.3 * rng.standard_normal(rows)
    priors = {name: {"median": median, "spread": SPREAD} for name, median in MEDIANS.items()}
    model = spdebayes.Model(
        spdebayes.Field(POINTS, domain=[0, 1], modes=MODES, mean=0, length=priors.pop("length")),
        forward=lambda f: f[sites],
        pullback=(lambda f, v: np.bincount(sites, v, POINTS)) if has_pullback else None,
        data=y,
        **priors,
    )
    run, exact = spdebayes.sample(model, seed=seed), quadrature(sites, y)
    run.require_converged()
    evidence = spdebayes.laplace(run, draws=2048).log_evidence
    found = {"evidence": (evidence.estimate - exact["evidence"]) / evidence.se}
    for name in MEDIANS:
        means = np.log(run.posterior[name]).mean(1)
        found[name] = (means.mean() - exact[name]) / (means.std(ddof=1) / np.sqrt(run.chains))
    return found


if __name__ == "__main__":
    for form in (lambda theta, mu: mu + theta, lambda theta, mu: (mu + theta, lambda v: (v, v.sum()))):
        seconds = []
        for seed in range(6):
            began = time.process_time()
            spdebayes.sample(eight_schools(form), seed=seed).require_converged()
            seconds.append(time.process_time() - began)
        print(f"eight schools: {np.median(seconds[1:]):.2f} s", flush=True)
    for rows in (2, 100, 10**4, 10**6):
        began, found = time.process_time(), errors(rows, True, 1)
        shown = ", ".join(f"{name} {error:+.1f}" for name, error in found.items())
        print(f"{rows} rows, {time.process_time() - began:.0f} s; standard errors: {shown}", flush=True)
