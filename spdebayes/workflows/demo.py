"""`demo`: the main job on a built-in spec, from sampling to the page."""

import tomllib
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from spdebayes.analysis.comparison import Analysis
from spdebayes.core.results import Result
from spdebayes.engine.threads import thread_count
from spdebayes.io.files import PathLike, check_output, make_folder, writing
from spdebayes.io.inputs import own_ledger
from spdebayes.workflows.report import report
from spdebayes.workflows.run import run

SPEC = """\
seed = 1

[model]
kind = "linear"      # xbar_k = forward_k theta_k + sqrt(noise_k / n) xi_k
n = 1000
modes = 256
prior = "k**-2"      # eigenvalues of Q
forward = "1"        # singular values of G
noise = "k**-2"      # eigenvalues of Gamma
truth = "k**-2"
# xbar = "xbar.csv"  # your own sample mean, one value a mode; if omitted, simulated from the seed

[sampler]
kind = "spde"
chains = 4096
step = 0.05          # in the SPDE's own time
warmup = 0
draws = 100
thin = 10            # steps from one stored draw to the next
start = "truth"

[output]
modes = 8            # leading coefficients stored
"""
_FOLDER = "spdebayes-demo"


@dataclass(frozen=True, repr=False)
class Demo(Result):
    analysis: Analysis
    spec: Path
    run: Path
    page: Path

    @property
    def reliable(self) -> bool:
        return self.analysis.reliable

    def to_dict(self) -> dict[str, Any]:
        own = super().to_dict()
        return own.pop("analysis") | own

    def as_text(self, columns: int | None = None) -> str:
        return (
            f"{self.analysis.as_text(columns)}\n\n"
            f"spec  {self.spec}  (edit it, and pass it to `spdebayes run`)\n"
            f"run   {self.run}\n"
            f"page  {self.page}  (open it in a browser)"
        )


def _new_folder() -> Path:
    names = (Path(_FOLDER if number == 1 else f"{_FOLDER}-{number}") for number in count(1))
    return next(name for name in names if not name.exists() and not name.is_symlink())


@own_ledger()
def demo(
    output: PathLike | None = None, *, threads: int | None = None, force: bool = False, progress: bool = False
) -> Demo:
    """Run 4096 chains of the SPDE on the linear model, and write spec.toml, run.h5 and report.html.

    They go into the folder `output`: by default a new one, spdebayes-demo or spdebayes-demo-2, and so on.
    """
    threads = thread_count(threads)
    folder = make_folder(_new_folder() if output is None else output)
    spec, path, page = (check_output(folder / name, force) for name in ("spec.toml", "run.h5", "report.html"))
    made = run(tomllib.loads(SPEC), path, threads=threads, force=force, progress=progress)
    with writing(spec, force) as draft:
        draft.write_text(SPEC, encoding="utf-8")
    analysis = report(made, page, force=force).analysis
    assert isinstance(analysis, Analysis)
    return Demo(analysis, spec, path, page)
