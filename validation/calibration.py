"""Simulation-based calibration of the function models and of `inverse`.

    python -m validation.calibration [REPLICATES]

Hyperparameters and coefficients are drawn from the prior, and data from them. If the posterior is right,
the rank of each true value among independent posterior draws is uniform (Talts et al., arXiv:1804.06788).
"""

import sys

import numpy as np
from scipy.special import ndtri

import spdebayes
from spdebayes import models
from spdebayes.core.arrays import Array
from spdebayes.models.problem import Source

DRAWS = 127
LIMIT = 4.5
"""In standard errors, for the largest of a few hundred statistics."""
_LINE = {"domain": [0, 1], "modes": 16}
_PLANE = {"domain": [[0, 2], [0, 1]], "modes": 24}
_FIXED = {"prior": "k**-2", "mean": 0.0}
_FREE = {"mean": 0.0, "amplitude": {"median": 1, "spread": 0.4}, "length": {"median": 0.3, "spread": 0.5}}
_NOISE = {"noise": {"median": 0.5, "spread": 0.5}}
_BLUR = np.exp(-(np.subtract.outer(np.arange(12), np.arange(0, 12, 1.5)) ** 2) / 8)

CASES: dict[str, dict] = {
    f"{kind}, {place}, {name} prior": {"kind": kind, "n": 60, **region, **prior, **own}
    for kind, own in {
        "regression": _NOISE,
        "binary": {},
        "counts": {},
        "points": {"mean": 3.5},
        "density": {},
    }.items()
    for place, region in {"interval": _LINE, "rectangle": _PLANE}.items()
    for name, prior in {"fixed": _FIXED, "Matern": _FREE}.items()
} | {
    "binary, reduced data": {"kind": "binary", "n": 3000, **_LINE, **_FIXED, "modes": 64},
    "counts, reduced data": {"kind": "counts", "n": 3000, **_LINE, **_FIXED, "modes": 64},
    "binary, Besov prior": {"kind": "binary", "n": 200, **_LINE, **_FIXED, "basis": "db4", "law": "laplace"},
    "inverse": {
        "kind": "inverse",
        "forward": _BLUR,
        "prior": "k**-2",
        "amplitude": _FREE["amplitude"],
        **_NOISE,
    },
}


def replicate(case: dict, seed: np.random.SeedSequence, misfit: dict) -> Array:
    """The ranks of the first coefficients, the last, their sum of squares and each hyperparameter."""
    rng = np.random.default_rng(seed)
    free = {key: given for key, given in case.items() if isinstance(given, dict)}
    values = {
        key: float(rng.lognormal(np.log(given["median"]), given["spread"])) for key, given in free.items()
    }
    variance = models.build(case | values | {"truth": 0.0}, Source(rng)).prior_variance
    unit = rng.laplace(0, 0.5**0.5, len(variance)) if "law" in case else rng.standard_normal(len(variance))
    theta = np.sqrt(variance) * unit
    observed = models.build(case | values | {"truth": theta.tolist()}, Source(rng)).observed()
    if not len(observed.get("x", [0])):
        # An empty table is refused. Choosing among data sets by their data leaves the ranks uniform.
        return replicate(case, seed.spawn(1)[0], misfit)
    if case["kind"] == "inverse":
        model = case | {"data": observed["y"]}
    else:
        axes = dict(zip("ab", np.reshape(observed["x"], (len(observed["x"]), -1)).T, strict=False))
        model = case | {
            "data": axes | ({"y": observed["y"]} if "y" in observed else {}),
            "x": list(axes),
            "n": None,
        }
    # The last draws of different chains are independent.
    spec = {
        "seed": int(rng.integers(1 << 31)),
        "model": model | misfit,
        "sampler": {"chains": DRAWS, "ess": 800},
    }
    run = spdebayes.run(spec, threads=1)
    run.require_converged()
    both = np.vstack([run.theta[:, -1], theta])
    scalars = [np.append(run.posterior[key][:, -1], value) for key, value in values.items()]
    first = int(case["kind"] == "density")
    table = np.column_stack([both[:, first : first + 3], both[:, -1], (both**2).sum(1), *scalars])
    return (table[:-1] < table[-1]).sum(0)


def worst_score(case: dict, replicates: int, seed: int = 0, misfit: dict | None = None) -> float:
    """The largest departure, in standard errors, of the ranks' location or spread from a uniform law's.

    `misfit` changes keys of the fitted model only, which ought to be noticed.
    """
    seeds = np.random.SeedSequence(seed).spawn(replicates)
    ranks = np.array([replicate(case, child, misfit or {}) for child in seeds])
    normal = ndtri((np.arange(DRAWS + 1) + 0.5) / (DRAWS + 1))
    scores = [(table[ranks].mean(0) - table.mean()) / table.std() for table in (normal, np.abs(normal))]
    return float(np.abs(scores).max() * np.sqrt(replicates))


def main() -> None:
    replicates, worst = int(sys.argv[1]) if len(sys.argv) > 1 else 400, 0.0
    for seed, (name, case) in enumerate(CASES.items()):
        score = worst_score(case, replicates, seed)
        worst = max(worst, score)
        print(f"{name:<40}{score:5.2f} standard errors", flush=True)
    sys.exit(worst > LIMIT)


if __name__ == "__main__":
    main()
