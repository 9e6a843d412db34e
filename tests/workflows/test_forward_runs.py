"""What the commands make of a run of a user's forward map, with and without its code."""

import shutil
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy import stats

import spdebayes
from spdebayes import Field, InputError, Model, models
from spdebayes.io import skeleton
from spdebayes.models.problem import Source

G = np.random.default_rng(0).standard_normal((20, 3))
Y = G @ [1.0, -0.5, 0.2] - 2 + 0.3 * np.random.default_rng(1).standard_normal(20)


def linear(theta, offset):
    return theta @ G.T + offset[:, None], lambda v: (v @ G, v.sum(1))


MODEL = Model(np.ones(3), forward=linear, data=Y, batched=True, parameters={"offset": stats.norm(0, 3)})


def predicted(theta, offset):
    return np.asarray(theta) @ G.T + np.asarray(offset)[..., None]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return spdebayes.sample(MODEL, output=tmp_path_factory.mktemp("forward") / "run.h5", draws=100).path


def assert_predictions_are_of_their_draws(run):
    kept = run.record.predictions()
    at = kept["chain"], kept["draw"]
    expected = predicted(np.asarray(run.theta)[at], np.asarray(run.posterior["offset"])[at])
    np.testing.assert_allclose(kept["values"], expected)
    assert kept["draw"].max() == run.draws - 1
    return kept


def test_a_run_keeps_the_predictions_of_some_draws(path):
    kept = assert_predictions_are_of_their_draws(spdebayes.load(path))
    assert kept["values"].shape == (2013, 20)
    np.testing.assert_allclose([kept["mean"], kept["sd"]], [kept["values"].mean(0), kept["values"].std(0)])
    in_memory = spdebayes.sample(MODEL, draws=100).record.predictions()
    assert all(np.array_equal(kept[name], in_memory[name]) for name in kept)


def test_the_file_separates_observations_and_guards_predictions(path, tmp_path):
    with h5py.File(copy := shutil.copy(path, tmp_path), "r+") as file:
        assert file.attrs["format_version"] == 2 and "priors" in file["constant_data"]
        assert [name for name, item in file["observed_data"].items() if not item.is_scale] == ["y"]
        file["fitted_values/values"][3, 3] += 1
    with pytest.raises(InputError, match="predictions changed"):
        spdebayes.load(copy)


def test_resuming_makes_the_predictions_again_and_refuses_other_data(path, tmp_path):
    copy = shutil.copy(path, tmp_path)
    with pytest.raises(InputError, match="never runs code"):
        spdebayes.resume(copy, draws=150)
    with pytest.raises(InputError, match="differ"):
        spdebayes.resume(copy, draws=150, model=replace(MODEL, data=Y + 0.1))
    with pytest.raises(InputError, match="differ"):
        spdebayes.load(copy).to_datatree(replace(MODEL, data=Y + 0.1))
    spdebayes.resume(copy, draws=150, model=MODEL)
    assert_predictions_are_of_their_draws(longer := spdebayes.load(copy))
    assert np.array_equal(longer.theta[:, :100], spdebayes.load(path).theta)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"noise": 0.3}, "has offset unknown and the run has offset, noise unknown"),
        ({"amplitude": {"median": 1}}, "amplitude"),
        ({"prior_law": "laplace"}, "a laplace prior and the run has a gaussian prior"),
    ],
)
def test_a_model_with_other_unknowns_than_the_run_is_refused_by_name(path, change, message):
    with pytest.raises(InputError, match=message):
        spdebayes.laplace(path, model=replace(MODEL, **change))


def test_predictions_too_large_or_of_unstored_modes_still_give_bands(monkeypatch, path):
    monkeypatch.setattr(skeleton, "_PREDICTED_VALUES", 100)
    run = spdebayes.sample(MODEL, modes=1)
    assert run.record.predictions()["draw"].tolist() == [-1] * 5
    assert "log_likelihood" not in run.to_datatree().children
    band, whole = spdebayes.predict(run).band, spdebayes.predict(path).band
    assert np.abs((band.upper - whole.upper) / whole.sd).max() < 1  # each has a standard error of about 0.15
    assert "Gaussian" in spdebayes.predict(run).notes[-1] and not spdebayes.predict(path).notes


def test_the_band_of_skewed_predictions_is_skewed_at_every_level_that_is_given():
    run = spdebayes.sample(Model([1.0], forward=np.exp, data=[1.0], noise=1e4, batched=True))
    (value,) = spdebayes.predict(run, level=0.99).curve
    error = (0.005 / 2000) ** 0.5 / stats.norm.pdf(2.576)
    assert np.log([value.lower, value.upper]) == pytest.approx([-2.576, 2.576], abs=5 * error)
    with pytest.raises(InputError, match="too few predictions"):
        spdebayes.predict(run, level=0.999)


