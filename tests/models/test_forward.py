"""Users' forward maps, parameters and fields, against answers that use none of their code."""

import sys

import numpy as np
import pytest
from numba import njit
from scipy import stats

import spdebayes
from spdebayes import Field, InputError, Model, models
from spdebayes.models.problem import Source
from validation import user_forward
from validation.calibration import LIMIT

RNG = np.random.default_rng(0)
G, Y, SD = RNG.standard_normal((6, 3)), RNG.standard_normal((2, 3)), RNG.uniform(0.5, 2, (2, 3))
PRIOR, PARAMETERS = [1.0, 0.5, 2.0], {"shift": stats.norm(1, 2), "held": 3.0, "rate": {"median": 0.5}}
POINTS = RNG.standard_normal((5, 5))


def problem_of(model, processes=1):
    return models.build(
        {"kind": "python"}, Source(np.random.default_rng(0), model=model, processes=processes)
    )


def predict(theta, matrix, rate, held, shift):
    return (rate * np.sin(matrix @ theta) + held * shift).reshape(2, 3)


def pull(theta, v, matrix, shift, rate, held):
    flat = v.ravel()
    return (rate * flat * np.cos(matrix @ theta)) @ matrix, held * flat.sum(), flat @ np.sin(matrix @ theta)


def closure(theta, matrix, **keys):
    return predict(theta, matrix, **keys), lambda v: np.hstack(pull(theta, v, matrix, **keys))


def theta_only(theta, matrix, **keys):
    return predict(theta, matrix, **keys), lambda v: pull(theta, v, matrix, **keys)[0]


def batch(theta, matrix, rate, held, shift):
    f = theta @ matrix.T

    def pullback(v):
        v = v.reshape(-1, 6)
        return rate[:, None] * v * np.cos(f) @ matrix, held * v.sum(1), (v * np.sin(f)).sum(1)

    return (rate[:, None] * np.sin(f) + held * shift[:, None]).reshape(-1, 2, 3), pullback


def written_in(library):
    def forward(theta, matrix, rate, held, shift):
        assert "64" in str(theta.dtype)
        return (rate * library.sin(matrix @ theta) + held * shift).reshape(2, 3)

    return forward


def log_likelihood(theta, matrix, rate, held, shift):
    standard = (Y - (rate * np.sin(matrix @ theta) + held * shift).reshape(2, 3)) / SD
    value = -np.sum(standard**2 / 2 + np.log(SD * np.sqrt(2 * np.pi)))
    return value, (rate * (standard / SD).ravel() * np.cos(matrix @ theta)) @ matrix


def automatic(name, module, key, branches=False):
    library = pytest.importorskip(module)
    forward = written_in(library)

    def total(theta, *args, **keys):
        y, sd = library.asarray(Y), library.asarray(SD)
        if branches and theta[0] > 1e9:
            return theta[0]
        return -(
            ((y - forward(theta, *args, **keys)) / sd) ** 2 / 2 + library.log(sd * 2.5066282746310007)
        ).sum()

    return {"derivatives": name, key: forward if key == "forward" else total}


FORMS = {
    "plain": lambda: {"forward": predict},
    "closure": lambda: {"forward": closure},
    "second function": lambda: {"forward": predict, "pullback": pull},
    "theta's derivatives alone": lambda: {"forward": theta_only},
    "batched": lambda: {"forward": batch, "batched": True},
    "processes": lambda: {"forward": closure},
    "jitted": lambda: {"forward": njit(predict), "pullback": njit(pull)},
    "jitted plain": lambda: {"forward": njit(predict)},
    "log-likelihood": lambda: {"log_likelihood": log_likelihood},
    "jitted log-likelihood": lambda: {"log_likelihood": njit(log_likelihood)},
    "jax": lambda: automatic("jax", "jax.numpy", "forward"),
    "jax log-likelihood": lambda: automatic("jax", "jax.numpy", "log_likelihood"),
    "torch": lambda: automatic("torch", "torch", "forward"),
    "torch log-likelihood that branches": lambda: automatic("torch", "torch", "log_likelihood", True),
}


