"""Simulation-based calibration of every pairing of a prior and a likelihood.

    python -m validation.calibration [REPLICATES [PART OF A NAME]]

Hyperparameters and coefficients are drawn from the prior, and data from them. If the posterior is right,
the rank of each true value among independent posterior draws is uniform (Talts et al., arXiv:1804.06788).
"""

import sys
from collections.abc import Callable

import numpy as np
from scipy import stats
from scipy.special import ndtri

import spdebayes
from spdebayes import models
from spdebayes.analysis.run import Run
from spdebayes.core.arrays import Array, Arrays
from spdebayes.models.problem import Problem, Source

DRAWS = 32
LIMIT = 4.5
"""In standard errors, for the largest of a few hundred statistics."""
_LINE = {"domain": [0, 1], "modes": 12}
_PLANE = {"domain": [[0, 2], [0, 1]], "modes": 24}
_FIXED = {"prior": "k**-2"}
_AMPLITUDE = {"amplitude": {"median": 1, "spread": 0.4}}
_FREE = _AMPLITUDE | {"length": {"median": 0.3, "spread": 0.5}}
_NOISE = {"noise": {"median": 0.5, "spread": 0.5}}
_BLUR = np.exp(-(np.subtract.outer(np.arange(12), np.arange(0, 12, 1.5)) ** 2) / 8)
_LAWS = ("gaussian", "uniform", "laplace")

_RESPONSES = {
    "regression": {"kind": "regression", **_NOISE},
    "gamma": {"kind": "regression", "family": "gamma", "dispersion": {"median": 0.3, "spread": 0.7}},
    "binary": {"kind": "binary"},
    "counts": {"kind": "counts"},
}
_LIKELIHOODS = _RESPONSES | {"points": {"kind": "points", "mean": 3.5}, "density": {"kind": "density"}}
_PRIORS = {"fixed prior": _LINE | _FIXED} | {f"Matern, {law}": _LINE | _FREE | {"law": law} for law in _LAWS}
_TWO_TERMS = {"terms": [_LINE | _FREE | {"x": "a"}, _LINE | _FIXED | _AMPLITUDE | {"x": "b"}]}


def _pairs(likelihoods: dict, priors: dict) -> dict[str, dict]:
    return {
        f"{name}, {label}": {"n": 60, "mean": 0.0} | prior | likelihood
        for name, likelihood in likelihoods.items()
        for label, prior in priors.items()
    }


PAIRINGS = (
    _pairs(_LIKELIHOODS, _PRIORS)
    | _pairs(_RESPONSES, {"two terms": _TWO_TERMS})
    | _pairs(
        {"correlated noise": _RESPONSES["regression"] | {"memory": {"median": 2, "spread": 0.5}}}, _PRIORS
    )
    | {
        f"inverse, {law}": {"kind": "inverse", "forward": _BLUR, "law": law} | _FIXED | _AMPLITUDE | _NOISE
        for law in _LAWS
    }
)
"""Every likelihood that a series can have, with every kind of prior. The contract test runs on these too.

`formula_cases` has the others.
"""

CASES = (
    PAIRINGS
    | _pairs(_LIKELIHOODS, {"rectangle, fixed prior": _PLANE | _FIXED, "rectangle, Matern": _PLANE | _FREE})
    | _pairs(_RESPONSES, {"reduced data": _LINE | _FIXED | {"n": 3000, "modes": 64}})
    | _pairs(
        {"binary": {"kind": "binary", "n": 200}}, {"Besov": _LINE | _FIXED | {"basis": "db4", "law": "besov"}}
    )
)


def _terms(case: dict) -> list[dict]:
    return case.get("terms", [case])


def _with_terms(case: dict, changes: list[dict]) -> dict:
    terms = [term | change for term, change in zip(_terms(case), changes, strict=True)]
    return case | {"terms": terms} if "terms" in case else terms[0]


def _drawn(table: dict, rng: np.random.Generator) -> dict[str, float]:
    """A value from the prior of each free hyperparameter in a table."""
    free = {key: given for key, given in table.items() if isinstance(given, dict)}
    return {
        key: float(rng.lognormal(np.log(given["median"]), given["spread"])) for key, given in free.items()
    }


