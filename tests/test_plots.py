import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

import spdebayes
from spdebayes import plots
from spdebayes.analysis.bands import Band
from spdebayes.analysis.credible import Credible
from spdebayes.reporting.figures import curves
from tests.pages import BASIS, LINEAR, TOO_SHORT, linear_run, linear_study, regression_run, wave


def drawn(ax, start):
    """The last artist whose label starts so."""
    return [artist for artist in ax.get_children() if str(artist.get_label()).startswith(start)][-1]


def simulated(kind, **model):
    series = {"n": 4000, "truth": "sin(2*pi*x)", "domain": [0, 1], "modes": 16, "prior": "k**-3"}
    return spdebayes.run({"model": {"kind": kind} | series | model, "sampler": {"ess": 200}})


def test_plotting_never_imports_pyplot(tmp_path):
    script = f"""
import sys, matplotlib, spdebayes
from spdebayes import plots
before = dict(dict.items(matplotlib.rcParams))
plots.save(plots.traces(spdebayes.run({{"model": {LINEAR}}})), sys.argv[1])
assert "matplotlib.pyplot" not in sys.modules and dict(dict.items(matplotlib.rcParams)) == before
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "traces.png"], check=True)
    assert (tmp_path / "traces.png").read_bytes().startswith(b"\x89PNG")


def test_the_radius_cuts_delta_off_the_histogram_with_the_omitted_modes_in_both():
    run = linear_run(prior="k**-1.2", noise="k**-1.2")
    analysis = spdebayes.analyze(run, 0.2)
    assert analysis.omitted > 0.2 * analysis.radius.estimate**2
    (ax,) = plots.distances(run, delta=0.2).axes
    heights, edges, _ = drawn(ax, "posterior").get_data()
    below = np.interp(drawn(ax, "80% radius").get_xdata()[0], edges[1:], np.cumsum(heights * np.diff(edges)))
    assert below == pytest.approx(0.8, abs=0.01)
    assert drawn(ax, "bound").get_xdata()[0] == analysis.radius.bound


def test_traces_and_moments_are_drawn_at_their_times():
    run = linear_run()
    line = drawn(plots.traces(run).axes[1], "chain 2")
    assert np.array_equal(line.get_xydata().T, [run.time, run.theta[1, :, 0]])
    line = drawn(plots.moments(run).axes[1], "chains")
    assert np.allclose(line.get_xydata().T, [run.time, np.mean(run.distance**4, axis=0) ** 0.25])


def test_a_curve_is_drawn_with_its_band_over_the_data_in_the_callers_axes():
    x, y = wave()
    run, figure = regression_run({"depth": x, "heat": y}), Figure()
    ax = figure.add_subplot()
    assert plots.curve(run, level=0.5, draws=7, ax=ax) is figure
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("depth", "heat")
    assert np.array_equal(drawn(ax, "data").get_xydata().T, [x, y])
    (band,) = Credible(run, 0.5).bands()
    assert set(drawn(ax, "50% pointwise").get_paths()[0].vertices[:, 1]) == {*band.lower, *band.upper}
    assert len(ax.lines) == 7 + 2


@pytest.mark.parametrize("kind", ["binary", "density", "points"])
def test_data_are_drawn_on_the_scale_of_the_curve(kind):
    (ax,) = plots.curve(simulated(kind)).axes
    if kind == "binary":
        x, heights = drawn(ax, "proportion").get_data()
    else:
        heights, edges, _ = drawn(ax, "data").get_data()
        x = (edges[1:] + edges[:-1]) / 2
    ratios = heights / np.interp(x, *drawn(ax, "truth").get_data())
    assert abs(ratios.mean() - 1) < 5 * ratios.std() / np.sqrt(len(x))


def test_dates_are_shown_as_dates():
    x, y = wave()
    days = np.datetime64("1990-01-01") + (365 * x).astype(int)
    figure = plots.curve(regression_run({"day": days, "y": y}))
    figure.draw_without_rendering()
    assert "2003" in [label.get_text() for label in figure.axes[0].get_xticklabels()]


@pytest.mark.parametrize(("name", "link"), [("f", "identity"), ("intensity", "log")])
def test_a_map_puts_each_value_at_its_place(name, link):
    x = np.array([(east, north) for east in (0.0, 1.0, 2.0) for north in (0.01, 20.0)])
    values = x @ [1, 100]
    band = Band(name, x, *[values] * 7, level=0.95, link=link)
    mesh = curves.curves(linear_run(), [band]).axes[0].collections[0]
    assert np.array_equal(mesh.get_coordinates() @ [1, 100], mesh.get_array())
    assert isinstance(mesh.norm, LogNorm) == (name == "intensity")


def test_the_rate_plot_shows_the_studys_own_figures_and_marks_a_faulty_row():
    study = linear_study()
    (ax,) = plots.rate(study).axes
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")
    assert drawn(ax, "radius").get_xydata().tolist() == [[row.n, row.estimate] for row in study.rows]
    limits = {limit for row in study.rows for limit in (row.lower, row.upper)}
    assert set(drawn(ax, "95% interval").get_paths()[0].vertices[:, 1]) == limits
    faulty = replace(study, rows=(*study.rows[:2], replace(study.rows[2], fault="truncated")))
    (ax,) = plots.rate(faulty).axes
    assert np.isnan(drawn(ax, "radius").get_ydata()[2])
    assert drawn(ax, "not reliable").get_xdata().tolist() == [10000]


@pytest.mark.parametrize("plot", [plots.curve, plots.modes, plots.hyperparameters])
def test_no_posterior_is_plotted_from_an_unconverged_run(plot):
    with pytest.raises(spdebayes.UnreliableError, match="not yet stationary"):
        plot(linear_run(TOO_SHORT, **BASIS))


@pytest.mark.parametrize(
    ("call", "remedy"),
    [
        (lambda: plots.curve(linear_run()), "model.basis"),
        (lambda: plots.curve(linear_run(**BASIS), "g"), "choose from f"),
        (lambda: plots.moments(linear_run({})), "spde"),
        (lambda: plots.moments(linear_run(), ax=Figure().add_subplot()), "3 panel"),
        (lambda: plots.rate(linear_run()), "of a study"),
        (lambda: plots.traces(linear_study()), "of a run"),
        (lambda: plots.kl(linear_study()), "study.kl"),
        (lambda: plots.relaxation(linear_run()), "of a diffusion"),
        (lambda: plots.save(Figure(), "figure.bmp"), ".pdf"),
    ],
)
def test_a_plot_that_does_not_apply_says_why(call, remedy):
    with pytest.raises(spdebayes.InputError, match=remedy):
        call()


@pytest.mark.parametrize("name", ["drift", "sigma"])
def test_a_diffusion_s_undetermined_ends_do_not_flatten_its_curves(name):
    x = np.linspace(0, 1, 50)
    upper = np.where(x > 0.9, 1e5, 2.0)
    ones = np.ones(50)
    band = Band(name, x, upper / 2, 1.5 * ones, upper, ones, upper, ones, upper, 0.95)
    ax = Figure().subplots()
    ax.fill_between(x, band.lower, band.upper)
    curves._where_determined(ax, band)
    bottom, top = ax.transData.transform([[0, 1.0], [0, 2.0]])[:, 1]
    assert top - bottom > 0.1 * ax.bbox.height
