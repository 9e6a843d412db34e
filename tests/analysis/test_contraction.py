import math
from dataclasses import replace

import numpy as np
import pytest
from scipy import integrate, stats

from spdebayes.analysis.theory.contraction import (
    drift_of,
    printed_strong,
    printed_weak,
    radius_bound,
    strong_drift,
    weak_drift,
)
from spdebayes.analysis.theory.drift import StrongDrift
from spdebayes.analysis.theory.exact import posterior_distance
from spdebayes.analysis.theory.profiles import psi_fault, w3_fault, w4_limit, zeta_fault
from spdebayes.models.constants import ONE, Constants, Profile, bounds_settings, constants_of
from tests.model_n import case
from tests.models.contract import problem_of
from tests.quadrature import log_likelihood, marginals


def power(exponent):
    return Profile(f"r**{exponent}", lambda r: r**exponent)


def constants(given, **keys):
    shared = {key: given[key] for key in ("mu", "B", "eps", "eps1", "eps2") if key in given}
    return Constants(n=given["n"], trace=given["T"], norm=given["q"], **shared, **keys)


def strong(given):
    return StrongDrift(n=given["n"], trace=given["T"], norm=given["q"], m=given["m"], beta=given["beta"])


def test_theorem31_printed():
    given, expected = case("theorem31_printed")
    assert printed_strong(constants(given), given["delta"], given["c"]) == pytest.approx(expected["radius"])
    assert printed_strong(constants(given, eps1=0.17), given["delta"], given["c"]) is None


def test_moment_bounds():
    given, expected = case("moment_bounds")
    drift = strong_drift(constants(given, truth_norm=given["theta_norm"]))
    found = {"m": drift.m, "beta": drift.beta} | {f"z_{p}": drift.moment(p) for p in (2, 4, 8)}
    assert found == pytest.approx(expected, rel=1e-12)


def test_theorem31_markov_and_closed_form():
    given, expected = case("theorem31_markov_and_closed_form")
    radius, p = strong(given).markov(given["delta"])
    assert radius == pytest.approx(expected["markov_radius"], rel=1e-12)
    assert p == pytest.approx(expected["best_p"], rel=1e-6)
    assert strong(given).closed_form(given["delta"]) == pytest.approx(
        expected["closed_form_radius"], rel=1e-12
    )


@pytest.mark.parametrize("name", ["theorem31_radial", "theorem32_radial"])
def test_radial(name):
    given, expected = case(name)
    if "m" in given:
        drift = strong(given)
    else:
        psi = Profile("", lambda r: r**4 / (given["S"] + r**2))
        drift = weak_drift(constants(given, psi=psi, truth_norm=given["B_plus_theta_norm"]))
    edge = drift.balance(2)
    found = {"R0": edge, "W": drift.deficit(edge), "radius": drift.radial(given["delta"])}
    assert found == pytest.approx(expected, rel=1e-11)


def test_finite_time_moment():
    given, expected = case("finite_time_moment")
    arguments = given["p"], given["z0"], np.array([given["t"]])
    assert strong(given).moment_envelope(*arguments) == pytest.approx([expected["closed_form"]], rel=1e-12)
    assert strong(given).moment_path(*arguments) == pytest.approx([expected["ode"]], rel=1e-6)


@pytest.mark.parametrize("start", [0.0, 0.1, 30.0])
def test_the_weak_moment_path_solves_its_equation(start):
    drift = weak_drift(constants({"n": 100, "T": 1.5, "q": 1, "eps": 0.1}, psi=power(4), truth_norm=1))
    times = np.array([0, 0.01, 1, 10, 1e3])

    def slope(_, square):
        return -2 * (drift.phi(np.sqrt(square)) - drift.diffusion(4))

    solved = integrate.solve_ivp(slope, (0, 1e3), [start**2], "LSODA", times, rtol=1e-10, atol=1e-14)
    assert drift.moment_path(4, start, times) == pytest.approx(np.sqrt(solved.y[0]), rel=1e-4)


