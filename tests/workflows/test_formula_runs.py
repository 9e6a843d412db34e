"""What can be done with the run of a formula: pages, plots, the evidence, resuming and ArviZ."""

import signal
import warnings
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import special, stats

import spdebayes
from spdebayes import plots
from spdebayes.analysis import goodness
from spdebayes.analysis.credible import Credible
from spdebayes.analysis.laplace_error.error import laplace_error
from spdebayes.analysis.term_views import noise_views
from spdebayes.engine.samplers.whitened import Whitened
from spdebayes.models.function_data import Data
from spdebayes.models.likelihoods import likelihood_class
from tests.pages import ReadPage, read_csv
from tests.runs import assert_same

ODD = r"$\frac$ <b>"
PLAIN = {"uneven": False, "adaptive": False, "warped": False, "drift": False}


def spec_of(table, formula, kind="regression", sampler=None, **model):
    family = {"family": "gaussian"} if kind == "regression" else {}
    model = {"kind": kind, "formula": formula, "data": table} | PLAIN | family | model
    return {"model": model, "sampler": sampler or {"ess": 500}}


def line(rows=40):
    rng = np.random.default_rng(0)
    x = rng.uniform(2, 5, rows)
    return {"x": x, "y": 10 + 3 * x + rng.standard_normal(rows)}


@cache
def mixed():
    rng, rows = np.random.default_rng(0), 240
    days, level, member = rng.integers(0, 3000, rows), rng.integers(0, 2, rows), rng.integers(0, 8, rows)
    slope, effects = rng.standard_normal(rows), rng.standard_normal((2, 8))
    y = np.sin(days / 500) + 2 * level + effects[0, member] + effects[1, member] * slope
    table = {
        "day": np.datetime64("2001-01-01") + days,
        "g": np.array([ODD, "b"])[level],
        "mean": slope,
        "id": member,
        "y": y + 0.2 * rng.standard_normal(rows),
    }
    return table, effects, spdebayes.run(spec_of(table, "y ~ s(day, by=g) + g + mean + (mean | id)", modes=6))


def test_the_page_of_a_formula_has_its_terms_and_nothing_of_the_theory(tmp_path):
    table, effects, run = mixed()
    page = ReadPage(spdebayes.report(run, tmp_path / "page.html", tables=tmp_path).page)
    assert list(page.plots) == [*(f"term-{k}" for k in range(1, 5)), "residuals", "hyperparameters", "traces"]
    assert not any(word in page.text for word in ("radius", "meshes", "Modes"))
    assert "b" not in page.tags and {f"g = {ODD}", "2004", "effect on y"} <= set(page.plots["term-1"])
    assert ODD in page.plots["term-2"] and "correlation_mean_id" in page.plots["hyperparameters"]
    assert "distance" not in page.plots["traces"]

    def column(name, key):
        return np.array([float(row[key]) for row in read_csv(tmp_path / f"{name}.csv")])

    assert read_csv(tmp_path / "term-1.csv")[0]["day"].startswith(str(table["day"].min()))
    assert abs(column("term-2", "mean")[1] - 2) < 0.5 and column("term-2", "sd")[1] < 0.1
    assert column("term-3", "mean (column)").max() == table["mean"].max()
    for found, true in zip(column("term-4", "mean").reshape(2, 8), effects, strict=True):
        assert np.std(found - true) < 0.15
    assert np.array_equal(column("residuals", "observed"), table["y"])


def test_thousands_of_levels_are_drawn_as_a_few_ranks():
    rng, member = np.random.default_rng(0), np.repeat(np.arange(1000), 2)
    table = {"id": member, "y": rng.standard_normal(1000)[member] + rng.standard_normal(2000)}
    sampler = {"ess": 100, "chains": 16}
    (ax,) = plots.curve(spdebayes.run(spec_of(table, "y ~ (1 | id)", sampler=sampler, noise=1.0))).axes
    means = ax.lines[0].get_xdata()
    assert len(means) == 300 and np.all(np.diff(means) <= 0) and "300 of 1,000" in ax.get_ylabel()


