import csv
import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats
from scipy.special import logsumexp

import spdebayes
from spdebayes.cli import main
from spdebayes.core.errors import InputError, UnreliableError
from spdebayes.io.export import write_csv
from tests.scenarios import SCENARIOS, wave

AT = np.linspace(0.1, 0.9, 33)


def simulated(name, rows=300, seed=0):
    return SCENARIOS[name](np.random.default_rng(seed), rows)


def command(*words):
    return CliRunner().invoke(main, [str(word) for word in words])


def matern(distance):
    return (1 + np.sqrt(3) * np.abs(distance)) * np.exp(-np.sqrt(3) * np.abs(distance))


def test_regression_matches_a_gaussian_process_with_no_basis_at_all():
    """So the spline does not shape the answer, beyond the data either, and the chains are right."""
    _, keys, _ = simulated("regression", 40)
    x, y, at = keys["x"], keys["y"], np.linspace(-0.3, 1.3, 17)
    fit = spdebayes.fit("regression", x=x, y=y, at=at, correlated=False, overrides={"sampler.ess": 4000})
    priors, scores = {h.name: h for h in fit.run.problem().free}, np.arange(-4, 4.1, 0.25)
    assert list(priors) == ["amplitude", "length", "noise"]
    lengths, amplitudes = (priors[name].value(scores) for name in ("length", "amplitude"))
    noise_scores = np.linspace(-1, 1.5, 50)
    noises, logs, moments = priors["noise"].value(noise_scores), [], []

    def line(u, v):
        """The covariance of the intercept and the slope, with the documented priors."""
        return y.var() * (5**2 + 2**2 * (u - x.mean()) * (v - x.mean()) / x.var())

    for length, length_score in zip(lengths, scores, strict=True):
        for amplitude, score in zip(amplitudes, scores, strict=True):
            signal, cross = (
                amplitude**2 * matern((u[:, None] - x) / length) + line(u[:, None], x) for u in (x, at)
            )
            values, axes = np.linalg.eigh(signal)
            total, along, cross = values + noises[:, None] ** 2, (y - y.mean()) @ axes, cross @ axes
            logs.append(
                -((np.log(total) + along**2 / total).sum(1) + noise_scores**2 + score**2 + length_score**2)
                / 2
            )
            mean = y.mean() + (along / total) @ cross.T
            moments.append([mean, mean**2 + amplitude**2 + line(at, at) - (1 / total) @ cross.T**2])
    first, second = np.einsum("gn,gmnx->mx", np.exp(logs - logsumexp(logs)), moments)
    sd = np.sqrt(second - first**2)
    # 2% of an sd is what `fit` allows the basis; the rest is five standard errors.
    assert np.all(np.abs(fit.band.mean - first) < sd * (0.02 + 5 / np.sqrt(4000)))
    assert np.all(np.abs(fit.band.sd / sd - 1) < 0.02 + 5 / np.sqrt(4000))


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_curve_is_found_and_the_band_is_of_the_right_size(name):
    kind, keys, truth = simulated(name, 400)
    fit = spdebayes.fit(kind, at=AT, **keys)
    assert fit.reliable, fit
    assert 0.2 < np.sqrt(np.mean(((fit.band.mean - truth(AT)) / fit.band.sd) ** 2)) < 2.2


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("uneven_noise", "noise varies"),
        ("correlated_noise", "is correlated"),
        ("overdispersed_counts", "counts vary"),
    ],
)
def test_what_is_modelled_is_said_and_a_spec_that_ignores_it_is_not_sound(name, note):
    kind, keys, _ = simulated(name, 2000)
    assert any(note in text for text in spdebayes.fit(kind, **keys).notes)
    run = spdebayes.run({"model": {"kind": kind, "data": keys, "modes": 24, "length": 0.3}})
    cause = {"uneven_noise": "not constant", "correlated_noise": "autocorrelated"}.get(name, "overdispersed")
    assert run.converged and not run.reliable
    assert any(cause in finding for finding in run.findings)


def test_well_behaved_data_get_no_weights():
    for name in ("regression", "counts"):
        kind, keys, _ = simulated(name)
        fit = spdebayes.fit(kind, **keys)
        assert fit.notes == () and fit.run.problem().data.weights is None


