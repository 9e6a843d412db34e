import numpy as np
import pytest
from scipy.special import expit

from spdebayes.kernels import vmath

WIDE = np.r_[-np.geomspace(1e-12, 700, 300), np.geomspace(1e-12, 700, 300)]


@pytest.mark.parametrize(
    ("ours", "exact", "points"),
    [
        (vmath.exp, np.exp, WIDE),
        (vmath.tanh, np.tanh, WIDE),
        (vmath.log, np.log, np.geomspace(1e-300, 1e300, 600)),
        (vmath.log1p, np.log1p, WIDE[WIDE > -1]),
        (lambda x: vmath.softplus(x)[1], expit, WIDE),
    ],
)
def test_functions_are_good_to_a_few_units_in_the_last_place(ours, exact, points):
    np.testing.assert_allclose([ours(x) for x in points], exact(points), rtol=2e-15)
    assert np.isnan(ours(np.nan))


def test_softplus_and_the_edges_of_the_range():
    np.testing.assert_allclose([vmath.softplus(x)[0] for x in WIDE], np.logaddexp(0, WIDE), 1e-15, 3e-16)
    assert vmath.exp(1e4) == np.inf and 0 <= vmath.exp(-1e4) < 1e-300
    assert np.isnan([vmath.log(0.0), vmath.log(-1.0), vmath.log(np.inf)]).all()
