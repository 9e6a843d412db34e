"""How often the 95% bands of `fit diffusion` hold a known truth, and how often its checks cry wolf.

    python -m validation.diffusion_coverage [REPLICATES [CASE...]]

The fit is given the series and its time step, and the period of an angle: neither the walls nor the truth.
Coverage is the share of 25 points, at evenly spaced quantiles of the invariant law, where a band holds it.
"""

import sys
from dataclasses import dataclass

import numpy as np

import spdebayes
from spdebayes.core.arrays import Array
from spdebayes.core.formula import evaluate
from spdebayes.models.diffusion.process import Process
from spdebayes.models.diffusion.simulate import Simulator

COLUMNS = ("drift", "sigma", "free energy", "relaxation", "finding", "converged")
_WELLS = ("1 + 0.3*sin(2*pi*x)", "-300*(x - 0.2)*(x - 0.5)*(x - 0.8)")


@dataclass(frozen=True)
class Case:
    sigma: str
    drift: str
    dt: float
    n: int
    interval: tuple[float, float] = (0.0, 1.0)
    periodic: bool = False
    kept: float = 1.0
    """The share of the observations that is not missing."""


CASES = {
    "wells-1e3": Case(*_WELLS, 0.02, 1000),
    "wells-1e5": Case(*_WELLS, 0.02, 100_000),
    "wells-fine": Case(*_WELLS, 1e-4, 500_000),
    "linear-gaps": Case("1", "-x", 0.1, 10_000, (-5, 5), kept=0.7),
    "square-root": Case("sqrt(x)", "2 - x", 0.05, 20_000, (0.01, 15)),
    "angle": Case("1 + 0.2*cos(x)", "-2*sin(3*x)*(1 + 0.2*cos(x))**2", 0.1, 10_000, (0, 2 * np.pi), True),
}


def replicates(case: Case, count: int, seed: int = 0) -> Array:
    """(count, COLUMNS)."""
    process = Process.from_coefficients(
        lambda x: evaluate("sigma", case.sigma, x=x),
        lambda x: evaluate("drift", case.drift, x=x),
        case.interval,
        case.periodic,
    )
    simulator, rng, rows = Simulator(process, case.dt), np.random.default_rng(seed), []
    grid = np.linspace(*case.interval, 4001)
    below = np.cumsum(process.density(grid))
    x = np.interp(np.linspace(0.02, 0.98, 25), below / below[-1], grid)
    truths = {
        "drift": process.drift(x),
        "sigma": process.sigma(x),
        "free_energy": -np.log(process.density(x)),
    }
    slowest = 1 / process.spectrum().rates[1]
    for _ in range(count):
        path = np.where(rng.random(case.n + 1) < case.kept, simulator.path(case.n, rng), np.nan)
        period = case.interval[1] if case.periodic else None
        fit = spdebayes.fit(
            "diffusion", path, dt=case.dt, period=period, at=x, unchecked=True, overrides={"sampler.ess": 400}
        )
        bands, time = fit.unchecked_bands(), fit.relaxation_times[0]
        held = [
            np.mean((bands[name].lower <= true) & (true <= bands[name].upper))
            for name, true in truths.items()
        ]
        rows.append([*held, time.lower <= slowest <= time.upper, bool(fit.findings), fit.converged])
    return np.array(rows)


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 40
    print(f"{'':<12}" + "".join(f"{name:>14}" for name in COLUMNS))
    for name in sys.argv[2:] or CASES:
        rows = replicates(CASES[name], count)
        cells = (
            f"{mean:.2f} +- {sd / count**0.5:.2f}" for mean, sd in zip(rows.mean(0), rows.std(0), strict=True)
        )
        print(f"{name:<12}" + "".join(f"{cell:>14}" for cell in cells), flush=True)


if __name__ == "__main__":
    main()
