"""`load`: open a run file."""

from pathlib import Path

from spdebayes.analysis.run import Run
from spdebayes.io.files import PathLike
from spdebayes.io.record import read_record


def load(run: Run | PathLike) -> Run:
    """The run in a file, finished or not. Draws are read when they are sliced. A Run is returned as it is."""
    return run if isinstance(run, Run) else Run.of(read_record(Path(run)))
