"""`fit` on data that need more than one length scale: `python -m validation.hard_fits [SEEDS] [NAME...]`.

A case holds if every fit is reliable, the median of their largest errors is within the case's limit, and the
95% bands hold the truth at 80% of the points.
"""

import sys
import time

import numpy as np

from tests.hard_cases import CASES, outcome


def holds(name: str, seeds: int) -> bool:
    outcomes, seconds = [], []
    for seed in range(1, seeds + 1):
        start = time.perf_counter()
        outcomes.append(outcome(CASES[name](np.random.default_rng(seed))))
        seconds.append(time.perf_counter() - start)
    reliable, covered, errors, _ = np.transpose(outcomes)
    good = bool(reliable.all() and covered.mean() >= 0.8 and np.median(errors) <= 1)
    figures = f"{np.nanmean(covered):9.2f}{np.nanmedian(errors):8.2f}{max(seconds):9.1f}"
    print(f"{name:30}{reliable.sum():9.0f}{figures}  {'holds' if good else 'FAILS'}", flush=True)
    return good


if __name__ == "__main__":
    print(f"{'case':30}{'reliable':>9}{'covered':>9}{'error':>8}{'seconds':>9}")
    count = int(sys.argv[1]) if sys.argv[1:] else 10
    sys.exit(not all([holds(name, count) for name in sys.argv[2:] or CASES]))  # noqa: C419
