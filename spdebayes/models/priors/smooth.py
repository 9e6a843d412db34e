"""A smooth's prior: its defaults, its basis and the variances of its coefficients."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from msgspec.structs import replace

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError, unknown
from spdebayes.core.extremes import RangeError
from spdebayes.core.formula import sequence
from spdebayes.engine.hyper import Hyperparameter, HyperPrior, split
from spdebayes.models.function_data import Data, located
from spdebayes.models.function_settings import MAX_FUNCTION_MODES, FunctionSettings, SmoothSettings, Typical
from spdebayes.models.priors.bases import WAVELETS, Basis, Eigenbasis, Series, make_basis
from spdebayes.models.priors.cosine_basis import Cosines
from spdebayes.models.priors.quadrature import product
from spdebayes.models.priors.spectra import SPECTRA, stationary_variances
from spdebayes.models.problem import Source

_DEFAULT_LIMIT = 1024
_LARGEST = 1e300
"""Of a variance and of its inverse, with room left for sums."""
_LEFT_OUT = {1: 0.01, 2: 0.05}
"""By dimension: by default the modes left out hold at most this share of the posterior variance."""


def is_stationary(settings: FunctionSettings) -> bool:
    return settings.covariance is None and (settings.prior is None or settings.prior in SPECTRA)


def unused_keys(settings: Any, dimension: int) -> list[str]:
    """Those that have no part in this prior."""
    unused = ["length", "smoothness"] * (not is_stationary(settings))
    unused += ["smoothness"] * (settings.prior == "squared-exponential")
    unused += ["sites"] if settings.covariance is None else ["prior", "basis"]
    return unused + ["aspect"] * (dimension == 1)


def with_prior(settings: Any, typical: Typical, extent: Array) -> Any:
    """The settings with the prior's defaults filled in, for data that span `extent` (dimension, 2)."""
    for key in (unused := unused_keys(settings, len(extent))):
        if getattr(settings, key) is not None:
            raise InputError(f"model.{key} has no part in this prior; remove it, or choose another prior")
    sides = np.diff(extent)[:, 0] / [1.0, settings.aspect or 1.0, 1.0][: len(extent)]
    defaults: dict[str, Any] = {"mean": typical.level, "basis": None if "basis" in unused else "cosine"}
    if is_stationary(settings):
        defaults |= {
            "prior": "matern",
            "smoothness": None if "smoothness" in unused else 1.5,
            "amplitude": HyperPrior(median=typical.spread),
            "length": HyperPrior(median=0.2 * float(np.exp(np.log(sides).mean())), spread=1.25),
            "mean_sd": 2 * typical.spread if settings.mean is None else 0.0,
        }
    return replace(settings, **{key: v for key, v in defaults.items() if getattr(settings, key) is None})


def hyperparameters(settings: SmoothSettings) -> tuple[dict[str, float], tuple[Hyperparameter, ...]]:
    """Of one smooth's prior: the value or median of each, and those that are free."""
    return split({"length": settings.length, "amplitude": settings.amplitude})


def series(settings: Any, modes: int, domain: Array) -> Series:
    basis = make_basis(settings.basis, modes, domain)
    return (Cosines if basis.name == "cosine" else Series)(basis.name, modes, domain, settings.aspect or 1.0)


def starts_constant(basis: Basis) -> bool:
    return basis.name in ("cosine", "fourier", *WAVELETS)


def variances(settings: Any, basis: Basis, values: Mapping[str, float]) -> Array:
    """The prior variances at these hyperparameters."""
    if isinstance(basis, Eigenbasis):
        terms = basis.variances * values.get("amplitude", 1.0) ** 2
    elif is_stationary(settings):
        assert isinstance(basis, Series)
        shape = values["amplitude"], values["length"], settings.smoothness or 0.0
        terms = stationary_variances(settings.prior, basis, *shape)
    else:
        if re.fullmatch(r"[A-Za-z][\w -]{3,}", str(settings.prior)):
            raise unknown("model.prior", settings.prior, SPECTRA)
        terms = sequence("model.prior", settings.prior, basis.modes, settings.n)
        terms = terms * values.get("amplitude", 1.0) ** 2
    if starts_constant(basis):
        terms[0] += (settings.mean_sd or 0.0) ** 2
    return terms


