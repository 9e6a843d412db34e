import math

import numpy as np
import pytest
from scipy import stats

from spdebayes.analysis import ranks
from spdebayes.analysis.theory.exact import DistanceLaw
from tests.model_n import case


def test_order_statistic_ranks():
    given, expected = case("order_statistic_ranks")
    count, level, error = given["N"], 1 - given["delta"], given["a"]
    lower, upper = ranks.lower_rank(count, level, error), ranks.upper_rank(count, level, error)
    first, cdf = ranks.binomial_cdf(count, level)
    coverage = cdf[upper - 1 - first] - cdf[lower - 1 - first]
    assert [lower, upper, coverage, ranks.fewest_values(level, error)] == pytest.approx(
        list(expected.values())
    )


@pytest.mark.parametrize("count", [1, 7, 71, 72, 4096, 10**8])
@pytest.mark.parametrize("level", [1e-3, 0.45, 0.95, 1 - 1e-7])
def test_ranks_against_scipy(count, level):
    assert ranks.upper_rank(count, level) == stats.binom.ppf(0.975, count, level) + 1
    assert ranks.lower_rank(count, level) == stats.binom.ppf(0.025, count, level)


def test_the_ends_and_rounding():
    assert ranks.quantile_interval(np.arange(1.0, 101), 0.45).estimate == 55
    assert ranks.quantile_interval(np.ones(71), 0.05).upper == math.inf
    assert ranks.quantile_interval(np.ones(1), 0.5).lower == 0


def test_two_level_radius():
    """Equal modes: the radius grows with the norm of the data, so two exact quantiles nest."""
    given, expected = case("two_level_radius")
    modes, delta, gain = given["M"], given["delta"], given["n"] * given["q"] * given["lam"]
    spread = given["q"] / (1 + gain)
    noise = spread * gain / (1 + gain)
    offset = DistanceLaw(np.zeros(modes), np.full(modes, noise)).radius(delta)
    exact = DistanceLaw(offset * np.eye(modes)[0], np.full(modes, spread)).radius(delta)
    assert exact == pytest.approx(expected["radius"], rel=1e-11)

    rng, found = np.random.default_rng(0), []
    for _ in range(40):
        means = rng.normal(0, math.sqrt(noise), (200, 1, modes))
        distances = np.linalg.norm(means + rng.normal(0, math.sqrt(spread), (200, 200, modes)), axis=2)
        inner = [list(ranks.inner_interval(row, delta).to_dict().values()) for row in distances]
        found.append(ranks.two_level_radius(*np.transpose(inner), delta))
    assert sum(not item.lower <= exact <= item.upper for item in found) <= stats.binom.ppf(1 - 1e-5, 40, 0.05)
    assert np.mean([item.upper - item.lower for item in found]) < 0.3 * exact
    assert np.mean([item.estimate for item in found]) == pytest.approx(exact, rel=0.02)
