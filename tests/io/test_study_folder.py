"""A study knows the files that it has read, and stays until its replacement is complete."""

import json
import os
import shutil
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import spdebayes
from spdebayes import InputError
from spdebayes.analysis.studies.archive import Archive

STUDY = {"n": [10, 100], "replicates": 4}
INVERSE = {"model": {"kind": "inverse", "forward": "G", "prior": 1, "truth": 1, "noise": 1}, "study": STUDY}
OWN = {"model": {"kind": "python", "factory": "model.py:make", "params": {"named": "mesh"}}, "study": STUDY}
FACTORY = """\
import itertools, os, pathlib, numpy as np, spdebayes
from neighbour import SCALE
here = pathlib.Path(__file__).parent
at_import, calls = np.loadtxt(here / "G"), itertools.count()

def make(n, rng, named):
    shift = np.loadtxt(here / f"shift{n}") + SCALE * at_import[0, 0]
    if next(calls) == 7:
        (here / "seldom").read_text()
    (here / "scratch").write_text(str(rng.random()))
    os.system(f"sleep 0.02; echo {rng.random()} > {here}/solved")
    (here / "scratch").read_text(), (here / "solved").read_text()
    return spdebayes.Model(
        [1.0], lambda t: (-n * (t[:, 0] - shift) ** 2, -2 * n * (t - shift)), truth=0.0, batched=True
    )
"""


@pytest.fixture(autouse=True)
def lab(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "neighbour", raising=False)
    np.savetxt("G", np.eye(2))
    for name in ("shift10", "shift100", "mesh", "seldom"):
        Path(name).write_text("1.0\n")
    Path("model.py").write_text(FACTORY)
    Path("neighbour.py").write_text("SCALE = 1.0\n")


def test_an_edit_to_a_matrix_with_any_name_makes_another_study():
    old = spdebayes.study(INVERSE, "out")
    np.savetxt("G", 5 * np.eye(2))
    with pytest.raises(InputError, match=r"another study \(G differs\)"):
        spdebayes.study(INVERSE, "out")
    assert spdebayes.study(INVERSE, "out", force=True) == spdebayes.study(INVERSE) != old


def test_a_folder_that_has_no_record_of_an_input_keeps_its_parts_and_gains_the_record():
    old = spdebayes.study(INVERSE, "out")
    manifest = json.loads(Path("out/study.json").read_text())
    Path("out/study.json").write_text(json.dumps(manifest | {"inputs": {}}))
    written = {path: path.stat().st_mtime_ns for path in Path("out").rglob("*.npz")}
    assert spdebayes.study(INVERSE, "out") == old
    assert written == {path: path.stat().st_mtime_ns for path in Path("out").rglob("*.npz")}
    np.savetxt("G", 5 * np.eye(2))
    with pytest.raises(InputError, match="G differs"):
        spdebayes.study(INVERSE, "out")


def test_an_input_with_a_whole_path_is_not_mistaken_for_its_copy(tmp_path):
    Path("p/specs").mkdir(parents=True)
    shutil.copy("G", "p")
    text = f'[model]\nkind = "inverse"\nforward = "{tmp_path}/p/G"\nprior = 1\ntruth = 1\nnoise = 1'
    Path("p/specs/s.toml").write_text(text)
    spdebayes.study("p/specs/s.toml", "p/out", overrides={"study": STUDY})
    shutil.copytree("p", "q")
    np.savetxt("p/G", 5 * np.eye(2))
    with pytest.raises(InputError, match="G differs"):
        spdebayes.study("q/specs/s.toml", "q/out", overrides={"study": STUDY})
    assert spdebayes.study("q/specs/s.toml", "q/out", overrides={"study": STUDY}, force=True).complete


def test_a_file_that_only_looks_like_an_input_is_none():
    Path("1").write_text("named like the prior")
    spdebayes.study(INVERSE | {"model": INVERSE["model"] | {"prior": "1"}}, "out")
    assert list(json.loads(Path("out/study.json").read_text())["inputs"]) == ["G"]


def test_a_link_that_points_elsewhere_makes_another_study():
    Path("G").rename("first")
    Path("G").symlink_to("first")
    spdebayes.study(INVERSE, "out")
    Path("G").unlink()
    np.savetxt("second", 5 * np.eye(2))
    Path("G").symlink_to("second")
    with pytest.raises(InputError, match="G differs"):
        spdebayes.study(INVERSE, "out")


def test_a_study_moves_with_its_inputs(tmp_path, monkeypatch):
    old = spdebayes.study(INVERSE, "out")
    monkeypatch.chdir(shutil.copytree(tmp_path, tmp_path.with_name(f"{tmp_path.name}-moved")))
    (tmp_path / "G").unlink()
    assert spdebayes.study(INVERSE, "out") == old


def test_what_a_factory_reads_is_an_input_and_what_it_writes_is_not():
    old = spdebayes.study(OWN, "out")
    read = {"G", "mesh", "model.py", "neighbour.py", "seldom", "shift10", "shift100"}
    assert json.loads(Path("out/study.json").read_text())["inputs"].keys() == read
    assert spdebayes.study(OWN, "out") == old
    for name in sorted(read):
        content = Path(name).read_text()
        Path(name).write_text(content + "\n")
        with pytest.raises(InputError, match=f"{name} differs"):
            spdebayes.study(OWN, "out")
        Path(name).write_text(content)
    Path("seldom").write_text("read by no pilot")
    before = {path.name for path in Path("out").glob("parts-*")}
    spdebayes.study(OWN, "out", force=True)
    assert not before & {path.name for path in Path("out").glob("parts-*")}


