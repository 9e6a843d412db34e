"""Files that a released version wrote. Never write them again: every later version has to pass on them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import spdebayes

STORED = Path(__file__).parent / "stored" / "format-1"
EXPECTED = json.loads((STORED / "expected.json").read_text())


@pytest.mark.parametrize("name", [path.stem for path in sorted(STORED.glob("*.h5"))])
def test_a_stored_run_opens_analyses_and_resumes(name, tmp_path):
    path, expected = shutil.copy(STORED / f"{name}.h5", tmp_path), EXPECTED[name]
    theta = np.asarray(spdebayes.load(path).theta)
    assert theta.shape[1] == expected["draws"] and theta.sum() == pytest.approx(
        expected["theta_sum"], rel=1e-12
    )
    before = spdebayes.analyze(path)
    assert before.converged and before.radius.estimate == pytest.approx(expected["radius"], rel=1e-6)

    longer = spdebayes.resume(path, draws=3 * expected["draws"])
    assert longer.converged and np.array_equal(longer.theta[:, : expected["draws"]], theta)
    old, new = before.moments[0], spdebayes.analyze(path).moments[0]
    assert 0 < abs(new.estimate - old.estimate) < 5 * old.se


def test_a_stored_study_opens_and_resumes(tmp_path):
    folder, expected = shutil.copytree(STORED / "study", tmp_path / "study"), EXPECTED["study"]
    whole = spdebayes.analyze(folder)
    assert [row.estimate for row in whole.rows] == pytest.approx(expected["estimates"], rel=1e-6)

    max(folder.rglob("*.npz")).unlink()
    assert not spdebayes.analyze(folder).reliable
    resumed = spdebayes.study(expected["spec"], folder)
    assert resumed.reliable
    assert all(
        old.lower <= new.estimate <= old.upper for old, new in zip(whole.rows, resumed.rows, strict=True)
    )