def slopes(function, x):
    return (
        np.array([function(x + h[:, None]) - function(x - h[:, None]) for h in 1e-6 * np.eye(len(x))]) / 2e-6
    )


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_one_model_has_the_same_posterior_density(form):
    def expected(x):
        means = [predict(p[:3], G, 0.5 * np.exp(p[4]), 3.0, 1 + 2 * p[3]) for p in x.T]
        return stats.norm(means, SD).logpdf(Y).sum((1, 2))

    keys = FORMS[form]()
    keys |= {"data": Y, "noise": SD} if "forward" in keys else {}
    model = Model(PRIOR, args=(G,), parameters=PARAMETERS, **keys)
    target = problem_of(model, 2 if form == "processes" else 1).target()
    value, gradient = target.potential(POINTS)
    assert [h.name for h in target.named] == ["shift", "rate"]
    assert target.potential.thread_safe == form.startswith("jitted")
    assert target.potential.has_gradient != form.endswith("plain")
    np.testing.assert_allclose(target.log_scale - value, expected(POINTS), rtol=1e-8)
    if target.potential.has_gradient:
        np.testing.assert_allclose(-gradient, slopes(expected, POINTS), rtol=1e-5, atol=1e-5)
    wild = POINTS.copy()
    wild[1, 2], wild[4, 3] = np.nan, 50
    assert np.isfinite(target.potential(wild)[0]).tolist() == [True, True, False, False, True]
    assert "jax" not in sys.modules or not sys.modules["jax"].config.jax_enable_x64
    assert "torch" not in sys.modules or "32" in str(sys.modules["torch"].get_default_dtype())


def test_a_jitted_function_of_a_field_takes_defaults_and_keywords_in_any_order():
    def forward(f, power=2, scale=0.0):
        return scale * np.sum(f**power)

    keys = {"data": 3.0, "noise": 0.5, "parameters": {"scale": stats.norm(1)}}
    field = Field((2, 3), modes=4, amplitude=1, length=1)
    plain, jitted = (problem_of(Model(field, forward=f, **keys)).target() for f in (forward, njit(forward)))
    assert jitted.potential.thread_safe
    np.testing.assert_allclose(jitted.potential(POINTS)[0], plain.potential(POINTS)[0])


def test_torch_takes_any_array_argument_and_a_fixed_parameter_as_a_double_tensor():
    torch = pytest.importorskip("torch")

    def forward(theta, matrix, rows, held):
        return (matrix @ theta)[rows] * torch.exp(held)

    keys = {"data": Y.ravel(), "noise": 1, "parameters": {"held": 0.0}, "derivatives": "torch"}
    expected = ((Y.reshape(6, 1) - G[::-1] @ POINTS[:3]) ** 2).sum(0) / 2
    for matrix in (G.astype(np.float32), torch.tensor(G, dtype=torch.float32)):
        model = Model(PRIOR, forward=forward, args=(matrix, np.arange(6)[::-1]), **keys)
        np.testing.assert_allclose(problem_of(model).target().potential(POINTS[:3])[0], expected, rtol=1e-5)


def test_jax_compiles_nothing_for_new_data_or_array_arguments():
    forward, traced = written_in(pytest.importorskip("jax.numpy")), []

    def counted(*args, **keys):
        traced.append(1)
        return forward(*args, **keys)

    for scale in (1, 2):
        keys = {"data": scale * Y, "args": (scale * G,), "parameters": PARAMETERS | {"held": scale}}
        potential = problem_of(Model(PRIOR, forward=counted, derivatives="jax", **keys)).target().potential
        for count in range(1, 6):
            potential(POINTS[:, :count])
    assert len(traced) == 2


@pytest.mark.parametrize("form", [closure, theta_only])
@pytest.mark.parametrize("covariance", [np.diag(PRIOR) + 0.3, PRIOR])
@pytest.mark.parametrize(
    ("amplitude", "noise"), [("rate", {"median": 2}), ({"median": 2}, "rate"), ("rate",) * 2]
)
def test_a_parameter_may_also_be_the_amplitude_or_the_noise(form, covariance, amplitude, noise):
    keys = {"args": (G,), "parameters": PARAMETERS, "amplitude": amplitude, "noise": noise}
    problem = problem_of(Model(covariance, prior_mean=0.2, forward=form, data=Y, **keys))
    values = {"amplitude": 1.3, "noise": 0.8, "rate": 0.7}
    target, x = problem.given(values), POINTS[:4]
    scale, sd = (0.7 if amplitude == "rate" else 1.3), (0.7 if noise == "rate" else 0.8)
    root = target.theta(target.mean[:, None] + np.diag(target.variance**0.5)) - 0.2
    np.testing.assert_allclose(
        root @ root.T, scale**2 * (covariance if np.ndim(covariance) == 2 else np.diag(PRIOR))
    )

    def expected(x):
        return (
            stats.norm([predict(p[:3], G, 0.7, 3.0, 1 + 2 * p[3]) for p in target.outputs(x).T], sd)
            .logpdf(Y)
            .sum((1, 2))
        )

    np.testing.assert_allclose(target.log_scale - target.potential(x)[0], expected(x), rtol=1e-8)
    varying = problem.declare().varying
    whole = np.vstack([x, np.log([[values[name]] * 5 for name in varying.medians])])
    np.testing.assert_allclose(
        varying.potential(whole)[1], slopes(lambda p: varying.potential(p)[0], whole), rtol=1e-5, atol=1e-4
    )