def test_noise_that_drifts_along_the_table_is_modelled():
    rng = np.random.default_rng(0)
    drift = simulated("correlated_noise", 500)[1]
    x = rng.random(500)
    y = wave(x) + drift["y"] - wave(drift["x"])
    for correlated in (None, True):
        fit = spdebayes.fit("regression", x=x, y=y, correlated=correlated, level=0.9999)
        memory = next(row for row in fit.hyperparameters if row.name == "memory")
        assert fit.reliable and memory.lower < -1 / np.log(0.85) < memory.upper
    fit = spdebayes.fit("regression", x=x, y=y, correlated=False)
    assert fit.reliable and "memory" not in fit.run.hyperparameter_names


@pytest.mark.parametrize("name", ["uneven_noise", "correlated_noise"])
def test_units_only_rescale_a_regression(name):
    _, keys, _ = simulated(name)
    first = spdebayes.fit("regression", at=AT, **keys)
    other = spdebayes.fit("regression", x=1e4 * keys["x"] - 7e5, y=1e-6 * keys["y"] + 3, at=1e4 * AT - 7e5)
    fits = [fit.run.problem().approximation() for fit in (first, other)]
    assert other.modes == first.modes and len(other.notes) == len(first.notes)
    np.testing.assert_allclose(fits[1].mean, fits[0].mean, atol=1e-5)
    # Rounding in the data may tip a chain's decision, so the draws agree only as those of two seeds do.
    error = first.band.sd * np.sqrt(2 / min(first.ess, other.ess))
    assert np.all(np.abs(1e6 * (other.band.mean - 3) - first.band.mean) < 5 * error)


def test_units_of_each_axis_only_rescale_a_density():
    x, scale = np.random.default_rng(0).standard_normal((80, 2)), np.array([1e3, 1e-2])
    at = np.array([[0, 0], [1, -0.5], [-1, 1.0]])
    first, other = (
        spdebayes.fit("density", x=x * s, at=at * s, length=2.0 * np.ravel(s)[0], amplitude=2.0)
        for s in (1, scale)
    )
    assert other.modes == first.modes
    assert np.all(np.abs(other.band.mean * 10 - first.band.mean) < 5 * first.band.sd * np.sqrt(2 / first.ess))
    assert np.all(np.abs(first.band.mean - stats.norm.pdf(at).prod(1)) < 4 * first.band.sd)


def test_the_command_writes_a_run_and_a_table_and_predicts_from_the_run(tmp_path):
    _, keys, _ = simulated("binary")
    days = (np.datetime64("2020-01-01") + np.round(1000 * keys["x"]).astype(int)).astype(str)
    write_csv(tmp_path / "in.csv", {"day": days, "ok": np.where(keys["y"], "yes", "no")})
    run, table = tmp_path / "run.h5", tmp_path / "out.csv"
    words = ["fit", "binary", tmp_path / "in.csv", "--x", "day", "--y", "ok", "-o", run, "--table", table]
    assert command(*words).exit_code == 0
    header, *rows = csv.reader(table.read_text().splitlines())
    assert header == ["x", "mean", "lower", "upper"] and rows[0][0] == min(days)
    answer = json.loads(command("predict", run, "--at", f"{rows[9][0]},{rows[20][0]}", "--json").stdout)
    assert answer["curve"][1]["x"] == rows[20][0]
    assert answer["curve"][1]["upper"] == pytest.approx(float(rows[20][3]))
    assert "--force" in command(*words).stderr
    assert "fit again" in command("predict", run, "--at", "2050-01-01").stderr
    assert "YYYY-MM-DD" in command("predict", run, "--at", "2021").stderr
    assert "named twice" in command(*words[:-1], tmp_path / "in.csv", "--force").stderr
    assert command("resume", run, "--draws", 2 * spdebayes.load(run).draws).exit_code == 0


def test_a_sentinel_is_named_and_the_verdict_stays_with_the_run(tmp_path):
    _, keys, _ = simulated("regression")
    keys["y"][[5, 50, 99]] = -99.99
    write_csv(tmp_path / "in.csv", keys)
    run, table = tmp_path / "run.h5", tmp_path / "out.csv"
    words = ["fit", "regression", tmp_path / "in.csv", "--x", 1, "--y", 2, "--table", table]
    result = command(*words, "-o", run, "--json")
    answer = json.loads(result.stdout)
    assert result.exit_code == 3 and "--missing=-99.99" in answer["findings"][0]
    assert answer["curve"] == [] and not table.exists()
    assert command("analyze", run).exit_code == command("predict", run).exit_code == 3
    with pytest.raises(UnreliableError, match=r"-99\.99"):
        _ = spdebayes.predict(run).band
    assert spdebayes.predict(run, [0.5], unchecked=True).curve
    result = command(*words, "--missing", "-99.99")
    assert result.exit_code == 0 and "dropped 3 of 300 rows" in result.stdout and table.exists()


