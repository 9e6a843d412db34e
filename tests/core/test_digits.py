import numpy as np
import pytest

from spdebayes.core.digits import apart, told_apart
from spdebayes.core.results import cell


@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (-1e13, 1), (1, 1e-9), (1e30, 1e20), (1e-30, 1e-40)])
def test_rows_and_the_ends_of_a_band_can_be_read_back(offset, unit):
    mean = offset + unit * np.array([0.0, 0.0, 40.0])
    columns = {"x": offset + unit * np.arange(3), "mean": mean, "lower": mean - unit, "upper": mean + unit}
    for name, texts in told_apart(columns, 6, cell).items():
        assert np.abs(np.array(texts, float) - columns[name]).max() < 0.02 * unit


def test_ordinary_numbers_and_rounding_errors_get_no_more_digits():
    columns = {"a": [0.1 + 0.2, 0.3, 1 / 3, None, np.inf, 0.0], "b": ["text", True, 1, 2, 3, 4]}
    assert told_apart(columns, 6, cell) == {name: list(map(cell, column)) for name, column in columns.items()}


def test_a_lone_time_in_milliseconds_keeps_its_digits():
    assert cell(1700000123456.0) == "1700000123456"


def test_numbers_in_a_message_differ():
    assert list(map(float, apart(1e11, 1e11 + 2.5))) == [1e11, 1e11 + 2.5]
