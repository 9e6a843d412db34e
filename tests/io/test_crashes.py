"""A run file after a crash of the machine, after a `--force` that fails, and after someone has altered it."""

import io
import os
import shutil
import stat
from pathlib import Path

import h5py
import numpy as np
import pytest

import spdebayes
from spdebayes import InputError
from spdebayes.io import files, store
from tests.commands import assert_one_line, invoke
from tests.runs import AUTO, SPDE, assert_same, spec


class Disk:
    """What would be on the disk if the power failed now.

    That is what was synced, with none of the later writes, or with any one of them alone.
    """

    def __init__(self, path, monkeypatch):
        self.path, self.synced, self.outcomes, self.syncs = path, {}, {}, 0
        self.inode = path.stat().st_ino if path.exists() else None
        self.kept = [os.open(path, os.O_RDONLY)] if path.exists() else []  # so that no inode is reused
        self.synced[self.inode] = path.read_bytes() if path.exists() else None
        disk, plain_open, plain_replace = self, Path.open, Path.replace

        class Watched(io.FileIO):
            def write(self, data):
                if os.fstat(self.fileno()).st_ino == disk.inode:
                    old, at = disk.synced[disk.inode], self.tell()
                    disk.outcomes[old[:at] + bytes(data) + old[at + len(bytes(data)) :]] = None
                return super().write(data)

        def watched_open(path, mode="r", *args, **kwargs):
            return Watched(path, "r+") if mode == "r+b" else plain_open(path, mode, *args, **kwargs)

        def watched_replace(draft, target):
            if target == path:  # the new name may reach the disk at once
                self.outcomes[self.synced.get(draft.stat().st_ino, b"")] = None
            return plain_replace(draft, target)

        monkeypatch.setattr(os, "fsync", self.fsync)
        monkeypatch.setattr(Path, "open", watched_open)
        monkeypatch.setattr(Path, "replace", watched_replace)

    def fsync(self, descriptor):
        self.syncs += 1
        status = os.fstat(descriptor)
        if not stat.S_ISDIR(status.st_mode):
            self.kept.append(os.dup(descriptor))
            self.synced[status.st_ino] = os.pread(descriptor, status.st_size, 0)
        elif self.path.exists():
            self.inode = self.path.stat().st_ino
        if self.now() is not None:
            self.outcomes[self.now()] = None

    def now(self):
        return self.synced.get(self.inode, b"")

    def crashes(self):
        """A file for each outcome in turn."""
        list(map(os.close, self.kept))
        for content in self.outcomes:
            (path := self.path.with_name("crashed.h5")).write_bytes(content)
            yield path


@pytest.mark.parametrize(
    "sampler", [SPDE | {"draws": 4}, {"chains": 40, "warmup": 4, "ess": 400}], ids=["spde", "auto"]
)
def test_a_crash_at_any_moment_leaves_a_file_that_resumes(sampler, tmp_path, small_blocks, monkeypatch):
    monkeypatch.setattr(store, "BLOCK_BYTES", 1 if "draws" in sampler else 25_000)
    disk = Disk(tmp_path / "run.h5", monkeypatch)
    whole = spdebayes.run(spec(sampler), disk.path)
    monkeypatch.undo()
    assert len(disk.outcomes) > 15 and disk.now() == disk.path.read_bytes()
    for path in disk.crashes():
        assert_same(spdebayes.resume(path), whole)


def test_the_simulated_crash_does_damage_a_file_that_is_not_synced(tmp_path, small_blocks, monkeypatch):
    disk = Disk(tmp_path / "run.h5", monkeypatch)
    monkeypatch.setattr(store._Writer, "_sync", lambda writer: writer.file.flush())
    spdebayes.run(spec(SPDE, draws=4), disk.path)
    monkeypatch.undo()
    with pytest.raises(InputError, match="damaged"):
        list(map(spdebayes.load, disk.crashes()))


@pytest.mark.parametrize("verb", ["extend", "replace"])
def test_a_crash_never_costs_a_finished_run(verb, tmp_path, small_blocks, monkeypatch):
    old = np.array(spdebayes.run(spec(SPDE, draws=3), tmp_path / "run.h5").theta)
    disk = Disk(tmp_path / "run.h5", monkeypatch)
    if verb == "extend":
        new = spdebayes.resume(disk.path, draws=5)
    else:
        new = spdebayes.run(spec(SPDE, draws=5) | {"seed": 4}, disk.path, force=True)
    monkeypatch.undo()
    assert disk.now() == disk.path.read_bytes()
    for path in disk.crashes():
        run = spdebayes.load(path)
        assert np.array_equal(run.theta[:, :3], old) or np.array_equal(run.theta, new.theta)


def test_a_short_run_is_synced_once(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "BLOCK_BYTES", 1)
    monkeypatch.setattr(store, "CHECKPOINT_SECONDS", np.inf)
    monkeypatch.setattr(store, "WARMUP_SECONDS", np.inf)
    disk = Disk(tmp_path / "run.h5", monkeypatch)
    spdebayes.run(spec(AUTO), disk.path)
    assert disk.syncs == 2 and disk.now() == disk.path.read_bytes()  # the file, and its folder


@pytest.fixture
def good(tmp_path):
    path = spdebayes.run(spec(AUTO), tmp_path / "good.h5").path
    return path, path.read_bytes()


