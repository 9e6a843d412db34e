"""Fit public data sets with default settings: `python validation/fits.py DATA_FOLDER [NAME...]`.

The folder holds the files named below; docs/fit.md says where each is published. `--reports FOLDER` also
writes each fit's report. `--sizes` fits again with twice the resolution, and prints
how far the band moves.
"""

import argparse
import copy
import time
from pathlib import Path
from typing import Any

import numpy as np

import spdebayes
from spdebayes.analysis.credible import Credible
from spdebayes.analysis.fitted import Fit
from spdebayes.io.spec import load_spec
from spdebayes.models import from_spec
from spdebayes.models.formula.formula_problem import FormulaProblem
from spdebayes.workflows.execute import execute

CASES = {
    "motorcycle": ("regression", "regression/mcycle.csv", {"x": "times", "y": "accel"}),
    "co2": ("regression", "regression/co2_mm_mlo.txt", {"x": 3, "y": 4, "missing": -99.99}),
    "wells-arsenic": ("binary", "binary/Wells.csv", {"x": "arsenic", "y": "switch"}),
    "wells-distance": ("binary", "binary/Wells.csv", {"x": "distance", "y": "switch"}),
    "wells-both": ("binary", "binary/Wells.csv", {"x": ["arsenic", "distance"], "y": "switch"}),
    "synth-train": ("binary", "binary/synth.tr.csv", {"x": ["xs", "ys"], "y": "yc"}),
    "synth-test": ("binary", "binary/synth.te.csv", {"x": ["xs", "ys"], "y": "yc"}),
    "coal": ("points", "counts/coal.csv", {"x": "date"}),
    "pines": ("points", "counts/finpines.txt", {"x": ["x", "y"]}),
    "pine-heights": ("regression", "counts/finpines.txt", {"x": ["x", "y"], "y": "height"}),
    "eruptions": ("density", "density/faithful.csv", {"x": "eruptions"}),
    "waiting": ("density", "density/faithful.csv", {"x": "waiting"}),
    "faithful-both": ("density", "density/faithful.csv", {"x": ["eruptions", "waiting"]}),
    "trees": ("points", "counts/TRI2TU-data.csv", {"x": [1, 2]}),
}


def _larger(fit: Fit) -> dict[str, Any]:
    """Keys for twice the resolution and, for a series, twice the padding."""
    problem = fit.run.problem()
    if isinstance(problem, FormulaProblem):
        meshes = copy.deepcopy(fit.run.spec.model["meshes"])
        for axis in (axis for mesh in meshes.values() for axis in mesh["axes"]):
            axis["cells"] *= 2
        return {"model.meshes": meshes}
    domain = 2 * problem.basis.domain - problem.window
    growth = np.prod(np.diff(domain) / np.diff(problem.basis.domain))
    return {"model.domain": domain.squeeze(), "model.modes": min(int(2 * growth * fit.modes), 1 << 14)}


def enlarged(fit: Fit) -> str:
    """How the band changes with the same data and priors on a larger basis."""
    spec = load_spec(fit.run.spec, _larger(fit) | {"seed": 1})
    larger = execute(spec, from_spec(spec, fit.run.problem().observed()))
    first, second = fit.band, Credible(larger).bands(fit.band.x)[0]
    shift = np.abs(second.mean - first.mean) / first.sd
    ratio = (second.upper - second.lower) / (first.upper - first.lower)
    return f"mean moves {np.median(shift):.2f} sd (most {shift.max():.2f}), width x {np.median(ratio):.3f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--reports", type=Path)
    parser.add_argument("--sizes", action="store_true")
    options, failed = parser.parse_args(), False
    for name in options.names:
        kind, file, keys = CASES[name]
        start = time.perf_counter()
        fit = spdebayes.fit(kind, options.folder / file, **keys)
        verdict = "sound" if fit.reliable else " ".join(fit.reasons + fit.findings)
        print(
            f"{name:15}{fit.modes:5} modes  ESS {fit.ess:5}  {time.perf_counter() - start:5.1f} s  {verdict}"
        )
        failed |= not fit.reliable
        if options.sizes and fit.reliable:
            print(" " * 16 + enlarged(fit))
        if options.reports:
            spdebayes.report(fit.run, options.reports / f"{name}.html", force=True)
    raise SystemExit(failed)


if __name__ == "__main__":
    main()
