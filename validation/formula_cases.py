"""A small formula model for each likelihood and each kind of term, with a way to simulate it from its prior.

The laws of y are SciPy's, so that they owe nothing to the kernels that are checked against them.
"""

import math
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import linalg, special, stats

from spdebayes.core.arrays import Array
from spdebayes.core.settings import convert
from spdebayes.engine.latent.model import LatentModel
from spdebayes.kernels.latent import whitened
from spdebayes.models.formula.formula_problem import FormulaProblem
from spdebayes.models.formula.settings import FormulaSettings
from spdebayes.models.function_data import Data
from spdebayes.models.function_settings import Typical
from spdebayes.models.problem import Source

ROWS = 48
_LEVEL, _SPREAD, _UNIT = 1.0, 0.15, 0.7
"""The spread keeps the wide priors of linear terms to values at which counts can be simulated."""
_PRIORS = {
    "drift_length": {"median": 5.0, "spread": 0.5},
    "amplitude": {"median": 0.5, "spread": 0.5},
    "length": {"median": 0.3, "spread": 0.5},
    "aspect": {"median": 1.0, "spread": 0.3},
    "sd": {"median": 0.5, "spread": 0.5},
}
"""By the first key that a hyperparameter's name contains."""
_FINE = 4000
"""The cells on which a pattern's intensity is taken to be constant."""


def _mesh(cells: int, patches: int = 0, label: str = "s(a)", **axis: Any) -> dict:
    axes = [{"cells": cells, **axis}] * (1 + label.startswith("s(a, b)"))
    return {"meshes": {label: {"axes": axes, "patches": patches}}}


_NORMAL = {"kind": "regression", "noise": {"median": 0.4, "spread": 0.5}}
_DISPERSION = {"dispersion": {"median": 0.2, "spread": 0.6}}
_COUNTS, _WEIGHTS = {"kind": "counts", "exposure": "w"}, {"weights": "w"}
_TRIALS = {"kind": "binary", "trials": "trials"}
_PATTERN = {"formula": "~ s(a)", "window": [0, 1]}
_WARP = _mesh(8, warp={"origin": 0.0, "scale": 0.1})
_CURVE = {"formula": "y ~ s(a)", "modes": 8}

_CASES = {
    "student": _NORMAL | _WEIGHTS | {"family": "student", "df": {"median": 5.0, "spread": 0.5}},
    "gamma": {"kind": "regression", "family": "gamma"} | _DISPERSION | _WEIGHTS,
    "lognormal": {"kind": "regression", "family": "lognormal"} | _DISPERSION | _WEIGHTS,
    "binomial": _TRIALS,
    "beta-binomial": _TRIALS | {"family": "beta-binomial"} | _DISPERSION,
    "negative-binomial": _COUNTS | {"family": "negative-binomial"} | _DISPERSION,
    "uneven noise": _NORMAL | _WEIGHTS | {"uneven": True},
    "memory": _NORMAL | _WEIGHTS | {"memory": {"median": 2.0, "spread": 0.5}},
    "uneven noise with memory": _NORMAL
    | _WEIGHTS
    | {"uneven": True, "memory": {"median": 2.0, "spread": 0.5}},
    "uneven dispersion": _COUNTS | {"family": "negative-binomial", "uneven": True} | _DISPERSION,
    "drift": _COUNTS | {"drift": True},
    "smooth": _NORMAL,
    "adaptive": _NORMAL | _mesh(16, 4),
    "warped": _NORMAL | _WARP,
    "periodic": _NORMAL | {"formula": "y ~ s(a, period=0.7)"},
    "by group": _NORMAL | {"formula": "y ~ s(a, by=g)"},
    "by number": _NORMAL | {"formula": "y ~ s(a, by=b)"},
    "surface": _NORMAL | {"formula": "y ~ s(a, b)"} | _mesh(3, label="s(a, b)"),
    "linear and factor": {"kind": "binary", "formula": "y ~ a + b + g"},
    "group intercepts": _COUNTS | {"formula": "y ~ a + (1 | id)"},
    "group slopes": _NORMAL | {"formula": "y ~ a + (a | id)"},
    "offset": {"kind": "counts", "formula": "y ~ s(a) + offset(log(w))"},
    "density": {"kind": "density"} | _PATTERN,
    "points": {"kind": "points"} | _PATTERN,
    "points, warped": {"kind": "points"} | _PATTERN | _WARP,
}
CASES = {name: _CURVE | case for name, case in _CASES.items()}


def table(rows: int = ROWS) -> dict[str, Any]:
    """The columns of every case. Its y only stands in for those that are simulated."""
    rng, index = np.random.default_rng(0), np.arange(rows)
    return {
        "a": np.sort(np.append([0.0, 1.0], rng.random(rows - 2))),
        "b": rng.permutation(np.linspace(0, 1, rows)),
        "g": np.array(["p", "q", "r"])[index % 3],
        "id": index % 8,
        "w": rng.uniform(0.5, 2, rows),
        "trials": rng.integers(3, 12, rows),
        "y": 1.0 + index % 2,
    }


