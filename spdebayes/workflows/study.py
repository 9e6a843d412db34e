"""`study`: Definition 2.1 across sample sizes, and `merge`, which reads a study's folder."""

import uuid
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from spdebayes.analysis.studies.archive import Archive
from spdebayes.analysis.studies.experiment import Pilot
from spdebayes.analysis.studies.plan import Point, make_plan, parse_shard
from spdebayes.analysis.studies.results import Study
from spdebayes.analysis.studies.tasks import first_look, forget_experiments, run_part, run_pilot
from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError, WorkerError
from spdebayes.engine.threads import single_blas, thread_count
from spdebayes.io.files import PathLike, check_output
from spdebayes.io.inputs import is_same_file, own_ledger
from spdebayes.io.spec import Overrides, SpecLike, load_spec
from spdebayes.io.study_folder import Inputs, StudyFolder
from spdebayes.models import refuse_formula
from spdebayes.workflows.dispatch import Pool, on_cluster, on_processes, on_threads
from spdebayes.workflows.progress import progress_bar


def _pool(threads: int, processes: int, scheduler: Any) -> AbstractContextManager[Pool]:
    if processes < 1:
        raise InputError(f"processes is {processes}; it must be at least 1")
    if scheduler is not None and processes > 1:
        raise InputError("a scheduler has workers of its own; leave out either it or processes")
    if scheduler is not None:
        return on_cluster(scheduler)
    if processes > 1:
        return on_processes(processes)
    return nullcontext(partial(on_threads, threads))


def _begin(key: str, archive: Archive, pool: Pool, force: bool) -> tuple[Archive, dict[Point, Pilot]]:
    """Make the pilots that are missing, and claim the folder."""
    pilots = {point: pilot for point in archive.plan.points if (pilot := archive.pilot(point))}
    wanted = [point for point in archive.plan.points if point not in pilots]
    made: dict[int, tuple[Pilot, Arrays, Inputs]] = {}
    pool([partial(run_pilot, key, point) for point in wanted], made.__setitem__)
    # Only now, so that a spec with a mistake in it leaves nothing that would bar the corrected one.
    inputs = {name: checksum for _, _, read in made.values() for name, checksum in read.items()}
    archive = replace(archive, folder=archive.folder.claim(inputs, force))
    for index, (pilot, model, read) in made.items():
        archive.folder.having_read(read)
        archive.save_pilot(wanted[index], pilot, model)
        pilots[wanted[index]] = pilot
    return archive, pilots


def _make_parts(
    key: str, archive: Archive, pilots: dict[Point, Pilot], share: tuple[int, int], pool: Pool, progress: bool
) -> Archive:
    """Make those of a shard's parts that are missing."""
    parts = [part for part in archive.plan.parts(share) if archive.part(part) is None]
    total, finished = sum(len(part.replicates) for part in parts), 0
    with progress_bar(progress) as update:

        def save(index: int, result: tuple[Array, str | None, Inputs]) -> None:
            nonlocal archive, finished
            records, failure, inputs = result
            archive = replace(archive, folder=archive.folder.having_read(inputs))
            archive.save_part(parts[index], records, failure)
            finished += len(parts[index].replicates)
            update(f"{total} data sets", finished, total)

        if parts:
            update(f"{total} data sets", 0, total)
        try:
            pool([partial(run_part, key, part, pilots[part.point]) for part in parts], save)
        except KeyboardInterrupt:
            raise KeyboardInterrupt("stopped; the same command goes on from here") from None
        except (WorkerError, OSError, MemoryError) as error:
            error.add_note("the finished parts are kept, and the same command goes on from them")
            raise
    return archive


@single_blas()
@own_ledger()
def study(
    spec: SpecLike,
    output: PathLike | None = None,
    *,
    overrides: Overrides = (),
    threads: int | None = None,
    processes: int = 1,
    scheduler: Any = None,
    shard: str | tuple[int, int] | None = None,
    table: PathLike | None = None,
    force: bool = False,
    progress: bool = False,
) -> Study:
    """Estimate the contraction radius at each n of the spec's [study] table, and its slope.

    With a folder as `output` the work is kept, and the same call again resumes it. `scheduler` is a Dask
    address, cluster or client; `shard` is "I/N"; `table` is a CSV file for the rows. The result depends on
    none of these. It is returned whatever the verdict: see `Study.reliable`.
    """
    loaded = load_spec(spec, overrides)
    refuse_formula(loaded.model, "study")
    plan, share = make_plan(replace(loaded, folder=loaded.folder.resolve())), parse_shard(shard)
    if output is None and share[1] > 1:
        raise InputError("shards share a folder; give one as the output")
    with ExitStack() as stack:
        stack.callback(forget_experiments)
        place = stack.enter_context(TemporaryDirectory()) if output is None else output
        folder = replace(StudyFolder.of(place, plan.spec, force), is_scratch=output is None)
        key = uuid.uuid4().hex  # workers may have served an earlier call, whose files have changed since
        is_threadable, inputs = first_look(key, plan.points[0])
        folder = folder.knowing(inputs, force)
        if table is not None:
            folder.require_outside(table)
            # A table may go into the study's own folder, which need not exist yet.
            if folder.path.exists() or not is_same_file(Path(table).parent, folder.path):
                check_output(table, force)
        pool = stack.enter_context(_pool(thread_count(threads) if is_threadable else 1, processes, scheduler))
        archive, pilots = _begin(key, Archive(plan, folder), pool, force)
        archive.folder.note_inputs()
        archive = _make_parts(key, archive, pilots, share, pool, progress)
        archive.folder.note_inputs()
        result = archive.conclude(partial=share[1] > 1)
        if result.complete:
            archive.folder.complete()
    if table is not None:
        result.to_csv(table, force)
    return result


@single_blas()
def merge(path: PathLike, delta: float | None = None) -> Study:
    """The study in a folder, as far as it is done, at its own delta or another. No user's code is run."""
    folder = StudyFolder.open(path)
    result = Archive(make_plan(replace(load_spec(folder.spec), folder=folder.source)), folder).conclude(delta)
    if folder.replacements():
        note = "this is the study that a --force is to replace; the same `study` command finishes the new one"
        return replace(result, notes=(*result.notes, note))
    return result
