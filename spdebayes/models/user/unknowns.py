"""What a user's model leaves unknown, and the prior, the noise and the function's inputs that follow."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from spdebayes.core.arrays import Array
from spdebayes.engine.hyper import Hyperparameter, Values, split
from spdebayes.models.user.model import Model


class Unknowns:
    """Wherever `values` leave a scalar out, it is at its median."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.amplitude_name = model.amplitude if isinstance(model.amplitude, str) else "amplitude"
        self.noise_name = model.noise if isinstance(model.noise, str) else "noise"
        own = model.field.term.settings if model.field else None
        scales = {"length": own and own.length, "amplitude": own and own.amplitude}
        if model.amplitude is not None:
            del scales["amplitude"]
            scales[self.amplitude_name] = model.parameters.get(self.amplitude_name, model.amplitude)
        if model.forward is not None and not np.ndim(model.noise):
            scales[self.noise_name] = model.parameters.get(self.noise_name, model.noise)
        self.medians, self.free = split(scales)
        free = [h.name for h in self.free]
        self.free_noise = self.noise_name if self.noise_name in free else None
        self.parameters = [Hyperparameter.of(key, model.parameters[key], False) for key in model.names]
        self.named = tuple(h for h in self.parameters if h.name not in free)
        """The parameters that enter the function alone. Their scores follow theta."""
        self.logged = {key: self.medians[key] for key in free if key in (*model.names, self.free_noise)}
        """The median of each free scale that enters the likelihood."""

    def amplitude(self, values: Values) -> float:
        name = self.amplitude_name
        return values.get(name, self.medians[name]) if name in self.medians else 1.0

    def noise_sd(self, values: Mapping[str, Any]) -> Any:
        """Values (draws,) give (draws, 1)."""
        if self.free_noise is None:
            return np.ravel(self.model.known_noise)
        return np.asarray(values.get(self.free_noise, self.medians[self.free_noise]))[..., None]

    def variance(self, values: Values) -> Array:
        """Of each mode, and then of the scores."""
        prior, amplitude = self.model.prior, self.amplitude(values)
        if self.model.field:
            own = prior.variance({**values, "amplitude": amplitude})
        else:
            own = amplitude**2 * (prior if prior.ndim == 1 else np.diag(prior))
        return np.append(own, np.ones(len(self.named)))

    def inputs(self, theta: Array, values: Mapping[str, Any]) -> Array:
        """A `Caller`'s points, for draws theta (draws, modes) and values (draws,)."""
        return self.followed(self.model.field.values(theta) if self.model.field else theta, values)

    def followed(self, first: Array, values: Mapping[str, Any]) -> Array:
        """The same, given the function's first arguments."""
        parameters = (np.full(len(first), values.get(h.name, h.median)) for h in self.parameters)
        return np.column_stack([first.reshape(len(first), -1), *parameters])

    def at_scores(self, outputs: Array) -> Array:
        """The same, for a target's outputs (points, dimension)."""
        theta, scores = np.split(outputs, [self.model.modes], axis=1)
        return self.inputs(theta, {h.name: h.value(row) for h, row in zip(self.named, scores.T, strict=True)})