def test_doses_get_a_logarithmic_axis_and_uneven_noise_its_own_curve():
    rng = np.random.default_rng(0)
    dose = 10 ** rng.uniform(-2, 3, 300)
    table = {"dose": dose, "y": np.log(dose) + 0.2 * dose**0.2 * rng.standard_normal(300)}
    run = spdebayes.run(spec_of(table, "y ~ s(dose)", uneven=None, warped=None))
    assert plots.curve(run).axes[0].get_xscale() == plots.noise(run).axes[0].get_xscale() == "log"
    (view,) = noise_views(Credible(run))
    band = view.panels[0].band
    assert (
        np.all(np.abs(band.mean - 0.2 * band.x**0.2) < 4.5 * band.sd) and np.median(band.sd / band.mean) < 0.2
    )


def test_r_squared_is_close_to_that_of_least_squares_with_few_draws_or_many(monkeypatch):
    table = line(400)
    credible = Credible(spdebayes.run(spec_of(table, "y ~ x")))
    found = goodness.r_squared(credible)
    assert found.lower < np.corrcoef(table["x"], table["y"])[0, 1] ** 2 < found.upper < found.lower + 0.05
    monkeypatch.setattr(goodness, "_MOST_VALUES", 400 * 200)
    brief = goodness.r_squared(credible)
    assert brief.upper - brief.lower == pytest.approx(found.upper - found.lower, rel=0.3)


@pytest.mark.parametrize("trials", [1, 30, 5000])
@pytest.mark.parametrize("family", ["binomial", "beta-binomial", "poisson", "negative-binomial"])
def test_a_count_s_distribution_function_adds_up_its_probabilities(family, trials):
    likelihood = likelihood_class("binary" if family.startswith("b") else "counts", family)(None)
    y = np.arange(trials + 1.0)
    data, response = Data(y[:, None], y, np.full(len(y), float(trials))), np.full(len(y), 0.3)
    logs = likelihood.rows(data, response, {"dispersion": 0.2}, np.random.default_rng(0))[0]
    assert likelihood.cdf(data, y, response, {"dispersion": 0.2}) == pytest.approx(
        np.exp(logs).cumsum(), abs=1e-3
    )


def test_the_residuals_of_binary_rows_are_standard_normal():
    rng = np.random.default_rng(0)
    x = rng.standard_normal(1000)
    run = spdebayes.run(
        spec_of({"x": x, "y": 1.0 * (rng.random(1000) < special.expit(x - 1))}, "y ~ x", "binary")
    )
    assert stats.kstest(goodness.row_residuals(run).residual, "norm").pvalue > 1e-4
    assert len(plots.residuals(run).axes) == 3


@pytest.mark.parametrize("noise", [1.3, {"median": 2.0, "spread": 0.5}])
def test_the_evidence_of_a_linear_model_matches_its_closed_form(noise):
    x, y = (table := line()).values()
    z = (x - x.mean()) / x.std()
    prior = (5 * y.std()) ** 2 * (1 + np.outer(z, z))

    def given(sd):
        return stats.multivariate_normal.logpdf(y - y.mean(), cov=prior + sd**2 * np.eye(len(y)))

    found = spdebayes.laplace(spdebayes.run(spec_of(table, "y ~ x", noise=noise)))
    scores = np.linspace(-5, 5, 101)
    integrand = [given(2 * np.exp(0.5 * score)) + stats.norm.logpdf(score) for score in scores]
    exact = given(noise) if noise == 1.3 else special.logsumexp(integrand, b=0.1)
    assert found.reliable and found.kl.estimate == 0
    assert abs(found.log_evidence.estimate - exact) < 4.5 * found.log_evidence.se + 1e-8 < 0.1


def test_a_held_dispersion_gives_the_posterior_and_the_evidence_of_a_fixed_one():
    rng = np.random.default_rng(0)
    table = {"x": rng.random(60), "y": rng.negative_binomial(2, 0.3, 60)}
    free, fixed = (
        spdebayes.run(spec_of(table, "y ~ x", "counts", family="negative-binomial", dispersion=dispersion))
        for dispersion in ({"median": 0.2}, 0.9)
    )
    held = laplace_error(free.problem(), None, draws=4096, target=free.problem().given({"dispersion": 0.9}))
    found = spdebayes.laplace(fixed, draws=4096)
    assert held.map == pytest.approx(found.map, abs=1e-4)
    for one, other in ((held.log_evidence, found.log_evidence), (held.kl, found.kl)):
        assert abs(one.estimate - other.estimate) < 4.5 * np.hypot(one.se, other.se) < 0.05


