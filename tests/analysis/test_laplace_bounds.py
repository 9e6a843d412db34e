import numpy as np
import pytest

import spdebayes
from spdebayes.analysis.laplace_error.kl_bounds import explicit_bound, printed_bound
from spdebayes.models.constants import BoundsSettings, Constants
from tests.model_n import case, spec_of


@pytest.mark.parametrize(("hessian", "name"), [("fisher", "H"), ("observed", "K")])
def test_the_formulas_match_their_reference_values(hessian, name):
    given, expected = case("laplace_bounds_explicit")
    shared = {"n": given["n"], "A": given["A"], "e1": given["eps1"], "e2": given["eps2"]}
    constants = Constants(trace=1, norm=1, L_V=given["L_V"], **shared)
    found = explicit_bound(hessian, constants, given["kappa"], given["z4"], given["e"])
    assert found == pytest.approx(expected[name], rel=1e-12)
    given, expected = case("laplace_bounds_printed")
    constants = Constants(trace=given["T"], norm=given["q"], L2=given["L2"], **shared)
    free = BoundsSettings(**{key: given[key] for key in ("c1", "c2", "alpha", "sigma")})
    assert printed_bound(hessian, constants, free, given["lambda_min"]) == pytest.approx(expected[name])
    assert printed_bound(hessian, constants, BoundsSettings(), 1.0) is None


def test_a_run_supplies_the_constants_of_model_n():
    given, expected = case("model_N_three_modes")
    spec = spec_of(given) | {"bounds": {"c1": 1, "c2": 1, "alpha": 0.5}}
    found = spdebayes.laplace(spdebayes.run(spec), "fisher")
    b, q, truth = (np.array(given[key]) for key in ("b", "q", "theta_star"))
    information = given["a"] + (b / np.cosh(b * truth / q**0.5)) ** 2
    bound = found.bound
    assert (bound.kappa, bound.lambda_min) == pytest.approx((information.min(), (information / q).min()))
    assert (bound.x**2, bound.A) == pytest.approx((expected["map_error2"], 4 / 27**0.5 * max(b**3 / q)))
    assert expected["r2"] < bound.z**2 < 3**0.5 * expected["r2"]
    assert bound.printed == pytest.approx(bound.A**2 / given["n"] / bound.lambda_min)
    assert bound.explicit > expected["lsi_fisher"]


@pytest.mark.parametrize("prior", [np.array([2.0, 0.5]), np.array([[2.0, 0.6], [0.6, 0.5]])])
def test_dense_curvatures_are_those_of_the_likelihood(prior, tmp_path):
    information = np.array([[3.0, 1.0], [1.0, 2.0]])
    (tmp_path / "model.py").write_text(
        f"import numpy as np, spdebayes\nH = 10 * np.array({information.tolist()})\n"
        f"def make(n, rng):\n"
        f" return spdebayes.Model({prior.tolist()}, lambda t: (-t @ H @ t / 2, -H @ t), truth=0.1)"
    )
    model = {"kind": "python", "factory": f"{tmp_path}/model.py:make", "n": 10}
    found = spdebayes.laplace(spdebayes.run({"model": model, "bounds": {"A": 1, "e1": 0, "e2": 0}}))
    covariance = prior if prior.ndim == 2 else np.diag(prior)
    assert found.bound.kappa == pytest.approx(np.linalg.eigvals(covariance @ information).min())
    assert found.bound.lambda_min == pytest.approx(np.linalg.eigvalsh(information)[0])
