"""The skyline kernels against dense algebra, with another matrix in each lane."""

import numpy as np
import pytest

from spdebayes.kernels.latent import skyline
from spdebayes.kernels.packs import WIDTH

SIZE = 14
ROWS = np.arange(SIZE)
FIRSTS = {
    "diagonal": ROWS,
    "band": np.maximum(ROWS - 3, 0),
    "arrow": np.where(ROWS < SIZE - 2, np.maximum(ROWS - 1, 0), 0),
    "ragged": np.random.default_rng(0).integers(0, ROWS + 1),
    "full": 0 * ROWS,
}


def packed(values):
    """(entry, lane), as the kernels' flat vector."""
    return np.array(values, order="C").ravel()


class System:
    """Matrices [[P, b], [b', c]] as (lane, row, column), and their factor."""

    def __init__(self, first):
        first, rng = np.append(first, 0), np.random.default_rng(1)
        lengths = np.arange(SIZE + 1) + 1 - first
        self.shape = first, np.cumsum(lengths) - lengths - first
        self.mask = np.tri(SIZE + 1, dtype=bool) & (np.arange(SIZE + 1) >= first[:, None])
        lower = rng.uniform(-1, 1, (WIDTH, SIZE + 1, SIZE + 1)) * self.mask
        self.dense = lower + lower.transpose(0, 2, 1) + (SIZE + 3) * np.eye(SIZE + 1)
        self.root = np.linalg.cholesky(self.dense)
        self.factor, self.inverse = self.factorised(self.dense)

    def factorised(self, dense):
        factor, inverse = packed(dense[:, self.mask].T), packed(np.zeros((SIZE, WIDTH)))
        skyline.factorise(factor, self.shape, inverse)
        # The kernel leaves the square of L[i, i] on the diagonal, which it never reads again.
        factor.reshape(-1, WIDTH)[self.shape[1][:-1] + ROWS] **= 0.5
        return factor, inverse


@pytest.fixture(params=FIRSTS)
def system(request):
    return System(FIRSTS[request.param])


def test_the_factor_is_choleskys(system):
    expected = system.root[:, system.mask].T
    expected[-1] **= 2
    np.testing.assert_allclose(system.factor.reshape(-1, WIDTH), expected, atol=1e-12)
    np.testing.assert_allclose(system.inverse.reshape(-1, WIDTH), 1 / system.root[:, ROWS, ROWS].T)


@pytest.mark.parametrize(
    ("solve", "axes"), [(skyline.solve, (0, 1, 2)), (skyline.solve_transposed, (0, 2, 1))]
)
def test_solutions(system, solve, axes):
    right = np.random.default_rng(2).standard_normal((SIZE, WIDTH))
    solve(system.factor, system.shape, system.inverse, vector := packed(right))
    expected = np.linalg.solve(system.root[:, :-1, :-1].transpose(axes), right.T[..., None])
    np.testing.assert_allclose(vector.reshape(-1, WIDTH), expected[..., 0].T, atol=1e-12)


def test_the_pull_back_is_the_derivative_of_the_factor(system):
    rng, lanes = np.random.default_rng(3), (system.mask.sum(), WIDTH)
    by_factor, move = rng.standard_normal(lanes), rng.standard_normal(system.dense.shape)
    ahead, behind = (system.factorised(system.dense + step * move)[0] for step in (1e-5, -1e-5))
    skyline.pull_back(system.factor, system.shape, system.inverse, slope := packed(by_factor))
    np.testing.assert_allclose(
        (slope.reshape(lanes) * move[:, system.mask].T).sum(0),
        (by_factor * (ahead - behind).reshape(lanes)).sum(0) / 2e-5,
        atol=1e-7,
    )


@np.errstate(invalid="ignore")
def test_an_indefinite_matrix_spoils_its_own_lane_alone(system):
    system.dense[3, 5, 5] = -1
    inverse = system.factorised(system.dense)[1].reshape(-1, WIDTH)
    assert np.isnan(inverse).any(0).tolist() == [lane == 3 for lane in range(WIDTH)]