def simulated(case: dict, rng: np.random.Generator) -> tuple[Problem, dict[str, float]]:
    """A problem whose hyperparameters, truth and data are drawn from the prior; and those hyperparameters."""
    values, own = _drawn(case, rng), [_drawn(term, rng) for term in case.get("terms", ())]
    fixed = _with_terms(case | values, own) if own else case | values
    values |= {f"{key}_{index}": value for index, term in enumerate(own, 1) for key, value in term.items()}
    variance = models.build(
        _with_terms(fixed, [{"truth": 0.0}] * len(_terms(case))), Source(rng)
    ).prior_variance
    unit = {
        "gaussian": stats.norm(),
        "uniform": stats.uniform(-(3**0.5), 12**0.5),
    }.get(case.get("law", "gaussian"), stats.laplace(scale=0.5**0.5))
    theta = np.sqrt(variance) * unit.rvs(len(variance), random_state=rng)
    truths = [{"truth": part.tolist()} for part in np.split(theta, len(_terms(case)))]
    return models.build(_with_terms(fixed, truths), Source(rng)), values


def with_data(case: dict, observed: Arrays) -> dict:
    if case["kind"] == "inverse":
        return case | {"data": observed["y"]}
    axes = dict(zip("ab", np.reshape(observed["x"], (len(observed["x"]), -1)).T, strict=False))
    return case | {
        "data": axes | ({"y": observed["y"]} if "y" in observed else {}),
        "x": list(axes),
        "n": None,
    }


def replicate(case: dict, seed: np.random.SeedSequence, misfit: dict) -> Array:
    rng = np.random.default_rng(seed)
    problem, values = simulated(case, rng)
    if not len(problem.observed().get("x", [0])):
        # An empty table is refused. Choosing among data sets by their data leaves the ranks uniform.
        return replicate(case, seed.spawn(1)[0], misfit)
    spec = {
        "seed": int(rng.integers(1 << 31)),
        "model": with_data(case, problem.observed()) | misfit,
        "sampler": {"chains": DRAWS, "ess": 10 * DRAWS},
    }
    return ranks(spdebayes.run(spec, threads=1), problem.truth, values, int(case["kind"] == "density"))


def ranks(run: Run, truth: Array, values: dict[str, float], first: int = 0) -> Array:
    """Of three coefficients from `first` on, the last, their sum of squares and each of the scalars."""
    run.require_converged()
    both = np.vstack([run.theta[:, -1], truth])
    return last_ranks(
        run, np.column_stack([both[:, first : first + 3], both[:, -1], (both**2).sum(1)]), values
    )


def last_ranks(run: Run, quantities: Array, values: dict[str, float]) -> Array:
    """Of the true scalars and the last row of `quantities`, among the chains' independent last draws."""
    scalars = [np.append(run.posterior[key][:, -1], value) for key, value in values.items()]
    table = np.column_stack([quantities, *scalars])
    return (table[:-1] < table[-1]).sum(0)


def departure(ranked: Callable[[np.random.SeedSequence], Array], replicates: int, seed: int) -> float:
    """The largest departure, in standard errors, of the ranks' location or spread from a uniform law's."""
    found = np.array([ranked(child) for child in np.random.SeedSequence(seed).spawn(replicates)])
    normal = ndtri((np.arange(DRAWS + 1) + 0.5) / (DRAWS + 1))
    scores = [(table[found].mean(0) - table.mean()) / table.std() for table in (normal, np.abs(normal))]
    return float(np.abs(scores).max() * np.sqrt(replicates))


def worst_score(case: dict, replicates: int, seed: int = 0, misfit: dict | None = None) -> float:
    """`misfit` changes keys of the fitted model only, which ought to be noticed."""
    return departure(lambda child: replicate(case, child, misfit or {}), replicates, seed)


def check_all(cases: dict[str, dict], scored: Callable[[dict, int, int], float], default: int) -> None:
    """Score the cases that the command line names, with its replicates or else the `default`, and exit."""
    replicates, worst = int(sys.argv[1]) if len(sys.argv) > 1 else default, 0.0
    for seed, (name, case) in enumerate(cases.items()):
        if "".join(sys.argv[2:]) not in name:
            continue
        score = scored(case, replicates, seed)
        worst = max(worst, score)
        print(f"{name:<40}{score:5.2f} standard errors", flush=True)
    sys.exit(worst > LIMIT)


if __name__ == "__main__":
    check_all(CASES, worst_score, 400)
