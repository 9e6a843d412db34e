"""How often the 95% intervals hold the exact radius and slope, with chains in place of the closed form.

python -m validation.intervals [STUDIES]
"""

import sys

import numpy as np

import spdebayes

MODEL = {"kind": "linear", "prior": [1, 0.25, 0.1, 0.05], "noise": [1, 0.25, 0.1, 0.05], "truth": "k**-2"}


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    spec = {"model": MODEL, "sampler": {"kind": "hmc"}, "study": {"n": [100, 10000], "replicates": 200}}
    studies = [spdebayes.study(spec | {"seed": seed}) for seed in range(count)]
    rows, slopes = [row for study in studies for row in study.rows], [study.slope for study in studies]
    failed = False
    for name, found in (("radius", rows), ("slope", slopes)):
        covered = np.mean([each.lower <= each.exact <= each.upper for each in found])
        errors = np.array([each.estimate / each.exact - 1 for each in found])
        print(
            f"{name}: {covered:.1%} of {len(found)} intervals hold the exact value; "
            f"bias {errors.mean():.2%} +- {errors.std() / len(found) ** 0.5:.2%}, sd {errors.std():.1%}"
        )
        failed |= covered < 0.95 - 4 * (0.0475 / len(found)) ** 0.5
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
