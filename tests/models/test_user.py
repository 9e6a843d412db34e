import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba import float64, njit, prange

import spdebayes
from spdebayes import InputError, Model, models
from spdebayes.kernels import calls
from spdebayes.models.problem import Source

PRIOR, COUNTS = np.array([1.0, 0.5, 0.1]), np.array([3.0, 0.0, 7.0])
POINTS = np.random.default_rng(0).standard_normal((3, 5))


def poisson(theta):
    return np.sum(COUNTS * theta - np.exp(theta)), COUNTS - np.exp(theta)


def value_only(theta):
    return np.sum(COUNTS * theta - np.exp(theta))


def with_args(theta, counts, exposure, unused=0):
    return np.sum(counts[:, 1] * theta - exposure * np.exp(theta)), counts[:, 1] - exposure * np.exp(theta)


def batch(theta):
    return np.sum(COUNTS * theta - np.exp(theta), axis=1), COUNTS - np.exp(theta)


def in_place(theta):
    total = 0.0
    for k in prange(3):
        total += COUNTS[k] * theta[k] - np.exp(theta[k])
        theta[k] = COUNTS[k] - np.exp(theta[k])
    return total, theta


def calling(helper):
    return njit(lambda theta: helper(theta))


def problem_of(function, processes=1, prior=PRIOR, **keys):
    source = Source(np.random.default_rng(0), model=Model(prior, function, **keys), processes=processes)
    return models.build({"kind": "python"}, source)


def assert_poisson(potential, points=POINTS):
    value, gradient = potential(points)
    expected = batch(points.T)
    np.testing.assert_allclose(value, -expected[0], rtol=1e-12)
    if potential.has_gradient:
        np.testing.assert_allclose(gradient, -expected[1].T, rtol=1e-12)


TABLE = np.asfortranarray(np.column_stack([np.zeros(3), COUNTS]))
JITTED = njit(in_place)
FORMS = {
    "numpy": (lambda: poisson, {}, False),
    "lists": (lambda: lambda theta: [part.tolist() for part in poisson(theta)], {}, False),
    "numpy in place": (lambda: in_place, {}, False),
    "numpy args": (lambda: with_args, {"args": (TABLE, 1.0)}, False),
    "numpy value": (lambda: value_only, {}, False),
    "batched": (lambda: batch, {"batched": True}, False),
    "batched value": (lambda: lambda theta: batch(theta)[0], {"batched": True}, False),
    "jitted in place": (lambda: JITTED, {}, True),
    "jitted value": (lambda: njit(value_only), {}, True),
    "jitted args": (lambda: njit(with_args), {"args": (TABLE, 1)}, True),
    "jitted signature": (lambda: njit(float64(float64[:]))(value_only), {}, True),
    "jitted with a parallel helper": (lambda: calling(njit(parallel=True)(in_place)), {}, False),
    "jitted parallel": (lambda: njit(parallel=True)(in_place), {}, False),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_function_gives_the_same_potential(form):
    make, keys, thread_safe = FORMS[form]
    potential = problem_of(make(), **keys).target().potential
    assert potential.thread_safe == thread_safe
    assert potential.has_gradient == (not form.endswith(("value", "signature")))
    assert_poisson(potential)
    wild = POINTS.copy()
    wild[1, 2], wild[0, 3] = np.nan, 1e4
    assert np.isfinite(potential(wild)[0]).tolist() == [True, True, False, False, True]


def test_a_function_may_keep_its_argument_and_reuse_its_result():
    kept, buffer = [], np.empty(3)

    def hoarder(theta):
        kept.append((theta, theta.copy()))
        value, buffer[:] = poisson(theta)
        return value, buffer

    assert_poisson(problem_of(hoarder).target().potential)
    assert all(np.array_equal(*pair) for pair in kept)


class SolverError(Exception):
    pass


def fragile(theta):
    if theta[0] > 5:
        raise SolverError("no convergence", 7)
    return -theta[0], -np.eye(3)[0]


@pytest.mark.parametrize("wrap", [lambda function: function, njit])
def test_an_exception_reaches_the_user_intact(wrap):
    potential = problem_of(wrap(fragile)).target().potential
    with pytest.raises(SolverError) as caught:
        potential(POINTS + 10)
    assert caught.value.args == ("no convergence", 7)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda theta, value, slope: (value, -slope), "gradient of log_likelihood is wrong"),
        (lambda theta, value, slope: (value, slope * [1, 1.01, 1]), r"gradient\[1\] is"),
        (lambda theta, value, slope: (value, slope - theta / PRIOR), "is wrong"),
        (lambda theta, value, slope: (value, 0 * slope), "is wrong"),
        (lambda theta, value, slope: (np.float32(value), 2 * slope), "is wrong"),
        (lambda theta, value, slope: (value, slope[:2]), r"shape \(2,\); it must be shape \(3,\)"),
        (lambda theta, value, slope: (value, 1.0), r"gradient of shape \(\)"),
        (lambda theta, value, slope: (slope, value), "one number"),
        (lambda theta, value, slope: None, "NoneType"),
        (lambda theta, value, slope: (np.nan, slope), "no finite value"),
        (lambda theta, value, slope: (value, slope * np.nan), "no finite gradient"),
    ],
)
def test_a_wrong_function_is_refused_before_sampling(spoil, message):
    with pytest.raises(InputError, match=message):
        problem_of(lambda theta: spoil(theta, *poisson(theta))).target()


