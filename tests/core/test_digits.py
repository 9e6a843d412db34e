import numpy as np
import pytest

from spdebayes.core.digits import apart, known_digits, told_apart
from spdebayes.core.results import Line, cell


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


@pytest.mark.parametrize(
    ("row", "texts"),
    [
        ((1.23456, 1.05432, 1.41478), "1.23 1.05 1.41"),
        ((-0.001, -0.3, 0.31), "0.00 -0.30 0.31"),
        ((52345.6, 51234.5, 53456.7), "52300 51200 53500"),
        ((0.3123, 0.003456, 25.43), "0.31 0.0035 25"),
        ((1e9 + 0.123, 1e9, 1e9 + 0.25), "1000000000.12 1000000000.00 1000000000.25"),
        ((1.234e-20, 1.111e-20, 1.456e-20), "1.23e-20 1.11e-20 1.46e-20"),
    ],
)
def test_an_interval_shows_the_digits_that_its_width_leaves_known(row, texts):
    cut = known_digits({"x": 1.23456} | dict(zip(("mean", "lower", "upper"), row, strict=True)))
    assert list(cut.values()) == [1.23456, *texts.split()]


@pytest.mark.parametrize("columns", range(40, 70))
def test_advice_is_wrapped_without_splitting_an_option(columns):
    options = ["--missing=-99", "--set model.n=100", "`predict --unchecked`"]
    advice = " or else try ".join(options * 3)
    text = Line({"notes": (advice,)}).as_text(columns)
    assert max(map(len, text.splitlines())) <= columns and text.split() == ["notes", *advice.split()]
    assert all(text.count(option) == 3 for option in options)
