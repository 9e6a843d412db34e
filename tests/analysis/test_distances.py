import math
import tracemalloc

import numpy as np
import pytest
from scipy import signal, stats

from spdebayes.analysis import distances, ranks
from spdebayes.analysis.distances import Pool


def correlated(rng, chains, draws, memory):
    """|x| for stationary autoregressions with unit variance."""
    noise = rng.standard_normal((chains, draws))
    noise[:, 1:] *= math.sqrt(1 - memory**2)
    return np.abs(signal.lfilter([1], [1, -memory], noise))


@pytest.mark.parametrize("ties", [False, True])
def test_order_statistics_are_exact_in_small_blocks(monkeypatch, ties):
    monkeypatch.setattr(distances, "_BLOCK", 50)
    values = 1 + 1e-9 * np.random.default_rng(0).random((7, 300)) ** 4
    values = np.where(values < 1 + 5e-10, 0.0, 2.0) if ties else values
    wanted, ordered = [1, 2, 1000, 1001, 1960], np.sort(values[:, 20:], axis=None)
    found = Pool(values, range(20, 300), 7).at_ranks([0, *wanted, 1961])
    assert found == [0, *ordered[np.array(wanted) - 1], math.inf]


def test_one_draw_a_chain_gives_the_plain_interval_and_standard_error():
    values = np.random.default_rng(0).random((1000, 1))
    pool = Pool(values, range(1), 1000)
    assert list(pool.quantile(0.05)) == [
        *ranks.quantile_interval(values[:, 0], 0.05).to_dict().values(),
        1000,
    ]
    root = math.sqrt(np.mean(values**2) + 0.5)
    assert pool.moments([2], 0.5)[0] == pytest.approx((root, stats.sem(values[:, 0] ** 2) / (2 * root)))


@pytest.mark.parametrize(("chains", "draws", "memory"), [(256, 20, 0.98), (64, 50, 0.0), (2, 4000, 0.9)])
def test_intervals_cover_for_correlated_draws(chains, draws, memory):
    rng, count, exact = np.random.default_rng(0), 400, stats.norm.isf(0.05)
    missed, errors = 0, []
    for _ in range(count):
        pool = Pool(correlated(rng, chains, draws, memory), range(draws), chains)
        _, lower, upper, _ = pool.quantile(0.1)
        estimate, se = pool.moments([2], 0.0)[0]
        missed += not lower <= exact <= upper
        errors.append((estimate - 1) / se)
    assert 2 <= missed <= stats.binom.ppf(1 - 1e-4, count, 0.05)
    assert np.std(errors) == pytest.approx(1.02, abs=4.5 / math.sqrt(2 * count))


def test_a_few_slow_chains_are_not_cut_into_stretches():
    values = correlated(np.random.default_rng(0), 4, 100, 0.99)
    _, _, upper, effective = Pool(values, range(100), 4, ess=6).quantile(0.05)
    assert effective < 72
    assert upper == math.inf
    assert Pool(values, range(100), 4, ess=6).moments([2], 0.0)[0][1] == pytest.approx(
        stats.sem(np.mean(values**2, axis=1)) / (2 * math.sqrt(np.mean(values**2)))
    )


class Endless:
    """Stands for a file: draws are made when they are sliced."""

    def __init__(self, draws):
        self.shape = 512, draws

    def __getitem__(self, index):
        draws = np.arange(self.shape[1])[index[1]]
        return np.add.outer(np.arange(512) * 0.6180339887, draws * 0.4142135623) % 1


def test_memory_does_not_grow_with_the_draws():
    peaks = []
    for draws in (1500, 15000):
        tracemalloc.start()
        pool = Pool(Endless(draws), range(draws), 512)
        assert pool.quantile(0.05)[0] == pytest.approx(0.95, abs=1e-3)
        assert pool.moments([2], 0.0)[0][0] == pytest.approx(3**-0.5, abs=1e-3)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]
