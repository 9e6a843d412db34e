"""`analyze`: a run's moments and contraction radius beside theory."""

from spdebayes.analysis.comparison import Analysis, compare
from spdebayes.analysis.run import Run
from spdebayes.core.errors import UnreliableError
from spdebayes.io.files import PathLike
from spdebayes.models.constants import bounds_settings
from spdebayes.workflows.load import load


def analyze(run: Run | PathLike, delta: float | None = None) -> Analysis:
    """Analyse a run, or the file of one. `delta` defaults to the spec's bounds.delta, or 0.05.

    If the run has not converged, the posterior estimates are None and `reasons` says why.
    """
    loaded = load(run)
    if not loaded.draws:
        raise UnreliableError(f"{loaded.path or 'the run'} holds no draw yet: {'. '.join(loaded.reasons)}")
    return compare(loaded, bounds_settings(loaded.spec.bounds, delta))
