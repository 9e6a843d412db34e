"""Binary regression with 64 modes on many data sets: seconds for each, at an ESS of at least 400.

Our time is that of the whole of `spdebayes.study`: simulation, pilot, diagnostics and figures. A peer runs
in one process a core, and only its MAP fits and its sampling are timed.
"""

import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
from threadpoolctl import threadpool_limits

import spdebayes
from benchmarks import logistic_peers as peers
from benchmarks.harness import CORES, compare, fastest, isolated

MODES, ESS, DATA_SETS, PEER_DATA_SETS = 64, 400, 400, 20
PEERS = {"blackjax independence": (False, 150), "blackjax split HMC": (True, 120)}


def ours(n: int) -> tuple[float, float]:
    model = {"kind": "binary", "modes": MODES, "prior": peers.PRIOR, "truth": peers.TRUTH}
    spec = {"seed": 0, "model": model, "sampler": {"ess": ESS}, "study": {"n": [n], "replicates": DATA_SETS}}
    result, seconds = fastest(lambda: spdebayes.study(spec))
    assert result.reliable
    return seconds / DATA_SETS, result.rows[0].least_ess


def _worker(name: str, n: int, core: int) -> float:
    """The mean time of a data set, pooling fresh runs until ArviZ finds the ESS enough."""
    os.sched_setaffinity(0, {core})
    threadpool_limits(1)
    split, draws = PEERS[name]
    fit, seconds = peers.blackjax(split, n, MODES, 1, 8, 5, draws), 0.0
    for index in range(core * PEER_DATA_SETS, (core + 1) * PEER_DATA_SETS):
        x, y = peers.simulate(n, index)
        design, runs = peers.whitened_design(x, MODES), []
        while not runs or peers.least_bulk_ess(np.concatenate(runs)) < ESS:
            start = time.perf_counter()
            runs.append(fit(design, y, 100 * index + len(runs)))
            seconds += time.perf_counter() - start
    return seconds / PEER_DATA_SETS


def peer(name: str, n: int) -> float:
    with ProcessPoolExecutor(CORES, get_context("spawn")) as pool:
        return float(np.mean(list(pool.map(partial(_worker, name, n), os.sched_getaffinity(0))))) / CORES


def main() -> None:
    for n in (250, 1000, 4000):
        seconds, least = isolated(ours, n)
        others = {name: peer(name, n) for name in PEERS}
        compare(f"study, n = {n}: seconds a data set", seconds, others, higher_is_better=False)
        print(f"  our least ESS over {DATA_SETS} data sets: {least:.0f}")
