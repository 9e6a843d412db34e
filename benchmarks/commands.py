"""Every command on every model, small and large: seconds as a command and from Python, and peak MB."""

import os
import tempfile
import tomllib
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.harness import command, fastest, isolated

_TABLE = {"model.n": 200_000, "model.modes": 300}
LARGE: dict[str, dict[str, Any]] = {
    "linear": {"model.n": 1e7, "model.modes": 5000},
    "logcosh": {"model.n": 1e7, "model.modes": 5000},
    "quartic": {"model.n": 1e7, "model.modes": 2000},
    "phase-retrieval": {"model.n": 1e7, "model.modes": 2000},
    **dict.fromkeys(("regression", "binary", "counts", "points", "density"), _TABLE),
    "inverse": {"model.forward": "forward.npy"},
    "diffusion": {"model.n": 1_000_000},
    "python": {"model.n": 5000, "model.params.modes": 48},
}
"""How each model's large input differs from what `init` prints, which is the small one."""
VERBS = ("run", "resume", "analyze", "laplace", "report", "bounds", "study")


def prepare(kind: str, folder: Path) -> dict[str, Any]:
    import numpy as np

    import spdebayes

    np.save(folder / "forward.npy", np.tril(np.ones((600, 600))) / 600)
    (folder / "spec.toml").write_text(spdebayes.init(kind))
    return tomllib.loads(spdebayes.init(kind))["model"]


def calls(folder: Path, changes: dict[str, Any], factory: str | None) -> dict[str, float]:
    import spdebayes

    spec, path = folder / "spec.toml", folder / "python.h5"
    verbs = {
        "run": partial(spdebayes.run, spec, path, overrides=changes, force=True),
        "resume": partial(spdebayes.resume, path, model=factory),
        "analyze": partial(spdebayes.analyze, path),
        "laplace": partial(spdebayes.laplace, path, model=factory),
        "report": partial(spdebayes.report, path, force=True),
        "bounds": partial(spdebayes.bounds, spec, overrides=changes),
        "study": partial(spdebayes.study, spec, overrides=changes),
    }
    return {name: fastest(verbs[name], 2)[1] for name in VERBS}


def row(kind: str, large: bool, folder: Path) -> str:
    model = isolated(prepare, kind, folder)
    changes = LARGE[kind] if large else {}
    n = changes.get("model.n", model["n"])
    changes = changes | {"study.n": [n // 10, n], "study.replicates": 10, "study.delta": 0.5}
    sets = [f"--set={key}={value}" for key, value in changes.items()]
    spec, path = folder / "spec.toml", folder / "run.h5"
    code = ["--model", model["factory"]] if "factory" in model else []
    lines = {
        "run": [spec, "-o", path, "--force", *sets],
        "resume": [path, *code],
        "analyze": [path],
        "laplace": [path, *code],
        "report": [path, "--force"],
        "bounds": [spec, *sets],
        "study": [spec, "-o", folder / "study", *sets],
    }
    warm = isolated(calls, folder, changes, model.get("factory"))
    cold = "" if large else f"{command('run', *lines['run'], NUMBA_CACHE_DIR=str(folder / 'cache'))[0]:.1f}"
    whole = {verb: command(verb, *lines[verb]) for verb in VERBS}
    cells = [f"{whole[verb][0]:.1f} / {warm[verb]:.2f}" for verb in VERBS]
    memory = max(megabytes for _, megabytes in whole.values())
    return f"| `{kind}` | {'large' if large else 'small'} | {' | '.join(cells)} | {cold} | {memory:.0f} |"


def main() -> None:
    print(f"| Model | Input | {' | '.join(VERBS)} | cold run | MB |\n{'|---' * (len(VERBS) + 4)}|")
    for kind in os.environ.get("KINDS", " ".join(LARGE)).split():
        for large in (False, True):
            with tempfile.TemporaryDirectory() as folder:
                print(row(kind, large, Path(folder)), flush=True)
