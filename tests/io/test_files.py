"""Every command writes in one way, which loses no file."""

import errno
import os
import stat
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import spdebayes
from spdebayes import InputError
from spdebayes.io import files
from spdebayes.io.export import write_csv
from tests.commands import assert_one_line, invoke

INVERSE = """\
[model]
kind = "inverse"
forward = "G"
prior = "k**-2"
noise = 0.1
{rest}
[study]
n = [10, 100]
replicates = 4
"""
FACTORY = """\
import numpy as np, pathlib, spdebayes
from beside import SCALE
here = pathlib.Path(__file__).parent
first = np.loadtxt(here / "data.csv", delimiter=",", skiprows=1)

def make(n, rng, mesh):
    second = np.loadtxt(here / "G")
    return spdebayes.Model([SCALE], lambda theta: (-theta @ theta, -2 * theta))
"""


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    x = np.linspace(0, 1, 30)
    y = x + np.random.default_rng(0).normal(0, 0.1, 30)
    return spdebayes.fit("regression", x=x, y=y, output=tmp_path_factory.mktemp("fit") / "fit.h5"), x, y


@pytest.fixture
def lab(tmp_path, monkeypatch, fitted):
    """A folder of a user's files."""
    monkeypatch.chdir(tmp_path)
    fit, x, y = fitted
    Path("fit.h5").write_bytes(fit.path.read_bytes())
    write_csv("data.csv", {"x": x, "y": y})
    write_csv("at.csv", {"x": x[:3]})
    np.savetxt("y.txt", [1.0, 2.0])
    np.savetxt("G", np.eye(2))
    np.savetxt("G2", 2 * np.eye(2))
    with h5py.File("lab.h5", "w") as file:
        file["day1/x"], file["day1/y"] = x, y
    Path("observed.toml").write_text(INVERSE.format(rest='data = "y.txt"'))
    Path("study.toml").write_text(INVERSE.format(rest='truth = "1/k"') + 'sweep.model.forward = ["G", "G2"]')
    Path("model.py").write_text(FACTORY)
    Path("beside.py").write_text("SCALE = 1.0")
    Path("own.toml").write_text('[model]\nkind = "python"\nfactory = "model.py:make"\nparams.mesh = "lab.h5"')
    Path("soft.html").symlink_to("fit.h5")
    os.link("data.csv", "hard.csv")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "beside", raising=False)
    return tmp_path


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.mark.parametrize(
    "words",
    [
        "fit regression lab.h5:day1 -o lab.h5 --y y",
        "fit regression data.csv --y y --table hard.csv",
        "fit regression data.csv --y y --at at.csv --table at.csv",
        "fit regression data.csv --y y -o both --table ./both",
        "fit diffusion at.csv data.csv --x x --dt 1 -o data.csv",
        "predict fit.h5 --table soft.html",
        "predict fit.h5 --at lab.h5:day1 --table lab.h5",
        "report fit.h5 -o soft.html",
        "run observed.toml -o observed.toml",
        "run observed.toml -o y.txt",
        "run observed.toml -o G",
        "run own.toml -o model.py",
        "run own.toml -o beside.py",
        "run own.toml -o data.csv",
        "run own.toml -o G",
        "run own.toml -o lab.h5",
        "study study.toml -o out --table study.toml",
        "study study.toml -o out --table G",
        "study study.toml -o out --table G2",
        "study study.toml -o out --table out/study.json",
    ],
)
def test_not_even_force_overwrites_an_input(words, lab):
    before = contents(lab)
    done = invoke(*words.split(), "--force")
    assert done.exit_code == 2 and contents(lab) == before
    assert_one_line(done.stderr, "would be overwritten")


