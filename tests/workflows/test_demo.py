import json

import numpy as np
import pytest
from click.testing import CliRunner

import spdebayes
from spdebayes.cli import main
from tests.pages import ReadPage


def test_the_demo_leaves_a_spec_its_run_and_a_page_in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "spdebayes-demo").mkdir()
    result = CliRunner().invoke(main, ["demo", "--json"], catch_exceptions=False)
    found, folder = json.loads(result.stdout), tmp_path / "spdebayes-demo-2"
    assert result.exit_code == 0 and not any((tmp_path / "spdebayes-demo").iterdir())
    assert sorted(path.name for path in folder.iterdir()) == ["report.html", "run.h5", "spec.toml"]
    for moment in found["moments"]:
        assert abs(moment["estimate"] - moment["exact"]) < 5 * moment["se"]
        assert moment["exact"] < moment["bound"]
    run = spdebayes.load(found["run"])
    assert run.theta.shape == (4096, 100, 8)
    again = spdebayes.run(found["spec"], overrides={"sampler.draws": 2})
    assert np.array_equal(again.theta, run.theta[:, :2])
    assert ReadPage(tmp_path / found["page"]).lines[2] == "✓ Converged"


@pytest.mark.parametrize("name", ["spec.toml", "run.h5", "report.html"])
def test_the_demo_overwrites_nothing_unless_forced(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(spdebayes.InputError, match="--force"):
        spdebayes.demo(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
    if name == "run.h5":
        assert "posterior radius" in str(spdebayes.demo(tmp_path, force=True))
        assert spdebayes.load(tmp_path / name).converged
