"""The Deconvolution1D benchmark of Riis, Jorgensen and Alghamdi (CUQIpy, UM-Bridge), under both priors.

    python -m validation.deconvolution DATA_FOLDER

DATA_FOLDER holds reference/deconvolution1d/data_square.csv, with the columns i, data and exact.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.linalg import circulant
from scipy.stats import multivariate_normal

import spdebayes

SIZE, NOISE = 128, 0.01
PUBLISHED = {"Gaussian": -322.41863494564063, "GMRF": 480.0112712565403}
"""The normalised log-likelihood plus log-prior at the true signal."""


def main() -> None:
    path = Path(sys.argv[1]) / "reference/deconvolution1d/data_square.csv"
    _, data, truth = np.loadtxt(path, delimiter=",", skiprows=1).T
    weights = np.exp(-(np.fft.fftfreq(SIZE, 1 / SIZE) ** 2) / 50)
    forward = circulant(weights / weights.sum())
    differences = 2 * np.eye(SIZE) - np.eye(SIZE, k=1) - np.eye(SIZE, k=-1)
    priors = {
        "Gaussian": ({"prior": 0.01}, np.eye(SIZE)),
        "GMRF": ({"precision": 100 * differences}, differences),
    }
    passed = True
    for name, (keys, shape) in priors.items():
        model = {"kind": "inverse", "forward": forward, "data": path, "y": "data", "noise": NOISE, **keys}
        run = spdebayes.run({"seed": 1, "model": model, "sampler": {"ess": 20_000}})
        problem = run.problem()
        law, covariance = problem.exact(), np.linalg.inv(100 * shape + forward.T @ forward / NOISE**2)
        mean, sd = covariance @ forward.T @ data / NOISE**2, np.sqrt(np.diag(covariance))
        # Likelihood times prior is evidence times posterior.
        joint = problem.target().log_scale + multivariate_normal(law.mean, law.covariance).logpdf(truth)
        scores = np.array([(run.mean - mean) / sd, (run.sd / sd - 1) * np.sqrt(2)]) * np.sqrt(run.summary.ess)
        closed = max(
            np.abs((law.mean - mean) / sd).max(), np.abs((law.covariance - covariance) / sd / sd).max()
        )
        print(
            f"{name}: log joint {joint:.8f}, published {PUBLISHED[name]:.8f}; "
            f"closed form within {closed:.1e} sd; "
            f"sampled means and sds within {np.abs(scores).max():.2f} standard errors"
        )
        passed &= abs(joint - PUBLISHED[name]) < 1e-6 and closed < 1e-8 and np.abs(scores).max() < 4.5
    sys.exit(not passed)


if __name__ == "__main__":
    main()
