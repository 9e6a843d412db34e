"""`study`: Definition 2.1 across sample sizes, and `merge`, which reads a study's folder."""

from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from spdebayes.analysis.studies.archive import Archive
from spdebayes.analysis.studies.plan import Part, make_plan, parse_shard
from spdebayes.analysis.studies.results import Study
from spdebayes.analysis.studies.tasks import experiment_at, forget_experiments, run_part, run_pilot
from spdebayes.core.errors import InputError
from spdebayes.engine.threads import single_blas, thread_count
from spdebayes.io.files import PathLike, check_output
from spdebayes.io.spec import Overrides, SpecLike, load_spec
from spdebayes.io.study_folder import StudyFolder
from spdebayes.workflows.dispatch import Pool, on_cluster, on_processes, on_threads
from spdebayes.workflows.progress import progress_bar


def _pool(archive: Archive, threads: int, processes: int, scheduler: Any) -> AbstractContextManager[Pool]:
    if processes < 1:
        raise InputError(f"processes is {processes}; it must be at least 1")
    if scheduler is not None and processes > 1:
        raise InputError("a scheduler has workers of its own; leave out either it or processes")
    # Building the first model here reports a bad spec before any worker starts.
    is_threadable = experiment_at(archive.key, archive.plan.points[0]).thread_safe
    if scheduler is not None:
        return on_cluster(scheduler)
    if processes > 1:
        return on_processes(processes)
    return nullcontext(partial(on_threads, threads if is_threadable else 1))


def _work(archive: Archive, parts: list[Part], pool: Pool, force: bool, progress: bool) -> None:
    """Make the pilots that are missing, and then these parts."""
    pilots = {point: pilot for point in archive.plan.points if (pilot := archive.pilot(point))}
    wanted = [point for point in archive.plan.points if point not in pilots]
    made: dict[int, Any] = {}
    total, finished = sum(len(part.replicates) for part in parts), 0
    with progress_bar(progress) as update:

        def save(index: int, result: Any) -> None:
            nonlocal finished
            archive.save_part(parts[index], *result)
            finished += len(parts[index].replicates)
            update(f"{total} data sets", finished, total)

        pool([partial(run_pilot, archive.key, point) for point in wanted], made.__setitem__)
        # Only now, so that a spec with a mistake in it leaves nothing that would bar the corrected one.
        archive.folder.claim(force)
        for index, point in enumerate(wanted):
            archive.save_pilot(point, *made[index])
            pilots[point] = made[index][0]
        if parts:
            update(f"{total} data sets", 0, total)
        try:
            pool([partial(run_part, archive.key, part, pilots[part.point]) for part in parts], save)
        except KeyboardInterrupt:
            raise KeyboardInterrupt("stopped; the same command goes on from here") from None


@single_blas()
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
    plan, share = make_plan(replace(loaded, folder=loaded.folder.resolve())), parse_shard(shard)
    if output is None and share[1] > 1:
        raise InputError("shards share a folder; give one as the output")
    with ExitStack() as stack:
        stack.callback(forget_experiments)
        folder = StudyFolder.of(
            stack.enter_context(TemporaryDirectory()) if output is None else output, plan.spec
        )
        folder.check(force)
        # A table may go into the study's own folder, which need not exist yet.
        if table is not None and (Path(table).parent != folder.path or folder.path.exists()):
            check_output(table, force)
        archive = Archive(plan, folder)
        parts = [part for part in plan.parts(share) if archive.part(part) is None]
        pool = stack.enter_context(_pool(archive, thread_count(threads), processes, scheduler))
        _work(archive, parts, pool, force, progress)
        result = archive.conclude(partial=share[1] > 1)
        if result.complete:
            folder.tidy()
    if table is not None:
        result.to_csv(table, force)
    return result


@single_blas()
def merge(path: PathLike, delta: float | None = None) -> Study:
    """The study in a folder, as far as it is done, at its own delta or another. No user's code is run."""
    folder = StudyFolder.open(path)
    return Archive(make_plan(replace(load_spec(folder.spec), folder=folder.source)), folder).conclude(delta)
