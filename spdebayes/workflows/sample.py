"""`sample`: sample the posterior of a user's model."""

from typing import Any

from spdebayes.analysis.run import Run
from spdebayes.io.files import PathLike, check_output
from spdebayes.io.inputs import own_ledger
from spdebayes.io.spec import load_spec
from spdebayes.models import from_spec
from spdebayes.workflows.execute import execute


@own_ledger()
def sample(
    model: Any,
    *,
    seed: int = 0,
    output: PathLike | None = None,
    modes: int | None = None,
    threads: int | None = None,
    processes: int = 1,
    force: bool = False,
    progress: bool = False,
    **sampler: Any,
) -> Run:
    """Sample a `Model`. Further keywords are the keys of [sampler]; `modes` is that of [output]."""
    spec = load_spec(
        {"seed": seed, "model": {"kind": "python"}, "sampler": sampler, "output": {"modes": modes}}
    )
    if output is not None:
        check_output(output, force)
    problem = from_spec(spec, model=model, processes=processes)
    return execute(spec, problem, output, force=force, threads=threads, progress=progress)
