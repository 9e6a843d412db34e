"""`load`: open a run file."""

from pathlib import Path

from spdebayes.analysis.run import Run
from spdebayes.io.inputs import PathLike, note_input
from spdebayes.io.record import read_record


def load(run: Run | PathLike) -> Run:
    """The run in a file, finished or not. A Run is returned as it is.

    The file is compared with its checksums, but draws are held in memory only when they are sliced.
    """
    if not isinstance(run, Run):
        return Run.of(read_record(note_input(Path(run))))
    if run.path is not None:
        note_input(run.path)
    return run
