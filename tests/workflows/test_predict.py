import re

import numpy as np
import pytest
from scipy.signal import lfilter

import spdebayes

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
NOISE = np.random.default_rng(0).standard_normal(1000)
X, PATH = np.linspace(0, 1, 100), lfilter([0.4], [1, -0.9], NOISE)
Y, AT = np.sin(6 * X) + 0.3 * NOISE[:100], np.array([-1.0, 0.0, 1.0])


@pytest.fixture(scope="module")
def plain():
    return spdebayes.fit("diffusion", x=PATH, dt=1, at=AT)


@pytest.mark.parametrize(
    ("offset", "unit", "start", "step"),
    [(1e11, 1, 0, 1), (-1e13, 1, 1.7e9, 1e-3), (0, 1e-30, 0, 1e30), (1e40, 1e30, 0, 1e-200)],
)
def test_a_diffusion_follows_the_origin_and_the_unit_of_its_data(plain, offset, unit, start, step):
    time = start + step * np.arange(len(PATH))
    fit = spdebayes.fit("diffusion", x=offset + unit * PATH, time=time, at=offset + unit * AT)
    error = 5 * 1.25 * np.sqrt(2 / plain.ess)  # of the difference of two medians, in sd
    for name, scale in (("drift", unit / step), ("sigma", unit / step**0.5)):
        expected = plain.bands[name]
        assert np.all(np.abs(fit.bands[name].median / scale - expected.median) < error * expected.sd)
    slowest = plain.relaxation_times[0]
    assert slowest.lower < fit.relaxation_times[0].median / step < slowest.upper


def test_a_known_sigma_is_a_formula_in_the_data_s_own_x(tmp_path):
    keys = {"model.known_sigma": "0.42 + (x - 1000)/100"}
    spdebayes.fit("diffusion", x=1000 + PATH, dt=1, overrides=keys, output=tmp_path / "run.h5")
    curve = spdebayes.predict(tmp_path / "run.h5", 1000 + AT, unchecked=True).curve
    np.testing.assert_allclose([point.sigma for point in curve], 0.42 + AT / 100)


def test_a_long_list_of_points_is_not_a_file_name():
    at = np.linspace(0.1, 0.9, 600)
    fit = spdebayes.fit("regression", x=X, y=Y, at=",".join(map(str, at)))
    np.testing.assert_array_equal(fit.band.x, at)


def test_printed_rows_keep_the_digits_that_differ():
    fit = spdebayes.fit("regression", x=1.7e12 + 1e4 * X, y=1e9 + Y)
    printed = np.array([line.split() for line in str(fit).splitlines()[-len(fit.curve) :]], float)
    exact = np.array([list(row.to_dict().values()) for row in fit.curve])
    assert np.all(np.abs(printed - exact) < [10, 0.01, 0.01, 0.01])


def test_the_page_tells_the_ends_of_an_interval_apart(tmp_path):
    model = {"kind": "linear", "n": 1e12, "prior": 1e-12, "truth": 1.0, "modes": 2}
    report = spdebayes.report(spdebayes.run({"model": model}), tmp_path / "page.html")
    table = report.page.read_text(encoding="utf-8").split('id="table-radius"')[1]
    _, lower, upper = map(float, re.findall(r"<td[^>]*>([^<]*)", table)[:3])
    radius = report.analysis.radius
    assert upper - lower == pytest.approx(radius.upper - radius.lower, rel=0.1)