def test_a_wrong_gradient_of_a_weak_mode_among_many_is_found():
    weight = np.arange(1.0, 1001) ** -1
    wrong = np.where(np.arange(1000) == 700, 2, 1)
    with pytest.raises(InputError, match=r"gradient\[700\]"):
        problem_of(lambda t: (weight @ np.sin(t), wrong * weight * np.cos(t)), prior=weight).target()


@pytest.mark.parametrize("seed", range(20))
def test_a_right_gradient_passes_in_single_precision_and_with_kinks(seed):
    rng = np.random.default_rng(seed)
    design = rng.standard_normal((10 ** rng.integers(1, 5), 3)) * 10 ** rng.uniform(-2, 3)
    data = 10 ** rng.uniform(-2, 3) * rng.standard_normal(len(design))

    def single(theta):
        residual = data.astype(np.float32) - design.astype(np.float32) @ theta.astype(np.float32)
        return -residual @ residual / 2, residual @ design.astype(np.float32)

    def kinked(theta):
        residual = data - design @ theta
        return -np.abs(residual).sum(), np.sign(residual) @ design

    assert all(problem_of(function).target().potential.has_gradient for function in (single, kinked))


def test_a_likelihood_that_is_not_finite_at_the_prior_mean_gets_a_start():
    target = problem_of(lambda t: (np.log(t[0]), np.eye(3)[0] / t[0]) if t[0] > 0 else -np.inf).target()
    assert target.guess[0] > 0 and target.potential.has_gradient


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"prior": [1, 0, 1]}, "index 1 is 0"),
        ({"prior": [1, np.nan]}, "finite"),
        ({"prior": "k**-2"}, "real numbers"),
        ({"prior": []}, "0 modes"),
        ({"prior": np.tril(np.ones((3, 3)))}, "not symmetric"),
        ({"prior": [[1, 2, 0], [2, 1, 0], [0, 0, 1]]}, "semi-definite"),
        ({"prior": np.eye(3), "prior_law": "uniform"}, "independent"),
        ({"prior_mean": [1, 2]}, "3 modes"),
        ({"prior_law": "unifrom"}, "did you mean 'uniform'"),
        ({"n": -1}, "positive"),
        ({"args": COUNTS}, "tuple"),
        ({"basis": np.ones((10, 2))}, "basis has shape"),
    ],
)
def test_a_bad_model_is_named(keys, message):
    with pytest.raises(InputError, match=message):
        problem_of(poisson, **keys).target()


@pytest.mark.parametrize("covariance", [0.5 + np.diag(PRIOR), np.ones((3, 3))])
def test_a_covariance_matrix_is_whitened(covariance):
    target = problem_of(poisson, prior=covariance, prior_mean=-1.0).target()
    factor = target.theta(np.eye(3)) + 1
    np.testing.assert_allclose(factor @ factor.T, covariance, atol=1e-12)
    value, gradient = target.potential(POINTS)
    expected = batch(target.theta(POINTS).T)
    np.testing.assert_allclose(value, -expected[0])
    np.testing.assert_allclose(gradient, -(expected[1] @ factor).T)
    shift, matrix = POINTS[:, 0], POINTS[:, 1:4]
    folded = target.fold(shift, matrix)(POINTS / 3)[0]
    np.testing.assert_allclose(folded, target.potential(shift[:, None] + matrix @ POINTS / 3)[0])


@pytest.mark.parametrize("error", [1e-2, 1e-4, 1e-7])
def test_a_rough_gradient_comes_with_the_exact_value(error):
    sites, x = np.arange(131), np.random.default_rng(0).standard_normal((131, 7))
    covariance = 1e-60 * np.exp(-np.abs(sites[:, None] - sites) / 2)
    target = problem_of(
        lambda t: (np.sin(1e30 * t).sum(), 1e30 * np.cos(1e30 * t)), prior=covariance
    ).target()
    factor = 1e30 * np.linalg.cholesky(covariance)
    rough = target.potential.rough(error)
    np.testing.assert_allclose(rough(x)[0], -np.sin(factor @ x).sum(0), atol=1e-12)
    for flags in (calls.GRADIENT, calls.GRADIENT | calls.VALUE):
        np.testing.assert_allclose(rough(x, flags)[1], -factor.T @ np.cos(factor @ x), atol=3 * error)


