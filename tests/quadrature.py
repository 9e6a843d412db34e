"""The sequence models straight from their definitions, and their marginals by quadrature."""

import numpy as np
from scipy import stats


def log_likelihood(problem, x):
    """Each mode's term of n F_n, at points (mode, point)."""
    of = {key: values[:, None] for key, values in problem.head.items()}
    n, xbar, prior, kind = problem.n, problem.xbar[:, None], of["prior"], problem.settings.kind
    if kind == "linear":
        return stats.norm.logpdf(xbar, of["forward"] * x, np.sqrt(of["noise"] / n))
    a = of["a"]
    if kind == "logcosh":
        y = x / np.sqrt(prior)
        return n * (xbar * y - a * y**2 / 2 - np.logaddexp(of["b"] * y, -of["b"] * y) + np.log(2))
    weight = n * problem.settings.mu / prior
    if kind == "quartic":
        h = x - of["truth"]
        return weight * (xbar * h - (h**2 - a * np.log1p(h**2 / a)) / 2)
    return np.log(weight / (2 * np.pi)) / 2 - weight * (np.sqrt(a + x**2) - np.sqrt(a) - xbar) ** 2 / 2


def definition(problem, x):
    """Each mode's term of -J_n without V."""
    return log_likelihood(problem, x) - x**2 / (2 * problem.prior_variance[:, None])


def marginals(problem, points=4001):
    """Nodes and weights (mode, point) of each mode's posterior, on a grid narrowed to where it lives."""
    reach = 12 * np.sqrt(problem.prior_variance) * max(1, problem.n / 100)
    low, high = -reach, reach
    for _ in range(3):
        x = np.linspace(low, high, points, axis=1)
        level = definition(problem, x)
        level -= level.max(axis=1, keepdims=True)
        held, spacing = np.where(level > -40, x, np.nan), (high - low) / points
        low, high = np.nanmin(held, axis=1) - 2 * spacing, np.nanmax(held, axis=1) + 2 * spacing
    return x, np.exp(level) / np.exp(level).sum(axis=1, keepdims=True)
