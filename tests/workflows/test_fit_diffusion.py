import csv
import json
import re

import numpy as np
import pytest
from click.testing import CliRunner

import spdebayes
from spdebayes.cli import main
from spdebayes.core.errors import InputError, UnreliableError
from spdebayes.models.diffusion.simulate import Simulator
from tests.diffusions import CIRCLE, ornstein_uhlenbeck
from tests.models.contract import problem_of

RATE = 0.1
PATH = ornstein_uhlenbeck(3000, RATE, np.random.default_rng(0))
TIME = np.arange(len(PATH)) * 1.0
CURVES = ("drift", "sigma", "diffusivity", "density", "free_energy")


def fit(data=None, **options):
    return spdebayes.fit("diffusion", data, overrides={"sampler.ess": 400}, **options)


def built(data, **keys):
    return problem_of({"kind": "diffusion", "data": data} | keys)


def most_probable(problem, x=(-1.0, 0.0, 1.0)):
    return {
        curve.name: curve.values[0] for curve in problem.curves(problem.posterior.theta[None], np.array(x))
    }


def assert_same_fit(first, second):
    np.testing.assert_allclose(first.posterior.theta, second.posterior.theta, atol=1e-3)


def assert_recovered(result, x, drift, sigma):
    bands = result.predict(x)
    assert np.all(np.abs(bands["drift"].mean - drift) < 4.5 * bands["drift"].sd)
    assert np.all(np.abs(bands["sigma"].mean - sigma) < 4.5 * bands["sigma"].sd)
    assert np.all(bands["sigma"].sd < 0.05 * sigma)


def assert_is_the_process(result):
    x = np.array([-1.0, 0.0, 1.0])
    assert_recovered(result, x, -RATE * x, np.sqrt(2 * RATE))


@pytest.fixture(scope="module")
def plain():
    return built(PATH, dt=1)


def test_the_command_writes_the_table_and_the_run(tmp_path):
    np.savetxt(tmp_path / "a.csv", np.c_[TIME, PATH], delimiter=",", header="t,v", comments="")
    arguments = (
        f"fit diffusion {tmp_path}/a.csv --x v --time t -o {tmp_path}/r.h5 --table {tmp_path}/o.csv --json"
    )
    result = CliRunner().invoke(main, arguments.split())
    assert result.exit_code == 0, result.output
    with (tmp_path / "o.csv").open() as file:
        header, *rows = csv.reader(file)
    assert header == ["x"] + [name + end for name in CURVES for end in ("", "_lower", "_upper")]
    table = dict(zip(header, np.array(rows, float).T, strict=True))
    assert np.trapezoid(table["density"], table["x"]) == pytest.approx(1, abs=0.01)
    slowest = json.loads(result.stdout)["relaxation_times"][0]
    assert abs(slowest["median"] - 1 / RATE) < 1.2 * (slowest["upper"] - slowest["lower"])
    again = spdebayes.predict(tmp_path / "r.h5")
    np.testing.assert_allclose(again.bands["drift"].median, table["drift"])
    assert_is_the_process(again)


def test_drift_and_sigma_rescale_with_the_units(plain):
    """LRydin/KramersMoyal#10 and #13."""
    metres, seconds, x = 3.7e-9, 2.5e-13, np.array([-1.0, 0.0, 1.0])
    first, second = (
        most_probable(plain),
        most_probable(built(metres * (PATH + 5), dt=seconds), metres * (x + 5)),
    )
    np.testing.assert_allclose(second["drift"], first["drift"] * metres / seconds, rtol=1e-5)
    np.testing.assert_allclose(second["sigma"], first["sigma"] * metres / seconds**0.5, rtol=1e-6)
    np.testing.assert_allclose(second["density"], first["density"] / metres, rtol=1e-6)


