"""The prior that the settings ask for, on a given domain and with a given number of modes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.core.formula import evaluate, sequence
from spdebayes.engine.approximation.peak import Peak
from spdebayes.engine.hyper import Hyperparameter, scores_of, values_at
from spdebayes.models.diffusion import fields
from spdebayes.models.diffusion.diffusion_settings import DiffusionSettings
from spdebayes.models.diffusion.domain import Domain
from spdebayes.models.diffusion.fields import Expansion, Fields

_KNEE = 1.0
_ADAPTED = {
    "sigma": (Hyperparameter("sigma_scale", 0.2, 1.2), Hyperparameter("sigma_knee", _KNEE, 0.8)),
    "density": (Hyperparameter("density_scale", 1.5, 2.0), Hyperparameter("density_knee", _KNEE, 0.8)),
}
"""A scale multiplies every sd of a series, and a knee is the number of waves that are about equally likely.
Neither has a unit. Their log-normal priors only matter where the data say little."""
_MOST_WIDENING = 9.0
_LEVEL_SD = 2.0  # of the mean of g, about the value that the size of the steps suggests


@dataclass(frozen=True, eq=False)
class Prior:
    fields: Fields
    mean: Array
    free: tuple[Hyperparameter, ...]
    uniform: bool
    smoothness: float

    @property
    def has_level(self) -> bool:
        """Whether the first coefficient is the average of g."""
        return not self.uniform and self.fields.split > 0

    def variance_at(self, values: Mapping[str, float]) -> Array:
        """A free hyperparameter that is not among the values is at its median."""
        values = {h.name: h.median for h in self.free} | dict(values)
        sd, split = np.r_[self.fields.precision.sd, self.fields.density.sd], self.fields.split
        for name, part, extra in (("sigma", sd[1:split], 0.5), ("density", sd[split:], 1.5)):
            if f"{name}_scale" in values:
                index, decay = fields.wave_numbers(len(part), self.fields.periodic), self.smoothness + extra
                part *= values[f"{name}_scale"] * fields.spectrum(index, values[f"{name}_knee"], decay)
                part /= fields.spectrum(index, _KNEE, decay)
        return sd**2

    def averaged(self, peak: Peak) -> Array:
        """The variances, averaged over one sd each way along every axis of the hyperparameters' posterior.

        Their most probable values alone would give bands that are too narrow where the data are few.
        """
        widening = np.ones(len(self.mean))
        for axis in peak.root.T:
            above, below = (
                self.variance_at(values_at(self.free, peak.scores + move)) for move in (axis, -axis)
            )
            widening *= np.cosh(np.log(above / below) / 2)
        return self.variance_at(values_at(self.free, peak.scores)) * np.minimum(widening, _MOST_WIDENING)

    def rough_scores(self) -> Array:
        """Where to start the search: under a smooth prior the evidence would not feel narrow wells."""
        knees = {"sigma_knee": 3.0, "density_knee": max(3.0, self.fields.finest / 8)}
        return scores_of(self.free, knees)

    def draw(self, rng: np.random.Generator, values: Mapping[str, float]) -> Array:
        size = len(self.mean)
        standard = rng.uniform(-(3**0.5), 3**0.5, size) if self.uniform else rng.standard_normal(size)
        return self.mean + np.sqrt(self.variance_at(values)) * standard


def given_modes(settings: DiffusionSettings) -> int | None:
    """The number of modes of each series, unless it is left to the data."""
    listed = [
        len(values) for values in (settings.sigma_prior, settings.density_prior) if isinstance(values, list)
    ]
    if settings.modes or listed:
        return settings.modes or listed[0]
    return 32 if settings.truth is not None or settings.prior == "wavelet" else None


def _series(settings: DiffusionSettings, name: str, decay: float, modes: int, periodic: bool) -> Expansion:
    if settings.prior == "wavelet":
        lower, upper = settings.support or (0.1, 0.9)
        series = fields.interior_wavelets(settings.order or 10, settings.levels or 2, (lower, upper), decay)
        return replace(series, sd=(settings.bound or 1000.0) * series.sd)
    variances = getattr(settings, f"{name}_prior")
    series = fields.waves(modes, decay, periodic, variances is None, _KNEE)
    if variances is not None:
        values = sequence(f"model.{name}_prior", variances, modes, settings.n or 1)
        if not np.all(values > 0):
            raise InputError(f"model.{name}_prior gives {values.min():g}; variances must be positive")
        series = replace(series, sd=np.sqrt(values))
    return replace(series, sd=(getattr(settings, f"{name}_scale") or 1.0) * series.sd)


def make_prior(settings: DiffusionSettings, domain: Domain, modes: int, level: float) -> Prior:
    """`level` is the prior mean of the average of g."""
    known, cosine = settings.known_sigma, settings.prior == "cosine"

    def known_part(y: Array) -> Array:
        x = y + domain.origin  # with a known sigma there is no log scale
        sigma = evaluate("model.known_sigma", 1.0 if known is None else known, x=x)
        if not np.all(sigma > 0):
            raise InputError(
                f"model.known_sigma is {sigma.min():g} at x = {x.flat[sigma.argmin()]:g}; it must be positive"
            )
        return -2 * np.log(sigma)

    density = _series(settings, "density", settings.smoothness + 1.5, modes, domain.periodic)
    precision = fields.NOTHING
    if known is None:
        precision = _series(settings, "sigma", settings.smoothness + 0.5, modes, domain.periodic)
        precision = fields.with_constant(precision, _LEVEL_SD) if cosine else precision
    series = Fields(precision, density, known_part, domain.interval, domain.periodic)
    mean = np.zeros(series.dimension)
    mean[0] = level if cosine and known is None else 0.0
    adapted = [
        name
        for name in (("sigma", "density") if known is None else ("density",))
        if cosine and getattr(settings, f"{name}_scale") is getattr(settings, f"{name}_prior") is None
    ]
    return Prior(
        series, mean, tuple(h for name in adapted for h in _ADAPTED[name]), not cosine, settings.smoothness
    )
