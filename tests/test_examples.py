import numpy as np
import pytest
from scipy import sparse
from scipy.interpolate import RegularGridInterpolator
from scipy.sparse.linalg import spsolve

import spdebayes
from examples import aristoff_bangerth, pines
from spdebayes import models
from spdebayes.models.problem import Source


def plain_finite_elements(a):
    """The benchmark's forward map, assembled element by element on the whole mesh."""
    local = np.array([[4, -1, -1, -2], [-1, 4, -2, -1], [-1, -2, 4, -1], [-2, -1, -1, 4]]) / 6
    i, j = np.divmod(np.arange(32 * 32), 32)
    nodes = (33 * i + j)[:, None] + [0, 1, 33, 34]
    values = a[i // 4 + 8 * (j // 4), None] * local.ravel()
    matrix = sparse.csr_array((values.ravel(), (np.repeat(nodes, 4, 1).ravel(), np.tile(nodes, 4).ravel())))
    inner, u = np.flatnonzero(np.pad(np.ones((31, 31)), 1)), np.zeros(33 * 33)
    u[inner] = spsolve(matrix[inner][:, inner], np.full(len(inner), 10 / 32**2))
    sensors = (np.array(list(np.ndindex(13, 13))) + 1) / 14
    return RegularGridInterpolator([np.linspace(0, 1, 33)] * 2, u.reshape(33, 33))(sensors)


def test_the_condensed_solver_is_the_finite_element_method():
    a = np.exp(2 * np.random.default_rng(0).standard_normal(64))
    np.testing.assert_allclose(aristoff_bangerth.observe(a), plain_finite_elements(a), rtol=1e-10)


@pytest.mark.parametrize("example", [aristoff_bangerth, pines])
def test_an_examples_gradient_matches_differences(example):
    spec = {"kind": "python", "factory": f"{example.__file__}:make"}
    target = models.build(spec, Source(np.random.default_rng(0))).target()
    x, direction = np.random.default_rng(1).standard_normal((2, target.dimension))
    ahead, behind = (target.potential(x + step * direction)[0] for step in (1e-5, -1e-5))
    assert target.potential.thread_safe
    assert (ahead - behind) / 2e-5 == pytest.approx(target.potential(x)[1] @ direction, rel=1e-6)


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")
def test_arviz_judges_a_run_of_burgers_equation():
    import arviz
    from matplotlib import pyplot

    from examples import burgers

    run = spdebayes.sample(burgers.model, chains=16, warmup=20, draws=30)
    for name, truth in {"noise": 0.05, "viscosity": 0.03}.items():
        logs = np.log(run.posterior[name] / truth)
        assert abs(logs.mean()) < 5 * logs.std() < 2
    tree = run.to_datatree()
    if is_old := arviz.__version__.startswith("0."):
        tree = arviz.from_datatree(tree)
    assert arviz.loo(tree, pointwise=True).pareto_k.size == 80
    (arviz.plot_ppc if is_old else arviz.plot_ppc_dist)(tree)
    arviz.plot_energy(tree)
    pyplot.close("all")