@pytest.mark.parametrize(("rows", "has_pullback"), [(2, True), (40, False), (3000, True)])
def test_free_noise_amplitude_and_length_match_quadrature(rows, has_pullback):
    assert max(map(abs, user_forward.errors(rows, has_pullback, seed=0).values())) < 5


def test_a_nonlinear_map_of_a_field_is_calibrated():
    assert user_forward.calibration(24) < LIMIT


def test_calibration_notices_a_wrong_prior_of_a_parameter():
    assert user_forward.calibration(12, misfit={"source": stats.norm(4, 0.1)}) > LIMIT


@pytest.mark.parametrize(
    "forward", [lambda theta, mu: mu + theta, lambda theta, mu: (mu + theta, lambda v: (v, v.sum()))]
)
def test_eight_schools_converge_to_their_quadrature(forward):
    run = spdebayes.sample(user_forward.eight_schools(forward))
    mu, tau = np.meshgrid(np.linspace(-25, 35, 241), np.linspace(0.025, 80, 1600))
    each = stats.norm(mu[..., None], np.hypot(tau[..., None], user_forward.ERRORS)).pdf(user_forward.EFFECTS)
    weights = each.prod(-1) * stats.norm(0, 5).pdf(mu) * stats.halfcauchy(scale=5).pdf(tau)
    assert run.reliable and run.theta.shape[2] == 8
    for name, grid in {"mu": mu, "amplitude": tau}.items():
        draws = run.posterior[name]
        assert (
            abs(draws.mean() - np.average(grid, weights=weights)) < 5 * draws.mean(1).std() / run.chains**0.5
        )


@pytest.mark.parametrize(
    ("law", "shape"),
    [("uniform", stats.uniform(-(3**0.5), 12**0.5)), ("laplace", stats.laplace(0, 0.5**0.5))],
)
def test_a_free_amplitude_of_a_log_likelihood_under_another_law(law, shape):
    def function(theta, mu):
        return -2 * (theta[0] + mu - 2) ** 2, (-4 * (theta + mu - 2), -4 * (theta[0] + mu - 2))

    keys = {"amplitude": {"median": 1, "spread": 0.5}, "parameters": {"mu": stats.norm(0, 0.5)}}
    run = spdebayes.sample(Model([1.0], function, prior_law=law, **keys))
    shares = (np.arange(2000) + 0.5) / 2000
    theta = np.outer(stats.lognorm(0.5).ppf(shares), shape.ppf(shares))
    expected, means = np.average(theta, weights=np.exp(-((theta - 2) ** 2))), run.theta[..., 0].mean(1)
    assert run.converged and abs(means.mean() - expected) < 5 * means.std() / run.chains**0.5


@pytest.mark.parametrize(("shape", "basis"), [((9,), "cosine"), ((5, 7), "fourier"), ((4, 3, 5), "cosine")])
def test_a_field_passes_its_values_and_pulls_their_gradient_back(shape, basis):
    window, weights = [[1, 2], [0, 3], [-1, 1]][: len(shape)], RNG.standard_normal(shape)
    field = Field(shape, window, basis=basis, mean=0.5)
    truth = " + ".join(f"{i + 1}*{name}" for i, name in enumerate("xyz"[: len(shape)]))

    def function(f, scale):
        return scale * np.sum(weights * f**2) / 2, (scale * weights * f, np.sum(weights * f**2) / 2)

    problem = problem_of(Model(field, function, parameters={"scale": stats.norm()}, truth=truth))
    grid = np.stack(
        np.meshgrid(*(np.linspace(*ends, n) for ends, n in zip(window, shape, strict=True)), indexing="ij"),
        -1,
    )
    points, potential = grid.reshape(-1, len(shape)), problem.target().potential
    x = np.random.default_rng(1).standard_normal((len(problem.truth) + 1, 3))

    def expected(x):
        return x[-1] * (weights.ravel() @ (0.5 + field.term.basis.values(points) @ x[:-1]) ** 2) / 2

    np.testing.assert_allclose(-potential(x)[0], expected(x))
    np.testing.assert_allclose(-potential(x)[1], slopes(expected, x), rtol=1e-5, atol=1e-4)
    (curve,) = problem.curves(problem.truth[None], points.squeeze())
    np.testing.assert_allclose(curve.truth, points @ np.arange(1, len(shape) + 1), atol=1e-9)
    np.testing.assert_allclose(curve.values[0], curve.truth, atol=0.05)


