import json
import tracemalloc
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from click.testing import CliRunner

import spdebayes
from spdebayes.cli import main
from tests.pages import (
    BASIS,
    LINEAR,
    SPDE,
    TOO_SHORT,
    ReadPage,
    linear_run,
    linear_study,
    read_csv,
    regression_run,
    wave,
)


@pytest.fixture
def page_of(tmp_path):
    def page_of(source, **options):
        return ReadPage(spdebayes.report(source, tmp_path / "page.html", force=True, **options).page)

    return page_of


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(main, ["report", *words], catch_exceptions=False)


def test_the_page_starts_with_its_verdict_and_loads_nothing(page_of):
    run = linear_run(**BASIS)
    page = page_of(run)
    assert page.lines[2] == "✓ Converged"
    assert list(page.plots) == ["curve", "traces", "moments", "distances", "modes"]
    assert all(link.startswith("data:image/svg+xml;") for link in page.links)
    assert not {"script", "link", "iframe"} & set(page.tags)
    assert f"{spdebayes.analyze(run).radius.estimate:#.4g}" in page.lines


def test_an_unconverged_run_shows_and_exports_no_posterior_figure(command, tmp_path):
    linear_run(TOO_SHORT, "run.h5", **BASIS)
    result = command("run.h5", "--tables", "tables", "--json")
    assert result.exit_code == 3 and not json.loads(result.stdout)["sound"]
    page = ReadPage(tmp_path / "run.html")
    assert page.lines[2] == "✗ Not converged" and "not yet stationary" in page.lines[3]
    assert list(page.plots) == ["traces", "moments", "distances"]
    assert "Not converged: this is not the posterior" in page.plots["distances"]
    assert "radius" not in page.text + "".join(page.plots["distances"])
    exported = {path.stem for path in (tmp_path / "tables").iterdir()}
    assert exported == {"verdict", "moments-final", "moments-over-time", "assumptions", "spec"}


def test_every_posterior_plot_of_a_contradicted_run_says_so(page_of):
    run = replace(linear_run(**BASIS), findings=("the residuals are not white; model them",))
    page = page_of(run)
    assert page.lines[2:4] == ["✗ The data contradict the model", "The residuals are not white; model them."]
    for name in ("curve", "distances", "modes"):
        assert any("contradict" in text for text in page.plots[name])


def test_a_run_without_draws_gets_a_page_that_says_why(page_of):
    run = linear_run({"max_time": 1e-9}, kind="logcosh", noise=None, a=1.0, b=1.0)
    page = page_of(run)
    assert run.draws == 0 and not page.plots
    assert "time limit" in page.lines[3]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("sampler", "options"),
    [
        (SPDE | {"chains": 1, "draws": 1, "warmup": 100}, {"modes": 0}),
        ({"chains": 4, "draws": 500}, {"prior": [1.0], "modes": None, "truth": 0.0}),
        (SPDE, {"truth": None, "xbar": "1e40/k", "prior": "1e80*k**-2", "noise": "1e80*k**-2"}),
    ],
)
def test_extreme_runs_are_drawn_without_a_warning(sampler, options, page_of):
    stored = options.pop("modes", None)
    model = LINEAR | options | ({"modes": 1} if isinstance(options.get("prior"), list) else {})
    run = spdebayes.run({"model": model, "sampler": sampler, "output": {"modes": stored}})
    assert {"traces", "distances"} <= set(page_of(run).plots)


@pytest.mark.parametrize("name", ["<b>&amp;</b>", r"cost in $ or $\frac", "=1+1", "温度 {{ 7*7 }}"])
def test_a_column_name_stays_text(name, page_of, tmp_path):
    x, y = wave()
    page = page_of(regression_run({name: x, "y": y}), tables=tmp_path)
    assert name in page.lines and name in page.plots["curve"]
    assert "b" not in page.tags
    spec = {row["key"]: row["value"] for row in read_csv(tmp_path / "spec.csv")}
    assert spec["model.x"] == ("'=1+1" if name == "=1+1" else name)


def test_the_page_does_not_depend_on_rc_settings(tmp_path):
    run = linear_run()
    plain = spdebayes.report(run, tmp_path / "plain.html").page
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black", "svg.image_inline": False}):
        styled = spdebayes.report(run, tmp_path / "styled.html").page
        assert matplotlib.rcParams["text.usetex"]
    assert plain.read_bytes() == styled.read_bytes()


