import numpy as np
import pytest

import spdebayes
from spdebayes.core.errors import InputError
from spdebayes.fitting.rounding import heaping
from tests.hard_cases import CASES, GRID, outcome, series, sine

BRIEF = {"overrides": {"sampler.ess": 200, "sampler.chains": 16}}


def chosen(kind="regression", **keys):
    fit = spdebayes.fit(kind, **keys, **BRIEF)
    assert fit.reliable, fit
    return fit, fit.run.problem().settings


@pytest.mark.parametrize("name", CASES)
def test_a_hard_case_is_found(name):
    """One data set may exceed the limit that `validation.hard_fits` sets for the median of ten."""
    found = outcome(CASES[name](np.random.default_rng(0)), **BRIEF)
    assert found.reliable and found.error < 1.5 and found.typical < 2.5


@pytest.mark.parametrize("has_ties", [False, True])
def test_sorting_or_shuffling_independent_rows_changes_no_digit(has_ties):
    rng = np.random.default_rng(1)
    x = rng.integers(0, 30, 300) / 30 if has_ties else rng.random(300)
    y = sine(x) + rng.standard_normal(300)
    orders = [np.arange(300), rng.permutation(300), np.argsort(-y), np.lexsort((y, x))]
    first, *others = (chosen(x=x[order], y=y[order], at=GRID)[0] for order in orders)
    for other in others:
        assert other.notes == first.notes == ()
        np.testing.assert_array_equal(other.band.upper, first.band.upper)


def test_a_straight_line_is_extrapolated_as_one():
    rng = np.random.default_rng(2)
    x, far = rng.random(400), np.array([-0.5, 1.5])
    y = 2 + 3 * x + rng.normal(0, 0.3, 400)
    band = chosen(x=x, y=y)[0].predict(far)
    assert np.all(np.abs(band.mean - np.polyval(np.polyfit(x, y, 1), far)) < 0.1)
    assert np.all(band.upper - band.lower < 1.5)


@pytest.mark.parametrize(
    ("family", "noise"),
    [
        ("student", lambda rng, mean: mean + 0.3 * rng.standard_t(2.5, len(mean))),
        ("gamma", lambda rng, mean: rng.gamma(2, np.exp(mean) / 2)),
        ("lognormal", lambda rng, mean: rng.lognormal(mean, 1)),
        ("gaussian", lambda rng, mean: mean + rng.exponential(1, len(mean))),
    ],
)
def test_the_family_is_that_of_the_data_and_a_skew_is_never_student(family, noise):
    rng = np.random.default_rng(3)
    x = rng.random(1500)
    fit, _ = chosen(x=x, y=noise(rng, sine(x)))
    assert fit.family == family and any(family in note for note in fit.notes) == (family != "gaussian")


def test_a_family_that_cannot_describe_the_data_is_a_finding():
    rng = np.random.default_rng(4)
    y = rng.poisson(20 * rng.gamma(2, 1 / 2, 400))
    fit = spdebayes.fit("counts", x=rng.integers(0, 10, 400), y=y, family="poisson", **BRIEF)
    assert "overdispersed" in fit.findings[0]


def test_clustered_rows_widen_the_band_by_the_design_effect():
    """Clusters of 10 rows, each with one x, whose counts share half their variance: an effect of 5.5."""
    rng = np.random.default_rng(5)
    x, shared = np.repeat(rng.random(300), 10), np.repeat(rng.poisson(5, 300), 10)
    table = {"x": x, "y": shared + rng.poisson(5, 3000)}
    fits = [chosen("counts", data=table, formula="y ~ x", correlated=given)[0] for given in (None, False)]
    assert "widened" in " ".join(fits[0].notes)
    assert 0.7 < fits[0].coefficients[1].sd / fits[1].coefficients[1].sd / np.sqrt(5.5) < 1.3


def test_a_resolved_spec_gives_the_same_model_from_a_shuffled_table():
    rng = np.random.default_rng(6)
    x, order = np.linspace(0, 1, 400), rng.permutation(400)
    table = {"x": x[order], "y": (sine(x) + 0.3 * series(rng, 400, 0.8))[order]}
    fit, settings = chosen(data=table, x="x", y="y")
    again = spdebayes.run({"model": fit.run.spec.model | {"data": table}}, **BRIEF).problem()
    assert settings.memory and again.settings.memory
    assert again.approximation().log_evidence == pytest.approx(
        fit.run.problem().approximation().log_evidence, abs=0.2
    )


def test_heaped_values_are_taken_at_the_step_of_their_heaps():
    rng = np.random.default_rng(7)
    values = rng.normal(100, 20, 3000)
    assert heaping(np.round(values)) == 1 and heaping(values) == 0
    assert heaping(np.where(rng.random(3000) < 0.85, 10 * np.round(values / 10), np.round(values, 1))) == 10


def test_a_hyperparameter_is_fixed_by_its_name_and_a_wrong_name_is_refused():
    rng = np.random.default_rng(8)
    table = {name: rng.random(100) for name in "aby"}
    fit = spdebayes.fit(
        "regression", table, formula="y ~ s(a) + s(b)", overrides={"model.priors.length_a": 0.3}
    )
    assert {"length_b"} == {name for name in fit.run.hyperparameter_names if "length" in name}
    with pytest.raises(InputError, match="did you mean 'length_"):
        spdebayes.fit(
            "regression", table, formula="y ~ s(a) + s(b)", overrides={"model.priors.length_c": 0.3}
        )


def test_uneven_noise_is_given_at_its_geometric_mean():
    rng = np.random.default_rng(9)
    x = rng.random(2000)
    sd = 0.05 + x**2
    fit, settings = chosen(x=x, y=sine(x) + sd * rng.standard_normal(2000))
    (noise,) = (row for row in fit.hyperparameters if row.name == "noise")
    # The standard error of ln sd is 1 / sqrt(2 n).
    assert settings.uneven and abs(np.log(noise.median) - np.log(sd).mean()) < 4.5 / np.sqrt(4000)
    assert 0.7 < np.log(noise.upper / noise.lower) / (2 * 1.96 / np.sqrt(4000)) < 1.3
