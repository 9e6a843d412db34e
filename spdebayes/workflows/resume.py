"""`resume`: finish or extend a run."""

from contextlib import suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

from spdebayes.analysis.run import Run
from spdebayes.core.errors import InputError
from spdebayes.core.settings import convert, plain
from spdebayes.engine.sampler import SamplerSettings
from spdebayes.engine.select import select
from spdebayes.engine.threads import thread_count
from spdebayes.io.files import PathLike, sole_writer
from spdebayes.io.record import read_record
from spdebayes.workflows.execute import replacements, stream


def _is_unfinished(path: Path) -> bool:
    with suppress(InputError):
        record = read_record(path, verify=False)
        return not (record.finished and record.layout.draws)
    return False


def resume(
    run: Run | PathLike,
    *,
    draws: int | None = None,
    model: Any = None,
    threads: int | None = None,
    processes: int = 1,
    progress: bool = False,
) -> Run:
    """Finish the run in a file, or extend it to `draws` in all. The draws are those of an unbroken run.

    A user's `model` (a Model, or "file.py:make") has to be given again: a file never runs code.
    """
    path, live = (run.path, run.live) if isinstance(run, Run) else (Path(run), None)
    if path is None:
        raise InputError("this run is in memory; only a run made with output= can be resumed")
    read_record(path, verify=False)  # what is no run file gets its message before any lock
    with sole_writer(path, force=True):
        stored = Run.of(read_record(path), live)
        record, settings = stored.record, stored.record.header.requested
        if draws is not None:
            if draws < stored.draws:
                raise InputError(
                    f"{stored.path} already holds {stored.draws} draws; --draws is the new total"
                )
            thin = {"thin": stored.thin} if record.layout.draws else {}
            settings = convert(
                plain(settings, "sampler") | thin | {"draws": draws}, SamplerSettings, "sampler"
            )
        spec, problem = replace(stored.spec, sampler=settings), stored.problem(model, processes)
        sampler = select(problem, settings, spec.sampler_seed, thread_count(threads))
        sampler.restore(record.tuning(), record.state())
        resumed = stream(spec, problem, sampler, path, progress, record.header.notes, record)
    notes = [
        f"{name} is unfinished; if a --force was to put it in this run's place, resume that one"
        for name in takewhile(Path.exists, replacements(path))
        if _is_unfinished(name)
    ]
    return replace(resumed, notes=(*resumed.notes, *notes))
