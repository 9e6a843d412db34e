"""Check users' models against published answers.

    python -m validation.published DATA_FOLDER [--only pines|forward|means] [--seconds 600]

DATA_FOLDER holds reference/finpines_lgcp/counts_30x30.csv, and reference/aristoff_bangerth/ with z_hat.txt,
posterior_means.csv and testing/. docs/laplace.md and docs/tutorial-own-model.md give their sources.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

import spdebayes
from examples import aristoff_bangerth, pines

PINES_LOG_EVIDENCE = 497.621


def pines_evidence(folder: Path) -> bool:
    start = time.perf_counter()
    model = pines.model_of(pines.read_counts(str(folder / "finpines_lgcp/counts_30x30.csv")))
    found = spdebayes.laplace(spdebayes.sample(model, seed=1))
    evidence = found.log_evidence
    print(
        f"pines: log evidence {evidence.estimate:.3f} +- {evidence.se:.3f} (published {PINES_LOG_EVIDENCE}, "
        f"Laplace {evidence.laplace:.2f}), KL {found.kl.estimate:.2f}, in {time.perf_counter() - start:.1f} s"
    )
    return found.reliable and abs(evidence.estimate - PINES_LOG_EVIDENCE) < 0.1


def forward_values(folder: Path) -> bool:
    folder /= "aristoff_bangerth"
    model, errors = aristoff_bangerth.make(data=str(folder / "z_hat.txt")), []
    for case in range(10):
        a = np.loadtxt(folder / f"testing/input.{case}.txt")
        z, value = (
            np.loadtxt(folder / f"testing/output.{case}.{name}.txt") for name in ("z", "loglikelihood")
        )
        ours = model.log_likelihood(np.log(a)[None], *model.args)[0][0]
        errors.append((np.abs(aristoff_bangerth.observe(a) - z).max(), abs(ours / value - 1)))
    forward, likelihood = np.max(errors, axis=0)
    print(f"Aristoff-Bangerth: forward values within {forward:.1e}, log-likelihoods {likelihood:.1e}")
    return bool(max(forward, likelihood) < 1e-9)


def posterior_means(folder: Path, seconds: float, threads: int | None, seed: int) -> bool:
    """The means are of the coefficient, not its logarithm, so its far tail matters: above all in cell 18."""
    folder /= "aristoff_bangerth"
    model = aristoff_bangerth.make(data=str(folder / "z_hat.txt"))
    published = np.loadtxt(folder / "posterior_means.csv", delimiter=",", skiprows=1)[:, 1]
    run = spdebayes.sample(model, seed=seed, max_time=seconds, threads=threads)
    print(run)
    if run.draws < 2:
        return False
    by_chain = np.array([np.exp(chain).mean(0) for chain in run.theta])
    mean, se = by_chain.mean(0), by_chain.std(0, ddof=1) / np.sqrt(run.chains)
    within = np.abs(mean - published) < 3 * se
    print(f"Aristoff-Bangerth: {within.sum()} of 64 means within three standard errors")
    print(f"  median error {np.median(np.abs(mean / published - 1)):.2%}")
    for cell in sorted({18, *np.flatnonzero(~within)}):
        print(f"  cell {cell}: {mean[cell]:.4g} +- {se[cell]:.2g} (published {published[cell]:.4g})")
    return bool(within.sum() >= 58 and (within[18] or not run.converged))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["pines", "forward", "means"])
    parser.add_argument("--seconds", type=float, default=600, help="the budget for the posterior means")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    folder = given.folder / "reference" if (given.folder / "reference").is_dir() else given.folder
    checks = {
        "pines": lambda: pines_evidence(folder),
        "forward": lambda: forward_values(folder),
        "means": lambda: posterior_means(folder, given.seconds, given.threads, given.seed),
    }
    failed = [name for name, check in checks.items() if given.only in (None, name) and not check()]
    sys.exit(f"failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
