import numpy as np

from spdebayes import models
from spdebayes.models.problem import Source


def build(kind, seed=0, **keys):
    return models.build({"kind": kind, **keys}, Source(np.random.default_rng(seed)))


def prior_draws(problem, count):
    """(modes, count)."""
    sd = np.sqrt(problem.prior_variance)
    return sd[:, None] * np.random.default_rng(0).standard_normal((len(sd), count))
