import subprocess
import sys

import numpy as np
from scipy import stats

from spdebayes.fitting.misfit import Excess, noise_findings


def test_the_score_of_a_variance_is_that_of_its_chi_square():
    for freedom in (10, 1000):
        ratio = stats.chi2.isf(stats.norm.sf(3), freedom) / freedom
        assert abs(Excess.of_variance(ratio, freedom).score - 3) < 0.03


def test_large_residuals_are_a_finding_only_if_they_matter_and_are_beyond_chance():
    assert noise_findings(np.full(100, 2.0), "raise it") == (
        "the residuals are 2 times as large as the noise allows; raise it",
    )
    assert not noise_findings(np.full(3, 2.0), "raise it")
    assert not noise_findings(np.full(10**6, 1.1), "raise it")


def test_models_without_checks_do_not_load_the_battery():
    script = """
import sys, spdebayes
series = {"n": 100, "modes": 2, "prior": "k**-2"}
for model in ({"kind": "linear", "xbar": [1.0, 2.0]}, {"kind": "regression", "truth": "x", "noise": 1}):
    assert spdebayes.run({"model": series | model}).converged
assert "spdebayes.fitting.battery" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
