import numpy as np
import pytest
from scipy.special import logsumexp

from spdebayes.analysis.pareto import pointwise

DRAWS = 1000


@pytest.mark.parametrize("step", [7, 300, DRAWS])
def test_one_pass_over_blocks_of_draws_agrees_with_arviz(step):
    arviz = pytest.importorskip("arviz")
    logs = -np.square(np.random.default_rng(0).normal(1, np.linspace(0.05, 2, 40), (DRAWS, 40))) / 2
    found = pointwise((logs[start : start + step] for start in range(0, DRAWS, step)), DRAWS, 40)
    weights, shapes = arviz.psislw(-logs.T.copy(), reff=1.0)
    assert shapes.max() > 1
    np.testing.assert_allclose(found.pareto_k, shapes, atol=1e-8)
    np.testing.assert_allclose(found.elpd, logsumexp(weights + logs.T, axis=1), atol=1e-8)
    np.testing.assert_allclose(found.fitted, logsumexp(logs, axis=0) - np.log(DRAWS))


def test_a_row_that_no_draw_changes_is_exact():
    found = pointwise([np.full((DRAWS, 1), -2.0)], DRAWS, 1)
    assert found.elpd == pytest.approx(-2) and found.pareto_k == 0
