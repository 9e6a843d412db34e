"""`fit diffusion` on public time series, with default settings and then at the lag that it advises.

    python -m validation.timeseries DATA_FOLDER

The folder, or its subfolder `timeseries`, holds the files below; docs/diffusion.md says where they are from.
A fit is plausible if its invariant law is near the histogram of a series that has had time to mix.
"""

import re
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import spdebayes

SERIES: list[tuple[str, dict[str, Any]]] = [
    ("NGRIP_10yr.csv", {"x": "d18O", "time": "Age_BP"}),
    ("NGRIP_10yr.csv", {"x": "Ca", "time": "Age_BP"}),
    ("DTB3_1954-2019.csv", {"x": "DTB3", "time": "DATE"}),
    ("ala2_unbiased_first800ps.COLVAR", {"x": "phi", "time": "time"}),
    ("ala2_unbiased_first800ps.COLVAR", {"x": "psi", "time": "time"}),
    ("prod0_dihed.xvg", {"x": 2, "time": 1, "period": 360}),
    ("butane_dihedral_272K_mol_1.txt", {"dt": 1, "period": 360}),
]


def _distance_from_histogram(fit: Any) -> float:
    """Kolmogorov's, between the fitted invariant law and the observed values."""
    density, values = fit.unchecked_bands()["density"], fit.run.problem().series.x
    fitted = np.r_[0, np.cumsum((density.mean[1:] + density.mean[:-1]) / 2 * np.diff(density.x))]
    values = np.sort(values[~np.isnan(values)])
    return float(np.abs(fitted - np.searchsorted(values, density.x) / len(values)).max())


def _show(path: Path, options: dict[str, Any], lag: int) -> Any:
    began = time.perf_counter()
    fit = spdebayes.fit("diffusion", path, lag=lag, unchecked=True, **options)
    seconds, slowest = time.perf_counter() - began, fit.relaxation_times[0]
    print(
        f"  --lag {lag}: {'converged' if fit.converged else 'NOT CONVERGED'} in {seconds:.1f} s, "
        f"slowest relaxation time {slowest.median:.3g} ({slowest.lower:.3g} to {slowest.upper:.3g}), "
        f"{_distance_from_histogram(fit):.3f} from the histogram"
    )
    for finding in fit.findings or ("no finding",):
        print(f"    {finding}", flush=True)
    return fit


def main() -> None:
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    folder, sound = Path(sys.argv[1]), True
    folder = folder / "timeseries" if (folder / "timeseries").is_dir() else folder
    for name, options in SERIES:
        print(name, options)
        fit = _show(folder / name, options, 1)
        sound &= fit.converged and (bool(fit.findings) or _distance_from_histogram(fit) < 0.05)
        if advised := re.search(r"Try --lag (\d+)", " ".join(fit.findings)):
            sound &= _show(folder / name, options, int(advised[1])).converged
    raise SystemExit(0 if sound else 1)


if __name__ == "__main__":
    main()
