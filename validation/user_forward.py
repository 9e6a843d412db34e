"""Users' forward maps: a linear one against quadrature, and a nonlinear one by simulation-based calibration.

python -m validation.user_forward               from two rows to a million, and the time of eight schools
python -m validation.user_forward REPLICATES    the calibration
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from numba import njit
from scipy import special, stats

import spdebayes
from validation.calibration import DRAWS, LIMIT, departure, ranks

EFFECTS, ERRORS = np.array([[28.0, 8, -3, 7, -1, 1, 18, 12], [15, 10, 16, 11, 9, 11, 10, 18]])
MEDIANS, SPREAD = {"amplitude": 1.0, "length": 0.3, "noise": 0.2}, 0.7
POINTS, MODES, LENGTH = 12, 10, 0.3
FREQUENCIES = np.pi * np.arange(MODES)
BASIS = np.cos(np.outer(np.linspace(0, 1, POINTS), FREQUENCIES)) * np.where(FREQUENCIES, 2**0.5, 1)
PRIORS = {
    "amplitude": stats.lognorm(0.4, scale=0.5),
    "noise": stats.gamma(6, scale=0.02),
    "source": stats.uniform(1, 2),
}


def matern_sd(length: float) -> np.ndarray:
    """Of the cosine coefficients of a Matern-3/2 function of amplitude 1."""
    return np.sqrt(4 * 3**1.5 / length**3 / (3 / length**2 + FREQUENCIES**2) ** 2)


def eight_schools(forward: Callable) -> spdebayes.Model:
    priors = {"amplitude": stats.halfcauchy(scale=5), "parameters": {"mu": stats.norm(0, 5)}}
    return spdebayes.Model(np.ones(8), forward=forward, data=EFFECTS, noise=ERRORS, **priors)


def quadrature(sites: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """The log evidence and the posterior mean of each logarithm, for noisy values of a Matern-3/2 series."""
    gram = BASIS.T * np.bincount(sites, minlength=POINTS) @ BASIS
    pull, scores = np.bincount(sites, y, POINTS) @ BASIS, np.linspace(-7, 7, 71)
    logs = {name: np.log(median) + SPREAD * scores for name, median in MEDIANS.items()}
    if len(y) > 100:  # the data then fix the noise closely
        scatter = y - (np.bincount(sites, y) / np.bincount(sites))[sites]
        logs["noise"] = np.log(scatter.std()) + 1.5 * scores / np.sqrt(2 * len(y))
    heights, square = [], np.exp(2 * logs["noise"])[:, None]
    for length in np.exp(logs["length"]):
        sd = matern_sd(length)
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


@njit
def beam(f: np.ndarray, source: float) -> np.ndarray:
    """What is left of a beam at each point of a medium whose absorption is exp(f)."""
    return source * np.exp(-np.cumsum(np.exp(f)) / len(f))


@njit
def beam_pullback(f: np.ndarray, v: np.ndarray, source: float) -> tuple[np.ndarray, float]:
    beyond = np.cumsum((v * beam(f, source))[::-1])[::-1]
    return -beyond * np.exp(f) / len(f), beyond[0] / source


def beam_ranks(seed: np.random.SeedSequence, misfit: dict) -> np.ndarray:
    rng = np.random.default_rng(seed)
    values = {name: prior.rvs(random_state=rng) for name, prior in PRIORS.items()}
    theta = values["amplitude"] * matern_sd(LENGTH) * rng.standard_normal(MODES)
    priors = PRIORS | misfit
    model = spdebayes.Model(
        spdebayes.Field(POINTS, domain=[0, 1], modes=MODES, mean=0.5, length=LENGTH),
        forward=beam,
        pullback=beam_pullback,
        data=rng.normal(beam(0.5 + BASIS @ theta, values["source"]), values["noise"]),
        parameters={"source": priors.pop("source")},
        **priors,
    )
    run = spdebayes.sample(model, seed=int(rng.integers(1 << 31)), chains=DRAWS, ess=10 * DRAWS, threads=1)
    return ranks(run, theta, values)


def calibration(replicates: int, misfit: dict | None = None) -> float:
    """The ranks' largest departure, in standard errors. `misfit` replaces priors in the fitted model only."""
    return departure(partial(beam_ranks, misfit=misfit or {}), replicates, 0)


def main() -> None:
    if sys.argv[1:]:
        print(f"{(score := calibration(int(sys.argv[1]))):.2f} standard errors")
        sys.exit(score > LIMIT)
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


if __name__ == "__main__":
    main()
