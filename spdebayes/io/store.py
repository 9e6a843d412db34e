"""Streaming a run to a file that survives a kill, or a crash of the machine, at any moment.

The file is laid out whole as a draft, and given its name at the first checkpoint. After that nothing is
created or resized. Draws go into their places. At a checkpoint the chains' state goes into the spare one of
two slots, all of it is synced, and only then does one small write to `checkpoint/committed` make it count.
To change any shape, the file is built again.
"""

import json
import math
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from spdebayes.core.arrays import Arrays
from spdebayes.engine.loop import THETA, Layout
from spdebayes.engine.sampler import Sampler, Summary
from spdebayes.io import checksums, files, hdf5, skeleton
from spdebayes.io.record import Header, Record
from spdebayes.io.skeleton import VERDICT_BYTES, size_of

BLOCK_BYTES = 1 << 24
CHECKPOINT_SECONDS = 1.0
WARMUP_SECONDS = 5.0
"""Between checkpoints during warm-up, each of which builds the file again."""
STATE_BYTES_PER_SECOND = 2e7
"""Checkpoints of a large state are spaced so that they cost a few percent of the run."""
_COST_RATIO, LONGEST_WAIT = 20, 10.0
"""On a slow disk they are so many times further apart than the last one took, up to so many seconds."""
_FAST_DISK = 2e9
"""In bytes a second."""


class _Writer(ExitStack):
    """An open run file. Its datasets stay open, so that their chunk caches serve."""

    def __init__(
        self, path: Path, layout: Layout, is_draft: bool, checksum: checksums.RunningChecksum | None = None
    ) -> None:
        super().__init__()
        self.is_draft = is_draft
        self.raw = self.enter_context(path.open("r+b"))
        self.file = file = self.enter_context(hdf5.over(self.raw, "r+"))
        self.committed, self.slots = file["checkpoint/committed"], dict(file["state"])
        self.datasets = {name: file[name] for name in layout.variables}
        self.draws, self.slot = map(int, self.committed[:2])
        self.checksum = checksum or checksums.RunningChecksum.of_stored(self.datasets, self.draws)
        self.setup_checksum = checksums.of_setup(file)

    def put(self, first: int, arrays: Arrays) -> None:
        for name, dataset in self.datasets.items():
            values = arrays[name]
            self.checksum.add(name, values)
            if values.shape[1] and dataset.chunks[1] == 1:  # one draw lies in memory as in the file
                for j in range(values.shape[1]):
                    dataset[:, first + j] = values[:, j]
            elif values.shape[1]:
                dataset[:, first : first + values.shape[1]] = values

    def save(self, draws: int, state: Arrays) -> None:
        self.draws, self.slot = draws, 1 - self.slot
        stored = {}
        for name, array in state.items():
            dataset = self.slots[hdf5.escape(name)]
            stored[name] = np.asarray(array, dataset.dtype)
            if np.size(array):
                dataset[self.slot] = stored[name]
        row = self.checksum.value(), checksums.of_arrays(stored), self.setup_checksum, 0
        self.file[checksums.CHECKSUMS][self.slot] = np.array(row, np.uint64)
        self._mark(finished=False)

    def conclude(self, summary: Summary, predictions: Arrays) -> None:
        """Store the verdict and any predictions. They count from the moment that `committed` says so."""
        if self.committed[2]:
            self._mark(finished=False)
        for name, values in predictions.items():
            self.file["fitted_values"][name][...] = values
        group = self.file["summary"]
        group["mean"][:], group["sd"][:], group["converged"][()] = summary.mean, summary.sd, summary.converged
        group["verdict"][:] = np.frombuffer(_verdict(summary), "u1")
        self.file[checksums.CHECKSUMS][self.slot, checksums.SUMMARY] = np.uint64(
            checksums.of_summary(self.file)
        )
        self._mark(finished=True)

    def _mark(self, finished: bool) -> None:
        self._sync()
        self.committed[:] = self.draws, self.slot, finished
        self._sync()  # before the slot that has just become spare is written again

    def _sync(self) -> None:
        """A draft is synced once, when it is given its name."""
        self.file.flush()
        self.raw.flush()
        if not self.is_draft:
            files.sync(self.raw.fileno())