def test_two_paths_far_apart_give_the_fit_of_their_pooled_transitions():
    """markovmodel/deeptime#23."""
    low, high = PATH[:1500], PATH[1500:] + 12
    listed = built([low, high], dt=1)
    pairs = listed.posterior.whole.pairs
    assert np.array_equal(pairs.start, np.r_[low[:-1], high[:-1]])
    assert np.array_equal(pairs.end, np.r_[low[1:], high[1:]])
    singly = {"v": np.c_[pairs.start, pairs.end].ravel(), "id": np.arange(len(pairs)).repeat(2)}
    mixed = {"v": np.c_[low, high].ravel(), "id": np.tile(["a", "b"], 1500)}
    restarted = {"v": np.r_[low, high], "t": np.tile(TIME[:1500], 2)}
    assert_same_fit(listed, built(singly, x="v", group="id", dt=1))
    assert_same_fit(listed, built(mixed, x="v", group="id", dt=1))
    assert_same_fit(listed, built(restarted, x="v", time="t"))
    assert most_probable(listed, [0, 12])["sigma"] == pytest.approx(np.sqrt(2 * RATE), rel=0.08)
    assert "no trajectory crosses" in " ".join(listed.notes)


@pytest.mark.parametrize("form", ["backwards", "shuffled", "dates", "rounded", "xvg", "COLVAR"])
def test_forms_of_one_series_give_one_fit(form, plain, tmp_path):
    order = {"backwards": slice(None, None, -1), "shuffled": np.random.default_rng(0).permutation(len(PATH))}
    times = {"dates": np.datetime64("2001-01-01") + TIME.astype(int), "rounded": TIME + 0.004 * np.sin(TIME)}
    data = {"time": times.get(form, TIME)[order.get(form, ...)], "v": PATH[order.get(form, ...)]}
    headers = {"xvg": '# g_angle\n@ title "v"\n@TYPE xy', "COLVAR": "#! FIELDS time v"}
    if form in headers:
        np.savetxt(data := tmp_path / f"a.{form}", np.c_[TIME, PATH], header=headers[form], comments="")
    assert_same_fit(plain, built(data, x=2, time=1))


def test_lag_takes_every_so_many_rows():
    pairs = built([PATH[:1000], PATH[1000:]], dt=0.5, lag=3).posterior.whole.pairs
    assert np.array_equal(pairs.end, np.r_[PATH[3:1000:3], PATH[1003::3]])
    assert np.all(pairs.lag == 1.5)


def test_missing_values_and_uneven_times():
    rng = np.random.default_rng(1)
    assert_is_the_process(fit(np.where(rng.random(len(PATH)) < 0.3, np.nan, PATH), dt=1))
    rows = np.flatnonzero(rng.random(100_000) < 0.02)
    assert_is_the_process(fit(x=ornstein_uhlenbeck(100_000, RATE / 20, rng)[rows], time=rows / 20))


def test_outliers_are_listed_and_change_little():
    path = ornstein_uhlenbeck(20_000, RATE / 4, np.random.default_rng(2))
    spoilt, low = path.copy(), np.flatnonzero(np.abs(path + 1.5) < 0.1)[::100][:5]
    spoilt[low], spoilt[7] = 1.5, -999
    result = fit(spoilt, dt=0.25)
    assert sorted(4 * jump.time for jump in result.outliers) == sorted([*low, *(low + 1)])
    assert "-999 at the data, row 8" in " ".join(result.notes)
    assert_is_the_process(result)


def test_angles(tmp_path):
    turns, x = Simulator(CIRCLE, 0.003).path(5000, np.random.default_rng(3)), np.array([0.25, 0.5, 0.6])
    with pytest.raises(InputError, match="--period"):
        fit(360 * turns, dt=0.003)
    result = fit(360 * turns, dt=0.003, period=360)
    assert_recovered(result, 360 * x, 360 * CIRCLE.drift(x), 360 * CIRCLE.sigma(x))
    header = "#! FIELDS time phi\n#! SET min_phi -pi\n#! SET max_phi pi"
    np.savetxt(
        tmp_path / "COLVAR", np.c_[np.arange(5001), np.pi * (2 * turns - 1)], header=header, comments=""
    )
    assert built(tmp_path / "COLVAR", x="phi", time="time").domain.period == pytest.approx(2 * np.pi)


def test_an_angle_on_one_arc_is_unwrapped(plain):
    wrapped = built((10 * PATH + 360) % 360 - 180, dt=1, period=360)
    centre = np.round(np.mean(wrapped.domain.shown) / 180) * 180
    found = most_probable(wrapped, centre + 10 * np.array([-1.0, 0.0, 1.0]))
    np.testing.assert_allclose(found["sigma"], 10 * most_probable(plain)["sigma"], rtol=1e-5)


