"""What `fit` and `predict` return; for a function model, its curve, coefficients and hyperparameters."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from spdebayes.analysis import answers
from spdebayes.analysis.bands import Band
from spdebayes.analysis.coefficients import Coefficient, TermRange, coefficients, term_ranges
from spdebayes.analysis.credible import Credible, Estimate
from spdebayes.analysis.point_labels import named_columns, x_columns
from spdebayes.analysis.run import Run
from spdebayes.analysis.subject import FunctionModel, Subject, has_formula
from spdebayes.core.arrays import Array
from spdebayes.core.digits import known_digits
from spdebayes.core.errors import UnreliableError
from spdebayes.core.results import HIDDEN, PRIVATE, Line, Result
from spdebayes.fitting.points import Points, Question, read_points
from spdebayes.io.export import write_csv
from spdebayes.io.files import PathLike
from spdebayes.models.formula.formula_problem import FormulaProblem
from spdebayes.models.likelihoods import LIKELIHOODS

SHOWN_ROWS, _MOST_ROWS = 11, 40


@dataclass(frozen=True, repr=False)
class Value(Result):
    """A curve at one point."""

    x: float | str | list[float | str]
    mean: float
    lower: float
    upper: float


@dataclass(frozen=True, repr=False)
class Row(Result):
    """A formula's curve at one point. In JSON the point's columns stand beside the other fields."""

    columns: Mapping[str, Any]
    mean: float
    lower: float
    upper: float

    def to_dict(self) -> dict[str, Any]:
        fields = super().to_dict()
        return fields.pop("columns") | fields


def _limits(band: Band, simultaneous: bool, are_counts: bool = False) -> dict[str, Array]:
    ends = ["lower", "upper"] + ["simultaneous_lower", "simultaneous_upper"] * simultaneous
    return {"mean": band.mean} | {
        end: getattr(band, end).astype(int if are_counts else float) for end in ends
    }


def band_columns(run: Run, band: Band, simultaneous: bool) -> dict[str, Any]:
    """A band as the columns of a table."""
    return x_columns(run, band.x) | _limits(band, simultaneous)


def _records(columns: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _curve_heading(name: str, points: int) -> str:
    return name + f" (the first {_MOST_ROWS} of {points} points; --table writes all)" * (points > _MOST_ROWS)


@dataclass(frozen=True, repr=False, eq=False)
class Fitted(Result, ABC):
    """What every kind of fit says of its run. Its bands raise UnreliableError unless it is `reliable`."""

    path: Path | None
    model: str
    modes: int
    converged: bool
    ess: float | None
    reasons: tuple[str, ...]
    findings: tuple[str, ...]
    notes: tuple[str, ...]
    level: float
    run: Run = field(metadata=PRIVATE)
    at: Array | None = field(metadata=PRIVATE)
    credible: Credible = field(metadata=PRIVATE)
    shown_bands: dict[str, Band] = field(metadata=PRIVATE)
    """Those behind the printed curve: at `at`, or at a few points across the data. Empty if withheld."""

    @classmethod
    def points(cls, run: Run, at: Any) -> Points:
        """A user's numbers, dates, or table with the columns that were fitted."""
        return read_points(at, run.spec.model.get("x"))

    @classmethod
    def ask(cls, run: Run, at: Any, question: Question) -> Points:
        """The same with a question. Only function models answer any but the plain one."""
        if question == Question():
            return cls.points(run, at)
        return answers.asked_points(run.problem(), at, question)

    @classmethod
    @abstractmethod
    def of(cls, credible: Credible, points: Points, unchecked: bool = False) -> Self:
        """`unchecked` gives the curve even if the run is not reliable."""

    @abstractmethod
    def columns(self, simultaneous: bool) -> dict[str, Any]:
        """The bands as the columns of a table, whatever the verdict."""

    def _way_round(self) -> str:
        """How to get a table that was withheld."""
        return "--unchecked gives the bands"

    @staticmethod
    def _shared_fields(credible: Credible, points: Points, bands: dict[str, Band]) -> dict[str, Any]:
        run = credible.run
        return {
            "path": run.path,
            "model": run.model,
            "modes": run.modes,
            "converged": run.converged,
            "ess": run.summary.ess and round(run.summary.ess),
            "reasons": run.reasons,
            "level": credible.level,
            "run": run,
            "at": points.x,
            "credible": credible,
            "shown_bands": bands,
        }

    @property
    def reliable(self) -> bool:
        return self.converged and not self.findings

    def _require_sound(self) -> None:
        self.run.require_converged()
        if self.run.findings:
            raise UnreliableError(f"the data contradict the model: {'. '.join(self.run.findings)}")

    def with_table(self, table: PathLike | None, simultaneous: bool, force: bool) -> Self:
        """Write the bands. A CSV file cannot carry a verdict, so without a curve a note takes its place."""
        if table is not None and not self.shown_bands:
            note = f"{table} was not written; {self._way_round()} in spite of the verdict"
            return replace(self, notes=(*self.notes, note))
        if table is not None:
            write_csv(table, self.columns(simultaneous), force)
        return self

    def _shown_curve(self, curve: Sequence[Result]) -> tuple[str, Sequence[Result] | str]:
        """Its heading and its first rows. A single curve goes under its own name."""
        name = next(iter(self.shown_bands)) if len(self.shown_bands) == 1 else "curve"
        return _curve_heading(name, len(curve)), [
            Line(known_digits(row.shown())) for row in curve[:_MOST_ROWS]
        ]

    def shown(self) -> dict[str, Any]:
        """The curve is cut to what suits a terminal, and every table to the digits that are known."""
        shown: dict[str, Any] = {}
        for name, value in super().shown().items():
            if name == "curve":
                name, value = self._shown_curve(value)
            elif isinstance(value, tuple) and all(isinstance(row, Result) for row in value):
                value = [Line(known_digits(row.shown())) for row in value]
            shown[name] = value
        return shown


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Fitted):
    """A fitted function. Its tables are empty if it is not reliable."""

    rows: int | None
    family: str | None
    formula: str | None
    scale: str | None = field(metadata=HIDDEN)
    """Of the coefficients and the terms."""
    coefficients: tuple[Coefficient, ...]
    terms: tuple[TermRange, ...]
    hyperparameters: tuple[Estimate, ...]
    curve: tuple[Value, ...] | tuple[Row, ...]
    """At the points asked for, or else at a few across the data or at a formula's first rows."""
    asked: Points = field(metadata=PRIVATE)

    @classmethod
    def points(cls, run: Run, at: Any) -> Points:
        return answers.asked_points(run.problem(), at, Question())

    @classmethod
    def _default_points(cls, run: Run, question: Question, count: int | None) -> Points:
        return answers.default_points(run.problem(), question, count)

    @classmethod
    def _band(cls, credible: Credible, points: Points) -> Band:
        return answers.band_at(credible, points)

    @classmethod
    def _filled(cls, run: Run, points: Points, count: int | None = None) -> Points:
        """The user's points, or else about `count` of the default ones, or all of those."""
        return cls._default_points(run, points.question, count) if points.x is None else points

    @classmethod
    def of(cls, credible: Credible, points: Points, unchecked: bool = False) -> Self:
        run, problem = credible.run, credible.run.problem()
        is_given = run.summary.reliable or unchecked
        shown, notes = cls._filled(run, points, SHOWN_ROWS), run.notes + points.notes
        if isinstance(problem, FunctionModel):
            notes += answers.notes_on(problem, shown)
        band = cls._band(credible, shown) if is_given else None
        return cls(
            **cls._shared_fields(credible, points, {} if band is None else {band.name: band}),
            **_model_fields(credible, is_given),
            findings=run.findings,
            notes=notes,
            rows=problem.row_count or (int(problem.n) if problem.n else None),
            hyperparameters=credible.hyperparameters() if is_given else (),
            curve=() if band is None else _curve(run, shown, band),
            asked=points,
        )

    def columns(self, simultaneous: bool) -> dict[str, Any]:
        points, band = self._filled(self.run, self.asked), self.unchecked_band()
        return _labels(self.run, points, band) | _limits(band, simultaneous, _are_counts(self.run, points))

    def _way_round(self) -> str:
        return "keep the run with -o, and " * (self.path is None) + "`predict --unchecked` gives the band"

    @cached_property
    def band(self) -> Band:
        """At the points asked for, or else on a fine grid or at a formula's rows."""
        self._require_sound()
        return self.unchecked_band()

    def unchecked_band(self) -> Band:
        """The same, whatever the verdict."""
        shown = None if self.at is None else next(iter(self.shown_bands.values()), None)
        return shown or self._band(self.credible, self._filled(self.run, self.asked))

    def predict(
        self,
        at: Any = None,
        *,
        term: str | None = None,
        derivative: int = 0,
        along: str | None = None,
        interval: str = "credible",
    ) -> Band:
        """The band at new points: numbers, dates, or a table with the columns that were fitted.

        The keywords are those of `spdebayes.predict`.
        """
        self._require_sound()
        points = self.ask(self.run, at, Question(term, derivative, along, interval))
        return self._band(self.credible, self._filled(self.run, points))

    def _shown_curve(self, curve: Sequence[Result]) -> tuple[str, Sequence[Result] | str]:
        """Under the names of the user's columns."""
        problem, question = self.run.problem(), self.asked.question
        if not curve or not isinstance(problem, FunctionModel):
            return super()._shown_curve(curve)
        if self.at is None and question == Question() and not answers.is_drawable(problem):
            return "fitted values", "--table writes them for every row, and --at gives them at other points"
        points, (band,) = self._filled(self.run, self.asked, SHOWN_ROWS), self.shown_bands.values()
        assert points.x is not None
        labels = _records(named_columns(Subject.of(problem, question.term), points.x[:_MOST_ROWS]))
        lines, name = [], "effect" if question.term and not question.derivative else band.name
        if name in ("mean", "prediction"):
            name = answers.response_name(problem)
        for point, row in zip(labels, curve, strict=False):
            own = {key: getattr(row, "columns", point).get(key, value) for key, value in point.items()}
            mean, *ends = known_digits({key: getattr(row, key) for key in ("mean", "lower", "upper")}).items()
            lines.append(Line({**own, "mean" if name in own else name: mean[1], **dict(ends)}))
        heading = _curve_heading(band.name, len(curve))
        if points.rows is not None:
            heading = f"{band.name} (the first {len(curve)} of {self.rows} rows; --table writes all)"
        return heading, lines

    def shown(self) -> dict[str, Any]:
        """A formula's summary is left out where the user wrote none, or asked for something else."""
        shown, is_written = super().shown(), has_formula(self.run.problem())
        hidden = set() if is_written else {"formula"}
        if not is_written or self.asked.question != Question():
            hidden |= {"coefficients", "terms"}
        headings = {name: f"{name} ({self.scale})" for name in ("coefficients", "terms")}
        return {
            headings.get(name, name): value
            for name, value in shown.items()
            if name not in hidden and value != []
        }