def test_theorem32_printed():
    given, expected = case("theorem32_printed")
    of = constants(given, psi=power(4), zeta=power(1))
    found = {"root_7": printed_weak(of, -math.log(given["delta"])), "root_40": printed_weak(of, given["p"])}
    assert found == pytest.approx(expected, rel=1e-12)


def test_theorem32_counterexample_and_its_repair():
    given, expected = case("theorem32_counterexample")
    problem = problem_of({"kind": "linear", "n": given["n"], "prior": [1.0], "truth": 0, "xbar": 0})
    of = replace(problem.constants(None), psi=power(2), eps=0.0)
    root, law = printed_weak(of, -math.log(given["delta"])), posterior_distance(problem)
    assert root == pytest.approx(expected["root_7"], rel=1e-12)
    assert law.radius(expected["true_mass"]) == pytest.approx(root, rel=1e-10)
    assert root < law.radius(given["delta"]) < weak_drift(of).radial(given["delta"])


def test_corollary51():
    given, expected = case("corollary51")
    model = {"kind": "linear", "n": given["n"], "prior": "k**-2", "truth": "k**-2", "modes": 5}
    of = problem_of(model | {"noise": f"k**-2/{given['c']}"}).constants(given["delta"])
    found = {"eps2": of.eps2, "radius": strong_drift(of).closed_form(given["delta"])}
    assert found == pytest.approx(expected, rel=1e-9)


def test_bounds_lie_above_the_exact_values_of_random_linear_problems():
    rng = np.random.default_rng(0)
    for seed in range(60):
        modes, delta = rng.integers(1, 30), 10 ** rng.uniform(-8, -0.3)
        spectra = {key: 10 ** rng.uniform(-1.5, 1, modes) for key in ("prior", "noise", "forward")}
        truth = rng.normal(size=modes) * 10 ** rng.uniform(-2, 3)
        gibbs = {"potential": {"scale": 10 ** rng.uniform(-1, 2)}} if seed % 2 else {}
        problem = problem_of(
            {"kind": "linear", "n": 10 ** rng.uniform(0, 6), "truth": truth} | spectra | gibbs
        )
        drift, law = drift_of(problem.constants(None)), posterior_distance(problem)
        assert law.radius(delta) < drift.radial(delta) < min(drift.closed_form(delta), drift.markov(delta)[0])
        assert all(law.moment(p) <= drift.moment(p) * (1 + 1e-12) for p in (2, 4, 8))


def test_the_second_moment_bound_is_an_equality_with_equal_curvatures_and_no_noise():
    problem = problem_of(
        {"kind": "linear", "n": 50, "prior": "k**-2", "noise": "k**-2", "truth": 0, "xbar": 0}
    )
    assert drift_of(problem.constants(None)).moment(2) == pytest.approx(posterior_distance(problem).moment(2))


MODELS = [
    {"kind": "linear", "forward": "1+1/k", "noise": "k**-4", "truth": "k**-2"},
    {"kind": "logcosh", "a": 0.5, "b": "2/k", "truth": "0.3*k**-3"},
    {"kind": "quartic", "a": "k**-2", "mu": 2, "truth": "k**-2"},
    {"kind": "phase-retrieval", "a": "k**-2", "mu": 2},
]


def small(model):
    return problem_of(model | {"n": 400, "prior": [1, 1 / 16, 1 / 81]})


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("gibbs", [None, 1, 1.5, 2, 3, 5])
def test_the_stated_constants_satisfy_the_drift_inequality(model, gibbs):
    problem = small(model | {"potential": gibbs and {"scale": 30, "power": gibbs}})
    rng, prior = np.random.default_rng(0), problem.prior_variance[:, None]
    h = rng.standard_normal((3, 4000)) * 10 ** rng.uniform(-3, 1, (3, 4000))
    x = problem.truth[:, None] + h
    slope = (log_likelihood(problem, x + 1e-6) - log_likelihood(problem, x - 1e-6)) / 2e-6
    pull = 30 * gibbs * np.linalg.norm(x, axis=0) ** (gibbs - 2) * x if gibbs else 0
    force = (prior * (slope - pull) - x) / problem.n
    assert np.all(
        (h * force).sum(0) <= 1e-9 - drift_of(problem.constants(None)).phi(np.linalg.norm(h, axis=0))
    )


