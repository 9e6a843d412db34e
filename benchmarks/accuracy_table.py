"""The verdicts of `accuracy`. A target is missed if a figure is two standard errors beyond it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks.accuracy_cases import Case

_RATIOS = {"gam": 1.15, "ad": 1.0, "scipy": 1.0, "isj": 1.0}
"""The most that our root mean squared error may be, over each rival's."""
_COVERAGE, _FALSE_NOTES, _MEDIAN_SECONDS, _MOST_SECONDS = 0.92, 0.05, 2.0, 15.0
_EVEN = ("flat", "line", "sine", "normal", "bimodal")
"""Truths that one length scale serves. The others have a peak, a jump, an edge or a long tail."""
_NEVER_TRUE = {
    "family": "so the family is",
    "uneven noise": "varies from row to row",
    "correlated noise": "correlated",
    "rounding": "is rounded",
    "exact data": "almost exact",
}
"""Claims that hold of no case, by the words of their notes."""
_ADAPTIVE, _WARPED = "faster in some places", "unevenly spread"


class Figure(NamedTuple):
    value: float
    se: float
    """NaN with one replicate, which then misses nothing."""

    @classmethod
    def mean_of(cls, values: Iterable[float]) -> "Figure":
        series = pd.Series(values, dtype=float)
        return cls(series.mean(), series.sem())

    def __str__(self) -> str:
        return f"{self.value:.3f} ± {self.se:.3f}"

    def is_above(self, limit: float) -> bool:
        return self.value - 2 * self.se > limit

    def is_below(self, limit: float) -> bool:
        return self.value + 2 * self.se < limit


def false_claims(case: Case, notes: Sequence[str]) -> list[str]:
    """A curve's x is uniform, so only an uneven density can call for a warped axis."""
    claims = dict(_NEVER_TRUE)
    if case.truth in _EVEN:
        claims["adaptivity"] = _ADAPTIVE
    if case.truth in _EVEN or not case.is_density:
        claims["warped axis"] = _WARPED
    return [claim for claim, words in claims.items() if any(words in note for note in notes)]


def error_ratio(ours: pd.Series, theirs: pd.Series) -> Figure:
    """Of root mean squared errors, on the replicates that both have, with a paired standard error."""
    mine, other = pd.concat([ours, theirs], axis=1).dropna().T.to_numpy()
    if not len(mine):
        return Figure(np.nan, np.nan)
    ratio = np.sqrt(mine.mean() / other.mean())
    return Figure(ratio, ratio * Figure.mean_of(mine / mine.mean() - other / other.mean()).se / 2)


def _row(case: Case, ours: pd.DataFrame, rivals: pd.DataFrame) -> dict[str, Any]:
    ratios = {method: error_ratio(ours.mse, own.mse) for method, own in rivals.groupby("method")}
    cover = Figure.mean_of(ours.cover)
    missed = [method for method, ratio in ratios.items() if ratio.is_above(_RATIOS[method])]
    return {
        "case": case,
        "reps": len(ours),
        **dict.fromkeys(_RATIOS, np.nan) | ratios,
        "cover": cover,
        "rival's": rivals.cover[rivals.method == "gam"].mean(),
        "false": np.mean(ours.claims.map(bool)),
        "failed": np.sum(ours.status != 0),
        "seconds": ours.cpu.median(),
        "longest": ours.cpu.max(),
        "missed": " ".join(missed + ["cover"] * bool(cover.is_below(_COVERAGE))),
    }


def _verdicts(table: pd.DataFrame, ours: pd.DataFrame) -> Iterator[tuple[str, bool]]:
    """Each figure over all cases, and whether it misses its target."""
    missed = table.missed.astype(bool)
    yield f"cases that miss a target: {missed.sum()} of {len(table)}", missed.any()
    if table.gam.notna().any():
        ratios, errors = np.transpose(table.gam.dropna().tolist())
        mean = np.exp(np.log(ratios).mean())
        overall = Figure(mean, mean * np.linalg.norm(errors / ratios) / len(ratios))
        yield f"geometric mean of the error over gam's: {overall}", overall.is_above(1.0)
    false, claims = Figure.mean_of(ours.claims.map(bool)), ours.claims.explode().value_counts().to_dict()
    yield f"share of fits with a false note: {false} {claims}", false.is_above(_FALSE_NOTES)
    # Status 3 may be a fair verdict on one data set in many; no other failure can be.
    yield f"statuses: {ours.status.value_counts().to_dict()}", not ours.status.isin([0, 3]).all()
    yield f"median seconds: {ours.cpu.median():.2f}", ours.cpu.median() > _MEDIAN_SECONDS
    slowest = ours.iloc[ours.cpu.argmax()]
    yield (
        f"longest: {slowest.cpu:.1f} s, {slowest.case} replicate {slowest.name}",
        slowest.cpu > _MOST_SECONDS,
    )


def _frame(records: Sequence[dict]) -> pd.DataFrame:
    columns = ["case", "rep", "method", "status", "why", "claims", "cpu", "mse", "cover"]
    return pd.DataFrame(records, columns=columns).set_index("rep")


def judge(cases: Sequence[Case], our_records: Sequence[dict], their_records: Sequence[dict]) -> bool:
    """Print the table of these cases, and return whether every target is met."""
    named, rivals = {str(case): case for case in cases}, _frame(their_records)
    ours = _frame([r | {"claims": false_claims(named[r["case"]], r.get("notes", ()))} for r in our_records])
    rows = [_row(named[name], own, rivals[rivals.case == name]) for name, own in ours.groupby("case")]
    rows.sort(key=lambda row: cases.index(row["case"]))
    print("Under each rival's name stands our root mean squared error over its own.\n")
    for is_density in (False, True):
        shown = [
            {key: str(cell) if isinstance(cell, Figure | Case) else cell for key, cell in row.items()}
            for row in rows
            if row["case"].is_density == is_density
        ]
        if shown:
            part = pd.DataFrame(shown).dropna(axis=1, how="all")
            print(part.to_string(index=False, float_format="%.2f", na_rep=""), "\n")
    for failed in ours[ours.status != 0].itertuples():
        print(f"status {failed.status}: {failed.case} replicate {failed.Index}: {failed.why}")
    verdicts = list(_verdicts(pd.DataFrame(rows), ours))
    for text, is_missed in verdicts:
        print(f"{'MISSED' if is_missed else 'met':8}{text}")
    return not any(is_missed for _, is_missed in verdicts)
