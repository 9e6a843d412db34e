"""From a problem to a run, in memory or in a file. Every verb that samples goes through here."""

import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from spdebayes.analysis.predictions import kept_predictions, pooled
from spdebayes.analysis.run import Run
from spdebayes.core.errors import InputError, WorkerError
from spdebayes.core.settings import plain
from spdebayes.engine.loop import Layout, MemorySink, Sink, draw_more, drive
from spdebayes.engine.sampler import Sampler, Summary
from spdebayes.engine.select import select
from spdebayes.engine.threads import thread_count
from spdebayes.io.files import PathLike, real_path, require_space, sole_writer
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
    observed, predicted_rows = problem.observed(), problem.row_count * problem.keeps_predictions
    observations = tuple(key for key in observed if key in problem.OBSERVED)
    return Header(resolved, spec.sampler, tuple(dict.fromkeys(notes)), observed, observations, predicted_rows)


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
    return summary.converged and problem.is_checked


def _with_findings(problem: Problem, sampler: Sampler, summary: Summary) -> Summary:
    """Check the model against the data on fresh draws, which hold every mode. This moves the chains on."""
    from spdebayes.fitting.battery import findings

    fresh = draw_more(sampler, -(-_JUDGED_DRAWS // sampler.chains), sampler.settings.thin or 1)
    theta, scalars = pooled(fresh, 2 * _JUDGED_DRAWS, slice(None))
    return replace(summary, findings=findings(problem, theta, scalars))


def _in_memory(
    spec: Spec, problem: Problem, sampler: Sampler, progress: bool, notes: tuple[str, ...]
) -> Record:
    sink = MemorySink()
    summary = _drive(spec, sampler, sink, progress, lambda: False)
    assert summary is not None
    layout = sink.layout or Layout.empty(sampler)
    tuning, state = sampler.tuning(), sampler.state()
    if _has_checks(problem, summary) or problem.keeps_predictions:
        state = {name: np.array(array) for name, array in state.items()}
    predictions = kept_predictions(problem, sampler, layout, sink.arrays, summary)
    if _has_checks(problem, summary):
        summary = _with_findings(problem, sampler, summary)
    header, arrays = _header(spec, problem, sampler, layout, notes), sink.arrays or layout.allocate(0)
    times = layout.times(sampler, np.arange(layout.draws))
    return Record(
        header,
        layout,
        arrays,
        lambda: times,
        summary,
        True,
        lambda: tuning,
        lambda: state,
        lambda: predictions,
    )


def _what_is_left(problem: Problem, sink: FileSink, final: Path) -> str:
    """What to tell the user of a run that did not get to its end."""
    if not sink.path.exists():
        left = "nothing was saved yet"
    elif (options := problem.resume_options) is None:
        left = f"{sink.path} holds the draws so far, but too little of the model to go on from them"
    else:
        left = f"`spdebayes resume {shlex.quote(str(sink.path))}{options}` goes on from here"
    return left if final == sink.path else f"{final} is as it was, and {left}"


def stream(
    spec: Spec,
    problem: Problem,
    sampler: Sampler,
    path: Path,
    progress: bool,
    notes: tuple[str, ...] = (),
    resumed: Record | None = None,
    replaced: Path | None = None,
) -> Run:
    """Drive a sampler into a file, which at the end takes the place of `replaced`. The caller locks both."""
    final = replaced or path
    sink = FileSink(
        path, final, lambda sampler, layout: _header(spec, problem, sampler, layout, notes), resumed
    )
    try:
        with problem.blaming(sampler=spec.sampler), stop_requests() as request, sink:
            try:
                summary = _drive(spec, sampler, sink, progress, request.heed)
            except Exception:
                if not request.is_made:  # or else the signal has also ended a process that the model needs
                    raise
                raise KeyboardInterrupt from None
            if summary is None:
                sink.keep()
                raise KeyboardInterrupt
            predictions = kept_predictions(problem, sampler, sink.layout, sink.arrays, summary)
            if _has_checks(problem, summary):
                summary = _with_findings(problem, sampler, summary)
            path = sink.finish(summary, predictions)
    except KeyboardInterrupt as stop:
        raise KeyboardInterrupt(f"{str(stop) or 'stopped'}; {_what_is_left(problem, sink, final)}") from None
    except (InputError, WorkerError, OSError, MemoryError) as error:
        if path.exists() and resumed is None:
            error.add_note(_what_is_left(problem, sink, final))
        raise
    record = read_record(path, verify=False)
    if path != final:
        notes = (*record.header.notes, f"{final} is as it was, since this run has no draws yet")
        record = replace(record, header=replace(record.header, notes=notes))
    return Run.of(record, problem)


def replacements(path: Path) -> Iterator[Path]:
    """The names under which a run that is to replace `path` is kept until it is over, in order of use."""
    real = real_path(path)
    return (real.with_stem(f"{real.stem}.new{number if number > 1 else ''}") for number in count(1))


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
    """Sample a problem as the spec's other tables say. `notes` are stored beside the problem's own.

    The caller has passed `output` to `check_output`, before building the problem.
    """
    with problem.blaming(sampler=spec.sampler):
        sampler = select(problem, spec.sampler, spec.sampler_seed, thread_count(threads))
        if output is None:
            return Run.of(_in_memory(spec, problem, sampler, progress, notes), problem)
    path = Path(output)
    if spec.sampler.draws is not None:  # then the least size is known before a long warm-up
        modes = min(spec.output.modes or 0, sampler.dimension)
        require_space(path, spec.sampler.draws * replace(Layout.empty(sampler), modes=modes).draw_bytes)
    with ExitStack() as locks:
        locks.enter_context(sole_writer(path, force))
        if not path.exists():
            return stream(spec, problem, sampler, path, progress, notes)
        spare = next(name for name in replacements(path) if not os.path.lexists(name))
        locks.enter_context(sole_writer(spare, force=False))
        return stream(spec, problem, sampler, spare, progress, notes, replaced=path)