def _verdict(summary: Summary) -> bytes:
    """As JSON that fills its dataset, with the texts shortened if they would not fit."""
    while len(verdict := json.dumps(summary.to_dict()).encode()) > VERDICT_BYTES:
        texts = {name: getattr(summary, name)[:20] for name in ("reasons", "findings")}
        longest = max(len(text) for group in texts.values() for text in group)
        cut: dict[str, Any] = {
            name: tuple(text[: longest * 3 // 4] for text in group) for name, group in texts.items()
        }
        summary = replace(summary, **cut)
    return verdict.ljust(VERDICT_BYTES)


class FileSink(ExitStack):
    """A sink for `engine.loop.drive`. It writes one block on a thread of its own while the next is made.

    If the run is to replace a file, that is `final`, and `path` is where the run is kept until it is over.
    """

    def __init__(
        self, path: Path, final: Path, describe: Callable[[Sampler, Layout], Header], resumed: Record | None
    ) -> None:
        super().__init__()
        self.path, self._final, self._describe = path, final, describe
        self.layout = resumed.layout if resumed else None
        self._reusable = resumed is not None and resumed.layout.draws > 0 and _can_write_in_place(path)
        self._latest = path
        """The file with the newest draws: `path`, or a draft of it."""
        self.enter_context(files.naming(final))
        self._drafts = self.enter_context(ExitStack())
        self._handle = self.enter_context(ExitStack())
        self._thread = self.enter_context(ThreadPoolExecutor(1))
        self._pending: Future[None] | None = None
        self._saved, self._cost = time.perf_counter(), 0.0

    def _wait(self) -> None:
        pending, self._pending = self._pending, None
        if pending is not None:
            pending.result()

    def _is_due(self, seconds: float, state: Arrays) -> bool:
        for_disk = min(_COST_RATIO * self._cost, LONGEST_WAIT)
        return time.perf_counter() - self._saved >= max(
            seconds, for_disk, size_of(state) / STATE_BYTES_PER_SECOND
        )

    def warming(self, sampler: Sampler, *, urgent: bool) -> None:
        self._reusable = False
        if urgent or self._is_due(WARMUP_SECONDS, sampler.state()):
            self.open(sampler, Layout.empty(sampler))
            self.keep()
            self._saved = time.perf_counter()

    def open(self, sampler: Sampler, layout: Layout) -> None:
        self._wait()
        self._handle.close()
        if self._reusable and layout == self.layout:
            self._writer = self._handle.enter_context(_Writer(self.path, layout, is_draft=False))
        else:
            self._build(sampler, layout)
        self.layout, self._reusable = layout, False
        capacity = max(1, min(BLOCK_BYTES // layout.draw_bytes, layout.draws))
        self._buffers = [layout.allocate(capacity) for _ in range(2)]

    def _build(self, sampler: Sampler, layout: Layout) -> None:
        header, tuning, state = self._describe(sampler, layout), sampler.tuning(), sampler.state()
        files.require_space(self._final, size := skeleton.file_size(header, layout, tuning, state))
        # The first checkpoint syncs all the fill. A quick run does better to overwrite that in memory.
        self._cost = max(self._cost, size / _FAST_DISK)
        draft = files.new_draft(self.path, like=self._final)
        self._drafts.callback(draft.unlink, missing_ok=True)
        with draft.open("r+b") as raw, hdf5.over(raw, "w") as file:
            skeleton.create(file, header, layout, sampler, tuning, state)
        self._writer = writer = self._handle.enter_context(_Writer(draft, layout, is_draft=True))
        kept = layout.kept_from(self.layout, sampler.iterations) if self.layout else range(0)
        count = math.ceil(BLOCK_BYTES / layout.draw_bytes)
        for first in range(0, len(kept), count):
            part = kept[first : first + count]
            with hdf5.reading(self._latest) as old:
                block = {name: old[name][:, part[0] : part[-1] + 1 : part.step] for name in writer.datasets}
            writer.put(first, block)
        writer.save(len(kept), state)
        if self._latest != self.path:
            self._latest.unlink()
        self._latest = draft

    def room(self, first: int, most: int) -> Arrays:
        self._buffers.reverse()
        return {name: array[:, :most] for name, array in self._buffers[0].items()}

    def commit(self, sampler: Sampler, first: int, draws: Arrays, *, urgent: bool) -> None:
        self._wait()
        state = sampler.state()
        is_due = self._is_due(CHECKPOINT_SECONDS, state)
        overlap = not (urgent or (is_due and size_of(state) > 4 * BLOCK_BYTES))
        if is_due and overlap:
            state = {name: np.array(array) for name, array in state.items()}

        def write() -> None:
            self._writer.put(first, draws)
            began = time.perf_counter()
            if urgent or is_due:
                self._writer.save(first + draws[THETA].shape[1], state)
            if is_due:
                self._publish()
                self._saved, self._cost = began, time.perf_counter() - began

        if overlap:
            self._pending = self._thread.submit(write)
        else:
            write()

    def _publish(self) -> None:
        if self._writer.is_draft:
            assert self.layout is not None
            self._handle.close()  # Windows renames no open file
            files.publish(self._latest, self.path)
            self._latest = self.path
            self._writer = self._handle.enter_context(
                _Writer(self.path, self.layout, is_draft=False, checksum=self._writer.checksum)
            )

    def keep(self) -> None:
        """Put what has been saved under `path`, from where it can be resumed."""
        self._wait()
        self._publish()

    @property
    def arrays(self) -> dict[str, Any]:
        """The draws that have been made, until `finish`."""
        self._wait()
        return self._writer.datasets

    def finish(self, summary: Summary, predictions: Arrays) -> Path:
        """Store the verdict, and return the file. A run without a draw is no result, and replaces none."""
        self._wait()
        self._writer.conclude(summary, predictions)
        self._handle.close()
        path = self._final if self._writer.draws else self.path
        if self._latest != path:
            files.publish(files.real_path(self._latest), path)
        if path != self.path:
            self.path.unlink(missing_ok=True)
        return path


def _can_write_in_place(path: Path) -> bool:
    """Not without checksums, and not with a hard link, whose other name our lock does not cover."""
    with hdf5.reading(path) as file:
        return checksums.CHECKSUMS in file and path.stat().st_nlink == 1