def checked_variances(settings: Any, basis: Basis) -> Array:
    """The variances at the hyperparameters' medians."""
    with np.errstate(over="ignore"):
        terms = variances(settings, basis, hyperparameters(settings)[0])
    if (bad := ~((terms > 1 / _LARGEST) & (terms < _LARGEST))).any():
        k = int(bad.argmax()) + 1
        remedy = f", or set modes below {k}" if k > 1 and terms[k - 1] >= 0 else ""
        wanted = "positive" if terms[k - 1] <= 0 else f"between {1 / _LARGEST:g} and {_LARGEST:g}"
        error = InputError if terms[k - 1] < 0 else RangeError
        raise error(f"model.prior is {terms[k - 1]:g} at k = {k}; it must be {wanted}{remedy}")
    return terms


def _enough_modes(settings: Any, domain: Array, information: float) -> tuple[int, tuple[str, ...]]:
    """The truncation, were the information spread evenly, at a length scale on the short side."""
    values, free = hyperparameters(settings)
    values |= {h.name: h.median * np.exp(-1.5 * h.spread) for h in free if h.name == "length"}
    prior = np.maximum(variances(settings, series(settings, MAX_FUNCTION_MODES, domain), values), 0)
    kept = np.cumsum(prior / (1 + information * prior))
    _, earlier, later = (part.sum() for part in np.split(prior, [len(prior) // 4, len(prior) // 2]))
    if not is_stationary(settings) and 0 < earlier < 1.001 * later:
        raise InputError("model.prior is not summable; let it decay faster, or set model.modes")
    needed = int(np.argmax(kept >= (1 - _LEFT_OUT[len(domain)]) * kept[-1])) + 1
    if needed <= _DEFAULT_LIMIT:
        return min(max(16, -(-needed // 8) * 8), max(1, int(np.sum(prior > 1 / _LARGEST)))), ()
    share = 1 - kept[_DEFAULT_LIMIT - 1] / kept[-1]
    held = f"if length is {values['length']:.2g}" if "length" in values else "of f"
    note = (
        f"the modes beyond {_DEFAULT_LIMIT} are left out, with {share:.0%} of the posterior variance {held}"
    )
    return _DEFAULT_LIMIT, (f"{note}; raise model.modes",)


def _matrix(given: Any, source: Source, notes: list[str]) -> Array:
    from spdebayes.io.tables import read_matrix, read_table

    table = read_table(located(given, source.folder))
    matrix = read_matrix(table)
    notes += table.notes
    return matrix


def _sites(
    settings: Any, source: Source, data: Data | None, domain: Array, count: int, notes: list[str]
) -> Array:
    if isinstance(settings.sites, str) and settings.sites == "data":
        if data is None:
            raise InputError('model.sites is "data" but the data are simulated; list the sites')
        return data.x
    if settings.sites is not None:
        sites = _matrix(settings.sites, source, notes)
        if sites.shape[1] != len(domain):
            raise InputError(f"model.sites has {sites.shape[1]} columns and x has {len(domain)}")
        return sites
    return product([np.linspace(low, high, round(count ** (1 / len(domain)))) for low, high in domain])


def choose_basis(
    settings: Any, source: Source, data: Data | None, domain: Array, information: float
) -> tuple[Basis, tuple[str, ...]]:
    """The basis, with the number of modes chosen if the settings leave it open, and notes."""
    if settings.covariance is not None:
        if source.stored:
            parts = (np.asarray(source.stored[key]) for key in ("eigenvectors", "eigenvalues", "sites"))
            return Eigenbasis(*parts, domain), ()  # type: ignore[call-arg]
        heard: list[str] = []
        matrix = _matrix(settings.covariance, source, heard)
        sites = _sites(settings, source, data, domain, len(matrix), heard)
        return Eigenbasis.of(matrix, sites, domain, settings.modes), tuple(heard)
    lengths = [len(given) for given in (settings.prior, settings.truth) if isinstance(given, list)]
    if not all(0 < length <= MAX_FUNCTION_MODES for length in lengths):
        raise InputError(f"a list in [model] must hold between 1 and {MAX_FUNCTION_MODES} values, one a mode")
    modes, notes = settings.modes or next(iter(lengths), 0), tuple[str, ...]()
    if not modes:
        modes, notes = _enough_modes(settings, domain, information)
    return series(settings, modes, domain), notes


def basis_arrays(basis: Basis) -> Arrays:
    """What a run file must keep of a basis."""
    if not isinstance(basis, Eigenbasis):
        return {}
    return {"eigenvectors": basis.vectors, "eigenvalues": basis.variances, "sites": basis.sites}
