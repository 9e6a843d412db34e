"""`spdebayes.diffusion`: the theory of a scalar diffusion seen at a fixed lag, after Nickl and Soehl."""

from spdebayes.analysis.diffusion.concentration import bernstein, bernstein_supremum
from spdebayes.analysis.diffusion.conjugate_drift import conjugate_sample
from spdebayes.analysis.diffusion.generator import inverse_generator, inverse_generator_kernel
from spdebayes.analysis.diffusion.prior_mass import small_ball
from spdebayes.analysis.diffusion.spectral_estimator import spectral_estimate
from spdebayes.analysis.diffusion.transition_kl import kl_bounds, kl_divergence
from spdebayes.models.diffusion.process import Process
from spdebayes.models.diffusion.simulate import Simulator

__all__ = [
    "Process",
    "Simulator",
    "bernstein",
    "bernstein_supremum",
    "conjugate_sample",
    "inverse_generator",
    "inverse_generator_kernel",
    "kl_bounds",
    "kl_divergence",
    "small_ball",
    "spectral_estimate",
]
