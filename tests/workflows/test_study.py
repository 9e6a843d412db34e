"""A study's result depends on its spec alone, survives its process, and hides no fault."""

import csv
import json
import os
import signal
import subprocess
import sys
import threading
import time
import tomllib
import tracemalloc
from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner

import spdebayes
from spdebayes import InputError
from spdebayes.analysis.studies import plan
from spdebayes.cli import main
from spdebayes.io import study_folder
from spdebayes.models import FAMILIES
from tests.studies import BINARY, LINEAR, LOGCOSH, SPEC_FILE, VOLTERRA, spec_of

SPEC = tomllib.loads(SPEC_FILE)
FACTORY = """\
import numpy as np
from spdebayes import Model

state = {{}}

def make(n, rng):
    truth = np.array([0.5, -0.5])
    state["mean"] = mean = truth + rng.standard_normal(2) / np.sqrt(n)
    stuck = {stuck}
    def log_likelihood(theta):
        error = theta - state["mean"]
        if stuck:  # a comb of narrow wells, which no chain crosses
            return (n * (30 * np.cos(40 * error) - error**2 / 2)).sum(1)
        return -n * (error**2).sum(1) / 2, -n * error
    return Model([1.0, 1.0], log_likelihood, n=n, truth=truth, batched=True)
"""


@pytest.fixture(scope="module")
def reference():
    return spdebayes.study(SPEC, threads=1).to_dict()


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "spec.toml").write_text(SPEC_FILE)
    return lambda *words: CliRunner().invoke(main, words, catch_exceptions=False)


def parts_in(folder):
    return sorted(folder.glob("parts-*/*[0-9].npz"))


def users_spec(folder, stuck="False", **study):
    (folder / "model.py").write_text(FACTORY.format(stuck=stuck))
    return spec_of({"kind": "python", "factory": f"{folder / 'model.py'}:make"}, **study)


def test_the_command_prints_the_documented_keys_and_a_table(command, tmp_path, reference):
    done = command("study", "spec.toml", "-o", "out", "--table", "out/rows.csv", "--json")
    found = json.loads(done.stdout)
    assert done.exit_code == 0 and found == reference == json.loads(
        command("analyze", "out", "--json").stdout
    )
    assert {"n", "estimate", "lower", "upper", "exact", "bound"} <= found["rows"][0].keys()
    assert found["slope"]["lower"] < found["slope"]["estimate"] < found["slope"]["upper"] < 0
    with (tmp_path / "out/rows.csv").open() as file:
        assert [float(row["estimate"]) for row in csv.DictReader(file)] == [
            r["estimate"] for r in found["rows"]
        ]
    assert "--force" in command("study", "spec.toml", "-o", "out", "--table", "out/rows.csv").stderr
    assert "slopes" in command("study", "spec.toml", "-o", "out").stdout


@pytest.mark.parametrize("model", [LOGCOSH, BINARY], ids=["separable", "dense"])
def test_threads_and_the_other_sizes_change_nothing(model):
    one, three = (spdebayes.study(spec_of(model, replicates=16), threads=count) for count in (1, 3))
    assert one.to_dict() == three.to_dict()
    assert spdebayes.study(spec_of(model, [1000], 16)).rows[0] == one.rows[1]
    assert spdebayes.study(spec_of(model, [1000], 16, seed=1)).rows[0] != one.rows[1]


def test_shards_in_any_order_add_up_to_the_study(command, reference):
    for shard in ("2/3", "0/3"):
        done = command("study", "spec.toml", "-o", "out", "--shard", shard, "--json")
        assert done.exit_code == 0 and not json.loads(done.stdout)["complete"]
    halfway = command("analyze", "out", "--json")
    assert halfway.exit_code == 3 and len(json.loads(halfway.stdout)["missing"]) == 11
    assert json.loads(halfway.stdout)["slope"]["estimate"] is None
    assert (
        json.loads(command("study", "spec.toml", "-o", "out", "--shard", "1/3", "--json").stdout) == reference
    )