@pytest.mark.parametrize(
    ("keys", "size"),
    [({}, 2013), ({"draws": 200}, 198), ({"model": MODEL}, 12800), ({"model": MODEL, "draws": 7}, 7)],
)
def test_the_groups_of_a_datatree_hold_the_same_draws(path, keys, size):
    run = spdebayes.load(path)
    tree = run.to_datatree(**keys)
    posterior, rows = tree["posterior"], tree["log_likelihood"]["y"]
    assert rows.size <= size * 20 < 1.2 * rows.size and tree["sample_stats"]["diverging"].dtype == bool
    assert np.array_equal(posterior["theta"], np.asarray(run.theta)[np.ix_(rows["chain"], rows["draw"])])
    law = stats.norm(predicted(posterior["theta"], posterior["offset"]), posterior["noise"].values[..., None])
    np.testing.assert_allclose(rows, law.logpdf(tree["observed_data"]["y"]))
    assert stats.kstest(law.cdf(tree["posterior_predictive"]["y"]).ravel(), "uniform").pvalue > 1e-6


def test_the_file_of_a_default_spde_run_gives_the_rows_of_stationary_draws(tmp_path):
    model = replace(MODEL, forward=lambda theta: (theta @ G.T, lambda v: v @ G), parameters=None, noise=10)
    run = spdebayes.sample(model, kind="spde", output=tmp_path / "run.h5")
    rows = spdebayes.load(run.path).to_datatree()["log_likelihood"]
    assert rows["draw"].min() >= run.first_stationary_draw > 0


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_reads_divergences_from_the_file_as_booleans(path):
    import arviz

    assert arviz.from_netcdf(path).sample_stats["diverging"].dtype == bool


@pytest.mark.parametrize("name", ["diffusion", "spde", "lattice", "hmc", "joint"])
def test_a_released_run_of_any_kind_gives_a_datatree(name):
    tree = spdebayes.load(Path(__file__).parents[1] / "stored" / "format-1" / f"{name}.h5").to_datatree()
    assert tree["posterior"]["theta"].dims == ("chain", "draw", "mode") and tree["observed_data"].data_vars


def test_a_row_of_an_inverse_problem_with_correlated_noise_is_taken_given_the_others():
    covariance = 0.5 ** np.abs(np.subtract.outer(np.arange(20), np.arange(20)))
    keys = {"forward": G, "data": Y + 2, "prior": 1.0, "noise_covariance": covariance, "noise": 0.6, "n": 4}
    tree = spdebayes.run({"model": {"kind": "inverse", **keys}}).to_datatree(draws=1)
    away, covariance = Y + 2 - G @ tree["posterior"]["theta"].values[0, 0], 0.09 * covariance
    whole, rest = (stats.multivariate_normal(cov=covariance[i:, i:]).logpdf(away[i:]) for i in (0, 1))
    assert tree["log_likelihood"]["y"].values[0, 0, 0] == pytest.approx(whole - rest)


def test_a_fixed_noise_that_the_residuals_contradict_is_a_finding(path):
    assert spdebayes.load(path).reliable
    assert "leave noise out" in spdebayes.sample(replace(MODEL, noise=0.05)).findings[0]


def test_the_evidence_with_a_parameter_includes_the_constants():
    found = spdebayes.laplace(spdebayes.sample(replace(MODEL, noise=0.3)), draws=1024).log_evidence
    exact = stats.multivariate_normal(cov=G @ G.T + 9 + 0.09 * np.eye(20)).logpdf(Y)
    assert abs(found.estimate - exact) < 5 * found.se + 1e-6


