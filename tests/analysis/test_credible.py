import re

import numpy as np
import pytest
from scipy import stats

import spdebayes
from spdebayes.analysis import credible
from spdebayes.core.errors import InputError

MODEL = {"kind": "regression", "n": 50, "truth": "x", "noise": 0.5, "modes": 8, "prior": "k**-3"}
AT = np.linspace(0.1, 0.9, 5)
LINEAR = {"kind": "linear", "n": 100, "prior": "k**-2", "truth": "k**-2"}


def assert_exact(run, level):
    problem, tail = run.problem(), (1 - level) / 2
    law, design = problem.exact(), problem.basis.values(AT)
    mean, sd = design @ law.mean, np.sqrt(np.diag(design @ law.covariance @ design.T))
    band, z = spdebayes.predict(run, AT, level=level).band, stats.norm.isf(tail)
    error = tail / np.sqrt(credible.TAIL_DRAWS) / stats.norm.pdf(z)
    scores = np.array([mean - band.lower, band.upper - mean]) / sd
    assert np.abs(scores - z).max() < 5 * error
    assert abs(scores.mean() - z) < 3 * error


@pytest.mark.parametrize("sampler", [{}, {"kind": "pcn"}])
@pytest.mark.parametrize("level", [0.5, 0.99, 0.999])
def test_a_default_run_gives_the_exact_band(level, sampler):
    assert_exact(spdebayes.run({"model": MODEL, "sampler": sampler}), level)


def test_a_refusal_names_a_level_and_a_remedy_that_work():
    run = spdebayes.run({"model": MODEL})
    with pytest.raises(InputError) as refusal:
        spdebayes.predict(run, level=0.99999)
    level, ess = re.search(r"works is ([\d.]+),.*ess=(\d+)", str(refusal.value)).groups()
    assert_exact(run, float(level))
    assert_exact(spdebayes.run({"model": MODEL, "sampler": {"ess": int(ess)}}), 0.99999)


def test_every_output_refuses_a_level_beyond_the_draws(tmp_path):
    run, level = spdebayes.run({"model": MODEL}), 1 - 1e-9
    for call in (
        lambda: spdebayes.report(run, tmp_path / "page.html", level=level),
        lambda: spdebayes.plots.curve(run, level=level),
        lambda: spdebayes.fit("regression", x=AT, y=AT % 0.3, level=level, output=tmp_path / "run.h5"),
    ):
        with pytest.raises(InputError, match="the most extreme level that works"):
            call()
    assert not list(tmp_path.iterdir())


def test_a_fit_of_fixed_length_is_not_refused_for_its_level_after_it_has_replaced_a_run():
    x = np.linspace(0, 1, 30)
    y = x + np.random.default_rng(0).normal(0, 0.1, 30)
    usual, wide = (
        spdebayes.fit("regression", x=x, y=y, at=[0.5], level=level, overrides={"sampler.draws": 200}).band
        for level in (0.95, 0.9998)
    )
    assert wide.upper - wide.lower > 1.5 * (usual.upper - usual.lower)  # 1.9 times for a normal law


def test_a_hyperparameter_has_the_tails_of_its_prior_where_the_data_are_silent():
    model = MODEL | {"noise": 1e4, "amplitude": {"median": 1.0, "spread": 0.5}}
    (found,) = spdebayes.predict(spdebayes.run({"model": model}), level=0.999).hyperparameters
    z = stats.norm.isf(0.0005)
    error = 0.0005 / np.sqrt(credible.TAIL_DRAWS) / stats.norm.pdf(z)
    assert np.abs(np.log([found.lower, found.upper]) / 0.5 - [-z, z]).max() < 5 * error


def test_a_table_computes_its_band_once(tmp_path, monkeypatch):
    run, calls, bands = spdebayes.run({"model": MODEL}), [], credible.bands
    monkeypatch.setattr(credible, "bands", lambda *arguments: calls.append(1) or bands(*arguments))
    assert len(spdebayes.predict(run, AT, table=tmp_path / "band.csv").band.x) == len(AT)
    assert len(calls) == 1


@pytest.mark.parametrize("delta", [1e-6, 1 - 1e-6])
def test_a_radius_beyond_the_draws_is_withheld_and_the_advised_delta_works(delta):
    run = spdebayes.run({"model": LINEAR})
    analysis = spdebayes.analyze(run, delta)
    assert analysis.radius.estimate is None
    advised = float(re.search(r"between (\S+)", analysis.notes[-1])[1])
    assert spdebayes.analyze(run, advised).radius.estimate is not None


def test_a_study_withholds_a_radius_beyond_its_data_sets():
    study = spdebayes.study({"model": LINEAR, "study": {"n": [100, 1000], "replicates": 20, "delta": 1e-4}})
    assert all(row.estimate is None for row in study.rows)
    assert "study.replicates of at least" in str(study)
