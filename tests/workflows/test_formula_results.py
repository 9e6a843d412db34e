"""Coefficients, tables, terms, slopes and prediction intervals, against least squares and known laws."""

import csv
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import integrate, stats

import spdebayes
from spdebayes.cli import main
from spdebayes.core.errors import InputError

RNG, N = np.random.default_rng(0), 200
A, B, G = RNG.uniform(0, 10, N), RNG.normal(size=N), RNG.choice(["=low", "up"], N)
ID, WEIGHT = np.arange(N) % 10, RNG.uniform(0.5, 2, N)
Y = 1 + 0.5 * A - 2 * B + (G == "up") + RNG.normal(size=N) / np.sqrt(WEIGHT)
TABLE = {"a": A, "b": B, "g": G, "id": ID, "w": WEIGHT, "y": Y}
AT = {"a": [2.0, 12.0], "b": [0.5, -1.0], "g": ["up", "=low"], "w": [1.0, 4.0]}
PLAIN = {"family": "gaussian", "correlated": False, "overrides": {"model.uneven": False}}


def command(*words, **options):
    return CliRunner().invoke(main, [str(word) for word in words], catch_exceptions=False, **options)


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.reader(file))


def design(table):
    return np.column_stack([np.ones(len(table["a"])), table["a"], table["b"], np.equal(table["g"], "up")])


def least_squares():
    """The estimate, its covariance, and the variance of the noise."""
    matrix = design(TABLE)
    inverse = np.linalg.inv(matrix.T * WEIGHT @ matrix)
    estimate = inverse @ matrix.T @ (WEIGHT * Y)
    variance = WEIGHT @ (Y - matrix @ estimate) ** 2 / (N - 4)
    return estimate, variance * inverse, variance


@pytest.fixture(scope="module")
def linear(tmp_path_factory):
    output = tmp_path_factory.mktemp("linear") / "run.h5"
    return spdebayes.fit("regression", TABLE, formula="y ~ a + b + g", weights="w", output=output, **PLAIN)


@pytest.fixture(scope="module")
def mixed():
    rng = np.random.default_rng(1)
    y = np.sin(A) + B + rng.normal(0, 2, 10)[ID] + rng.normal(0, 0.2, N)
    return spdebayes.fit("regression", TABLE | {"y": y}, formula="y ~ s(a) + b + (1 | id)", **PLAIN)


def test_coefficients_are_those_of_least_squares(linear):
    answer = json.loads(command("predict", linear.path, "--json").stdout)
    assert (answer["rows"], answer["family"], answer["formula"]) == (N, "gaussian", "y ~ a + b + g")
    assert [row["name"] for row in answer["coefficients"]] == ["intercept", "a", "b", "g[up]"]
    estimate, covariance, _ = least_squares()
    for row, mean, sd in zip(answer["coefficients"], estimate, np.sqrt(np.diag(covariance)), strict=True):
        assert row["mean"] == pytest.approx(mean, abs=0.15 * sd) and row["sd"] == pytest.approx(sd, rel=0.1)
        assert [row["lower"], row["upper"]] == pytest.approx(
            mean + sd * np.array([-1.97, 1.97]), abs=0.3 * sd
        )


def test_without_points_the_table_has_every_row_in_order_and_text_stays_text(linear, tmp_path):
    assert (
        "coefficients (units of y)" in command("predict", linear.path, "--table", tmp_path / "t.csv").stdout
    )
    header, *rows = rows_of(tmp_path / "t.csv")
    assert header == ["a", "b", "g", "mean", "lower", "upper"]
    assert [float(row[0]) for row in rows] == list(A) and {row[2] for row in rows} == {"'=low", "up"}
    np.testing.assert_allclose([float(row[3]) for row in rows], design(TABLE) @ least_squares()[0], atol=0.05)


