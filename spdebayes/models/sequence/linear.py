"""The linear Gaussian model: xbar_k = g_k theta_k + sqrt(Gamma_k / n) xi_k."""

from dataclasses import replace

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.formula import Values
from spdebayes.engine.target import Target
from spdebayes.models.constants import Constants
from spdebayes.models.problem import GaussianLaw
from spdebayes.models.sequence.sequence_problem import SequenceProblem, SequenceSettings, Terms


class LinearSettings(SequenceSettings, frozen=True, kw_only=True):
    forward: Values = 1.0
    noise: Values = 1.0


class Linear(SequenceProblem):
    """Conjugate: with lambda = g**2/Gamma and u = 1 + n q lambda, mode k is N(n q g xbar/(u Gamma), q/u)."""

    SETTINGS = LinearSettings
    SEQUENCES = ("forward", "noise")
    POSITIVE = ("noise",)
    TEMPLATE = """\
[model]
kind = "linear"      # xbar_k = forward_k theta_k + sqrt(noise_k / n) xi_k
n = 1000             # sample size
prior = "k**-2"      # eigenvalues of Q: a formula in k and n, a number or a list
forward = "1"        # singular values of G
noise = "k**-2"      # eigenvalues of Gamma
truth = "k**-2"      # if omitted, with xbar given, distances are from the posterior mean
# modes = 256        # if omitted: enough that the modes left out do not change the answer
# xbar = "xbar.csv"  # the observed sample mean, as a file or a list; if omitted, simulated
# basis = "sqrt(2)*cos((k-0.5)*pi*x)"      # lets theta be plotted as a function on [0, 1]
# potential = { scale = 1.0, power = 2 }   # the Gibbs prior's V = scale |theta|**power
"""

    def information(self, terms: Terms) -> Array:
        return (terms["forward"] * np.sqrt(terms["prior"] / terms["noise"])) ** 2

    def simulate(self, rng: np.random.Generator) -> Array:
        noise = np.sqrt(self.head["noise"] / self.n) * rng.standard_normal(len(self.prior_variance))
        return self.head["forward"] * self.head["truth"] + noise

    def likelihood(self) -> Target:
        # In units of the prior's and the noise's sd, nothing divides by a forward map that underflows.
        prior, noise_sd = self.prior_variance, np.sqrt(self.head["noise"] / self.n)
        signal, data = self.head["forward"] * np.sqrt(prior) / noise_sd, self.xbar / noise_sd
        gain = 1 + signal**2
        marginal = np.sum(data**2 / gain + np.log(2 * np.pi * gain) + 2 * np.log(noise_sd)) / -2
        mean = np.sqrt(prior) * data * (signal / gain)
        return Target(mean, prior / gain, log_scale=float(marginal))

    def exact(self) -> GaussianLaw | None:
        target = self.target()
        return None if target.potential else GaussianLaw(target.mean, target.variance)

    def errors(self, terms: Terms, xbar: Array) -> Array:
        return _gain(terms) * (xbar - terms["forward"] * terms["truth"])

    def constants(self, delta: float | None) -> Constants:
        """Corollary 5.1. Q grad(F_n - F) has independent Gaussian terms of variance q**2 lambda/n."""
        base = self.prior_constants()
        return replace(
            base,
            L1=base.most_information,
            mu=base.kappa,
            eps2=self.gradient_error(delta, self.error_variance),
            no_psi=None if base.kappa else "F is quadratic",
            data_gain=self.over_modes(lambda terms: np.abs(_gain(terms))).largest,
            noise_trace=self.over_modes(self.error_variance).total,
            A=0.0,
            e1=0.0,
            e2=0.0,
        )


def _gain(terms: Terms) -> Array:
    return terms["prior"] * terms["forward"] / terms["noise"]
