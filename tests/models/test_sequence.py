import math

import numpy as np
import pytest
from scipy import special, stats

import spdebayes
from spdebayes.core.errors import InputError
from spdebayes.core.settings import plain
from spdebayes.models import build
from spdebayes.models.infinite_sums import beyond
from spdebayes.models.problem import Source
from tests.model_n import case
from tests.models.contract import Contract, negative_log_density, problem_of
from tests.quadrature import definition, marginals

LINEAR = {"kind": "linear", "n": 1000, "prior": "k**-2", "noise": "k**-2", "truth": "k**-2"}
LOGCOSH = {"kind": "logcosh", "n": 500, "prior": "k**-2", "b": "2*k**(-2/3)", "truth": "0.5*(-1)**k/k**2"}
FLAT = {"n": 10**5, "prior": "k**-4", "a": "k**-2", "truth": "0.5*k**-3", "modes": 6}
VOLTERRA = LINEAR | {"prior": "k**-3", "noise": 1, "forward": "1/k", "truth": "sin(k)*k**-1.5"}


class TestLinear(Contract):
    MODEL = LINEAR | {"modes": 6, "potential": {"scale": 2, "power": 1.5}}


class TestLogCosh(Contract):
    MODEL = LOGCOSH | {"modes": 6}


class TestQuartic(Contract):
    MODEL = FLAT | {"kind": "quartic"}

    def test_simulated_data_lead_back_to_the_truth(self):
        """This Gibbs posterior is narrower than its error, so the truth is sought within the bound."""
        spec = {"model": self.MODEL | {"n": 1e8}}
        run = spdebayes.run(spec)
        error = np.linalg.norm(run.mean - run.problem().truth)
        assert error < spdebayes.bounds(spec, 1e-5).radius.bound < 0.25 * run.problem().truth[0]


class TestPhaseRetrieval(Contract):
    MODEL = FLAT | {"kind": "phase-retrieval"}
    SIGNS_ARE_KNOWN = False


@pytest.mark.parametrize("power", [None, 1, 2, 3.5])
@pytest.mark.parametrize("model", [LINEAR, LOGCOSH, TestQuartic.MODEL, TestPhaseRetrieval.MODEL])
def test_the_target_and_its_scale_are_the_definition(model, power):
    problem = problem_of(model | {"n": 40, "modes": 3, "potential": power and {"scale": 0.7, "power": power}})
    target, prior = problem.target(), problem.prior_variance
    x = np.random.default_rng(0).standard_normal((3, 9)) * np.logspace(-3, 1, 9)
    gibbs = 0.7 * np.linalg.norm(x, axis=0) ** power if power else 0
    expected = definition(problem, x).sum(0) - gibbs - np.log(prior).sum() / 2
    found = target.log_scale - negative_log_density(target, x) - np.log(target.variance).sum() / 2
    assert found == pytest.approx(expected, rel=1e-11)


@pytest.mark.parametrize("model", [LINEAR, LOGCOSH, TestPhaseRetrieval.MODEL])
def test_the_score_of_simulated_data_has_mean_zero_and_the_fisher_variance(model):
    problem, rng, count = problem_of(model | {"n": 20, "modes": 3}), np.random.default_rng(0), 4000
    x = problem.truth[:, None] + np.array([-1e-6, 1e-6])
    scores = np.array([np.diff(definition(problem.redraw(rng), x))[:, 0] / 2e-6 for _ in range(count)])
    scores = (scores + problem.truth / problem.prior_variance) / np.sqrt(problem.fisher())
    assert np.all(np.abs(scores.mean(0)) < 4.5 / math.sqrt(count))
    assert np.all(np.abs(scores.var(0) - 1) < 4.5 * math.sqrt(2 / count))


def test_logcosh_differences_stay_precise_at_large_n():
    n, b = 1e8, 2.0
    target = problem_of(LOGCOSH | {"n": n, "prior": [1.0], "b": b, "truth": 0.3}).target()
    d, slope = np.array([-3e-4, 1e-4]), math.tanh(b * target.mean[0])
    series = n * (1 - slope**2) * (d**2 / 2 - slope * d**3 / 3 + (3 * slope**2 - 1) * d**4 / 12)
    assert target.potential((target.mean + d / b)[None])[0] == pytest.approx(series, rel=1e-10)


