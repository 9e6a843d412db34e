import math

import numpy as np
import pytest
from scipy import stats

from spdebayes.analysis.theory.exact import DistanceLaw, law_at_time, posterior_distance
from spdebayes.analysis.theory.risk import exact_risk, known_rate
from spdebayes.models.problem import GaussianLaw
from tests.model_n import case
from tests.models.contract import problem_of

ILL_POSED = {"kind": "linear", "n": 1e6, "prior": "k**-3", "forward": "1/k", "truth": "k**-1.5"}
HEAT = {"forward": "exp(-pi**2*k**2*0.01)"}


def test_linear_one_mode():
    given, expected = case("linear_one_mode")
    n, truth, information = given["n"], given["theta_star"], given["lam"]
    xbar = truth + given["xi"] / math.sqrt(n * information)
    problem = problem_of(
        {"kind": "linear", "n": n, "prior": [given["q"]], "noise": 1 / information, "xbar": xbar}
    )
    start = GaussianLaw(np.array([truth]), np.zeros(1))
    law, later = problem.exact(), law_at_time(problem.target(), start, given["t"])
    euler = law_at_time(problem.target(), start, 1e4, given["dt"])
    found = np.concatenate([law.mean, law.covariance, later.mean, later.covariance, euler.covariance])
    assert found == pytest.approx(list(expected.values()), rel=1e-12)


def test_the_euler_law_is_its_recursion():
    target = problem_of(ILL_POSED | {"n": 3, "modes": 3}).target()
    start, step = GaussianLaw(np.ones(3), np.full(3, 0.5)), 1.2
    mean, variance, decay = start.mean, start.covariance, 1 - step * target.mobility / target.variance
    for _ in range(3):
        mean = target.mean + decay * (mean - target.mean)
        variance = decay**2 * variance + 2 * step * target.mobility
    law = law_at_time(target, start, 3 * step, step)
    assert [*law.mean, *law.covariance] == pytest.approx([*mean, *variance])


def test_reference_quantiles():
    laws = {
        "quantile_two_modes": lambda given: (given["d"], given["s"]),
        "quantile_equal_modes": lambda given: ([given["d"]] * given["M"], [given["s"]] * given["M"]),
        "quantile_10000_modes": lambda given: (
            np.zeros(2 * given["N"]),
            np.repeat(np.arange(1.0, given["N"] + 1) ** -2, 2),
        ),
    }
    for name, terms in laws.items():
        given, expected = case(name)
        law = DistanceLaw(*map(np.array, terms(given)))
        assert law.radius(given["delta"]) == pytest.approx(expected["radius"], rel=1e-11)


@pytest.mark.parametrize("modes", [1, 2, 5, 100, 3000])
@pytest.mark.parametrize("noncentrality", [0, 1, 1e4])
def test_quantiles_of_chi_squares(modes, noncentrality):
    law = DistanceLaw(np.full(modes, math.sqrt(noncentrality / modes)), np.ones(modes))
    reference = stats.ncx2(modes, noncentrality) if noncentrality else stats.chi2(modes)
    for delta in (1 - 1e-6, 0.9, 0.5, 0.05, 1e-12, 1e-100):
        assert law.radius(delta) ** 2 == pytest.approx(reference.isf(delta), rel=1e-8)


def test_a_dense_law_with_weights_against_draws():
    rng, count = np.random.default_rng(0), 200_000
    root, mean, centre = rng.normal(size=(4, 3)), rng.normal(size=4), rng.normal(size=4)
    law = DistanceLaw.of(GaussianLaw(mean, root @ root.T), centre, omitted=2.0, sobolev=1)
    squares = (((mean + rng.normal(size=(count, 3)) @ root.T - centre) * [1, 2, 3, 4]) ** 2).sum(1) + 2
    assert abs(np.mean(squares > law.radius(0.1) ** 2) - 0.1) < 4.5 * math.sqrt(0.09 / count)
    for p, moment in zip((2, 4, 8), law.moments((2, 4, 8)), strict=True):
        assert abs(np.mean(squares ** (p // 2)) - moment**p) < 4.5 * stats.sem(squares ** (p // 2))


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_the_law_does_not_depend_on_the_unit(unit):
    offset, variance = np.array([0.5, -1]), np.array([1, 0.25])
    law, scaled = DistanceLaw(offset, variance), DistanceLaw(unit * offset, unit**2 * variance)
    assert (scaled.radius(0.05) / unit, scaled.moment(8) / unit) == pytest.approx(
        (law.radius(0.05), law.moment(8))
    )


def test_a_law_without_spread():
    assert DistanceLaw(np.array([3.0]), np.zeros(1), 16.0).radius(0.05) == 5
    assert DistanceLaw(np.zeros(1), np.zeros(1)).radius(0.05) == 0


def test_omitted_modes_restore_the_exact_radius():
    model = {
        "kind": "linear",
        "n": 1000,
        "prior": "k**-2",
        "noise": "k**-2",
        "truth": "k**-2",
        "xbar": "k**-2",
    }
    few, many = (
        posterior_distance(problem_of(model | {"modes": modes})).radius(0.05) for modes in (64, 20000)
    )
    assert few == pytest.approx(many, rel=2e-7)


@pytest.mark.parametrize(("name", "keys"), [("risk_mildly_ill_posed", {}), ("risk_heat_equation", HEAT)])
def test_reference_risks(name, keys):
    given, expected = case(name)
    prior = np.arange(1.0, given["M"] + 1) ** (-1 - 2 * given["alpha"])
    risk = exact_risk(problem_of(ILL_POSED | keys | {"prior": prior, "n": given["n"]}))
    assert risk.to_dict() == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize(
    ("keys", "exponent"),
    [
        ({}, -1 / 5),
        ({"truth": "sin(k)*k**-1.5", "prior": "k**-5"}, -1 / 7),
        ({"prior": "n**(2/5)*k**-5"}, -1 / 5),
        ({"prior": "k**-2"}, -1 / 8),
        ({"forward": 1}, -1 / 3),
        ({"forward": 1, "noise": "k**-3"}, -1 / 2),
    ],
)
def test_known_rates_are_the_slopes_of_the_exact_risk(keys, exponent):
    early, late = (problem_of(ILL_POSED | keys | {"n": n, "modes": 4000}) for n in (1e9, 1e11))
    assert known_rate(early).exponent == pytest.approx(exponent, abs=1e-5)
    assert math.log10(exact_risk(late).rms / exact_risk(early).rms) / 2 == pytest.approx(exponent, abs=0.005)


def test_the_heat_equation_has_a_logarithmic_rate():
    assert known_rate(problem_of(ILL_POSED | HEAT)).to_dict() == {
        "regime": "severely ill-posed",
        "base": "ln n",
        "exponent": -0.5,
    }
    assert known_rate(problem_of(ILL_POSED | {"prior": "exp(-k)"})) is None
    assert known_rate(problem_of(ILL_POSED | {"forward": "(k%2)/k"})) is None
