"""Ten times the chains, modes, draws, rows and replicates: how much longer, and how much more memory."""

import tempfile
from pathlib import Path

from benchmarks.harness import command

SPDE = "sampler.kind=spde sampler.step=0.05 sampler.thin=10 output.modes=8"
CASES = (
    ("run", "linear", f"{SPDE} sampler.draws=100 model.modes=256", "sampler.chains", 4096),
    ("run", "linear", f"{SPDE} sampler.draws=100 sampler.chains=4096", "model.modes", 256),
    ("run", "linear", f"{SPDE} sampler.chains=4096 model.modes=256", "sampler.draws", 100),
    ("run", "binary", "sampler.draws=100", "sampler.chains", 256),
    ("run", "binary", "model.n=20000", "model.modes", 128),
    ("run", "binary", "sampler.chains=128", "sampler.draws", 500),
    ("run", "binary", "", "model.n", 200_000),
    ("run", "diffusion", "", "model.n", 200_000),
    ("study", "logcosh", "model.modes=256", "study.replicates", 400),
)


def main() -> None:
    import spdebayes

    print("| Command | Model | Ten times | Seconds | MB |\n|---|---|---|---|---|")
    for verb, kind, fixed, key, usual in CASES:
        with tempfile.TemporaryDirectory() as name:
            spec = Path(name, "spec.toml")
            spec.write_text(spdebayes.init(kind))
            sets = [f"--set={change}" for change in fixed.split()]
            _, small, large = (  # the first may have to compile
                command(verb, spec, "-o", Path(name, f"out{i}"), *sets, f"--set={key}={size}")
                for i, size in enumerate((usual, usual, 10 * usual))
            )
        seconds, memory = f"{small[0]:.1f} → {large[0]:.1f}", f"{small[1]:.0f} → {large[1]:.0f}"
        print(f"| `{verb}` | `{kind}` | `{key}` = {usual} | {seconds} | {memory} |", flush=True)
