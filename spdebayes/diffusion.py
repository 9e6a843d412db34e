"""Scalar diffusions seen at a fixed lag: simulation, estimators and theory. See docs/diffusion-theory.md."""

from spdebayes.analysis.diffusion import *  # noqa: F403
from spdebayes.analysis.diffusion import __all__ as __all__