def test_a_table_of_points_comes_back_with_all_its_columns(linear, tmp_path):
    (tmp_path / "at.csv").write_text("code,g,mean,b,a\nA-7,up,-1.5,0,2\nB,up,,-1,3\n")
    done = command(
        "predict", linear.path, "--at", tmp_path / "at.csv", "--table", tmp_path / "t.csv", "--json"
    )
    header, first, second = rows_of(tmp_path / "t.csv")
    assert header == ["code", "g", "mean_", "b", "a", "mean", "lower", "upper"]
    assert first[:5] == ["A-7", "up", "-1.5", "0", "2"] and second[:5] == ["B", "up", "", "-1", "3"]
    assert list(json.loads(done.stdout)["curve"][0]) == header


def test_a_prediction_interval_is_that_of_least_squares(linear):
    estimate, covariance, variance = least_squares()
    matrix, band = design(AT), linear.predict(AT, interval="prediction")
    sd = np.sqrt(np.diag(matrix @ covariance @ matrix.T) + variance / np.array(AT["w"]))
    for limit, share in ((band.lower, 0.025), (band.upper, 0.975)):
        assert np.all(np.abs(limit - stats.t.ppf(share, N - 4, matrix @ estimate, sd)) < 0.1 * sd)
    unweighted = {name: AT[name] for name in "abg"}
    assert "a weight of 1" in " ".join(spdebayes.predict(linear, unweighted, interval="prediction").notes)


def test_the_slope_of_a_line_is_its_coefficient(linear):
    slope = linear.coefficients[2]
    for band in (linear.predict(AT, derivative=1, along="b"), linear.predict([0, 9], term="b", derivative=1)):
        np.testing.assert_allclose([band.mean, band.lower], [[slope.mean] * 2, [slope.lower] * 2], rtol=1e-8)


def test_a_term_and_its_slope_follow_the_truth(mixed):
    at = np.linspace(0.5, 9.5, 19)
    term, slope = (mixed.predict(at, term="s(a)", derivative=order) for order in (0, 1))
    assert np.all(np.abs(term.mean - np.sin(at) + np.sin(A).mean()) < 4 * term.sd)
    assert np.all(np.abs(slope.mean - np.cos(at)) < 4 * slope.sd) and slope.sd.max() < 0.3
    assert [row.columns for row in spdebayes.predict(mixed, term="id").curve] == [
        {"id": str(level)} for level in range(10)
    ]


def test_a_factor_s_term_has_the_levels_of_the_smooths_that_it_tells_apart():
    y = np.sin(A) + 2 * (G == "up") + np.random.default_rng(4).normal(0, 0.2, N)
    fit = spdebayes.fit("regression", TABLE | {"y": y}, formula="y ~ s(a, by=g) + g", **PLAIN)
    band, gap = fit.predict(["up"], term="g"), y[G == "up"].mean() - y[G != "up"].mean()
    assert band.sd < 0.05 and abs(band.mean - gap) < band.sd


def test_a_new_group_gets_no_effect_but_a_wider_prediction(mixed):
    at = {"a": [5, 5, 5], "b": [0, 0, 0], "id": ["3", "new", ""]}
    found = spdebayes.predict(mixed, at)
    assert "2 of 3 points have a missing or new level of 'id'" in found.notes[-1]
    assert [row.columns["id"] for row in found.curve] == ["3", "new", None]
    assert found.band.mean[1] == pytest.approx(mixed.predict({"a": [5], "b": [0]}).mean[0])
    noise, sd = (mixed.credible.scalars[name] for name in ("noise", "sd_id"))
    expected = found.band.sd**2 + np.mean(noise**2) + np.array([0, 1, 1]) * np.mean(sd**2)
    np.testing.assert_allclose(mixed.predict(at, interval="prediction").sd ** 2, expected, rtol=0.05)


def test_many_points_need_little_memory(linear):
    at = {name: np.resize(values, 10_000) for name, values in AT.items()}
    tracemalloc.start()
    assert len(linear.predict(at).mean) == 10_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 10_000 * len(linear.credible.theta) / 2


