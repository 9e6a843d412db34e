"""Recovering a function from its noisy integral, after Knapik, van der Vaart and van Zanten (2011).

    python examples/volterra.py [FIGURE.png]

Each panel shows the truth, the posterior mean, its bands and some draws. The truth has smoothness 1. The
prior of smoothness 1 gives wide bands that hold it; that of smoothness 5 gives narrow ones that miss it.
"""

import sys

from matplotlib.figure import Figure

import spdebayes
from spdebayes import plots

SIZES, SMOOTHNESS = (1e3, 1e8), (1, 5)


def spec(n: float, alpha: float) -> dict:
    model = {
        "kind": "linear",
        "n": n,
        "modes": 1000,  # enough to draw the rough truth, whatever the prior
        "basis": "sqrt(2)*cos((k - 0.5)*pi*x)",
        "forward": "1/((k - 0.5)*pi)",  # the singular values of integration from 0 to x
        "prior": f"k**-{1 + 2 * alpha}",
        "truth": "k**-1.5*sin(k)",
    }
    return {"seed": 1, "model": model, "sampler": {"ess": 1000}}


def figure() -> Figure:
    whole = Figure(figsize=(10, 7), layout="constrained")
    for n, row in zip(SIZES, whole.subplots(2, 2), strict=True):
        for alpha, ax in zip(SMOOTHNESS, row, strict=True):
            plots.curve(spdebayes.run(spec(n, alpha)), draws=20, ax=ax)
            ax.set_title(f"n = {n:g}, prior of smoothness {alpha}")
    return whole


if __name__ == "__main__":
    plots.save(figure(), sys.argv[1] if len(sys.argv) > 1 else "volterra.png")