@pytest.mark.parametrize(("name", "text"), [("G", "20 0\n0 1\n"), ("neighbour.py", "SCALE = 20.0\n")])
def test_a_factory_sees_an_edit_to_what_it_read_on_import(name, text):
    old = spdebayes.study(OWN).rows[1].estimate
    Path(name).write_text(text)
    assert spdebayes.study(OWN).rows[1].estimate == pytest.approx(old + 19, rel=0.02)


READER = """\
import concurrent.futures, functools, os, pathlib, h5py, numpy as np, spdebayes
data = pathlib.Path(__file__).parent / "value"
cached = functools.cache(lambda: float(data.read_text()))

def helper():
    import neighbour
    return neighbour.SCALE

def in_thread():
    with concurrent.futures.ThreadPoolExecutor() as pool:
        return float(pool.submit(data.read_text).result())

def through_c(name):
    with h5py.File(os.path.expanduser(name).partition(":")[0]) as file:
        return file["s"][()]

def make(n, rng, lab, log):
    shift = {in_make}
    os.system(f"echo {{rng.random()}} > solved")
    pathlib.Path("solved").read_text()
    def log_likelihood(t):
        with open(log, "a") as file:
            file.write(".")
        error = t - ({in_likelihood})
        return -n * error[:, 0] ** 2, -2 * n * error
    return spdebayes.Model([1.0], log_likelihood, truth=0.0, batched=True)
"""
READINGS = {
    "memory map": ("float(np.memmap(data.with_name('binary'), float)[0])", "shift"),
    "thread": ("in_thread()", "shift"),
    "cache": ("cached()", "shift"),
    "late import": ("helper()", "shift"),
    "h5py": ("through_c(lab)", "shift"),
    "likelihood": ("0", "cached()"),
}


def project(folder, reading, value):
    """A spec in a folder of its own, and data of this value in every form."""
    (folder / "specs").mkdir(parents=True, exist_ok=True)
    (folder / "specs/s.toml").write_text(
        '[model]\nkind = "python"\nfactory = "../reader.py:make"\n'
        'params = {lab = "~/lab.h5:s", log = "log"}\n'
        "[study]\nn = [100]\nreplicates = 3"
    )
    in_make, in_likelihood = READINGS[reading]
    (folder / "reader.py").write_text(READER.format(in_make=in_make, in_likelihood=in_likelihood))
    (folder / "value").write_text(str(value))
    (folder / "neighbour.py").write_text(f"SCALE = {value}")
    np.array([value], float).tofile(folder / "binary")
    os.utime(folder / "neighbour.py", (value, value))  # Python's bytecode misses an edit within one second
    if reading == "h5py":
        with h5py.File(Path.home() / "lab.h5", "w") as file:
            file["s"] = value
    return folder / "specs/s.toml"


@pytest.mark.parametrize("reading", READINGS)
def test_an_edit_is_seen_however_the_file_is_read(reading, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("log").touch()
    spec = project(tmp_path, reading, 10)
    spdebayes.study(spec)  # whatever this leaves in a cache
    assert spdebayes.study(spec, "out") == spdebayes.study(spec, "out")
    project(tmp_path, reading, 30)
    with pytest.raises(InputError, match="differs"):
        spdebayes.study(spec, "out")
    assert spdebayes.study(spec, "out", force=True).rows[0].estimate == pytest.approx(30, rel=0.02)
    project(tmp_path, reading, 50)
    with pytest.raises(InputError, match="differs"):
        spdebayes.study(spec, "out")


def test_a_copied_or_moved_project_is_judged_by_its_own_files(tmp_path):
    old = spdebayes.study(project(tmp_path / "p", "cache", 10), "p/out")
    with pytest.raises(InputError, match="value differs"):
        spdebayes.study(project(shutil.copytree(tmp_path / "p", tmp_path / "q"), "cache", 30), "q/out")
    for before, after in ("pr", "rs"):
        Path(before).rename(after)
        assert spdebayes.study(f"{after}/specs/s.toml", f"{after}/out") == old


def test_an_edit_during_a_study_never_mixes_two_models(monkeypatch):
    save = Archive.save_part

    def saving(*arguments):
        save(*arguments)
        Path("shift10").write_text("2.0")

    monkeypatch.setattr(Archive, "save_part", saving)
    with pytest.raises(InputError, match="shift10 changed while the study was running"):
        spdebayes.study(OWN, "out")


def test_an_interrupted_force_keeps_the_old_study_and_goes_on_with_the_new(monkeypatch):
    old, other, save = spdebayes.study(INVERSE, "out"), INVERSE | {"seed": 1}, Archive.save_part

    def interrupted(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Archive, "save_part", interrupted)
        spdebayes.study(other, "out", force=True)
    kept = spdebayes.analyze("out")
    assert kept.rows == old.rows and "--force" in kept.notes[-1]
    assert not spdebayes.study(other, "out", shard="0/2").complete
    assert spdebayes.analyze("out").rows == old.rows
    assert spdebayes.study(other, "out", shard="1/2") == spdebayes.analyze("out") == spdebayes.study(other)
    assert len(list(Path("out").iterdir())) == 2


def test_a_spec_on_another_drive_is_recorded_by_its_whole_path(tmp_path, monkeypatch):
    def as_on_windows(*_):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    monkeypatch.setattr(os.path, "relpath", as_on_windows)
    assert spdebayes.study(INVERSE, "out") == spdebayes.analyze("out")
    assert json.loads(Path("out/study.json").read_text())["source"] == str(tmp_path)