def test_a_model_with_no_curve_is_predicted_and_reported_by_row(path, tmp_path):
    fit, kept = spdebayes.predict(path, [3, 19]), spdebayes.load(path).record.predictions()
    assert [value.mean for value in fit.curve] == pytest.approx(kept["mean"][[3, 19]])
    assert {each.name for each in fit.hyperparameters} == {"offset", "noise"} and len(fit.band.x) == 2
    with pytest.raises(InputError, match="from 0 to 19"):
        spdebayes.predict(path, [20])
    spdebayes.report(path, tmp_path / "page.html")
    assert "Data and predictions" in (tmp_path / "page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("shape", [(9,), (4, 5), (3, 4, 3)])
def test_a_field_is_predicted_and_drawn_from_its_file_alone(shape, tmp_path):
    field, at = Field(shape, modes=8, length=0.5), [[1.0] * len(shape)]
    model = Model(field, forward=lambda f: (f, lambda v: v), batched=True, truth="x", noise=0.1, amplitude=1)
    run = spdebayes.sample(model, output=tmp_path / "run.h5")
    values = field.values(run.subsample())[:, -1]
    (value,) = spdebayes.predict(run.path, at, table=tmp_path / "band.csv").curve
    assert (value.mean, value.lower) == pytest.approx((values.mean(), np.quantile(values, 0.025)))
    with pytest.raises(InputError, match="outside"):
        spdebayes.predict(run.path, np.multiply(at, 1.1))
    assert len(spdebayes.plots.curve(run.path).axes) == (1, 6, 18)[len(shape) - 1]


def test_the_curve_of_a_file_that_leaves_modes_out_is_refused_with_a_remedy(tmp_path):
    field = Field(5, modes=4, length=0.5, amplitude=1)
    model = Model(field, forward=lambda f: f, batched=True, truth="x", noise=1)
    run = spdebayes.sample(model, output=tmp_path / "run.h5", modes=2)
    assert spdebayes.predict(run).curve
    with pytest.raises(InputError, match=r"output\.modes = 4"):
        spdebayes.predict(run.path)


FACTORY = """
import numpy as np, spdebayes

def make(n, rng, own="none"):
    sites = np.arange(n) % 5
    data = {"none": None, "fixed": np.ones(n), "fresh": 7 + rng.random(n)}[own]
    return spdebayes.Model(
        spdebayes.Field(5, domain=[0, 1], amplitude=1, length=0.5),
        forward=lambda f: (f[:, sites], lambda v: v @ np.eye(5)[sites]),
        data=data, noise=0.1, truth="cos(pi*x)", batched=True,
    )
"""


@pytest.fixture
def spec(tmp_path):
    (tmp_path / "model.py").write_text(FACTORY)
    return {"kind": "python", "factory": f"{tmp_path}/model.py:make", "n": 500}


@pytest.mark.parametrize("own", ["none", "fixed", "fresh"])
def test_a_replicate_is_simulated_unless_the_factory_makes_new_data(spec, own):
    problem = models.build(spec | {"params": {"own": own}}, Source(np.random.default_rng(0)))
    first, second = (problem.redraw(np.random.default_rng(seed)).observed()["y"] for seed in (1, 2))
    noise = (first - np.cos(np.pi * (np.arange(500) % 5) / 4)) / 0.1
    assert not np.array_equal(first, second)
    assert first.min() > 7 if own == "fresh" else stats.kstest(noise, "norm").pvalue > 1e-6


def test_a_study_of_a_field_leaves_out_its_padding(tmp_path):
    (tmp_path / "padded.py").write_text(
        "import spdebayes\n"
        "def make(n, rng):\n"
        "    field = spdebayes.Field(9, window=[0, 4], length=1, amplitude=1)\n"
        "    return spdebayes.Model(field, forward=lambda f: f, noise=n**-0.5, truth='sin(x)')\n"
    )
    model = {"kind": "python", "factory": f"{tmp_path}/padded.py:make"}
    study = {"n": [100], "replicates": 4, "delta": 0.5, "norm": ["H", "L2"]}
    default, integral = spdebayes.study({"model": model, "study": study}).rows
    assert default.estimate == pytest.approx(integral.estimate / 2)


def test_a_parameter_may_have_the_name_of_a_statistic():
    def forward(theta, energy):
        return np.full(20, theta + energy)

    model = spdebayes.Model(
        [1.0], forward=forward, data=np.zeros(20), noise=0.1, parameters={"energy": stats.norm()}
    )
    assert spdebayes.sample(model, ess=400).reliable


def test_a_parameter_that_the_data_push_out_of_reach_fails_the_run():
    model = spdebayes.Model(
        [1.0], forward=lambda theta, mu: theta + mu, data=[80.0], noise=0.1, parameters={"mu": stats.norm()}
    )
    assert "the data push mu" in spdebayes.sample(model, draws=50).reasons[0]


def test_a_study_of_a_field_contracts_at_the_parametric_rate(spec, tmp_path):
    study = {"n": [100, 10_000], "replicates": 8, "norm": ["L2", "sup"], "delta": 0.2}
    rows = spdebayes.study({"model": spec, "study": study}, tmp_path / "study").rows
    for norm in ("L2", "sup"):
        small, large = (row.estimate for row in rows if row.norm == norm)
        assert 5 < small / large < 20
    assert spdebayes.analyze(tmp_path / "study", delta=0.3).rows