FACTORY = """
import os, pathlib
import numpy as np
import spdebayes

class SolverError(Exception):
    pass

def make(n, rng, modes=2):
    pathlib.Path(__file__).with_name(f"made.{os.getpid()}").touch()
    data = rng.normal(size=(n, modes)).sum(0)

    def log_likelihood(theta):
        if theta[0] > 50:
            raise SolverError("too far")
        return data @ theta - n * theta @ theta / 2, data - n * theta

    return spdebayes.Model(np.ones(modes), log_likelihood, truth=0.0, basis="cosine")
"""
SPEC = {"kind": "python", "factory": "model.py:make", "n": 10, "params": {"modes": 3}}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model.py").write_text(FACTORY)
    return tmp_path


def built(folder, spec=SPEC, seed=0, **source):
    return models.build(spec, Source(np.random.default_rng(seed), folder, **source))


def values_of(problem):
    return problem.target().potential(POINTS)[0].tolist()


def test_a_stored_problem_runs_no_code_until_it_is_given_the_model(folder):
    first = built(folder)
    marker = folder / f"made.{os.getpid()}"
    marker.unlink()
    stored = built(folder, seed=1, stored=first.observed())
    assert stored.n == 10 and stored.truth.tolist() == [0, 0, 0]
    curve = stored.curves(np.array([[1.0, 2.0, 0.0]]), np.array([0.0, 0.3337]))[0]
    np.testing.assert_allclose(curve.values[0], 1 + 8**0.5 * np.cos(np.pi * curve.x), atol=1e-4)
    with pytest.raises(InputError, match="--model"):
        stored.target()
    assert not marker.exists()
    again = built(Path(), seed=1, stored=first.observed(), model=f"{folder}/model.py:make")
    assert values_of(again) == values_of(first)


def test_a_redraw_depends_on_its_generator_alone(folder):
    first, second, third = (
        built(folder, seed=a).redraw(np.random.default_rng(b)) for a, b in [(0, 5), (1, 5), (0, 6)]
    )
    assert values_of(first) == values_of(second) != values_of(third)


def test_the_spec_may_replace_the_prior_and_the_truth(folder):
    problem = built(folder, SPEC | {"prior": "1/k", "truth": "n"})
    assert problem.target().variance.tolist() == [1, 1 / 2, 1 / 3] and problem.truth.tolist() == [10] * 3


def test_each_worker_runs_the_factory_and_gives_the_same_bits(folder):
    shared = built(folder, processes=2)
    assert values_of(shared) == values_of(built(folder))
    assert len(list(folder.glob("made.*"))) >= 2
    with pytest.raises(Exception, match="too far") as caught:
        shared.target().potential(POINTS + 100)
    assert caught.type is shared.model.log_likelihood.__globals__["SolverError"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"factory": None}, "factory is missing"),
        ({"factory": "model.py"}, "model.py:make"),
        ({"factory": "absent.py:make"}, "cannot read"),
        ({"factory": "model.py:mak"}, "did you mean 'make'"),
        ({"params": {"mode": 3}}, "unexpected keyword argument 'mode'"),
        ({"modes": 4}, "has 3"),
    ],
)
def test_a_bad_factory_is_named(folder, change, message):
    with pytest.raises(InputError, match=message):
        built(folder, SPEC | change)


def test_a_cached_function_can_still_be_imported_after_serving_a_factory(tmp_path):
    (tmp_path / "cached.py").write_text(
        "import numba, spdebayes\n@numba.njit(cache=True)\ndef f(t):\n return -t.sum(), 0 * t - 1\n"
        "def make(n, rng):\n return spdebayes.Model([1.0], f)"
    )
    built(tmp_path, {"kind": "python", "factory": "cached.py:make"}).target()
    script = "import cached, numpy; print(cached.f(numpy.ones(2))[0])"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "-2.0\n"


def test_jitted_plain_and_shared_out_runs_give_the_same_draws():
    def linear(theta):
        return -(theta[0] - theta[1]) * (theta[0] - theta[1]), np.array([-2.0, 2.0]) * (theta[0] - theta[1])

    first, *others = (
        spdebayes.sample(Model([1, 2], function, lanes=16), chains=32, warmup=4, draws=3, **keys).theta
        for function, keys in ((linear, {}), (njit(linear), {"threads": 2}), (linear, {"processes": 2}))
    )
    assert all(np.array_equal(first, other) for other in others)