def test_a_point_mass_and_a_gross_outlier_are_named():
    normals = np.random.default_rng(0).standard_normal(200)
    assert "exactly 0 in" in spdebayes.fit("density", x=np.maximum(normals, 0)).findings[0]
    y = np.append(normals[1:], 4321)
    assert "--missing=4321" in spdebayes.fit("regression", x=np.arange(200), y=y).findings[0]


def test_a_table_pasted_in_twice_is_named():
    _, keys, _ = simulated("regression", 40)
    assert (
        "duplicates"
        in spdebayes.fit("regression", x=np.tile(keys["x"], 2), y=np.tile(keys["y"], 2)).findings[0]
    )


def test_a_data_frame_gives_what_its_arrays_give():
    _, keys, _ = simulated("regression", 50)
    frame = pd.DataFrame({"time": keys["x"], "speed": keys["y"]})
    named = spdebayes.fit("regression", frame, x="time", y="speed")
    np.testing.assert_array_equal(
        named.predict(frame).mean, spdebayes.fit("regression", **keys).predict(keys["x"]).mean
    )


def test_exact_data_are_interpolated():
    x = np.linspace(0, 1, 30)
    fit = spdebayes.fit("regression", x=x, y=2 * x + 1, at=[0.51])
    assert fit.band.mean[0] == pytest.approx(2.02, abs=1e-3)


@pytest.mark.parametrize(
    ("kind", "keys", "message"),
    [
        ("regresion", {}, "did you mean 'regression'"),
        ("regression", {"x": "a", "y": "b"}, "no data"),
        ("regression", {"x": [1, 2, 3], "y": [1, 2]}, "one length"),
        ("regression", {"x": [1, 1, 1], "y": [1, 2, 3]}, "an x that varies"),
        ("regression", {"x": [1, 2, 3], "y": [1, 2, 4], "level": 95}, "between 0 and 1"),
        ("regression", {"x": [1, 2, 3], "y": [1, 2, 4], "at": [1e9]}, "beyond the data"),
        ("regression", {"x": [1, 2, 3], "y": [1, 2, 4], "lenght": 1}, "did you mean 'length'"),
        ("regression", {"x": [1, 2, 1e200], "y": [1, 2, 4]}, "1e150"),
        ("binary", {"x": [1, 2, 3], "y": [0, 1, 2]}, "0 or 1"),
        ("counts", {"x": [1, 2, 3], "y": [0, 1.5, 2]}, "whole numbers"),
        ("points", {"x": [1, 2, 3], "window": [0, 2]}, "outside"),
        ("density", {"x": np.tan(np.pi * np.random.default_rng(0).random((5000, 2)))}, "arcsinh"),
        ("density", {"x": [1, 2, 3], "at": [9]}, "--window"),
    ],
)
def test_bad_input_is_refused_with_its_cause(kind, keys, message):
    with pytest.raises(InputError, match=message):
        spdebayes.fit(kind, **keys)


def test_a_density_of_a_few_whole_numbers_follows_their_shares():
    shares = np.array([0.1, 0.2, 0.3, 0.25, 0.15])
    x = np.repeat(np.arange(5.0), (2000 * shares).astype(int))
    fit = spdebayes.fit("density", x=x, overrides={"sampler.max_time": 60})
    band = fit.predict(np.arange(5.0))
    assert np.all(np.abs(band.mean - shares) < 4.5 * band.sd) and np.all(band.sd < 0.03)
    assert "rounded to steps of 1" in " ".join(fit.notes)


def test_separated_outcomes_converge_to_a_step():
    x = np.linspace(0, 1, 2000)
    fit = spdebayes.fit("binary", x=x, y=x > 0.5, overrides={"sampler.max_time": 60})
    band = fit.predict([0.45, 0.5, 0.55])
    assert band.upper[0] < 0.05 and band.lower[1] < 0.5 < band.upper[1] and band.lower[2] > 0.95
    assert "separates" in " ".join(fit.notes)


def test_a_steep_curve_with_overlapping_outcomes_keeps_its_scales_free():
    x = np.linspace(0, 1, 250)
    y = np.random.default_rng(0).random(250) < 1 / (1 + np.exp(6 - 12 * x))
    assert len(spdebayes.fit("binary", x=x, y=y).hyperparameters) == 2