@pytest.mark.parametrize(("kind", "start"), [("pdf", b"%PDF"), ("png", b"\x89PNG")])
def test_figures_and_tables_are_exported(kind, start, command, tmp_path):
    run = linear_run(output="run.h5")
    result = command(
        "run.h5", "-o", "a.html", "--figures", "out", "--format", kind, "--tables", "out", "--delta", "0.2"
    )
    assert result.exit_code == 0
    for name in ReadPage(tmp_path / "a.html").plots:
        content = (tmp_path / "out" / f"{name}.{kind}").read_bytes()
        assert content.startswith(start) and b"/Type3" not in content
    (radius,) = read_csv(tmp_path / "out" / "radius.csv")
    assert float(radius["estimate"]) == spdebayes.analyze(run, 0.2).radius.estimate
    assert [float(row["sd"]) for row in read_csv(tmp_path / "out" / "modes.csv")] == run.sd.tolist()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run.h5", "-o", "taken.html"], "--force"),
        (["run.h5", "--figures", "."], "traces.pdf exists"),
        (["run.h5", "-o", "run.h5", "--force"], "what the report is about"),
        (["run.h5", "-o", "page.pdf"], "--figures"),
        (["run.h5", "--tables", "taken.html"], "cannot make the folder"),
        (["run.h5", "--level", "95"], "between 0 and 1"),
        (["run.h5", "--delta", "5"], "delta"),
        (["absent.h5"], "does not exist"),
        (["traces.pdf"], "traces.pdf"),
        (["."], "study"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(words, cause, command, tmp_path):
    linear_run(SPDE | {"chains": 8}, "run.h5")
    for name in ("taken.html", "traces.pdf"):
        (tmp_path / name).write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    result = command(*words)
    assert result.exit_code == 2 and cause in result.stderr and result.stderr.count("\n") == 1
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_long_run_is_never_read_whole(tmp_path):
    run = linear_run(SPDE | {"draws": 16000, "thin": 1}, tmp_path / "run.h5", modes=1)
    tracemalloc.start()
    page = spdebayes.report(run).page
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * run.distance.size / 2 and page.stat().st_size < 1e6


def test_a_study_is_reported_from_its_folder_and_a_missing_part_is_named(command, tmp_path):
    sweep = {"model.forward": [1.0, 2.0]}
    study = spdebayes.study(
        {"model": LINEAR, "study": {"n": [100, 1000], "replicates": 20, "sweep": sweep}}, "s"
    )
    assert command("s", "--tables", "t").exit_code == 0
    page = ReadPage(tmp_path / "s" / "report.html")
    assert page.lines[2].startswith("✓")
    assert sum(text.startswith("model.forward = ") for text in page.plots["rate"]) == 2
    assert [float(row["estimate"]) for row in read_csv(tmp_path / "t" / "slopes.csv")] == [
        slope.estimate for slope in study.slopes
    ]
    max((tmp_path / "s").rglob("0000-0*")).unlink()
    assert command("s", "--force").exit_code == 3
    page = ReadPage(tmp_path / "s" / "report.html")
    assert page.lines[2] == "✗ Incomplete" and "This study is not reliable" in page.plots["rate"]


@pytest.mark.filterwarnings("error")
def test_a_study_at_one_n_has_a_radius_and_no_slope(page_of):
    page = page_of(spdebayes.study({"model": LINEAR, "study": {"n": 100, "replicates": 20}}))
    assert "radius" in page.plots["rate"] and "slope" not in page.lines


def test_a_study_in_memory_needs_a_name_for_its_page(page_of):
    assert f"{linear_study().slope.estimate:.3f}".replace("-", "−") in page_of(linear_study()).lines
    with pytest.raises(spdebayes.InputError, match="name the page"):
        spdebayes.report(linear_study())


def test_a_diffusion_is_labelled_in_the_units_of_its_columns(page_of, tmp_path):
    rng, path = np.random.default_rng(0), [0.0]
    for shock in rng.standard_normal(1500):
        path.append(0.9 * path[-1] + shock)
    table = {"ps": 0.5 * np.arange(len(path)), "nm": np.array(path)}
    page = page_of(spdebayes.fit("diffusion", table, x="nm", time="ps"), tables=tmp_path)
    assert {"drift (nm / ps)", "σ (nm / √ps)", "free energy (kT)"} <= set(page.plots["curve"])
    assert {"series", "residuals"} <= set(page.plots) and "lag (ps)" in page.plots["relaxation"]
    lags = read_csv(tmp_path / "lags.csv")
    assert [float(row["step"]) for row in lags[:3]] == [0.5, 1.0, 2.0]
    first = {key: float(value) for key, value in lags[0].items()}
    assert abs(np.log(first["relaxation time"] * -np.log(0.9) / 0.5)) < 1.25 * np.log(
        first["upper"] / first["lower"]
    )
