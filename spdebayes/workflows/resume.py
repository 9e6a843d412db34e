"""`resume`: finish or extend a run."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from spdebayes.analysis.run import Run
from spdebayes.core.errors import InputError
from spdebayes.core.settings import convert, plain
from spdebayes.engine.sampler import SamplerSettings
from spdebayes.engine.threads import thread_count
from spdebayes.io.files import PathLike, sole_writer
from spdebayes.workflows.execute import stream
from spdebayes.workflows.load import load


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
    given = load(run)
    if given.path is None:
        raise InputError("this run is in memory; only a run made with output= can be resumed")
    with sole_writer(Path(given.path)):
        stored = replace(load(given.path), live=given.live)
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
        sampler = problem.sampler(settings, spec.sampler_seed, thread_count(threads))
        sampler.restore(record.tuning(), record.state())
        return stream(spec, problem, sampler, given.path, progress, record.header.notes, record)