@pytest.mark.parametrize("model", MODELS)
def test_the_gradient_error_exceeds_its_constant_at_most_delta_of_the_time(model):
    problem, rng, count, delta = small(model), np.random.default_rng(0), 400, 0.2
    key = "eps" if problem.constants(delta).psi else "eps2"
    errors = [getattr(problem.redraw(rng).constants(None), key) for _ in range(count)]
    exceeded = np.sum(np.array(errors) > getattr(problem.constants(delta), key))
    low, high = stats.binom.interval(1 - 1e-5, count, delta)
    assert exceeded <= high
    assert exceeded >= low or model["kind"] != "phase-retrieval"  # whose constant is the exact quantile


@pytest.mark.parametrize("model", MODELS[1:])
def test_bounds_lie_above_quadrature_for_nonlinear_models(model):
    problem, rng = small(model), np.random.default_rng(0)
    draws = [rng.choice(x, 20000, p=weights) for x, weights in zip(*marginals(problem), strict=True)]
    distance = np.linalg.norm(np.transpose(draws) - problem.truth, axis=1)
    bound, reason = radius_bound(constants_of(problem, bounds_settings({"delta": 0.1}), realised=True), 0.1)
    assert reason is None
    assert np.quantile(distance, 0.9) < bound
    assert all(
        np.mean(distance**p) ** (1 / p) < drift_of(problem.constants(None)).moment(p) for p in (2, 4, 8)
    )


@pytest.mark.parametrize(("kind", "exponent"), [("quartic", -1 / 6), ("phase-retrieval", -1 / 4)])
def test_the_weak_bounds_have_their_rates(kind, exponent):
    model = {"kind": kind, "prior": "k**-4", "a": "k**-2", "modes": 20}
    first, second = (
        radius_bound(constants_of(problem_of(model | {"n": n}), bounds_settings({})), 0.05)[0]
        for n in (1e14, 1e16)
    )
    assert math.log10(second / first) / 2 == pytest.approx(exponent, abs=0.003)


@pytest.mark.parametrize("alpha", [1.2, 1.7, math.sqrt(3), 2, 2.5, 3, 4])
@pytest.mark.parametrize("gamma", [0, 0.5, 1, 2])
def test_w3_for_powers(alpha, gamma):
    holds = alpha >= gamma + 1 and alpha**2 + 1e-12 >= 3 + gamma * (gamma - 1)
    assert (w3_fault(power(alpha), power(gamma)) is None) == holds


def test_rounding_in_a_formula_refutes_nothing_and_a_kink_does():
    for smooth in (lambda r: r**2 - np.log(1 + r**2), lambda r: np.cosh(r) - 1, lambda r: r**4 / (2 + r**2)):
        assert psi_fault(Profile("", smooth)) is None
        assert w3_fault(Profile("", smooth), ONE) is None
    assert "not convex" in psi_fault(Profile("", lambda r: np.minimum(r**4, 2 * r**2)))
    assert "not convex" in psi_fault(power(0.5))
    assert "decreases" in zeta_fault(Profile("", lambda r: 1 / (1 + r)))


def test_w4_limits():
    assert w4_limit(Profile("", lambda r: r**4 / (3 + 2 * r**2)), power(1)) == pytest.approx(0.5)
    assert w4_limit(power(4), power(1)) == w4_limit(Profile("", np.expm1), ONE) == math.inf
    assert w4_limit(power(2), power(1.5)) == 0


def test_without_jensen_there_is_a_radius_but_no_moment_bound():
    drift = weak_drift(constants({"n": 1000, "T": 1, "q": 1, "eps": 0.01}, psi=power(1.5), truth_norm=0))
    assert (drift.moment(4), drift.markov(0.05)) == (None, None)
    assert drift.radial(0.05) > drift.balance(2) > 0