def test_new_counts_are_whole_numbers_for_their_exposure(tmp_path):
    years = np.random.default_rng(2).uniform(50, 100, N)
    table = TABLE | {"years": years, "y": np.random.default_rng(3).poisson(years * np.exp(B / 2))}
    at, options = {"b": [0, 0], "years": [3, 20]}, {"family": "poisson", "exposure": "years"}
    fit = spdebayes.fit(
        "counts", table, formula="y ~ b", at=at, interval="prediction", table=tmp_path / "t.csv", **options
    )
    found = np.array([[int(cell) for cell in row[-2:]] for row in rows_of(tmp_path / "t.csv")[1:]])
    assert np.abs(found - stats.poisson.ppf([0.025, 0.975], [[3], [20]])).max() <= 1
    np.testing.assert_allclose(fit.band.mean, [3, 20], rtol=0.04)
    assert fit.scale == "log"


def test_a_series_model_gives_exact_slopes_and_prediction_intervals():
    model = {"kind": "regression", "n": 50, "truth": "x", "noise": 0.5, "modes": 8, "prior": "k**-3"}
    run, at = spdebayes.run({"model": model}), np.array([0.2, 0.7])
    law, basis = run.problem().exact(), run.problem().basis
    slopes = (basis.values(at + 1e-6) - basis.values(at - 1e-6)) / 2e-6
    for options, matrix, noise in (
        ({"derivative": 1}, slopes, 0),
        ({"interval": "prediction"}, basis.values(at), 0.5),
    ):
        band = spdebayes.predict(run, at, **options).band
        sd = np.sqrt(np.diag(matrix @ law.covariance @ matrix.T) + noise**2)
        assert np.all(np.abs(band.upper - matrix @ law.mean - 1.96 * sd) < 0.2 * sd)


def test_a_density_s_slope_adds_up_to_the_density():
    fit = spdebayes.fit("density", x=1e3 * B)
    slope = fit.predict(derivative=1)
    summed = fit.band.mean[0] + integrate.cumulative_trapezoid(slope.mean, slope.x, initial=0)
    assert np.abs(summed - fit.band.mean).max() < 1e-3 * fit.band.mean.max()
    with pytest.raises(InputError, match="no response to predict"):
        fit.predict(interval="prediction")


def test_a_fit_of_x_and_y_keeps_its_header_and_prints_the_columns_names_and_dates(tmp_path):
    days = np.datetime64("2020-01-01") + np.arange(N)
    table = {"day": days, "level": np.sin(np.arange(N) / 30) + B / 5}
    fit = spdebayes.fit("regression", table, x="day", y="level", table=tmp_path / "t.csv", **PLAIN)
    assert (
        rows_of(tmp_path / "t.csv")[0] == list(fit.to_dict()["curve"][0]) == ["x", "mean", "lower", "upper"]
    )
    assert "day level lower upper 2020-01-01" in " ".join(str(fit).split())
    with pytest.raises(
        InputError, match="day = 2022-01-01 lies outside the range from 2019-09-04 to 2020-11-14"
    ):
        fit.predict("2022-01-01")


def test_a_released_run_file_gives_slopes_and_prediction_intervals():
    path = Path(__file__).parents[1] / "stored/format-1/lattice.h5"
    curve, new = (
        spdebayes.predict(path, unchecked=True, interval=i).curve for i in ("credible", "prediction")
    )
    assert all(wide.lower < narrow.lower for narrow, wide in zip(curve, new, strict=True))
    assert spdebayes.predict(path, unchecked=True, derivative=1).curve


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--term c", "unknown term"),
        ("--derivative 2", "give 1 for the slope"),
        ("--derivative 1", "choose one with --along"),
        ("--derivative 1 --along g", "unknown column"),
        ("--derivative 1 --term g", "no slope"),
        ("--interval prediction --term a", "new observation"),
        ("--interval prediction --simultaneous", "one observation at a time"),
        ("--at 1,2", "a table with the columns a, b, g"),
        ("--term g --at down", "unknown level"),
    ],
)
def test_a_question_without_an_answer_gets_one_line(linear, words, cause):
    done = command("predict", linear.path, *words.split())
    assert done.exit_code == 2 and cause in done.stderr and done.stderr.count("\n") == 1


def test_a_fit_without_a_response_names_the_options(tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1,2\n2,3\n3,5\n")
    done = command("fit", "regression", tmp_path / "t.csv", "--x", "a")
    assert done.exit_code == 2 and "--y" in done.stderr and "--formula" in done.stderr