def test_the_evidence_of_a_density_is_that_of_the_points_given_their_number():
    x = np.random.default_rng(0).beta(2, 3, 50)
    spec = spec_of({"x": x}, "~ s(x)", "density", window=[0, 1], amplitude=1e-4, length=0.3)
    found = spdebayes.laplace(spdebayes.run(spec)).log_evidence
    # With so small an amplitude the log density is a parabola, whose two coefficients have sds 4 and 1.
    z, nodes = ((values - x.mean()) / x.std() for values in (x, np.arange(0.0025, 1, 0.005)))
    a, b = (axis.ravel() for axis in np.meshgrid(*[np.arange(-2, 2, 0.04)] * 2))
    normaliser = special.logsumexp(np.outer(a, nodes) + np.outer(b, nodes**2), axis=1, b=0.005)
    logs = (
        a * z.sum()
        + b * (z @ z)
        - len(x) * normaliser
        + stats.norm.logpdf(a, 0, 4)
        + stats.norm.logpdf(b, 0, 1)
    )
    assert abs(found.estimate - special.logsumexp(logs, b=0.04**2)) < 4.5 * found.se + 0.005 < 0.1


@pytest.mark.parametrize("method", ["_begin", "advance"])
def test_an_interrupted_run_resumes_to_the_draws_of_an_unbroken_one(method, tmp_path, monkeypatch):
    def spec(draws):
        return spec_of(line(), "y ~ s(x)", sampler={"chains": 16, "draws": draws})

    original = getattr(Whitened, method)

    def interrupted(*arguments):
        original(*arguments)
        signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Whitened, method, interrupted)
        spdebayes.run(spec(100), tmp_path / "run.h5")
    assert not spdebayes.load(tmp_path / "run.h5").record.finished
    assert_same(spdebayes.resume(tmp_path / "run.h5"), spdebayes.run(spec(100)))
    assert_same(spdebayes.resume(tmp_path / "run.h5", draws=300), spdebayes.run(spec(300)))
    analysis = spdebayes.analyze(tmp_path / "run.h5")
    assert analysis.converged and "nan" not in str(analysis).lower()
    assert spdebayes.laplace(tmp_path / "run.h5").reliable


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_arviz_gets_the_rows_in_the_order_of_the_table():
    import arviz

    table = line(60)
    table["y"][7] += 5
    run = spdebayes.run(spec_of(table, "y ~ x", order="x", memory=0.05))
    assert run.problem().data.order is not None
    tree = run.to_datatree(draws=1000)
    assert np.array_equal(tree["observed_data"]["y"], table["y"])
    assert tree["log_likelihood"]["y"].mean(("chain", "draw")).values.argmin() == 7
    assert np.corrcoef(tree["posterior_predictive"]["y"].mean(("chain", "draw")), table["x"])[0, 1] > 0.99
    assert goodness.row_residuals(run).residual.argmax() == 7
    tree = arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree
    with warnings.catch_warnings(action="ignore"):  # of the outlier
        assert np.argmax(np.asarray(arviz.loo(tree, pointwise=True).pareto_k)) == 7


def test_what_needs_a_series_prior_or_a_truth_refuses_a_formula():
    spec = spec_of(line(), "y ~ x")
    for verb in (spdebayes.bounds, spdebayes.study):
        with pytest.raises(spdebayes.InputError, match="needs a series prior"):
            verb(spec | {"study": {"n": 100}})
    run = spdebayes.run(spec | {"bounds": {"mu": 1.0, "eps2": 0.1}})
    assert spdebayes.analyze(run).radius.bound is None and "nan" not in str(spdebayes.analyze(run))
    with pytest.raises(spdebayes.InputError, match="observed Hessian"):
        spdebayes.laplace(run, "fisher")
    with pytest.raises(spdebayes.InputError, match="same in every row"):
        plots.noise(run)
    for plot in (plots.terms, plots.noise, plots.residuals):
        with pytest.raises(spdebayes.UnreliableError):
            plot(replace(run, converged=False))