def test_logcosh_is_right_where_tanh_saturates():
    problem = problem_of({"kind": "logcosh", "n": 2, "prior": [1.0], "b": 30.0, "xbar": [80.0]})
    x, target = np.array([[-40.0, -1.0, 0.0, 33.0, 90.0]]), problem.target()
    assert np.ptp(definition(problem, x)[0] + negative_log_density(target, x)) < 1e-9


def test_quartic_loses_no_digits_near_the_truth():
    model = {"kind": "quartic", "n": 1e8, "prior": [1e-12], "a": 1.0, "xbar": [0.0]}
    assert problem_of(model).target().potential(np.array([1e-5]))[0] == pytest.approx(0.25, rel=1e-9)


def test_the_heat_equation_stays_finite_where_the_forward_map_underflows():
    problem = problem_of(VOLTERRA | {"forward": "exp(-pi**2*k**2*0.01)", "modes": 1000})
    law = problem.exact()
    assert problem.head["forward"][-1] == 0
    assert (law.mean[-1], law.covariance[-1]) == (0, pytest.approx(1e-9))
    assert np.isfinite([*law.mean, problem.target().log_scale, problem.omitted()]).all()


def test_truncation_tail():
    given, expected = case("truncation_tail")
    problem = problem_of(LINEAR | {"noise": f"k**-2/{given['c']}", "modes": given["M"], "n": given["n"]})
    series, terms = problem.tail()
    spread, bias, noise = map(series.total, problem.risk_terms(terms))
    assert series.total(terms["prior"]) == pytest.approx(expected["trace"], rel=1e-8)
    assert (spread, bias + noise) == pytest.approx((expected["spread"], expected["mean_d2"]), rel=1e-8)
    assert problem.omitted() == pytest.approx(expected["spread"] + expected["mean_d2"], rel=1e-8)


@pytest.mark.parametrize("power", [1.02, 1.5, 2, 7])
@pytest.mark.parametrize("modes", [0, 100, 10**6])
def test_sums_of_powers_are_hurwitz_zeta(power, modes):
    series = beyond(modes)
    assert series.total(series.k**-power) == pytest.approx(special.zeta(power, modes + 1), rel=2e-7)


def test_sums_that_oscillate_or_barely_converge():
    series = beyond(0)
    k = series.k
    assert series.total(np.sin(k) ** 2 / k**2) == pytest.approx((math.pi - 1) / 2, rel=1e-4)
    assert series.total(1 / ((k + 1) * np.log(k + 1) ** 2)) == pytest.approx(2.1097428, rel=1e-3)
    assert series.total(1 / k) == series.total(1 / (k * np.log(k + 1))) == math.inf


@pytest.mark.parametrize("model", [LINEAR, VOLTERRA, VOLTERRA | {"n": 1e10}, LOGCOSH])
def test_the_default_truncation_leaves_out_under_a_hundredth(model):
    problem = problem_of(model)
    assert 0 < problem.omitted() < 0.0051 * problem.risk(problem.head).sum()


def test_the_default_truncation_follows_n():
    small, large = (problem_of(VOLTERRA | {"n": n}).settings.modes for n in (1e5, 1e10))
    assert large / small == pytest.approx(10, rel=0.2)


@pytest.mark.parametrize("kind", ["logcosh", "quartic", "phase-retrieval"])
def test_omitted_modes_add_what_simulating_them_would(kind):
    model = LOGCOSH if kind == "logcosh" else FLAT | {"kind": kind, "n": 1000, "truth": 0}
    few, many, rng = (
        problem_of(model | {"modes": 4}),
        problem_of(model | {"modes": 8}),
        np.random.default_rng(0),
    )
    added = []
    for _ in range(300):
        x, weights = marginals(many.redraw(rng), 1501)
        added.append((weights * (x - many.truth[:, None]) ** 2)[4:].sum())
    assert abs(np.mean(added) - (few.omitted() - many.omitted())) < 4.5 * stats.sem(added)


