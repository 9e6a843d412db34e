"""`analyze`: a run's moments and contraction radius beside theory."""

from pathlib import Path
from typing import TYPE_CHECKING, overload

from spdebayes.analysis.comparison import Analysis, compare
from spdebayes.analysis.run import Run
from spdebayes.core.errors import UnreliableError
from spdebayes.io.files import PathLike
from spdebayes.models.constants import bounds_settings
from spdebayes.workflows.load import load

if TYPE_CHECKING:
    from spdebayes.analysis.studies.results import Study


@overload
def analyze(run: Run, delta: float | None = None) -> Analysis: ...
@overload
def analyze(run: PathLike, delta: float | None = None) -> "Analysis | Study": ...
def analyze(run: Run | PathLike, delta: float | None = None) -> "Analysis | Study":
    """Analyse a run, or the file of one, or merge the parts of a study's folder.

    `delta` defaults to the spec's, or 0.05. If the run has not converged, the posterior estimates are None
    and `reasons` says why.
    """
    if not isinstance(run, Run) and Path(run).is_dir():
        from spdebayes.workflows.study import merge

        return merge(run, delta)
    loaded = load(run)
    if not loaded.draws:
        raise UnreliableError(f"{loaded.path or 'the run'} holds no draw yet: {'. '.join(loaded.reasons)}")
    return compare(loaded, bounds_settings(loaded.spec.bounds, delta))
