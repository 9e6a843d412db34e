import errno
import fcntl
import io
import json
import shutil
import signal
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import spdebayes
from spdebayes import InputError, UnreliableError
from spdebayes.engine import loop
from spdebayes.io import files, store
from tests.runs import AUTO, MODEL, SPDE, assert_same, spec


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return spdebayes.run(spec(SPDE), tmp_path_factory.mktemp("store") / "run.h5")


@pytest.fixture
def snapshots(monkeypatch):
    """The run file's bytes before each write or rename: what a kill at that moment leaves."""
    seen, plain_open, plain_replace = {}, Path.open, Path.replace

    def look(path):
        if path.exists():
            with plain_open(path, "rb") as file:
                seen[file.read()] = None

    class Watched(io.FileIO):
        def write(self, data):
            look(Path(self.name))
            return super().write(data)

    def watched_open(path, mode="r", *args, **kwargs):
        return (
            Watched(path, "r+")
            if mode == "r+b" and path.name == "run.h5"
            else plain_open(path, mode, *args, **kwargs)
        )

    monkeypatch.setattr(Path, "open", watched_open)
    monkeypatch.setattr(Path, "replace", lambda path, target: (look(target), plain_replace(path, target)))
    return seen


@pytest.mark.parametrize(
    "sampler", [SPDE | {"draws": 4}, {"chains": 40, "warmup": 4, "ess": 400}], ids=["spde", "auto"]
)
def test_a_kill_before_any_write_leaves_a_file_that_resumes(
    sampler, tmp_path, small_blocks, snapshots, monkeypatch
):
    monkeypatch.setattr(store, "BLOCK_BYTES", 1 if "draws" in sampler else 25_000)
    whole, path = spdebayes.run(spec(sampler), tmp_path / "run.h5"), tmp_path / "killed.h5"
    monkeypatch.undo()
    assert_same(whole, spdebayes.run(spec(sampler)))
    assert len(snapshots) > 20
    for content in snapshots:
        path.write_bytes(content)
        h5py.File(path).close()
        killed = spdebayes.load(path)
        assert not killed.draws or np.array_equal(killed.theta, whole.theta[:, : killed.draws])
        assert_same(spdebayes.resume(path), whole)


