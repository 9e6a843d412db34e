"""The rates of the example studies, against theory. The exit status is 1 if any check fails.

python -m validation.rates [REPLICATES]
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import spdebayes
from spdebayes.analysis.studies.results import Row, Slope, Study

EXAMPLES = Path(__file__).parents[1] / "examples/studies"
EXPECTED = {
    "coercive": "rate",
    "logcosh": "bound",
    "phase_retrieval": "rate",
    "quartic": "bound",
    "volterra": "exact",
    "heat": "exact",
}
"""What each example's slope is to follow."""
_ERRORS = 4.5
_SETTLING = 0.005
"""At these n the slopes of bounds and the limiting rates are still this far from the true slope."""


def agrees(found: Row | Slope, expected: float, slack: float = 0.0) -> bool:
    """Within `_ERRORS` standard errors, read off the side of the 95% interval that faces the value."""
    side = found.upper - found.estimate if expected > found.estimate else found.estimate - found.lower
    return abs(found.estimate - expected) <= _ERRORS / 1.96 * side + slack


def run(name: str, replicates: int, **overrides: object) -> Study:
    return spdebayes.study(EXAMPLES / f"{name}.toml", overrides={"study.replicates": replicates, **overrides})


def failures(name: str, study: Study) -> Iterator[str]:
    yield from study.reasons
    for slope in study.slopes:
        if not agrees(slope, getattr(slope, EXPECTED[name]), _SETTLING * (EXPECTED[name] != "exact")):
            yield f"the slope {slope.estimate:.4f} does not follow its {EXPECTED[name]} value"
    for row in study.rows:
        if row.exact is not None and not agrees(row, row.exact):
            yield f"n = {row.n:g}: the radius {row.estimate:.4g} is not the exact {row.exact:.4g}"
        if EXPECTED[name] != "exact" and not row.bound > row.lower:
            yield f"n = {row.n:g}: the bound {row.bound:.4g} lies below the interval"
    if name == "logcosh" and not agrees(study.kl_slopes[0], -1, _SETTLING):
        yield f"KL falls with the slope {study.kl_slopes[0].estimate:.4f}, not -1"


def main() -> None:
    failed = False
    for name in EXPECTED:
        study = run(name, int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
        for slope in (*study.slopes, *study.kl_slopes):
            beside = {key: getattr(slope, key) for key in ("exact", "bound", "rate")}
            print(
                f"{' '.join([name, slope.norm, *slope.sweep.values()]):<26} {slope.estimate:.4f}",
                f"[{slope.lower:.4f}, {slope.upper:.4f}]",
                *(f" {key} {value:.4f}" for key, value in beside.items() if value is not None),
            )
        if ratios := [row.bound / row.upper for row in study.rows if row.bound]:
            print(f"  every bound is at least {min(ratios):.2f} times the interval's upper end")
        for failure in failures(name, study):
            print(f"  FAILED: {failure}")
            failed = True
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
