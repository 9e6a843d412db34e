"""The contract of every pairing of a likelihood with a prior, free hyperparameters included."""

import numpy as np
import pytest

import spdebayes
from spdebayes.core.settings import plain
from spdebayes.models import build
from spdebayes.models.likelihoods import LIKELIHOODS, likelihood_class
from spdebayes.models.problem import Source
from tests.models.contract import check_derivatives
from validation.calibration import LIMIT, PAIRINGS, simulated, with_data, worst_score


def observed_problem(name):
    rng = np.random.default_rng(0)
    return build(with_data(PAIRINGS[name], simulated(PAIRINGS[name], rng)[0].observed()), Source(rng))


def test_every_likelihood_of_a_series_is_paired():
    paired = {type(observed_problem(name).likelihood) for name in PAIRINGS if name.endswith("fixed prior")}
    assert paired == {each for key in LIKELIHOODS if (each := likelihood_class(*key)).IS_FOR_SERIES}


@pytest.mark.parametrize("name", PAIRINGS)
def test_derivatives_match_differences_away_from_the_medians(name):
    problem = observed_problem(name)
    declared, values = problem.declare(), {h.name: 1.3 * h.median for h in problem.free}
    values.pop("memory", None)  # the Hessian's dependence on it is only approximate
    check_derivatives(declared.given(values))
    if (varying := declared.varying) is not None:
        x = np.append(np.sqrt(declared.target.variance), varying.logs(values))[:, None]
        steps = 1e-6 * np.eye(len(x))
        differences = (varying.potential(x + steps)[0] - varying.potential(x - steps)[0]) / 2e-6
        np.testing.assert_allclose(varying.potential(x)[1][:, 0], differences, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("name", PAIRINGS)
def test_resolved_settings_rebuild_the_problem(name):
    first = observed_problem(name)
    second = build(plain(first.settings, "model"), Source(np.random.default_rng(1), stored=first.observed()))
    assert second.settings == first.settings and second.free == first.free
    assert np.array_equal(second.prior_variance, first.prior_variance)
    assert second.target().log_scale == first.target().log_scale


@pytest.mark.parametrize("name", PAIRINGS)
def test_calibration(name):
    """A quick version of `validation.calibration`."""
    assert worst_score(PAIRINGS[name], 16 if "uniform" in name or "laplace" in name else 30) < LIMIT


def test_calibration_notices_a_wrong_prior_or_likelihood():
    assert worst_score(PAIRINGS["binary, fixed prior"], 30, misfit={"prior": "0.1 * k**-2"}) > LIMIT
    wrong = {"dispersion": {"median": 0.05, "spread": 0.2}}
    assert worst_score(PAIRINGS["gamma, fixed prior"], 30, misfit=wrong) > LIMIT


@pytest.mark.parametrize(
    "name", ["regression, Matern, gaussian", "correlated noise, Matern, gaussian", "inverse, gaussian"]
)
def test_joint_chains_agree_with_the_closed_form(name):
    model = with_data(PAIRINGS[name], simulated(PAIRINGS[name], np.random.default_rng(0))[0].observed())
    exact, joint = (spdebayes.run({"model": model, "sampler": {"kind": kind}}) for kind in ("auto", "hmc"))
    error = np.hypot(exact.summary.ess**-0.5, joint.summary.ess**-0.5)
    assert np.all(np.abs(joint.mean - exact.mean) < 5 * error * exact.sd)
    for key in exact.posterior.keys() - {"theta"}:
        one, other = (np.log(run.posterior[key]) for run in (exact, joint))
        assert abs(one.mean() - other.mean()) < 5 * error * one.std()
    one, other = (spdebayes.laplace(run).log_evidence for run in (exact, joint))
    assert abs(one.estimate - other.estimate) < 5 * np.hypot(one.se, other.se)


@pytest.mark.parametrize("name", ["regression, fixed prior", "inverse, laplace"])
def test_free_noise_does_not_depend_on_the_unit_of_the_data(name):
    case, y = (
        PAIRINGS[name],
        (observed := simulated(PAIRINGS[name], np.random.default_rng(0))[0].observed())["y"],
    )
    logs = []
    for unit in (1.0, 1e-12):
        scales = {key: {"median": unit * median} for key, median in (("noise", 0.5), ("amplitude", 1.0))}
        model = with_data(case, observed | {"y": unit * y}) | scales
        run = spdebayes.run({"model": model, "sampler": {"kind": "hmc"}})
        logs.append(np.log(run.posterior["noise"] / unit))
    assert abs(logs[0].mean() - logs[1].mean()) < 5 * logs[0].std() * (2 / run.summary.ess) ** 0.5
