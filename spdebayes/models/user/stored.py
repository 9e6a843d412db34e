"""A user's model as the arrays that a run file keeps. They hold no code, and are enough to analyse a run."""

import json
from typing import Any, NoReturn

import numpy as np

from spdebayes.core.arrays import Array, Arrays
from spdebayes.core.errors import InputError
from spdebayes.core.settings import plain
from spdebayes.engine.laws import Law
from spdebayes.models.user.field import KEYS, Field
from spdebayes.models.user.model import Model

_NAMES = {key: key for key in ("prior", "prior_mean", "truth", "fisher", "basis", "grid")}
_NAMES |= {"data": "y", "noise": "noise_sd"}
"""In the file, of the arguments of a Model that are arrays."""
_LAWS: tuple[Law, ...] = ("gaussian", "uniform", "laplace", "besov")


def absent(_theta: Array, **_parameters: Any) -> NoReturn:
    raise InputError(
        "a run file never runs code, and this needs the likelihood; "
        "name its factory with --model file.py:make, or pass model= in Python"
    )


def to_arrays(model: Model) -> Arrays:
    arrays = {name: v for key, name in _NAMES.items() if isinstance(v := getattr(model, key), np.ndarray)}
    arrays["prior_law"] = np.array([_LAWS.index(model.prior_law)])
    if model.n is not None:
        arrays["n"] = np.array([float(model.n)])
    priors = {"amplitude": model.amplitude, "parameters": model.parameters or None}
    priors["noise"] = None if "noise_sd" in arrays else model.noise
    if field := model.field:
        keys = [key for key in ("window", *KEYS) if key != "amplitude" or model.amplitude is None]
        priors["field"] = {key: getattr(field.term.settings, key) for key in keys}
        priors["field"] |= {"shape": field.shape, "law": model.prior_law}
    if priors := plain(priors, "Model"):
        arrays["priors"] = np.frombuffer(json.dumps(priors).encode(), np.uint8)
    return arrays


def from_arrays(stored: Arrays) -> Model:
    keys: dict[str, Any] = json.loads(stored["priors"].tobytes()) if "priors" in stored else {}
    keys |= {key: stored[name] for key, name in _NAMES.items() if name in stored}
    keys["prior"] = Field(**keys.pop("field")) if "field" in keys else stored["prior"]
    keys["forward" if "y" in stored else "log_likelihood"] = absent
    n = float(stored["n"][0]) if "n" in stored else None
    return Model(n=n, prior_law=_LAWS[int(stored["prior_law"][0])], **keys)
