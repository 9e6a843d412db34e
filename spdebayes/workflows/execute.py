"""From a problem to a run, in memory or in a file. Every verb that samples goes through here."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from spdebayes.analysis.run import Run
from spdebayes.core.settings import plain
from spdebayes.engine.loop import THETA, Layout, MemorySink, Sink, draw_more, drive
from spdebayes.engine.sampler import Sampler, Summary
from spdebayes.engine.threads import thread_count
from spdebayes.io.files import PathLike, check_output, sole_writer
from spdebayes.io.record import Header, Record, read_record
from spdebayes.io.spec import Spec
from spdebayes.io.store import FileSink
from spdebayes.models.problem import Problem
from spdebayes.workflows.progress import progress_bar, stop_requests

_JUDGED_DRAWS = 256


def _header(spec: Spec, problem: Problem, sampler: Sampler, layout: Layout, notes: tuple[str, ...]) -> Header:
    notes = (*notes, *problem.notes)
    if layout.thin > (sampler.settings.thin or 1) and layout.draws:
        notes += (
            f"one draw in {layout.thin // (sampler.settings.thin or 1)} is stored, to stay within about 1 GB",
        )
    if spec.output.modes is None and layout.modes < sampler.dimension and layout.draws:
        notes += (
            f"only {layout.modes} leading modes are stored, to stay within about 1 GB; see output.modes",
        )
    resolved = replace(spec, model=plain(problem.settings, "model"), sampler=sampler.settings)
    return Header(resolved, spec.sampler, tuple(dict.fromkeys(notes)), problem.observed())


def _drive(
    spec: Spec, sampler: Sampler, sink: Sink, progress: bool, stop: Callable[[], bool]
) -> Summary | None:
    with progress_bar(progress) as update:

        def watch(sampler: Sampler, warming: bool) -> bool:
            if warming or sink.layout is None:
                update("warming up", 0, None)
            else:
                size = sink.layout.draws * sink.layout.draw_bytes / 1e6
                update(
                    f"{sampler.chains} chains, {size:.3g} MB of draws", sampler.iterations, sampler.wanted()
                )
            return stop()

        return drive(sampler, sink, spec.output.modes, watch)


def _has_checks(problem: Problem, summary: Summary) -> bool:
    return summary.converged and type(problem).findings is not Problem.findings


def _with_findings(problem: Problem, sampler: Sampler, summary: Summary) -> Summary:
    """Check the model against the data on fresh draws, which hold every mode. This moves the chains on."""
    fresh = draw_more(sampler, -(-_JUDGED_DRAWS // sampler.chains), sampler.settings.thin or 1)
    pooled = {name: array.reshape(-1, *array.shape[2:])[: 2 * _JUDGED_DRAWS] for name, array in fresh.items()}
    theta = pooled.pop(THETA)
    return replace(
        summary, findings=problem.findings(theta, {name.split("/")[1]: v for name, v in pooled.items()})
    )


def _in_memory(
    spec: Spec, problem: Problem, sampler: Sampler, progress: bool, notes: tuple[str, ...]
) -> Record:
    sink = MemorySink()
    summary = _drive(spec, sampler, sink, progress, lambda: False)
    assert summary is not None
    layout = sink.layout or Layout.empty(sampler)
    tuning, state = sampler.tuning(), sampler.state()
    if _has_checks(problem, summary):
        state = {name: np.array(array) for name, array in state.items()}
        summary = _with_findings(problem, sampler, summary)
    header, times = _header(spec, problem, sampler, layout, notes), layout.times(sampler)
    return Record(
        header, layout, sink.arrays or layout.allocate(0), times, summary, True, lambda: tuning, lambda: state
    )


def stream(
    spec: Spec,
    problem: Problem,
    sampler: Sampler,
    path: Path,
    progress: bool,
    notes: tuple[str, ...] = (),
    resumed: Record | None = None,
) -> Run:
    """Drive a sampler into a file whose lock the caller holds."""
    sink = FileSink(path, lambda sampler, layout: _header(spec, problem, sampler, layout, notes), resumed)
    with stop_requests() as asked, sink:
        try:
            summary = _drive(spec, sampler, sink, progress, asked.is_set)
        except Exception:
            if not asked.is_set():  # otherwise the signal has also ended a process that the model relies on
                raise
            summary = None
        if summary is None:
            remedy = (
                f"`spdebayes resume {path}` goes on from here" if sink.layout else "nothing was saved yet"
            )
            raise KeyboardInterrupt(f"stopped; {remedy}")
        sink.finish(_with_findings(problem, sampler, summary) if _has_checks(problem, summary) else summary)
    return Run.of(read_record(path), problem)


def execute(
    spec: Spec,
    problem: Problem,
    output: PathLike | None = None,
    *,
    force: bool = False,
    threads: int | None = None,
    progress: bool = False,
    notes: tuple[str, ...] = (),
) -> Run:
    """Sample a problem as the spec's other tables say. `notes` are stored beside the problem's own."""
    sampler = problem.sampler(spec.sampler, spec.sampler_seed, thread_count(threads))
    if output is None:
        return Run.of(_in_memory(spec, problem, sampler, progress, notes), problem)
    path = check_output(output, force)
    with sole_writer(path):
        return stream(spec, problem, sampler, check_output(path, force), progress, notes)
