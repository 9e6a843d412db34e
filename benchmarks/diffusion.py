"""The diffusion model: one gradient, and a whole posterior for a million observations."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import spdebayes
from benchmarks.harness import CORES, fastest
from spdebayes.io.spec import load_spec
from spdebayes.models import from_spec
from spdebayes.models.diffusion.diffusion_problem import Diffusion

DOUBLE_WELL = {
    "kind": "diffusion",
    "sigma": "1 + 0.3*sin(2*pi*x)",
    "drift": "-300*(x - 0.2)*(x - 0.5)*(x - 0.8)",
}
_CALLS = 200


def _problem(**keys: float) -> Diffusion:
    problem = from_spec(load_spec({"model": DOUBLE_WELL | keys}))
    assert isinstance(problem, Diffusion)
    return problem


def gradient(n: int) -> None:
    posterior = _problem(n=n, dt=0.02, splines=32, modes=32).posterior
    tile = posterior.rough_draws(8)
    seconds = fastest(lambda: [posterior.potential(tile) for _ in range(_CALLS)])[1] / _CALLS
    print(
        f"  n = {n:<9}{seconds / 8 * 1e6:6.1f} us for each of 8 chains, {seconds * 1e6:6.1f} us for the call"
    )


def posterior(dt: float) -> None:
    path = _problem(n=10**6, dt=dt).series.x
    fit, seconds = fastest(lambda: spdebayes.fit("diffusion", path, dt=dt, overrides={"sampler.ess": 400}), 2)
    with tempfile.TemporaryDirectory() as folder:
        table, output = Path(folder, "series.csv"), Path(folder, "run.h5")
        np.savetxt(table, path, "%.8g", header="x", comments="")
        command = [sys.executable, "-m", "spdebayes", "fit", "diffusion", str(table), "--dt", str(dt)]
        command += ["--set", "sampler.ess=400", "-o", str(output), "--force"]
        whole = fastest(lambda: subprocess.run(command, check=True, capture_output=True), 2)[1]
    print(
        f"  dt = {dt:<8g}{seconds:5.2f} s from an array (ESS {fit.ess}, reliable: {fit.reliable}); "
        f"{whole:5.2f} s for the command, from a CSV file to an HDF5 file"
    )


def main() -> None:
    print("Log-likelihood and gradient, 32 splines, 65 coefficients, one core")
    for n in (10**3, 10**6):
        gradient(n)
    print(f"`fit diffusion` to an ESS of 400 for a million observations, checks included, {CORES} cores")
    for dt in (0.02, 2e-5):
        posterior(dt)
