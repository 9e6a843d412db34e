"""`run`: sample the posterior that a spec describes."""

from spdebayes.analysis.run import Run
from spdebayes.io.files import PathLike, check_output
from spdebayes.io.inputs import own_ledger
from spdebayes.io.spec import Overrides, SpecLike, load_spec
from spdebayes.models import from_spec, is_formula
from spdebayes.models.constants import bounds_settings
from spdebayes.workflows.execute import execute


@own_ledger()
def run(
    spec: SpecLike,
    output: PathLike | None = None,
    *,
    overrides: Overrides = (),
    threads: int | None = None,
    processes: int = 1,
    force: bool = False,
    progress: bool = False,
) -> Run:
    """Sample the posterior of a spec (a dict or a TOML file) into the HDF5 file `output`, or into memory.

    The run is returned whatever the verdict: see `Run.converged`.
    """
    loaded = load_spec(spec, overrides)
    bounds_settings(loaded.bounds)  # a slip there should not surface only after the run
    if output is not None:
        check_output(output, force)
    if is_formula(loaded.model):
        from spdebayes.fitting.recipes import (
            prepare_formula,  # it loads kernels that other models do not need
        )

        ready = prepare_formula(loaded)
        problem, notes = ready.problem, ready.notes
    else:
        problem, notes = from_spec(loaded, processes=processes), ()
    return execute(loaded, problem, output, force=force, threads=threads, progress=progress, notes=notes)
