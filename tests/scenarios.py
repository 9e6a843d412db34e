"""Simulated data whose true curve is known, for the tests, validation and benchmark of `fit`.

Each scenario maps a generator and a number of rows to (kind, keywords of `fit`, the true curve).
"""

import numpy as np
from scipy.signal import lfilter


def wave(x):
    return np.sin(2 * np.pi * x) + 0.5 * np.cos(5 * np.pi * x)


def regression(rng, n):
    x = rng.random(n)
    return "regression", {"x": x, "y": wave(x) + 0.5 * rng.standard_normal(n)}, wave


def uneven_noise(rng, n):
    x = rng.random(n)
    return "regression", {"x": x, "y": wave(x) + (0.05 + x**2) * rng.standard_normal(n)}, wave


def correlated_noise(rng, n):
    x = np.linspace(0, 1, n)
    noise = lfilter([np.sqrt(1 - 0.85**2)], [1, -0.85], rng.standard_normal(n + 100))[100:]
    return "regression", {"x": x, "y": wave(x) + 0.5 * noise}, wave


def heavy_tails(rng, n):
    x = rng.random(n)
    return "regression", {"x": x, "y": wave(x) + 0.3 * rng.standard_t(3, n)}, wave


def seasonal(rng, n):
    def truth(x):
        return 10 * x + np.sin(2 * np.pi * 40 * x)

    x = np.linspace(0, 1, n)
    return "regression", {"x": x, "y": truth(x) + 0.3 * rng.standard_normal(n)}, truth


def probability(x):
    return 1 / (1 + np.exp(-1.5 * wave(x)))


def binary(rng, n):
    x = rng.random(n)
    return "binary", {"x": x, "y": rng.random(n) < probability(x)}, probability


def rate(x):
    return 10 * np.exp(wave(x))


def counts(rng, n):
    x, exposure = rng.random(n), rng.uniform(0.5, 2, n)
    return "counts", {"x": x, "y": rng.poisson(exposure * rate(x)), "exposure": exposure}, rate


def overdispersed_counts(rng, n):
    x = rng.random(n)
    return "counts", {"x": x, "y": rng.poisson(rate(x) * rng.gamma(2, 1 / 2, n))}, rate


def overdispersed_trials(rng, n):
    x, trials = rng.random(n), rng.integers(5, 60, n)
    chance = rng.beta(8 * probability(x), 8 * (1 - probability(x)))
    return "binary", {"x": x, "y": rng.binomial(trials, chance), "trials": trials}, probability


def points(rng, n):
    x = rng.random(rng.poisson(n * np.exp(1.5)))
    kept = x[rng.random(len(x)) < np.exp(wave(x) - 1.5)]
    return "points", {"x": kept, "window": [0, 1]}, lambda x: n * np.exp(wave(x))


def mixture(x):
    return (np.exp(-((x - 0.3) ** 2) / 0.02) + np.exp(-((x - 0.7) ** 2) / 0.02)) / np.sqrt(0.08 * np.pi)


def density(rng, n):
    return "density", {"x": rng.choice([0.3, 0.7], n) + 0.1 * rng.standard_normal(n)}, mixture


def rounded_density(rng, n):
    return "density", {"x": np.round(density(rng, n)[1]["x"] * 50) / 50}, mixture


SCENARIOS = {
    scenario.__name__: scenario
    for scenario in (
        regression,
        uneven_noise,
        correlated_noise,
        heavy_tails,
        seasonal,
        binary,
        counts,
        overdispersed_counts,
        overdispersed_trials,
        points,
        density,
        rounded_density,
    )
}
