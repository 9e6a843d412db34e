"""Binary regression on a cosine basis: the least bulk ESS per second, with set-up and warm-up counted.

Every contestant sees the same data, and is scored by ArviZ on its stored draws.
"""

from typing import Any

import numpy as np

import spdebayes
from benchmarks import logistic_peers as peers
from benchmarks.harness import CORES, compare, fastest, isolated
from spdebayes.core.arrays import Array

PEERS: dict[tuple[int, int], dict[str, tuple[Any, ...]]] = {
    (2000, 128): {
        "blackjax independence": (peers.blackjax, False, 2000, 128, CORES, 16, 10, 1500),
        "blackjax split HMC": (peers.blackjax, True, 2000, 128, CORES, 16, 10, 1500),
        "nutpie": (peers.nutpie, 2000, 128, CORES, 300, 5000),
    },
    (20_000, 512): {
        "blackjax independence": (peers.blackjax, False, 20_000, 512, 1, 64, 5, 500),
        "blackjax split HMC": (peers.blackjax, True, 20_000, 512, 1, 64, 5, 500),
    },
}

REPEATS = 6
"""Of runs so short that the cost of fresh memory pages would otherwise decide them."""
ESS = 16_000
"""The engine's own estimate is the more cautious: this gives a bulk ESS near 30,000, like the peers' runs."""

Score = tuple[float, float, Array, Array]
"""ESS per second, the ESS, and each coefficient's mean and standard error."""


def _score(theta: Array, seconds: float) -> Score:
    ess = peers.least_bulk_ess(theta)
    return ess / seconds, ess, theta.mean((0, 1)), theta.std((0, 1)) / np.sqrt(ess)


def ours(n: int, modes: int) -> Score:
    x, y = peers.simulate(n, 0)
    model = {
        "kind": "binary",
        "data": {"x": x, "y": y},
        "domain": [0, 1],
        "modes": modes,
        "prior": peers.PRIOR,
    }
    spec = {"seed": 0, "model": model, "sampler": {"ess": ESS}}
    run, seconds = fastest(lambda: spdebayes.run(spec), REPEATS)
    run.require_converged()
    return _score(run.theta, seconds)


def peer(n: int, modes: int, name: str) -> Score:
    make, *arguments = PEERS[n, modes][name]
    fit, (x, y) = make(*arguments), peers.simulate(n, 0)
    design = peers.whitened_design(x, modes)
    draws, seconds = fastest(lambda: fit(design, y, 0), 1 if name == "nutpie" or n > 2000 else REPEATS)
    return _score(draws * peers.prior_sd(modes), seconds)


def main() -> None:
    for (n, modes), names in PEERS.items():
        rate, ess, mean, error = isolated(ours, n, modes)
        scores = {name: isolated(peer, n, modes, name) for name in names}
        rates = {name: score[0] for name, score in scores.items()}
        compare(f"logistic, n = {n}, {modes} modes: ESS per second", rate, rates, higher_is_better=True)
        gap = max(np.max(np.abs(mean - other) / np.hypot(error, se)) for *_, other, se in scores.values())
        print(f"  ESS of each run: {ess:.0f}", *(f"{score[1]:.0f}" for score in scores.values()), sep=", ")
        print(f"  the posterior means agree within {gap:.1f} standard errors")
