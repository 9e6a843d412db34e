"""A regression's correlated noise and its form by rows, against dense Gaussian algebra."""

import numpy as np
import pytest
from scipy import stats

from spdebayes.models import build
from spdebayes.models.problem import Source


@pytest.mark.parametrize(("modes", "memory"), [(20, 2.5), (200, None), (200, 2.5)])
def test_evidence_and_posterior_match_the_dense_formulas(modes, memory):
    rng = np.random.default_rng(0)
    data = {"x": rng.random(30), "y": rng.standard_normal(30), "w": rng.uniform(0.2, 3, 30)}
    table = {"kind": "regression", "data": data, "weights": "w", "modes": modes, "memory": memory}
    problem = build(table, Source(rng))
    lags = np.abs(np.subtract.outer(np.arange(30), np.arange(30)))
    for amplitude in (0.7, 2.0):  # the second reuses the first's products
        values = {"length": 0.1, "amplitude": amplitude, "noise": 0.4}
        design, prior = problem.basis.values(problem.x), np.diag(problem.variance_at(values))
        noise = (
            0.16
            * (np.exp(-lags / memory) if memory else np.eye(30))
            / np.sqrt(np.outer(data["w"], data["w"]))
        )
        marginal, y = design @ prior @ design.T + noise, data["y"] - problem.settings.mean
        gain = prior @ design.T @ np.linalg.inv(marginal)
        target = problem.given(values)
        mean = target.theta(target.mean)
        root = target.theta(np.eye(target.dimension)) - mean[:, None]
        assert target.dimension == (20 if modes == 20 else 230)
        assert target.log_scale == pytest.approx(stats.multivariate_normal.logpdf(y, cov=marginal))
        np.testing.assert_allclose(mean, gain @ y, atol=1e-9)
        np.testing.assert_allclose(root @ root.T, prior - gain @ design @ prior, atol=1e-9)
