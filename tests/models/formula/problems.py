"""What the tests of formula models share."""

import numpy as np

from spdebayes import models
from spdebayes.engine.latent.design import Design
from spdebayes.models.problem import Source
from validation.formula_cases import State, held, precision


def built(formula, data, kind="regression", **keys):
    return models.build(
        {"kind": kind, "formula": formula, "data": data, **keys}, Source(np.random.default_rng(0))
    )


def observed(case, **keys):
    """A case's problem, with data from its prior."""
    problem, rng = held(case, **keys), np.random.default_rng(0)
    return problem.given(State.drawn(problem, rng).simulated(rng))


def prior_covariance(problem, term, x, scores=()):
    """Of one term at the rows of x, in the data's units."""
    first = dict(problem.mean.placed())[term]
    own = slice(first, first + term.size)
    design = problem.unit * Design(term.runs(x)).matrix(term.size).toarray()
    return design @ np.linalg.solve(precision(problem.model, np.array(scores, float))[own, own], design.T)