def _model_fields(credible: Credible, is_given: bool) -> dict[str, Any]:
    """The family and, for a formula with a response, its summary."""
    problem = credible.run.problem()
    found: dict[str, Any] = {"family": None, "formula": None, "scale": None, "coefficients": (), "terms": ()}
    if not isinstance(problem, FunctionModel) or problem.data.y is None:
        return found
    usual = next(family for kind, family in LIKELIHOODS if kind == problem.settings.kind)
    found["family"] = problem.settings.family or usual
    if isinstance(problem, FormulaProblem):
        found |= {"formula": problem.settings.formula, "scale": answers.scale_of(problem)}
        if is_given:
            found["coefficients"] = coefficients(credible, problem)
            found["terms"] = term_ranges(credible, problem) if has_formula(problem) else ()
    return found


def _are_counts(run: Run, points: Points) -> bool:
    """Whether the limits are whole numbers."""
    return points.question.is_of_new_rows and Subject.of(run.problem()).problem.likelihood.IS_DISCRETE


def _labels(run: Run, points: Points, band: Band) -> dict[str, list[Any]]:
    """The columns that stand before a band's own."""
    if not has_formula(run.problem()):
        return x_columns(run, band.x)
    assert points.x is not None
    return named_columns(Subject.of(run.problem(), points.question.term), points.x, points.table)


def _curve(run: Run, points: Points, band: Band) -> tuple[Value, ...] | tuple[Row, ...]:
    labels = _labels(run, points, band)
    limits = [column.tolist() for column in _limits(band, False, _are_counts(run, points)).values()]
    if has_formula(run.problem()):
        return tuple(map(Row, _records(labels), *limits))
    x = labels["x"] if "x" in labels else map(list, zip(*labels.values(), strict=True))
    return tuple(map(Value, x, *limits))
