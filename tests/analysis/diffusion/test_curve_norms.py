from pathlib import Path

import numpy as np
import pytest
from scipy import integrate

from spdebayes import InputError, run, study
from spdebayes.analysis.diffusion import spectral_estimate
from spdebayes.analysis.diffusion.curve_norms import norms
from spdebayes.analysis.diffusion.spectral_estimator import most_terms
from spdebayes.io.spec import load_spec
from spdebayes.models import from_spec

MODEL = {
    "kind": "diffusion",
    "n": 2000,
    "dt": 0.2,
    "walls": [1, 3],
    "sigma": "1 + 0.1*x",
    "drift": "2 - x",
    "modes": 8,
}


def _problem(**changes):
    return from_spec(load_spec({"model": MODEL | changes}))


@pytest.fixture(scope="module")
def problem():
    return _problem()


def test_distances_are_integrals_over_the_window_in_the_units_of_the_data(problem):
    sigma, drift = norms(problem, (0.25, 0.5))
    # With every coefficient 0, sigma is 1 and there is no drift.
    theta = np.zeros((1, problem.fields.dimension))
    expected = integrate.quad(lambda x: ((1 + 0.1 * x) ** 2 - 1) ** 2, 1.5, 2)[0]
    assert np.sum(sigma.residuals(theta) ** 2) == pytest.approx(expected)
    assert np.sum(drift.residuals(theta) ** 2) == pytest.approx(0.5**3 / 3)


def test_the_rival_has_the_least_error_of_any_number_of_terms(problem):
    x, errors = np.linspace(1.2, 2.8, 2001), []
    for terms in range(2, most_terms(2001) + 1):
        found = spectral_estimate(problem.series.x, 0.2, terms=terms, interval=(1, 3), x=x)
        gaps = np.array([found.sigma_squared - (1 + 0.1 * x) ** 2, found.drift - (2 - x)])
        errors.append(np.sqrt(np.trapezoid(gaps**2, x)))
    assert [norm.rival_error() for norm in norms(problem)] == pytest.approx(np.min(errors, 0), rel=1e-2)


def test_rates_are_given_only_where_the_theorem_applies(problem):
    assert [norm.exponent for norm in norms(problem)] == pytest.approx([-2 / 7, -1 / 7])
    assert [norm.exponent for norm in norms(_problem(smoothness=3))] == pytest.approx([-1 / 3, -2 / 9])
    assert [norm.exponent for norm in norms(_problem(smoothness=1.5))] == [None, None]
    assert [(norm.name, norm.exponent) for norm in norms(_problem(known_sigma="1 + 0.1*x"))] == [
        ("drift", None)
    ]


def test_a_circle_has_no_rival():
    circle = _problem(walls=None, period=2, sigma=1, drift="sin(pi*x)")
    assert [norm.rival for norm in norms(circle)] == [None, None]


@pytest.mark.parametrize("window", [(0.9, 0.1), (1.2, 2.8), (0.1,)])
def test_a_bad_window_is_refused(problem, window):
    with pytest.raises(InputError, match=r"study\.window"):
        norms(problem, window)


def test_the_example_study_contracts_in_both_norms_beside_the_rates_and_the_rival():
    smaller = {"study.n": [1000, 100_000], "study.replicates": 5, "study.delta": 0.4, "model.modes": 16}
    found = study(load_spec(Path(__file__).parents[3] / "examples/diffusion_study.toml", smaller))
    assert found.converged
    assert [slope.norm for slope in found.slopes] == ["sigma^2", "drift"]
    assert [slope.rate for slope in found.slopes] == pytest.approx([-2 / 7, -1 / 7])
    for slope in found.slopes:
        few, many = found.rows_of(slope)
        assert many.estimate < few.estimate
        assert 0 < many.rival_error < np.inf


def test_on_a_double_well_the_posterior_mean_of_the_drift_beats_the_rival():
    well = {"sigma": "1 + 0.3*sin(2*pi*x)", "drift": "-300*(x - 0.2)*(x - 0.5)*(x - 0.8)"}
    found = run({"model": {"kind": "diffusion", "n": 100_000, "dt": 0.04, **well}})
    drift = norms(found.problem())[1]
    assert np.linalg.norm(drift.residuals(found.subsample()).mean(0)) < drift.rival_error()