def test_a_field_of_three_variables_has_the_matern_covariance():
    keys = {"amplitude": 2, "length": 0.3, "smoothness": 2.5, "mean": 0, "modes": 8000}
    field = Field((5, 5, 5), domain=[[-1, 2]] * 3, window=[[0, 1]] * 3, **keys)
    values = field.term.basis.values(field.points).T
    r = 5**0.5 * np.linalg.norm(field.points - 0.5, axis=1) / 0.3
    covariance = values[:, 62] * field.variance({}) @ values
    np.testing.assert_allclose(covariance, 4 * (1 + r + r**2 / 3) * np.exp(-r), atol=0.03)


def test_a_field_says_when_the_default_modes_leave_much_out():
    assert "left out" in Field((65, 65), smoothness=0.5, length=0.05).notes[0]
    assert not Field((33, 33)).notes and Field(33).term.basis.modes == 49


def test_tiles_narrow_with_the_data():
    model = Model([1.0], forward=lambda theta: np.full(10**6, theta[0]), data=np.zeros(10**6), noise=1)
    assert problem_of(model).target().lanes == 4


def test_an_array_of_no_dimensions_fixes_a_scalar():
    assert Model(PRIOR, forward=doubled, data=[1, 2, 3], noise=np.array(0.5)).noise == 0.5


def doubled(theta):
    return 2 * theta


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"log_likelihood": doubled}, "exactly one"),
        ({"forward": None}, "exactly one"),
        ({"forward": None, "log_likelihood": doubled}, "data goes with forward"),
        ({"data": None}, "needs data, or a truth"),
        ({"data": [1, np.nan, 2]}, "data holds nan"),
        ({"data": np.ma.masked_less([1, 2, 3], 2)}, "masked"),
        ({"data": [1, 2]}, r"shape \(3,\); it must be shape \(2,\)"),
        ({"forward": lambda theta: None}, "NoneType"),
        ({"forward": lambda theta: theta * np.nan}, "no finite predictions"),
        ({"forward": lambda theta: (2 * theta, lambda v: v)}, r"pullback is wrong: gradient\[\d\]"),
        ({"pullback": lambda theta, v: v[:2]}, r"gradient of shape \(2,\)"),
        (
            {"forward": lambda t, a: (a * t, lambda v: (a * v, 0.0)), "parameters": {"a": {"median": 1}}},
            "in a is",
        ),
        (
            {"forward": lambda t, a: (a * t, lambda v: (v, v)), "parameters": {"a": {"median": 1}}},
            "then in each",
        ),
        ({"parameters": {"a": 1}}, "must take .* 'a'"),
        ({"noise": [1, 2]}, "for each datum"),
        ({"noise": [1, 0, 1]}, "positive sd"),
        ({"noise": -1}, "positive number"),
        ({"noise": stats.norm()}, "try halfnorm"),
        ({"noise": "sigma"}, "no parameter"),
        ({"amplitude": {"mean": 1}}, "did you mean 'median'"),
        ({"derivatives": "jx"}, "did you mean 'jax'"),
        *(({"parameters": {name: 1}}, "cannot be called") for name in ("theta", "time", "noise", "a/b")),
        ({"prior": Field(3), "parameters": {"length": 1}}, "cannot be called"),
        ({"prior": Field(3), "truth": [1, 2]}, "or a formula"),
        ({"prior": Field(3, amplitude=1), "amplitude": 2}, "already"),
        ({"prior": Field(3, law="uniform"), "prior_law": "laplace"}, "a law already"),
        ({"forward": lambda theta: (theta, np.eye(3))}, "pullback function"),
    ],
)
def test_a_bad_model_is_named(keys, message):
    with pytest.raises(InputError, match=message):
        problem_of(Model(**{"prior": PRIOR, "forward": doubled, "data": [1, 2, 3]} | keys)).target()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"shape": (3, 3, 3, 3)}, "one to three"),
        ({"shape": 1}, "at least 2"),
        ({"shape": (3, 3), "window": [0, 1]}, "dimension"),
        ({"shape": 3, "smothness": 1}, "did you mean 'smoothness'"),
    ],
)
def test_a_bad_field_is_named(keys, message):
    with pytest.raises(InputError, match=message):
        Field(**keys)
