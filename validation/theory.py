"""The exact quantile, the bounds and `analyze`'s intervals, each against something independent.

python -m validation.theory
"""

import itertools
import math

import numpy as np
from scipy import stats

import spdebayes
from spdebayes.analysis.theory.exact import DistanceLaw

LINEAR = {"kind": "linear", "n": 1000, "prior": "k**-2", "noise": "k**-2", "truth": "k**-2", "modes": 8}
SAMPLERS = {
    "spde, 1024 chains": {"kind": "spde", "chains": 1024, "step": 0.5, "draws": 100},
    "spde, 4 chains": {"kind": "spde", "chains": 4, "step": 0.5, "draws": 5000},
    "auto": {},
}
RUNS, PROBLEMS = 400, 200


def quantile_error() -> float:
    """The worst relative error of r**2 against SciPy's chi-square laws."""
    worst = 0.0
    for modes, shift, delta in itertools.product((1, 2, 5, 100, 10000), (0, 1, 1e4), (0.9, 0.05, 1e-12)):
        law = DistanceLaw(np.full(modes, math.sqrt(shift / modes)), np.ones(modes))
        reference = stats.ncx2(modes, shift) if shift else stats.chi2(modes)
        worst = max(worst, abs(law.radius(delta) ** 2 / reference.isf(delta) - 1))
    return worst


def bound_ratios() -> list[float]:
    """(R1) for the data set over the exact radius, in random linear problems."""
    rng, ratios = np.random.default_rng(0), []
    for seed in range(PROBLEMS):
        modes, level = rng.integers(1, 50), 10 ** rng.uniform(-1, 1)
        prior = np.arange(1.0, modes + 1) ** -rng.uniform(1, 4)
        model = {"kind": "linear", "n": 10 ** rng.uniform(1, 6), "prior": prior}
        model |= {"noise": prior / level / rng.uniform(1, 2, modes), "truth": rng.normal(0, np.sqrt(prior))}
        radius = spdebayes.bounds({"seed": seed, "model": model}, 10 ** rng.uniform(-8, -1)).radius
        ratios.append(radius.this_data / radius.exact)
    return ratios


def calibration(sampler: dict) -> tuple[float, float]:
    """How often the radius's interval holds the exact value, and the sd of the second moment's z-score."""
    covered, scores = 0, []
    for seed in range(RUNS):
        found = spdebayes.analyze(spdebayes.run({"seed": seed, "model": LINEAR, "sampler": sampler}))
        covered += found.radius.lower <= found.radius.exact <= found.radius.upper
        scores.append((found.moments[0].estimate - found.moments[0].exact) / found.moments[0].se)
    return covered / RUNS, float(np.std(scores))


def main() -> None:
    print(f"exact quantile: worst relative error {quantile_error():.1e}")
    least, median = np.quantile(bound_ratios(), [0, 0.5])
    print(f"(R1) over the exact radius, {PROBLEMS} problems: least {least:.3f}, median {median:.2f}")
    for name, sampler in SAMPLERS.items():
        coverage, spread = calibration(sampler)
        print(f"{name}, {RUNS} runs: coverage {coverage:.3f}, sd of errors in standard errors {spread:.2f}")


if __name__ == "__main__":
    main()