def test_ten_kills_of_one_long_file(tmp_path, small_blocks, monkeypatch):
    path, long, put = tmp_path / "run.h5", spec(AUTO, draws=140), store._Writer.put

    def dying(writer, first, arrays):
        put(writer, first, arrays)
        if first in deaths:
            deaths.remove(first)
            raise SystemExit

    deaths = set(range(5, 135, 13))
    monkeypatch.setattr(store._Writer, "put", dying)
    while deaths:
        with pytest.raises(SystemExit):
            spdebayes.resume(path) if path.exists() else spdebayes.run(long, path)
    assert_same(spdebayes.resume(path), spdebayes.run(long))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_a_file_that_resumes(number, tmp_path):
    path, sampler = tmp_path / "run.h5", SPDE | {"thin": 3000, "draws": 100_000}
    (tmp_path / "spec.toml").write_text(
        "seed = 3\n"
        + "".join(
            f"{table}.{key} = {json.dumps(value)}\n"
            for table, keys in (("model", MODEL), ("sampler", sampler))
            for key, value in keys.items()
        )
    )
    command = [
        sys.executable,
        "-m",
        "spdebayes",
        "run",
        tmp_path / "spec.toml",
        "-o",
        path,
        "--set",
        "output.modes=0",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            while process.poll() is None and not (path.exists() and spdebayes.load(path).draws):
                time.sleep(0.05)
            with pytest.raises(InputError, match="another process is writing"):
                spdebayes.resume(path)
        finally:
            process.send_signal(number)
        assert number == signal.SIGKILL or "spdebayes resume" in process.stderr.read()
    stopped = spdebayes.load(path)
    with pytest.raises(UnreliableError, match="unfinished"):
        stopped.mean  # noqa: B018
    total = stopped.draws + 2
    unbroken = spdebayes.run(spec(sampler, draws=total) | {"output": {"modes": 0}})
    assert_same(spdebayes.resume(path, draws=total), unbroken)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["run.h5", "spec.toml"]


@pytest.mark.parametrize("sampler", [SPDE, AUTO], ids=["spde", "auto"])
def test_extending_gives_the_longer_run_and_never_shortens(sampler, tmp_path):
    short = spdebayes.run(spec(sampler), tmp_path / "run.h5")
    assert_same(spdebayes.resume(short.path, draws=30), spdebayes.run(spec(sampler, draws=30)))
    with pytest.raises(InputError, match="already holds 30 draws"):
        spdebayes.resume(short.path, draws=20)
    assert spdebayes.resume(short.path).draws == 30


def test_readers_with_the_file_open_stop_nothing(stored, tmp_path):
    path = shutil.copy(stored.path, tmp_path)
    script = f"import h5py; file = h5py.File({path!r}); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as other:
        other.stdout.readline()
        with h5py.File(path):
            assert_same(spdebayes.resume(path), stored)
            assert_same(spdebayes.run(spec(SPDE), path, force=True), stored)
        other.communicate(b"\n")


def test_a_file_system_without_locks_serves(stored, tmp_path, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    assert_same(spdebayes.run(spec(SPDE), tmp_path / "run.h5"), stored)


def test_too_little_space_is_refused_and_costs_no_file(stored, tmp_path, monkeypatch):
    path = Path(shutil.copy(stored.path, tmp_path))
    monkeypatch.setattr(files.shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(0, 0, 1000))
    with pytest.raises(InputError, match="GB free"):
        spdebayes.run(spec(SPDE, draws=99), path, force=True)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == stored.path.read_bytes()


def test_no_file_is_overwritten_without_force(stored):
    with pytest.raises(InputError, match="--force"):
        spdebayes.run(spec(AUTO), stored.path)


def test_the_memory_of_one_chain_does_not_grow_with_its_draws(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "BLOCK_BYTES", 100_000)
    peaks = []
    for draws in (1, 150_000, 600_000):
        tracemalloc.start()
        spdebayes.run(spec(SPDE, chains=1, thin=1, draws=draws), tmp_path / "run.h5", force=True)
        spdebayes.load(tmp_path / "run.h5")
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.1 * peaks[1]


def test_size_and_memory_follow_the_draws_as_announced(tmp_path):
    peaks = []
    for draws in (150, 1500):
        tracemalloc.start()
        run = spdebayes.run(spec(SPDE, chains=3001, thin=1, draws=draws), tmp_path / "run.h5", force=True)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert run.path.stat().st_size == pytest.approx(8 * 3001 * draws * 6, rel=0.1)
    assert peaks[1] < 1.1 * peaks[0]


@pytest.mark.parametrize("output", [None, "run.h5"])
def test_a_long_run_is_thinned_to_the_default_size_and_says_so(output, tmp_path, monkeypatch):
    hard = spec({"kind": "pcn", "step": 0.1, "chains": 64})
    whole = spdebayes.run(hard)
    monkeypatch.setattr(loop, "DEFAULT_BYTES", 300_000)
    run = spdebayes.run(hard, output and tmp_path / output)
    assert run.thin > 10 and run.theta.size * 8 < 300_000 and "1 GB" in run.notes[-1]
    assert np.array_equal(run.theta, whole.theta[:, run.thin - 1 :: run.thin])
    assert np.array_equal(run.mean, whole.mean)
    fixed = spdebayes.run(spec(AUTO, draws=70))  # room for 7 values a draw, of which 5 are scalars
    assert (fixed.draws, fixed.stored_modes) == (70, 2) and "2 leading modes" in fixed.notes[-1]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_and_xarray_open_the_file(stored):
    import arviz
    import xarray

    data = arviz.from_netcdf(stored.path)
    assert data.posterior["theta"].dims == ("chain", "draw", "mode")
    assert np.array_equal(data.posterior["theta"], stored.theta)
    assert np.array_equal(data.observed_data["xbar"], stored.problem().observed()["xbar"])
    with xarray.open_dataset(stored.path, group="posterior", engine="h5netcdf") as posterior:
        np.testing.assert_allclose(posterior["time"], 0.01 * (3 + 2 * np.arange(1, 13)))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    arrays.basic_indices((70, 12, 5), allow_newaxis=True)
    | st.tuples(st.just(slice(3, 9)), st.lists(st.integers(-12, 11), min_size=1))
)
def test_stored_draws_slice_like_an_array(stored, index):
    with h5py.File(stored.path) as file:
        assert np.array_equal(stored.theta[index], file["posterior/theta"][()][index])


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.floats(0, 0.999))
def test_a_truncated_file_gets_a_message(stored, share):
    cut = stored.path.with_name("cut.h5")
    cut.write_bytes(stored.path.read_bytes()[: int(share * stored.path.stat().st_size)])
    with pytest.raises(InputError, match=r"truncated or damaged|not an HDF5 file"):
        spdebayes.load(cut)


def test_foreign_newer_and_replaced_files_get_a_message(stored, tmp_path):
    path = shutil.copy(stored.path, tmp_path)
    earlier = spdebayes.load(path)
    spdebayes.run(spec(SPDE) | {"seed": 4}, path, force=True)
    with pytest.raises(InputError, match="replaced by another run"):
        earlier.theta[0]
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(InputError, match=r"format version 99.*upgrade"):
        spdebayes.load(path)
    h5py.File(path, "w").close()
    with pytest.raises(InputError, match="not a run of spdebayes"):
        spdebayes.load(path)


def test_a_run_never_reads_the_draws_of_another_model_that_replaced_its_file(tmp_path):
    def sample(datum):
        model = spdebayes.Model([1.0], lambda theta: (-((theta[0] - datum) ** 2) / 2, datum - theta))
        return spdebayes.sample(model, output=tmp_path / "run.h5", force=True, **AUTO)

    first, _ = sample(0.0), sample(5.0)
    with pytest.raises(InputError, match="replaced by another run"):
        first.theta[0]