class HeldProblem(FormulaProblem):
    """Its level, unit and linear priors do not follow the data, so all data sets share one prior."""

    is_checked = False

    def _find_level(self, likelihood: Any, window: Array) -> None:
        # A density's intercept only stands for its normaliser, and must be as wide as it is in use.
        spread = likelihood.typical(self.data, window).spread if likelihood.IS_NORMALISED else _SPREAD
        self.level = math.log(ROWS) if self.data.y is None else _LEVEL
        self.unit = _UNIT if likelihood.LINK == "identity" else 1.0
        self.typical = Typical(self.level, spread, ROWS)

    def given(self, data: Data) -> "HeldProblem":
        """The same terms and priors, with other data."""
        other = copy(self)
        other.data, other.n = data, len(data.x)
        for cached in ("sites", "model", "fitted"):
            vars(other).pop(cached, None)
        return other


def held(case: dict, rows: int = ROWS) -> HeldProblem:
    """A case's problem, in which no hyperparameter has its default prior."""
    columns = table(rows)
    columns["y"] -= case["kind"] == "binary"

    def built(**keys: Any) -> HeldProblem:
        settings = convert(case | {"data": columns} | keys, FormulaSettings, "model")
        return HeldProblem.build(settings, Source(np.random.default_rng(0)))

    names = built().settings.priors or {}
    priors = {name: next(prior for key, prior in _PRIORS.items() if key in name) for name in names}
    return built(priors=priors | case.get("priors", {}))


def precision(model: LatentModel, scores: Array) -> Array:
    """The prior's, as a dense matrix."""
    potential = model.potential(np.zeros((len(model.squares) or 1, model.lengths.sum())), False)
    weights = whitened.gaussian(scores, potential.data, potential.layout[1:])[2]
    (owners, below, beside, values), lower = model.entries, np.zeros((model.size, model.size))
    np.add.at(lower, (below, beside), weights[owners] * values)
    return lower + np.tril(lower, -1).T


@dataclass(frozen=True, eq=False)
class State:
    """A value of everything that a problem leaves unknown."""

    problem: FormulaProblem
    scores: Array
    theta: Array

    @classmethod
    def drawn(cls, problem: FormulaProblem, rng: np.random.Generator) -> "State":
        """From the prior."""
        model = problem.model
        scores = rng.standard_normal(len(model.prior.names))
        root = linalg.cholesky(precision(model, scores))
        return cls(problem, scores, linalg.solve_triangular(root, rng.standard_normal(model.size)))

    @property
    def values(self) -> dict[str, float]:
        """Of the hyperparameters. The last coefficients are the scores of the likelihood's own."""
        model = self.problem.model
        scores = dict(zip(model.prior.names, self.scores, strict=True))
        last = (h.name for h in model.named if h.name not in scores)
        scores |= dict(zip(list(last), self.theta[self.problem.scatter.end :], strict=True))
        return {h.name: float(h.value(scores[h.name])) for h in model.named}

    def law(self) -> Any:
        """That of y."""
        problem, data, values = self.problem, self.problem.data, self.problem.medians | self.values
        f = problem.level + problem.offset(data.x) + problem.unit * (problem.design_at_rows() @ self.theta)
        uneven = np.exp(problem.scatter.values(self.theta, data.x)) if problem.scatter.terms else 1.0
        shape, weights = uneven * values.get("noise", values.get("dispersion", np.nan)), data.weigh()
        exposure = np.ones(len(f)) if data.exposure is None else data.exposure
        match problem.settings.kind, problem.settings.family:
            case "regression", "student":
                return stats.t(values["df"], f, shape * values["df"] / (values["df"] + 1) / np.sqrt(weights))
            case "regression", "gamma":
                return stats.gamma(weights / shape, scale=np.exp(f) * shape / weights)
            case "regression", "lognormal":
                return stats.lognorm(np.sqrt(shape / weights), scale=np.exp(f - shape / weights / 2))
            case "regression", _:
                rho = math.exp(-1 / values["memory"]) if "memory" in values else 0.0
                root = linalg.cholesky(linalg.toeplitz(rho ** np.arange(len(f))), lower=True)
                root *= shape / np.sqrt(weights)[:, None]  # each innovation has the noise of its own row
                return stats.multivariate_normal(f, stats.Covariance.from_cholesky(root))
            case "binary", "beta-binomial":
                return stats.betabinom(exposure.astype(int), *(special.expit([f, -f]) / shape))
            case "binary", _:
                return stats.binom(exposure.astype(int), special.expit(f))
            case "counts", "negative-binomial":
                return stats.nbinom(1 / shape, 1 / (1 + shape * exposure * np.exp(f)))
        return stats.poisson(exposure * np.exp(f))

    def intensity(self) -> Array:
        """A pattern's, at the middles of fine even cells of [0, 1]."""
        return np.exp(self.problem.latent(self.theta, (np.arange(_FINE) + 0.5) / _FINE))

    def simulated(self, rng: np.random.Generator) -> Data:
        if self.problem.data.y is not None:
            return replace(self.problem.data, y=1.0 * self.law().rvs(random_state=rng).ravel())
        intensity = self.intensity()
        count = ROWS if self.problem.likelihood.IS_NORMALISED else rng.poisson(intensity.mean())
        cells = rng.choice(_FINE, count, p=intensity / intensity.sum())
        return Data((cells + rng.random(count))[:, None] / _FINE)
