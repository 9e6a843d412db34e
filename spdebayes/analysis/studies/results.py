"""What a study finds. A series is one norm at one setting of the swept keys; it has a row for each n."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from spdebayes.core.results import HIDDEN, Result, cell
from spdebayes.io.export import write_csv
from spdebayes.io.files import PathLike


@dataclass(frozen=True, repr=False, kw_only=True)
class Row(Result):
    """The radius of Definition 2.1 at one n, with its 95% interval. What is not known is None."""

    norm: str
    sweep: Mapping[str, Any]
    n: float
    estimate: float | None = None
    lower: float | None = None
    upper: float | None = None
    """Infinite if the data sets are too few."""
    exact: float | None = None
    bound: float | None = None
    map_error: float | None = None
    mean_error: float | None = None
    """The distances of the MAP and of the posterior mean from the truth: medians over data sets."""
    rival_error: float | None = None
    """The same for a classical estimator, where the family has one."""
    coverage: float | None = None
    """The share of data sets whose 1 - delta credible ball about the posterior mean holds the truth."""
    coverage_se: float | None = field(default=None, metadata=HIDDEN)
    kl: float | None = None
    """KL(posterior | Laplace), averaged over data sets."""
    kl_se: float | None = None
    modes: int | None = None
    omitted_share: float | None = field(default=None, metadata=HIDDEN)
    """What the modes left out add to the mean squared distance."""
    delta: float = field(default=0.05, metadata=HIDDEN)
    replicates: int = field(default=0, metadata=HIDDEN)
    """The data sets that are done, `unconverged` ones among them."""
    unconverged: int = field(default=0, metadata=HIDDEN)
    least_ess: float | None = field(default=None, metadata=HIDDEN)
    """Over the data sets that converged. None where radii are exact and nothing was sampled."""
    fault: str | None = None
    """Why the row is left out of the slope: "unconverged", "truncated" or "incomplete"."""

    def shown(self) -> dict[str, Any]:
        """The posterior mean's error stands in for the MAP's beside a rival's, or where there is no MAP."""
        by_mean = self.rival_error is not None or self.map_error is None
        hidden = "map error" if by_mean else "mean error"
        return super().shown() | {hidden: None}


@dataclass(frozen=True, repr=False, kw_only=True)
class Moment(Result):
    """(E r**p)**(1/p), the mean taken over the posterior and the data sets."""

    norm: str
    sweep: Mapping[str, Any]
    n: float
    p: int
    estimate: float | None = None
    se: float | None = None
    exact: float | None = None
    quantile: float | None = None
    """The 1 - delta quantile, over data sets, of the posterior's own moment."""
    bound: float | None = None
    """(M1), which bounds `quantile`."""


@dataclass(frozen=True, repr=False, kw_only=True)
class Slope(Result):
    """The least-squares line ln(radius) = intercept + estimate ln(n) of one series, with a 95% interval."""

    norm: str
    sweep: Mapping[str, Any]
    estimate: float | None = None
    lower: float | None = None
    upper: float | None = None
    intercept: float | None = field(default=None, metadata=HIDDEN)
    exact: float | None = None
    bound: float | None = None
    """The slopes of the exact radii and of the bounds, over the same n."""
    rate: float | None = None
    rate_in: str | None = None
    """Theory's limit: the radius falls like `rate_in` ("n" or "ln n") to the power `rate`."""


@dataclass(frozen=True, repr=False, kw_only=True)
class Study(Result):
    converged: bool
    """Whether the chains of every data set converged."""
    complete: bool
    delta: float
    reasons: tuple[str, ...] = ()
    """Why the answer is not reliable, each with its remedy."""
    notes: tuple[str, ...] = ()
    missing: tuple[str, ...] = field(default=(), metadata=HIDDEN)
    """The parts that are absent or damaged."""
    rows: tuple[Row, ...]
    """Series by series, each in order of n."""
    moments: tuple[Moment, ...]
    slopes: tuple[Slope, ...]
    """One for each series."""
    slope: Slope = field(metadata=HIDDEN)
    """That of the first series."""
    kl_slopes: tuple[Slope, ...] = ()
    """Of the KL to Laplace, for each setting of the swept keys. Their `norm` is "KL"."""
    radius: None = field(default=None, metadata=HIDDEN)
    """A run has one radius; a study has `rows`."""
    spec: Mapping[str, Any] = field(metadata=HIDDEN)

    @property
    def reliable(self) -> bool:
        return not self.reasons

    def shown(self) -> dict[str, Any]:
        """The slopes come last, where the eye lands, and only the second moment is printed."""
        shown = super().shown()
        tables = {name: shown.pop(name) for name in ("moments", "rows", "slopes", "kl slopes")}
        tables["moments"] = [moment for moment in self.moments if moment.p == 2]
        return shown | tables

    def rows_of(self, series: Slope) -> list[Row]:
        """The rows behind one of `slopes` or `kl_slopes`."""
        norm = self.slope.norm if series.norm == "KL" else series.norm
        return [row for row in self.rows if (row.norm, row.sweep) == (norm, series.sweep)]

    def columns(self) -> dict[str, list[Any]]:
        """The rows as a table, with a column for each swept key and each moment."""
        records = [row.to_dict() for row in self.rows]
        swept = {key: [row.sweep[key] for row in self.rows] for key in self.slope.sweep}
        table = {key: [v if isinstance(v, int | float) else cell(v) for v in swept[key]] for key in swept}
        table |= {key: [record[key] for record in records] for key in records[0] if key != "sweep"}
        for moment in self.moments:
            table.setdefault(f"moment_{moment.p}", []).append(moment.to_dict()["estimate"])
        return table

    def to_csv(self, path: PathLike, force: bool = False) -> None:
        write_csv(path, self.columns(), force)
