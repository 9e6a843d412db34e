"""How often the intervals of `laplace` cover the values that quadrature gives for model N.

python -m validation.laplace_coverage [RUNS]
"""

import sys

import numpy as np

import spdebayes
from tests.model_n import CASES, case, spec_of


def log_evidence(given: dict) -> float:
    """By the trapezoidal rule in each mode."""
    n, a, total = given["n"], given["a"], 0.0
    y = np.linspace(-6, 6, 48_001)
    for b, xbar in zip(given["b"], given["xbar"], strict=True):
        log_joint = n * (xbar * y - a * y * y / 2 - np.log(np.cosh(b * y))) - y * y / 2
        total += log_joint.max() + np.log(
            np.trapezoid(np.exp(log_joint - log_joint.max()), y) / np.sqrt(2 * np.pi)
        )
    return total


def scores(name: str, hessian: str, runs: int) -> np.ndarray:
    """(runs, 3): the errors of KL, its log-Sobolev bound and the log evidence, in standard errors."""
    given, expected = case(name)
    key = "fisher" if hessian == "fisher" else "hessian"
    exact, rows = np.array([expected[f"kl_{key}"], expected[f"lsi_{key}"], log_evidence(given)]), []
    for seed in range(runs):
        found = spdebayes.laplace(spdebayes.run(spec_of(given, seed), threads=1), hessian, threads=1)
        kl, evidence = found.kl, found.log_evidence
        rows.append(
            ([kl.estimate, kl.log_sobolev, evidence.estimate] - exact)
            / [kl.se, kl.log_sobolev_se, evidence.se]
        )
    return np.array(rows)


def main(runs: int = 200) -> None:
    print("share of runs within 1.96 standard errors: KL, log-Sobolev bound, log evidence")
    worst = 0.0
    for name in CASES:
        for hessian in ("observed", "fisher"):
            covered = np.mean(np.abs(scores(name, hessian, runs)) < 1.96, axis=0)
            print(f"  {name:<22}{hessian:<10}", *(f"{share:.3f}" for share in covered), flush=True)
            worst = max(worst, np.abs(covered - 0.95).max() / np.sqrt(0.95 * 0.05 / runs))
    sys.exit("the intervals do not cover at their stated rate" if worst > 4 else 0)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