def test_damaged_parts_are_redone_and_whole_ones_are_not(tmp_path, reference):
    spdebayes.study(SPEC, tmp_path)
    cut, flipped, swapped, emptied, *whole = parts_in(tmp_path)
    content, written = bytearray(flipped.read_bytes()), [path.stat().st_mtime_ns for path in whole]
    content[len(content) // 2] ^= 1
    cut.write_bytes(cut.read_bytes()[:-100])
    flipped.write_bytes(content)
    swapped.write_bytes(whole[0].read_bytes())
    emptied.write_bytes(b"")
    next(tmp_path.glob("parts-*/0001-pilot.npz")).write_bytes(b"junk")
    assert len(spdebayes.analyze(tmp_path).missing) == 5
    (tmp_path / "study.json").write_text("{")
    with pytest.raises(InputError, match="damaged"):
        spdebayes.analyze(tmp_path)
    assert spdebayes.study(SPEC, tmp_path).to_dict() == reference
    assert [path.stat().st_mtime_ns for path in whole] == written


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_study_resumes_to_the_same_numbers(stop, tmp_path):
    (tmp_path / "spec.toml").write_text(SPEC_FILE.replace("32", "400"))
    words = [sys.executable, "-m", "spdebayes", "study", tmp_path / "spec.toml", "-o", tmp_path / "out"]
    # A shell's background jobs inherit an ignored Ctrl-C.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        [*words, "--threads=1"], stderr=subprocess.PIPE, text=True, preexec_fn=heed
    ) as process:
        while len(parts_in(tmp_path / "out")) < 2 and process.poll() is None:
            time.sleep(0.005)
        process.send_signal(stop)
        assert stop == signal.SIGKILL or "the same command" in process.stderr.read()
    assert not spdebayes.analyze(tmp_path / "out").complete
    assert spdebayes.study(tmp_path / "spec.toml", tmp_path / "out") == spdebayes.study(
        tmp_path / "spec.toml"
    )


def test_a_dask_cluster_that_loses_a_worker_gives_the_numbers_of_threads(tmp_path):
    distributed = pytest.importorskip("distributed")
    spec, killed, finished = spec_of(LOGCOSH, replicates=800), [], threading.Event()
    options = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None, "silence_logs": 100}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        victim = next(iter(client.run(os.getpid).values()))

        def kill_midway():
            while len(parts_in(tmp_path)) < 4 and not finished.wait(0.002):
                pass
            os.kill(victim, signal.SIGKILL)
            killed.append(len(parts_in(tmp_path)))

        killer = threading.Thread(target=kill_midway)
        killer.start()
        try:
            study = spdebayes.study(spec, tmp_path, scheduler=cluster.scheduler_address)
        finally:
            finished.set()
            killer.join()
        assert victim not in client.run(os.getpid).values()
    assert 4 <= killed[0] < len(parts_in(tmp_path))
    assert study.reliable and study == spdebayes.study(spec)


def test_another_study_s_folder_is_refused_unless_forced(tmp_path, reference):
    spdebayes.study(SPEC, tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match=r"another study \(model.truth differs\)"):
        spdebayes.study(SPEC, tmp_path, overrides=["model.truth=0"])
    with pytest.raises(InputError, match="whole number"):
        spdebayes.study(SPEC, tmp_path, overrides=["study.n=[10, 20.5]"], force=True)
    assert spdebayes.analyze(tmp_path).to_dict() == reference
    assert spdebayes.study(SPEC, tmp_path, overrides=["study.n=[1e2, 1e3]"]).to_dict() == reference
    assert spdebayes.study(SPEC, tmp_path, overrides=["seed=1"], force=True) == spdebayes.analyze(tmp_path)
    assert len(list(tmp_path.glob("parts-*"))) == 1 and (tmp_path / "notes.txt").exists()


def test_a_study_of_another_format_is_refused(tmp_path, monkeypatch):
    spdebayes.study(SPEC, tmp_path)
    monkeypatch.setattr(study_folder, "FORMAT_VERSION", 2)
    for verb in (lambda: spdebayes.analyze(tmp_path), lambda: spdebayes.study(SPEC, tmp_path)):
        with pytest.raises(InputError, match="format 1"):
            verb()


@pytest.mark.parametrize("model", [LINEAR, LOGCOSH], ids=["closed", "sampled"])
def test_analyze_takes_another_delta(model, tmp_path):
    spdebayes.study(spec_of(model, delta=0.1), tmp_path)
    assert spdebayes.analyze(tmp_path, 0.25).rows == spdebayes.study(spec_of(model, delta=0.25)).rows
    with pytest.raises(InputError, match="between 0 and 1"):
        spdebayes.analyze(tmp_path, 2)


def test_a_user_s_stateful_model_matches_the_linear_one_and_is_not_run_by_analyze(tmp_path):
    spec = users_spec(tmp_path, n=[100], replicates=100, delta=0.2) | {
        "bounds": {"mu": 1, "eps2": "4/sqrt(n)"}
    }
    study = spdebayes.study(spec, tmp_path / "out", threads=4)
    linear = {"kind": "linear", "prior": [1, 1], "truth": [0.5, -0.5]}
    (row,), exact = study.rows, spdebayes.study(spec_of(linear, [100], 2, delta=0.2)).rows[0].exact
    assert study.reliable and abs(row.estimate - exact) < 1.25 * (row.upper - row.lower)
    assert spdebayes.study(spec, processes=2) == study
    (tmp_path / "model.py").write_text("raise SystemExit")
    assert spdebayes.analyze(tmp_path / "out", 0.1).rows[0].bound > row.bound > row.upper
    with pytest.raises(InputError, match=r"model\.py differs"):
        spdebayes.study(spec, tmp_path / "out")