@pytest.mark.parametrize(
    "words",
    [
        "run observed.toml --force -o link.html",
        "fit regression data.csv --y y --force -o link.html",
        "predict fit.h5 --force --table link.html",
        "report fit.h5 --force -o link.html",
        "study study.toml -o out --force --table link.html",
        "resume link.html --draws 2000",
    ],
)
def test_a_link_is_followed_and_the_mode_is_kept(words, lab):
    (lab / "elsewhere").mkdir()
    target = lab / "elsewhere" / "private"
    target.write_bytes(before := (lab / "fit.h5").read_bytes())
    target.chmod(0o640)
    (lab / "link.html").symlink_to("elsewhere/private")
    assert invoke(*words.split()).exit_code == 0
    assert (lab / "link.html").is_symlink() and target.read_bytes() != before
    assert stat.S_IMODE(target.stat().st_mode) == 0o640 and list(target.parent.iterdir()) == [target]


def test_a_dangling_link_gets_its_target(lab):
    (lab / "link.h5").symlink_to("later.h5")
    spdebayes.run("observed.toml", "link.h5")
    assert (lab / "link.h5").is_symlink() and spdebayes.load("later.h5").converged


def test_a_draft_is_as_private_as_the_file_that_it_replaces(lab):
    (lab / "data.csv").chmod(0o600)
    with files.writing("data.csv", force=True) as draft:
        assert stat.S_IMODE(draft.stat().st_mode) == 0o600


@pytest.mark.parametrize("words", ["resume soft.html", "run observed.toml --force -o soft.html"])
def test_the_lock_is_on_the_file_and_not_on_its_name(words, lab):
    with files.sole_writer(lab / "fit.h5", force=True):
        assert_one_line(invoke(*words.split()).stderr, "another process is writing")


def test_resuming_leaves_a_hard_link_s_other_name_alone(lab):
    os.link("fit.h5", "backup.h5")
    spdebayes.resume("fit.h5")
    assert not Path("fit.h5").samefile("backup.h5") and spdebayes.load("backup.h5").converged


def test_a_file_that_appears_during_the_work_is_not_overwritten(lab):
    files.check_output("new.csv", force=False)
    Path("new.csv").write_text("mine")
    with pytest.raises(InputError, match="exists"):
        write_csv("new.csv", {"x": [1.0]})


def test_a_pipe_or_a_loop_of_links_is_not_replaced(lab):
    os.mkfifo("pipe")
    Path("loop").symlink_to("loop")
    for name in ("pipe", "loop"):
        assert_one_line(invoke("predict", "fit.h5", "--force", "--table", name).stderr, "name a file")
    assert Path("pipe").is_fifo() and Path("loop").is_symlink()


@pytest.mark.parametrize(("name", "cause"), [("at.csv", "write-protected"), (".", "read-only")])
def test_missing_permission_is_refused_before_the_work(name, cause, lab, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, _: Path(path) != Path(name))  # as root has every one
    done = invoke("predict", "fit.h5", "--force", "--table", "at.csv")
    assert done.exit_code == 2
    assert_one_line(done.stderr, cause)


@pytest.mark.parametrize("number", [errno.ENOSPC, errno.EDQUOT, errno.EIO])
@pytest.mark.parametrize(
    "words",
    [
        "run observed.toml --force -o fit.h5",
        "resume fit.h5 --draws 2000",
        "predict fit.h5 --force --table at.csv",
        "study study.toml -o out",
    ],
)
def test_a_disk_that_fails_costs_one_line_and_no_file(words, number, lab, monkeypatch):
    def failing(_descriptor):
        raise OSError(number, os.strerror(number))

    before = contents(lab)
    monkeypatch.setattr(os, "fsync", failing)
    done = invoke(*words.split())
    assert done.exit_code == 1 and contents(lab) == before and ".part" not in done.stderr
    assert_one_line(done.stderr, os.strerror(number))


def test_an_output_is_synced_before_it_has_its_name_and_the_name_after(lab, monkeypatch):
    events, replace = [], Path.replace
    monkeypatch.setattr(os, "fsync", lambda file: events.append(stat.S_ISDIR(os.fstat(file).st_mode)))
    monkeypatch.setattr(Path, "replace", lambda *paths: events.append("rename") or replace(*paths))
    write_csv("new.csv", {"x": [1.0]})
    assert events == [False, "rename", True]
