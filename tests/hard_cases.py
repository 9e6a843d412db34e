"""Ordinary data that one length scale and even, independent Gaussian noise do not describe.

Each case maps a generator to a `Case`. They come in kinds: the first of each is followed by variations of it.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats
from scipy.signal import lfilter

import spdebayes

GRID = np.linspace(0.02, 0.98, 49)
CASES = {}


class Case(NamedTuple):
    kind: str
    keys: dict[str, Any]
    at: np.ndarray
    truth: np.ndarray
    error: float
    """The most by which the curve may miss the truth at any of the points."""


class Outcome(NamedTuple):
    reliable: bool
    covered: float
    error: float
    """As a share of that allowed."""
    typical: float
    """The root mean square of the error, in posterior sds."""


def outcome(case, **options):
    fit = spdebayes.fit(case.kind, **case.keys, **options)
    if not fit.reliable:
        return Outcome(False, np.nan, np.nan, np.nan)
    band = fit.predict(case.at)
    covered = np.mean((band.lower <= case.truth) & (case.truth <= band.upper))
    errors = np.abs(band.mean - case.truth)
    # A rate or a probability has a skewed posterior, so each side has an sd of its own.
    sds = np.abs(np.where(case.truth > band.mean, band.upper, band.lower) - band.mean) / 1.96
    return Outcome(True, covered, errors.max() / case.error, np.sqrt(np.mean((errors / sds) ** 2)))


def case(make):
    CASES[make.__name__] = make
    return make


def curve(x, f, noise, at, error):
    return Case("regression", {"x": x, "y": f(x) + noise}, at, f(at), error)


def density(rng, law, rows, share):
    at = law.ppf(np.linspace(0.01, 0.99, 50))
    return Case("density", {"x": law.rvs(rows, random_state=rng)}, at, law.pdf(at), share * law.pdf(at).max())


def bump(x, middle, width):
    return np.exp(-(((x - middle) / width) ** 2) / 2)


def sine(x):
    return np.sin(2 * np.pi * x)


def series(rng, rows, correlation):
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], rng.standard_normal(rows + 200))[200:]


@case
def narrow_peak(rng):
    at = np.r_[np.linspace(1, 99, 20), 39.7, 40, 40.3]
    return curve(
        np.linspace(0, 100, 1000), lambda x: 10 * bump(x, 40, 0.3), rng.normal(0, 0.3, 1000), at, 1.5
    )


@case
def dips_on_a_slope(rng):
    def f(x):
        return 3 * x - 6 * bump(x, 0.23, 0.004) - 4 * bump(x, 0.81, 0.002)

    return curve(rng.random(3000), f, rng.normal(0, 0.4, 3000), np.r_[GRID, 0.23, 0.81], 1.2)


@case
def spike_in_counts(rng):
    x, at = np.linspace(0, 1, 1000), np.r_[GRID, 0.597, 0.6]
    return Case(
        "counts",
        {"x": x, "y": rng.poisson(2 + 60 * bump(x, 0.6, 0.003))},
        at,
        2 + 60 * bump(at, 0.6, 0.003),
        15,
    )


@case
def jump(rng):
    return curve(np.linspace(0, 1, 500), lambda x: 3.0 * (x > 0.45), rng.normal(0, 0.4, 500), GRID, 0.8)


@case
def fast_wave(rng):
    at = np.linspace(0.01, 0.99, 50)
    return curve(np.linspace(0, 1, 400), lambda x: sine(25 * x), rng.normal(0, 0.5, 400), at, 0.7)


@case
def faster_wave_on_a_trend(rng):
    return curve(np.linspace(0, 1, 1500), lambda x: 4 * x + sine(93 * x), rng.normal(0, 0.4, 1500), GRID, 0.7)


@case
def wave_in_counts(rng):
    x, rate = np.linspace(0, 1, 600), lambda x: np.exp(2 + 0.8 * sine(31 * x))
    return Case("counts", {"x": x, "y": rng.poisson(rate(x))}, GRID, rate(GRID), 6)


@case
def correlated_uneven_noise(rng):
    x = np.linspace(0, 1, 800)
    return curve(x, sine, (0.05 + x**2 / 2) * series(rng, 800, 0.8), GRID, 0.6)


@case
def drift_under_white_noise(rng):
    return curve(
        np.linspace(0, 1, 2000), sine, 0.3 * series(rng, 2000, 0.95) + rng.normal(0, 0.4, 2000), GRID, 0.6
    )


@case
def mistyped_x(rng):
    x, at = rng.random(400), np.linspace(0.1, 0.9, 9)
    y = rng.logistic(size=400) < 2 * np.sin(6 * x)
    return Case("binary", {"x": np.r_[x[:-1], 52345], "y": y}, at, special.expit(2 * np.sin(6 * at)), 0.2)


@case
def mistyped_x_at_both_ends(rng):
    x = rng.random(300)
    return Case(
        "regression",
        {"x": np.r_[-812, x[2:], 4417], "y": np.r_[0, sine(x[2:]), 0] + rng.normal(0, 0.3, 300)},
        GRID,
        sine(GRID),
        0.35,
    )


@case
def doses_by_decades(rng):
    doses = 10.0 ** np.arange(-3, 4)
    return curve(np.repeat(doses, 6), lambda x: 100 * x / (0.1 + x), rng.normal(0, 3, 42), doses, 5)


@case
def doses_with_a_control(rng):
    doses, trials = np.r_[0, 10.0 ** np.arange(-8, -1.5, 0.5)], np.full(14, 60)
    chance = 0.05 + 0.9 * doses / (1e-5 + doses)
    return Case(
        "binary", {"x": doses, "y": rng.binomial(trials, chance), "trials": trials}, doses, chance, 0.15
    )


@case
def sorted_rows(rng):
    x = rng.integers(20, 50, 600).astype(float)
    made = curve(x, lambda x: np.sin(x / 5), rng.standard_normal(600), np.arange(21.0, 49), 0.45)
    order = np.lexsort((made.keys["y"], x))
    return made._replace(keys={name: values[order] for name, values in made.keys.items()})


@case
def rows_sorted_by_a_rounded_y(rng):
    x = rng.integers(0, 11, 900) / 10
    y = np.round(3 * x + rng.normal(0, 1.5, 900))
    order = np.lexsort((x, y))
    return Case("regression", {"x": x[order], "y": y[order]}, GRID, 3 * GRID, 0.4)


@case
def simulator_output(rng):
    return curve(np.linspace(0, 1, 1000), lambda x: np.sin(60 * x * x), 0, np.linspace(0.01, 0.99, 50), 0.01)


@case
def simulator_output_with_a_kink(rng):
    return curve(rng.random(300), lambda x: np.abs(x - 0.41) + x * x, 0, GRID, 0.005)


@case
def skewed_response(rng):
    x, at = rng.random(600), np.linspace(0.05, 0.95, 30)
    y = np.exp(1 + np.sin(5 * x) + rng.standard_normal(600))
    return Case("regression", {"x": x, "y": y}, at, np.exp(1.5 + np.sin(5 * at)), 4)


@case
def skewed_noise_about_zero(rng):
    return curve(rng.random(600), sine, 0.4 * (rng.lognormal(size=600) - np.exp(0.5)), GRID, 0.45)


@case
def claims(rng):
    return density(rng, stats.lognorm(1.5), 2000, 0.25)


@case
def incomes(rng):
    return density(rng, stats.lognorm(1), 5000, 0.15)


@case
def two_long_tails(rng):
    return density(rng, stats.cauchy(), 2000, 0.15)


@case
def power_law(rng):
    return density(rng, stats.pareto(1.2), 3000, 0.15)