def test_omitted_modes_under_weights_known_data_and_no_truth():
    model = LINEAR | {"prior": "k**-4", "noise": "k**-4", "truth": 0, "modes": 10}
    tail = special.zeta(4, 11) / 1001
    assert problem_of(model).omitted(1.0) == pytest.approx(special.zeta(2, 11) * 2001 / 1001**2)
    assert problem_of(model).omitted(1.5) == math.inf
    assert problem_of(model | {"xbar": "k**-2"}).omitted() == pytest.approx(tail * (1 + 1000**2 / 1001))
    assert problem_of(model | {"truth": None, "xbar": [1.0] * 10}).omitted() == pytest.approx(tail)


@pytest.mark.parametrize("keys", [{"prior": [1.0, 2.0]}, {"prior": 1, "modes": 2}, {"truth": 1, "modes": 2}])
def test_finite_dimensional_models_omit_nothing(keys):
    problem = problem_of(LINEAR | keys)
    assert (problem.finite, problem.omitted(), problem.settings.modes) == (True, 0, 2)


def test_a_listed_truth_goes_on_with_zeros_unless_modes_are_given():
    problem = problem_of(LINEAR | {"truth": [1.0, 2.0]})
    assert problem.truth.tolist() == [1, 2] + [0] * 126
    assert problem_of(plain(problem.settings, "model")).omitted() == problem.omitted()
    with pytest.raises(InputError, match="2 values for 5 modes"):
        problem_of(LINEAR | {"truth": [1.0, 2.0], "modes": 5})


def test_xbar_from_a_file_is_the_list_and_the_file_is_not_needed_again(tmp_path):
    (tmp_path / "mean.csv").write_text("k,xbar\n1,0.9\n2,0.3\n3,-0.1\n")
    read = build(LINEAR | {"xbar": "mean.csv"}, Source(np.random.default_rng(0), tmp_path))
    again = problem_of(plain(read.settings, "model"), stored=read.observed())
    listed = problem_of(LINEAR | {"xbar": [0.9, 0.3, -0.1]})
    assert read.exact().mean.tolist() == again.exact().mean.tolist() == listed.exact().mean.tolist()
    assert (read.settings.modes, read.simulated, read.omitted()) == (3, False, listed.omitted())


def test_a_basis_gives_curves():
    problem, x = problem_of(LINEAR | {"modes": 4, "basis": "sin(k*pi*x)"}), np.array([0.5])
    (curve,) = problem.curves(np.array([[2.0, 5.0]]), x)
    assert (curve.values.item(), curve.truth.item()) == pytest.approx((2, 1 - 1 / 9))
    assert problem_of(LINEAR).curves(np.ones((1, 2))) == []


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"prior": "1/k"}, "not summable"),
        ({"prior": -1}, "prior is -1 at k = 1"),
        ({"prior": "(10-k)/k**3"}, "prior turns negative at k = 11"),
        ({"prior": "exp(-k)", "modes": 1000}, "set modes below 691"),
        ({"noise": 0, "modes": 3}, "noise is 0"),
        ({"truth": "k**-0.5"}, "not square-summable"),
        ({"truth": "1/(k-9)/k"}, "at k = 9"),
        ({"truth": None}, "neither xbar nor truth"),
        ({"forward": "9**9**9"}, "must be finite"),
        ({"forward": 1e200}, "overflows"),
        ({"prior": []}, "between 1 and"),
        ({"xbar": [1.0], "modes": 2}, "1 values for 2 modes"),
        ({"xbar": "absent.csv"}, "cannot read absent.csv"),
        ({"basis": "cosin"}, "did you mean 'cosine'"),
        ({"potential": {"power": 0.5}}, "model.potential.power"),
    ],
)
def test_bad_models_are_refused_with_their_cause(keys, message):
    with pytest.raises(InputError, match=message):
        problem_of(LINEAR | keys)


def test_observed_data_are_not_redrawn():
    with pytest.raises(InputError, match="xbar fixes the data"):
        problem_of(LINEAR | {"xbar": "k**-2"}).redraw(np.random.default_rng(0))
