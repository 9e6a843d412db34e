"""`report`: one self-contained page for a run or a study, and its plots and tables as files."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeAlias

from spdebayes.analysis.bands import check_level
from spdebayes.analysis.comparison import Analysis
from spdebayes.analysis.run import Run
from spdebayes.analysis.studies.results import Study
from spdebayes.core.errors import InputError, unknown
from spdebayes.core.results import PRIVATE, Result
from spdebayes.io.export import write_csv
from spdebayes.io.files import PathLike, check_output, make_folder, require_no_input, writing
from spdebayes.io.inputs import note_input, own_ledger
from spdebayes.models.constants import bounds_settings
from spdebayes.reporting.figures import style
from spdebayes.reporting.page.content import Page
from spdebayes.reporting.page.html import render
from spdebayes.workflows.load import load

Source: TypeAlias = Run | Study | PathLike


@dataclass(frozen=True, repr=False)
class Report(Result):
    verdict: str
    sound: bool
    reasons: tuple[str, ...]
    """Why it is not sound, each with its remedy."""
    page: Path
    figures: tuple[str, ...]
    tables: tuple[str, ...]
    analysis: Analysis | Study | None = field(metadata=PRIVATE)

    @property
    def reliable(self) -> bool:
        return self.sound


def opened(source: Source, delta: float | None = None) -> Run | Study:
    """A study, or a run whose problem is built once for all that is drawn of it."""
    source = getattr(source, "run", source)  # what `fit` and `demo` return
    if isinstance(source, Study):
        if delta not in (None, source.delta):
            raise InputError(f"this Study has delta = {source.delta:g}; for another, pass the study's folder")
        return source
    if not isinstance(source, Run) and Path(source).is_dir():
        from spdebayes.workflows.study import merge

        return merge(source, delta)
    run = load(source)
    return replace(run, live=run.problem())


def _page_path(source: Source, output: PathLike | None) -> tuple[Path, str | None]:
    """Where the page goes, and the name of what it is about."""
    source = getattr(source, "run", source)
    origin = source.path if isinstance(source, Run) else None if isinstance(source, Study) else Path(source)
    if origin is not None and not origin.exists():
        raise InputError(f"{origin} does not exist; give a run file or a study's folder")
    if output is not None:
        path = Path(output)
    elif origin is None:
        raise InputError("this result is not in a file; name the page, as in output='report.html'")
    else:
        path = origin / "report.html" if origin.is_dir() else origin.with_suffix(".html")
    if origin is not None:
        note_input(origin, "what the report is about")
    if path.suffix.lower() not in (".html", ".htm"):
        require_no_input(path)
        raise InputError(f"{path} must end in .html; for plots as PDF or PNG, add --figures DIR")
    return path, origin.resolve().name if origin else None


def _targets(folder: PathLike | None, names: list[str], ending: str, force: bool) -> dict[str, Path]:
    if folder is None:
        return {}
    return {name: check_output(make_folder(folder) / f"{name}.{ending}", force) for name in names}


def _write(
    page: Page, path: Path, figures: Mapping[str, Path], tables: Mapping[str, Path], force: bool
) -> None:
    images = {}
    with style.house_style():
        for plot in page.plots:
            figure = plot.draw()
            images[plot.name] = style.rendered(figure, "svg")
            if plot.name in figures:
                style.save(figure, figures[plot.name], force)
    for table in page.tables if tables else ():
        write_csv(tables[table.name], table.columns, force)
    with writing(path, force) as draft:
        draft.write_text(render(page, images), encoding="utf-8", errors="replace")


@own_ledger()
def report(
    source: Source,
    output: PathLike | None = None,
    *,
    figures: PathLike | None = None,
    format: str = "pdf",
    tables: PathLike | None = None,
    delta: float | None = None,
    level: float = 0.95,
    force: bool = False,
) -> Report:
    """Write the page of a run or a study, whatever its verdict: by default beside the run, or in the study.

    `figures` and `tables` name folders for each plot, as "pdf", "png" or "svg", and each table, as CSV.
    `delta` is the mass outside a radius, and `level` that inside a credible band.
    """
    check_level(level)
    if format not in style.FORMATS:
        raise unknown("format", format, style.FORMATS)
    path, name = _page_path(source, output)
    check_output(path, force)
    analysis: Analysis | Study | None
    if isinstance(subject := opened(source, delta), Study):
        from spdebayes.reporting.page.of_study import study_page

        page, analysis = study_page(subject, name), subject
    else:
        from spdebayes.reporting.page.of_run import run_page

        page, analysis = run_page(subject, bounds_settings(subject.spec.bounds, delta), level)
    drawn = _targets(figures, [plot.name for plot in page.plots], format, force)
    listed = _targets(tables, [table.name for table in page.tables], "csv", force)
    _write(page, path, drawn, listed, force)
    verdict, written = page.verdict, (tuple(map(str, paths.values())) for paths in (drawn, listed))
    return Report(
        verdict.headline,
        verdict.sound,
        () if verdict.sound else verdict.details,
        path,
        next(written),
        next(written),
        analysis,
    )