@pytest.mark.parametrize("failure", [KeyboardInterrupt, MemoryError])
def test_an_interrupted_force_keeps_the_old_run_and_the_new(failure, good, small_blocks, monkeypatch):
    (path, before), put = good, store._Writer.put

    def interrupted(writer, first, arrays):
        if first == 5:
            raise failure
        put(writer, first, arrays)

    path.with_name("good.new.h5").write_text("mine")
    with monkeypatch.context() as patch:
        patch.setattr(store._Writer, "put", interrupted)
        with pytest.raises(failure, match=r"good\.h5 is as it was.*resume .*good\.new2\.h5"):
            spdebayes.run(spec(SPDE), path, force=True)
    assert path.read_bytes() == before and path.with_name("good.new.h5").read_text() == "mine"
    assert ["good.new2.h5" in note for note in spdebayes.resume(path).notes] == [True]
    assert_same(spdebayes.resume(path.with_name("good.new2.h5")), spdebayes.run(spec(SPDE)))
    assert not spdebayes.resume(path).notes


def test_a_force_that_ends_well_leaves_one_file(good, small_blocks):
    path, _ = good
    assert_same(spdebayes.run(spec(AUTO, draws=20), path, force=True), spdebayes.run(spec(AUTO, draws=20)))
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("length", [{"draws": 10**6}, {"ess": 10**7}], ids=["known", "open"])
def test_a_force_that_the_disk_cannot_hold_keeps_the_old_run(length, good, small_blocks, monkeypatch):
    path, before = good
    monkeypatch.setattr(files.shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(0, 0, 10**6))
    with pytest.raises(InputError, match="GB free"):
        spdebayes.run(spec({"chains": 70, "warmup": 4} | length), path, force=True)
    assert path.read_bytes() == before


def test_a_force_that_gets_no_draw_in_its_time_keeps_the_old_run(good):
    path, before = good
    run = spdebayes.run(spec(AUTO, warmup=10**6, max_time=1e-9), path, force=True)
    assert not run.draws and run.path.name == "good.new.h5" and "is as it was" in " ".join(run.notes)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "place", "part"),
    [
        ("posterior/theta", np.s_[69, 11, 4], "draws"),
        ("posterior/theta", np.s_[:, :3], "draws"),
        ("posterior/distance", np.s_[0, 0], "draws"),
        ("sample_stats/lp", np.s_[3], "draws"),
        ("observed_data/xbar", np.s_[0], "spec, times, data or tuning"),
        ("tuning/centre", np.s_[0], "spec, times, data or tuning"),
        ("summary/mean", np.s_[0], "summary or predictions"),
    ],
)
def test_a_file_whose_numbers_were_altered_is_refused(name, place, part, good):
    path, _ = good
    with h5py.File(path, "r+") as file:
        file[name][place] = 0
    for verb in ("analyze", "predict", "report", "laplace", "resume"):
        done = invoke(verb, path)
        assert done.exit_code == 2
        assert_one_line(done.stderr, f"its {part} changed")


@pytest.mark.parametrize("change", ["time", "spec", "thin", "slot"])
def test_altered_settings_and_times_are_refused(change, tmp_path):
    path = spdebayes.run(spec(SPDE), tmp_path / "run.h5").path
    with h5py.File(path, "r+") as file:
        if change == "time":
            file["posterior/time"][3] = 0
        elif change == "slot":
            file["checkpoint/committed"][1] = 7
        else:
            file.attrs[change] = 0 if change == "thin" else file.attrs["spec"].replace('"n": 10', '"n": 20')
    with pytest.raises(InputError, match="damaged"):
        spdebayes.load(path)


def test_swapped_draws_and_an_altered_state_are_refused(good):
    path, before = good
    with h5py.File(path, "r+") as file:
        file["posterior/theta"][:, :2] = file["posterior/theta"][:, :2][:, ::-1]
    with pytest.raises(InputError, match="its draws changed"):
        spdebayes.load(path)
    path.write_bytes(before)
    with h5py.File(path, "r+") as file:
        max(file["state"].values(), key=lambda dataset: dataset.nbytes * (not dataset.is_scale))[...] = 0
    with pytest.raises(InputError, match="state changed"):
        spdebayes.load(path)


def test_a_file_without_checksums_opens_and_gains_them_when_resumed(good):
    path, _ = good
    with h5py.File(path, "r+") as file:
        del file["checkpoint/checksums"]
    assert_same(spdebayes.resume(path), spdebayes.run(spec(AUTO)))
    with h5py.File(path, "r+") as file:
        file["posterior/theta"][0, 0, 0] = 0
    with pytest.raises(InputError, match="checksums"):
        spdebayes.load(path)


def test_whatever_a_file_lacks_it_is_used_or_refused_in_one_line(good):
    path, before = good
    with h5py.File(path, "r+") as file:
        del file["checkpoint/checksums"]  # they would catch most of this
        names = [*file.attrs, *file]
        names += [f"{group}/{name}" for group in file for name in file[group] if "axis" not in name]
    before, refused = path.read_bytes(), 0
    for name in names:
        path.write_bytes(before)
        with h5py.File(path, "r+") as file:
            del (file.attrs if name in file.attrs else file)[name]
        for words in (["analyze"], ["resume", "--draws", "14"]):
            if (done := invoke(*words, path)).exit_code == 2:
                assert_one_line(done.stderr, path.name)
                refused += 1
    assert refused > len(names)