@pytest.mark.parametrize("walls", [None, (0, 5)])
def test_a_reflecting_wall_is_found_or_given(walls):
    result, x = fit(np.abs(PATH), dt=1, walls=walls), np.array([0.3, 1.0])
    assert_recovered(result, x, -RATE * x, np.sqrt(2 * RATE))
    assert ("reflecting wall" in " ".join(result.notes)) == (walls is None)


def test_steps_that_grow_with_the_level():
    result, x = fit(np.exp(PATH), dt=1), np.array([0.5, 1.0, 3.0])
    assert "log scale" in " ".join(result.notes)
    assert_recovered(result, x, RATE * x * (1 - np.log(x)), np.sqrt(2 * RATE) * x)
    problem = result.run.problem()
    process, pairs = problem.process(problem.posterior.theta), problem.series.transitions()[0]
    target, found = problem.target(), np.log(process.transition_density(1, pairs.start, pairs.end)).sum()
    assert target.log_scale - target.potential(problem.posterior.theta)[0] == pytest.approx(found, abs=0.5)


def test_measurement_noise_is_found_and_the_advised_lag_passes(tmp_path):
    rng = np.random.default_rng(4)
    noisy = ornstein_uhlenbeck(20_000, 0.01, rng) + 0.1 * rng.standard_normal(20_000)
    result = fit(noisy, dt=1, output=tmp_path / "r.h5", table=tmp_path / "o.csv")
    assert "measurement noise" in result.findings[0]
    assert not result.reliable and not (tmp_path / "o.csv").exists()
    assert spdebayes.load(tmp_path / "r.h5").findings == result.findings
    with pytest.raises(UnreliableError):
        result.bands  # noqa: B018
    assert fit(noisy, dt=1, lag=int(re.search(r"Try --lag (\d+)", result.findings[0])[1])).reliable


@pytest.mark.parametrize(
    ("series", "options", "cause"),
    [
        (np.random.default_rng(5).standard_normal(500), {}, "nearly independent"),
        (np.round(2 * PATH[:1000]), {}, "rounded"),
        (np.cumsum(0.02 + 0.05 * np.random.default_rng(5).standard_normal(500)) % 1, {"period": 1}, "rotor"),
        (PATH * np.where(TIME < 1500, 1, 1.4), {}, "times as large in one part of the record"),
        (PATH + TIME / 400, {}, "a trend or a season"),
        (PATH + 1.5 * np.sin(TIME / 30), {}, "a trend or a season"),
    ],
)
def test_findings_name_the_cause(series, options, cause):
    assert cause in " ".join(fit(series, dt=1, **options).findings)


def test_a_trend_is_fitted():
    result = fit(np.cumsum(0.5 + np.random.default_rng(6).standard_normal(2000)), dt=1)
    assert_recovered(result, [300.0, 600.0], 0.5, 1.0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": PATH}, "--time"),
        ({"x": PATH, "time": TIME, "dt": 1}, "not both"),
        ({"data": np.c_[TIME, PATH], "dt": 1}, "--x"),
        ({"data": PATH[:8], "dt": 1}, "at least 10"),
        ({"data": np.ones(50), "dt": 1}, "never moves"),
        ({"data": PATH, "dt": 1, "lag": 0.5}, "whole number"),
        ({"data": PATH, "dt": 1, "walls": (0, 9)}, "outside the walls"),
        ({"data": PATH, "dt": 1, "at": [50]}, "outside"),
        ({"x": PATH, "time": TIME // 2}, "--group"),
        ({"data": TIME[:200] + 0.01 * PATH[:200], "dt": 1}, "trend"),
    ],
)
def test_bad_input_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        fit(**options)


def test_degrees_with_a_period_in_radians_are_refused():
    with pytest.raises(InputError, match="360 for degrees"):
        fit(100 * PATH % 360, dt=1, period=2 * np.pi)


def test_a_steep_descent_is_not_blamed_on_memory():
    rng, paths = np.random.default_rng(0), np.full((60, 20), 3.0)
    for row in range(1, 20):
        paths[:, row] = 0.9 * paths[:, row - 1] + 0.08 * rng.standard_normal(60)
    found = " ".join(fit(list(paths), dt=1).findings)
    assert "shorter step" in found and "Markov" not in found
