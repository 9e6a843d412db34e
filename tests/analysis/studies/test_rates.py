"""Quick versions of validation/rates.py."""

from dataclasses import replace

import pytest

from validation import rates


@pytest.mark.parametrize("name", rates.EXPECTED)
def test_an_example_follows_its_rate_and_stays_below_its_bound(name):
    study = rates.run(name, 100, **{"study.delta": 0.2} | ({"study.kl": 8} if name == "logcosh" else {}))
    assert list(rates.failures(name, study)) == []
    wrong = replace(study.slope, estimate=study.slope.estimate + 0.1)
    wrong = replace(wrong, lower=wrong.lower + 0.1, upper=wrong.upper + 0.1)
    assert list(rates.failures(name, replace(study, slopes=(wrong,))))