def test_a_bound_below_the_interval_is_reported():
    study = spdebayes.study(spec_of(LINEAR, delta=0.2) | {"bounds": {"mu": 1000, "eps2": 0}})
    assert not study.reliable and "lies below" in study.reasons[0]


def test_unconverged_data_sets_are_named_and_widen_the_interval(tmp_path):
    spec = users_spec(
        tmp_path, stuck="n == 100 and mean[0] > 0.65", n=[100, 200, 400], replicates=60, delta=0.2
    )
    study = spdebayes.study(spec | {"sampler": {"draws": 60, "warmup": 40}})
    hard, *easy = study.rows
    assert not study.converged and not study.reliable and "n = 100" in study.reasons[0]
    assert hard.fault == "unconverged" and hard.unconverged and [row.fault for row in easy] == [None, None]
    assert study.slope.estimate == pytest.approx(np.log2(easy[1].estimate / easy[0].estimate))


def test_chains_that_never_converge_give_no_estimate(command):
    done = command("study", "spec.toml", "-o", "out", "--set", "sampler.draws=2", "--json")
    found = json.loads(done.stdout)
    assert done.exit_code == 3 and not found["converged"] and "pilot" in found["reasons"][0]
    assert [(row["estimate"], row["lower"], row["upper"]) for row in found["rows"]] == [(None, 0, None)] * 2


@pytest.mark.parametrize("model", [VOLTERRA, BINARY], ids=["sequence", "function"])
def test_a_truncation_below_the_effective_modes_is_left_out_of_the_slope(model):
    fixed = spdebayes.study(spec_of(model | {"modes": 8}, [10, 30, 3e5], 4))
    assert [row.fault for row in fixed.rows] == [None, None, "truncated"]
    assert not fixed.reliable and "false rate" in fixed.reasons[0]
    assert fixed.slope.estimate == pytest.approx(
        np.log(fixed.rows[1].estimate / fixed.rows[0].estimate) / np.log(3)
    )
    free = spdebayes.study(spec_of(model | {"modes": None}, [10, 3e5], 2))
    assert free.reliable and free.rows[1].modes > 4 * free.rows[0].modes


@pytest.mark.parametrize("kind", [kind for kind in FAMILIES if kind != "diffusion"])
def test_every_family_can_be_studied(kind):
    spec = tomllib.loads(spdebayes.init(kind)) | {"study": {"n": [100, 10000 if kind != "python" else 2000]}}
    study = spdebayes.study(spec, overrides={"study.replicates": 3})
    assert study.reliable and study.slope.estimate < 0


def test_memory_does_not_grow_with_the_distances_of_more_replicates(monkeypatch):
    monkeypatch.setattr(plan, "_LONGEST_PART", 2)

    def peak(replicates):
        tracemalloc.start()
        spdebayes.study(
            spec_of(LOGCOSH, [100], replicates) | {"sampler": {"ess": 2000, "draws": 200}}, threads=1
        )
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    peak(2)
    # Their 1000 distances are 8 kB a data set.
    assert peak(160)[0] - peak(32)[0] < 128 * 8000 / 4


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ("study.replicate=3", "did you mean 'replicates'"),
        ("study.replicates=1e9", "1000000"),
        ("study.n=[]", "length"),
        ("study.n=[10,-1]", "study.n"),
        ("study.n=[10,10]", "twice"),
        ("study.delta=1", "delta"),
        ("study.delta=1e-9", "limit is 100000"),
        ("study.norm=L7", "unknown study.norm"),
        ("study.norm=H^1", "infinite"),
        ("study.norm=sup", "model.basis"),
        ("study.norm=sup(g) model.basis=cosine", "unknown name"),
        ("study.window=[0.5,0.2]", "fractions"),
        ("study.rate=[1,2]", "one a norm"),
        ("study.sweep.prior=[1]", "model.prior"),
        ("study.sweep.model.n=[1]", "study.n"),
        ("study.sweep.model.a=1", "list"),
        ("study.sweep.model.a=[1,-1]", "model.a = -1"),
        ("study.sweep.model.piror=[1]", "did you mean 'prior'"),
        ("model.xbar=0", "observed data"),
        ("--shard=3/3", "I/N"),
        ("--output=spec.toml", "is a file"),
        ("--table=no/rows.csv", "does not exist"),
        ("--scheduler=nonsense://", "cannot reach"),
    ],
)
def test_bad_input_is_refused_in_one_line_and_leaves_nothing(changes, cause, command, tmp_path):
    words = [word if word.startswith("--") else f"--set={word}" for word in changes.split()]
    done = command("study", "spec.toml", "-o", "out", *words)
    assert done.exit_code == 2 and cause in done.stderr and done.stderr.count("\n") == 1
    assert not (tmp_path / "out").exists()
