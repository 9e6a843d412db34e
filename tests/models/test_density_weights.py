"""How a density reads its weights."""

import numpy as np
import pytest

from spdebayes import InputError
from spdebayes.kernels.calls import VALUE
from spdebayes.models import build
from spdebayes.models.density_weights import density_weights, weighted_rows
from spdebayes.models.problem import Source

MEASURED, LISTED = np.array([[0.1], [0.11], [0.7], [0.9]]), np.arange(4.0)[:, None]


@pytest.mark.parametrize(
    ("x", "weights", "reading", "are_counts"),
    [
        (LISTED, [20, 40, 0, 10], None, True),
        (MEASURED, [2, 4, 1, 1], None, True),
        (MEASURED, [2000, 4000, 1000, 1000], None, False),
        (LISTED[[0, 1, 1, 2]], [20, 40, 30, 10], None, False),
        (LISTED, [0.2, 0.4, 1, 1], None, False),
        (LISTED, [2, 4, 1, 1], "sampling", False),
        (MEASURED, [20, 40, 10, 10], "counts", True),
    ],
)
def test_counts_are_told_from_sampling_weights(x, weights, reading, are_counts):
    weights = np.array(weights, float)
    read = density_weights(x, weights, "w", reading)
    size = weights.sum() if are_counts else weights.sum() ** 2 / (weights @ weights)
    assert read.are_counts == are_counts and ("as counts" in read.note) == are_counts
    assert read.powers == pytest.approx(size * weights / weights.sum())


@pytest.mark.parametrize(
    ("weights", "cause"), [([1, -1, 1, 1], "negative"), ([0] * 4, "only zeros"), ([1.5] * 4, "fractions")]
)
def test_faulty_weights_are_refused(weights, cause):
    with pytest.raises(InputError, match=cause):
        density_weights(LISTED, np.array(weights, float), "w", "counts")


def test_a_census_keeps_its_counts_in_few_rows():
    counts = np.array([3e9, 1e9, 7, 0])
    x, weights = weighted_rows(LISTED, density_weights(LISTED, counts, "w"))
    assert len(x) < 2e6 and np.bincount(x[:, 0].astype(int), weights) == pytest.approx(counts[:3])


@pytest.mark.parametrize("axes", [["a"], ["a", "b"]])
def test_the_likelihood_is_that_of_the_repeated_rows_times_what_a_row_is_worth(axes):
    rng = np.random.default_rng(0)
    columns, counts, theta = {a: rng.random(30) for a in axes}, np.arange(30) % 4, rng.normal(0, 0.2, (12, 1))

    def potential(data, **keys):
        table = {"kind": "density", "data": data, "x": axes, "modes": 12, "domain": [[0, 1]] * len(axes)}
        return build(table | keys, Source(rng)).point_values.potential(theta, VALUE)[0]

    repeated = potential({name: np.repeat(values, counts) for name, values in columns.items()})
    assert potential(columns | {"w": counts}, weights="w") == pytest.approx(repeated)
    for unit in (1e-200, 0.3, 1000):
        found = potential(columns | {"w": unit * counts}, weights="w")
        assert found == pytest.approx(repeated * counts.sum() / (counts @ counts))
