"""A quick version of `validation.formula_calibration`."""

import pytest

from validation.calibration import LIMIT
from validation.formula_calibration import worst_score
from validation.formula_cases import CASES


@pytest.mark.parametrize("name", ["negative-binomial", "group slopes"])
def test_calibration(name):
    assert worst_score(CASES[name], 16) < LIMIT


def test_calibration_notices_a_wrong_prior():
    assert worst_score(CASES["gamma"], 16, misfit={"dispersion": {"median": 0.03, "spread": 0.1}}) > LIMIT
