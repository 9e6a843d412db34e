"""Diffusions that several tests share."""

import numpy as np
from scipy.signal import lfilter

from spdebayes.core.formula import evaluate
from spdebayes.models.diffusion.process import Process


def process(sigma, drift, interval=(0.0, 1.0), periodic=False):
    return Process.from_coefficients(
        lambda x: evaluate("sigma", sigma, x=x), lambda x: evaluate("drift", drift, x=x), interval, periodic
    )


DOUBLE_WELL = process("1 + 0.3*sin(2*pi*x)", "-300*(x - 0.2)*(x - 0.5)*(x - 0.8)")
CIRCLE = process("exp(0.2*cos(2*pi*x))", "3*exp(0.4*cos(2*pi*x))*sin(2*pi*x)", periodic=True)
SLOPE = process("0.5 + x", "1.5")


def ornstein_uhlenbeck(n, rate, rng):
    """Exact draws at unit steps, with variance 1: sigma is sqrt(2 rate) and the drift is -rate x."""
    decay = np.exp(-rate)
    noise = np.r_[rng.standard_normal(), np.sqrt(1 - decay**2) * rng.standard_normal(n - 1)]
    return lfilter([1], [1, -decay], noise)
