"""The prior that the settings ask for, on a given domain and with a given number of modes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.core.errors import InputError
from spdebayes.core.formula import evaluate, sequence
from spdebayes.engine.hyper import Hyperparameter
from spdebayes.models.diffusion import fields
from spdebayes.models.diffusion.domain import Domain
from spdebayes.models.diffusion.fields import Expansion, Fields
from spdebayes.models.diffusion.settings import DiffusionSettings

SCALES = (Hyperparameter("sigma_scale", 0.3, 1.2), Hyperparameter("density_scale", 2.0, 2.0))
"""Both multiply the sd of the coefficients, and neither has a unit."""
_LEVEL_SD = 2.0  # of the mean of g, about the value that the size of the steps suggests


@dataclass(frozen=True, eq=False)
class Prior:
    fields: Fields
    mean: Array
    scaled_by: Array
    """For each coefficient, the index in SCALES of the scale that multiplies its sd, or -1."""
    free: tuple[Hyperparameter, ...]
    uniform: bool

    def variance_at(self, values: Mapping[str, float]) -> Array:
        """A free scale that is not among the values is at its median."""
        scales = [values.get(h.name, h.median) if h in self.free else 1.0 for h in SCALES]
        return (
            np.r_[self.fields.precision.sd, self.fields.density.sd] * np.r_[scales, 1.0][self.scaled_by]
        ) ** 2

    def draw(self, rng: np.random.Generator) -> Array:
        size = len(self.mean)
        standard = rng.uniform(-(3**0.5), 3**0.5, size) if self.uniform else rng.standard_normal(size)
        return self.mean + np.sqrt(self.variance_at({})) * standard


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
    series = fields.waves(modes, decay, periodic, variances is None and modes >= 4)
    if variances is not None:
        values = sequence(f"model.{name}_prior", variances, modes, settings.n or 1)
        if not np.all(values > 0):
            raise InputError(f"model.{name}_prior gives {values.min():g}; variances must be positive")
        series = replace(series, sd=np.sqrt(values))
    return replace(series, sd=(getattr(settings, f"{name}_scale") or 1.0) * series.sd)


def make_prior(settings: DiffusionSettings, domain: Domain, modes: int, level: float) -> Prior:
    """`level` is the prior mean of the average of g."""
    known, cosine = settings.known_sigma, settings.prior == "cosine"

    def known_part(x: Array) -> Array:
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
    scaled_by = np.r_[np.zeros(len(precision.sd), int), np.ones(len(density.sd), int)]
    mean = np.zeros(len(scaled_by))
    if cosine and known is None:
        precision, scaled_by, mean = (
            fields.with_constant(precision, _LEVEL_SD),
            np.r_[-1, scaled_by],
            np.r_[level, mean],
        )
    free = tuple(
        h
        for index, (h, variances) in enumerate(
            zip(SCALES, (settings.sigma_prior, settings.density_prior), strict=True)
        )
        if cosine and index in scaled_by and variances is None and getattr(settings, h.name) is None
    )
    return Prior(
        Fields(precision, density, known_part, domain.interval, domain.periodic),
        mean,
        scaled_by,
        free,
        not cosine,
    )
